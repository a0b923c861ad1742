"""Differential abundance: which clades of a finished run grow or shrink with a condition."""
