"""Learning on cells: typing from a tenth of the labels, zero-shot typing, and their speed."""

import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

import cellarbor as ca
from benchmarks import common
from benchmarks.common import LEVELS, measured
from benchmarks.datasets import read_cells
from cellarbor.learn import HyperbolicSVC

N_SPLITS = 5
SEEN_PENALTIES = (0, 0.25, 0.5, 1, 1.5, 2)


def typing(data: Path, name: str) -> list[dict]:
    adata = read_cells(data, name)
    ca.tl.hdd(adata, use_rep="X_pca")
    cells, groups = common.scored_cells(adata.obs[LEVELS], adata.n_obs)
    types, points, rows = groups[:, -1], adata.obsm["X_pca"][cells], []
    path_of = groups[np.unique(types, return_index=True)[1]]
    for split in range(N_SPLITS):
        known = np.random.default_rng([split, 1]).permutation(len(cells)) < len(cells) // 10
        labels = np.full(adata.n_obs, np.nan)
        labels[cells[known]] = types[known]
        adata.obs["known"] = labels
        ca.tl.classify(adata, "known")
        guesses = {"cellarbor": adata.obs["hdd_type"].astype(int).to_numpy()[cells][~known]}
        peers = {
            "ball alone": (HyperbolicSVC(), adata.obsm["X_hdd"][cells]),
            "kNN": (KNeighborsClassifier(5, weights="distance"), normalize(points)),
            "logistic": (LogisticRegression(C=0.3, max_iter=2000), points / points.std()),
            "RBF SVM": (SVC(C=10), points),
        }
        for method, (model, values) in peers.items():
            guesses[method] = model.fit(values[known], types[known]).predict(values[~known])
        for method, guess in guesses.items():
            edges = 2 * (path_of[guess] != groups[~known]).sum(axis=1)
            macro = f1_score(types[~known], guess, average="macro")
            scores = {"accuracy": np.mean(edges == 0), "macro F1": macro}
            rows.append({"method": method, **scores, "edges of a mistake": edges[edges > 0].mean()})
    return rows


def zero_shot(data: Path, name: str) -> list[dict]:
    """A type's description is its mean over half the genes, in a third of its cells.

    The sample network sees only the other genes of the other cells. The penalty on seen types is
    chosen by holding out some of the seen types once more.
    """
    from sklearn.decomposition import PCA

    from cellarbor.learn.zero_shot import KERNELS, ZeroShotClassifier, harmonic_scores

    adata = read_cells(data, name)
    adata = adata[adata.obs["level_4"].map(adata.obs["level_4"].value_counts()).astype(float) >= 20]
    counts, types = adata.X.toarray(), pd.factorize(adata.obs["level_4"])[0]
    n_types, rows = types.max() + 1, []

    def logged(values: np.ndarray) -> np.ndarray:
        depth = np.maximum(values.sum(axis=1, keepdims=True), 1e-9)
        return np.log1p(values / depth * np.median(depth))

    for split in range(3):
        rng = np.random.default_rng(split)
        describes = rng.permutation(adata.n_vars) % 2 == 0
        role = np.empty(len(types), int)  # 0 describes, 1 trains, 2 is tested
        role[np.lexsort((rng.random(len(types)), types))] = np.arange(len(types)) % 3
        described, order = logged(counts[:, describes]), rng.permutation(n_types)
        means = np.array(
            [described[(role == 0) & (types == t)].mean(axis=0) for t in range(n_types)]
        )
        seen, inner = order[n_types // 5 :], order[2 * n_types // 5 :]
        attributes, samples = (
            PCA(12).fit(means[seen]).transform(means),
            logged(counts[:, ~describes]),
        )
        is_training = (role == 1) & np.isin(types, seen)
        samples = PCA(30, random_state=0).fit(samples[is_training]).transform(samples)
        fitting = is_training & np.isin(types, inner) & (rng.random(len(types)) < 0.8)
        checking, among_seen = is_training & ~fitting, np.argsort(order) - n_types // 5
        for kernel in KERNELS:
            model = ZeroShotClassifier(kernel, n_steps=300)
            model.fit(samples[fitting], among_seen[types[fitting]], attributes[seen])
            tried = {}
            for penalty in SEEN_PENALTIES:
                guess = model.set_params(seen_penalty=penalty).predict(samples[checking])
                tried[penalty] = harmonic_scores(types[checking], seen[guess], inner)["harmonic"]
            model.set_params(seen_penalty=max(tried, key=tried.get))
            guess = model.fit(samples[is_training], types[is_training], attributes).predict(
                samples[role == 2]
            )
            rows.append({"method": kernel} | harmonic_scores(types[role == 2], guess, seen))
        rows.append(
            {"method": "chance"} | dict.fromkeys(("seen", "unseen", "harmonic"), 1 / n_types)
        )
    return rows


def speed(data: Path, name: str) -> list[dict]:
    if name == "gram":
        points = ca.geometry.exp_map(np.random.default_rng(0).standard_normal((10_000, 10)) / 4)
        ours, theirs = (
            min(timeit.repeat(function, number=1, repeat=3))
            for function in (
                lambda: ca.kernels.chrbf(points, c=1, tau=1),
                lambda: rbf_kernel(points),
            )
        )
        return [{"method": "chrbf", "seconds": ours, "ratio to rbf_kernel": ours / theirs}]
    with tempfile.TemporaryDirectory() as folder:
        cells, run, typed = (Path(folder, f"{step}.h5ad") for step in ("cells", "run", "typed"))
        measured("-m", "cellarbor", "simulate", "-n", 1_000_000, "-o", cells)
        measured("-m", "cellarbor", "run", cells, "--rep", "X_pca", "-o", run)
        with h5py.File(run, "r+") as file:
            truth = file["obs/level_4/codes"][:]
            file["obs/level_4/codes"][3000:] = -1
        found = measured("-m", "cellarbor", "classify", run, "-o", typed, "--label", "level_4")
        with h5py.File(typed) as file:
            guess = file["obs/hdd_type/categories"][:][file["obs/hdd_type/codes"][3000:]]
            found["accuracy"] = np.mean(guess == file["obs/level_4/categories"][:][truth[3000:]])
    return [{"method": "a million cells from 3,000"} | found]


PARTS = {
    "typing": (typing, ["zeisel", "cbmc", "moffitt"]),
    "zero_shot": (zero_shot, ["zeisel", "moffitt"]),
    "speed": (speed, ["gram", "million"]),
}


def main() -> None:
    options = common.parser(__doc__, list(PARTS)).parse_args()
    warnings.simplefilter("ignore")
    for part in options.only:
        function, names = PARTS[part]
        for name in names:
            rows = common.remembered(
                options.results / "learning",
                f"{part}-{name}",
                partial(function, options.data, name),
            )
            common.show(
                f"{part}: {name}",
                pd.DataFrame(rows).groupby("method", sort=False).agg(["mean", "std"]),
            )


if __name__ == "__main__":
    main()
