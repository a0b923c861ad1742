import pytest

from cellarbor import InputError
from cellarbor._io.tables.marker_genes import read_marker_genes

KNOWN = {"cd4", "il7r", "ms4a1", "cd79a"}
PAIRS = [("CD4 T", "CD4"), ("CD4 T", "IL7R"), ("B", "MS4A1"), ("B", "CD79A")]


def rows(header, form):
    lines = (form.format(n=n, t=name, g=gene) for n, (name, gene) in enumerate(PAIRS, 1))
    return "\n".join([header, *lines, ""])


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
    "CellMarker": rows(
        "species,cell_type,cell_name,marker,Symbol", "Human,Normal cell,{t},a{g},{g}"
    ),
    "PanglaoDB": rows(
        "official gene symbol\tcell type\tnicknames\tgene type\tcanonical marker",
        "{g}\t{t}\tCD4\tprotein-coding\tno",
    ),
    "presto": rows("feature,group,avgExpr,logFC,auc", "{g},{t},1,2,0.9") + "CD4,B,0,-1,0.2\n",
    "plain fold changes": rows("Pop;Sym;Fold change", "{t};{g};2,5") + "B;CD4;0,4\n",
    "names beside numbered clusters": rows("cluster,annotation,gene", "{n},{t},{g}"),
    "under any heading": "cluster,our name,genes\n0,CD4 T,CD4 IL7R\n1,B,MS4A1 CD79A\n",
    "dashes for nothing": rows("type,gene,note", "{t},{g},-"),
    "write.table": rows("p_val\tavg_log2FC\tcluster\tgene", "{g}\t0\t2\t{t}\t{g}"),
    "with its spaces": rows('"type" "gene"', '"{n}" "{t}" "{g}"'),
    "of a column a type": '"CD4 T" "B"\n"1" "CD4" "MS4A1"\n"2" "IL7R" "CD79A"\n',
    "scanpy's wide table": ",CD4 T_n,CD4 T_s,B_n,B_s\n0,CD4,9.1,MS4A1,8\n1,IL7R,7,CD79A,6.5\n",
    "numbered columns": "Cell type,Marker 1,Marker 2\nCD4 T,CD4+,IL7R\nB,MS4A1,CD79A\n",
    "typed": "CD4 T: CD4, IL7R\nB: MS4A1, CD79A\n",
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
        (",p_val,avg_log2FC\nCD4,0,2\nIL7R,0,1\n", "does not show which are the types"),
        ("type,gene,logFC\nB,CD4,(2.5)\nB,MS4A1,1\n", "line 2: .* is not a plain number"),
        ("B,CD4,-2.5\nB,MS4A1,2.5\n", "any column of numbers"),
        (
            rows("group,label,gene", "{t},x{n},{g}"),
            "'label' .* or 'group' .* heading it 'cell type'",
        ),
    ],
)
def test_a_table_that_cannot_be_read_says_why(text, message, tmp_path):
    (path := tmp_path / "markers.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_marker_genes(path, KNOWN)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "cell type,positive markers,negative markers\nT,CD4,MS4A1\nB,MS4A1,\n"),
        (
            "m.csv",
            "tissueType,cellName,geneSymbolmore1,geneSymbolmore2\nx,T,CD4,MS4A1\nx,B,MS4A1,\n",
        ),
        ("m.csv", "Name,Up,Down\nT,CD4,MS4A1\nB,MS4A1,\n"),
        ("m.csv", "cluster,gene,type\nT,CD4,pos\nT,MS4A1,neg\nB,MS4A1,pos\n"),
        ("m.csv", "cell type,gene,weight\nT,CD4,1\nT,MS4A1,-1\nB,MS4A1,0.5\n"),
        ("m.csv", "type,markers\nT,CD4+ MS4A1−\nB,MS4A1+\n"),
        ("m.json", '{"T": {"positive": ["CD4"], "negative": ["MS4A1"]}, "B": ["MS4A1"]}'),
    ],
)
def test_negative_markers_stay_negative(name, text, tmp_path):
    (path := tmp_path / name).write_text(text, encoding="utf-8")
    assert read_marker_genes(path, KNOWN) == {"T": ["CD4", "MS4A1-"], "B": ["MS4A1"]}


def test_a_long_table_keeps_the_genes_that_are_both_sure_and_strong(tmp_path):
    kinds = {
        "slight": (0.1, 99, 0),
        "rare": (20, 2, 0.01),
        "chance": (30, 50, 0.5),
        "good": (3, 20, 0),
    }
    lines = [f"T,{kind}{n},{c},{s},{p}" for kind, (c, s, p) in kinds.items() for n in range(20)]
    path = tmp_path / "markers.csv"
    path.write_text("\n".join(["group,names,logfoldchanges,scores,pvals_adj", *lines]))
    known = {line.split(",")[1] for line in lines}
    assert read_marker_genes(path, known) == {"T": [f"good{n}" for n in range(20)]}
