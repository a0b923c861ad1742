"""Quality control of a run or a mapping: poor cells are set aside before it, and judged after."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._engine.context import Context
from cellarbor._engine.sampling import fetch
from cellarbor._errors import InputError
from cellarbor._fit.embedding.survey import open_source
from cellarbor._fit.mitochondria import check_mito_genes
from cellarbor._fit.quality.findings import (
    Figures,
    judge_clades,
    sample_table,
    suspected_reasons,
    warn_of_raw_matrices,
)
from cellarbor._fit.quality.screening import MOST_CELLS_IN_A_LANE, Screening, screen_samples
from cellarbor._fit.values import Expression, Source
from cellarbor._io.additions import Additions
from cellarbor._io.columns import as_stored
from cellarbor._io.dataset import Dataset
from cellarbor._io.features import gene_names
from cellarbor._io.matrix import canonical
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.config import QC_LIMITS, Config, limits_by_sample
from cellarbor._model.profiles import Profiles
from cellarbor._model.quality import ONE_SAMPLE, samples_of, some_names
from cellarbor._model.selection import FEWEST_CELLS, source_key
from cellarbor._numerics.counting import sample_of, sizes_of
from cellarbor._numerics.quality import thresholds
from cellarbor._numerics.quality.screening import PASS, REASONS

logger = logging.getLogger("cellarbor")

_USUAL_PLACES = ("layers/counts", "X", "raw/X")


def _places_of_counts(dataset: Dataset, config: Config) -> list[str]:
    own = [] if config.rep or config.graph else [source_key(dataset, config)]
    there = [*dataset.keys(""), *(f"layers/{name}" for name in dataset.keys("layers"))]
    return list(dict.fromkeys([*own, *(place for place in _USUAL_PLACES if place in there)]))


def check_quality_settings(dataset: Dataset, config: Config) -> None:
    """Refuse what cannot be done, before any work is done."""
    places = _places_of_counts(dataset, config)
    if config.qc and not places:
        raise InputError(f"--qc needs counts, and {dataset.name} holds no expression")
    if config.mito_genes and places:
        check_mito_genes(dataset.var(places[0]), config.mito_genes)
    if not config.qc:
        return
    if config.sample:
        dataset.require("obs", config.sample)
    known = samples_of(dataset, config).categories
    for name in QC_LIMITS:
        if wrong := sorted(limits_by_sample(getattr(config, name)).keys() - {"", *known}):
            raise InputError(
                f"--{name.replace('_', '-')} names the sample {wrong[0]!r}, and the samples are "
                f"{some_names(known)}"
            )


def holds_counts(source: Source, asked: str = "auto") -> bool:
    if asked != "auto":
        return asked == "counts" and bool(source.survey.scales)
    return {scale.kind for scale in source.survey.scales} == {"counts"}


def _counts(context: Context, dataset: Dataset, config: Config, source: Source | None) -> Source:
    if source and holds_counts(source, config.kind):
        return source
    places = _places_of_counts(dataset, config)
    for place in places[1:] if source and source.survey.scales else places:
        layer = place.removeprefix("layers/").removesuffix("/X")
        asked = config.kind if place == places[0] else "auto"
        settings = {"rep": None, "graph": None, "layer": layer, "kind": asked}
        found = open_source(context, dataset, config.model_copy(update=settings))
        if holds_counts(found, asked):
            logger.info("quality is judged by the counts in %s", place)
            return found
    raise InputError(
        f"--qc needs counts of molecules, and there are none in {' or '.join(places)}. Name their "
        "layer with --layer, give --kind counts if these are counts after all, or drop --qc"
    )


def _say_what_was_done(samples: pd.Categorical, config: Config, found: Screening) -> None:
    n_barcodes, table = sizes_of(found.reason, len(REASONS)), found.thresholds
    aside = ", ".join(f"{why} {n:,}" for why, n in zip(REASONS, n_barcodes, strict=True) if n)
    if n_barcodes[PASS] < FEWEST_CELLS <= len(found.reason) or not n_barcodes[PASS]:
        raise InputError(f"too few cells pass --qc ({aside}); check its limits, and the input")
    logger.info("quality control: %s", aside)
    if not len(found.counts.survey.mito_genes) and not config.mito_genes:
        logger.warning(
            "no mitochondrial gene was found, so dying cells are not looked for; if there are "
            "some, name them with --mito-genes"
        )
    if len(small := table.loc[table["max_doublet_score"].isna(), "sample"].unique()):
        logger.warning(
            "doublets are not looked for among fewer than %d cells, as in sample %s",
            *(thresholds.FEWEST_CELLS_FOR_DOUBLETS, some_names(small)),
        )
    if list(samples.categories) == [ONE_SAMPLE] and n_barcodes[PASS] > MOST_CELLS_IN_A_LANE:
        logger.warning(
            "the %s cells are judged as one sample, though a lane seldom holds so many; "
            "name the column of samples with --sample",
            f"{n_barcodes[PASS]:,}",
        )


def screen(
    context: Context,
    dataset: Dataset,
    config: Config,
    samples: pd.Categorical,
    source: Source | None = None,
) -> Screening | None:
    """None without `config.qc`. `source` is what the run starts from, if that is open."""
    if not config.qc:
        return None
    counts = _counts(context, dataset, config, source)
    if len(counts.survey.mito_genes) == 0 and config.max_mito:
        raise InputError("--max-mito needs mitochondrial genes; name them with --mito-genes")
    genes = gene_names(dataset.var(counts.element))
    found = screen_samples(context, counts, samples, genes, config)
    _say_what_was_done(samples, config, found)
    return found


def passing(context: Context, source: Source, screening: Screening | None, seed: int) -> Source:
    """Every later step leaves out the cells that are not chosen."""
    if screening is None:
        return source
    chosen, survey = source.chosen & (screening.reason == PASS), source.survey
    if 2 * chosen[survey.sampled].sum() < source.chosen[survey.sampled].sum() and chosen.any():
        # The first pass drew its sample from the barcodes, of which too few were cells.
        cells = np.sort(sample_of(chosen, len(survey.sampled), np.random.default_rng(seed)))
        sample = canonical(fetch(context, source.matrix, cells, wide=True))
        survey = replace(survey, sampled=cells, sample=sample)
    return replace(source, chosen=chosen, survey=survey)


def warn_of_droplets(samples: pd.Categorical, config: Config, source: Source) -> None:
    if not config.qc and holds_counts(source, config.kind):
        warn_of_raw_matrices(Figures.of(source.survey, samples), source.chosen)


def run_quality(
    context: Context,
    samples: pd.Categorical,
    config: Config,
    screening: Screening | None,
    expression: Expression | None,
    clades: Clades,
    tips: np.ndarray,
    profiles: Profiles | None,
) -> Additions:
    """`profiles` are of `expression`."""
    source = expression.source if expression else None
    if expression is None or expression.normalisation.kind == "scaled":
        profiles = None
    mito_genes = source.survey.mito_genes if source else np.empty(0, int)
    judge = partial(judge_clades, context, clades, tips, profiles, mito_genes)
    return quality_fields(samples, config, screening, source, clades, tips, judge)


def quality_fields(
    samples: pd.Categorical,
    config: Config,
    screening: Screening | None,
    source: Source | None,
    clades: Clades,
    tips: np.ndarray,
    judge: Callable[[Figures], dict[fields.Field, Any]],
) -> Additions:
    """Nothing without counts. `judge` gives the fields that mark poor clades."""
    if screening is None and not (source and holds_counts(source, config.kind)):
        return Additions()
    survey = (screening.counts if screening else source).survey  # type: ignore[union-attr]
    figures = Figures.of(survey, samples)
    values = figures.stored() | judge(figures)
    if screening is None:
        reason = suspected_reasons(figures, clades, tips, values.get(fields.SUSPECT))
    else:
        reason = screening.reason
        values[fields.QC] = pd.Categorical.from_codes(reason, pd.Index(REASONS, dtype=object))
        values[fields.DOUBLET_SCORE] = screening.score
        values[fields.QC_THRESHOLDS] = as_stored(screening.thresholds)
    values[fields.SAMPLE_QUALITY] = sample_table(figures, reason)
    return fields.additions_of(config.key, values)
