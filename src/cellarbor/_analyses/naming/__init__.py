"""Names for clades, from labels or marker genes."""
