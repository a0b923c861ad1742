"""The diffusion on the kNN graph, and the hyperbolic diffusion distance (HDD)."""
