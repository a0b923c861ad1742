import anndata
import pandas as pd
import pytest
import scanpy as sc
from anndata_support import quietly
from support import saved

from cellarbor import InputError

pytestmark = pytest.mark.xdist_group("mapping")
MARKERS = {
    "helper": ["G20", "g21", "G22"],
    "killer": ["G30", "G31", "absent"],
    "B cell": ["ENSG00040", "G51"],
    "NK": ["G80", "G81", "G82"],
}


def by_type(adata, names):
    return names.loc[
        list(
            adata.obs.groupby("type", observed=True)["hdd_clade"].first()[["T4", "T8", "B", "Mono"]]
        )
    ]


@pytest.mark.parametrize("is_slim", [False, True])
def test_a_table_of_markers_names_only_the_clades_that_it_fits(ca, atlas, is_slim, caplog):
    if is_slim:
        atlas.X = None
    names = ca.tl.name_clades(atlas, markers=MARKERS)
    found = by_type(atlas, names)
    assert list(found["name"][:3]) == ["helper", "killer", "B cell"]
    assert list(found["source"]) == ["marker table"] * 3 + ["own markers"]
    assert {int(gene[1:]) // 10 for gene in found["name"].iloc[3].split()} <= {6, 7}
    assert set(names.loc[found.index[0][:-1], "name"].split(" + ")) == {"helper", "killer"}
    assert "1 of the 11 marker genes are not in the data: absent" in caplog.text
    assert (atlas.obs["hdd_name"][atlas.obs["type"] == "B"] == "B cell").mean() > 0.98


def test_labels_come_before_the_table_and_the_command_keeps_both(cli, ca, atlas, tmp_path):
    atlas.obs["some"] = (
        atlas.obs["type"].cat.rename_categories({"B": "=B"}).where(atlas.obs["type"] == "B")
    )
    table, out = tmp_path / "markers.csv", tmp_path / "named.h5ad"
    table.write_text(
        "cell type,genes\n" + "".join(f'{k},"{", ".join(v)}"\n' for k, v in MARKERS.items())
    )
    cli(
        "name",
        saved(atlas, tmp_path / "tree.h5ad"),
        "--label",
        "some",
        "--markers",
        table,
        "-o",
        out,
    )
    found = by_type(anndata.read_h5ad(out), ca.get.clades(out))
    assert list(found["name_source"]) == ["marker table", "marker table", "label", "own markers"]
    cli("export", out, "-o", tmp_path / "clades.csv", "--what", "clades")
    assert "'=B" in set(pd.read_csv(tmp_path / "clades.csv")["name"])
    with pytest.raises(InputError, match="none of the marker genes, such as CD3E"):
        ca.tl.name_clades(atlas, markers={"T": ["CD3E"]})


def test_a_negative_marker_tells_two_types_apart(ca, atlas):
    t_cell = [f"G{n}" for n in (20, 21, 30, 31)]
    markers = {"helper": {"positive": t_cell, "negative": "G32"}, "killer": [*t_cell, "G22-"]}
    found = by_type(atlas, ca.tl.name_clades(atlas, markers=markers))
    assert list(found["name"][:2]) == ["helper", "killer"]


@pytest.mark.parametrize("form", ["table", "rankings"])
def test_scanpys_full_ranking_names_each_type(ca, atlas, form):
    logged = anndata.AnnData(atlas.X.astype(float), atlas.obs[["type"]], atlas.var)
    with quietly():
        sc.pp.log1p(logged)
        sc.tl.rank_genes_groups(logged, "type", method="t-test")
    markers = sc.get.rank_genes_groups_df(logged, None)
    if form == "rankings":
        markers = markers.groupby("group", observed=True)["names"].agg(list).to_dict()
    else:
        markers = markers.sample(frac=1, random_state=0)
    found = by_type(atlas, ca.tl.name_clades(atlas, markers=markers))
    assert [name.split(" or ")[0] for name in found["name"]] == ["T4", "T8", "B", "Mono"]


def test_our_own_export_gives_each_clade_its_own_name(cli, ca, atlas, tmp_path):
    path, table = saved(atlas, tmp_path / "tree.h5ad"), tmp_path / "markers.csv"
    cli("export", path, "-o", table, "--what", "markers")
    found = by_type(atlas, ca.tl.name_clades(atlas, markers=table))
    assert list(found["name"]) == list(found.index)


@pytest.mark.parametrize("is_named", [False, True])
def test_names_that_the_user_typed_are_kept(ca, atlas, is_named, caplog):
    if is_named:
        ca.tl.name_clades(atlas)
        ca.tl.name_clades(atlas, "type")
        assert "by_hand" not in caplog.text
    typed = atlas.obs["type"].astype(str).replace("B", "my B")
    atlas.obs["hdd_name"] = typed
    ca.tl.name_clades(atlas, "type")
    assert atlas.obs["hdd_name_by_hand"].equals(typed)
    assert 'kept as obs["hdd_name_by_hand"]' in caplog.text


def test_the_markers_of_a_subset_are_said_to_be_those_of_all_cells(ca, atlas, caplog):
    ca.get.markers(atlas[::-1])
    assert not caplog.text
    ca.get.markers(atlas[:100])
    assert f"100 of {atlas.n_obs:,} cells. Stored markers are those of all cells" in caplog.text
