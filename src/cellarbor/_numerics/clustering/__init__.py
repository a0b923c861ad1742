"""Subclustering with a test of each split, and the linkage of the clusters into a tree."""
