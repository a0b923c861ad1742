"""The constants that shape the preprocessing, each with its reason or source."""

DISPERSION_BINS = 20  # as in Seurat and scanpy
# Kept for the most variable genes of all cells together: the markers of one batch's own types.
SHARE_FOR_ALL_CELLS = 0.1
DEPTH_DEGREE = 3  # of the polynomial in log depth: the shift bends as genes saturate
# Of a gene's variance, the share that the principal components must hold for it to count as lone.
LONE_SHARE = 0.5
# Keeps the fold change finite for a gene that the other side lacks.
LEAST_EXPRESSION = 0.01
