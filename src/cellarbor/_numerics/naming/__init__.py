"""Naming clades by marker genes."""
