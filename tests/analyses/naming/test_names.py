import anndata
import pandas as pd
import pytest
from support import saved

from cellarbor import InputError
from cellarbor._io.tables.marker_genes import read_marker_genes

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


KNOWN = {"cd4", "il7r", "ms4a1", "cd79a"}
LAYOUTS = {
    "long": "cell_type,gene\nCD4 T,CD4\nCD4 T,IL7R\nB,MS4A1\nB,CD79A\n",
    "merged cells": "My markers\n\nType;Gene;Note\nCD4 T;CD4;weak\n;IL7R;\nB;MS4A1;\n;CD79A;\n",
    "lists": 'Cell type,Markers\nCD4 T,"CD4, IL7R"\nB,MS4A1; CD79A\n',
    "lists without quotes": "cell type,markers\nCD4 T,CD4,IL7R\nB,MS4A1,CD79A\n",
    "no header": "CD4 T\tCD4\tIL7R\nB\tMS4A1\tCD79A\n",
    "other headings": "Population,Up\nCD4 T,CD4 IL7R\nB,MS4A1 CD79A\n",
    "genes first": "CD4,CD4 T\nIL7R,CD4 T\nMS4A1,B\nCD79A,B\n",
    "a column a type": "CD4 T,B\nCD4,MS4A1\nIL7R,CD79A\n",
    "the same from R": '"","CD4 T","B"\n"1","CD4","MS4A1"\n"2","IL7R","CD79A"\n"3",NA,NA\n',
    "Seurat": ",avg_log2FC,cluster,gene\na,2,CD4 T,CD4\nb,1,CD4 T,IL7R\n"
    "c,-3,B,CD4\nd,2,B,MS4A1\ne,2,B,CD79A\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_usual_layout_gives_the_same_markers(layout, tmp_path):
    (path := tmp_path / "markers.csv").write_text(LAYOUTS[layout])
    assert read_marker_genes(path, KNOWN) == {"CD4 T": ["CD4", "IL7R"], "B": ["MS4A1", "CD79A"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CD4,MS4A1\nIL7R,CD79A\n", "does not show which are the types"),
        ("gene\nCD4\nMS4A1\n", "does not show which are the types"),
        ("a,b\nc,d\n", "names no gene of the data"),
        ("type,gene,note\n,CD4,x\nB,MS4A1,y\n", "line 2: these genes have no type"),
        ("type,gene\n", "lists no genes"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(text, message, tmp_path):
    (path := tmp_path / "markers.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_marker_genes(path, KNOWN)
