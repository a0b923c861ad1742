"""AnnData files, h5ad and zarr, read and written in blocks."""
