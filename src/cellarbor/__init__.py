"""Find the cell-type hierarchy in single-cell data without labels."""
