"""Streaming a simulated atlas into an AnnData file."""

from pathlib import Path

import numpy as np
import pandas as pd

from cellarbor._io.anndata.new_file import new_anndata
from cellarbor._io.anndata.writing import (
    add_columns,
    begin_table,
    mapping_at,
    write_rows,
    write_small,
)
from cellarbor._io.blocks import row_blocks
from cellarbor._simulation.atlas import SimulatedAtlas, cell_names

EMBEDDING_KEY = "X_pca"
_NARROW_ROWS_AT_ONCE = 2**17


def write_atlas(atlas: SimulatedAtlas, path: Path) -> None:
    """With genes, X holds counts; without, obsm["X_pca"] holds the embedding."""
    n, blocks = atlas.n_cells, row_blocks(atlas.n_cells, _NARROW_ROWS_AT_ONCE)
    with new_anndata(path) as root:
        obs = begin_table(root, "obs", n, (np.array(cell_names(rows), object) for rows in blocks))
        types = np.concatenate([atlas.types(rows) for rows in blocks])
        add_columns(obs, ((name, c.array.take(types)) for name, c in atlas.tree.labels.items()))
        genes = pd.Index([f"gene_{number}" for number in range(atlas.n_genes)], dtype=object)
        write_small(root, "var", pd.DataFrame(index=genes))
        if atlas.n_genes:
            write_rows(root, "X", (n, atlas.n_genes), map(atlas.counts, atlas.blocks()))
        else:
            shape = (n, atlas.n_dimensions)
            write_rows(mapping_at(root, "obsm"), EMBEDDING_KEY, shape, map(atlas.embedding, blocks))
