"""The tutorial's samples, as Cell Ranger's folders: blood cells' counts, with dirt added."""

import gzip
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.io import mmwrite

from cellarbor._errors import InputError
from cellarbor._io.files import check_output, written_aside
from cellarbor._simulation.dirt import with_dirt
from cellarbor._tasks.demo import blood_cells

_SHARES = pd.Series(
    {
        "CD4+/CD25 T Reg": 0.30,
        "CD8+ Cytotoxic T": 0.18,
        "CD14+ Monocyte": 0.22,
        "CD19+ B": 0.14,
        "CD56+ NK": 0.08,
        "Dendritic": 0.08,
        "CD34+": 0.0,
    }
)
_TREATED = _SHARES.mask(_SHARES.index == "CD56+ NK", 0.26)
_SAMPLES = {
    **{f"control{number}": _SHARES for number in range(1, 5)},
    **{f"treated{number}": _TREATED for number in range(1, 5)},
    "later": _SHARES.mask(_SHARES.index == "CD34+", 0.12),
}
# Besides more NK cells, the treatment triples some genes in all cells, and some in myeloid ones.
_RESPONSE = 3
_RISE_IN_ALL = ["IRF7", "ISG20", "LY6E"]
_RISE_IN_MYELOID = ["CD14+ Monocyte", "Dendritic"], ["NFKBIA", "SOD2"]
_CELLS_IN_A_SAMPLE = 400
_USUAL_DEPTH = 700
_MITOCHONDRIAL = ["MT-ATP6", "MT-CO1", "MT-CO2", "MT-CO3", "MT-CYB", "MT-ND1", "MT-ND2", "MT-ND4"]
_MITO_SHARE = 0.03


def _counts(means: pd.DataFrame, shares: pd.Series, rng: np.random.Generator) -> sp.csr_matrix:
    """Each sample has its own mix of types, and its own bias in each gene."""
    mix = shares * rng.lognormal(0, 0.1, len(shares))
    types = rng.choice(shares.index, _CELLS_IN_A_SAMPLE, p=mix / mix.sum())
    rates = means.loc[types].to_numpy() * rng.lognormal(0, 0.15, means.shape[1])
    depths = rng.lognormal(np.log(_USUAL_DEPTH), 0.25, (len(types), 1))
    rates *= depths / rates.sum(axis=1, keepdims=True)
    clean = sp.csr_matrix(rng.poisson(rates * rng.gamma(5, 1 / 5, rates.shape)))
    dirty = with_dirt(clean, means.columns.str.startswith("MT-"), rng, dying=0.08, empty=0.2).counts
    return dirty[rng.permutation(dirty.shape[0])].astype(int)


def _write_sample(folder: Path, counts: sp.csr_matrix, genes: pd.Index) -> None:
    folder.mkdir(parents=True)
    with gzip.open(folder / "matrix.mtx.gz", "wb") as file:
        mmwrite(file, counts.T)
    barcodes = ["".join(b) + "-1" for b in islice(product("ACGT", repeat=16), counts.shape[0])]
    features = pd.DataFrame({"id": genes, "name": genes, "type": "Gene Expression"})
    for name, table in ("barcodes", pd.Series(barcodes)), ("features", features):
        table.to_csv(folder / f"{name}.tsv.gz", sep="\t", header=False, index=False)


def write_practice_samples(folder: Path) -> list[str]:
    """Gives their names."""
    if folder.exists():
        raise InputError(f"{folder} exists; the practice samples need a new folder")
    check_output(folder, [], overwrite=False)
    cells, rng = blood_cells(), np.random.default_rng(0)
    means = np.expm1(cells.to_df()).groupby(cells.obs["bulk_labels"], observed=True).mean()
    for gene in _MITOCHONDRIAL:  # the bundled genes have only one of them
        means[gene] = means.sum(axis=1) * _MITO_SHARE / len(_MITOCHONDRIAL)
    means = means.astype(float)
    treated = means.copy()
    treated[_RISE_IN_ALL] *= _RESPONSE
    treated.loc[_RISE_IN_MYELOID] *= _RESPONSE
    with written_aside(folder) as aside:
        for name, shares in _SAMPLES.items():
            matrix_folder = aside / name / "outs" / "filtered_feature_bc_matrix"
            own = treated if name.startswith("treated") else means
            _write_sample(matrix_folder, _counts(own, shares, rng), means.columns)
    return list(_SAMPLES)
