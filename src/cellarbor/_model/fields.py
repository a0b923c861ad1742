"""Every field that cellarbor stores. Writing, reading, removing and docs/format.md follow this."""

import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from cellarbor._io.additions import Additions
from cellarbor._io.dataset import Dataset
from cellarbor._model.config import Config
from cellarbor._model.correction import Correction
from cellarbor._model.model import Health
from cellarbor._numerics.clustering.gene_rules import GeneRules

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Field:
    pattern: str
    """Its element, with {key} for the run's key and {n} for a number."""
    content: str
    attribute: str | None = None
    """Where the `Model` holds it."""
    decode: Callable[[Any], Any] = np.asarray
    encode: Callable[[Any], Any] = lambda value: value
    by_rows: bool = False
    """Whether it is too large to be read whole."""
    since: int = 2
    """3 for a field that format 2 lacks."""
    until: int = FORMAT_VERSION
    """The last format that has it."""
    of_clades: bool = False
    """Whether it is a finding about the clades as they were, which an edit of them removes."""

    @property
    def group(self) -> str:
        return self.pattern.partition("/")[0]

    def element(self, key: str, n: object = None) -> str:
        return self.pattern.format(key=key, n=n)

    def name(self, key: str, n: object = None) -> str:
        """Within its group."""
        return self.element(key, n).partition("/")[2]

    def found_in(self, dataset: Dataset, key: str) -> list[str]:
        """The elements of this field that the data hold."""
        parent, _, name = self.element(key, r"\d+").rpartition("/")
        return [f"{parent}/{n}" for n in dataset.keys(parent) if re.fullmatch(name, n)]


TABLE: list[Field] = []


def _field(*arguments: Any, **options: Any) -> Field:
    TABLE.append(Field(*arguments, **options))
    return TABLE[-1]


def _of_model(attribute: str, content: str, decode: Callable = np.asarray, **options: Any) -> Field:
    return _field("uns/{key}/" + attribute.replace(".", "/"), content, attribute, decode, **options)


def stored_settings(config: Config) -> dict[str, Any]:
    """Without None and tuples, which h5ad's uns does not take everywhere."""
    settings = config.model_dump(mode="json")
    return {key: value for key, value in settings.items() if value not in (None, [])}


def _text(stored: Any) -> np.ndarray:
    return np.asarray(stored, object)


def _settings(stored: dict[str, Any]) -> Config:
    stored = {"preprocessing": "unscaled", "own_genes": False} | stored  # as before format 3
    return Config(**{name: np.asarray(value).tolist() for name, value in stored.items()})


def _stored_health(health: Health) -> dict[str, Any]:
    return {name: value for name, value in asdict(health).items() if value is not None}


def _health(stored: dict[str, Any]) -> Health:
    return Health(**{k: v for k, v in stored.items() if k in Health.__dataclass_fields__})


CLADE = _field(
    "obs/{key}_clade",
    "the ID of its narrowest clade, or after `map` perhaps a broader one; missing if excluded",
)
LEAF = _field("obs/{key}_leaf", "its leaf; −1 if it was excluded")
FOUND_CLADE = _field("obs/{key}_found_clade", "after `edit`: its clade before any edit", since=3)
FOUND_LEAF = _field("obs/{key}_found_leaf", "likewise, its leaf", since=3)
GRAFT = _field("obs/{key}_graft_{n}", "if edit n is a graft: its clade in that branch", since=3)
LEVEL = _field(
    "obs/{key}_level_{n}",
    "after `export --what levels`: its clade at level n",
    since=3,
    of_clades=True,
)
CUT = _field("obs/{key}_cut_{n}", "its group in the cut into n, numbered from the left")
REFERENCE_TYPE = _field(
    "obs/{key}_reference", "if scored, its position in the reference's `type_nodes`, or −1"
)
LABEL = _field("obs/{key}_label", "after `map --label`: the label; missing if the cell is unknown")
LABEL_PROBABILITY = _field("obs/{key}_label_probability", "how probable that label is")
NOVELTY = _field("obs/{key}_novelty", "after `map`: above 1, the reference lacks such cells")
UNKNOWN = _field("obs/{key}_unknown", "after `map`: the group of an unknown cell; else missing")
DOUBT = _field("obs/{key}_doubt", "after `audit`: from 0 to 1, the evidence against its label")
SUGGESTION = _field("obs/{key}_suggestion", "after `audit`: the label that other cells suggest")
NAME = _field("obs/{key}_name", "after `name`, `audit` or `map`: the name of its clade")
MOLECULES = _field("obs/{key}_molecules", "from counts: its molecules", since=3)
GENES = _field("obs/{key}_genes", "from counts: the genes that it has any of", since=3)
MITO_SHARE = _field(
    "obs/{key}_mito_share", "with such genes: the mitochondrial share of its molecules", since=3
)
SUSPECT = _field(
    "obs/{key}_suspect", "if any clade looks poor: [what its clade looks like](quality.md)", since=3
)
QC = _field("obs/{key}_qc", "with `--qc`: `pass`, or [why it was set aside](quality.md)", since=3)
DOUBLET_SCORE = _field(
    "obs/{key}_doublet_score", "with `--qc`: the chance of a doublet; 0 if not scored", since=3
)
BALL = _field("obsm/X_{key}", "Poincaré-ball coordinates, curvature −1; NaN if excluded")
DISK = _field(
    "obsm/X_{key}_disk", "a place in the unit disk, made to be looked at; NaN if excluded"
)
PCA = _field("obsm/{key}_pca", "the principal components, if the run computed them")
INTEGRATED = _field(
    "obsm/{key}_integrated",
    "with `--integrate`, or after `map`: the corrected embedding; NaN if excluded",
)
NODE = _field(
    "obsm/{key}_node",
    "two integers: the cell's node, shared by identical cells, and a tag of the run or the query",
)
LEAF_WEIGHTS = _field(
    "obsm/{key}_leaf_weights", "exact method only: the weights of the landmarks in the ball"
)
CELL_STEP = _field("obsm/{key}_step", "`step`, by cell", until=1)
CELL_NEIGHBORHOOD = _field("obsm/{key}_neighborhood", "`neighborhood`, by cell", until=1)
KNN = _field(
    "obsp/{key}_knn", "Euclidean distances to the k neighbours, between unit vectors under cosine"
)
DISTANCES = _field("obsp/{key}_distances", "after `ca.tl.neighbors`: HDD to the neighbours")
CONNECTIVITIES = _field("obsp/{key}_connectivities", "after `ca.tl.neighbors`: their weights")
NEIGHBORS = _field("uns/{key}_neighbors", "after `ca.tl.neighbors`: what scanpy needs to use them")

VERSION = _field("uns/{key}/format_version", str(FORMAT_VERSION))
_of_model("run", "a fingerprint of the run", str)
_of_model("method", "`landmarks` or `exact`", str)
_of_model("params", "the settings", _settings, encode=stored_settings)
_of_model("versions", "the packages' versions", dict)
HEALTH = _of_model(
    "health",
    "counts of excluded and repeated cells, components, kNN recall, the metric",
    _health,
    encode=_stored_health,
)
LINKAGE = _field("uns/{key}/linkage", "the SciPy linkage over the leaves", "tree.linkage")
_of_model("clades.ids", "every clade's ID, each followed by those that it holds", _text)
_of_model("clades.node", "its node in the linkage")
_of_model("clades.split", "the verdict on dividing it", _text)
_of_model("clades.split_support", "the support of that verdict")
_of_model("clades.split_effect", "the effect size of that split")
_of_model("clades.stability", "how well it returns when its cells are drawn anew", since=3)
_of_model("clades.group_of_leaf", "each leaf's group, as `own_genes` numbers them", since=3)
_of_model("clades.of_leaf", "each leaf's narrowest clade, by position")
_of_model("clades.leaf_sizes", "each leaf's number of cells")
_of_model("clades.accession", "each clade's [lasting identifier](editing.md)", _text, since=3)
_of_model("clades.name", "after `edit`: the name that you gave it, or empty text", _text, since=3)
_of_model("clades.term", "likewise, its ontology term", _text, since=3)
_of_model("clades.colour", "likewise, the colour that it keeps", _text, since=3)
_of_model("clades.edit", "likewise, how you made or moved it", _text, since=3)
_of_model("clades.split_by", "likewise, `user` if you set its two parts", _text, since=3)
EDITS = _field("uns/{key}/edits", "after `edit`: each edit in order, as JSON text", since=3)
FOUND = _field(
    "uns/{key}/found", "after `edit`: the fields that it changed, as the run left them", since=3
)
GRAFT_SPLITS = _field(
    "uns/{key}/grafts/{n}", "if edit n is a graft: the clades of that branch", since=3
)
MARKERS = _field("uns/{key}/markers", "with expression: [each clade's markers](clades.md#markers)")
PROFILES = _field(
    "uns/{key}/profiles",
    "with expression: groups × genes of sums, which give the markers after an edit",
    encode=vars,
    since=3,
)
PROFILE_OF_LEAF = _field("uns/{key}/profile_of_leaf", "each leaf's group in those", since=3)
SAMPLE_QUALITY = _field(
    "uns/{key}/sample_quality", "from counts: [each sample's figures](quality.md)", since=3
)
QC_THRESHOLDS = _field(
    "uns/{key}/qc_thresholds", "with `--qc`: the limits of each kind of cell and sample", since=3
)
DOUBLET_CLADES = _field(
    "uns/{key}/doublet_clades",
    "the clades that are the sum of two others, with those two",
    since=3,
    of_clades=True,
)
MIXING = _field("uns/{key}/mixing", "with `--integrate`: [how batches mix](batches.md), by clade")
_of_model("centres", "each landmark's mean, among the points that were searched")
_of_model("transform.kind", "what the expression values were taken as", str)
_of_model("transform.depth", "the total that counts were normalised to", float)
_of_model("transform.genes", "the names of the genes used", _text)
_of_model("transform.columns", "their positions in the input")
_of_model("transform.means", "their mean log-normalised values, after any scaling")
_of_model("transform.weights", "what their log values are multiplied by", since=3)
_of_model("transform.ceilings", "where their log values are cut off, before that", since=3)
_of_model("transform.axes", "genes × principal components")
_of_model("totals.features", "the names of all that a cell's depth counted", _text, since=3)
_of_model("totals.shares", "their mean shares of that depth", since=3)
_of_model("totals.median", "the cells' total once normalised, without a logarithm", float, since=3)
_of_model("totals.are_equal", "whether all cells had that total", bool, since=3)
_of_model("totals.is_guess", "whether the base of the logarithm was unknown", bool, since=3)
_of_model(
    "own_genes",
    "the rules that divide groups in their own genes, end to end",
    GeneRules.from_arrays,
    encode=GeneRules.as_arrays,
    since=3,
)
_of_model(
    "correction",
    "with `--integrate`: the soft clusters, and each batch's shifts",
    Correction.from_arrays,
    encode=Correction.as_arrays,
)
_of_model("diffusion.rates", "how fast each mode decays")
_of_model("diffusion.vectors", "states × modes")
_of_model("diffusion.root_mass", "the root of each state's mass")
_of_model("diffusion.entry", "states × modes, for the start; missing in an exact run")
_of_model("diffusion.times", "the times of the coarse scales")
_of_model("diffusion.alpha", "how fast finer scales lose weight", float)
_of_model("diffusion.n_fine_scales", "the number of fine scales", int)
_of_model("diffusion.step", "sparse, nodes × states: where the diffusion starts", by_rows=True)
_of_model(
    "diffusion.neighborhood",
    "sparse, nodes × nodes: the first step, for the fine scales",
    by_rows=True,
)
_of_model("diffusion.leaf_step", "sparse: `step` for the leaves", sp.csr_matrix)
_of_model("diffusion.landmark_step", "sparse: `step` for the landmarks", sp.csr_matrix)
STAGES = _field(
    "uns/{key}/stages", "each stage's seconds and peak bytes, up to the writing of the output"
)
SCORES = _field("uns/{key}/scores", "if scored: [the table](scores.md)", of_clades=True)
REFERENCE = _field("uns/{key}/reference", "if scored: the part of the hierarchy above the cells")
ABUNDANCE = _field(
    "uns/{key}/abundance", "after `abundance`: [its table and design](abundance.md)", of_clades=True
)
DE = _field(
    "uns/{key}/de", "after `de`: [its tables and design](expression.md)", since=3, of_clades=True
)
TYPES = _field("uns/{key}/types", "after `ca.tl.type_tree`: the tree over your types")
MISPLACED = _field(
    "uns/{key}/misplaced", "after `score`: [misplaced types](scores.md#misplaced-types)"
)
AUDIT = _field("uns/{key}/audit", "after `audit`: [its lists](audit.md)", of_clades=True)
NAMES = _field(
    "uns/{key}/names", "after `name`, `audit` or `map`: [the clades' names](audit.md#names)"
)
MAPPING = _field(
    "uns/{key}/mapping", "after `map`: [counts, and the groups of unknown cells](mapping.md)"
)
QUERY_STEP = _field(
    "uns/{key}/queries/{n}/step", "after `map`: `step` for the cells whose tag is n, by their node"
)
QUERY_NEIGHBORHOOD = _field("uns/{key}/queries/{n}/neighborhood", "likewise, `neighborhood`")
QUERY_MAPPING = _field(
    "uns/{key}/queries/{n}/mapping", "likewise, `mapping`, so that it outlasts a join", since=3
)


def query_tags(dataset: Dataset, key: str) -> list[int]:
    """Of the queries whose cells' states the data hold."""
    table = QUERY_STEP.element(key, "").partition("//")[0]
    return sorted(int(name) for name in dataset.keys(table) if name.isdecimal())


def additions_of(key: str, values: dict[Field, Any], stale: Iterable[Field] = ()) -> Additions:
    additions = Additions(stale=[field.element(key) for field in stale])
    for field, value in values.items():
        getattr(additions, field.group)[field.name(key)] = field.encode(value)
    return additions


def top_elements(dataset: Dataset, key: str) -> list[str]:
    """What the data hold under the names that a run with this key owns."""
    found = [element for field in TABLE for element in field.found_in(dataset, key)]
    own = [f"uns/{key}"] if dataset.has(f"uns/{key}") else []
    return [*own, *(element for element in found if element.count("/") == 1)]


def markdown_table() -> str:
    def row(field: Field) -> str:
        group, *names = field.element("hdd", "<n>").split("/")
        return f"| `{group}" + "".join(f'["{name}"]' for name in names) + f"` | {field.content} |"

    current = (field for field in TABLE if field.until == FORMAT_VERSION)
    return "\n".join(["| field | content |", "|---|---|", *map(row, current)])
