"""From columns and typed values to replicates and comparisons."""

import anndata
import numpy as np
import pandas as pd
import pytest

from cellarbor._analyses.conditions.confounding import design_warnings
from cellarbor._analyses.conditions.design import study_for
from cellarbor._analyses.conditions.question import Question
from cellarbor._errors import InputError
from cellarbor._io.dataset import HeldDataset

VISIT = np.arange(24)
NESTED = {"donor": (VISIT // 4).astype(str), "state": np.where(VISIT < 12, "well", "ill")}


def dataset_of(columns):
    obs = pd.DataFrame({"visit": VISIT, **columns})
    return HeldDataset(
        anndata.AnnData(obs=obs.loc[VISIT.repeat(10)].set_axis(map(str, range(240))))
    )


def study_of(columns, covariates=None, control=None, case=None, **named):
    question = Question.of(covariates, control, case, sample="visit", condition="state", **named)
    return study_for(dataset_of(columns), question, np.ones(240, bool))


@pytest.mark.parametrize("option", ["donor", "paired", "covariates"])
def test_a_donors_samples_count_once_however_the_donor_is_named(option):
    study = study_of(NESTED, **{option: "donor"})
    np.testing.assert_array_equal(study.replicate, VISIT // 4)
    assert study.in_words() == "well (3 values of donor) against ill (3), pooled from 24 samples"
    assert study.designs[0].freedom == 4


def test_a_donor_that_was_not_named_is_warned_of():
    [warning] = design_warnings(dataset_of(NESTED), "hdd", study_of(NESTED))
    assert "add --donor donor" in warning
    assert design_warnings(dataset_of(NESTED), "hdd", study_of(NESTED, donor="donor")) == []


def test_too_few_donors_are_refused_whatever_their_samples():
    with pytest.raises(InputError, match="at least 3 values of 'donor', and 'ill' has 2"):
        study_of(NESTED | {"donor": VISIT // 6}, donor="donor")


def test_a_covariate_is_averaged_over_a_donors_samples():
    age = np.random.default_rng(0).random(24)
    [design] = study_of(NESTED | {"age": age}, "age", donor="donor").designs
    means = age.reshape(6, 4).mean(axis=1)
    np.testing.assert_allclose(design.covariates[:, 0], (means - means.mean()) / means.std())


def test_donors_are_paired_in_the_comparisons_where_they_have_both_conditions():
    columns = {
        "state": np.repeat(["before", "after", "healthy"], 8),
        "donor": VISIT % 8 + 8 * (VISIT > 15),
    }
    study = study_of(columns, control="before", donor="donor")
    assert study.conditions == ("before", "after", "healthy")
    assert [design.freedom for design in study.designs] == [7, 14]
    with pytest.raises(InputError, match=r"there are 0 for 'healthy'.*--donor donor"):
        study_of(columns, control="before", paired="donor")


def test_a_number_is_compared_within_donors_only_if_it_varies_there():
    [within] = study_of(NESTED | {"state": VISIT % 4}, donor="donor").designs
    [between] = study_of(NESTED | {"state": VISIT // 4 + (VISIT == 0)}, donor="donor").designs
    assert (len(within.samples), within.block.max()) == (24, 5)
    np.testing.assert_allclose(between.condition, [0.25, 1, 2, 3, 4, 5])


def test_a_small_condition_among_several_is_left_out():
    study = study_of({"state": np.repeat(list("abc"), [11, 2, 11])})
    assert study.conditions == ("a", "c")
    assert study.warnings == ("conditions with fewer than 3 samples are left out: b",)
    assert list(study.designs[0].samples) == list(range(22))


@pytest.mark.parametrize(
    ("values", "typed", "names"),
    [
        (np.float32([0.1, 0.3]), "0.3", ("0.3", "0.1")),
        (np.float32([0.1, 0.3]), np.float32(0.1), ("0.1", "0.3")),
        (pd.array([0.1, 0.3], "Float32"), 0.3, ("0.3", "0.1")),
        (pd.Categorical(np.float32([0.1, 0.3])), float(np.float32(0.3)), ("0.3", "0.1")),
        (np.array([1.0, 2.0]), "2.0", ("2", "1")),
        (np.array([20240101, 20240102]), "20240102.0", ("20240102", "20240101")),
        (np.array([False, True]), "true", ("True", "False")),
        (np.array(["1", "1.0"]), "1.0", ("1.0", "1")),
    ],
)
def test_a_value_is_found_as_it_is_typed(values, typed, names):
    assert study_of({"state": values[VISIT % 2]}, control=typed).conditions == names


def test_a_near_value_is_not_taken_for_another():
    with pytest.raises(InputError, match="no value '20240103'"):
        study_of({"state": 20240101 + VISIT % 2}, control=20240103)
