"""The constants that decide which name a clade gets."""

# A longer list is cut to its best genes, as the weak ones would drown them in a mean. With 5 or
# 10, scanpy's tables of four real sets named fewer clades by their one right type.
MARKERS_OF_A_TYPE = 20
# Types that each list this share of all listed genes have ranked them, and not chosen among them.
SHARED_BY_RANKINGS = 0.75
# The usual level, applied to the table's own adjusted p-values.
SIGNIFICANT = 0.05
# In mean log-normalised values. A gene that varies less among the clades marks none of them.
FAINT = 0.3
# This quantile of the clades is a gene's background, so a marker may be shared by most types.
BACKGROUND = 0.25
# A clade must have about a third of what the best clade has of a type's genes.
LEAST_SCORE = 0.3
# A second type that comes this close to the best is named too.
AS_GOOD = 0.9
