"""A stored typing model is applied only to the embedding that it was fitted on."""

from dataclasses import replace

import numpy as np
import pytest
from anndata_support import read
from support import ROOT

from cellarbor import InputError
from cellarbor._analyses.embeddings import plain_embedding
from cellarbor._analyses.typing.stale_model import check_is_current, take_probes
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result
from cellarbor.learn._typing_model import TypingModel

V1 = ROOT / "tests/fixtures/v1"
CHANGES = {
    "flipped": lambda points: points * np.where(np.arange(points.shape[1]) == 3, -1, 1),
    "swapped": lambda points: points[:, ::-1],
    "centred": lambda points: points - points.mean(axis=0) + 0.1,
    "narrower": lambda points: points[:, :5],
}


@pytest.fixture
def adata():
    adata = read(V1 / "output.h5ad")
    # With the mixed index types of that release, SciPy cannot take a subset of these.
    adata.obsp, adata.obsm = {}, {k: v for k, v in adata.obsm.items() if isinstance(v, np.ndarray)}
    return adata


@pytest.fixture(params=["format 1", "with probes"])
def check(request, context, adata, tmp_path):
    model, result = TypingModel.load(V1 / "model.npz"), Result(HeldDataset(adata))
    if request.param == "with probes":
        probes = take_probes(context, result, plain_embedding(result))
        replace(model, probes=probes).save(tmp_path / "model.npz")
        model = TypingModel.load(tmp_path / "model.npz")
        assert model.probes

    def check(cells):
        result = Result(HeldDataset(cells))
        check_is_current(context, result, model, plain_embedding(result))

    return check


@pytest.mark.parametrize("cells", [slice(None), slice(None, None, -2)], ids=["all", "half"])
def test_a_changed_embedding_is_refused_and_the_same_one_is_not(check, adata, cells, caplog):
    adata = adata[cells].copy()
    points = adata.obsm["X_pca"] = adata.obsm["X_pca"].astype(float)
    check(adata)
    assert not caplog.text
    for change in CHANGES.values():
        adata.obsm["X_pca"] = change(points)
        with pytest.raises(InputError, match="obsm/X_pca has changed since the model was fitted"):
            check(adata)


def test_cells_that_the_model_cannot_vouch_for_are_warned_of(context, adata, caplog):
    first, rest = (Result(HeldDataset(part.copy())) for part in (adata[:20], adata[20:]))
    probes = take_probes(context, first, plain_embedding(first))
    model = replace(TypingModel.load(V1 / "model.npz"), probes=probes)
    check_is_current(context, rest, model, plain_embedding(rest))
    assert "too few of these cells" in caplog.text


def test_a_new_model_follows_the_refusal_and_is_protected_in_turn(ca, adata, tmp_path):
    points = adata.obsm["X_pca"]
    adata.obsm["X_pca"] = -points
    with pytest.raises(InputError, match="fit a new one"):
        ca.tl.classify(adata, model=V1 / "model.npz", key_added="new")
    ca.tl.classify(adata, "level_1", max_train=20, save_model=tmp_path / "m.npz", key_added="new")
    assert len(TypingModel.load(tmp_path / "m.npz").probes.nodes) == adata.n_obs
    adata.obsm["X_pca"] = points
    with pytest.raises(InputError, match="has changed"):
        ca.tl.classify(adata, model=tmp_path / "m.npz", key_added="new")


@pytest.mark.parametrize(("group", "name"), [("uns", "mine"), ("obsm", "mine_probabilities")])
def test_typing_replaces_nothing_of_the_users(ca, adata, group, name):
    getattr(adata, group)[name] = np.ones((adata.n_obs, 2))
    with pytest.raises(InputError, match=f"{group} already has an entry '{name}'; choose another"):
        ca.tl.classify(adata, model=V1 / "model.npz", key_added="mine")
    ca.tl.classify(adata, model=V1 / "model.npz", key_added="other")
