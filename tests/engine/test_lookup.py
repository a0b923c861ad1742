import numpy as np
import pytest
import scipy.sparse as sp
from growth import fixed_blocks

from cellarbor._engine.lookup import lookups
from cellarbor._engine.parts import pack_sparse, read_sparse
from cellarbor._engine.shuffle import shuffle, summed
from cellarbor._engine.sparse_rows import ROWS, gather_rows, scatter_rows
from cellarbor._engine.stage import Step


def in_a_stage(context, fan_in, check):
    with fixed_blocks(10, {"_engine.shuffle.MOST_FILES_GATHERED": fan_in}):
        context.stage(Step("example", 1, lambda size: 0), {}, lambda stage: check(stage) or {})


@pytest.mark.parametrize(("fan_in", "n_askers"), [(32, 3), (3, 2), (3, 11), (2, 5)])
def test_a_lookup_gives_what_indexing_does(context, fan_in, n_askers):
    rng = np.random.default_rng(0)
    arrays = rng.random(95, np.float32), rng.integers(99, size=95, dtype=np.int16)
    wanted = [rng.integers(95, size=(7 * n, 2), dtype=np.int32) for n in range(n_askers)]

    def check(stage):
        stored = [stage.put(f"array{n}", values) for n, values in enumerate(arrays)]
        found = lookups(stage, "values", stored, [positions.copy for positions in wanted])
        for lookup, positions in zip(found, wanted, strict=True):
            assert (lookup.answers is None) == (fan_in == 32)
            for got, values in zip(lookup(positions), arrays, strict=True):
                np.testing.assert_array_equal(got, values[positions], strict=True)

    in_a_stage(context, fan_in, check)


@pytest.mark.parametrize("fan_in", [2, 3, 32])
def test_sums_in_a_tree_are_the_sums(context, fan_in):
    values = np.random.default_rng(0).integers(3, size=(11, 4, 5))

    def check(stage):
        tasks = [({"dense": own} | pack_sparse(sp.csr_matrix(own)),) for own in values]
        total = summed(
            stage, "total", stage.compute_parts("own", dict, tasks), ["dense"], ["matrix"]
        )
        np.testing.assert_array_equal(total.read(0)["dense"], values.sum(axis=0))
        np.testing.assert_array_equal(read_sparse(total, 0).toarray(), values.sum(axis=0))

    in_a_stage(context, fan_in, check)


@pytest.mark.parametrize("fan_in", [2, 32])
def test_shuffled_rows_keep_their_order(context, fan_in):
    rng = np.random.default_rng(0)
    matrix = sp.random(50, 300, 0.02, "csr", np.float32, rng)
    bucket = rng.choice([-1, 0, 1, 3], 50)

    def check(stage):
        tasks = [
            ([matrix[at : at + 4].copy, matrix[at + 4 : at + 10].copy], bucket[at : at + 10], abs)
            for at in range(0, 50, 10)
        ]
        for own in shuffle(stage, "rows", scatter_rows, tasks, 4, ROWS):
            expected = matrix[bucket == own.number].toarray()
            np.testing.assert_array_equal(gather_rows(own, 300).toarray(), expected)

    in_a_stage(context, fan_in, check)
