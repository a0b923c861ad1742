"""The constants that shape the clades, each with its reason or source."""

FEWEST_CELLS = 8  # on a side: each of the five folds must hold one, and leave a spread
# A gap is a valley at most this share as dense as the lower of the peaks beside it.
GAP_DEPTH = 0.7
GAP_SUPPORT = 0.975  # stricter than the next, as the deepest valley is searched for
GRADED_SUPPORT = 0.95  # a one-sided test at 5%
# The two halves of a Gaussian are 2.65 apart, and those of an even spread 3.46. So a continuum is
# cut where the graph of all cells suggests it, but its pieces are not cut again and again.
LEAST_EFFECT_AT_FIRST = 2.8
LEAST_EFFECT = 3.5  # for every later look
# A covariance counts as much as this many cells a dimension, all alike in every direction.
SHRINKAGE = 2
# The groups were proposed with all cells in view, so a gain must clear this, and not just zero.
LIKELIHOOD_MARGIN = 1.5
# The largest of many noise variances scatters a little around the edge.
EDGE_MARGIN = 1.04
# What is left within the parts may be this much wider than the widest axis of noise.
TIGHT = 1.15
SNN_NEIGHBORS = 15  # scanpy's default
# Of the edges that would join two groups if their nodes were wired at random.
MOST_CROSSING = 0.15
MOST_CROSSING_A_GAP = 0.01  # likewise, for a distinct split
