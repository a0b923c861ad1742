"""The columns and values that a comparison of conditions names."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.columns import labels_in
from cellarbor._io.dataset import Dataset

MOST_CONDITIONS = 50
_VALUES_LISTED = 10


@dataclass(frozen=True)
class Question:
    sample: str
    condition: str
    covariates: tuple[str, ...] = ()
    paired: str | None = None
    control: str | None = None
    case: str | None = None
    donor: str | None = None
    groupby: str | None = None

    def __post_init__(self) -> None:
        if self.condition in (self.sample, *self.adjusted_for):
            raise InputError(
                f"{self.condition!r} is the condition, and cannot also be the sample, the donor, a "
                "covariate or the pair; a sample is one donor, animal or dish under one condition"
            )
        if self.groupby in (self.sample, self.condition):
            raise InputError(
                f"{self.groupby!r} describes whole samples; groups are cell types or clusters"
            )

    @staticmethod
    def of(
        covariates: str | Sequence[str] | None,
        control: object,
        case: object,
        **columns: str | None,
    ) -> "Question":
        """From values of any type, and covariates as a list or as text with commas."""
        names = map(str.strip, covariates.split(",")) if isinstance(covariates, str) else covariates
        listed = tuple(dict.fromkeys(filter(None, () if names is None else names)))
        control, case = (None if value is None else str(value).strip() for value in (control, case))
        return Question(covariates=listed, control=control, case=case, **columns)  # type: ignore[arg-type]

    @property
    def adjusted_for(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.covariates, *filter(None, [self.paired, self.donor])]))

    def stored(self) -> dict[str, str]:
        asked = asdict(self) | {"covariates": ",".join(self.covariates)}
        return {name: value for name, value in asked.items() if value}


def check_fdr(fdr: float) -> None:
    if not 0 < fdr < 1:
        raise InputError(f"the false discovery rate must lie between 0 and 1, not {fdr}")


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def numbers_in(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def listing(values: Sequence[str] | np.ndarray) -> str:
    more = f" and {len(values) - _VALUES_LISTED:,} more" * (len(values) > _VALUES_LISTED)
    return ", ".join(values[:_VALUES_LISTED]) + more


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def _as_typed(name: str) -> str:
    """A float32 number as it was typed: 0.1, where the column has 0.10000000149011612."""
    number = _number(name)
    is_widened = 1e-30 < abs(number) < 1e30 and float(np.float32(number)) == number
    return str(np.float32(number)) if is_widened and "." in name else name


def _named(value: str, values: list[str], column: str) -> str:
    """The value as the column spells it: 1.0 finds 1, and true finds True."""
    if value in values:
        return value
    is_same = np.isin(list(map(_number, values)), [_number(value), _number(_as_typed(value))])
    is_same |= np.array([other.casefold() == value.casefold() for other in values], bool)
    if is_same.sum() != 1:
        raise InputError(f"{column!r} has no value {value!r}; it has {listing(values)}")
    return values[is_same.argmax()]


def conditions_in(dataset: Dataset, question: Question) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each cell's condition, and the names of the conditions with the control first.

    A condition is a position among the names, −1 if it is not compared, or NaN if it is missing.
    Without names, it is a measurement.
    """
    column, name = dataset.column(question.condition), question.condition
    if is_number(column) and column.nunique() > 2 and question.control is question.case is None:
        return numbers_in(column), ()
    labels = labels_in(dataset, name)
    values = list(labels.categories)
    if pd.Categorical(column).categories.dtype.name.lower() == "float32":
        values = list(map(_as_typed, values))
    control, case = (
        v if v is None else _named(v, values, name) for v in (question.control, question.case)
    )
    if len(values) < 2 or (control is not None and control == case):
        raise InputError(
            f"a comparison needs two values of {name!r}; it has {listing(values) or 'none'}"
        )
    if len(values) > 2 and control is None and case is not None:
        raise InputError(
            f"{name!r} has {len(values)} values ({listing(values)}); "
            f"say with --control which of them {case!r} is compared with"
        )
    control = next(value for value in values if value != case) if control is None else control
    names = (control, *([v for v in values if v != control] if case is None else [case]))
    if len(names) > MOST_CONDITIONS:
        raise InputError(
            f"{name!r} has {len(names):,} values, and the limit is {MOST_CONDITIONS}; "
            "name two with --control and --case"
        )
    return np.append(pd.Index(names).get_indexer(values), np.nan)[labels.codes], names
