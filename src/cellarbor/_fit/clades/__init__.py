"""The stages from the distances to the clades, their markers and the disk."""
