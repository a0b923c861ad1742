"""Which genes are mitochondrial: by symbol, by the Ensembl IDs of human and mouse, or as named."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.features import gene_names, spellings
from cellarbor._model.quality import some_names

logger = logging.getLogger("cellarbor")

# After an underscore too, as Cell Ranger puts the genome in front where it has several. R turns
# the hyphen into a dot, and then only known genes count: MT1A and MTOR are in the nucleus.
_SYMBOL = r"(?:.*_)?mt(?:[-:].+|[._]?(?:nd[1-6]|nd4l|co[1-3]|atp[68]|cyt?b|rnr[12]))"
_HUMAN = (
    *(198695, 198712, 198727, 198763, 198786, 198804, 198840, 198886, 198888, 198899, 198938),
    *(209082, 210049, 210077, 210082, 210100, 210107, 210112, 210117, 210127, 210135, 210140),
    *(210144, 210151, 210154, 210156, 210164, 210174, 210176, 210184, 210191, 210194, 210195),
    *(210196, 211459, 212907, 228253),
)
_MOUSE = (*range(64336, 64362), *range(64363, 64373), 65947)
_IDS = [*(f"ENSG{n:011d}" for n in _HUMAN), *(f"ENSMUSG{n:011d}" for n in _MOUSE)]
_KNOWN = f"{_SYMBOL}|(?:.*_)?(?:{'|'.join(_IDS)})"


def _matching(ways: list[pd.Series], pattern: str) -> np.ndarray:
    found = [way.str.fullmatch(f"(?:{pattern})", case=False) for way in ways]
    return np.any([way.fillna(False).to_numpy(bool) for way in found], axis=0)


def _is_none(names: Sequence[str]) -> bool:
    return [name.casefold() for name in names] == ["none"]


def _named_genes(var: pd.DataFrame, names: Sequence[str]) -> dict[str, np.ndarray]:
    """For each name, ID, pattern with *, or true-or-false column of var: which genes it means."""
    ways = spellings(var)
    return {
        name: var[name].fillna(False).to_numpy(bool)
        if name in var and pd.api.types.is_bool_dtype(var[name])
        else _matching(ways, ".*".join(map(re.escape, name.split("*"))))
        for name in names
    }


def mitochondrial_genes(var: pd.DataFrame, names: Sequence[str] = ()) -> np.ndarray:
    """Their positions. Without `names`, those that are known."""
    if not names:
        return np.flatnonzero(_matching(spellings(var), _KNOWN))
    if _is_none(names):
        return np.empty(0, int)
    return np.flatnonzero(np.any(list(_named_genes(var, names).values()), axis=0))


def check_mito_genes(var: pd.DataFrame, names: Sequence[str]) -> None:
    if not names or _is_none(names):
        return
    n_found, listed = len(mitochondrial_genes(var, names)), some_names(names)
    if n_found == 0:
        raise InputError(
            f"--mito-genes {listed} matches none of the genes, which begin with "
            f"{', '.join(map(str, gene_names(var)[:3]))}. Give names, IDs, a pattern such as "
            "'MT-*', or a true-or-false column of var"
        )
    if n_found == len(var):
        raise InputError(f"--mito-genes {listed} matches every gene")
    if absent := [name for name, found in _named_genes(var, names).items() if not found.any()]:
        logger.warning("of --mito-genes, the data lack %s", some_names(absent))
