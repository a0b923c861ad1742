"""New cells on a finished tree, beside the peers: their labels, new types, and the cost."""

import logging
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import cellarbor as ca
from benchmarks import common
from benchmarks.datasets import read_cells
from benchmarks.mapping_peers import PEERS, label_by
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._simulation import simulate

LABEL = "cell_type"
HELD_OUT_BY = {"kang": "donor", "cellbench": "batch"}
N_FOLDS = {"kang": 4, "cellbench": 5}
REFERENCE_CELLS, QUERY_CELLS = 50_000, 1_000_000
SIDES = ("ours", "theirs")

Pair = tuple[anndata.AnnData, anndata.AnnData]


def _fold(name: str, data: Path | None, fold: int) -> Pair:
    """The reference and the query. Of kang's eight donors, a fold holds out two."""
    adata = read_cells(data, name)
    is_query = (adata.obs[HELD_OUT_BY[name]].cat.codes % N_FOLDS[name] == fold).to_numpy()
    adata.obs["sample"] = adata.obs.get("sample", adata.obs["batch"])
    return adata[~is_query].copy(), adata[is_query].copy()


def _mapped(query: anndata.AnnData, atlas: anndata.AnnData, **options: str) -> pd.DataFrame:
    return ca.tl.map(query, atlas, label=LABEL, integrate="sample", copy=True, **options).obs


def _right(labels: object, query: anndata.AnnData) -> np.ndarray:
    """A cell that comes out unknown is wrong."""
    return np.asarray(labels, object) == query.obs[LABEL].to_numpy(object)


def _ours_held_out(reference: anndata.AnnData, query: anndata.AnnData) -> dict[str, int]:
    ca.tl.hdd(reference, integrate="batch", n_markers=0)
    by_type = query.obs.groupby(LABEL, observed=True).indices.values()
    alone = pd.concat(_mapped(query[cells], reference) for cells in by_type)
    found = {
        "cellarbor": _mapped(query, reference)["hdd_label"],
        "with --kernel chlap": _mapped(query, reference, kernel="chlap")["hdd_label"],
        "each type alone": alone["hdd_label"][query.obs_names],
    }
    right = {method: _right(labels, query).sum() for method, labels in found.items()}
    return {"unknown": found["cellarbor"].isna().sum()} | right


def _theirs_held_out(reference: anndata.AnnData, query: anndata.AnnData) -> dict[str, int]:
    found = label_by(list(PEERS), reference, query, LABEL)
    return {peer: _right(labels, query).sum() for peer, (labels, _) in found.items()}


def _both(options: Namespace, name: str, cells: Callable[[], Pair], *sides: Callable) -> dict:
    found = {}
    for side, measure in zip(SIDES, sides, strict=True):
        if side in options.sides:
            compute = partial(lambda measure: measure(*cells()), measure)
            found |= common.remembered(options.results, f"{side}-{name}", compute)
    return found


def held_out(options: Namespace) -> None:
    rows = {}
    for name, n_folds in N_FOLDS.items():
        folds = (partial(_fold, name, options.data, fold) for fold in range(n_folds))
        totals = pd.DataFrame(
            _both(options, f"{name}-{fold}", cells, _ours_held_out, _theirs_held_out)
            for fold, cells in enumerate(folds)
        ).sum()
        rows[name] = totals / len(read_cells(options.data, name))
    common.show("Share of held-out cells with the right label", pd.DataFrame(rows).T)


def _without(name: str, data: Path | None, fold: int, removed: str) -> Pair:
    reference, query = _fold(name, data, fold)
    genes = np.random.default_rng(0).permutation(query.n_vars)[: round(0.9 * query.n_vars)]
    query.obs["is_new"] = query.obs[LABEL] == removed
    return reference[reference.obs[LABEL] != removed].copy(), query[:, genes].copy()


def _ours_without(reference: anndata.AnnData, query: anndata.AnnData) -> dict[str, float]:
    ca.tl.hdd(reference, integrate="batch", n_markers=0)
    obs, is_new = _mapped(query, reference), query.obs["is_new"].to_numpy()
    return {
        "cells": is_new.sum(),
        "unknown": obs["hdd_label"].isna()[is_new].mean(),
        "others right": _right(obs["hdd_label"], query)[~is_new].mean(),
        "AUC": roc_auc_score(is_new, obs["hdd_novelty"]),
    }


def _theirs_without(reference: anndata.AnnData, query: anndata.AnnData) -> dict[str, float]:
    found = label_by(["vote", "CellTypist", "symphonypy"], reference, query, LABEL)
    return {f"AUC, {p}": roc_auc_score(query.obs["is_new"], s) for p, (_, s) in found.items()}


def new_types(options: Namespace) -> None:
    """Each type in turn. The query is the fold that has the most cells of its rarest type."""
    for name, n_folds in N_FOLDS.items():
        obs, rows = read_cells(options.data, name).obs, {}
        counts = pd.crosstab(obs[HELD_OUT_BY[name]].cat.codes % n_folds, obs[LABEL])
        for number, removed in enumerate(counts):
            cells = partial(_without, name, options.data, counts.min(axis=1).idxmax(), removed)
            sides = _ours_without, _theirs_without
            rows[removed] = _both(options, f"{name}-without-{number}", cells, *sides)
        table = pd.DataFrame(rows).T
        table.loc["mean"] = table.mean()
        common.show(f"{name} without one type, and the query without a tenth of its genes", table)


T_CELLS = ["CD4 Memory T", "CD4 Naive T", "CD8 T", "T activated"]
MYELOID = ["CD14 Mono", "CD16 Mono", "DC"]
_PLATES = "batch.str.startswith('celseq2_5cl')"
HARD_CASES = {
    "5 lines; 3 from another experiment": ("cellbench", _PLATES, "batch == 'celseq2'"),
    "5 lines; 3 by Drop-seq": ("cellbench", _PLATES, "batch == 'dropseq'"),
    "3 lines by Drop-seq; 5 on plates": ("cellbench", "batch == 'dropseq'", _PLATES),
    "T cells; all types": ("kang", f"not held and cell_type in {T_CELLS}", "held"),
    "myeloid cells; all types": ("kang", f"not held and cell_type in {MYELOID}", "held"),
    "untreated; treated": ("kang", "not held and batch == 'ctrl'", "held and batch == 'stim'"),
}
"""The data set, and the cells of the reference and of the query."""


def _hard_case(data: Path | None, name: str, *chosen: str) -> dict[str, float]:
    adata = read_cells(data, name)
    adata.obs["sample"] = adata.obs.get("sample", adata.obs["batch"])
    obs = adata.obs.assign(held=adata.obs[HELD_OUT_BY[name]].cat.codes % N_FOLDS[name] == 0)
    reference, query = (adata[obs.eval(cells).to_numpy(bool)].copy() for cells in chosen)
    batch = "batch" if reference.obs["batch"].nunique() > 1 else None
    ca.tl.hdd(reference, integrate=batch, n_markers=0)
    is_unknown = _mapped(query, reference)["hdd_unknown"].notna()
    is_new = ~query.obs[LABEL].isin(set(reference.obs[LABEL]))
    return {"known, unknown": is_unknown[~is_new].mean(), "new, unknown": is_unknown[is_new].mean()}


def hard_cases(options: Namespace) -> None:
    rows = {}
    for number, (title, case) in enumerate(HARD_CASES.items()):
        compute = partial(_hard_case, options.data, *case)
        rows[title] = common.remembered(options.results, f"hard-{number}", compute)
    common.show("Other experiments, and references of one branch", pd.DataFrame(rows).T)


def _panel(data: Path | None, removed: str) -> dict[str, float]:
    adata, found = read_cells(data, "moffitt"), {}
    is_held = np.random.default_rng(0).random(adata.n_obs) < 1 / 3
    is_clear, is_new = adata.obs["level_4"].notna(), adata.obs["level_2"] == removed
    for name, allowed in {"without": is_clear, "with ambiguous cells": True}.items():
        reference = adata[~is_held & ~is_new & allowed].copy()
        ca.tl.hdd(reference, n_markers=0)
        query = ca.tl.map(adata[is_held & is_clear].copy(), reference, copy=True)
        shares = query.obs["hdd_unknown"].notna().groupby(is_new[query.obs_names]).mean()
        found |= {name: shares[True], f"{name}, other cells": shares[False]}
    return found


def panel(options: Namespace) -> None:
    """Moffitt's 155 genes. The cells that its authors called ambiguous lie between the classes."""
    classes = read_cells(options.data, "moffitt").obs["level_2"].dropna().unique()
    rows = {
        name: common.remembered(
            options.results, f"panel-{number}", partial(_panel, options.data, name)
        )
        for number, name in enumerate(classes)
    }
    common.show("Share of a removed class that is unknown, by reference", pd.DataFrame(rows).T)


def _own(name: str, data: Path | None) -> dict[str, float]:
    atlas = read_cells(data, name)
    query = atlas.copy()
    ca.tl.hdd(atlas, integrate="batch" if name in HELD_OUT_BY else None, n_markers=0)
    ca.tl.map(query, atlas)
    ours, theirs = (adata.obs["hdd_clade"].to_numpy(object) for adata in (query, atlas))
    return {
        "own clade": np.mean(ours == theirs),
        "unknown": query.obs["hdd_unknown"].notna().mean(),
    }


def own_cells(options: Namespace) -> None:
    rows = {
        name: common.remembered(options.results, f"own-{name}", partial(_own, name, options.data))
        for name in (*HELD_OUT_BY, "zeisel", "cbmc", "moffitt", "zheng_sorted")
    }
    common.show("The reference's own cells, mapped onto it", pd.DataFrame(rows).T)


def _at_scale() -> dict[str, dict]:
    made = simulate(REFERENCE_CELLS + QUERY_CELLS)
    cells = anndata.AnnData(obs=made.labels, obsm={"X_pca": made.embedding})
    is_query = np.random.default_rng(0).permutation(cells.n_obs) >= REFERENCE_CELLS
    with tempfile.TemporaryDirectory() as folder:
        reference, query, atlas, mapped, tree = (Path(folder, f"{n}.h5ad") for n in "abcde")
        cells[~is_query].write_h5ad(reference)
        cells[is_query].write_h5ad(query)
        command = partial(common.measured, "-m", "cellarbor")
        command("run", reference, "-o", atlas, "--rep", "X_pca")
        found = command("map", query, "--onto", atlas, "-o", mapped, "--label", "level_4")
        labels = np.asarray(FileDataset(mapped).column("hdd_label"), object)
        found["right"] = np.mean(labels == made.labels["level_4"].to_numpy(object)[is_query])
        return {"map": found, "run": command("run", query, "-o", tree, "--rep", "X_pca")}


def million(options: Namespace) -> None:
    """Run nothing else meanwhile."""
    table = pd.DataFrame(common.remembered(options.results, "million", _at_scale)).T
    table["time ratio"] = table["seconds"] / table.loc["map", "seconds"]
    common.show(f"A million cells, mapped onto {REFERENCE_CELLS:,} or run by themselves", table)


def main() -> None:
    every = held_out, new_types, hard_cases, panel, own_cells, million
    parts = {part.__name__: part for part in every}
    parser = common.parser(__doc__, list(parts))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    options = parser.parse_args()
    options.results /= "mapping"
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
