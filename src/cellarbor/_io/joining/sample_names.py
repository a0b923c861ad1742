"""What to call each of several inputs."""

import re
from collections.abc import Sequence
from pathlib import Path

_SUFFIXES = re.compile(r"(\.(h5ad|h5mu|h5|loom|zarr|zip|mtx|gz))+$", re.IGNORECASE)
# Cell Ranger and its peers give the files and folders of every sample these names.
_OF_EVERY_SAMPLE = re.compile(
    r"^(outs|count|filtered|raw|Gene(Full\w*)?|(DGE|counts)_(un)?filtered|DGE|alevin|af_quant"
    r"|quants_mat|cells_x_genes.*|(binned|segmented)_outputs|square_\d+um|all-sample|all-well)$"
    r"|[._-]?Solo\.out$|(^|[._-])(sample_)?((filtered|raw)_)?"
    r"((feature|gene)_(bc|cell)_|cell_feature_|count_)?matri(x|ces)(_h5)?$"
)


def file_names(paths: Sequence[Path]) -> list[str]:
    paths = [path.parent if path.name.startswith("matrix.mtx") else path for path in paths]
    names = [path.name for path in paths]
    return names if len(set(names)) == len(names) else list(map(str, paths))


def sample_names(paths: Sequence[Path]) -> list[str]:
    """The last part of each path that tells it from the others."""
    for names in zip(*map(_telling_parts, paths), strict=False):
        if len(set(names)) == len(paths):
            return list(names)
    return file_names(paths)


def _telling_parts(path: Path) -> list[str]:
    parts = (_OF_EVERY_SAMPLE.sub("", _SUFFIXES.sub("", part)) for part in reversed(path.parts))
    return list(filter(None, parts))
