"""Tools in scanpy's manner: they take an AnnData and add to it.

They use the current Dask client if there is one, and else start workers of their own.
"""

from cellarbor.tl._abundance import abundance
from cellarbor.tl._assess import diagnose, report, score, type_tree
from cellarbor.tl._audit import audit, name_clades
from cellarbor.tl._classify import classify
from cellarbor.tl._compare import compare
from cellarbor.tl._de import de
from cellarbor.tl._edit import (
    apply_edits,
    drop_clades,
    graft_clade,
    inherit,
    merge_clades,
    move_clade,
    rename_clades,
    split_clade,
    undo_edits,
)
from cellarbor.tl._find import ball, hdd, tree
from cellarbor.tl._for_scanpy import dendrogram, neighbors
from cellarbor.tl._map import map

__all__ = [
    "abundance",
    "apply_edits",
    "audit",
    "ball",
    "classify",
    "compare",
    "de",
    "dendrogram",
    "diagnose",
    "drop_clades",
    "graft_clade",
    "hdd",
    "inherit",
    "map",
    "merge_clades",
    "move_clade",
    "name_clades",
    "neighbors",
    "rename_clades",
    "report",
    "score",
    "split_clade",
    "tree",
    "type_tree",
    "undo_edits",
]
