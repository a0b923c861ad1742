"""Options for reading the input: modality, sample names and the layout of an edge list."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EdgeForm:
    """How an edge list is laid out. Whatever is left unsaid is read from the file."""

    columns: tuple[str, ...] = ()
    """The two ends and perhaps the weight, by heading or by position from 1."""
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    modality: str | None = None
    samples: tuple[str, ...] = ()
    edges: EdgeForm = EdgeForm()
