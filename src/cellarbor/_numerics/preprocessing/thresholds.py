"""The constants that shape the preprocessing, each with its reason or source."""

DISPERSION_BINS = 20  # as in Seurat and scanpy
# Kept for the most variable genes of all cells together: the markers of one batch's own types.
SHARE_FOR_ALL_CELLS = 0.1
DEPTH_DEGREE = 3  # of the polynomial in log depth: the shift bends as genes saturate
# Of a gene's variance, the share that the principal components must hold for it to count as lone.
LONE_SHARE = 0.5
# Keeps the fold change finite for a gene that the other side lacks.
LEAST_EXPRESSION = 0.01
# The running median of the genes' variances spans this share of them, and at least this many.
TREND_SPAN, FEWEST_IN_A_SPAN = 0.04, 51
FEWEST_CELLS_WITH_A_GENE = 3  # or one cell's molecules would make an axis
# Added to a gene's variance before it is scaled: that of one molecule in 4% of the cells. Without
# it the rarest genes, which are mostly noise, weigh most.
VARIANCE_FLOOR = 0.02
CLIP = 10  # in standard deviations, as in the tutorials of Seurat and scanpy
# In standard deviations. Groups that depth alone has made lie about 2.65 apart in it.
DEPTHS_APART = 1.0
# A panel's genes were each picked as a marker, so its abundant ones are not its noise. They are
# divided by the root of their spread: by all of it, moffitt's tree agreed .80 with its annotation.
MOST_GENES_IN_A_PANEL, PANEL_POWER = 500, 0.5
