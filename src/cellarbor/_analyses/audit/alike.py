"""The pairs of labels that the data cannot tell apart."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from cellarbor._analyses.audit.doubt import Doubts
from cellarbor._io.columns import as_stored
from cellarbor._numerics.clustering.thresholds import FEWEST_CELLS
from cellarbor._numerics.counting import sizes_of

MOST_AUC = 0.85
_RIVALS = 5
# Pairs go by the most that their AUC could be, so that a few cells do not come first by chance.
_ERRORS = 1.0
_COLUMNS = {"label": object, "other": object, "n_cells": int, "n_other": int, "auc": float}


def _separation(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The AUC of two labels' cells × (probability of the first, of the second), and its error.

    The error is that of labels that do not differ, which is the largest.
    """
    both, n, m = np.vstack([first, second]).astype(float), len(first), len(second)
    ranks = rankdata((both[:, 1] + 1e-12) / (both[:, 0] + 1e-12))
    auc = (ranks[n:].sum() - m * (m + 1) / 2) / (n * m)
    return auc, float(np.sqrt((n + m + 1) / (12 * n * m)))


def labels_alike(labels: pd.Categorical, found: Doubts) -> pd.DataFrame:
    codes, names = labels.codes[found.sample], labels.categories
    sizes = sizes_of(labels.codes)
    by_label = [found.probabilities[codes == label] for label in range(len(names))]
    enough = np.flatnonzero([len(own) >= FEWEST_CELLS for own in by_label])
    pairs = set()
    for label in enough:
        # A small label is seldom probable, so a rival counts by how much more often it is here.
        raised = by_label[label].mean(axis=0)[enough] / np.sqrt(sizes[enough])
        rivals = enough[np.argsort(-raised, kind="stable")[: _RIVALS + 1]]
        pairs |= {(min(label, rival), max(label, rival)) for rival in rivals if rival != label}
    rows = []
    for one, other in sorted(pairs):
        auc, error = _separation(by_label[one][:, [one, other]], by_label[other][:, [one, other]])
        if (most := auc + _ERRORS * error) < MOST_AUC:
            rows.append((most, [names[one], names[other], sizes[one], sizes[other], auc]))
    ordered = [row for _, row in sorted(rows, key=lambda pair: pair[0])]
    return as_stored(pd.DataFrame(ordered, columns=list(_COLUMNS)).astype(_COLUMNS))
