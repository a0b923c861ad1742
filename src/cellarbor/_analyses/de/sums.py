"""Pseudobulk in the work folder, from which a task reads the sums of any clade."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.pseudobulk.counts import CountCheck, summed_rows
from cellarbor._engine import shuffle
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts, pack_sparse, read_sparse
from cellarbor._engine.regrouping import row_major
from cellarbor._engine.stage import Stage, Step
from cellarbor._io.blocks import block_rows_for, row_blocks
from cellarbor._io.fingerprints import array_key, fingerprint
from cellarbor._io.matrix import Matrix, Readers, dense, readers, rows_read_at_once, with_labels

_SUMS_HELD = 2**24
SUMS = Step("pseudobulk", 1, lambda size: size.reading_bytes + 24 * _SUMS_HELD)


@dataclass(frozen=True)
class StoredSums:
    """Each part has consecutive groups, with a row for each of a group's samples."""

    key: str
    parts: Parts
    groups_in_a_part: int
    n_samples: int

    def of(self, first: int, end: int) -> np.ndarray:
        """Samples × genes, over these groups."""
        size, total = self.groups_in_a_part, np.zeros((1, 1))
        for part in range(first // size, (end - 1) // size + 1):
            group, sample = np.divmod(np.arange(size * self.n_samples), self.n_samples)
            is_wanted = (part * size + group >= first) & (part * size + group < end)
            sums = summed_rows(read_sparse(self.parts, part), np.where(is_wanted, sample, -1))[1]
            total = total + dense(sums)
        return total


def _blocks(owner: np.ndarray, n_genes: int) -> list[slice]:
    """As many rows as keep a block's sums small, however the cells are ordered."""
    first, *others = row_blocks(len(owner), rows_read_at_once(n_genes))
    blocks, present = [first], np.unique(owner[first])
    for rows in others:
        present = np.union1d(present, owner[rows])
        is_short = rows.stop - blocks[-1].start <= block_rows_for(len(owner))
        if is_short and len(present) * n_genes <= _SUMS_HELD:
            blocks[-1] = slice(blocks[-1].start, rows.stop)
        else:
            blocks, present = [*blocks, rows], np.unique(owner[rows])
    return blocks


def _checked_content(pieces: Readers, check: CountCheck) -> str:
    keys = []
    for block in (check(read()) for read in pieces):
        arrays = [block] if isinstance(block, np.ndarray) else pack_sparse(block).values()
        keys.append([array_key(values) for values in arrays])
    return fingerprint(keys)


def _of_block(pieces: Readers, owner: np.ndarray, rows_in_a_part: int) -> Arrays:
    present = np.unique(owner[owner >= 0])
    total = 0
    for piece, own in with_labels(pieces, owner):
        found, sums = summed_rows(piece, own)
        places = np.searchsorted(present, found), np.arange(len(found))
        total += sp.csr_matrix(
            (np.ones(len(found)), places), (len(present), len(found))
        ) @ sp.csr_matrix(sums)
    arrays: Arrays = {}
    for part in np.unique(present // rows_in_a_part):
        is_in = present // rows_in_a_part == part
        arrays |= pack_sparse(sp.csr_matrix(total)[is_in], str(part))
        arrays[f"{part}_rows"] = present[is_in] % rows_in_a_part
    return arrays


def _added(blocks: Parts, holders: list[int], part: int, shape: tuple[int, int]) -> sp.csr_matrix:
    total = np.zeros(shape)
    for block in holders:
        [rows] = blocks.read(block, [f"{part}_rows"]).values()
        total[rows] += dense(read_sparse(blocks, block, str(part)))
    return sp.csr_matrix(total)


def _as_a_block(blocks: Parts, holders: list[int], part: int, shape: tuple[int, int]) -> Arrays:
    total = _added(blocks, holders, part, shape)
    rows = np.flatnonzero(np.diff(total.indptr))
    return pack_sparse(total[rows], str(part)) | {f"{part}_rows": rows}


def _of_part(blocks: Parts, holders: list[int], part: int, shape: tuple[int, int]) -> Arrays:
    return pack_sparse(_added(blocks, holders, part, shape))


def _add_up(stage: Stage, blocks: Parts, holders: list[list[int]], shape: tuple[int, int]) -> None:
    """`holders` are the blocks that have rows of each part. Many are added in rounds."""
    most, number = shuffle.MOST_FILES_GATHERED, 0
    while max(map(len, holders)) > most:
        tasks: list[tuple] = []
        for part, own in enumerate(holders):
            groups = [own[some] for some in row_blocks(len(own), most)]
            holders[part] = list(range(len(tasks), len(tasks) + len(groups)))
            tasks += [(blocks, group, part, shape) for group in groups]
        label = f"adding blocks, round {(number := number + 1)}"
        blocks = stage.compute_parts(label, _as_a_block, tasks)
        stage.drop_when_committed(label)
    tasks = [(blocks, own, part, shape) for part, own in enumerate(holders)]
    stage.compute_parts("adding blocks", _of_part, tasks)


def stored_sums(
    context: Context,
    matrix: Matrix,
    check: CountCheck,
    owner: np.ndarray,
    n_groups: int,
    n_samples: int,
) -> StoredSums:
    """A cell's `owner` is its group × `n_samples` + its sample, or −1."""
    matrix, n_genes = row_major(context, matrix), matrix.shape[1]
    size = int(np.clip(_SUMS_HELD // (4 * n_samples * n_genes), 1, n_groups))
    blocks, height = _blocks(owner, n_genes), size * n_samples
    reading = [(readers(matrix, rows), check) for rows in blocks]
    content = context.map(f"reading {check.element}", _checked_content, reading)

    def build(stage: Stage) -> dict:
        tasks = [(readers(matrix, rows), owner[rows], height) for rows in blocks]
        by_block = stage.compute_parts("summing cells", _of_block, tasks)
        stage.drop_when_committed("summing cells")
        held = [set(np.unique(owner[rows] // height)) for rows in blocks]
        parts = range(-(-n_groups // size))
        holders = [[block for block, own in enumerate(held) if part in own] for part in parts]
        _add_up(stage, by_block, holders, (height, n_genes))
        return {}

    inputs = {
        "matrix": fingerprint(content),
        "cells": array_key(owner),
        "shape": [n_groups, n_samples, n_genes],
    }
    stage = context.stage(SUMS, inputs, build)
    return StoredSums(stage.key, stage.parts("adding blocks"), size, n_samples)
