"""The settings of an analysis: the science, no resources. The command's options follow from it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from cellarbor._io.yaml_files import read_settings, validated

MOST_LANDMARKS = 8192
MOST_CLADES = 4096
"""Of the narrowest ones."""
MOST_CELLS_SEARCHED_EXACTLY = 100_000


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int) else value


def _choice_of_cells(text: str) -> str:
    if not re.fullmatch(r"[^=]+(=.+)?", text.strip()):
        raise ValueError(f"give a clade such as C12, or COLUMN=VALUE, not {text!r}")
    return text


def limits_by_sample(text: str | None) -> dict[str, float]:
    """From "500,lane3=200". The limit for all other samples is under the empty name."""
    items = [item.rpartition("=") for item in _as_list(text or "")]
    try:
        limits = {name.strip(): float(value) for name, _, value in items}
    except ValueError:
        limits = {}
    if text is not None and not 0 < len(limits) == len(items):
        raise ValueError(f"give one number, or SAMPLE=NUMBER for some samples, not {text!r}")
    return limits


def _as_limits(value: Any) -> Any:
    return ",".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, dict) else value


def _limits(most: float) -> Callable[[str], str]:
    def check(text: str) -> str:
        for limit in limits_by_sample(text).values():
            if not 0 <= limit <= most:
                share = ", so that 20% is 0.2" * (most == 1)
                raise ValueError(f"a limit is from 0 to {most:,.0f}{share}; not {limit:g}")
        return text

    return check


Limits = Annotated[str, BeforeValidator(_as_limits), AfterValidator(_limits(10**9))]
Shares = Annotated[str, BeforeValidator(_as_limits), AfterValidator(_limits(1))]
QC_LIMITS = ("min_molecules", "min_genes", "max_mito", "max_doublet_score")
QC_SETTINGS = ("sample", "qc", "mito_genes", *QC_LIMITS)
Strength = Literal["gentle", "normal", "strong"]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Counts = Annotated[tuple[Annotated[int, Field(ge=1)], ...], BeforeValidator(_as_list)]


class _Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    key: str = Field("hdd", pattern=r"^[A-Za-z][A-Za-z0-9_]*$")
    """Prefix of the fields that hold the result."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seed of every random choice."""


class ReferenceConfig(_Settings):
    """The held-out annotation. Only scores and reports read it."""

    levels: Names = ()
    """Held-out obs columns, coarse to fine, separated by commas."""
    hierarchy: Path | None = None
    """Held-out hierarchy: a level, parent-child or path table, Newick, OBO or nested JSON."""
    label: str | None = None
    """The obs column whose names or ontology IDs place cells in the hierarchy."""
    hierarchy_format: Literal["levels", "parents", "paths", "newick", "obo", "json"] | None = None
    """The form of the hierarchy file, if it is not recognised."""
    hierarchy_columns: Names = ()
    """Columns of the hierarchy table: the levels, or child,parent, or the one with paths."""
    hierarchy_sheet: str | None = None
    """The sheet of an .xlsx hierarchy; by default the first."""
    sample_size: int = Field(3000, ge=100, le=20_000)
    """Most cells that scores are computed on."""

    @property
    def has_reference(self) -> bool:
        return bool(self.levels or self.hierarchy)

    @model_validator(mode="after")
    def _one_reference(self) -> Self:
        if self.levels and self.hierarchy:
            raise ValueError("give either levels or a hierarchy, not both")
        if self.label and not self.hierarchy:
            raise ValueError("label needs a hierarchy; for obs columns alone, use levels")
        return self


class Config(ReferenceConfig):
    """Everything that can change the result of a run."""

    rep: str | None = None
    """Use this obsm embedding as it is (X_pca, X_scVI, ...), or X for the matrix itself."""
    graph: str | None = None
    """Use this obsp graph of weights (BBKNN, WNN, spatial) and no coordinates."""
    layer: str | None = None
    """Read expression from this layer, or from .raw with 'raw'; by default from X."""
    kind: Literal["auto", "counts", "normalised", "log", "scaled"] = "auto"
    """What the expression values are. Only the missing steps are applied."""
    batch: str | None = None
    """The obs column of batches; with several input files, by default the file."""
    integrate: Names = ()
    """Correct for the batches in these obs columns, separated by commas."""
    integration_strength: Strength = "normal"
    """Gentle shifts each batch as a whole; strong takes it that batches hold the same types."""
    within: Annotated[str, AfterValidator(_choice_of_cells)] | None = None
    """Run on part of the cells: a clade's ID, accession or name, or COLUMN=VALUE[,VALUE...]."""
    sample: str | None = None
    """The obs column of samples, for --qc and to say how many hold each clade."""
    qc: bool = False
    """Set empty droplets, dying cells and doublets aside first, sample by sample."""
    mito_genes: Names = ()
    """The mitochondrial genes, if not MT-*: names, IDs, patterns, a var column, or 'none'."""
    min_molecules: Limits | None = None
    """With --qc, a fixed limit in place of the search for empty droplets and shallow cells."""
    min_genes: Limits | None = None
    """With --qc, the fewest genes that a cell must have; by default any."""
    max_mito: Shares | None = None
    """With --qc, a fixed limit on the mitochondrial share, such as 0.2; 1 keeps all."""
    max_doublet_score: Shares | None = None
    """With --qc, cells above this are doublets; by default 0.5, and 1 keeps all."""
    preprocessing: Literal["scaled", "unscaled"] = "scaled"
    """Genes above the variance trend, scaled; or, as in 0.2, by Seurat's dispersion, unscaled."""
    own_genes: bool = True
    """Look for finer clades within each one, in the genes that vary there."""
    n_genes: int = Field(2000, ge=2, le=10_000)
    """Variable genes kept for PCA."""
    n_pcs: int = Field(50, ge=2, le=1000)
    """Principal components."""
    metric: Literal["auto", "cosine", "euclidean"] = "auto"
    """Distance in the embedding; auto is cosine from five columns up."""
    n_neighbors: int = Field(15, ge=2, le=200)
    """Neighbours of a cell in the kNN graph."""
    search: Literal["auto", "exact", "ivf", "pynndescent"] = "auto"
    """The kNN search; auto is exact up to 100,000 cells, then pynndescent from an IVF."""
    search_effort: int = Field(1, ge=1, le=16)
    """Raise for higher kNN recall above 100,000 cells, at about that many times the cost."""
    partition_size: int = Field(524_288, ge=500, le=2_000_000)
    """Most cells in one partition of the approximate search."""
    n_landmarks: int | None = Field(None, ge=2, le=MOST_LANDMARKS)
    """Landmarks, which the diffusion runs on; by default 512, growing to 4,096 with the data."""
    far_share: float | None = Field(None, gt=0, lt=1)
    """Share of each diffusion step that follows the far field; 0.003, or 0.01 for a graph."""
    jump_share: float = Field(0.35, ge=0, lt=1)
    """Share of a cell's density that starts with a jump along the far field."""
    n_fine_scales: int = Field(5, ge=0, le=12)
    """Scales below the landmarks, which order near cells."""
    alpha: float = Field(0.5, gt=0, lt=1)
    """How fast finer scales lose weight."""
    method: Literal["landmarks", "exact"] = "landmarks"
    """The scalable method, or the paper's own construction for up to 25,000 cells."""
    n_scales: int = Field(9, ge=1, le=40)
    """Scales of the exact method."""
    epsilon: float | None = Field(None, gt=0)
    """Kernel width of the exact method; by default 2 for cosine, else from the data."""
    ball_dimensions: int = Field(10, ge=2, le=100)
    """Dimensions of the Poincaré-ball coordinates."""
    n_markers: int = Field(25, ge=0, le=1000)
    """Marker genes kept for each clade; 0 spares a run from an embedding the reading of X."""
    cuts: Counts = (8,)
    """Cut the tree into this many groups, as obs columns; separated by commas."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [name for name in ("rep", "graph", "layer") if getattr(self, name)]
        if len(given) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")
        if self.graph and self.integrate:
            raise ValueError("integrate corrects coordinates, and a graph has none")
        if not self.qc and (given := [n for n in QC_LIMITS if getattr(self, n) is not None]):
            raise ValueError(f"{given[0]} is a limit of quality control, so give --qc too")
        return self


def load_config(path: Path | None, overrides: dict[str, Any]) -> Config:
    """The settings of a YAML file, with options from the command line on top."""
    settings = read_settings(path) if path else {}
    if path and isinstance(settings.get("hierarchy"), str):
        settings["hierarchy"] = path.parent / settings["hierarchy"]
    for rivals in (("levels",), ("hierarchy", "label")), (("rep",), ("graph",), ("layer",)):
        if any(group[0] in overrides for group in rivals):
            for group in rivals:
                if group[0] not in overrides:
                    settings = {key: value for key, value in settings.items() if key not in group}
    return validated(Config, settings | overrides, path)
