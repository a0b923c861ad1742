"""Differential abundance: which clades hold more or fewer of a sample's cells under a condition."""
