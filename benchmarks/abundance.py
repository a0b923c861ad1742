"""Differential abundance: null designs, planted changes, and real studies, beside propeller."""

from argparse import Namespace
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import cellarbor as ca
from benchmarks import common
from benchmarks.datasets import read_cells
from cellarbor._analyses.conditions.design import study_for
from cellarbor._analyses.conditions.question import Question
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result
from cellarbor._numerics.abundance.search import find_changes
from cellarbor._simulation import simulate

# The changed cells are a published or a simulated type, so the tree must find them as well.
PLANTED = {
    "simulated": ("level_2", None),
    "kang": ("cell_type", "CD16 Mono"),
    "melanoma": ("cell_type", "G1 B"),
}
PLANTED_SHARE = 0.08
FOLD = 3
SAMPLES_A_CONDITION = 8
SPREADS = (0.3, 0.5)
TYPES_IN_A_NULL, CELLS_IN_A_SAMPLE = 16, 500


@dataclass(frozen=True)
class Null:
    """A study in which no type changes on average. Pairs of values are for controls and cases."""

    donors: tuple[int, ...]
    spreads: tuple[float, ...] = (0.5, 0.5)
    """Of each type's log abundance between donors."""
    repeats: tuple[int, ...] = (1, 1)
    """Samples of a donor, which differ by a spread of 0.1."""
    is_paired: bool = False
    wide_types: int = TYPES_IN_A_NULL
    """How many types have the cases' spread; the others keep the controls'."""
    is_dirichlet: bool = False
    """Shares are Dirichlet, with the same mean, and not log-normal, with the same median."""


NULLS = {
    "3 v 3": Null((3, 3)),
    "8 v 8": Null((8, 8)),
    "20 v 3": Null((20, 3)),
    "20 v 4, spread .3 v .9": Null((20, 4), (0.3, 0.9)),
    "12 v 4, spread .3 v .6": Null((12, 4), (0.3, 0.6)),
    "4 v 20, spread .3 v .9": Null((4, 20), (0.3, 0.9)),
    "3 v 3, spread .3 v .9": Null((3, 3), (0.3, 0.9)),
    "30 v 30, spread .3 v .9": Null((30, 30), (0.3, 0.9)),
    "20 v 4, spread .3 v .9 in two types": Null((20, 4), (0.3, 0.9), wide_types=2),
    "20 v 4, Dirichlet, spread .3 v .9": Null((20, 4), (0.3, 0.9), is_dirichlet=True),
    "30 v 30, Dirichlet, spread .3 v .9": Null((30, 30), (0.3, 0.9), is_dirichlet=True),
    "3 v 3 donors, 4 samples each": Null((3, 3), repeats=(4, 4)),
    "12 v 4 donors, 1 v 4 samples, spread .3 v .6": Null((12, 4), (0.3, 0.6), (1, 4)),
    "6 pairs, 3 samples each, spread .3 v .9": Null((6, 6), (0.3, 0.9), (3, 3), is_paired=True),
    "12 v 4 v 4, spread .3 v .6 v .9": Null((12, 4, 4), (0.3, 0.6, 0.9), (1, 1, 1)),
}


def propeller(counts: pd.DataFrame, is_case: np.ndarray) -> pd.Series:
    """Each type's q from samples × types, by the test of Phipson et al. (2022): a t-test of the
    shares' logits with variances moderated as by Smyth (2004), and Benjamini and Hochberg's rule.

    It is written from those formulas, and lacks the robust option of limma's prior.
    """
    shares = (counts.to_numpy() + 0.5) / (counts.to_numpy() + 0.5).sum(axis=1, keepdims=True)
    cases, controls = (special.logit(shares[side]) for side in (is_case, ~is_case))
    freedom = len(counts) - 2
    variance = (len(cases) * cases.var(axis=0) + len(controls) * controls.var(axis=0)) / freedom
    logs = np.log(variance) - special.digamma(freedom / 2) + np.log(freedom / 2)
    excess = max(logs.var(ddof=1) - special.polygamma(1, freedom / 2), 1e-6)
    prior = 2 * optimize.brentq(lambda half: special.polygamma(1, half) - excess, 1e-3, 1e7)
    usual = np.exp(logs.mean() + special.digamma(prior / 2) - np.log(prior / 2))
    moderated = (prior * usual + freedom * variance) / (prior + freedom)
    error = np.sqrt(moderated * (1 / len(cases) + 1 / len(controls)))
    p = 2 * stats.t.sf(np.abs(cases.mean(axis=0) - controls.mean(axis=0)) / error, prior + freedom)
    return pd.Series(stats.false_discovery_control(p), counts.columns)


def _by_propeller(obs: pd.DataFrame, sample: str, is_case: str) -> pd.Index:
    """The narrowest clades that it selects."""
    counts = pd.crosstab(obs[sample], obs["hdd_clade"])
    q = propeller(counts, obs.groupby(sample)[is_case].first().to_numpy(bool))
    return q.index[q <= 0.05]


@cache
def _tree_of_types() -> anndata.AnnData:
    """One cell of each type, from a run on distinct types."""
    rng, kind = np.random.default_rng(0), np.arange(60 * TYPES_IN_A_NULL) % TYPES_IN_A_NULL
    points = rng.normal(0, 4, (TYPES_IN_A_NULL, 20))[kind] + rng.standard_normal((len(kind), 20))
    obs = pd.DataFrame(index=np.arange(len(kind)).astype(str))
    ca.tl.hdd(adata := anndata.AnnData(obs=obs, obsm={"X_pca": points}), use_rep="X_pca")
    return adata[:TYPES_IN_A_NULL].copy()


def _null_study(null: Null, seed: int) -> tuple[np.ndarray, pd.DataFrame]:
    """Samples × types of counts, and the samples."""
    rng = np.random.default_rng(seed)
    condition = np.repeat(np.arange(len(null.donors)), null.donors)
    donor = np.arange(len(condition)) % (null.donors[0] if null.is_paired else len(condition))
    is_wide = rng.permutation(TYPES_IN_A_NULL) < null.wide_types
    spread = np.array(null.spreads)[np.outer(condition, is_wide)]
    usual = rng.lognormal(0, 0.7, TYPES_IN_A_NULL)
    if null.is_dirichlet:
        weights = rng.gamma(usual / usual.mean() / spread**2)
    else:
        weights = usual * rng.lognormal(0, spread)
    weights *= rng.lognormal(0, 0.5 * null.is_paired, spread.shape)[donor]
    source = np.repeat(np.arange(len(condition)), np.array(null.repeats)[condition])
    weights = weights[source] * rng.lognormal(0, 0.1, weights[source].shape)
    counts = rng.multinomial(CELLS_IN_A_SAMPLE, weights / weights.sum(axis=1, keepdims=True))
    return counts, pd.DataFrame({"donor": donor[source], "condition": condition[source]})


def _as_cells(counts: np.ndarray, samples: pd.DataFrame) -> anndata.AnnData:
    tree = _tree_of_types()
    sample, rows = (index.ravel().repeat(counts.ravel()) for index in np.indices(counts.shape))
    columns = samples.astype("category").rename_axis("sample").reset_index().iloc[sample]
    obs = tree.obs.iloc[rows].assign(**{name: values.array for name, values in columns.items()})
    obsm = {"hdd_node": tree.obsm["hdd_node"][rows]}
    return anndata.AnnData(
        obs=obs.reset_index(drop=True).rename(index=str), obsm=obsm, uns=tree.uns
    )


def _null_rates(null: Null, runs: int) -> dict[str, float]:
    """Only the first study is made into cells, to get its design and check the shortcut.

    propeller gets a donor's samples pooled, and has no figure for pairs or three conditions.
    """
    adata, asked = _as_cells(*_null_study(null, 0)), ("sample", "condition")
    study = study_for(
        HeldDataset(adata), Question(*asked, donor="donor"), np.ones(adata.n_obs, bool)
    )
    tree, ours, theirs = Result(HeldDataset(_tree_of_types())), [], []
    tips, [first, *others] = np.eye(len(tree.clades))[:, tree.tips], study.designs
    for seed in range(runs):
        counts = study.pooled(_null_study(null, seed)[0].T)
        ours.append(find_changes(tree.clades.parent, tips @ counts, study.designs, 0.05))
        q = propeller(pd.DataFrame(counts.T[first.samples]), first.sides[1])
        theirs.append(np.nan if others or null.is_paired else (q <= 0.05).any())
    table = ca.tl.abundance(adata, sample="sample", condition="condition", donor="donor")
    np.testing.assert_allclose(table["p"], ours[0].p)
    rate = np.mean([found.selected.any() for found in ours])
    return {"clades": len(table), "cellarbor": rate, "propeller": np.mean(theirs)}


def nulls(options: Namespace) -> None:
    rows = {
        name: common.remembered(
            options.results, f"null-{name}-{options.runs}", partial(_null_rates, null, options.runs)
        )
        for name, null in NULLS.items()
    }
    common.show(
        f"The share of {options.runs} null studies that select anything", pd.DataFrame(rows).T
    )


@cache
def _finished(data: Path | None, name: str) -> anndata.AnnData:
    if name == "simulated":
        made = simulate(16_000)
        adata = anndata.AnnData(obs=made.labels, obsm={"X_pca": made.embedding})
        adata.obs["cell_type"] = adata.obs["level_3"]
    else:
        adata = read_cells(data, name)
    ca.tl.hdd(adata, **({"integrate": "batch"} if name == "kang" else {"use_rep": "X_pca"}))
    return adata


def _changed_cells(adata: anndata.AnnData, name: str) -> np.ndarray:
    column, value = PLANTED[name]
    shares = adata.obs[column].value_counts(normalize=True)
    return (adata.obs[column] == (value or (shares - PLANTED_SHARE).abs().idxmin())).to_numpy()


def _dealt(
    adata: anndata.AnnData, changed: np.ndarray, fold: float, spread: float, seed: int
) -> pd.DataFrame:
    """Deal the cells out to samples, in which each type's log abundance has this deviation."""
    rng, types = np.random.default_rng(seed), pd.factorize(adata.obs["cell_type"])[0]
    is_case = np.arange(2 * SAMPLES_A_CONDITION) >= SAMPLES_A_CONDITION
    weights = rng.lognormal(0, spread, (types.max() + 1, len(is_case)))[types]
    weights *= np.where(changed[:, None] & is_case, fold, 1) * rng.lognormal(0, 0.3, len(is_case))
    sample = (np.log(weights) + rng.gumbel(size=weights.shape)).argmax(axis=1)
    adata.obs["dealt"], adata.obs["is_case"] = sample, is_case[sample]
    return ca.tl.abundance(adata, sample="dealt", condition="is_case")


def _planted(data: Path | None, name: str, spread: float, runs: int) -> dict[str, float]:
    adata = _finished(data, name)
    changed, scores = _changed_cells(adata, name), []
    for seed in range(runs):
        table = _dealt(adata, changed, FOLD, spread, seed)
        covered = np.zeros(adata.n_obs, bool)
        for clade in table.index[table["selected"]]:
            covered |= ca.get.cells(adata, clade)
        theirs = adata.obs["hdd_clade"].isin(_by_propeller(adata.obs, "dealt", "is_case"))
        scores.append(
            [2 * (c & changed).sum() / (c.sum() + changed.sum()) for c in (covered, theirs)]
        )
    ours, theirs = np.transpose(scores)
    return {
        "share": changed.mean(),
        "mean F1": ours.mean(),
        "runs with F1 ≥ .8": np.mean(ours >= 0.8),
        "propeller's mean F1": theirs.mean(),
    }


def planted(options: Namespace) -> None:
    runs = options.runs // 10
    rows = {
        (name, spread): common.remembered(
            options.results,
            f"planted-{name}-{spread}-{runs}",
            partial(_planted, options.data, name, spread, runs),
        )
        for name in PLANTED
        for spread in SPREADS
    }
    common.show(f"A {FOLD}-fold change, by data and spread, in {runs} runs", pd.DataFrame(rows).T)


def _shuffled_once(adata: anndata.AnnData, name: str, seed: int) -> pd.DataFrame:
    if name == "simulated":
        return _dealt(adata, np.zeros(adata.n_obs, bool), 1, max(SPREADS), seed)
    rng, obs, paired = np.random.default_rng(seed), adata.obs, "donor" if name == "kang" else None
    samples = obs.groupby("sample", observed=True)[["condition", "donor"]].first().astype(str)
    within = samples["donor"] if paired else np.zeros(len(samples))
    shuffled = samples["condition"].groupby(within).transform(lambda v: rng.permutation(v))
    obs["shuffled"] = obs["sample"].astype(str).map(shuffled)
    return ca.tl.abundance(adata, sample="sample", condition="shuffled", paired=paired)


def _false_alarms(data: Path | None, name: str, runs: int) -> dict[str, float]:
    tables = [_shuffled_once(_finished(data, name), name, seed) for seed in range(runs)]
    return {"clades": len(tables[0]), "share": np.mean([t["selected"].any() for t in tables])}


def shuffled(options: Namespace) -> None:
    rows = {
        name: common.remembered(
            options.results,
            f"shuffled-{name}-{options.runs}",
            partial(_false_alarms, options.data, name, options.runs),
        )
        for name in PLANTED
    }
    common.show(f"Of {options.runs} shuffles, those that select anything", pd.DataFrame(rows).T)


def studies(options: Namespace) -> None:
    for name in ("melanoma", "kang"):
        adata = _finished(options.data, name)
        table = ca.tl.abundance(adata, sample="sample", condition="condition", donor="donor")
        shown = table[table["selected"] | (table["p"].rank() <= 8)]
        shown = shown[
            ["n_cells", "share_control", "share_case", "log2_fold_change", "q", "selected"]
        ]
        types = (adata.obs["cell_type"][ca.get.cells(adata, clade)] for clade in shown.index)
        shares = (labels.value_counts(normalize=True).head(3) for labels in types)
        shown["types"] = [", ".join(f"{t} {s:.0%}" for t, s in top.items()) for top in shares]
        common.show(f"{name}, {len(table)} clades: {table.attrs['comparison']}", shown)
        print("against " + table.attrs["compared_with"], *table.attrs["warnings"], sep="\n")


def main() -> None:
    parts = {part.__name__: part for part in (nulls, planted, shuffled, studies)}
    parser = common.parser(__doc__, list(parts))
    parser.add_argument("--runs", type=int, default=500, help="null studies; a tenth are planted")
    common.run_quietly(parts, parser.parse_args(), "abundance")


if __name__ == "__main__":
    main()
