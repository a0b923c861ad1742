import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellarbor._engine.rows import RowArray, RowLayout, write_whole
from cellarbor._io.matrix import CellRows

VALUES = np.vstack([np.zeros((7, 2)), np.arange(32).reshape(16, 2)]).astype(np.float32)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    array = RowArray.create(tmp_path_factory.mktemp("rows"), RowLayout((23, 2), np.float32, 7))
    for block, rows in enumerate(array.blocks):
        array.write_block(block, VALUES[rows])
    return RowArray.open(array.path)


@given(st.slices(23) | st.lists(st.integers(0, 22)).map(lambda rows: np.array(rows, dtype=int)))
def test_reads_as_numpy_indexes(stored, rows):
    np.testing.assert_array_equal(stored.read(rows), VALUES[rows])


def test_rows_past_the_end_are_refused(stored):
    with pytest.raises(IndexError):
        stored.read(np.array([23]))


def test_a_task_reads_the_stored_nodes_of_its_cells_for_itself(stored, tmp_path):
    nodes = np.random.default_rng(0).integers(-1, 23, 50_000)
    write_whole(handle := RowArray.create(tmp_path, RowLayout(nodes.shape, np.int32)), nodes)
    task = pickle.dumps(CellRows(stored, handle).defer(slice(100, 40_000)))
    expected = np.where(nodes[:, None] < 0, np.nan, VALUES[nodes])[100:40_000]
    np.testing.assert_array_equal(pickle.loads(task)(), expected)
    assert len(task) < 5000
