"""Weighted least squares of many rows of values on one design of samples."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from cellarbor._numerics.kmeans import indicator

_VALUES_AT_ONCE = 2**22


def within_blocks(values: np.ndarray, weights: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Rows of values by sample, less the weighted mean of each block."""
    members = indicator(block, block.max() + 1)
    return values - ((values * weights) @ members / (weights @ members))[:, block]


def _independent(columns: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Those of the columns that add something to the blocks and to one another."""
    centred = within_blocks(columns.T, np.ones((1, len(block))), block).T
    _, triangle, order = qr(centred, mode="economic", pivoting=True)
    return columns[:, np.sort(order[: int((np.abs(np.diag(triangle)) > 1e-8).sum())])]


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / np.where(np.ptp(values, axis=0), values.std(axis=0), 1)


@dataclass(frozen=True)
class Design:
    """One comparison, of a case with the control or along a number."""

    samples: np.ndarray
    """The positions of the independent samples that take part."""
    condition: np.ndarray
    """For each of them: 0 or 1, or any number."""
    covariates: np.ndarray
    """Samples × columns, independent of one another and of the blocks."""
    block: np.ndarray
    """Numbers from 0. Each block, such as a pair, has a level of its own."""

    @staticmethod
    def of(
        samples: np.ndarray, condition: np.ndarray, covariates: np.ndarray, block: np.ndarray
    ) -> "Design":
        """From any columns, and any numbers for the blocks."""
        block = np.unique(block, return_inverse=True)[1]
        return Design(samples, condition, _independent(standardised(covariates), block), block)

    def among(self, kept: np.ndarray) -> "Design":
        return Design.of(*(values[kept] for values in vars(self).values()))

    @property
    def freedom(self) -> int:
        return len(self.block) - int(self.block.max()) - self.covariates.shape[1] - 2

    @property
    def is_confounded(self) -> bool:
        """Whether the condition follows from the covariates and the blocks."""
        both = np.column_stack([self.covariates, standardised(self.condition)])
        return _independent(both, self.block).shape[1] == self.covariates.shape[1]

    @property
    def in_contrast(self) -> np.ndarray:
        """The samples whose block holds more than one value of the condition."""
        is_other = (
            self.condition
            != self.condition[np.unique(self.block, return_index=True)[1]][self.block]
        )
        return np.isin(self.block, self.block[is_other])

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The controls and the cases; or the samples below and above the mean of a number."""
        is_high = self.condition > self.condition.mean()
        return ~is_high, is_high


@dataclass(frozen=True)
class Fit:
    """For each row. The other arrays than `slope` have a column for each side of the design, or
    only one where the sides' residuals mirror one another, as in pairs."""

    slope: np.ndarray
    """The change for a unit of the condition."""
    influence: np.ndarray
    """The slope's variance is the sum of this times `variance`."""
    variance: np.ndarray
    """Of the side's residuals, at a weight of 1."""
    freedom: np.ndarray
    sides: np.ndarray
    """Samples × sides."""

    @property
    def dominance(self) -> np.ndarray:
        """How far a side's share of the slope's variance exceeds its share of the residuals."""
        shares = (part / part.sum(axis=1, keepdims=True) for part in (self.influence, self.freedom))
        return np.subtract(*shares).clip(0)


def weighted_fit(values: np.ndarray, weights: np.ndarray, design: Design) -> Fit:
    """Each side has a variance of its own, as in Welch's test or the HC2 sandwich."""
    columns, sides = [design.condition, *design.covariates.T], np.column_stack(design.sides)
    members = indicator(design.block, design.block.max() + 1)
    step, slopes, sums = max(_VALUES_AT_ONCE // (len(columns) * values.shape[1]), 1), [], []
    for start in range(0, len(values), step):
        w = weights[start : start + step]
        centred = [within_blocks(c, w, design.block) for c in (values[start:][:step], *columns)]
        scaled = np.stack(centred, axis=1) * np.sqrt(w)[:, None]
        y, x = scaled[:, 0], scaled[:, 1:]
        solver = np.linalg.solve(x @ x.transpose(0, 2, 1), x)
        found = np.einsum("rks,rs->rk", solver, y)
        residuals = y - np.einsum("rk,rks->rs", found, x)
        leverage = (solver * x).sum(axis=1) + w / (w @ members)[:, design.block]
        slopes.append(found[:, 0])
        sums.append(np.stack([solver[:, 0] ** 2, residuals**2, 1 - leverage]) @ sides)
    by_side = np.concatenate(sums, axis=1)
    if design.block.max() > 0 or by_side[2].min() < 0.5:
        by_side, sides = by_side.sum(axis=2, keepdims=True), np.ones((len(sides), 1), bool)
    influence, squares, freedom = by_side
    return Fit(np.concatenate(slopes), influence, squares / freedom, freedom, sides)


def satterthwaite(terms: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """The degrees of freedom of each row's sum of variances."""
    return terms.sum(axis=1) ** 2 / (terms**2 / freedom).sum(axis=1)
