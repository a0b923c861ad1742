"""Differential expression: which genes change with a condition, and where on the tree."""
