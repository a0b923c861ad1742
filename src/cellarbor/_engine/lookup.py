"""Looking up a value of any node, such as each neighbour's, without reading those of all.

A block sends the positions that it wants to the blocks that hold them, and those send the values
back: two shuffles. An array of few blocks is simply read whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cellarbor._engine import shuffle as shuffling
from cellarbor._engine.parts import Arrays, by_bucket, scatter
from cellarbor._engine.rows import RowArray
from cellarbor._engine.shuffle import Bucket, shuffle
from cellarbor._engine.stage import Stage
from cellarbor._io.blocks import block_rows_for, row_blocks


def _names(arrays: Sequence[RowArray]) -> list[str]:
    return [f"array{number}" for number in range(len(arrays))]


@dataclass(frozen=True)
class Lookup:
    arrays: Sequence[RowArray]
    answers: Bucket | None = None

    def __call__(self, positions: np.ndarray) -> list[np.ndarray]:
        """Each array's values there. The positions must be those that the block asked for."""
        if self.answers is None:
            return [array.read()[positions] for array in self.arrays]
        order = by_bucket(positions.ravel() // block_rows_for(self.arrays[0].shape[0]))
        found = []
        for values in self.answers.gather(_names(self.arrays)):
            found.append(np.empty(positions.shape, values.dtype))
            found[-1].ravel()[order] = values
        return found


def _ask(wanted: Callable[[], np.ndarray], asker: int, block_rows: int) -> Arrays:
    block, row = np.divmod(wanted().ravel(), block_rows)
    return scatter(block, request=row.astype(np.uint32) + np.uint32(asker * block_rows))


def _answer(asked: Bucket, arrays: Sequence[RowArray], rows: slice, block_rows: int) -> Arrays:
    asker, row = np.divmod(asked.gather(["request"])[0], block_rows)
    values = (array.read(rows)[row] for array in arrays)
    return scatter(asker, **dict(zip(_names(arrays), values, strict=True)))


def lookups(
    stage: Stage, what: str, arrays: Sequence[RowArray], wanted: Sequence[Callable[[], np.ndarray]]
) -> list[Lookup]:
    """One for each of `wanted`, which give positions on a worker. The arrays have one length."""
    blocks = row_blocks(arrays[0].shape[0])
    if len(blocks) <= shuffling.MOST_FILES_GATHERED:
        return [Lookup(arrays)] * len(wanted)
    size = blocks[0].stop
    asking = [(positions, number, size) for number, positions in enumerate(wanted)]
    asked = shuffle(stage, f"asking for {what}", _ask, asking, len(blocks), ["request"])
    answering = [(bucket, arrays, blocks[bucket.number], size) for bucket in asked]
    answers = shuffle(stage, f"sending {what}", _answer, answering, len(wanted), _names(arrays))
    return [Lookup(arrays, bucket) for bucket in answers]
