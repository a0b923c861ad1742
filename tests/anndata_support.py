"""Generating, saving and comparing AnnData objects."""

import warnings
from collections.abc import Mapping

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from hypothesis import strategies as st

from cellarbor._io.additions import Additions
from cellarbor._io.anndata.output import write_output
from cellarbor._io.opening import open_dataset

PARTS = ("obs", "var", "X", "layers", "obsm", "obsp", "varm", "varp", "uns")
WORDS = np.array(["γδ T", "=1+1", "E9", "E10", "007", "", "Peyer's (M)", "NA"], object)
NUMBERS = ("bool", "int8", "int32", "uint16", "int64", "uint64", "float32", "float64")
COLUMNS = (*NUMBERS, "Int32", "Int64", "boolean", "string", "text", "category", "ordered", "codes")
LAYOUTS = (np.asarray, sp.csr_matrix, sp.csc_matrix)


def quietly():
    return warnings.catch_warnings(action="ignore")


def write(adata, path, **options):
    with quietly(), anndata.settings.override(allow_write_nullable_strings=True):
        getattr(adata, f"write_{path.suffix[1:]}")(path, **options)
    return path


def read(path):
    with quietly():
        return getattr(anndata, f"read_{path.suffix[1:]}")(path)


def passed_through(inputs, output, **options):
    """What a run would write of its inputs, without the run."""
    write_output(output, open_dataset(inputs, **options), Additions())
    return read(output)


def numbers(rng, dtype, shape):
    """With zeros, and with integers that a float cannot hold."""
    if np.dtype(dtype).kind in "iu":
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    else:
        values = rng.normal(size=shape).astype(dtype)
    return values * (rng.random(shape) < 0.6)


def column(rng, kind, n):
    if kind in NUMBERS:
        return numbers(rng, kind, n)
    if kind == "text":
        return rng.choice(WORDS, n)
    if kind in ("category", "ordered", "codes"):
        names = [3, 1, 2] if kind == "codes" else pd.Index(WORDS[:5], dtype=object)
        return pd.Categorical.from_codes(rng.integers(-1, 3, n), names, kind == "ordered")
    plain = {"boolean": "bool", "string": "text"}.get(kind, kind.lower())
    values = pd.array(column(rng, plain, n), kind)
    values[rng.random(n) < 0.3] = pd.NA
    if kind == "string":  # with nothing missing, it comes out as plain text
        values[0] = pd.NA
    return values


@st.composite
def anndatas(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, width = draw(st.integers(1, 9)), draw(st.integers(1, 5))
    names = [f"é{i // draw(st.integers(1, 2))}" for i in range(n)]
    cells = pd.Index(names, name=draw(st.sampled_from([None, "barcode"])))
    genes = pd.Index([f"g{i}" for i in range(width)])

    def table(index, most=2):
        kinds = draw(st.lists(st.sampled_from(COLUMNS), max_size=most))
        return pd.DataFrame(
            {f"{k} {i}": column(rng, k, len(index)) for i, k in enumerate(kinds)}, index
        )

    def matrix(*shape):
        return draw(st.sampled_from(LAYOUTS))(numbers(rng, draw(st.sampled_from(NUMBERS)), shape))

    def some(**makers):
        return {name: make() for name, make in makers.items() if draw(st.booleans())}

    with quietly():
        adata = anndata.AnnData(
            **some(X=lambda: matrix(n, width)),
            obs=table(cells, 6),
            var=table(genes),
            layers=some(a=lambda: matrix(n, width)),
            obsm=some(
                a=lambda: matrix(n, 3), b=lambda: table(cells), c=lambda: rng.random((n, 2, 2))
            ),
            obsp=some(a=lambda: matrix(n, n)),
            varm=some(a=lambda: matrix(width, 2)),
            varp=some(a=lambda: matrix(width, width)),
            uns=some(
                a=lambda: {"n": 2**62 + 1, "word": "γδ", "flag": True, "inner": {"empty": {}}},
                b=lambda: table(genes),
                c=lambda: WORDS.reshape(2, -1),
                d=lambda: np.empty((0, 3)),
                e=lambda: None,
            ),
        )
        if draw(st.booleans()):
            adata.raw = anndata.AnnData(matrix(n, 7), varm={"a": numbers(rng, "int8", (7, 2))})
    return adata


def plain_text(table):
    """The text of pandas 3 is written in a form that R reads, and may come back as objects."""

    def plain(values):
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values.cat.rename_categories(plain(values.cat.categories))
        return values.astype(object) if str(values.dtype) == "str" else values

    table = table.set_axis(plain(table.index)).set_axis(plain(table.columns), axis=1)
    for name, values in list(table.items()):
        table[name] = plain(values)
    return table


def assert_same(found, expected):
    assert type(found) is type(expected) or isinstance(expected, Mapping | np.ndarray | np.generic)
    if isinstance(expected, anndata.AnnData):
        for name in PARTS:
            assert_same(getattr(found, name), getattr(expected, name))
        assert (found.raw is None) == (expected.raw is None)
        for name in ("X", "var", "varm") if expected.raw is not None else ():
            assert_same(getattr(found.raw, name), getattr(expected.raw, name))
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(plain_text(found), plain_text(expected), check_exact=True)
    elif isinstance(expected, Mapping):
        assert set(found) == set(expected)
        for key in expected:
            assert_same(found[key], expected[key])
    elif sp.issparse(expected):
        assert found.indices.dtype == found.indptr.dtype
        np.testing.assert_array_equal(found.toarray(), expected.toarray(), strict=True)
    elif np.asarray(expected).dtype.kind in "OTUV":  # the dtype of text follows the format
        assert np.asarray(found).tolist() == np.asarray(expected).tolist()
    else:
        np.testing.assert_array_equal(found, expected, strict=True)
