"""What one analysis adds to the page."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._report.colourings import Colouring


@dataclass(frozen=True)
class Finding:
    """A sentence of the first screen, with the clades or the section that it leads to."""

    text: str
    clades: tuple[str, ...] = ()
    section: str | None = None


@dataclass
class Part:
    found: list[Finding] = field(default_factory=list)
    sure: list[Finding] = field(default_factory=list)
    check: list[Finding] = field(default_factory=list)
    facts: dict[str, pd.Series] = field(default_factory=dict)
    """Lines of a clade's details: by their heading, the text for each clade's ID."""
    colourings: list[Colouring] = field(default_factory=list)
    sections: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By template, what it is filled with."""
    cautions: list[str] = field(default_factory=list)
    """What every saved figure of the tree must say."""
    nearest_types: dict[str, list[str]] = field(default_factory=dict)
    listed_cells: np.ndarray | None = None
    """A mask of cells that the page names one by one, and so keeps before others."""

    def __or__(self, later: "Part") -> "Part":
        # Two analyses may name one column; a column may be called as one of ours is.
        offered = {(c.title, c.is_column) for c in self.colourings}
        return Part(
            self.found + later.found,
            self.sure + later.sure,
            self.check + later.check,
            self.facts | later.facts,
            self.colourings
            + [c for c in later.colourings if (c.title, c.is_column) not in offered],
            self.sections | later.sections,
            self.cautions + later.cautions,
            self.nearest_types | later.nearest_types,
            later.listed_cells if self.listed_cells is None else self.listed_cells,
        )
