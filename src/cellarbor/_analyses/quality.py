"""What a result holds on quality: its tables, and what to warn of, in plain words."""

import logging
from dataclasses import dataclass

import pandas as pd

from cellarbor._errors import InputError
from cellarbor._model import fields
from cellarbor._model.quality import clade_figures, poor_clades, some_names
from cellarbor._model.result import Result
from cellarbor._numerics.quality import thresholds

logger = logging.getLogger("cellarbor")

SET_ASIDE = {
    "n_empty_droplet": "empty droplets",
    "n_few_molecules": "cells with few molecules",
    "n_few_genes": "cells with few genes",
    "n_dying": "dying cells",
    "n_doublet": "doublets",
}
_WHY = {
    "empty droplet": "few molecules, and no genes of their own",
    "dying": "a high mitochondrial share",
    "doublet": "the genes and the molecules of two other clades together",
}


@dataclass(frozen=True)
class Caution:
    text: str
    clades: tuple[str, ...] = ()


def sample_quality(result: Result) -> pd.DataFrame:
    if (table := result.stored(fields.SAMPLE_QUALITY)) is None:
        raise InputError(f"{result.dataset.name} has no figures of quality, which need counts")
    return table.reset_index(drop=True)


def qc_thresholds(result: Result) -> pd.DataFrame:
    if (table := result.stored(fields.QC_THRESHOLDS)) is None:
        raise InputError(f"{result.dataset.name} has no thresholds, as it was made without --qc")
    return table.reset_index(drop=True)


def what_was_set_aside(result: Result) -> str | None:
    """None without quality control."""
    if not (result.has(fields.QC_THRESHOLDS) and result.has(fields.SAMPLE_QUALITY)):
        return None
    totals = sample_quality(result)[["n_barcodes", "n_pass", *SET_ASIDE]].sum()
    parts = [f"{words}: {totals[name]:,}" for name, words in SET_ASIDE.items() if totals[name]]
    n_aside, n_all = totals["n_barcodes"] - totals["n_pass"], totals["n_barcodes"]
    listed = f" ({'; '.join(parts)})" * bool(parts)
    return f"Quality control set aside {n_aside:,} of {n_all:,} barcodes{listed}."


def _described(clade: str, name: str, figures: pd.Series) -> str:
    words = [name.removeprefix("doublets of ")] * name.startswith("doublets of ")
    if "molecules" in figures:
        words.append(f"{figures['molecules']:,.0f} molecules")
    if "mito_share" in figures and name.startswith("dying"):
        words.append(f"{figures['mito_share']:.0%} mitochondrial")
    return f"{clade} ({', '.join(words)})" if words else clade


def _of_clades(result: Result) -> list[Caution]:
    poor = poor_clades(result)
    poor = poor[poor.index.isin(result.clades.ids[result.clades.is_tip])]
    figures, found = clade_figures(result) if len(poor) else None, []
    for reason, names in poor.groupby("reason")["name"]:
        assert figures is not None
        listed = some_names(_described(c, name, figures.loc[c]) for c, name in names.items())
        subject = "A clade looks" if len(names) == 1 else f"{len(names):,} clades look"
        kind = names.iloc[0].partition(" of ")[0]
        text = f"{subject} like {kind}, not like a cell type, with {_WHY[reason]}: {listed}."
        found.append(Caution(text, tuple(names.index)))
    return found


def _in_samples(samples: pd.DataFrame, shares: pd.Series, least: float, what: str) -> list[Caution]:
    if (shares := shares[shares >= least].sort_values(ascending=False)).empty:
        return []
    if len(samples) == 1:
        return [Caution(f"{shares.iloc[0]:.0%} of the {what}.")]
    listed = some_names(f"{share:.0%} in {samples['sample'][at]}" for at, share in shares.items())
    return [Caution(f"Some samples' {what}: {listed}.")]


def _of_samples(samples: pd.DataFrame, was_screened: bool) -> list[Caution]:
    n_cells, found = (samples["n_barcodes"] - samples["n_empty_droplet"]).clip(lower=1), []
    least = thresholds.FAILED_SHARE if was_screened else thresholds.POOR_SHARE
    verb = "were set aside as" if was_screened else "look like"
    if not was_screened:
        shares = samples["n_empty_droplet"] / samples["n_barcodes"]
        found += _in_samples(samples, shares, least, "barcodes look like empty droplets")
    for column in "n_dying", "n_doublet":
        what = f"cells {verb} {SET_ASIDE[column]}"
        found += _in_samples(samples, samples[column] / n_cells, least, what)
    if "mito_share" in samples:
        share = samples["mito_share"]
        of_others = thresholds.MITO_FOLD * share.quantile(0.5, "lower") * (len(samples) > 1)
        if (is_rich := share > max(thresholds.DYING_CLADE_SHARE, of_others)).any():
            where = f" of sample {some_names(samples['sample'][is_rich])}" * (len(samples) > 1)
            text = (
                f"The median cell{where} is {share[is_rich].min():.0%} mitochondrial or more. "
                "Unless the tissue is so, most cells are dying; --max-mito sets a fixed limit."
            )
            found.append(Caution(text))
    depth = samples["molecules"]
    is_sound = depth >= thresholds.AMBIENT * depth.quantile(0.5, "higher")
    if len(samples) > 1 and not is_sound.all():
        text = (
            f"Sample {some_names(samples['sample'][~is_sound])} looks empty or failed: it has no "
            "sound cells, or they have less than a tenth of the molecules of other samples' cells."
        )
        found.append(Caution(text))
    return found


def cautions(result: Result) -> list[Caution]:
    if not result.has(fields.SAMPLE_QUALITY):
        return []
    was_screened = result.has(fields.QC_THRESHOLDS)
    found = _of_clades(result) + _of_samples(sample_quality(result), was_screened)
    if found and not was_screened:
        found.append(Caution("Poor cells can hide or mimic cell types. --qc sets them aside."))
    return found


def warn_of_quality(result: Result) -> None:
    for caution in cautions(result):
        logger.warning("%s", caution.text)
