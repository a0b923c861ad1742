"""Which cells come out unknown, beside a batch effect and other types."""

import numpy as np
import pytest
import scipy.sparse as sp

from cellarbor._analyses.mapping.calibration import Calibration, QuerySample, extended
from cellarbor._model.correction import Correction
from cellarbor._model.metric import searchable
from cellarbor._numerics.knn.brute_force import nearest
from cellarbor._numerics.mapping import thresholds

N_GENES = 300
TYPES = np.random.default_rng(0).normal(0, 1, (8, N_GENES))


def unknown_shares(known, in_query, seed, effect, own_effect=0.0, raised=0):
    """By type of the query. Its batch moves all types alike, and each in a way of its own.

    The first type has `raised` genes switched on.
    """
    rng = np.random.default_rng(seed)
    reference = rng.normal(TYPES[known].repeat(120, axis=0), 0.8)
    means = reference.mean(axis=0)
    axes = np.linalg.svd(reference - means, full_matrices=False)[2][:20].T
    reference = ((reference - means) @ axes).astype("f")
    moved = TYPES + rng.normal(0, effect, N_GENES) + rng.normal(0, own_effect, TYPES.shape)
    moved[0, :raised] += 6
    values = sp.csr_matrix(rng.normal(moved[in_query].repeat(60, axis=0), 0.8), dtype="f")
    embedding, batch = (values @ axes - means @ axes).astype("f"), np.zeros(values.shape[0], "i")
    sample = QuerySample(embedding, batch, np.zeros((1, 1), int), values, means, axes)
    found = Calibration.fit(sample, reference, Correction.around(reference, 0), "cosine", 0)
    places = found.correction.apply(embedding, batch)
    extra = found.residuals.of(values @ found.residuals.axes, places, batch)
    distance = nearest(searchable(places, "cosine"), searchable(reference, "cosine"), 1)[1]
    points = extended(places, extra, "cosine")
    is_unknown = found.displacements.novelty(points, distance, extra.shape[1]) > 1
    return is_unknown.reshape(len(in_query), -1).mean(axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_a_reference_of_one_branch_keeps_its_types_among_many_new_ones(seed):
    found = unknown_shares([0, 1], list(range(8)), seed, effect=0.2)
    assert found[:2].max() < 0.1
    assert found[2:].min() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_known_types_of_another_experiment_are_known_and_its_new_type_is_not(seed):
    found = unknown_shares([0, 1, 2, 3, 4], [0, 1, 2, 7], seed, effect=1, own_effect=0.6)
    assert found[:3].max() < 0.1
    assert found[3] > 0.9


@pytest.mark.parametrize("in_query", [[5, 6], [5, 6, 7]])
def test_new_types_alone_do_not_pass_for_known_ones_with_a_batch_effect(in_query):
    assert unknown_shares([0, 1, 2, 3, 4], in_query, 0, effect=0.2).min() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_one_gene_alone_makes_a_new_type_only_in_a_panel(seed, monkeypatch):
    types = [0, 1, 2, 3, 4]
    assert unknown_shares(types, types, seed, effect=0.2, raised=1)[0] > 0.5
    monkeypatch.setattr(thresholds, "MOST_GENES_OF_A_PANEL", N_GENES - 1)
    one, several = (unknown_shares(types, types, seed, effect=0.2, raised=n) for n in (1, 5))
    assert max(one.max(), several[1:].max()) < 0.1
    assert several[0] > 0.9
