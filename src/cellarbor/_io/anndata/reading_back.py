"""Validating an AnnData file without loading its large matrices."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import is_group, opened, place_of, reading
from cellarbor._io.anndata.elements import (
    SPARSE,
    check_sparse,
    column_names,
    encoding_of,
    index_of,
    is_table,
    read_column,
    read_element,
    shape_of,
)
from cellarbor._io.anndata.lost_chunks import check_all_stored

_MOST_VALUES_READ_WHOLE = 2**20
_MAPPINGS = ("", "dict", "raw", "anndata")
# Others, such as awkward arrays, need a package that the reader of the file may have and we not.
_READ_WHOLE = ("array", "string", "categorical", "nullable", "numeric-scalar", "rec-array")


def check_anndata(path: Path, skip: Collection[str] = ()) -> None:
    """Refuse a file that has lost a part, or whose parts do not fit together."""
    with opened(path) as root:
        kept = {name: root[name] for name in root if name not in skip}
        for element in kept.values():
            check_element(element)
        for element, expected in _expected_shapes(kept):
            _check_shape(element, expected)


def check_element(element: Any) -> None:
    encoding = encoding_of(element)
    with reading(element):
        if encoding in SPARSE:
            shape = shape_of(element) or ()
            check_sparse(element, *(shape if encoding == "csr_matrix" else shape[::-1]))
            _read_ends(element["data"])
            _read_ends(element["indices"])
        elif is_table(element):
            _check_table(element)
        elif is_group(element) and encoding in _MAPPINGS:
            for name in element:
                check_element(element[name])
        elif _is_large_array(element):
            _read_ends(element)
        elif not encoding or encoding.startswith(_READ_WHOLE):
            read_element(element)


def _is_large_array(element: Any) -> bool:
    return not is_group(element) and (element.size or 0) > _MOST_VALUES_READ_WHOLE


def _read_ends(array: Any) -> None:
    with reading(array):
        array[:1], array[-1:]


def _check_table(table: Any) -> None:
    index = index_of(table)
    check_element(index)
    if not is_group(index) and index.dtype.kind not in "biuf" and index.shape != (1,):
        check_all_stored(index)
    for name in column_names(table):
        if name not in table:
            raise InputError(f"{place_of(table)} is damaged: it has lost its column {name!r}")
        column = table[name]
        _check_shape(column, shape_of(index) or ())
        if _is_large_array(column):
            _read_ends(column)
        else:
            read_column(table, name)


def _expected_shapes(parts: dict[str, Any]) -> Iterator[tuple[Any, tuple[int, ...]]]:
    """Each aligned element, with the lengths that its first axes must have."""
    cells, genes = ((shape_of(parts[name]) or ())[:1] for name in ("obs", "var"))
    aligned = {"layers": cells + genes, "obsm": cells, "obsp": cells * 2}
    for name, expected in (aligned | {"varm": genes, "varp": genes * 2}).items():
        if name in parts and is_group(group := parts[name]):
            yield from ((group[key], expected) for key in group)
    if "X" in parts and encoding_of(parts["X"]) != "null":
        yield parts["X"], cells + genes
    if "raw" in parts and is_group(raw := parts["raw"]) and "X" in raw:
        yield raw["X"], cells


def _check_shape(element: Any, expected: tuple[int, ...]) -> None:
    shape = shape_of(element)
    if shape is not None and tuple(shape[: len(expected)]) != expected:
        raise InputError(
            f"{place_of(element)} is damaged: its shape is {shape}, and the rest of the file "
            f"has {' × '.join(map(str, expected))}"
        )
