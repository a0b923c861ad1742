"""An edge list is read as it is meant, or refused with the option that says what is meant."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from cellarbor import InputError
from cellarbor._io.edges.reading import read_edges, read_graph
from cellarbor._io.read_options import EdgeForm
from cellarbor.cli._options import reading_from

UNSAID = EdgeForm()
WEIGHTED = {"a b": 2, "b c": 0.5, "d d": 1}


def edges_in(folder, text, form=UNSAID):
    (folder / "g.txt").write_bytes(text.encode())
    names, weights = read_edges(folder / "g.txt", form)
    assert (weights != weights.T).nnz == 0
    return {" ".join(sorted([names[i], names[j]])): w for (i, j), w in weights.todok().items()}


def form_of(advice):
    flag, value = advice.split()
    unset = ("edge_columns", "edge_header", "separator", "decimal", "modality", "samples")
    return reading_from(dict.fromkeys(unset) | {flag[2:].replace("-", "_"): value}).edges


@pytest.mark.parametrize(
    "text",
    [
        "a b 2\nb c 0.5\nd d 1\n",
        "a b 2\nb c 0,5\nd d 1\n",
        "a b 2,0\nb c 0,5\nd d 1,0\n",
        "a, b, 2\nb, c, 5e-1\nd, d, 1\n",
        "a|b|2\nb|c|0.5\nd|d|1\n",
        "# made today\na\tb\t2\n\nc\tb\t0.5\nd\td\t1\nb\ta\t1\n",
        "\ufeffMy graph;;\r\nWeight;FROM;To\r\n2;a;b\r\n0,5;b;c\r\n1;d;d\r\n",
        "one,other,size\na,b,2\nb,c,.5\nd,d,1\n",
        ",u,v,w\n0,a,b,2\n1,b,c,.5\n2,d,d,1\n",
        ",0,1,2\n7,a,b,2\n3,b,c,.5\n5,d,d,1\n",
        "Unnamed: 0,source,target,size\n0,a,b,2\n1,b,c,.5\n2,d,d,1\n",
        '"x" "y" "z"\n"1" "a" "b" 2\n"2" "b" "c" 0.5\n"3" "d" "d" 1\n',
        "a b {'weight': 2}\nb c {'weight': np.float64(0.5)}\nd d {}\n",
        'a,b,"2,000"\nb,c,"0,500"\nd,d,"1,000"\n',
    ],
)
def test_edge_lists_as_users_save_them(tmp_path, text):
    assert edges_in(tmp_path, text) == WEIGHTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u v\nv x\n", {"u v": 1, "v x": 1}),
        ("u v 2\nx y 1\n", {"u v": 2, "x y": 1}),
        ("u v\n1 2\n2 3\n", {"1 2": 1, "2 3": 1}),
        ("x node1\nnode1 node2\nnode2 x\n", {"node1 x": 1, "node1 node2": 1, "node2 x": 1}),
        ("index,a,b\n4,5,6\n9,6,7\n", {"5 6": 1, "6 7": 1}),
        ("root 1\n1 2\n2 3\n", {"1 root": 1, "1 2": 1, "2 3": 1}),
        (",a,b\n0,5,6\n1,6,7\n2,7,5\n", {"5 6": 1, "6 7": 1, "5 7": 1}),
        ('a,b,"1,200"\nb,c,3.5\n', {"a b": 1200, "b c": 3.5}),
        ("a;b;1.200\nb;c;1.200,5\n", {"a b": 1200, "b c": 1200.5}),
        ("T cell,B cell\nB cell,NK\n", {"B cell T cell": 1, "B cell NK": 1}),
        ("sp|1 b\nb c\n", {"b sp|1": 1, "b c": 1}),
        ("0 1 0.5\n1 2 2\n2 3 1\n", {"0 1": 0.5, "1 2": 2, "2 3": 1}),
    ],
)
def test_what_the_rest_of_the_file_settles_is_not_asked(tmp_path, text, expected):
    assert edges_in(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("u v\na b\n", [{"u v": 1, "a b": 1}, {"a b": 1}]),
        ("0,1\na,b\n", [{"0 1": 1, "a b": 1}, {"a b": 1}]),
        ("start end\nend x\n", [{"end start": 1, "end x": 1}, {"end x": 1}]),
        ("% sizes\n3 3 2\n1 2 4\n2 3 5\n", [{"3 3": 2, "1 2": 4, "2 3": 5}, {"1 2": 4, "2 3": 5}]),
        ('a,b,"1,200"\nb,c,3\n', [{"a b": 1200, "b c": 3}, {"a b": 1.2, "b c": 3}]),
        ("0 5 6\n1 6 7\n2 7 8\n", [{"5 6": 1, "6 7": 1, "7 8": 1}, {"0 5": 6, "1 6": 7, "2 7": 8}]),
        ("from,to,distance\na,b,9\n", [{"a b": 1}, {"a b": 9}]),
        ("a|b c\nb c|d\n", [{"a b c": 1, "b c d": 1}, {"a|b c": 1, "b c|d": 1}]),
    ],
)
def test_each_way_out_of_a_doubt_gives_its_reading(tmp_path, text, readings):
    with pytest.raises(InputError) as refusal:
        edges_in(tmp_path, text)
    found = []
    for advice in re.findall(r"--[\w-]+ \w+(?:,\d)*", str(refusal.value)):
        form = form_of(advice)
        if "|" in text:  # in so short a list, the first row is in doubt too
            form = EdgeForm(separator=form.separator, header=False)
        found.append(edges_in(tmp_path, text, form))
    assert found == readings


def test_columns_are_named_by_heading_or_position(tmp_path):
    text = "p1 p2 text mining\n" + "a b 0 2\nb c 0 .5\nd d 0 1\n"
    with pytest.raises(InputError, match=r"cannot tell which of the 4 columns.*--edge-columns"):
        edges_in(tmp_path, text)
    for columns in ("p1,p2,mining", "1,2,4"):
        assert edges_in(tmp_path, text, form_of(f"--edge-columns {columns}")) == WEIGHTED


def test_a_size_line_above_unweighted_edges_can_only_be_skipped(tmp_path):
    assert edges_in(tmp_path, "%MatrixMarket\n3 3 2\n1 2\n2 3\n") == {"1 2": 1, "2 3": 1}


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market_keeps_its_nodes_without_edges(tmp_path, symmetry):
    graph = sp.csr_matrix(([2, 2, 0.5, 0.5], ([0, 1, 1, 3], [1, 0, 3, 1])), (5, 5))
    scipy.io.mmwrite(tmp_path / "g.mtx", graph, symmetry=symmetry)
    names, weights = read_edges(tmp_path / "g.mtx")
    assert names == [*"12345"]
    assert (weights != graph).nnz == 0


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(1, 10**5)), min_size=1),
    st.sampled_from([",", ";", "\t", " "]),
    st.sampled_from(".,"),
    st.sampled_from([["source", "target", "weight"], ["x", "y", "z"], False]),
    st.booleans(),
)
def test_whatever_pandas_writes_is_read_or_asked_about(
    tmp_path_factory, rows, sep, mark, header, index
):
    table = pd.DataFrame([(f"n{a}", f"n{b}", w / 8) for a, b, w in rows])
    text = table.to_csv(sep=sep, decimal=mark, header=header, index=index)
    expected = table.groupby([" ".join(sorted(pair)) for pair in table[[0, 1]].to_numpy()])[2].max()
    try:
        found = edges_in(tmp_path_factory.mktemp("edges"), text)
    except InputError as error:
        found = re.search("--decimal|--edge-columns", str(error)) and expected.to_dict()
    assert found == expected.to_dict()


def test_the_reading_is_told(tmp_path, caplog):
    caplog.set_level("INFO", "cellarbor")
    edges_in(tmp_path, ";from;to;n\n0;a;b;0,5\n")
    assert (
        "1 edges among 2 nodes: from line 2 (below a header), ends in column 2 (from) and "
        "column 3 (to), weights in column 4 (n), decimal commas"
    ) in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,weight\na,b,1\n\nb,c,-2\n", "line 4: the weight -2 is negative"),
        ("a b 1\nb c 2\nc d nan\n", "line 3: the weight 'nan' is not a number"),
        ("a b 1\nb c\n", "line 2: the weight '' is not a number"),
        ("a;b;0,5\nb;c;0.5\n", "line 2: .* with the decimal mark ','"),
        ("from,to\na,\n", "two nodes"),
        ("%%MatrixMarket matrix coordinate real general\n2 3 1\n1 1 1\n", "is no graph"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n", "not valid Matrix"),
    ],
)
def test_a_broken_list_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        edges_in(tmp_path, text)


def test_what_looks_like_a_slip_is_warned_of(tmp_path, caplog):
    (tmp_path / "g.txt").write_text("Mono NK\nNK MONO\n")
    (tmp_path / "n.csv").write_text("node,size\nNK,1\nTotal,1\n")
    read_graph(tmp_path / "g.txt", tmp_path / "n.csv")
    assert "'Mono' and 'MONO' are read as different nodes" in caplog.text
    assert "adds 1 nodes that have no edge, such as 'Total'" in caplog.text


def test_a_node_table_from_pandas_is_keyed_by_the_column_of_names(tmp_path):
    (tmp_path / "g.txt").write_text("10 11\n11 1\n")
    pd.DataFrame({"gene": [11, 10, 1], "kind": [*"xyz"]}).to_csv(tmp_path / "n.csv")
    graph = read_graph(tmp_path / "g.txt", tmp_path / "n.csv")
    assert graph.obs["kind"].to_dict() == {"1": "z", "10": "y", "11": "x"}
    assert np.array_equal(graph.obsp["edges"].toarray(), [[0, 0, 1], [0, 0, 1], [1, 1, 0]])
