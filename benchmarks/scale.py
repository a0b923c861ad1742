"""A million cells and thirty million, each with --integrate over 300 batches, from zarr to zarr.

Thirty million need 85 GB of disk, in the folder for temporary files. Run nothing else.
"""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks import common, timed_runs
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.anndata.new_file import new_anndata
from cellarbor._io.anndata.writing import (
    add_columns,
    begin_table,
    mapping_at,
    write_rows,
    write_small,
)
from cellarbor._io.blocks import row_blocks
from cellarbor._io.files import remove
from cellarbor._simulation.atlas import SimulatedAtlas, cell_names

BATCHES = 300
SHIFT = 0.3
"""Of a batch in each dimension, against unit noise: as far as the closest types lie apart."""
_ROWS_IN_A_CHUNK = 167_772
_COUNTED = ["tasks", "bytes through the scheduler", "bytes read", "files opened"]


def _write_atlas(n: int, path: Path) -> None:
    atlas, blocks = SimulatedAtlas(n), row_blocks(n, _ROWS_IN_A_CHUNK)
    batch = np.repeat(np.arange(BATCHES, dtype=np.int16), -(-n // BATCHES))[:n]
    shifts = SHIFT * np.random.default_rng(0).standard_normal((BATCHES, 50), np.float32)
    with new_anndata(path) as root:
        obs = begin_table(root, "obs", n, (np.array(cell_names(rows), object) for rows in blocks))
        types = np.concatenate([atlas.types(rows) for rows in blocks])
        add_columns(obs, ((name, c.array.take(types)) for name, c in atlas.tree.labels.items()))
        names = [f"batch_{number}" for number in range(BATCHES)]
        add_columns(obs, [("batch", pd.Categorical.from_codes(batch, names))])
        write_small(root, "var", pd.DataFrame(index=pd.Index([], dtype=object)))
        shifted = (atlas.embedding(rows) + shifts[batch[rows]] for rows in blocks)
        write_rows(mapping_at(root, "obsm"), "X_pca", (n, 50), shifted)


def _measured(n: int, inputs: Path, folder: Path) -> dict:
    _write_atlas(n, source := inputs / "input.zarr")
    output, record = folder / "output.zarr", folder / "counted.json"
    options = "-o", output, "--rep", "X_pca", "--integrate", "batch"
    found = common.measured("-m", "benchmarks.counted_run", record, source, *options)
    found |= json.loads(record.read_text()) | timed_runs.worth(source, output, found["seconds"])
    found["components"] = int(FileDataset(output).uns("hdd/health")["n_components"])
    remove(source)
    remove(output)
    return found


def main() -> None:
    parser = common.parser(__doc__, ["scale"])
    parser.add_argument("--cells", type=int, default=30_000_000)
    parser.add_argument("--inputs", type=Path, help="another place for the input, of 6 GB")
    options = parser.parse_args()
    sizes, found = (1_000_000, options.cells), {}
    with TemporaryDirectory() as folder, TemporaryDirectory(dir=options.inputs) as inputs:
        for n in sizes:
            measure = partial(_measured, n, Path(inputs), Path(folder))
            found[n] = common.remembered(options.results / "scale", str(n), measure)
    common.show("Seconds by stage", {n: own.pop("stages") for n, own in found.items()})
    common.show("The driver's MiB", {n: own.pop("driver MiB") for n, own in found.items()})
    common.show("Runs", table := pd.DataFrame(found))
    small, large = (table[n] for n in sizes)
    more = (large["first process GiB"] - small["first process GiB"]) * 2**30
    ratios = {
        "times the time": large["seconds"] / small["seconds"],
        "bytes of the driver for each more cell": more / (sizes[1] - sizes[0]),
    }
    common.show("Against a million", [ratios])
    common.show("For each million cells", large[_COUNTED].to_frame().T * 1e6 / sizes[1])


if __name__ == "__main__":
    main()
