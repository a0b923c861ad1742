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
