"""A graph typed as an edge list, read into an AnnData with one observation for each node."""

import io
import logging
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import blamed
from cellarbor._io.edges.cells import read_cells
from cellarbor._io.edges.columns import choose_columns, describe
from cellarbor._io.edges.weights import decimal_mark, read_weights
from cellarbor._io.formats.folders import is_count_matrix
from cellarbor._io.look_alikes import warn_of_look_alikes
from cellarbor._io.read_options import EdgeForm
from cellarbor._io.tables.labels import read_labels
from cellarbor._io.tables.sheets import WORKBOOK_SUFFIXES
from cellarbor._io.tables.table import Table
from cellarbor._io.text import read_text

logger = logging.getLogger("cellarbor")

GRAPH_KEY = "edges"
MOST_DECLARED_NODES = 20_000_000
_SUFFIXES = (".edges", ".edgelist", ".csv", ".tsv", ".txt", ".xlsx", ".ncol", ".tab", ".mtx")
_UNSAID = EdgeForm()


def is_edge_list(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not is_count_matrix(path)


def read_edges(path: Path, form: EdgeForm = _UNSAID) -> tuple[list[str], sp.csr_matrix]:
    """The nodes' names and the symmetric weights. Of repeated edges, the heaviest counts."""
    is_text = path.suffix.lower() not in WORKBOOK_SUFFIXES
    if is_text and (text := read_text(path).lstrip()).lower().startswith("%%matrixmarket"):
        return _read_matrix_market(path, text)
    table = read_cells(path, form)
    source, target, *weighted = choose_columns(table, form.columns)
    nodes: dict[str, int] = {}
    ends = []
    for row, cells in enumerate(table.rows):
        if not (cells[source] and cells[target]):
            raise InputError(f"{table.where(row)}: an edge needs two nodes")
        ends.append([nodes.setdefault(cells[end], len(nodes)) for end in (source, target)])
    weights, how = [1.0] * len(ends), "no weights"
    if weighted:
        mark = form.decimal or decimal_mark(table, weighted[0])
        weights = read_weights(table, weighted[0], mark)
        how = f"weights in {describe(table, weighted[0])}" + ", decimal commas" * (mark == ",")
    _tell(table, len(nodes), source, target, how)
    warn_of_look_alikes(path, nodes)
    ordered = sorted(nodes, key=int) if all(map(str.isdecimal, nodes)) else list(nodes)
    place = np.argsort([nodes[name] for name in ordered])
    return ordered, _symmetric(place[np.array(ends)], np.array(weights), len(nodes))


def _tell(table: Table, n_nodes: int, source: int, target: int, weights: str) -> None:
    skipped = ["a title"] * bool(table.title) + ["a header"] * bool(table.header)
    logger.info(
        "%s is read as %s edges among %s nodes: from line %d (%s), ends in %s and %s, %s",
        *(table.path, f"{len(table.rows):,}", f"{n_nodes:,}", table.lines[0]),
        f"below {' and '.join(skipped)}" if skipped else "no header",
        *(describe(table, source), describe(table, target), weights),
    )


def _symmetric(ends: np.ndarray, weights: np.ndarray, n_nodes: int) -> sp.csr_matrix:
    heaviest = pd.Series(weights, dtype=float).groupby([ends.min(axis=1), ends.max(axis=1)]).max()
    pairs = tuple(heaviest.index.get_level_values(level) for level in (0, 1))
    upper = sp.csr_matrix((heaviest.to_numpy(), pairs), (n_nodes, n_nodes))
    return upper.maximum(upper.T).tocsr()


def _read_matrix_market(path: Path, text: str) -> tuple[list[str], sp.csr_matrix]:
    content = text.encode()
    with blamed(f"{path} is not valid Matrix Market"):
        n_rows, n_columns, n_entries, form, *_ = scipy.io.mminfo(io.BytesIO(content))
        if n_rows != n_columns:
            raise InputError(
                f"{path} is {n_rows:,} × {n_columns:,}, so it is no graph; if it holds counts, "
                "name it matrix.mtx, with barcodes.tsv and features.tsv beside it"
            )
        if n_rows > MOST_DECLARED_NODES or n_entries > len(content):
            raise ValueError(f"it declares {n_rows:,} nodes and {n_entries:,} edges")
        graph = sp.coo_matrix(scipy.io.mmread(io.BytesIO(content), spmatrix=False))
    if graph.dtype.kind == "c" or not (np.isfinite(graph.data) & (graph.data >= 0)).all():
        raise InputError(f"{path} has a weight that is negative or not a number")
    logger.info("%s is read as a Matrix Market graph (%s) of nodes 1 to %d", path, form, n_rows)
    names = list(map(str, range(1, n_rows + 1)))
    return names, _symmetric(np.column_stack(graph.coords), graph.data, n_rows)


def read_graph(
    path: Path, node_table: Path | None = None, form: EdgeForm = _UNSAID
) -> anndata.AnnData:
    """`node_table` adds obs columns. Nodes that only it names have no edges."""
    names, weights = read_edges(path, form)
    obs = pd.DataFrame(index=pd.Index(names, dtype=object))
    if node_table:
        labels = read_labels(node_table, obs.index, f"nodes in {path}")
        alone = labels.index.difference(obs.index, sort=False)
        if len(alone):
            message = "%s adds %d nodes that have no edge, such as %r"
            logger.warning(message, node_table, len(alone), alone[0])
        obs = labels.reindex(obs.index.append(alone)).astype("category")
        weights.resize((len(obs), len(obs)))
    return anndata.AnnData(obs=obs, obsp={GRAPH_KEY: weights})
