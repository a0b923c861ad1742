"""The mathematics of editing a tree of clades, and of comparing two."""
