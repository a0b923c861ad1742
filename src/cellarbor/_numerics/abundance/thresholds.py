"""The constants that shape the results of differential abundance, each with its reason."""

FEWEST_SAMPLES = 3
"""In each condition. Two give one difference, which says next to nothing of the spread."""

FEWEST_CELLS_IN_A_SAMPLE = 10
"""Below this, one cell moves a share by more than a tenth."""

LEAST_FREEDOM = 2
"""Residual degrees of freedom. With one, Student's t has no mean."""

FEWEST_CELLS = 10
"""In a clade, and in what it is compared with, over all samples. Fewer cannot reach any
threshold, and would only use up the error that is allowed."""

MOST_PRIOR_FREEDOM = 6.0
"""Of the prior on variances (Smyth 2004). Nested clades repeat one another, so together they are
worth only a few more samples."""

FEWEST_CLADES_FOR_A_PRIOR = 5
"""The prior has two parameters, which fewer variances cannot give."""

COST_OF_A_CLADE = 6.0
"""What naming one more clade must gain, as a χ², so that one clade stands for parts that move
alike. Chance gains that much in 1.4% of splits."""

COST_OF_ALL_CELLS = 2
"""Of two accounts of a change the simpler wins: each changed clade costs 1, and their cells up to
this much. So two small clades are blamed before one that holds most cells."""

MOST_ROUNDS = 16
"""Of the search for steady cells. The clades set aside grow by half in a round, so this reaches
some hundreds."""

CONFOUNDED_SHARE = 0.5
"""Batches that explain more of the condition than this are warned of: allowing for them would at
least double the variance of a change."""

CONFIDENCE = 0.95
"""Of every interval, by convention."""

FULL_DOMINANCE = 0.25
"""When one condition's share of a change's variance exceeds its share of the degrees of freedom
by this much, as with 6 samples against 10, its variance is never drawn downwards. Otherwise one
clade that varies widely among a few cases would borrow the calm of the others."""

PRIOR_FREEDOM_OF_A_GAP = 14
"""In comparing two conditions' spreads, all clades together count as this many samples. A ratio
of variances from fewer is too noisy to use alone."""

ALLOWANCE_FOR_SPREAD = 1.5
"""Times half the difference in variance, which is what a log-normal share loses in its mean
logarithm. The half more covers the error of that difference; in simulations it cost no power."""

FEWEST_CELLS_TO_COMPARE_WITH = 5
"""In the median sample of each condition. Below five expected cells, a count's logarithm says
more of the half cell that is added than of the sample."""

LEAST_STEADY_SHARE = 0.5
"""Calling cells steady rests on their being the majority. Below this share, it is a guess."""

LEAST_TRADED = 0.5
"""Clades trade cells if the loss is at least this share of the gain and the other way round, and
if they are at least this share of the clade that holds them."""
