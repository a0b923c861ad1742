"""Writes the fixtures of a new format version, once, when that version is released."""

import inspect
import json
import pkgutil
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import click
import numpy as np
import scipy.sparse as sp
from dirty_samples import dirty
from support import cells, subtyped_counts

import cellarbor as ca
from cellarbor._model.fields import FORMAT_VERSION
from cellarbor.cli.main import cellarbor as commands
from cellarbor.cli.main import main

SETTINGS = ["--n-genes", "30", "--n-pcs", "8", "--n-landmarks", "12", "--n-neighbors", "5"]
LEVELS = ["level_1", "level_2"]
OUTPUTS = ["atlas.h5ad", "slim.zarr", "exact.h5ad", "mapped.h5ad"]
OUTPUTS += ["edited.h5ad", "clean.h5ad", "dirty.h5ad", "subtypes.h5ad"]
_MODULES = ["", ".tl", ".pl", ".get", ".exact", ".geometry", ".kernels", ".learn"]


def parameters(found):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(found).parameters.values()
    ]


def flags(command):
    found = commands.get_command(click.Context(commands), command)
    return sorted(flag for p in found.params for flag in p.opts)


def readings(source):
    """What a user reads out of an output."""
    tables = {"clades": ca.get.clades(source).reset_index(), "markers": ca.get.markers(source)}
    return {
        "distances": ca.get.distances(source, range(8)).round(7).tolist(),
        "newick": ca.get.newick(source, clades=True),
        "cells of C2": np.flatnonzero(ca.get.cells(source, "C2")).tolist(),
        **{
            name: table.groupby("clade").head(2).to_csv(index=False)
            for name, table in tables.items()
        },
    }


def _surface():
    names = {}
    for module in (f"cellarbor{name}" for name in (*_MODULES, ".learn.zero_shot")):
        for name in pkgutil.resolve_name(module).__all__:
            found = pkgutil.resolve_name(f"{module}:{name}")
            is_error = inspect.isclass(found) and issubclass(found, Exception)
            names[f"{module}.{name}"] = (
                parameters(found) if callable(found) and not is_error else []
            )
    listed = commands.list_commands(click.Context(commands))
    return {"names": names, "commands": {name: flags(name) for name in listed}}


def _command(line, *more):
    assert main([*line.split(), *more]) == 0


def _inputs():
    """Each sample has its own bias in each gene. The query has a type that the atlas lacks."""
    adata = cells(700, n_genes=60, non_zeros=30, separation=4, children=(2, 2))
    del adata.obsm["X_pca"]
    adata[:120].copy().write_h5ad("few.h5ad")
    number = np.arange(adata.n_obs) % 8
    rng, counts = np.random.default_rng(0), adata.X
    bias = rng.choice([0.4, 1], (8, adata.n_vars))[number]
    counts.data[:] = rng.binomial(counts.data.astype(int), bias[counts.nonzero()])
    counts.eliminate_zeros()
    adata.obs["sample"] = [f"s{n}" for n in number]
    adata.obs["condition"] = np.where(number < 4, "control", "treated")
    is_new = (adata.obs["level_2"] == adata.obs["level_2"].iloc[0]).to_numpy()
    adata[:500][~is_new[:500]].copy().write_h5ad("counts.h5ad")
    query = adata[500:].copy()
    query.obs["sample"] = "later"
    query.write_h5ad("query.h5ad")
    dirty(doublets=0.25, dying=0.1, empty=0.1).write_h5ad("droplets.h5ad")
    adata = subtyped_counts(1300)
    adata.X = sp.csr_matrix(adata.X)
    adata[:1200].copy().write_h5ad("subtyped.h5ad")
    adata[1200:].copy().write_h5ad("later.h5ad", compression="gzip")


def _outputs():
    _command("run counts.h5ad -o slim.zarr --integrate sample --slim --workdir work", *SETTINGS)
    _command("run counts.h5ad -o run.h5ad --integrate sample --cuts 4 --workdir work", *SETTINGS)
    _command("run few.h5ad -o exact.h5ad --method exact --slim", *SETTINGS)
    atlas = anndata.read_h5ad("run.h5ad")
    ca.tl.score(atlas, LEVELS, sample_size=100)
    ca.tl.neighbors(atlas, n_neighbors=5)
    ca.tl.type_tree(atlas, LEVELS, n_replicates=10)
    ca.tl.audit(atlas, "level_2", levels=LEVELS)
    ca.tl.abundance(atlas, sample="sample", condition="condition")
    ca.tl.de(atlas, sample="sample", condition="condition")
    ca.tl.classify(atlas, "level_2", max_train=60, save_model="model.npz")
    atlas.write_h5ad("atlas.h5ad")
    _command("map query.h5ad --onto atlas.h5ad -o mapped.h5ad --label level_2 --slim")
    few = "--slim", "--n-pcs", "10", "--n-landmarks", "24", "--n-neighbors", "5"
    _command("run droplets.h5ad -o clean.h5ad --qc", *few)
    _command("run droplets.h5ad -o dirty.h5ad", *few)
    _command("run subtyped.h5ad -o subtypes.h5ad --n-genes 100", *few, "--n-pcs", "3")


def _edited():
    adata = anndata.read_h5ad("run.h5ad")
    ca.tl.merge_clades(adata, ["C1"], name="first", term="CL:0000084")
    ca.tl.hdd(adata, within="first", key_added="fine", n_genes=30, n_pcs=8, n_landmarks=12)
    ca.tl.graft_clade(adata, branch_key="fine")
    ca.tl.split_clade(adata, "C2", by="condition")
    ca.tl.rename_clades(adata, {"C2": {"name": "second", "colour": "teal"}})
    adata.write_h5ad("grafted.h5ad")
    _command("export grafted.h5ad -o edited.h5ad --what levels")


def _one_entry_a_line(content):
    def table(entries):
        return ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())

    return "{\n" + ",\n".join(f' "{k}": {{\n{table(v)}\n }}' for k, v in content.items()) + "\n}\n"


def _keep_in(folder):
    found = {"readings": {name: readings(name) for name in OUTPUTS}, "surface": _surface()}
    folder.mkdir()
    for name, content in found.items():
        (folder / f"{name}.json").write_text(_one_entry_a_line(content), encoding="utf-8")
    for name in "counts.h5ad", "query.h5ad", "later.h5ad", "model.npz", *OUTPUTS:
        if name.endswith(".zarr"):
            shutil.make_archive(folder / name, "zip", name)
        else:
            shutil.copy(name, folder)
    Path("work/cellarbor-run.json").unlink()  # it names this machine
    shutil.make_archive(folder / "work", "zip", "work")


if __name__ == "__main__":
    folder = Path(__file__).resolve().parent / "fixtures" / f"v{FORMAT_VERSION}"
    if folder.exists():
        raise SystemExit(f"format {FORMAT_VERSION} is frozen: {folder} exists")
    with TemporaryDirectory() as scratch, chdir(scratch):
        _inputs()
        _outputs()
        _edited()
        _keep_in(folder)
