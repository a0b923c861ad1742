import logging

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage

from cellarbor import InputError, get
from cellarbor._analyses.editing.cells import Cells
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result
from cellarbor._numerics.disk.fan import fan_out, to_polar


def by_cell(adata, column="accession"):
    return adata.obs["hdd_clade"].astype(object).map(get.clades(adata)[column])


def tips(adata):
    return get.clades(adata).query("is_narrowest")


def of_type(adata, name):
    return by_cell(adata)[adata.obs["type"] == name].mode()[0]


def row(adata, clade):
    table = get.clades(adata).reset_index()
    [found] = table[(table[["accession", "name"]] == clade).any(axis=1)].itertuples()
    return found


def assert_same_tree(first, second):
    pd.testing.assert_frame_equal(get.clades(first), get.clades(second), atol=1e-5)
    assert get.newick(first) == get.newick(second)
    assert get.edits(first) == get.edits(second)
    for column in "hdd_clade", "hdd_leaf", "hdd_cut_8":
        assert list(map(str, first.obs[column])) == list(map(str, second.obs[column]))


def assert_whole(adata, is_dropped):
    table, linkage = get.clades(adata), adata.uns["hdd"]["linkage"]
    narrowest = table[table["is_narrowest"]]
    assert (sum(get.cells(adata, clade) for clade in narrowest.index) == ~is_dropped).all()
    assert adata.obs["hdd_clade"].value_counts().to_dict() == narrowest["n_cells"].to_dict()
    below = table.groupby("parent")["n_cells"]
    assert below.sum().to_dict() == table["n_cells"][~table["is_narrowest"]].to_dict()
    assert (below.first() >= below.last()).all()
    assert table["accession"].is_unique
    assert is_valid_linkage(linkage)
    assert is_monotonic(linkage)
    leaves = adata.obs["hdd_leaf"][~is_dropped]
    assert list(np.bincount(leaves)) == list(adata.uns["hdd"]["clades"]["leaf_sizes"])
    disk = adata.obsm["X_hdd_disk"]
    assert (np.isnan(disk).any(axis=1) == is_dropped).all()
    if len(table) > 1:
        patches = fan_out(table.index.get_indexer(table["parent"]), table["n_cells"].to_numpy())
        wedge = patches.angles[table.index.get_indexer(adata.obs["hdd_clade"][~is_dropped])]
        angle = to_polar(disk[~is_dropped])[0]
        assert ((wedge[:, 0] <= angle) & (angle <= wedge[:, 1])).all()


_ACTIONS = ["merge", "split", "split by", "move", "rename", "drop"]
_STEPS = st.tuples(st.sampled_from(_ACTIONS), st.integers(0, 99), st.integers(0, 99))


@settings(
    max_examples=5,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(_STEPS, min_size=3, max_size=6))
def test_any_edits_leave_a_whole_tree_that_can_be_stored_replayed_and_undone(
    ca, atlas, tmp_path, steps
):
    atlas.obs["third"] = np.arange(atlas.n_obs) % 3
    adata, is_dropped, held = atlas.copy(), np.zeros(atlas.n_obs, bool), {}
    for action, *picks in steps:
        table = get.clades(adata)
        first, second = (table.index[-1 - pick % len(table)] for pick in picks)
        own, before = get.cells(adata, first), adata.copy()
        edit = {"split by": {"split": first, "by": "third"}, "merge": {"merge": [first, second]}}
        edit |= {"move": {"move": first, "to": second}, "rename": {"rename": {first: "a/b"}}}
        try:
            ca.tl.apply_edits(adata, [edit.get(action, {action: first})])
        except InputError:
            assert_same_tree(adata, before)
            continue
        is_dropped |= own & (action == "drop")
        assert_whole(adata, is_dropped)
        for accession in get.clades(adata)["accession"]:
            now = get.cells(adata, accession)
            then, held[accession] = held.get(accession, now), now
            assert (now & then).sum() >= 0.75 * (now | then).sum()
    adata.write_h5ad(tmp_path / "edited.h5ad")
    assert_same_tree(anndata.read_h5ad(tmp_path / "edited.h5ad"), adata)
    if edits := get.edits(tmp_path / "edited.h5ad"):
        assert_same_tree(ca.tl.apply_edits(atlas, edits, copy=True), adata)
        assert_same_tree(ca.tl.undo_edits(adata, copy=True), atlas)


def test_sisters_merge_into_their_parent_and_the_best_proposal_parts_them_again(ca, atlas):
    t4, t8, before = of_type(atlas, "T4"), of_type(atlas, "T8"), by_cell(atlas)
    parent = get.clades(atlas)["accession"][row(atlas, t4).parent]
    ca.tl.merge_clades(atlas, [t4, t8], name="T")
    assert (row(atlas, "T").accession, row(atlas, "T").edit) == (parent, "merged by user")
    ca.tl.split_clade(atlas, "T")
    assert (row(atlas, "T").split, row(atlas, "T").split_by) == ("distinct", "user")
    assert (pd.crosstab(before, by_cell(atlas)) > 0).sum().max() == 1


def test_strangers_merge_and_their_markers_come_without_the_counts(ca, atlas):
    b, t4, mono = (of_type(atlas, name) for name in ("B", "T4", "Mono"))
    counts, retired = atlas.X.toarray(), set(get.clades(atlas)["accession"])
    del atlas.X
    ca.tl.merge_clades(atlas, [b, t4], name="odd")
    own = get.cells(atlas, "odd")
    assert (own == atlas.obs["type"].isin(["B", "T4"])).all()
    assert row(atlas, "odd").accession not in retired
    assert of_type(atlas, "Mono") == mono
    totals = counts.sum(axis=1, keepdims=True)
    logs = pd.DataFrame(np.log1p(counts / totals * np.median(totals)), columns=atlas.var_names)
    inside, outside = logs[own].mean(), logs[~own].mean()
    expected = ((inside - outside) ** 3 / (inside + outside) ** 2).nlargest(25)
    markers = get.markers(atlas, "odd")
    assert list(markers["gene"]) == list(expected.index)
    np.testing.assert_allclose(markers["score"], expected, rtol=1e-3)
    np.testing.assert_allclose(markers["share"], (logs[own] > 0).mean()[expected.index], rtol=1e-5)


def test_cells_map_to_their_merged_clade_and_dropped_ones_to_none(ca, atlas, query):
    ca.tl.merge_clades(atlas, [of_type(atlas, "B"), of_type(atlas, "T4")], name="odd")
    ca.tl.drop_clades(atlas, of_type(atlas, "Mono"))
    ca.tl.map(query, atlas)
    assert (query.obs["hdd_name"][query.obs["type"].isin(["B", "T4"])] == "odd").mean() >= 0.95
    assert query.obs["hdd_unknown"][query.obs["type"] == "Mono"].notna().mean() >= 0.9
    assert row(query, "odd").accession == row(atlas, "odd").accession
    with pytest.raises(InputError, match="holds mapped cells"):
        ca.tl.drop_clades(query, "odd")


@pytest.mark.parametrize("by", [None, "half"])
def test_a_forced_split_of_one_population_is_unsupported_and_the_users(ca, atlas, by):
    atlas.obs["half"] = np.where(np.arange(atlas.n_obs) % 2, "odd", "even")
    b, untouched = of_type(atlas, "B"), get.markers(atlas, of_type(atlas, "Mono"))
    ca.tl.split_clade(atlas, b, by=by)
    assert (row(atlas, b).split, row(atlas, b).split_by) == ("unsupported", "user")
    parts = tips(atlas).query(f"parent == '{row(atlas, b).clade}'")
    assert list(parts["edit"]) == ["split by user"] * 2
    assert parts["n_cells"].min() > 30
    assert all(len(get.markers(atlas, part, against="sister")) for part in parts.index)
    assert list(get.markers(atlas, of_type(atlas, "Mono"))["gene"]) == list(untouched["gene"])
    if by:
        assert (get.cells(atlas, "odd") == atlas.obs.eval("type == 'B' and half == 'odd'")).all()


def test_a_split_by_types_keeps_the_clades_that_they_are_and_sets_missing_values_apart(ca, atlas):
    before, lost = by_cell(atlas), np.flatnonzero(atlas.obs["type"] == "B")[:10]
    atlas.obs["mine"] = atlas.obs["type"].mask(np.isin(np.arange(atlas.n_obs), lost))
    ca.tl.split_clade(atlas, "C", by="mine")
    assert list(np.flatnonzero(by_cell(atlas) != before)) == list(lost)
    assert row(atlas, "T4").parent == row(atlas, "T8").parent
    assert row(atlas, "T4").verdict == "distinct"


@pytest.mark.parametrize("name", [None, "lymphocyte"])
def test_a_merge_warns_of_a_lost_name_unless_it_gives_another(ca, atlas, caplog, name):
    ca.tl.rename_clades(atlas, {of_type(atlas, "T4"): "helper"})
    ca.tl.merge_clades(atlas, ["helper", of_type(atlas, "B")], name=name)
    assert "helper" not in set(get.clades(atlas)["name"])
    assert ("'helper' any more, so that name is gone" in caplog.text) == (name is None)


def test_a_split_without_expression_says_which_markers_are_missing(ca, atlas, caplog):
    b = of_type(atlas, "B")
    expected = get.markers(atlas, b)["gene"]
    del atlas.X
    ca.tl.split_clade(atlas, b)
    assert "2 changed clades have no markers" in caplog.text
    assert get.markers(atlas, row(atlas, b).clade + "1", against=None).empty
    assert list(get.markers(atlas, b)["gene"]) == list(expected)


def test_a_moved_clade_keeps_its_accession_and_its_place_within_its_patch(ca, atlas):
    t8, b, is_t8 = of_type(atlas, "T8"), of_type(atlas, "B"), atlas.obs["type"] == "T8"
    before, places = by_cell(atlas), np.array(to_polar(atlas.obsm["X_hdd_disk"][is_t8]))
    ca.tl.move_clade(atlas, t8, b)
    assert row(atlas, t8).parent == row(atlas, b).parent
    assert (row(atlas, t8).edit, row(atlas, t8).verdict) == ("moved by user", "distinct")
    assert by_cell(atlas).equals(before)
    for then, now in zip(places, to_polar(atlas.obsm["X_hdd_disk"][is_t8]), strict=True):
        assert np.corrcoef(then, now)[0, 1] > 0.999


def test_a_graft_brings_a_runs_clades_and_verdicts_and_can_be_made_again(ca, atlas):
    ca.tl.merge_clades(atlas, [of_type(atlas, t) for t in ("T4", "T8", "B")], name="lymphoid")
    merged = atlas.copy()
    branch = ca.tl.hdd(atlas, within="lymphoid", n_landmarks=20, n_pcs=10, copy=True)
    ca.tl.graft_clade(atlas, branch[::-1])
    theirs, top = get.clades(branch), row(atlas, "lymphoid").clade
    ours = get.clades(atlas).loc[[top + clade[1:] for clade in theirs.index]]
    assert len(tips(atlas)) == 4
    assert sorted(ours["n_cells"]) == sorted(theirs["n_cells"])
    assert sorted(ours["split_effect"].dropna()) == sorted(theirs["split_effect"].dropna())
    assert set(ours["edit"][1:]) == {"grafted by user"}
    assert_same_tree(
        ca.tl.apply_edits(ca.tl.undo_edits(merged, copy=True), atlas, copy=True), atlas
    )
    assert_same_tree(ca.tl.undo_edits(atlas, 1, copy=True), merged)
    with pytest.raises(InputError, match="360 of the 480 cells"):
        ca.tl.graft_clade(merged, branch, at="C")


def test_names_and_accessions_serve_as_ids_and_outlast_naming_by_labels(ca, atlas):
    b, mono = of_type(atlas, "B"), of_type(atlas, "Mono")
    assert (get.cells(atlas, row(atlas, b).name) == (atlas.obs["type"] == "B")).all()
    ca.tl.rename_clades(atlas, {b: "B cell, naïve"}, terms={b: "cl_0000788"})
    ca.tl.name_clades(atlas, "type")
    assert (row(atlas, b).name, row(atlas, b).term) == ("B cell, naïve", "CL:0000788")
    assert set(atlas.obs["hdd_name"]) == {"B cell, naïve", "Mono", "T4", "T8"}
    for clade in b, b.lower(), "b cell, naïve":
        assert get.markers(atlas, clade).equals(get.markers(atlas, row(atlas, b).clade))
    ca.tl.merge_clades(atlas, ["T4", "T8"])
    assert row(atlas, mono).name == "Mono"
    ca.tl.rename_clades(atlas, {mono: "B cell, naïve"})
    with pytest.raises(InputError, match="2 clades are named"):
        get.cells(atlas, "B cell, naïve")


def test_ids_in_a_list_are_those_before_its_first_edit(ca, atlas):
    b, t4, mono = (row(atlas, of_type(atlas, name)).clade for name in ("B", "T4", "Mono"))
    edits = [{"drop": t4}, {"split": b}, {"rename": {mono: "M", f"{b}2": "few"}}]
    ca.tl.apply_edits(atlas, edits)
    assert (get.cells(atlas, "M") == (atlas.obs["type"] == "Mono")).all()
    assert set(atlas.obs["type"][get.cells(atlas, "few")]) == {"B"}
    assert np.isnan(get.distances(atlas, atlas.obs["type"] == "T4")).all()


def test_a_part_of_the_cells_can_be_edited(ca, atlas):
    part = atlas[::2].copy()
    ca.tl.split_clade(part, b := of_type(part, "B"))
    assert by_cell(part)[part.obs["type"] == "B"].nunique() == 2
    assert row(part, b).n_cells == (part.obs["type"] == "B").sum()
    assert part.uns["hdd"]["clades"]["leaf_sizes"].sum() == atlas.n_obs


def test_colours_follow_their_clades(ca, atlas):
    def colours():
        listed = zip(
            atlas.obs["hdd_clade"].cat.categories, atlas.uns["hdd_clade_colors"], strict=True
        )
        return {get.clades(atlas)["accession"][clade]: colour for clade, colour in listed}

    atlas.uns["hdd_clade_colors"] = ["#ff0000", "#00ff00", "#0000ff", "#ffff00"]
    before, t8 = colours(), of_type(atlas, "T8")
    ca.tl.move_clade(atlas, t8, "C")
    assert colours() == before
    ca.tl.rename_clades(atlas, {t8: {"colour": "teal"}})
    assert colours() == before | {t8: "#008080"}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"merge": ["C1", "nothing"]}, "no clade 'nothing'"),
        ({"merge": ["B", "B"]}, "two clades or more"),
        ({"merge": []}, "at least 1"),
        ({"merge": ["T4", "B"], "name": "C12"}, "look like an ID"),
        ({"merge": ["T4", "B"], "term": "CL:84"}, "CL:0000084"),
        ({"split": "C"}, "has parts already"),
        ({"split": "B", "by": "type"}, "do not differ"),
        ({"split": "B", "by": "depth"}, "not a measurement"),
        ({"split": "B", "by": "absent"}, "no obs column"),
        ({"split": "B", "by": "hdd_cut_8"}, "copy it"),
        ({"split": "C1111111"}, "no clade"),
        ({"move": "C", "to": "B"}, "one of its parts"),
        ({"move": "T4", "to": "T8"}, "there already"),
        ({"move": "T4"}, "to: field required"),
        ({"drop": ["C1", "C2"]}, "too few cells"),
        ({"rename": {"B": "x", "b": "y"}}, "listed twice"),
        ({"rename": {"B": None}}, "value is missing"),
        ({"graft": "hdd"}, "the tree that is edited"),
        ({"marge": ["T4", "B"]}, "did you mean 'merge'"),
    ],
)
def test_a_bad_edit_changes_nothing(ca, atlas, edit, message):
    ca.tl.name_clades(atlas, "type")
    atlas.obs["depth"] = np.linspace(0, 1, atlas.n_obs)
    before = atlas.copy()
    with pytest.raises(InputError, match=f"edit 2.*{message}"):
        ca.tl.apply_edits(atlas, [{"rename": {"Mono": "M"}}, edit])
    assert atlas.obs.equals(before.obs)
    assert atlas.uns["hdd"].keys() == before.uns["hdd"].keys()


def test_a_column_changed_by_hand_gets_a_warning_and_outlives_an_edit(ca, atlas, caplog):
    caplog.set_level(logging.WARNING)
    first = tips(atlas).index[0]
    assert not caplog.text
    mine = atlas.obs["hdd_clade"] = atlas.obs["hdd_clade"].cat.rename_categories({first: "mine"})
    get.clades(atlas)
    assert "no longer agrees with the tree for 120 cells" in caplog.text
    assert "merge_clades" in caplog.text
    ca.tl.rename_clades(atlas, {first: "mine"})
    assert list(atlas.obs["hdd_clade_by_hand"]) == list(mine)
    caplog.clear()
    get.clades(atlas)
    assert not caplog.text


def test_findings_about_the_old_clades_go_and_new_ones_follow_the_edits(
    ca, atlas, tmp_path, caplog
):
    atlas.obs["sample"] = sample = np.arange(atlas.n_obs) % 6
    atlas.obs["condition"] = np.where(sample < 3, "control", "treated")
    design = {"sample": "sample", "condition": "condition"}
    ca.tl.abundance(atlas, **design)
    ca.tl.name_clades(atlas, "type")
    edits = [{"merge": ["B", "T4"], "name": "<b>odd"}, {"drop": "Mono"}, {"split": "T8"}]
    ca.tl.apply_edits(atlas, edits)
    assert "abundance" not in atlas.uns["hdd"]
    assert "uns/hdd/abundance" in caplog.text
    ca.tl.report(atlas, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "You have made 3 edits to the tree, and dropped 120 cells" in page
    assert "<b>odd" not in page
    table = ca.tl.abundance(atlas, **design, relative_to="<b>odd")
    assert table["n_cells"].to_dict() == get.clades(atlas)["n_cells"].to_dict()
    assert set(ca.tl.audit(atlas, "type").labels["label"]) == {"B", "T4", "T8"}


def test_an_edit_redraws_the_samples_that_the_run_did(ca, counts):
    adata = counts({"T4": 100, "B": 100}, seed=3)
    adata.obs["sample"], adata.obs["chemistry"] = (np.arange(200) % n for n in (5, 2))
    ca.tl.hdd(adata, batch_key="chemistry", n_landmarks=20, n_pcs=5)
    samples = Cells(Result(HeldDataset(adata))).samples
    assert np.array_equal(samples, adata.obs["sample"])
