"""The constants that decide which barcodes are set aside, and which clades are warned of."""

# Empty droplets. Depths are multiples of a sample's usual cell, which `usual_depth` finds.

# As Cell Ranger's first round: barcodes within this factor of the 99th percentile are cells.
ORDER_OF_MAGNITUDE = 10
# Barcodes below this are judged by their genes. A healthy type at a tenth lies wholly below it.
SHALLOW = 1 / 5
# Below this, or 100 molecules if that is less, too little is left to tell a cell from ambient RNA.
FLOOR, HIGHEST_FLOOR = 1 / 40, 100
# Barcodes below this, and below 100 molecules as in EmptyDrops, show the ambient RNA.
AMBIENT = 1 / 10
# A shallow barcode is a cell if it is less likely than this to be ambient RNA.
CHANCE_OF_AMBIENT = 0.1
# Molecules of prior belief that a kind has a gene at its ambient rate. They calm rare genes.
PRIOR_MOLECULES = 3.0
# Shallow barcodes are a kind of their own if each is so much likelier under it, in nats, than
# under ambient RNA. Clusters of pure ambient RNA reach about 1, by being clustered.
LEAST_GAIN = 3.0
# They must also stand this far from ambient RNA, as a share of how far the usual kind stands.
LEAST_DISTINCTNESS = 0.35
# A kind lacks a gene below this share of the pooled rate. A mixture has this much of all such
# genes, judged on no fewer molecules than this, and stands no further off than the usual kind.
LACKED, PRESENT, FEWEST_TELLING_MOLECULES, MOST_DISTINCT_MIXTURE = 0.2, 0.65, 30, 1.0

# Kinds of cell within a sample.

CELLS_IN_A_KIND, MOST_KINDS, MOST_SHALLOW_KINDS = 60, 20, 8
# With fewer cells, a kind's median and spread are noise, and it takes the sample's limits.
FEWEST_CELLS_FOR_A_LIMIT = 10
# Variable genes, the most abundant genes beside them, and components. More did not rank
# doublets better on the two sets with known ones.
VARIABLE_GENES, ABUNDANT_GENES, COMPONENTS = 1000, 500, 20

# Dying cells, and cells with few molecules.

# Median absolute deviations from the median, as scuttle's `isOutlier` has them.
DEVIATIONS = 3.0
# No limit on the mitochondrial share is lower than this, or than twice the median. Where cells
# are very alike, three deviations would cut into healthy ones.
LOWEST_MITO_LIMIT, MITO_FOLD = 0.1, 2.0
# No limit is higher. Heart muscle, the richest in mitochondria, has a share of about a half.
HIGHEST_MITO_LIMIT = 0.7
# A kind has its own limit if its median share is below this, or if it has kept this much of the
# usual cell's other molecules. A dying cell has lost its cytoplasm, and a liver cell has not.
HEALTHY_MITO_SHARE, INTACT = 0.2, 0.5
# A kind with a median share above this is dying, however many molecules it has.
DYING_MITO_SHARE = 0.6
# A cell must pass a limit by this many standard errors of its own share.
STANDARD_ERRORS = 1.0
# A cell has few molecules only below this share of its kind's median.
FEW_MOLECULES = 1 / 5
# If more of a kind than this falls short, those cells are a shallow type beside it, not strays.
MOST_STRAYS = 0.05

# Doublets.

# With fewer cells, sums of two are too like their own parents to learn from.
FEWEST_CELLS_FOR_DOUBLETS = 50
# Real doublets have 1.3 to 1.8 times a cell's molecules, not twice: some sums are thinned.
THINNED_SHARE, THINNED_TO = 0.3, (0.5, 0.8)
NEIGHBORS = (5, 15, 40)
# The weight of log depth beside the components, in standard deviations of the first five.
DEPTH_WEIGHT = 0.7
RANDOM_FEATURES, RIDGE = 100, 30.0
# The most doublet-like cells are kept out of the training, as scDblFinder does.
UNTRUSTED_SHARE = 0.06
# A small sample's rate is drawn towards a usual lane's, which counts as so many cells.
USUAL_RATE, WEIGHT_OF_USUAL_RATE = 0.05, 200
# The range of the estimated rate: from a lightly loaded lane to an overloaded one.
DOUBLET_RATES = (0.005, 0.25)
# The score is the chance of a doublet, so this calls what is more likely than not.
DOUBLET_SCORE = 0.5

# Clades and samples.

# A clade is dying from this median mitochondrial share on, if it is also shallow.
DYING_CLADE_SHARE = 0.2
# A shallow clade this near to all cells together, in nats a molecule, is ambient RNA, even where
# the deep cells are of one type.
ALIKE = 0.01
# A clade is the sum of two others if that leaves unexplained at most this share of what the best
# single clade leaves, in its most abundant genes. Planted doublets leave up to 0.2, and published
# types 0.55 or more.
SUM_RESIDUAL, GENES_OF_A_SUM = 0.35, 2000
# What the best single clade leaves must be this share of the noise, which is only estimated.
ABOVE_NOISE = 0.5
# In cells' worth of molecules: what each parent may give, and what both give at least. A stage
# between two others gets one cell's worth.
LEAST_PARENT, MOST_OF_A_PARENT, LEAST_OF_BOTH = 0.35, 2.0, 1.25
# Doublets have the molecules of the deeper parent, and at least this share of the other's.
DOUBLET_DEPTH = 0.15
# As a share of all cells. No lane has more doublets of one pair of types.
LARGEST_DOUBLET_CLADE = 0.15
# A sample is warned of if the tree holds this share of its barcodes as empty, dying or doubled.
# Fewer hardly form a clade, and a filtered matrix has some.
POOR_SHARE = 0.02
# With quality control, if this share of its cells were dying, or doublets.
FAILED_SHARE = 0.2
