"""The constants that shape the approximate search, each with its reason or source."""

POINTS_IN_A_BIN = 300  # enough for a matrix product to run at full speed
PROBES = 18  # bins a cell; see docs/performance.md for what recall is worth
CROSSINGS_COVERED = 0.9  # of the edges across a border, by copying the cells beside it
MOST_COPIED = 0.2  # bounds the extra work of those copies
# Loading pynndescent costs each worker as much as probing a million cells, and above this
# recall its descent gains the tree little: see docs/performance.md.
ENOUGH_RECALL = 0.4
