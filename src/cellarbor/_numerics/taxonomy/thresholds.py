"""The constants that shape edits and comparisons of trees, each with its reason or source."""

# The Jaccard index at which a clade that gains or loses cells is still the same population.
# Hennig (2007) calls a cluster stable from 0.75, and dissolved at 0.5 or less.
SAME_POPULATION = 0.75
DISSOLVED = 0.5
# Of each side of a forced split. Four times a run's, as a rare side is then thinned to its share.
CELLS_TESTED = 2000
CELLS_FOR_A_PROPOSAL = 4000  # a part of half a percent still has 20 of them
BRANCHES_TRIED = 3  # of the tree below a clade, beside its highest split
# A graft replaces a clade's parts, so it must have nearly all of its cells. A tenth allows for
# those that the second run set aside.
GRAFT_COVERS = 0.9

# A clade is new if the other tree sends it less than this share of the cells that its size leads
# one to expect. Types do differ several times over in abundance between studies.
HARDLY_REACHED = 0.2
LEAST_LINK = 0.2  # of a clade's cells, for a row of their own where no majority goes one way
# Splits at nearly one height change their order with the seed, and that is no move.
LEAST_RISE = 1.1
# Of the smaller tree's cells. With fewer in common, a type may lie wholly among the others.
MOSTLY_SHARED = 0.9
# Cells of one name are the same if this share can be told from the others of their clade by their
# likeness alone. Chance gives one in twenty at most.
RECOGNISED = 0.2
FEWEST_ALIKE, MOST_ALIKE, CELLS_RECOGNISED = 20, 100, 600
# The cells that are mapped: so many of each clade, whose shares then err by about 0.03.
CELLS_MAPPED_OF_A_CLADE, FEWEST_MAPPED, MOST_MAPPED = 200, 5000, 40_000
