"""What a run starts from: the matrix, the chosen cells and their batches."""

import numpy as np

from cellarbor._errors import InputError
from cellarbor._io.columns import as_categories
from cellarbor._io.dataset import Dataset
from cellarbor._io.joining.stacked_dataset import StackedDataset
from cellarbor._model import fields
from cellarbor._model.config import Config
from cellarbor._model.result import Result
from cellarbor._model.storage import holds_result, result_keys

FEWEST_CELLS = 10
MOST_BATCHES = 10_000


def batch_column(dataset: Dataset, config: Config) -> str | None:
    return config.batch or (dataset.file_column if isinstance(dataset, StackedDataset) else None)


def batch_codes(dataset: Dataset, column: str | None) -> np.ndarray | None:
    """A number from 0 for each cell; cells without a batch form one of their own."""
    if column is None:
        return None
    batches = as_categories(dataset.column(column))
    if (count := len(batches.categories)) > MOST_BATCHES:
        raise InputError(f"{column!r} has {count:,} batches; the limit is {MOST_BATCHES:,}")
    codes = np.add(batches.codes, 1, dtype=np.int16)
    return codes if codes.min() < codes.max() else None


def _only_clade_column(dataset: Dataset) -> str:
    keys = result_keys(dataset)
    if not keys:
        raise InputError(f"{dataset.name} holds no clades; give --within the output of a run")
    if len(keys) > 1 and "hdd" not in keys:
        example = fields.CLADE.name(keys[0])
        raise InputError(f"{dataset.name} holds several runs; name one, as in {example}=C1")
    return fields.CLADE.name("hdd" if "hdd" in keys else keys[0])


def chosen_cells(dataset: Dataset, within: str | None) -> np.ndarray:
    if within is None:
        return np.ones(dataset.n_obs, bool)
    name, text = within.split("=", 1) if "=" in within else (_only_clade_column(dataset), within)
    if (key := name.strip().removesuffix("_clade")) != name.strip() and holds_result(dataset, key):
        result = Result(dataset, key)
        clades = [text] if result.find(text) is not None else text.split(",")
        return np.any([result.cells_of(clade.strip()) for clade in clades], axis=0)
    values = as_categories(dataset.column(name.strip()))
    wanted = [text] if text in values.categories else [value.strip() for value in text.split(",")]
    for value in wanted:
        if value not in values.categories:
            known = ", ".join(values.categories[:40])
            raise InputError(f"no cell has {name}={value}; the values are {known}")
    return np.asarray(values.isin(wanted))


def require_enough(count: int, what: str) -> None:
    if count < FEWEST_CELLS:
        raise InputError(f"a hierarchy needs at least {FEWEST_CELLS} {what}, and there are {count}")


def source_key(dataset: Dataset, config: Config) -> str:
    """The element that the run starts from."""
    if config.graph:
        return f"obsp/{config.graph}"
    if config.rep:
        return "X" if config.rep == "X" else f"obsm/{config.rep}"
    if config.layer:
        is_raw = config.layer == "raw" and "raw" not in dataset.keys("layers")
        return "raw/X" if is_raw else "X" if config.layer == "X" else f"layers/{config.layer}"
    if not dataset.keys(""):
        raise InputError(
            f"{dataset.name} has no X; name an embedding with --rep (there are: "
            f"{', '.join(dataset.keys('obsm')) or 'none'}) or a layer with --layer"
        )
    return dataset.keys("")[0]
