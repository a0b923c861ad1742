"""Node classification as in Yang et al. (IJCAI 2023). The full grid takes hours, and restarts."""

import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold

from benchmarks import common, node_embeddings
from cellarbor import kernels
from cellarbor.learn import HyperbolicSVC, HyperbolicSVCCV

TWINS = {"chl": "linear", "chpoly": "poly", "chrbf": "rbf", "chlap": "laplace", "chsig": "sigmoid"}
CURVATURES = 2.0 ** np.arange(-6, 3)
# Hyperparameters are chosen on this many of each fold's training nodes.
_NODES_FOR_A_SEARCH = 700


def classify(points: np.ndarray, classes: np.ndarray, kernel: str, c: float | None = None) -> dict:
    has_curvature = kernel in TWINS or kernel.startswith("tangent")
    cs = (c,) if c else (0.25, 0.7, 1.0) if has_curvature else (1.0,)
    widths = (0.3, 1.0) if kernel.endswith(("rbf", "lap", "laplace")) else (1.0,)
    found, rng = [], np.random.default_rng(0)
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(points, classes):
        some = rng.permutation(train)[:_NODES_FOR_A_SEARCH]
        search = HyperbolicSVCCV(kernel, cs=cs, Cs=(1.0,), widths=widths, outside="clip")
        search.fit(points[some], classes[some])
        model = HyperbolicSVC(kernel, c=search.c_, width=search.width_, outside="clip")
        chances = model.fit(points[train], classes[train]).predict_proba(points[test])
        truth = classes[test, None] == model.classes_
        found.append(
            {
                "accuracy": 100 * np.mean(model.classes_[chances.argmax(axis=1)] == classes[test]),
                "AUC": 100 * roc_auc_score(truth, chances),
                "AUPR": 100 * average_precision_score(truth, chances),
                "clipped": 100 * model.share_clipped_,
            }
        )
    return pd.DataFrame(found).mean().to_dict()


def run(
    results: Path,
    data: Path,
    name: str,
    embedding: str,
    size: int,
    kernel: str,
    c: float | None = None,
) -> dict:
    def compute() -> dict:
        graph, classes = node_embeddings.labelled_graph(data, name)
        embed = partial(getattr(node_embeddings, embedding), graph, size)
        points = np.array(common.remembered(results, f"points-{name}-{embedding}-{size}", embed))
        return classify(points, classes, kernel, c)

    found = common.remembered(results, f"{name}-{embedding}-{size}-{kernel}-{c}", compute)
    return {"graph": name, "embedding": embedding, "dimensions": size, "kernel": kernel} | found


def sweep(results: Path, data: Path, names: list[str]) -> None:
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    ax, rows = figure.add_subplot(), {}
    for kernel in names:
        found = pd.DataFrame(
            run(results, data, "facebook", "poincare", 10, kernel, c) for c in CURVATURES
        )
        rows |= {kernel: found["accuracy"], "clipped %": found["clipped"]}
        ax.plot(CURVATURES, found["accuracy"], marker="o", label=kernel)
    ax.set_xscale("log", base=2)
    ax.set(xlabel="curvature c", ylabel="accuracy, %", title="Facebook, 10 dimensions")
    ax.legend(frameon=False)
    figure.savefig(results / "curvature.png", dpi=110)
    common.show("Accuracy by curvature", pd.DataFrame(rows).set_axis(CURVATURES))


def main() -> None:
    parser = common.parser(__doc__, [*node_embeddings.SUBSETS, "sweep"])
    parser.add_argument("--dimensions", nargs="+", type=int, default=[10, 2, 5, 25])
    parser.add_argument("--kernels", nargs="+", choices=kernels.__all__, default=kernels.__all__)
    parser.add_argument("--embeddings", nargs="+", default=["poincare", "deepwalk", "hdd"])
    options = parser.parse_args()
    if options.data is None:
        parser.error("--data is needed")
    warnings.simplefilter("ignore")
    results, graphs = options.results / "nodes", [name for name in options.only if name != "sweep"]
    table = pd.DataFrame(
        run(results, options.data, name, embedding, size, kernel)
        for size, name, embedding, kernel in product(
            options.dimensions, graphs, options.embeddings, options.kernels
        )
        if (embedding == "deepwalk") == (kernel in TWINS.values())
    )
    if graphs:
        common.show("Five-fold means", table)
        means = table.query("embedding != 'hdd'").groupby("kernel")["accuracy"].mean()
        gains = {
            k: means[k] - means[twin] for k, twin in TWINS.items() if {k, twin} <= set(means.index)
        }
        common.show("Mean gain in accuracy over the Euclidean twin", [gains])
    if "sweep" in options.only:
        sweep(results, options.data, [kernel for kernel in TWINS if kernel in options.kernels])


if __name__ == "__main__":
    main()
