"""A limit on the size of files stands for the disk, in a process of its own."""

import os
import subprocess
import sys

import anndata
import h5py
import numpy as np
import pytest
from anndata_support import assert_same, passed_through, read, write
from support import saved

from cellarbor._io.anndata import writing

COMMANDS = [
    "name ../tree.h5ad --label level_1 -o out.h5ad",
    "name ../tree.h5ad --label level_1 -o out.zarr",
    "abundance ../tree.h5ad --sample sample --condition half -o out.h5ad",
    "abundance ../tree.h5ad --sample sample --condition half --plot out.pdf",
    "export ../tree.h5ad --what markers -o out.csv",
    "simulate -n 2000 -o out.h5ad",
]
SCRIPT = """
import os, resource, sys
from cellarbor.cli.main import main

for command in sys.argv[1:]:
    for limit in (400, 150_000) if command.endswith((".h5ad", ".zarr")) else (400,):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        print(main(command.split()), os.listdir())
"""


def test_every_command_says_so_and_leaves_nothing(finished, tmp_path):
    finished.obs["sample"], finished.obs["half"] = np.arange(600) // 50, np.arange(600) < 300
    finished.uns["large"] = np.random.default_rng(0).random(500_000)
    saved(finished, tmp_path / "tree.h5ad")
    (folder := tmp_path / "out").mkdir()
    done = subprocess.run(
        [sys.executable, "-B", "-c", SCRIPT, *COMMANDS],  # -B, or Python would keep cut bytecode
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == ["1 []"] * 10, done.stderr
    assert done.stderr.count("error: the disk is full") == 10
    assert "Traceback" not in done.stderr
    assert not os.listdir(folder)  # noqa: PTH208


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_large_array_is_copied_in_parts_as_it_is_stored(tmp_path, monkeypatch, compression):
    monkeypatch.setattr(writing, "_BYTES_IN_A_ZARR_CHUNK", 4096)
    adata = anndata.AnnData(np.random.default_rng(0).poisson(1.0, (300, 70)))
    path = write(adata, tmp_path / "in.h5ad", compression=compression)
    assert_same(passed_through([path], tmp_path / "out.h5ad"), read(path))
    with h5py.File(tmp_path / "out.h5ad") as file:
        assert file["X"].compression == compression
