"""The constants that shape a mapping, each with its reason or source."""

# What a query measured
# With fewer of the tree's genes, most of a cell's place would be imputed.
LEAST_SHARE_OF_GENES = 0.5
SHARE_WITHOUT_A_WARNING = 0.8
# With fewer of all the reference's genes, a cell's total is no measure of its depth.
SHARE_FOR_A_TOTAL = 0.7
# Two samples on one scale differ by this factor, by their mix of types alone.
ALIKE_TOTALS = 4 / 3
# More rounds would impute axes that the query's genes hardly see, and so amplify noise.
FILLING_ROUNDS = 3
# By Poisson's law, a gene that should show in this many cells shows in none once in 20,000 times.
SURE_DETECTIONS = 10
# A gene that is predicted below this share of its mean may be the marker of an absent type.
PREDICTED_SHARE = 0.5
# The first axis predicts little with less than this share of its weight on measured genes. The
# others need more, as they vary less.
PREDICTION_RIDGE = 0.02
# Fewer cells lack too many genes by chance.
FEWEST_CELLS_FOR_ZEROS = 20
# One batch truly lacks a few genes, as a man's cells lack XIST. Padding takes more.
LEAST_PADDED_SHARE = 0.05

# The types that a batch shares with the reference. Lengths are shares of the reference's radius:
# the root of its summed variances. They were set on kang, cellbench and simulated cells.
CELLS_IN_A_GROUP, MOST_GROUPS = 14, 40  # groups so small rarely mix two types
FEWEST_IN_A_GROUP = 6  # for a mean and its error
# A group's mean is compared with that of this many cells, so that a few strays are no match.
MATCHED_CELLS = 30
# Groups of one type lie nearer than this to the reference's, from another donor too.
NEAR_GROUPS = 0.5
# Beyond that, a type's own batch effect differs from the others' by up to their whole length, and
# the groups of one type differ by up to this share of it.
EFFECT_WITHIN_A_TYPE = 0.5
# Known cell lines keep 0.7 to 0.9 of their differences in another experiment, and new ones 0.4.
LEAST_SLOPE = 0.6
SEVERAL_TYPES = 0.75  # groups that match places this far apart are of different types
LARGE_EFFECT = 0.45  # donors stay below this, and technologies and treatments pass it
SHORT_EFFECT = 0.65  # a new type lies farther than this from its closest relative
# Where this many cells are of shared types, they outweigh the others in a fit on all cells, which
# then tells them apart more finely than groups can.
MOSTLY_SHARED = 2 / 3

# The correction of a query
CALIBRATION_ROUNDS = 3  # each on the cells that the one before found to be known
# A batch covers a cluster in full if it has a third of the cells there that the reference has.
FULL_COVER = 3
NARROW_COVER = 0.5  # with less, a batch lacks most types, and may borrow its shifts
# Sliding brings cells up to a tenth nearer to the reference. A new technology's shift does more.
CLEARLY_NEARER = 0.88

# Residuals
EXTRA_AXES = 10  # each can show one new type
# A gene that makes up more of an axis is weighed down, as one gene alone tells donors, not types.
MOST_LEVERAGE = 0.25
# Not so in a targeted panel, which may have one marker for a type.
MOST_GENES_OF_A_PANEL = 500
CELLS_FOR_AN_AXIS = 30  # with fewer, an axis would follow the noise of single cells
# In a smaller query, an axis of pure noise spreads its cells as far as a new type would.
CELLS_FOR_FULL_TRUST = 400
FEWEST_CELLS_FOR_AN_EFFECT = 30  # the mean of fewer keeps more than a fifth of one cell's noise
# Of the reference's variance. Within one type, a gene's slope would only follow each cell's noise.
VARIED_FOR_GAINS = 0.25
GAIN_RIDGE = 10  # a gene's slope is believed as far as it outweighs this many cells' noise
LEAST_GAIN, MOST_GAIN = 0, 3  # a technology may miss a gene, but does not turn it round

# Times a run's probes. Among 50,000 simulated cells this finds 93 to 99% of the true neighbours,
# also of cells that a batch effect has moved off the reference.
SEARCH_EFFORT = 2

# Novelty. Displacements are in units of the distance between neighbours in the reference. They
# were set on kang and cellbench.
K = 15  # neighbours, as in a run
# Noise alone leaves about the first of these. A query that is displaced everywhere raises it to
# the second.
LEAST_USUAL, MOST_USUAL = 0.22, 0.45
# One that meets few areas of the reference may be new as a whole, and is believed less.
MOST_USUAL_IF_NARROW = 0.33
# A large batch effect that several types bear out leaves up to this share of its length in each.
LEFT_OF_AN_EFFECT = 0.45
# Residuals hold the error of the reference's axes, which does not shrink with its types' spread.
LEAST_SPACING_OF_THE_RADIUS = 0.4
UNKNOWN_MULTIPLE = 1.8  # of the usual displacement; known types stay below about 1.3
# A cell's neighbours make it unknown only if it lies their way itself, give or take its noise.
OWN_NOISE = 0.35
FAR_ALONE = 3.0  # a cell this far from the reference is unknown, even if no other is like it
NEAR_ALONE = 0.25  # one that all but coincides with a reference cell is never unknown
N_AREAS = 30  # about a few for each broad type
# The quantiles of an area's cells that stand for its known ones, if a new type lands there too.
BEST_MATCHED = 0.25, 0.1
# A new type lies beside known cells that match their area. Where no cell matches it, these are
# more probably its own type, as another donor has it, and may lie this much farther out.
MOST_LENIENCE = 1.3
# Effects are fitted on cells that are nearly as good as their area's best, and well below the bar.
ALIKE_IN_AN_AREA, SURELY_KNOWN = 1.3, 0.85
# An unknown group is a clade's sister if it is nearer to it than this share of the real sister.
CLEARLY_CLOSER = 0.85

# Votes and labels
# In 50 dimensions all neighbours are about equally far, so even this power is mild. It lets a
# neighbour that is all but the same cell decide alone.
VOTE_POWER = 4
SAME_CELL = 1e-3  # of the distance to the last neighbour: what rounding leaves of a copy
# Close types differ along minor components, so these are raised part of the way to the others.
WHITENING = 0.5
INVERSE_PENALTY = 0.3  # below scikit-learn's 1, as rare labels have few cells
# No cell counts as more surprising than this, so that wrong labels do not choose the share.
LEAST_PROBABILITY = 0.01
# A clade has no label if its cells are this much less often labelled than the reference's.
HARDLY_LABELLED = 0.1

# Clades of their own genes
LIKELIEST_GROUPS = 4  # a cell that is spread over more is unsure, whichever they are
DECISIVE_VOTE = 0.5  # a new cell's nearest neighbour has about a tenth of the votes
PLAUSIBLE = 0.2  # a run's own cell has more for its group, which was the likeliest of a few
OFFSET_PRIOR = 10  # cells at no offset, so that a few do not move themselves onto a centre
# In log likelihood for each cell: enough to break the tie of a batch that holds a single part.
CLEARLY_LIKELIER = 0.1
