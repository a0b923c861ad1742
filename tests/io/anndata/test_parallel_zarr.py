"""A zarr output whose arrays the workers write."""

import shutil

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from support import QUICK, cells, saved

from cellarbor._errors import CellarborError
from cellarbor._io.anndata import parallel_zarr, writing


@pytest.fixture
def written(monkeypatch):
    """Makes chunks small, and lists those that workers write."""
    monkeypatch.setattr(writing, "_BYTES_IN_A_ZARR_CHUNK", 12_000)
    monkeypatch.setattr(parallel_zarr, "ENTRIES_IN_A_CHUNK", 2500)
    chunks, write = [], parallel_zarr.ParallelWriter._write

    def listing(self, *arguments):
        on_workers = self.map
        self.map = lambda label, f, tasks: (chunks.extend(tasks), on_workers(label, f, tasks))
        try:
            return write(self, *arguments)
        finally:
            self.map = on_workers

    monkeypatch.setattr(parallel_zarr.ParallelWriter, "_write", listing)
    return chunks


def atlas():
    adata = cells(300, n_genes=40)
    adata.X = sp.csr_matrix(adata.X.multiply(np.arange(300)[:, None] % 50 > 4))
    adata.layers["zeros"] = np.zeros(adata.shape, np.float32)
    return adata


def large_arrays(path):
    adata = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
    found = [adata.X, adata.layers["zeros"], adata.obsp["hdd_knn"], *adata.obsm.values()]
    found.append(adata.uns["hdd"]["diffusion"]["neighborhood"])
    found = [values.toarray() if sp.issparse(values) else values for values in found]
    return sorted((values.shape, str(values.dtype), values.tobytes()) for values in found)


@pytest.mark.parametrize("form", ["zipped", "two files"])
def test_it_equals_the_h5ad_output(cli, written, tmp_path, form):
    adata = atlas()
    if form == "zipped":
        cli("run", saved(adata, tmp_path / "in.h5ad"), "-o", tmp_path / "in.zarr", *QUICK)
        sources = [shutil.make_archive(tmp_path / "in.zarr", "zip", tmp_path, "in.zarr")]
    else:
        sources = [saved(adata[n : n + 150].copy(), tmp_path / f"{n}.h5ad") for n in (0, 150)]
    written.clear()
    for name in ("out.h5ad", "out.zarr"):
        cli("run", *sources, "-o", tmp_path / name, *QUICK)
    assert len(written) > 10
    assert large_arrays(tmp_path / "out.zarr") == large_arrays(tmp_path / "out.h5ad")
    assert (anndata.read_zarr(tmp_path / "out.zarr").X != adata.X).nnz == 0


def test_it_goes_on_from_its_chunks_unless_the_input_changed(cli, written, monkeypatch, tmp_path):
    adata, output = atlas(), tmp_path / "out.zarr"
    source = saved(adata, tmp_path / "in.h5ad")
    words = ["run", source, "-o", output, "--workdir", tmp_path / "work", *QUICK]

    def stop(self):
        raise CellarborError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(parallel_zarr.ParallelWriter, "finish", stop)
        cli(*words, code=1)
        adata.layers["zeros"] += 1
        saved(adata, source)
        cli(*words, code=1)
    assert not output.exists()
    (written[-1][0][0] / "0").unlink()
    written.clear()
    cli(*words)
    assert len(written) == 1
    assert (anndata.read_zarr(output).layers["zeros"] == 1).all()
