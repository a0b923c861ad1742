"""The samples that quality is judged in, and each clade's quality from what its cells store."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.columns import labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._model.batches import MISSING
from cellarbor._model.clades import Clades
from cellarbor._model.config import Config
from cellarbor._model.result import Result
from cellarbor._model.selection import MOST_BATCHES, batch_column
from cellarbor._numerics.counting import by_code, cross_counts, recoded

ONE_SAMPLE = "all"
POOR_CLADES = {"empty droplet": "empty droplets", "dying": "dying cells", "doublet": "doublets"}
"""By the word in obs, what a clade of them is called."""
USUAL_SAMPLE_COLUMN = "sample"
_LISTED = 5
_FEWEST = 10
"""Barcodes in the mean sample of a column that the user did not name."""
_NEARLY_ALL = 0.9
_CELLS_FOR_A_MEDIAN = 10_000
FIGURES = {"molecules": fields.MOLECULES, "genes": fields.GENES, "mito_share": fields.MITO_SHARE}


def lane_column(dataset: Dataset, config: Config) -> str | None:
    """Doublets and ambient RNA arise within a lane, so a sample goes before a batch."""
    named = config.sample, USUAL_SAMPLE_COLUMN, batch_column(dataset, config), *config.integrate
    return next((name for name in named if name in dataset.keys("obs")), None)


def samples_of(dataset: Dataset, config: Config) -> pd.Categorical:
    """Cells without a sample form one of their own."""
    whole = pd.Categorical.from_codes(np.zeros(dataset.n_obs, np.int8), [ONE_SAMPLE])
    if (column := lane_column(dataset, config)) is None:
        return whole
    samples = labels_in(dataset, column)
    n_samples = len(samples.categories)
    if n_samples > MOST_BATCHES and config.qc and config.sample:
        raise InputError(f"{column!r} has {n_samples:,} samples; the limit is {MOST_BATCHES:,}")
    # On plates, each well is often called a sample.
    if n_samples > (MOST_BATCHES if config.sample else min(MOST_BATCHES, len(samples) / _FEWEST)):
        return whole
    if samples.isna().any():
        samples = samples.set_categories(samples.categories.union([MISSING], sort=False))
        return samples.fillna(MISSING)
    return samples


def cells_by_sample(samples: pd.Categorical) -> dict[str, np.ndarray]:
    order, starts = by_code(samples.codes, len(samples.categories))
    return dict(zip(samples.categories, np.split(order, starts[1:-1]), strict=True))


def some_names(names: Iterable[object]) -> str:
    listed = list(map(str, names))
    more = f" and {len(listed) - _LISTED:,} more" * (len(listed) > _LISTED)
    return ", ".join(listed[:_LISTED]) + more


def clade_medians(clades: Clades, tips: np.ndarray, columns: Iterable[np.ndarray]) -> np.ndarray:
    """Columns × clades; NaN without cells. A large clade's is of evenly spaced cells."""
    order, starts = by_code(tips, len(clades))
    ranges = zip(starts, starts[clades.end], strict=False)
    cells = [
        order[start : stop : (stop - start) // _CELLS_FOR_A_MEDIAN + 1] for start, stop in ranges
    ]

    def medians(values: np.ndarray) -> list:
        return [np.median(values[own].astype(float)) if len(own) else np.nan for own in cells]

    return np.array(list(map(medians, columns)))


def clade_figures(result: Result) -> pd.DataFrame:
    """The median molecules, genes and mitochondrial share, where the run stored them."""
    held = {name: field.name(result.key) for name, field in FIGURES.items() if result.has(field)}
    columns = (result.dataset.column(name).to_numpy(np.float32) for name in held.values())
    medians = clade_medians(result.clades, result.tips, columns) if held else np.empty(0)
    return pd.DataFrame(dict(zip(held, medians, strict=True)), result.clades.index)


def poor_clades(result: Result) -> pd.DataFrame:
    """Those with a majority of suspect cells: their `reason`, a `name` for it, and that `share`."""
    clades, reasons = result.clades, np.array(list(POOR_CLADES), object)
    counts = np.zeros((len(clades), len(reasons) + 1), int)
    if result.has(fields.SUSPECT):
        column = pd.Categorical(result.dataset.column(fields.SUSPECT.name(result.key)))
        codes = recoded(column.codes, pd.Index(reasons).get_indexer(column.categories)) + 1
        counts = clades.summed_up(cross_counts(result.tips, codes, counts.shape).toarray())
    share = counts[:, 1:].sum(axis=1) / np.maximum(counts.sum(axis=1), 1)
    reason = reasons[counts[:, 1:].argmax(axis=1)]
    names = pd.Series([POOR_CLADES[word] for word in reason], clades.index, object)
    if (sums := result.stored(fields.DOUBLET_CLADES)) is not None:
        for clade, first, second in sums[["clade", "first", "second"]].to_numpy(object):
            names[clade] = f"doublets of {first} + {second}"
    names = names.mask(~clades.is_tip & (share < _NEARLY_ALL), "mostly " + names)
    return pd.DataFrame({"reason": reason, "name": names, "share": share})[share > 0.5]
