"""Differential expression: which genes change with a condition within each clade."""
