"""The constants that shape the diffusion and its distance, each with its reason or source."""

RANK_WIDTH = 0.1  # the far field falls by e over this share of the landmarks, at any scale
# A cell this much farther from every centre than from its k-th neighbour is not yet covered.
UNCOVERED_RATIO = 1.15
LENGTH_SCALE = 0.3  # HDD at this scale keeps its order in ten dimensions of the ball
EIGENVALUE_FLOOR = 1e-6  # the exact method's, as Lin et al. 2023 have it
COSINE_EPSILON = 2.0  # likewise
# One worker coarsens a graph of up to this many nodes, in about 3.5 GiB. In a larger one, regions
# first grow from random nodes, which is blockwise, but can miss a population that holds no seed.
MOST_NODES_COARSENED = 2_000_000
SEEDS_A_LANDMARK = 2  # the regions' graph can be dense, and must fit in a worker
