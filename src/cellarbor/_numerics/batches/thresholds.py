"""The constants that shape the batch correction, each with its reason or source."""

MOST_CLUSTERS = 100  # Harmony's default
CELLS_A_CLUSTER = 30  # likewise
# A cell whose cosine is this many steps below its clusters' usual one belongs to none of them.
REACH = 5
# The ridge penalty, for each cell that a batch has fewer in a cluster than it would by chance.
# A few strays of a related type are then not taken for the batch's share of that cluster.
RIDGE = 1.0
# A squared shift counts only beyond this multiple of what sampling alone gives.
SHIFT_MARGIN = 1.5
# The gap stays along axes on which cells vary by more than this share of its square.
GAP_SHARE = 1 / 8
LEAST_KIN = 0.5  # a batch is lone if most other cells are in unrelated batches
# In standard deviations of a χ² variable.
LEAST_EXCESS = 6
# Genes are correlated, so their mean ratio of variances has no such spread; 1 is chance.
LEAST_VARIANCE_RATIO = 2
# Not all of a batch's mean is removed, so that a type with a batch to itself keeps an axis.
CENTRED_SHARE = 0.7
