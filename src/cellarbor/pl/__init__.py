"""The report's figures for matplotlib, in the report's colours and in scanpy's manner.

Each draws on `ax` or on a new figure. With ``show=False``, or an `ax` given, it returns the axes.
"""

from cellarbor.pl._abundance import abundance, shares
from cellarbor.pl._de import responses
from cellarbor.pl._disk import disk
from cellarbor.pl._genes import dotplot
from cellarbor.pl._plots import clades, compare, scales, tree, type_distances, type_tree

__all__ = [
    "abundance",
    "clades",
    "compare",
    "disk",
    "dotplot",
    "responses",
    "scales",
    "shares",
    "tree",
    "type_distances",
    "type_tree",
]
