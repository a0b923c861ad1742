"""Sums over groups of cells, such as each gene's in each batch, in one pass for all groups."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from cellarbor._engine.parts import Arrays, Parts, added, pack_sparse, read_sparse
from cellarbor._engine.shuffle import reduced
from cellarbor._engine.stage import Stage
from cellarbor._io.blocks import row_blocks
from cellarbor._io.matrix import Block, Matrix, Readers, dense, readers, with_labels
from cellarbor._numerics.kmeans import indicator
from cellarbor._numerics.preprocessing.gene_sums import GeneSums

Convert = Callable[[Block], sp.csr_matrix]

_NAMES = ("sums", "squares")


def sums_by_group(
    pieces: Readers, groups: np.ndarray, n_groups: int, convert: Callable[[Block], Block]
) -> Block:
    """Groups × columns of the converted rows. Cells of group −1 are left out."""
    return sum(
        (indicator(own + 1, n_groups + 1).T @ convert(piece))[1:]
        for piece, own in with_labels(pieces, groups)
    )


def _of_block(
    pieces: Readers, batch: np.ndarray, convert: Convert, shape: tuple[int, int]
) -> Arrays:
    found = GeneSums(batch, *shape)
    for piece, own in with_labels(pieces, batch):
        found.add_with_squares(convert(piece), own)
    sums, squares = map(pack_sparse, found.matrices(), _NAMES)
    return sums | squares


def gene_moments(
    stage: Stage, matrix: Matrix, convert: Convert, n_genes: int, batch: np.ndarray
) -> Parts:
    shape = int(batch.max()) + 1, n_genes
    tasks = [
        (readers(matrix, rows), batch[rows], convert, shape) for rows in row_blocks(len(batch))
    ]
    stage.drop_when_committed("summing genes")
    return reduced(stage, stage.compute_parts("summing genes", _of_block, tasks), added, (), _NAMES)


def summed_moments(parts: Parts) -> list[np.ndarray]:
    """The sums and the squares, as batches × genes."""
    return [
        dense(sum(read_sparse(parts, part, name) for part in range(len(parts)))) for name in _NAMES
    ]
