"""Finding the count matrices in the folders of Cell Ranger, STARsolo, Parse, GEO and others."""

import glob
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import scipy.io

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import opened
from cellarbor._io.files import is_zarr_group
from cellarbor._io.formats.cell_ranger import matrix_groups
from cellarbor._io.formats.companions import FILTERING, Companions, is_market, sample_words
from cellarbor._io.tables.table import fold

_H5 = re.compile(
    r"(?!\.)(.*(filtered|raw)_(feature_bc_matrix|feature_cell_matrix|gene_bc_matrices_h5)"
    r"|sample_feature_bc_matrix|.*cell_feature_matrix)\.h5"
)
# The first of these that holds matrices is taken, and each folder that fits it is a sample.
_INNER = (
    *("outs", "count", "*filtered_feature_*_matrix", "sample_feature_bc_matrix"),
    *("cell_feature_matrix", "*Solo.out", "filtered", "all-sample", "all-well", "DGE_filtered"),
    *("counts_filtered", "af_quant", "alevin", "binned_outputs"),
)
_UNFILTERED = ("*raw_feature_*_matrix", "raw", "DGE_unfiltered", "counts_unfiltered")
# Folders that hold the same cells, counted in different ways. The first is the default.
_ALTERNATIVES = (
    ("filtered_gene_bc_matrices*/*",),
    ("segmented_outputs", "binned_outputs/square_008um", "binned_outputs/square_*um"),
    ("square_008um", "square_*um"),
    ("Gene", "GeneFull*"),
)
# Words that tell apart the matrices of one sample, the preferred first.
_VARIANTS = (
    *("filtered", "total", "", "raw", "unfiltered", "spliced", "mature", "unspliced", "nascent"),
    *("ambiguous", "nucleus", "normalised", "normalized"),
)
_ADVISED = (
    *("*.h5ad", "*.zarr", "*.zarr.zip", "*.h5mu", "*.loom", "*filtered.h5", "*.h5"),
    *("*/", "*/outs", "*/*/", "*/*.h5ad"),
)
_PATHS_LISTED = 20


def is_count_matrix(path: Path) -> bool:
    """Whether it is Matrix Market that holds counts, and not a graph."""
    if not (is_market(path) and path.is_file()):
        return False
    beside = Companions.of(path)
    if path.suffix.lower() == ".gz" or (beside.are_its_own and beside.genes):
        return True
    return bool(beside.cells or beside.genes) and not _may_be_a_graph(path)


def _may_be_a_graph(path: Path) -> bool:
    with suppress(ValueError, OSError):
        n_rows, n_columns, *_ = scipy.io.mminfo(path)
        return n_rows == n_columns and not path.name.endswith("matrix.mtx")
    return False


@dataclass
class Search:
    """`modality` may choose among folders. It is then used up, and no concern of the reader's."""

    modality: str | None = None
    notes: list[str] = field(default_factory=list)
    """What was passed over."""
    is_modality_used: bool = False

    def files_in(self, path: Path) -> list[Path]:
        """The input itself or, for a folder, the matrix of each sample in it."""
        if not path.is_dir() or _is_store(path):
            return [path]
        if found := self._matrices_in(path):
            return found
        raise InputError(
            f"{path} is a folder with neither a zarr store nor a count matrix, such as Cell "
            f"Ranger's matrix.mtx or filtered_feature_bc_matrix.h5{_advice(path)}"
        )

    def _matrices_in(self, folder: Path) -> list[Path]:
        samples = "*" if folder.name == "per_sample_outs" else "per_sample_outs/*"
        if found := self._inside(folder, samples):
            return found
        n_notes, own = len(self.notes), self._own_matrices(folder)
        if any(not {"raw", "unfiltered"} & {*sample_words(path.name)} for path in own):
            return own
        genomes = [("*",)] * ("_gene_bc_matrices" in folder.name)
        notes, self.notes[n_notes:] = self.notes[n_notes:], []
        for patterns in (*_ALTERNATIVES, *genomes):
            if found := self._one_of(folder, patterns):
                return found
        for pattern in _INNER:
            if found := self._inside(folder, pattern):
                return found
        self.notes += notes
        return own or next(filter(None, (self._inside(folder, p) for p in _UNFILTERED)), [])

    def _inside(self, folder: Path, pattern: str) -> list[Path]:
        inner = (path for path in sorted(folder.glob(pattern)) if path.is_dir())
        return [matrix for path in inner for matrix in self._matrices_in(path)]

    def _one_of(self, folder: Path, patterns: tuple[str, ...]) -> list[Path]:
        paths = dict.fromkeys(path for name in patterns for path in sorted(folder.glob(name)))
        if not (ways := [path for path in paths if path.is_dir() and _holds_matrices(path)]):
            return []
        asked = [path for path in ways if fold(path.name) == fold(self.modality or "")]
        self.is_modality_used |= bool(asked)
        if len(ways) > 1 and not asked:
            self.notes.append(
                f"{folder} holds {', '.join(path.name for path in ways)}; the run uses "
                f"{ways[0].name} (--modality chooses another)"
            )
        return self._matrices_in((asked or ways)[0])

    def _own_matrices(self, folder: Path) -> list[Path]:
        """One for each sample, of which there may be a raw and a filtered one, in two formats."""
        files = sorted(folder.iterdir())
        market = [
            p for p in files if is_market(p) and (is_count_matrix(p) or not _may_be_a_graph(p))
        ]
        beside = {path: Companions.of(path) for path in market}
        claimed = {own.cells[0]: path for path, own in beside.items() if own.are_its_own}
        samples: dict[tuple[str, ...], list[Path]] = {}
        for path in market + [path for path in files if _H5.fullmatch(path.name)]:
            cells = beside[path].cells if path in beside else []
            words = sample_words(claimed.get(cells[0], path).name if cells else path.name)
            samples.setdefault(tuple(w for w in words if w not in _VARIANTS), []).append(path)
        for paths in samples.values():
            paths.sort(key=_preference)
            first, *others = paths
            # It goes without saying that a raw matrix, or a second format, is passed over.
            if left := [p.name for p in others if _is_another_count(p, first)]:
                self.notes.append(
                    f"{first} is read, and not {', '.join(left)}; name the file to read another"
                )
        return sorted(paths[0] for paths in samples.values())


def _preference(path: Path) -> tuple[int, int, bool]:
    words = sample_words(path.name)
    ranks = [_VARIANTS.index(word) for word in words if word in _VARIANTS]
    return max(ranks, default=_VARIANTS.index("")), len(words), not is_market(path)


def _is_another_count(path: Path, chosen: Path) -> bool:
    differing = {*sample_words(path.name)} ^ {*sample_words(chosen.name)}
    stems = {own.name.removesuffix(".gz") for own in (path, chosen) if is_market(own)}
    return bool(differing - FILTERING) or (not differing and len(stems) > 1)


def _is_store(path: Path) -> bool:
    return is_zarr_group(path) or path.suffix.lower() == ".zarr"


def _holds_matrices(folder: Path) -> bool:
    return not _is_store(folder) and bool(Search()._matrices_in(folder))


def _is_input(path: Path) -> bool:
    if path.is_dir():
        return _is_store(path) or _holds_matrices(path)
    if path.suffix in (".h5", ".zip"):
        with suppress(InputError), opened(path) as root:
            return "obs" in root or bool(matrix_groups(root))
        return False
    return h5py.is_hdf5(path)


def _advice(folder: Path) -> str:
    """A pattern that fits the samples and nothing else or, failing that, their names."""
    some: list[str] = []
    for pattern in _ADVISED:
        paths = sorted(glob.glob(f"{glob.escape(str(folder))}/{pattern}"))  # noqa: PTH207, as a shell
        inputs = [path for path in paths if _is_input(Path(path))]
        if inputs and inputs == paths and len(inputs) >= len(some):
            return (
                f"; to run the samples in it, name them, as in {shlex.quote(str(folder))}/{pattern}"
            )
        some = some or inputs
    if some:
        more = " and so on" * (len(some) > _PATHS_LISTED)
        return (
            f"; to run the samples in it, name them, as in {shlex.join(some[:_PATHS_LISTED])}{more}"
        )
    packed = [
        path.name for path in sorted(folder.iterdir()) if re.search(r"\.(tar|tgz)\b", path.name)
    ]
    return f"; unpack {packed[0]} first" if packed else ""
