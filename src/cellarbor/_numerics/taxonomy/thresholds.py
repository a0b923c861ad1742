"""The constants that shape edits and comparisons of trees, each with its reason or source."""

# The Jaccard index at which a clade that gains or loses cells is still the same population.
# Hennig (2007) calls a cluster stable from 0.75, and dissolved at 0.5 or less.
SAME_POPULATION = 0.75
DISSOLVED = 0.5
# A forced split is tested on this many cells, drawn at one rate from both sides: a side that was
# drawn more densely would make a gap at its own border. A rare side raises the rate.
CELLS_TESTED, CELLS_TESTED_OF_A_SIDE, MOST_CELLS_TESTED = 4000, 200, 100_000
BRANCHES_TRIED = 3  # of the tree below a clade, beside its highest split
# A graft replaces a clade's parts, so it must have nearly all of its cells. A tenth allows for
# those that the second run set aside.
GRAFT_COVERS = 0.9
