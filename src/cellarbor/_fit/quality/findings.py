"""Each cell's figures, and the clades and samples that look empty, dying or doubled.

All of it follows from the first pass over the counts and from the markers' sums.
"""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._engine.context import Context
from cellarbor._engine.sampling import sample_positions
from cellarbor._fit.values import Survey
from cellarbor._io.columns import as_stored
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.profiles import Profiles
from cellarbor._model.quality import (
    FIGURES,
    POOR_CLADES,
    cells_by_sample,
    clade_medians,
    some_names,
)
from cellarbor._numerics.counting import sizes_of
from cellarbor._numerics.quality import limits, thresholds
from cellarbor._numerics.quality.clades import ambient_clades, gene_shares, summed_clades
from cellarbor._numerics.quality.droplets import depth_floor, surely_ambient, usual_depth
from cellarbor._numerics.quality.screening import DOUBLET, DYING, EMPTY, PASS, REASONS

logger = logging.getLogger("cellarbor")

_MOST_BARCODES_FOR_A_LIMIT = 2_000_000


def _dying_share(share: np.ndarray, others: np.ndarray) -> float:
    some = sample_positions(len(share), _MOST_BARCODES_FOR_A_LIMIT, 0)
    return max(limits.mito_limit(share[some], others[some]), thresholds.DYING_CLADE_SHARE)


@dataclass(frozen=True)
class Figures:
    """Of every barcode."""

    molecules: np.ndarray
    n_genes: np.ndarray
    mito_share: np.ndarray | None
    samples: dict[str, np.ndarray]
    usual: dict[str, float]
    """Each sample's usual cell, in molecules that are not mitochondrial."""

    @classmethod
    def of(cls, survey: Survey, samples: pd.Categorical) -> "Figures":
        share, others = None, survey.depth
        if len(survey.mito_genes):
            share = np.minimum(survey.mitochondrial / np.maximum(survey.depth, 1e-9), 1)
            others = survey.depth * (1 - share)
        cells = {name: own for name, own in cells_by_sample(samples).items() if len(own)}
        usual = {name: usual_depth(others[own]) for name, own in cells.items()}
        return cls(survey.depth, survey.n_genes, share, cells, usual)

    @property
    def others(self) -> np.ndarray:
        return self.molecules * (1 if self.mito_share is None else 1 - self.mito_share)

    def of_sample(self, values: dict[str, Any]) -> np.ndarray:
        by_cell = np.empty(len(self.molecules), np.float32)
        for name, cells in self.samples.items():
            by_cell[cells] = values[name]
        return by_cell

    def is_nearly_empty(self) -> np.ndarray:
        found = self.molecules == 0
        for name, cells in self.samples.items():
            found[cells] |= surely_ambient(self.molecules[cells], self.usual[name])
        return found

    def is_dying(self) -> np.ndarray:
        found, others = np.zeros(len(self.molecules), bool), self.others
        for cells in self.samples.values() if self.mito_share is not None else ():
            share = self.mito_share[cells]  # type: ignore[index]
            limit = _dying_share(share, others[cells])
            found[cells] = limits.is_above(share, self.molecules[cells], limit)
        return found

    def stored(self) -> dict[fields.Field, Any]:
        found = {fields.MOLECULES: self.molecules, fields.GENES: self.n_genes}
        return found | ({} if self.mito_share is None else {fields.MITO_SHARE: self.mito_share})


def _raw_samples(figures: Figures, chosen: np.ndarray) -> list[str]:
    is_empty = figures.is_nearly_empty() & chosen & (figures.molecules > 0)
    is_cell = (figures.molecules >= thresholds.SHALLOW * figures.of_sample(figures.usual)) & chosen
    return [n for n, own in figures.samples.items() if is_empty[own].sum() > is_cell[own].sum()]


def warn_of_raw_matrices(figures: Figures, chosen: np.ndarray) -> None:
    """At once, since a tree of a million droplets would take long and mean nothing."""
    if raw := _raw_samples(figures, chosen):
        logger.warning(
            "most barcodes%s hold next to no molecules, as the empty droplets of a raw matrix do. "
            "Give --qc to set them aside, or use the filtered matrix",
            f" of sample {some_names(raw)}" * (len(figures.samples) > 1),
        )


def _poor_by_figures(figures: Figures, clades: Clades, tips: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each clade's reason; and whether it is shallow.

    A cell is held against its own sample and, as a whole sample may have failed, against all.
    """

    def median(values: np.ndarray) -> np.ndarray:
        return clade_medians(clades, tips, [values])[0]

    usual = np.maximum(figures.of_sample(figures.usual), 1e-9)
    depth, reason = median(figures.others / usual), np.full(len(clades), PASS)
    floors = {name: depth_floor(own) for name, own in figures.usual.items()}
    reason[median(figures.molecules - figures.of_sample(floors)) < 0] = EMPTY
    if raw := _raw_samples(figures, tips >= 0):
        is_raw = figures.of_sample({name: name in raw for name in figures.samples})
        reason[median(is_raw * figures.is_nearly_empty()) > 0.5] = EMPTY
    overall = median(figures.others) / max(usual_depth(figures.others), 1e-9)
    if figures.mito_share is not None:
        share, limit = median(figures.mito_share), _dying_share(figures.mito_share, figures.others)
        is_dying = (median(figures.is_dying()) > 0.5) & (depth < thresholds.INTACT)
        is_dying |= (share > limit) & (overall < thresholds.INTACT)
        reason[(is_dying & (reason == PASS)) | (share > thresholds.DYING_MITO_SHARE)] = DYING
    return reason, (depth < thresholds.SHALLOW) | (overall < thresholds.AMBIENT)


def _poor_by_genes(
    profiles: Profiles,
    mito_genes: np.ndarray,
    clades: Clades,
    molecules: np.ndarray,
    reason: np.ndarray,
    is_shallow: np.ndarray,
) -> tuple[np.ndarray, dict[int, tuple[int, int]]]:
    tips, reason = np.flatnonzero(clades.is_tip), reason.copy()
    counts = gene_shares(
        *(np.delete(v, mito_genes, axis=1) for v in (profiles.sums, profiles.seen))
    )
    counts *= np.nan_to_num(molecules[tips, None])
    sizes = np.where(reason[tips] == PASS, profiles.n_summed, 0)
    reason[tips[ambient_clades(counts, sizes, is_shallow[tips] & (sizes > 0))]] = EMPTY
    sizes = np.where(reason[tips] == PASS, sizes, 0)
    totals = np.zeros((len(clades), counts.shape[1] + 1), np.float32)
    totals[tips] = np.column_stack([counts * sizes[:, None], sizes])
    totals = clades.summed_up(totals)
    means = totals[:, :-1] / np.maximum(totals[:, -1:], 1)
    sums = summed_clades(means, totals[:, -1], clades.end)
    reason[list(sums)] = DOUBLET
    return reason, sums


def suspect_column(of_clade: np.ndarray, tips: np.ndarray) -> pd.Categorical:
    words = pd.Index(list(POOR_CLADES), dtype=object)
    code = np.append(words.get_indexer(of_clade), -1).astype(np.int8)
    return pd.Categorical.from_codes(code[tips], words)


def judge_clades(
    context: Context,
    clades: Clades,
    tips: np.ndarray,
    profiles: Profiles | None,
    mito_genes: np.ndarray,
    figures: Figures,
) -> dict[fields.Field, Any]:
    """The verdict is kept with each cell, so that it outlasts edits of the tree."""
    reason, is_shallow = _poor_by_figures(figures, clades, tips)
    sums: dict[int, tuple[int, int]] = {}
    if profiles is not None:
        molecules = clade_medians(clades, tips, [figures.others])[0]
        task = profiles, mito_genes, clades, molecules, reason, is_shallow
        reason, sums = context.map("judging clades", _poor_by_genes, [task])[0]
    found: dict[fields.Field, Any] = {}
    if (reason[clades.is_tip] != PASS).any():
        found[fields.SUSPECT] = suspect_column(np.array(REASONS, object)[reason], tips)
    if sums:
        rows = [clades.ids[[clade, *pair]] for clade, pair in sums.items()]
        table = pd.DataFrame(rows, columns=["clade", "first", "second"])
        found[fields.DOUBLET_CLADES] = as_stored(table)
    return found


def suspected_reasons(
    figures: Figures, clades: Clades, tips: np.ndarray, suspect: pd.Categorical | None
) -> np.ndarray:
    """Without quality control: by a cell's poor clade, or as a stray in a sound one."""
    reason = np.full(len(tips), PASS, np.int8)
    usual, is_dying = figures.of_sample(figures.usual), figures.is_dying()
    is_shallow = figures.molecules < thresholds.AMBIENT * usual
    for why, is_so in (EMPTY, is_shallow), (DYING, is_dying):
        # Where a sound clade is itself so shallow or so rich in mitochondria, that is its type.
        is_stray = 4 * sizes_of(tips[is_so], len(clades)) < sizes_of(tips, len(clades))
        is_stray |= ~clades.is_tip  # where a mapped cell fits no type
        reason[is_so & np.append(is_stray, False)[tips]] = why
    reason[is_dying & (tips >= 0) & (figures.others < thresholds.INTACT * usual)] = DYING
    reason[figures.molecules == 0] = EMPTY
    if suspect is not None:
        of_clade = np.array([*map(REASONS.index, suspect.categories), PASS], np.int8)[suspect.codes]
        reason = np.where(of_clade == PASS, reason, of_clade)
    return reason


def sample_table(figures: Figures, reason: np.ndarray) -> pd.DataFrame:
    """The medians are of the cells that pass."""
    rows = []
    for name, cells in figures.samples.items():
        counts, sound = sizes_of(reason[cells], len(REASONS)), reason[cells] == PASS
        row: dict[str, Any] = {"sample": name, "n_barcodes": len(cells)}
        row |= {f"n_{why.replace(' ', '_')}": n for why, n in zip(REASONS, counts, strict=True)}
        for figure, field in FIGURES.items():
            if (values := figures.stored().get(field)) is not None:
                row[figure] = float(np.median(values[cells[sound]])) if sound.any() else np.nan
        rows.append(row)
    return as_stored(pd.DataFrame(rows))
