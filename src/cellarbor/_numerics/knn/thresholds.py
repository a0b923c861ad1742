"""The constants that shape the approximate search, each with its reason or source."""

POINTS_IN_A_BIN = 300  # enough for a matrix product to run at full speed
# Up to each rank, the share of a bin that a cell is compared with, from the bin's centre outward.
# At equal cost this finds a third more true neighbours than whole bins do, in 50 noisy dimensions.
PROBES = {1: 1, 4: 1, 18: 1 / 2, 56: 1 / 4}
POINTS_FOR_THE_BINS = 131_072  # among more, the bins grow larger and not more, to keep recall
CROSSINGS_COVERED = 0.9  # of the edges across a border, by copying the cells beside it
MOST_COPIED = 0.2  # bounds the extra work of those copies
# A cell's neighbours that NN-descent compares with one another. Its cost grows as their square, and
# beyond this, the same time finds more in the IVF.
CANDIDATES = 10
