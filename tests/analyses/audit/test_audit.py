import anndata
import numpy as np
import pandas as pd
import pytest
from anndata_support import plain_text
from sklearn.metrics import roc_auc_score
from support import saved

from cellarbor import InputError
from cellarbor._analyses.audit.covering import _pieces
from cellarbor._model.clades import Clades

pytestmark = pytest.mark.xdist_group("mapping")


def swapped(labels, share=0.05):
    rng, codes = np.random.default_rng(0), labels.cat.codes.to_numpy().copy()
    is_wrong, n = rng.random(len(codes)) < share, len(labels.cat.categories)
    codes[is_wrong] = (codes[is_wrong] + rng.integers(1, n, is_wrong.sum())) % n
    return pd.Categorical.from_codes(codes, labels.cat.categories), is_wrong


@pytest.mark.parametrize("has_coordinates", [True, False])
def test_swapped_labels_are_doubted_and_left_as_they_are(ca, atlas, has_coordinates):
    if not has_coordinates:
        del atlas.obsm["hdd_pca"]
    given, is_wrong = swapped(atlas.obs["type"])
    atlas.obs["given"] = given.copy()
    found = ca.tl.audit(atlas, "given")
    assert roc_auc_score(is_wrong, atlas.obs["hdd_doubt"]) > 0.99
    assert (atlas.obs["hdd_suggestion"] == atlas.obs["type"]).mean() > 0.98
    assert list(atlas.obs["given"]) == list(given)
    assert (atlas.obs["hdd_doubt"] >= 0.9).sum() == found.labels["n_doubtful"].sum()
    assert [len(found.covering), len(found.alike), len(found.unlabelled)] == [0, 0, 0]


def test_a_copy_of_a_cell_does_not_vouch_for_its_label(ca, atlas):
    atlas.obs["given"], is_wrong = swapped(atlas.obs["type"])
    with pytest.warns(UserWarning, match="not unique"):
        copies = atlas[np.tile(np.arange(atlas.n_obs), 20)].copy()
    ca.tl.audit(copies, "given")
    assert copies.obs["hdd_doubt"][np.tile(is_wrong, 20)].median() > 0.9


def test_a_merge_a_split_and_a_gap_are_each_listed(ca, atlas):
    types = atlas.obs["type"].astype(object)
    given = types.replace({"T4": "T", "T8": "T", "Mono": None})
    given[(types == "B") & (np.arange(480) % 2 == 0)] = "=B2"
    atlas.obs["given"] = given
    found, clade = (
        ca.tl.audit(atlas, "given"),
        atlas.obs.groupby("type", observed=True)["hdd_clade"].first(),
    )
    assert list(found.covering["label"]) == ["T"]
    assert set(found.covering["clades"].iloc[0].split(", ")) == {clade["T4"], clade["T8"]}
    assert found.covering["n_in_clades"].iloc[0] == "120, 120"
    assert found.alike[["label", "other"]].to_numpy().tolist() == [["=B2", "B"]]
    assert found.unlabelled[["clade", "n_cells", "reason"]].to_numpy().tolist() == [
        [clade["Mono"], 120, "unlabelled"]
    ]
    assert atlas.obs["hdd_doubt"].isna().equals(given.isna())
    names = ca.get.clades(atlas).loc[list(clade[["T4", "B", "Mono"]])]
    assert list(names["name_source"]) == ["label", "label", "own markers"]
    assert set(names["name"].iloc[1].split(" + ")) == {"=B2", "B"}


def test_cells_beside_the_split_with_a_gap_are_listed_too():
    ids = np.array(["C", "C1", "C2", "C21", "C211", "C212", "C22"], object)
    clades = Clades(ids, *[np.empty(0, int)] * 6)
    counts = clades.summed_up(np.array([0, 1, 0, 0, 56, 172, 243]))
    assert set(ids[_pieces(clades, counts, [3])]) == {"C211", "C212", "C22"}


def test_a_clade_that_takes_the_labels_of_others_is_mixed(ca, atlas):
    given = atlas.obs["type"].astype(object)
    given[given == "Mono"] = np.resize(["T4", "T8", "B"], 120)
    atlas.obs["given"] = given
    assert ca.tl.audit(atlas, "given").unlabelled[["n_cells", "reason"]].to_numpy().tolist() == [
        [120, "mixed"]
    ]


def test_there_is_one_account_of_misplaced_types(ca, cli, atlas, tmp_path):
    hierarchy = tmp_path / "types.csv"
    hierarchy.write_text("level_1,level_2\nT,T4\nT,Mono\nother,T8\nother,B\n")
    source, out = saved(atlas, tmp_path / "tree.h5ad"), tmp_path / "audited.h5ad"
    printed = cli("audit", source, "--label", "type", "--hierarchy", hierarchy, "-o", out)
    audited = anndata.read_h5ad(out)
    table = audited.uns["hdd"]["audit"]["misplaced"]
    assert table.set_index("type").loc["T8", "nearest_type"] == "T4"
    assert "nearest_type" in printed
    assert audited.obs["hdd_doubt"].max() < 0.9
    ca.tl.score(atlas, hierarchy=hierarchy, label="type", sample_size=100)
    ca.tl.type_tree(atlas, n_replicates=3, random_state=7)
    for stored in atlas.uns["hdd"]["misplaced"], atlas.uns["hdd"]["types"]["misplaced"]:
        pd.testing.assert_frame_equal(plain_text(stored), plain_text(table))
    for name, path in ("a", out), ("b", saved(atlas, tmp_path / "scored.h5ad")):
        cli("export", path, "-o", tmp_path / f"{name}.csv", "--what", "misplaced")
        assert list(pd.read_csv(tmp_path / f"{name}.csv")["type"]) == list(table["type"])


def test_the_command_changes_no_input_and_names_what_is_wrong(ca, cli, atlas, tmp_path):
    atlas.obs["empty"] = np.nan
    source = saved(atlas, tmp_path / "tree.h5ad")
    before = source.read_bytes()
    assert "Give -o" in cli("audit", source, "--label", "type")
    assert "would overwrite" in cli(
        "audit", source, "--label", "type", "-o", source, "--overwrite", code=1
    )
    assert "has no labels" in cli("audit", source, "--label", "empty", code=1)
    assert "holds no audit" in cli(
        "export", source, "-o", tmp_path / "a.csv", "--what", "alike", code=1
    )
    assert source.read_bytes() == before
    assert list(tmp_path.iterdir()) == [source]
    with pytest.raises(InputError, match="copy it to another column"):
        ca.tl.audit(atlas, "hdd_suggestion")


def test_mapped_cells_can_be_audited(ca, mapped):
    mapped.obs["given"], is_wrong = swapped(mapped.obs["type"])
    ca.tl.audit(mapped, "given")
    assert roc_auc_score(is_wrong, mapped.obs["hdd_doubt"]) > 0.97
