"""Differential abundance: which clades or labels grow or shrink with a condition."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cellarbor._analyses.abundance import reference
from cellarbor._analyses.abundance.results import Abundance, of_condition, with_tree
from cellarbor._analyses.conditions.confounding import design_warnings
from cellarbor._analyses.conditions.design import Study, study_for
from cellarbor._analyses.conditions.groups import Groups, groups_of
from cellarbor._analyses.conditions.question import Question, check_fdr, listing
from cellarbor._errors import InputError
from cellarbor._io.dataset import Dataset
from cellarbor._numerics.abundance.levels import broadest, summed_up
from cellarbor._numerics.abundance.search import Changes, changes_against, find_changes
from cellarbor._numerics.abundance.shares import change_of_shares, trades
from cellarbor._numerics.counting import cross_counts

logger = logging.getLogger("cellarbor")

MOST_COUNTS = 10_000_000


def _own_counts(groups: Groups, study: Study) -> np.ndarray:
    """Groups × samples, of the cells whose narrowest group it is."""
    n_groups, n_samples, of_cell = len(groups.ids), len(study.replicate), study.samples.of_cell
    if n_groups * n_samples > MOST_COUNTS:
        raise InputError(
            f"{n_groups:,} clades in {n_samples:,} samples are more than {MOST_COUNTS:,} counts; "
            "test one branch at a time, from a run with --within"
        )
    return cross_counts(groups.of_cell, of_cell, (n_groups, n_samples)).toarray()


def _columns(counts: np.ndarray, study: Study, found: Changes, plain: Changes) -> dict:
    """From the counts in each group and replicate."""
    shares, effects, (_, *cases) = counts / counts[0], found.effects, study.conditions or ("",)
    control, case = (
        np.array([shares[:, d.samples[d.sides[side]]].mean(axis=1) for d in study.designs])
        for side in (0, 1)
    )
    columns: dict[str, np.ndarray] = {"n_cells": counts.sum(axis=1).astype(np.int64)}
    if len(cases) > 1:
        columns["case"] = np.array(cases, object)[found.clearest]
    if cases:
        columns |= {"share_control": control[0], "share_case": found.of_clearest(case)}
    else:
        columns["share"] = shares.mean(axis=1)
    changes = np.stack([change_of_shares(shares, design) for design in study.designs], axis=1)
    for end, values in zip(("", "_low", "_high"), changes, strict=True):
        columns[f"share_change{end}"] = found.of_clearest(values)
    error = found.of_clearest(effects.error)
    columns |= {
        "q_against_all": plain.q,
        "log2_fold_change": found.log_ratio / np.log(2),
        "log2_fold_change_low": found.of_clearest(effects.low) / np.log(2),
        "log2_fold_change_high": found.of_clearest(effects.high) / np.log(2),
        "standard_error": np.where(np.isfinite(error), error / np.log(2), np.nan),
        "p": found.p,
        "q": found.q,
        "selected": found.selected,
    }
    for number, name in enumerate(cases if len(cases) > 1 else ()):
        columns[of_condition("share", name)] = case[number]
        columns[of_condition("log2_fold_change", name)] = effects.log_ratio[number] / np.log(2)
        columns[of_condition("p", name)] = effects.p[number]
    return columns


def _trade_warnings(groups: Groups, found: Changes, traded: dict[int, np.ndarray]) -> Iterator[str]:
    for above, parts in traded.items():
        rises = found.log_ratio[parts] > 0
        more, fewer = (listing(groups.ids[parts[side]]) for side in (rises, ~rises))
        yield (
            f"within {groups.ids[above]}, the gain of {more} is about the loss of {fewer}. This "
            "may be one type changing its state, and not its number; `cellarbor de` gives "
            f"the genes that change in {groups.ids[above]}"
        )


def tested(
    dataset: Dataset,
    key: str,
    question: Question,
    fdr: float,
    relative_to: str | Sequence[str] | None,
) -> Abundance:
    check_fdr(fdr)
    groups = groups_of(dataset, key, question.groupby)
    study = study_for(dataset, question, groups.of_cell >= 0)
    by_sample, parent, designs = _own_counts(groups, study), groups.parent, study.designs
    own = study.pooled(by_sample.astype(float))
    named = reference.named_reference(groups, relative_to, own, designs) if relative_to else None
    searched = find_changes(parent, own, designs, fdr)
    found = searched if named is None else changes_against(parent, own, named, designs, fdr)
    plain = changes_against(parent, own, np.ones(len(parent), bool), designs, fdr)
    depends = reference.depends_on_reference(found, plain, fdr)
    traded = trades(parent, own, found, designs, fdr)
    is_steady = reference.wholly_steady(groups, found)
    columns = _columns(summed_up(parent, own), study, found, plain) | {
        "is_reference": is_steady,
        "depends_on_reference": depends,
        "may_be_state": np.isin(np.arange(len(parent)), [c for p in traded.values() for c in p]),
    }
    index = pd.Index(groups.ids, object, name="clade" if groups.result else "group")
    table = with_tree(pd.DataFrame(columns, index).iloc[groups.listed], groups.result)
    given = relative_to if isinstance(relative_to, str) else ",".join(map(str, relative_to or ()))
    table.attrs = {
        "comparison": study.in_words(),
        "fdr": fdr,
        "design": study.question.stored() | ({"relative_to": given} if given else {}),
        "conditions": list(study.conditions),
        "reference": list(groups.ids[broadest(parent, is_steady)]),
        "compared_with": reference.reference_in_words(
            groups, own, found, designs, study.conditions
        ),
        "warnings": [
            *design_warnings(dataset, key, study),
            *reference.reference_warnings(groups, own, designs, found, searched, depends),
            *_trade_warnings(groups, found, traded),
        ],
    }
    for warning in table.attrs["warnings"]:
        logger.warning("%s", warning)
    counts, is_used = summed_up(parent, by_sample), study.replicate >= 0
    samples = study.sample_table().assign(n_cells=counts[0])[is_used]
    return Abundance(table, samples, counts[groups.listed][:, is_used])
