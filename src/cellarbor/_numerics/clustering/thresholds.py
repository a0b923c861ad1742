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

# A clade's own genes. These were chosen on zeisel, moffitt, zheng_sorted and kang.
OWN_GENES = 400  # subtypes differ in dozens of genes; a thousand bury those in noise
OWN_POWER = 0.5  # of the standard deviation: full scaling favours rare genes, in so few cells
SPARE_AXES = 5  # beyond those that shuffled genes do not reach: a rare subtype's axis is weak
FEWEST_OWN_AXES, MOST_OWN_AXES = 8, 30
# The effect must reach LEAST_EFFECT, but be sure only of this, as markers must bear it out too.
LEAST_OWN_EFFECT = 3.0
# So many genes must differ within batches and at one depth, by so many standard deviations and
# standard errors. One gene's zeros make a gap, and a donor's alleles make one in a gene or two.
FEWEST_MARKERS, MARKER_EFFECT, MARKER_Z = 3, 0.8, 4.0
MOST_CELLS_FOR_WARD = (
    1500  # up to here its pairs are cheap, and it finds smaller parts than Louvain
)
BATCH_PRIOR = 5  # cells: a batch of few is shifted less, or its cells' own signal would go
# A programme divides this many pairs of groups, at this cosine. Interferon in kang reaches .89 and
# myelin in zeisel's neurons .81; differences between types reached .64 in the four sets.
PAIRS_FOR_A_PROGRAMME, RECURRING = 3, 0.75
FEWEST_CELLS_FOR_A_PROGRAMME = 30  # or the difference of two means is mostly noise
RESPONDING = 0.6  # the cosine between a programme and what follows it within one clade

# The test of a split of the finished tree, and its stability.
CELLS_ON_A_SIDE = 500  # the effect's standard error is then under 0.15
MOST_MISPLACED = 0.05  # of the smaller side, beyond a gap: else it is a gap within one side
REDRAWS, CELLS_REDRAWN = 10, 200  # the second is for each side; more would slow every run
FEWEST_SAMPLES_REDRAWN = 4  # with fewer, a bootstrap of samples has too few outcomes
