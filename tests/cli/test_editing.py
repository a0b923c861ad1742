import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from support import saved

from cellarbor import get, read_hierarchy

FIXTURES = Path(__file__).parents[1] / "fixtures"
EDITS = """\
# reviewed
- Merge: [{0}, {1}]
  name: "=odd, 'one'"
  term: CL:0000084
- split: {2}
  why: a trial
- rename:
    {2}: broad
    {2}1: 12
"""


@pytest.fixture
def files(finished, tmp_path):
    tips = get.clades(finished).query("is_narrowest").index
    (edits := tmp_path / "edits.yaml").write_text(EDITS.format(tips[0], tips[-1], tips[1]))
    return saved(finished, tmp_path / "tree.h5ad"), edits


def test_edits_are_made_exported_made_again_and_undone(cli, ca, files, tmp_path):
    (tree, edits), curated = files, tmp_path / "curated.zarr"
    assert "=odd, 'one'" in cli("edit", tree, edits, "-o", curated)
    cli("export", curated, "-o", tmp_path / "again.yaml", "--what", "edits")
    cli("edit", tree, tmp_path / "again.yaml", "-o", tmp_path / "again.h5ad")
    pd.testing.assert_frame_equal(get.clades(tmp_path / "again.h5ad"), get.clades(curated))
    assert get.edits(curated)[1]["why"] == "a trial"
    cli("edit", curated, "--undo", "all", "-o", tmp_path / "undone.h5ad")
    pd.testing.assert_frame_equal(get.clades(tmp_path / "undone.h5ad"), get.clades(tree))
    printed = cli("compare", tree, curated, "-o", tmp_path / "c.csv", "--plot", tmp_path / "c.svg")
    assert "1 split, 2 merged, 0 new, 0 gone" in printed
    assert list(pd.read_csv(tmp_path / "c.csv")["change"]).count("split") == 2
    assert (tmp_path / "c.svg").stat().st_size > 1000


def test_a_taxonomy_reads_back_and_its_levels_nest(cli, ca, files, tmp_path):
    adata = ca.tl.apply_edits(anndata.read_h5ad(files[0]), files[1], copy=True)
    curated, clades = saved(adata, tmp_path / "curated.h5ad"), get.clades(adata)
    cli("export", curated, "-o", tmp_path / "taxonomy.csv", "--what", "taxonomy")
    found = read_hierarchy(tmp_path / "taxonomy.csv")
    assert [ids[0] for ids in found.ids] == list(clades["accession"])
    assert [[*above] for above in found.parents[1:]] == [
        [clades.index.get_loc(parent)] for parent in clades["parent"][1:]
    ]
    assert "CL:0000084" in found.ids[found.names.index("=odd, 'one'")]
    cli("export", curated, "-o", tmp_path / "release.h5ad", "--what", "levels")
    levels = anndata.read_h5ad(tmp_path / "release.h5ad").obs.filter(like="hdd_level_")
    assert levels.shape[1] == clades.index.str.len().max() - 1
    for depth, column in enumerate(levels, start=1):
        groups = adata.obs["hdd_clade"].astype(str).str[: depth + 1]
        assert list(pd.factorize(levels[column])[0]) == list(pd.factorize(groups)[0])
    named = get.levels(adata, named=True)
    assert list(named.columns) == ["hdd_level_1", "hdd_level_2"]
    assert set(named["hdd_level_1"][named["hdd_level_2"] == "12"]) == {"broad"}
    assert set(get.taxonomy(adata, named=True)["level"]) == {0, 1, 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must be a list of edits"),
        ("- merge: [C1\n", "line 2"),
        ("- drop: C2\n- drop: C2\n", "edit 2 (drop): 'C2' is no clade any more"),
        ("- rename: {C1: {colour: #ff0000\n}}", "needs quotes"),
        ("- merge: [C1, C2]\n  nmae: x", "did you mean 'name'"),
    ],
)
def test_a_bad_file_of_edits_writes_nothing(cli, files, tmp_path, text, message):
    files[1].write_text(text)
    assert message in cli("edit", *files, "-o", tmp_path / "out.h5ad", code=1)
    assert sorted(tmp_path.iterdir()) == sorted(files)


def test_no_input_is_overwritten(cli, files, tmp_path):
    old = shutil.copy(files[0], tmp_path / "old.h5ad")
    cli("edit", *files, "-o", files[0], "--overwrite", code=1)
    cli("run", files[0], "--inherit", old, "-o", old, "--overwrite", code=1)
    assert not get.edits(files[0])


@pytest.mark.parametrize("name", ["v1/output.h5ad", "v2/atlas.h5ad", "v2/slim.zarr"])
def test_released_outputs_are_edited_and_compared(cli, ca, tmp_path, name):
    source, output = FIXTURES / name, tmp_path / "edited.h5ad"
    if name.endswith(".zarr"):
        shutil.unpack_archive(f"{source}.zip", source := tmp_path / "slim.zarr")
    edits = "[{merge: C2, name: two}, {merge: C1}, {split: C1}, {move: two, to: C11}]"
    is_tip = name.startswith("v2") and get.clades(source)["is_narrowest"]["C2"]
    edits = edits.replace("merge: C2, name: two", "rename: {C2: two}") if is_tip else edits
    (tmp_path / "edits.yaml").write_text(edits)
    cli("edit", source, tmp_path / "edits.yaml", "-o", output)
    clades = get.clades(output)
    assert clades["is_narrowest"].sum() == 3
    assert set(clades["split"][~clades["is_narrowest"]]) <= {"distinct", "graded", "unsupported"}
    np.testing.assert_array_equal(get.distances(output, range(8)), get.distances(source, range(8)))
    table = ca.tl.compare(source, output)
    assert table.query("new_name == 'two'")["old"].str.startswith("C2").all()
    assert {"new", "gone"}.isdisjoint(table["change"])
    if name == "v1/output.h5ad":  # it was scored, and has no disk
        cli("report", output, "-o", tmp_path / "report.html")
        assert "made 4 edits" in (tmp_path / "report.html").read_text(encoding="utf-8")
