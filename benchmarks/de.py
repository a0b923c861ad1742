"""Pseudobulk and differential expression: exactness, memory, kang, shams and planted responses."""

import time
from argparse import Namespace
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import scanpy as sc
import scipy.sparse as sp
from anndata.io import sparse_dataset, write_elem

import cellarbor as ca
from benchmarks import common
from benchmarks.datasets import read_cells

# Genes that type I interferon induces in all blood cells.
INTERFERON_GENES = [
    *("ISG15", "ISG20", "IFI6", "IFI44L", "IFIT1", "IFIT2", "IFIT3", "IRF7"),
    *("LY6E", "MX1", "MX2", "OAS1", "OAS2", "OASL", "RSAD2", "STAT1"),
]
PAIRED = {"sample": "sample", "condition": "condition", "paired": "donor"}
N_PLANTED = 200
N_GENES, GENES_IN_A_CELL, N_SAMPLES, N_LABELS = 20_000, 1000, 100, 50


@cache
def _finished(data: Path | None, name: str) -> anndata.AnnData:
    """kang whole, its untreated cells, or the sorted blood cells."""
    adata = read_cells(data, name.partition(" ")[0])
    if name == "kang untreated":
        adata = adata[adata.obs["condition"] == "ctrl"].copy()
    ca.tl.hdd(adata, **({"integrate": "batch"} if name == "kang" else {}))
    return adata


def exact(options: Namespace) -> None:
    adata, rows = read_cells(options.data, "kang"), {}
    ours = ca.get.pseudobulk(adata, sample="sample", groupby="cell_type")
    theirs = sc.get.aggregate(adata, ["sample", "cell_type"], "sum")
    rows["sums"], rows["theirs"] = ours.X.size, theirs.layers["sum"].size
    rows["that differ"] = int((theirs.layers["sum"] != ours[theirs.obs_names].X).sum())
    common.show("kang's pseudobulk beside sc.get.aggregate", [rows])


def _write_atlas(path: Path, n_cells: int) -> None:
    """Samples and labels are shuffled, which is the worst order for a pass in blocks."""
    rng, step = np.random.default_rng(0), 10_000
    sample, label = rng.integers([N_SAMPLES, N_LABELS], size=(n_cells, 2)).T.astype(str)
    obs = pd.DataFrame({"sample": sample, "label": label}, dtype="category").rename(index=str)
    anndata.AnnData(obs=obs, var=pd.DataFrame(index=range(N_GENES)).rename(index=str)).write(path)
    gap = N_GENES // GENES_IN_A_CELL
    with h5py.File(path, "a") as file:
        for start in range(0, n_cells, step):
            shape = min(step, n_cells - start), GENES_IN_A_CELL
            genes = np.arange(GENES_IN_A_CELL) * gap + rng.integers(gap, size=shape)
            pointers = np.arange(shape[0] + 1) * GENES_IN_A_CELL
            values = rng.integers(1, 5, genes.size).astype(np.float32)
            block = sp.csr_matrix((values, genes.ravel(), pointers), (shape[0], N_GENES))
            if start:
                sparse_dataset(file["X"]).append(block)
            else:
                file.pop("X", None)
                write_elem(file, "X", block, dataset_kwargs={"indptr_dtype": np.int64})


def _memory(folder: Path, n_cells: int) -> dict[str, float]:
    folder.mkdir(parents=True, exist_ok=True)
    atlas, sums = folder / "atlas.h5ad", folder / "sums.h5ad"
    _write_atlas(atlas, n_cells)
    words = ["--what", "pseudobulk", "--sample", "sample", "--groupby", "label", "--overwrite"]
    try:
        return common.measured("-m", "cellarbor", "export", atlas, "-o", sums, *words)
    finally:
        atlas.unlink()
        sums.unlink(missing_ok=True)


def memory(options: Namespace) -> None:
    measure = partial(_memory, options.results, options.cells)
    found = common.remembered(options.results, f"memory-{options.cells}", measure)
    title = (
        f"Pseudobulk of {options.cells:,} cells into {N_SAMPLES * N_LABELS:,} × {N_GENES:,} sums"
    )
    common.show(title, [{"GiB": found["GiB"]}])


def _interferon(data: Path | None) -> dict[str, float]:
    adata = _finished(data, "kang")
    isg15 = ca.tl.de(adata, **PAIRED, groupby="cell_type").query("gene == 'ISG15'")
    found = {"types in which ISG15 rises": isg15.eval("q <= 0.05 and log2_fold_change > 0").sum()}
    ca.tl.de(adata, **PAIRED)
    responses = ca.get.responses(adata)
    at_root = responses.query("group == 'C' and log2_fold_change > 0")["gene"]
    found[f"of {len(INTERFERON_GENES)} interferon genes, at the root"] = at_root.isin(
        INTERFERON_GENES
    ).sum()
    return found | responses["scope"].value_counts().to_dict()


def kang(options: Namespace) -> None:
    found = common.remembered(options.results, "kang", partial(_interferon, options.data))
    common.show("kang, paired by donor", pd.Series(found))


def _sham(data: Path | None, n_cases: int, runs: int) -> dict[str, float]:
    adata, rng, shares = read_cells(data, "kang"), np.random.default_rng(0), []
    adata = adata[adata.obs["condition"] == "ctrl"].copy()
    dealings = list(combinations(adata.obs["donor"].unique(), n_cases))
    for number in rng.permutation(len(dealings))[:runs]:
        adata.obs["sham"] = adata.obs["donor"].isin(dealings[number])
        table = ca.tl.de(adata, sample="donor", condition="sham", groupby="cell_type")
        shares.append([100 * (table[column] <= 0.05).mean() for column in "qp"])
    passing, small_p = np.transpose(shares)
    return {
        "% that pass": passing.mean(),
        "at worst": passing.max(),
        "% with p ≤ .05": small_p.mean(),
    }


def sham(options: Namespace) -> None:
    rows = {
        f"{n} against {8 - n}": common.remembered(
            options.results,
            f"sham-{n}-{options.runs}",
            partial(_sham, options.data, n, options.runs),
        )
        for n in (4, 3)
    }
    common.show(
        f"kang's untreated donors in sham groups, {options.runs} times", pd.DataFrame(rows).T
    )


def _planted(data: Path | None, name: str, fold: float) -> dict[str, float]:
    """Each of three inner clades gets genes of its own, thinned in one of two sham groups."""
    adata, rng = _finished(data, name).copy(), np.random.default_rng(0)
    donor = (
        pd.factorize(adata.obs["donor"])[0]
        if "donor" in adata.obs
        else rng.integers(8, size=adata.n_obs)
    )
    adata.obs["dealt"], adata.obs["sham"] = donor, donor % 2 == 1
    inner = ca.get.clades(adata).iloc[1:].query("not is_narrowest")["n_cells"]
    inner = inner[inner >= 0.1 * adata.n_obs].sort_values()
    clades = inner.index[np.linspace(0, len(inner) - 1, 3).astype(int)].unique()
    counts, truth = adata.X.toarray().astype(np.int32), {}
    for clade in clades:
        inside = ca.get.cells(adata, clade)
        is_free = (counts[inside].mean(axis=0) >= 0.05) & ~adata.var_names.isin(truth)
        for number, gene in enumerate(rng.choice(np.flatnonzero(is_free), N_PLANTED // 3, False)):
            cells = inside & (donor % 2 == number % 2)
            counts[cells, gene] = rng.binomial(counts[cells, gene], 1 / fold)
            truth[adata.var_names[gene]] = clade
    adata.X = sp.csr_matrix(counts)
    table = ca.tl.de(adata, sample="dealt", condition="sham")
    responses = ca.get.responses(adata)
    given = responses.groupby("gene")["group"].agg(set)
    found = [gene for gene in truth if gene in given]
    return {
        "planted": len(truth),
        "pass in some clade": table.query("q <= 0.05")["gene"].drop_duplicates().isin(truth).sum(),
        "placed": len(found),
        "on that clade alone": sum(given[gene] == {truth[gene]} for gene in found),
        "others placed": len(given) - len(found),
        "of those, sure": responses.query("q_of_gene <= 0.05 and gene not in @truth")[
            "gene"
        ].nunique(),
    }


def planted(options: Namespace) -> None:
    rows = {
        (name, fold): common.remembered(
            options.results, f"planted-{name}-{fold}", partial(_planted, options.data, name, fold)
        )
        for name in ("kang untreated", "zheng_sorted")
        for fold in (2, 4)
    }
    common.show("Genes planted in inner clades, by data and fold", pd.DataFrame(rows).T)


def peer(options: Namespace) -> None:
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    adata = read_cells(options.data, "kang")
    adata = adata[adata.obs["cell_type"] == "CD16 Mono"].copy()
    started = time.process_time()
    ours = ca.tl.de(adata, **PAIRED, groupby="cell_type").set_index("gene")
    between = time.process_time()
    sums = ca.get.pseudobulk(adata, sample="sample", groupby="cell_type")[:, ours.index].copy()
    model = DeseqDataSet(adata=sums, design="~donor + condition", n_cpus=1, quiet=True)
    model.deseq2()
    test = DeseqStats(model, ["condition", "stim", "ctrl"], n_cpus=1, quiet=True)
    test.summary()
    theirs = test.results_df
    row = {
        "r of fold changes": ours["log2_fold_change"].corr(theirs["log2FoldChange"]),
        "we pass": (ours["q"] <= 0.05).sum(),
        "it passes": (theirs["padj"] <= 0.05).sum(),
        "both": ((ours["q"] <= 0.05) & (theirs["padj"] <= 0.05)).sum(),
        "its time over ours": (time.process_time() - between) / (between - started),
    }
    common.show("kang's CD16 monocytes beside PyDESeq2 as it comes", [row])


def main() -> None:
    parts = {part.__name__: part for part in (exact, memory, kang, sham, planted, peer)}
    parser = common.parser(__doc__, list(parts))
    parser.add_argument("--runs", type=int, default=4, help="dealings of the donors")
    parser.add_argument("--cells", type=int, default=1_000_000, help="for the memory")
    common.run_quietly(parts, parser.parse_args(), "de")


if __name__ == "__main__":
    main()
