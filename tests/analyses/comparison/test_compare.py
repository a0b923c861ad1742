import warnings

import anndata
import numpy as np
import pandas as pd
import pytest

from cellarbor import InputError, get
from cellarbor._analyses.editing.sources import same_cells
from cellarbor._io.anndata.file_dataset import FileDataset

SMALL = {"n_landmarks": 40, "n_pcs": 15}


def by_type(adata, column="accession"):
    of_cell = adata.obs["hdd_clade"].astype(object).map(get.clades(adata)[column].fillna(""))
    return of_cell.groupby(adata.obs["type"], observed=True).agg(lambda own: own.mode()[0])


def changes(table, side="new"):
    rows = table.dropna(subset=side)
    return dict(zip(rows[f"{side}_name"], rows["change"], strict=True))


@pytest.fixture
def named(ca, atlas):
    ca.tl.rename_clades(atlas, {clade: name for name, clade in by_type(atlas).items()})
    return atlas


@pytest.fixture(scope="module")
def study(on_workers, _atlas, counts):
    """Other cells under the atlas's own names, with a batch effect, without B and with NK."""
    import cellarbor as ca

    adata = counts({"T4": 80, "T8": 200, "Mono": 100, "NK": 100}, seed=3, batch_effect=0.3)
    adata.obs_names = _atlas.obs_names
    with on_workers():
        old = ca.tl.rename_clades(_atlas, {by_type(_atlas)["T8"]: ("CD8", "CL:0000625")}, copy=True)
        old.uns["hdd_clade_colors"] = ["#ff0000", "#00ff00", "#0000ff", "#ffff00"]
        ca.tl.hdd(adata, inherit=old, **SMALL)
    return old, adata


def test_another_study_inherits_what_it_has_in_common_and_nothing_else(study):
    old, new = study
    shared = ["Mono", "T4", "T8"]
    assert by_type(new)[shared].to_dict() == by_type(old)[shared].to_dict()
    assert by_type(new)["NK"] not in set(get.clades(old)["accession"])
    assert by_type(old)["B"] not in set(get.clades(new)["accession"])
    assert (by_type(new, "name")["T8"], by_type(new, "term")["T8"]) == ("CD8", "CL:0000625")
    colours = [
        pd.Series(a.uns["hdd_clade_colors"], get.clades(a).query("is_narrowest")["accession"])
        for a in (old, new)
    ]
    assert list(colours[1][by_type(new)[shared]]) == list(colours[0][by_type(old)[shared]])
    assert colours[1].is_unique


def test_two_studies_are_compared_by_mapping_though_their_cells_have_the_same_names(ca, study):
    old, new = study
    table = ca.tl.compare(old, new)
    assert set(table["evidence"]) == {"mapping both ways"}
    assert list(table.query("change == 'new'")["new_accession"]) == [by_type(new)["NK"]]
    assert list(table.query("change == 'gone'")["old_accession"]) == [by_type(old)["B"]]
    assert list(table["change"]).count("kept") == 3
    assert table[["share_of_old", "share_of_new"]].min().min() > 0.9


def test_a_slim_tree_is_compared_one_way_and_two_are_refused(ca, study):
    old, new = (adata.copy() for adata in study)
    del old.X
    table = ca.tl.compare(old, new)
    assert sorted(table["change"]) == ["gone", "kept", "kept", "kept", "new"]
    del new.X
    new.obs_names = "other " + new.obs_names
    with pytest.raises(InputError, match="share no cells"):
        ca.tl.compare(old, new)


def test_planted_changes_are_told_as_such(ca, named):
    merged = ca.tl.merge_clades(named, ["B", "T4"], name="odd", copy=True)
    expected = {"B": "merged", "T4": "merged", "T8": "kept", "Mono": "kept"}
    assert changes(ca.tl.compare(named, merged), "old") == expected
    assert changes(ca.tl.compare(merged, named)) == expected | {"B": "split", "T4": "split"}
    moved = ca.tl.move_clade(named, "T8", "B", copy=True)
    kept = dict.fromkeys(expected, "kept")
    assert changes(ca.tl.compare(named, moved)) == kept | {"T8": "moved"}
    dropped = ca.tl.drop_clades(named, "B", copy=True)
    assert changes(ca.tl.compare(dropped, named)) == kept | {"B": "new"}
    table = ca.tl.compare(named, dropped[np.arange(dropped.n_obs)[::-1]])
    assert changes(table, "old") == kept | {"B": "gone"}
    assert set(table["evidence"]) == {"shared cells"}
    texts = [text.get_text() for text in ca.pl.compare(table, show=False).texts]
    assert sum(text.startswith("Mono ") for text in texts) == 2


def test_no_part_of_a_merged_clade_inherits_from_it_until_it_is_merged_again(ca, named):
    ca.tl.merge_clades(named, ["B", "T4"], name="odd")
    new = ca.tl.hdd(named, inherit=named, random_state=1, copy=True, **SMALL)
    assert by_type(new)[["T8", "Mono"]].equals(by_type(named)[["T8", "Mono"]])
    assert not get.edits(new)
    assert "odd" not in set(get.clades(new)["name"])
    ca.tl.merge_clades(new, by_type(new)[["B", "T4"]])
    ca.tl.inherit(new, named)
    assert by_type(new).equals(by_type(named))
    assert by_type(new, "name")["B"] == "odd"


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_cells_are_matched_by_names_that_neither_file_repeats(tmp_path, monkeypatch, suffix):
    def stored(names):
        path, obs = tmp_path / f"{names}.{suffix}", pd.DataFrame(index=list(names))
        with warnings.catch_warnings(action="ignore"):  # of the repeated names
            getattr(anndata.AnnData(obs=obs), f"write_{suffix}")(path)
        return FileDataset(path)

    monkeypatch.setattr("cellarbor._numerics.counting.STRETCH", 2)
    ours = stored("abcdbéx")
    assert same_cells(ours, stored("édbcac")).tolist() == [4, -1, -1, 1, -1, 0, -1]
    assert same_cells(ours, FileDataset(ours.path)).tolist() == list(range(7))
