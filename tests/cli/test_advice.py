"""Each piece of advice in a refusal of input leads to a run that is accepted.

The doubts about edge lists are followed in tests/io/test_edge_lists.py, and the R lines in
tests/test_in_r.py.
"""

import json
import re
import shutil

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from anndata_support import quietly, read, write
from support import cells

from cellarbor import InputError, read_hierarchy
from cellarbor._fit.embedding.kinds import settle_kind
from cellarbor._fit.embedding.survey import open_source
from cellarbor._io.opening import open_dataset
from cellarbor._model.config import Config
from cellarbor._tasks import run as run_task


@pytest.fixture
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = cells(40, n_genes=12, non_zeros=8)
    write(adata, tmp_path / "a.h5ad")
    return adata


@pytest.fixture
def run(cli, counts, monkeypatch):
    """The command with all its checks, but without the work."""

    def stop(job):
        raise InputError("accepted")

    def run(line, code=0):
        printed = cli("run", *line.split(), code=1)
        assert printed.endswith("error: accepted\n") == (code == 0), printed
        return printed

    monkeypatch.setattr(run_task, "execute", stop)
    return run


def save(adata, name, tmp_path):
    with quietly():
        return write(adata, tmp_path / name)


@pytest.mark.parametrize(
    ("line", "advice", "followed"),
    [
        ("a.h5ad -o taken.h5ad", "give --overwrite", "--overwrite"),
        ("a.h5ad -o o.h5ad --report taken.h5ad", "give --overwrite", "--overwrite"),
        ("a.h5ad -o taken.csv", "must end in .h5ad or .zarr", "-o o.zarr"),
        ("a.h5ad -o a.h5ad", "choose another path", "-o o.h5ad"),
        ("a.h5ad -o mine.zarr", "choose another path", "-o o.zarr"),
        ("a.h5ad -o busy.h5ad", "name a --workdir", "--workdir w"),
        ("a.h5ad -o o.h5ad --rep X_pca --key pca", "choose another --key", "--key tree"),
        ("a.h5ad -o o.h5ad --rep pca", "there are X_pca", "--rep X_pca"),
        ("a.h5ad -o o.h5ad --within level_1=x", "the values are T1", "--within level_1=T1"),
        ("a.h5ad -o o.h5ad --hierarchy types.nwk", "with --label", "--label level_1"),
        ("bare.h5ad -o o.h5ad", "--rep (there are: X_pca)", "--rep X_pca"),
        ("bare.h5ad -o o.h5ad", "a layer with --layer", "--layer counts"),
        ("g.csv -o o.h5ad", "--edge-header yes", "--edge-header yes"),
    ],
)
def test_the_option_that_a_refusal_names_settles_it(run, counts, tmp_path, line, advice, followed):
    for name in ("taken.h5ad", "taken.csv", "mine.zarr/notes", "cellarbor-work-busy.h5ad/notes"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "types.nwk").write_text("(T1,T2);")
    (tmp_path / "g.csv").write_text("u,v\n" + "".join(f"n{i},n{i + 1}\n" for i in range(12)))
    if "bare" in line:
        counts.layers["counts"], counts.X = counts.X, None
        save(counts, "bare.h5ad", tmp_path)
    assert advice in run(line, code=1)
    run(f"{line} {followed}")


def test_a_key_that_would_replace_the_users_embedding(run, counts, tmp_path):
    counts.obsm["X_scVI"], counts.uns["scVI"] = np.ones((40, 3)), {"epochs": 400}
    save(counts, "a.h5ad", tmp_path)
    assert "which no cellarbor run wrote" in run("a.h5ad -o o.h5ad --key scVI", code=1)
    run("a.h5ad -o o.h5ad --key scVI_tree")


def test_a_folder_of_h5ad_files(run):
    assert "as in ./*.h5ad" in run(". -o o.h5ad", code=1)
    run("./a.h5ad -o o.h5ad")


def test_a_zipped_h5ad_file(run, tmp_path):
    shutil.make_archive("packed", "zip", base_dir="a.h5ad")
    assert "unzip it" in run("packed.zip -o o.h5ad", code=1)
    shutil.unpack_archive("packed.zip", "unpacked")
    run("unpacked/a.h5ad -o o.h5ad")


def test_every_file_with_repeated_genes_is_named_at_once(run, counts, tmp_path):
    files = {"b.h5ad": counts.copy(), "c.h5ad": counts[:, ::-1].copy()}
    for name, adata in files.items():
        adata.var_names = [name.replace("g11", "g1") for name in adata.var_names]
        save(adata, name, tmp_path)
    printed = run("a.h5ad b.h5ad c.h5ad -o o.h5ad", code=1)
    assert "var_names_make_unique()" in printed
    for name in re.findall(r"(\S+) has 'g1' twice", printed):
        files[name].var_names_make_unique()
        save(files[name], name, tmp_path)
    run("a.h5ad b.h5ad c.h5ad -o o.h5ad")


def test_the_memory_that_a_refusal_asks_for_is_enough(run, tmp_path):
    (tmp_path / "c.yaml").write_text("cores: 2\nmemory: 500MB")
    setting = re.search("`(memory: .*?)`", run("a.h5ad -o o.h5ad --cluster c.yaml", code=1))[1]
    (tmp_path / "c.yaml").write_text(f"cores: 2\n{setting}")
    run("a.h5ad -o o.h5ad --cluster c.yaml")


@pytest.mark.parametrize("kind", ["normalised", "log", "scaled"])
def test_files_of_different_kinds_are_refused_by_name(context, counts, tmp_path, caplog, kind):
    values = counts.X.toarray()
    normalised = values / values.sum(axis=1, keepdims=True) * 1e4
    other = {"normalised": normalised, "log": np.log1p(normalised), "scaled": values - 0.5}[kind]
    counts.layers["counts"] = counts.X
    paths = [save(counts, "a.h5ad", tmp_path), save(counts[:0].copy(), "none.h5ad", tmp_path)]
    counts.X = sp.csr_matrix(other)
    dataset = open_dataset([*paths, save(counts, "b.h5ad", tmp_path)])
    with pytest.raises(InputError, match=rf"counts in \S*a.h5ad; {kind} in \S*b.h5ad") as refusal:
        open_source(context, dataset, Config())
    assert "--layer" in str(refusal.value)
    assert open_source(context, dataset, Config(layer="counts")).survey.all_integers
    asked = re.search(r"--kind (\w+)", str(refusal.value))[1]
    assert (
        settle_kind(open_source(context, dataset, Config(kind=asked)).survey, asked, "X") == asked
    )
    assert re.search(r"in every file, though it looks like .*b\.h5ad", caplog.text)


@pytest.mark.parametrize(("value", "asked"), [(-1, "counts"), (100, "log")])
def test_the_kind_that_a_refusal_names_fits(context, counts, tmp_path, value, asked):
    counts.X.data[0] = value
    found = open_source(context, open_dataset([save(counts, "a.h5ad", tmp_path)]), Config()).survey
    with pytest.raises(InputError) as refusal:
        settle_kind(found, asked, "X")
    advised = re.search(r"--kind (\w+)", str(refusal.value))[1]
    assert settle_kind(found, advised, "X") == advised != asked


def test_a_run_on_the_joined_outputs_of_two_runs(ca, finished):
    other = finished[:100].copy()
    ca.tl.hdd(other, use_rep="X_pca", n_landmarks=8)
    with quietly():
        joined = anndata.concat([finished[100:200], other], uns_merge="first")
    with pytest.raises(InputError, match="run cellarbor on the joined data"):
        ca.get.distances(joined, [0, 1])
    ca.tl.hdd(joined, use_rep="X_pca", n_landmarks=8)
    assert ca.get.distances(joined, [0, 199])[0, 1] > 0


def test_values_that_are_not_finite_or_too_large(context, counts, tmp_path):
    def source(first_value):
        counts.X.data[0] = first_value
        return open_source(context, open_dataset([save(counts, "a.h5ad", tmp_path)]), Config())

    for value, advice, followed in (np.nan, "impute", 1), (1e20, "rescale", 1e10):
        with pytest.raises(InputError, match=advice):
            source(value)
        source(followed)
    assert read(tmp_path / "a.h5ad").X.max() == 1e10


@pytest.mark.parametrize(
    ("text", "advice", "followed"),
    [
        ("x,y\nR,A\nR,B\n", "Name the levels", {"columns": ["x", "y"]}),
        ("R,A\nR,B\n", "give positions, such as 1,2", {"columns": ["1", "2"]}),
        ("x,y\nA,R\nB,R\n", "--hierarchy-format parents", {"columns": "xy", "format": "parents"}),
        ("A,R\nB,R\n", "--hierarchy-format parents", {"columns": "12", "format": "parents"}),
        ("one,two\nR|A,R|x\nR|B,R|y\n", "choose one", {"columns": ["one"]}),
        ("R|A,R|x\nR|B,R|y\n", "choose one", {"columns": ["1"]}),
        ("child,parent\nA,R,x\nB,R\n", "quotation marks", 'child,parent\nA,"R,x"\nB,R\n'),
        ("level_1,level_2\nR,A\n,B\n", "fill each row", "level_1,level_2\nR,A\nR,B\n"),
        ("(A:1,B);", "give all or none", "(A,B);"),
        ("(A,B)R (x);", "quote names", "(A,B)'R (x)';"),
        (json.dumps({"R": ["A", "B"]}), "table of child and parent", "child,parent\nA,R\nB,R\n"),
    ],
)
def test_advice_on_a_hierarchy(tmp_path, text, advice, followed):
    (path := tmp_path / "h.txt").write_text(text)
    with pytest.raises(InputError, match=advice):
        read_hierarchy(path)
    if isinstance(followed, str):
        path.write_text(followed)
    options = {} if isinstance(followed, str) else followed | {"columns": [*followed["columns"]]}
    assert read_hierarchy(path, **options).leaves == ["A", "B"]
