"""Pseudobulk: sums of raw counts by sample and by clade or label."""
