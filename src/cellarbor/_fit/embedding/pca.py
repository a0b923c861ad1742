"""PCA: the principal axes of the chosen genes, and every cell's place along them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.moments import gene_moments, summed_moments
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.shuffle import reduced
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Components, DepthCovariate, Expression
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import Block, Matrix, Readers, canonical, readers, with_labels
from cellarbor._model.batches import MOST_CORRECTED_BATCHES, Batches
from cellarbor._model.sizes import Sizes, Work
from cellarbor._model.transform import Normalisation, Transform
from cellarbor._numerics.batches.evidence import gene_means_differ
from cellarbor._numerics.batches.thresholds import CENTRED_SHARE
from cellarbor._numerics.counting import sizes_of
from cellarbor._numerics.preprocessing import depth
from cellarbor._numerics.preprocessing.expression_rows import times
from cellarbor._numerics.preprocessing.pca import Scatter, pooled, principal_axes

logger = logging.getLogger("cellarbor")

_ROWS_IN_A_DENSE_BLOCK = 5120
_FEWEST_CELLS_FOR_A_MEAN = 20


def _memory_of_batch_means(size: Sizes) -> int:
    is_needed = size.is_expression and bool(size.config.integrate)
    batches = min(MOST_CORRECTED_BATCHES, size.cells // _FEWEST_CELLS_FOR_A_MEAN)
    return (size.reading_bytes + 48 * batches * size.genes) * is_needed


def _memory_of_axes(size: Sizes) -> int:
    dense = 8 * size.genes * (4 * size.genes + min(size.cells, _ROWS_IN_A_DENSE_BLOCK))
    return (size.reading_bytes + dense) * size.is_expression


BATCH_MEANS = Step(
    "batch means", 3, _memory_of_batch_means, time=lambda size: Work(0, 30 * size.billion_values)
)
AXES = Step(
    "axes",
    3,
    _memory_of_axes,
    "a lower --n-genes",
    time=lambda size: Work(
        2 * (size.genes / 2000) ** 3,
        24 * size.billion_values + 31 * size.millions * (size.genes / 2000) ** 2,
    ),
)
PCA = Step(
    "pca",
    3,
    lambda size: (size.reading_bytes + 24 * size.block * size.width) * size.is_expression,
    time=lambda size: Work(0, 35 * size.billion_values),
)


@dataclass(frozen=True)
class _Centring:
    key: str
    batch: np.ndarray
    offsets: RowArray
    """Batches × genes. Over the cells they average zero."""


def _centre_batches(
    context: Context, matrix: Matrix, logged: Normalisation, inputs: dict, batches: Batches
) -> _Centring | None:
    """What is taken from each batch, if the batches differ."""
    batch = batches.pooled(_FEWEST_CELLS_FOR_A_MEAN, len(batches))
    counts = sizes_of(batch)

    def build(stage: Stage) -> dict:
        assert logged.columns is not None
        sums, squares = summed_moments(
            gene_moments(stage, matrix, logged, len(logged.columns), batch)
        )
        means = sums.sum(axis=0) / counts.sum()
        stage.put("offsets", CENTRED_SHARE * (sums / counts[:, None] - means), block_rows=256)
        return {"differ": gene_means_differ(counts, sums, squares.sum(axis=0))}

    stage = context.stage(BATCH_MEANS, inputs | {"batches": array_key(batch)}, build)
    return _Centring(stage.key, batch, stage.rows("offsets")) if stage.summary["differ"] else None


def _scatter(
    pieces: Readers, batch: np.ndarray, logged: Normalisation, offsets: RowArray | None
) -> Arrays:
    """Of the cells with a batch. Less their batch's offsets, they are no longer sparse."""

    def scatters() -> Iterator[Scatter]:
        for piece, own in with_labels(pieces, batch):
            sparse, own = logged(piece)[own >= 0], own[own >= 0]
            for rows in row_blocks(len(own), _ROWS_IN_A_DENSE_BLOCK):
                if offsets:
                    values = sparse[rows].toarray()
                    values -= offsets.read(own[rows])
                    yield Scatter.of(values)
                else:
                    yield Scatter.of_sparse(sparse[rows])

    assert logged.columns is not None
    return _packed(pooled(scatters(), len(logged.columns)))


def _packed(found: Scatter) -> Arrays:
    return {"count": np.array(found.count), "mean": found.mean, "upper": found.upper.astype("f")}


def _pooled(scatters: Parts, files: range, n_genes: int) -> Scatter:
    parts = map(scatters.read, files)
    return pooled((Scatter(int(p["count"]), p["mean"], p["upper"]) for p in parts), n_genes)


def _joined(scatters: Parts, files: range, n_genes: int) -> Arrays:
    return _packed(_pooled(scatters, files, n_genes))


def _axes(scatters: Parts, n_genes: int, n_pcs: int) -> Arrays:
    whole = _pooled(scatters, range(len(scatters)), n_genes)
    return {"means": whole.mean, "axes": principal_axes(whole, n_pcs)}


def _projected(block: Block, logged: Normalisation, means: np.ndarray, axes: np.ndarray) -> Arrays:
    # A sparse product treats each row alone, so identical cells stay identical to the last bit.
    values, scaling = replace(logged, scaling=None)(block := canonical(block)), logged.scaling
    found = {"pca": times(scaling(values) if scaling else values, axes) - means @ axes}
    if logged.kind != "scaled":  # in which molecules cannot be seen any more
        log_depth, molecule = depth.log_depth(replace(logged, columns=None).linear(block))
        weighted = axes * scaling.weights[:, None] if scaling else axes
        found["drift"] = np.column_stack(
            [log_depth, times(depth.drift(values, molecule), weighted)]
        )
    return found


def _project(rows: slice, pieces: Readers, logged: Normalisation, fitted: Parts) -> Arrays:
    means, axes = fitted.read(0, ["means", "axes"]).values()
    found = [_projected(read(), logged, means, axes) for read in pieces]
    return {name: np.vstack([piece[name] for piece in found]) for name in found[0]}


def principal_components(
    context: Context,
    expression: Expression,
    logged: Normalisation,
    n_wanted: int,
    batches: Batches | None = None,
) -> Components:
    """Only the kept cells shape the axes; all are projected.

    With `batches`, the axes follow what varies within them. The cells are projected as they are.
    """
    matrix, keep = expression.source.matrix, expression.keep
    genes, scaling = logged.columns, vars(logged.scaling) if logged.scaling else {}
    assert genes is not None
    inputs = expression.inputs | {k: array_key(v) for k, v in ({"genes": genes} | scaling).items()}
    n_pcs = min(n_wanted, len(genes), int(keep.sum()) - 1)
    if n_pcs < n_wanted:
        logger.info("the data allow only %d principal components", n_pcs)
    centring = _centre_batches(context, matrix, logged, inputs, batches) if batches else None

    def fit(stage: Stage) -> dict:
        batch, offsets = (
            (centring.batch, centring.offsets) if centring else (keep.astype("b") - 1, None)
        )
        blocks = (rows for rows in row_blocks(len(keep)) if keep[rows].any())
        tasks = [(readers(matrix, rows), batch[rows], logged, offsets) for rows in blocks]
        scatters = stage.compute_parts("covariances", _scatter, tasks)
        stage.drop_when_committed("covariances")
        scatters = reduced(stage, scatters, _joined, len(genes))
        stage.compute_parts("principal axes", _axes, [(scatters, len(genes), n_pcs)])
        return {}

    def project(stage: Stage) -> dict:
        widths = {"pca": n_pcs} | ({} if logged.kind == "scaled" else {"drift": 1 + n_pcs})
        layouts = {name: RowLayout((len(keep), n), np.float32) for name, n in widths.items()}
        shared = logged, fitted.parts("principal axes")
        stage.fill(
            "projecting", _project, layouts, *shared, per_block=lambda r: (readers(matrix, r),)
        )
        return {}

    fitted = context.stage(
        AXES, inputs | {"centring": centring and centring.key, "n_pcs": n_pcs}, fit
    )
    projected = context.stage(PCA, {"axes": fitted.key}, project)
    names = expression.var.index[genes].to_numpy(object)
    transform = Transform(
        logged.kind, logged.depth, names, genes, **fitted.parts("principal axes").read(0), **scaling
    )
    drift = None
    if logged.kind != "scaled":
        drift = DepthCovariate(
            projected.key, projected.rows("drift"), depth.lone_genes(transform.axes)
        )
    return Components(projected.key, projected.rows("pca"), transform, drift)
