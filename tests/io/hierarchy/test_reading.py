import json

import newick
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import squareform

from cellarbor import Hierarchy, InputError, read_hierarchy
from cellarbor._io.hierarchy.matching import match_labels
from cellarbor._io.hierarchy.newick import to_newick
from cellarbor._io.hierarchy.reading import FORMATS
from cellarbor._model.config import Config

AWKWARD = ["CD4/CD8", "γδ T", "B, naive", "<b>", "=1+1", "it's (a) $x$_1"]
EDGES = [
    ("T", "Immune"),
    ("CD4/CD8", "T"),
    ("γδ T", "T"),
    ("B, naive", "Immune"),
    ("Immune", "all"),
    ("Stroma", "all"),
]
CLEAN = "child,parent\n" + "".join(f'"{child}","{parent}"\n' for child, parent in EDGES)


def nested(name, describe):
    children = [nested(child, describe) for child, parent in EDGES if parent == name]
    return describe(name, children) | ({"children": children} if children else {})


FORMS = {
    "swapped.csv": "\ufeffMy cell types;\r\n;\r\nPARENT ; Child\r\n"
    + "".join(f" {p} ;{c}\r\n;\r\n" for c, p in EDGES),
    "tabs.txt": "Exported today\n\nChild\tParent\n"
    + "".join(f"{c}\t{p}\n" for c, p in EDGES)
    + "all\tNA\n",
    "levels.csv": "Level 1;Level 2;Level 3;colour\nImmune;T;CD4/CD8;red\nImmune;T;γδ T;red\n"
    'Immune;"B, naive";;red\nStroma;1_Stroma;1_Stroma;red\n',
    "paths.csv": "My report\n# made today\n"
    'path\nImmune|T|CD4/CD8\nImmune|T|γδ T\n"Immune|B, naive"\nStroma\n',
    "bare.txt": "Stroma\nImmune > T > CD4/CD8\nImmune > T > γδ T\nImmune > B, naive\n",
    "tree.nwk": "((('CD4/CD8','γδ T')T,'B, naive')Immune,Stroma)all;",
    "spaces.nwk": '(((CD4/CD8, γδ T )T,\n "B, naive") Immune [a note], Stroma)all',
    "tree.json": json.dumps([nested("all", lambda name, _: {"name": name})]),
    "terms.obo": "format-version: 1.2\nontology: x\n\n[Term]\nid: all\n"
    + "".join(
        f"\n[Term]\nid: X:{c[0]}\nname: {c}\nis_a: {'all' if p == 'all' else 'X:' + p[0]}\n"
        for c, p in EDGES
    ),
}


def written(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


def shape(hierarchy):
    leaves = sorted(hierarchy.leaves)
    return leaves, hierarchy.distances(match_labels(hierarchy, leaves)[0]).tolist()


@pytest.mark.parametrize("name", [*FORMS, "book.xlsx"])
def test_every_form_reads_as_the_clean_file(tmp_path, name):
    if name in FORMS:
        written(tmp_path, name, FORMS[name])
    else:
        book = openpyxl.Workbook()
        for row in [["Cell types"], [], ["Child", "Parent"], *EDGES]:
            book.active.append(row)
        book.save(tmp_path / name)
    expected = shape(read_hierarchy(written(tmp_path, "clean.csv", CLEAN)))
    assert expected[1][0] == [0, 3, 3, 3]
    assert shape(read_hierarchy(tmp_path / name)) == expected


def test_every_form_gives_the_same_scores(ca, finished, tmp_path):
    finished.obs["label"] = np.array(["CD4/CD8", "γδ T", "B, naive", "Stroma"])[
        finished.obs["level_2"].cat.codes
    ]
    adata, files = finished[:150].copy(), [written(tmp_path, *form) for form in FORMS.items()]
    del adata.uns["hdd"]
    tables = [ca.tl.score(adata, hierarchy=file, label="label", use_rep="X_pca") for file in files]
    for table in tables[1:]:
        weighted = ~table["score"].str.endswith("_balanced")
        np.testing.assert_allclose(
            table["value"][weighted], tables[0]["value"][weighted], atol=1e-12
        )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "child,parent\nA,B\nB,C\nC,A\n", "cycle: .*'A'"),
        ("a.csv", "child,parent\nA,B\nA,C\n", "line 3: 'A' has two parents, 'B' and 'C'"),
        ("a.csv", "label,parent,height\nA,NA,1\nB,A,2\n", "negative length"),
        ("a.csv", "one,two\nA|B,A|B\nA|C,A|D\n", "'one' and 'two'.*--hierarchy-columns"),
        ("a.csv", "x,y\nA,B\nA,C\n", "cannot tell which columns"),
        ("a.csv", "", "empty"),
        ("a.nwk", "((A,B);", "not valid Newick"),
        ("a.nwk", "(A:1,B);", "some branches only"),
        ("a.nwk", "(" * 100_000 + "A" + ")" * 100_000 + ";", "limit is 2,000"),
        (
            "a.csv",
            "child,parent\n" + "".join(f"n{i + 1},n{i}\n" for i in range(3000)),
            "limit is 2,000",
        ),
        ("a.json", '{"Immune": ["T|x", "B|y"]}', "not a tree of nodes"),
        ("a.txt", '{"name": "all",\n"children": [}', "line 2: not valid JSON"),
        ("a.json", '{"children": [{"height": 0}]}', "leaf with no 'label'"),
        ("a.json", '{"children": [' * 100_000, "limit is 2,000"),
        ("a.obo", "hello", "OBO|no .Term"),
    ],
    ids=lambda value: value[:12],
)
def test_a_broken_hierarchy_is_refused_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_hierarchy(written(tmp_path, name, text))


def test_the_allen_institutes_dendrogram_is_read_with_its_heights_and_ids(tmp_path):
    def allen(name, children):
        height = {"all": 1, "Immune": 0.5, "T": 0.25}.get(name, 0)
        record = {"label": f"CS{name[0]}", "cell_set_accession": f"CS{name[0]}", "height": height}
        kind = "node_attributes" if children else "leaf_attributes"
        return {kind: [record | {"cell_set_preferred_alias": name, "original_label": "a|b"}]}

    found = read_hierarchy(written(tmp_path, "dend.json", json.dumps(nested("all", allen))))
    leaves, distances = shape(found)
    assert leaves == ["B, naive", "CD4/CD8", "Stroma", "γδ T"]
    assert distances[1] == [1, 0, 2, 0.5]
    assert found.names[match_labels(found, ["CSγ"])[0][0]] == "γδ T"


def test_bare_newick_names_keep_their_spaces_and_apostrophes(tmp_path):
    text = "((Peyer's M cell:1, Kupffer's cell :2)gut and liver: 1, 'it''s':1, NK {a=b}:1);"
    found = read_hierarchy(written(tmp_path, "a.nwk", text))
    assert found.names[1:] == [
        "gut and liver",
        "Peyer's M cell",
        "Kupffer's cell",
        "it's",
        "NK {a=b}",
    ]
    assert found.distances([2, 3])[0, 1] == 3


def test_a_deep_tree_within_the_limit_reads(tmp_path):
    text = "(" * 1900 + "A" + "".join(f",n{i})" for i in range(1900)) + ";"
    assert len(read_hierarchy(written(tmp_path, "deep.nwk", text)).leaves) == 1901


def test_siblings_that_differ_only_in_case_are_warned_of(tmp_path, caplog):
    read_hierarchy(written(tmp_path, "a.csv", "level_1,level_2\nImmune,T\nimmune,B\n"))
    assert "'Immune' and 'immune'" in caplog.text


def test_heights_give_branch_lengths(tmp_path):
    text = "label;parent;height\nr;NA;1,5\nn;r;0,5\nA;n;0\nB;n;0\nC;r;0\n"
    assert shape(read_hierarchy(written(tmp_path, "a.csv", text)))[1][0] == [0, 1, 3]


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 9)), min_size=1, max_size=30))
def test_tree_distances_are_shortest_paths(edges):
    parents = [{}, *({pick % (node + 1): length} for node, (pick, length) in enumerate(edges))]
    weights = np.zeros((len(parents),) * 2)
    for node, above in enumerate(parents):
        weights[node, list(above)] = list(above.values())
    found = Hierarchy(["x"] * len(parents), parents).distances(range(len(parents)))
    np.testing.assert_array_equal(found, shortest_path(weights, directed=False))


def test_labels_match_by_id_spelling_or_path():
    hierarchy = Hierarchy(
        ["T cell", "Other", "Myeloid", "Other"], [{}, {0: 1}, {}, {2: 1}], [["CL:84"], [], [], []]
    )
    nodes, unmatched = match_labels(
        hierarchy, ["CL_84", "t_cell", "Myeloid|Other", "Other", "Myloid"]
    )
    assert [hierarchy.path(n)[1:] for n in nodes[:3]] == [
        ["T cell"],
        ["T cell"],
        ["Myeloid", "Other"],
    ]
    assert unmatched["Other"].startswith("ambiguous")
    assert unmatched["Myloid"].startswith("nearest: Myeloid")


def test_newick_is_read_back_by_another_library(tmp_path):
    tree = linkage(np.random.default_rng(0).random((6, 2)), "average")
    text = to_newick(tree, AWKWARD, support=np.ones(5))
    clades = {
        frozenset(leaf.unquoted_name for leaf in node.get_leaves())
        for node in newick.loads(text)[0].walk()
    }
    heights = squareform(cophenet(tree))
    names = np.char.replace(AWKWARD, "'", "’")
    assert clades == {frozenset(names[row <= h]) for row in heights for h in row}
    ours = read_hierarchy(written(tmp_path, "a.nwk", text))
    np.testing.assert_allclose(
        ours.distances(match_labels(ours, AWKWARD)[0]), 2 * heights, atol=1e-6
    )


def test_newick_names_inner_nodes_and_keeps_every_digit():
    tree = np.array([[0, 1, 1 / 3, 2], [2, 3, 1, 3]])
    text = to_newick(tree, ["a", "b", "c"], [0.5, 1], inner_names=["T cells", ""])
    assert text == f"(c:1.0,(a:{1 / 3},b:{1 / 3})'T cells':{1 - 1 / 3})1.00;\n"


@pytest.mark.parametrize(
    ("name", "n_leaves", "leaf"),
    [
        ("hlca_levels.csv", 61, "Basal resting"),
        ("allen_tree_Mouse_ALM-VISp_2018.csv", 133, "PVM Mrc1"),
        ("c_elegans_tree_nodead.nwk", 558, "ABALAAAALAL"),
    ],
)
def test_published_hierarchies(public_data, name, n_leaves, leaf):
    leaves = read_hierarchy(public_data / "hierarchies" / name).leaves
    assert len(set(leaves)) == len(leaves) == n_leaves
    assert leaf in leaves


def test_the_commands_offer_every_format():
    assert [Config(hierarchy_format=name).hierarchy_format for name in FORMATS] == list(FORMATS)
