"""What the recall of the neighbours is worth to the tree, on real cells.

A share of each cell's true neighbours is replaced by the next nearest cells, which is how an
approximate search errs.
"""

from functools import partial
from pathlib import Path
from unittest.mock import patch

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

import cellarbor as ca
from benchmarks import common
from benchmarks.datasets import DATASETS
from benchmarks.tree_peers import cophenetic
from cellarbor._fit.diffusion import neighbors

SETS = ("zeisel", "cbmc", "moffitt", "melanoma")
RECALLS = (1.0, 0.66, 0.4, 0.2)
_exact_lists = neighbors._exact_lists


def _with_recall(recall: float, nodes: np.ndarray, points: object, k: int) -> tuple:
    found = _exact_lists(nodes, points, round(k / recall))
    draws = np.random.default_rng(0).random(found[0].shape)
    kept = np.sort(draws.argsort(axis=1)[:, :k], axis=1)
    return tuple(np.take_along_axis(values, kept, axis=1) for values in found)


def _scores(name: str, data: Path | None, recall: float) -> dict[str, float]:
    points, levels = DATASETS[name](data, 0)
    adata, (cells, groups) = anndata.AnnData(obsm={"X_pca": points}), common.scored_cells(levels)
    with patch.object(neighbors, "_exact_lists", partial(_with_recall, recall)):
        ca.tl.hdd(adata, use_rep="X_pca")  # in threads of this process, at these sizes
    heights = cophenetic(adata.uns["hdd"]["linkage"], adata.obs["hdd_leaf"].iloc[cells])
    return common.accuracy(ca.get.distances(adata, cells), groups) | {
        "tree": common.triplet(heights, groups),
        "AMI": adjusted_mutual_info_score(groups[:, -1], adata.obs["hdd_clade"].iloc[cells]),
    }


def main() -> None:
    options = common.parser(__doc__, SETS).parse_args()
    table = pd.DataFrame(
        {
            (name, recall): common.remembered(
                options.results / "recall",
                f"{name}-{recall}",
                partial(_scores, name, options.data, recall),
            )
            for name in options.only
            for recall in RECALLS
        }
    ).T
    common.show("By data and recall", table)
    common.show("Means", table.groupby(level=1, sort=False).mean())


if __name__ == "__main__":
    main()
