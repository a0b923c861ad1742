"""The constants that shape the diffusion and its distance, each with its reason or source."""

RANK_WIDTH = 0.1  # the far field falls by e over this share of the landmarks, at any scale
# A cell this much farther from every centre than from its k-th neighbour is not yet covered.
UNCOVERED_RATIO = 1.15
LENGTH_SCALE = 0.3  # HDD at this scale keeps its order in ten dimensions of the ball
EIGENVALUE_FLOOR = 1e-6  # the exact method's, as Lin et al. 2023 have it
COSINE_EPSILON = 2.0  # likewise
