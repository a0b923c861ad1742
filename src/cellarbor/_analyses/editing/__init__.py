"""Editing the tree of clades: merges, splits, grafts, moves, names and drops."""
