"""Nearest neighbours (kNN): brute force, an inverted file (IVF) and NN-descent."""
