"""The design of a study, or the reason why its samples cannot be compared.

Samples that one donor gave under one condition are not independent. Their cells are pooled into one
replicate, which is exact whatever the correlation between them.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cellarbor._analyses.conditions.question import Question, listing
from cellarbor._analyses.conditions.samples import Samples, samples_for
from cellarbor._errors import InputError
from cellarbor._io.dataset import Dataset
from cellarbor._numerics.abundance.thresholds import FEWEST_SAMPLES, LEAST_FREEDOM
from cellarbor._numerics.counting import recoded
from cellarbor._numerics.kmeans import indicator
from cellarbor._numerics.linear_models import Design

MOST_COVARIATE_COLUMNS = 100
_WHY = "Cells of one sample are not independent, so only more samples can show a change"


@dataclass(frozen=True)
class Study:
    question: Question
    """As it was understood: a pair or a covariate may have turned out to be the donor."""
    samples: Samples
    replicate: np.ndarray
    """By sample, the independent sample that it is a part of; −1 if it is in no comparison."""
    designs: list[Design]
    """Of replicates: one for each case, or one if the condition is a number."""
    conditions: tuple[str, ...]
    """The control and the cases; none if the condition is a number."""
    warnings: tuple[str, ...]

    @property
    def n_replicates(self) -> int:
        return int(self.replicate.max()) + 1

    @property
    def of_cell(self) -> np.ndarray:
        """Each cell's replicate, or −1."""
        return recoded(self.samples.of_cell, self.replicate)

    def pooled(self, by_sample: np.ndarray) -> np.ndarray:
        """From a column for each sample to one for each replicate."""
        return (by_sample @ indicator(self.replicate + 1, self.n_replicates + 1))[:, 1:]

    def sample_table(self) -> pd.DataFrame:
        question, samples = self.question, self.samples
        named = {"sample": question.sample, "condition": question.condition}
        named |= {role: c for role in ("donor", "paired") if (c := getattr(question, role))}
        return pd.DataFrame({role: samples.column(column) for role, column in named.items()})

    def in_words(self) -> str:
        question, first = self.question, self.designs[0]
        n_samples = int((self.replicate >= 0).sum())
        is_pooled = n_samples > self.n_replicates
        unit = f"values of {question.donor or question.paired}" if is_pooled else "samples"
        text = f"for each unit of {question.condition}, over {self.n_replicates} {unit}"
        if self.conditions:
            control, *cases = self.conditions
            sizes = [f"{design.sides[1].sum()}" for design in self.designs]
            sizes[0] += f" {unit}"
            listed = ", ".join(f"{case} ({n})" for case, n in zip(cases, sizes, strict=True))
            text = (
                f"{listed}{' each' * (len(cases) > 1)} against {control} ({first.sides[0].sum()})"
            )
        n_paired = sum(design.block.max() > 0 for design in self.designs)
        where = " where they share it" * int(n_paired < len(self.designs))
        return (
            text
            + f", pooled from {n_samples} samples" * is_pooled
            + f", paired by {question.paired or question.donor}{where}" * bool(n_paired)
            + f", adjusted for {', '.join(question.covariates)}" * bool(question.covariates)
        )


def _is_nested(samples: Samples, condition: str, column: str) -> bool:
    """Whether this is like a donor who gave several samples, all under one condition."""
    by_value = samples.values.groupby(column)[condition]
    is_enough = by_value.ngroups >= 2 * FEWEST_SAMPLES
    return is_enough and by_value.nunique().max() == 1 and by_value.size().max() > 1


def _understood(question: Question, samples: Samples) -> Question:
    """A pair or a covariate within which the condition never differs can only be the donor."""
    columns = [name for name in question.adjusted_for if name in samples.labels]
    nested = [name for name in columns if _is_nested(samples, question.condition, name)]
    donor = question.donor or min(nested, key=lambda c: samples.values[c].nunique(), default=None)
    paired = None if question.paired == donor and donor in nested else question.paired
    covariates = tuple(name for name in question.covariates if name not in (donor, paired))
    return replace(question, donor=donor, paired=paired, covariates=covariates)


def _is_mostly_paired(condition: np.ndarray, donor: np.ndarray) -> bool:
    return bool((pd.Series(condition).groupby(donor).nunique() > 1).mean() > 0.5)


def _replicates(question: Question, samples: Samples) -> np.ndarray:
    values, owners = samples.values, list(filter(None, {question.donor: 0, question.paired: 0}))
    if not owners:
        return np.arange(len(values))
    is_of_donor = question.condition not in samples.labels and not (
        question.paired or _is_mostly_paired(values[question.condition], values[question.donor])
    )
    return values.groupby(owners + [question.condition] * (not is_of_donor)).ngroup().to_numpy()


def _covariates(question: Question, samples: Samples) -> np.ndarray:
    table = samples.values[list(question.covariates)]
    kinds = [name for name in question.covariates if name in samples.labels]
    if (width := table.shape[1] + int((table[kinds].nunique() - 2).sum())) > MOST_COVARIATE_COLUMNS:
        raise InputError(
            f"the covariates need {width:,} terms, and the limit is {MOST_COVARIATE_COLUMNS}; "
            "give a column of many values, such as the donor, with --paired"
        )
    return (pd.get_dummies(table, columns=kinds) if kinds else table).to_numpy(float)


def _check_design(question: Question, design: Design, case: str | None) -> None:
    where = f" for {case!r}" if case else ""
    pairs = len(np.unique(design.block[design.in_contrast]))
    if question.paired and pairs < FEWEST_SAMPLES:
        raise InputError(
            f"a paired design needs at least {FEWEST_SAMPLES} values of {question.paired!r} with "
            f"samples under both conditions, and there are {pairs}{where}; if these are donors, "
            f"--donor {question.paired} takes them paired or not"
        )
    if design.is_confounded:
        if not question.adjusted_for:
            raise InputError(f"{question.condition!r} is the same in all samples")
        others = " and ".join(map(repr, question.adjusted_for))
        raise InputError(
            f"{question.condition!r} is confounded with {others}: a sample's condition follows "
            "from that, so no test can tell their effects apart"
        )
    if design.freedom < LEAST_FREEDOM:
        raise InputError(
            f"{len(design.samples)} samples are too few for these covariates: none are left to "
            "show how much samples vary. Drop a covariate"
        )


def _large_conditions(
    question: Question, names: pd.Index, condition: np.ndarray, unit: str
) -> np.ndarray:
    """The positions of the control and of the cases that have enough replicates."""
    sizes = np.bincount(condition.astype(int), minlength=len(names))
    is_large = sizes >= FEWEST_SAMPLES
    if not (is_large[0] and is_large[1:].any()):
        first = is_large.argmin()
        advice = (
            f"; {question.condition!r} has {len(names)} values, and --control and --case pick two"
        )
        raise InputError(
            f"each condition needs at least {FEWEST_SAMPLES} {unit}, and {names[first]!r} has "
            f"{sizes[first]}{advice * (len(names) > 2)}. {_WHY}"
        )
    return np.flatnonzero(is_large)


def _unpaired_warnings(question: Question, designs: list[Design]) -> list[str]:
    lost = max(int((~design.in_contrast).sum()) for design in designs)
    text = (
        f"{lost} samples have no partner of the same {question.paired!r} under the other "
        f"condition, and say nothing of the change; where most have none, --donor "
        f"{question.paired} in place of --paired uses them"
    )
    return [text] if lost and question.paired else []


def study_for(dataset: Dataset, question: Question, included: np.ndarray) -> Study:
    samples = samples_for(dataset, question, included)
    question, warnings = _understood(question, samples), list(samples.warnings)
    replicate = _replicates(question, samples)
    table = samples.values.groupby(replicate).first()
    # A replicate has the mean covariates of its cells.
    weights = samples.n_cells / np.bincount(replicate, samples.n_cells)[replicate]
    means = indicator(replicate, len(table)).T.multiply(weights)
    covariates, names = (
        means @ _covariates(question, samples),
        samples.labels.get(question.condition),
    )
    is_pooled = len(table) < len(replicate)
    unit = f"values of {question.donor or question.paired!r}" if is_pooled else "samples"
    condition, is_used = table[question.condition].to_numpy(), np.ones(len(table), bool)
    if names is None:
        if (samples.values.groupby(replicate)[question.condition].nunique() > 1).any():
            condition = means @ samples.values[question.condition].to_numpy()
        if len(table) < 2 * FEWEST_SAMPLES:
            raise InputError(
                f"at least {2 * FEWEST_SAMPLES} {unit} are needed, and there are {len(table)}. "
                + _WHY
            )
        conditions, comparisons = (), [(None, is_used, condition)]
    else:
        large = _large_conditions(question, names, condition, unit)
        if len(small := names.delete(large)):
            few = f"fewer than {FEWEST_SAMPLES} {unit}"
            warnings.append(f"conditions with {few} are left out: {listing(small)}")
        is_used, conditions = np.isin(condition, large), tuple(names[large])
        comparisons = [
            (names[c], np.isin(condition, [0, c]), 1.0 * (condition == c)) for c in large[1:]
        ]
    position, designs = np.where(is_used, np.cumsum(is_used) - 1, -1), []
    for case, rows, values in comparisons:
        block = np.zeros(rows.sum())
        if owner := question.paired or question.donor:
            own = table[owner].to_numpy()[rows]
            block = own if question.paired or _is_mostly_paired(values[rows], own) else block
        designs.append(Design.of(position[rows], values[rows], covariates[rows], block))
        _check_design(question, designs[-1], case if len(comparisons) > 1 else None)
    warnings += _unpaired_warnings(question, designs)
    return Study(question, samples, position[replicate], designs, conditions, tuple(warnings))
