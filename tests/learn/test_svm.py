import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from cellarbor import InputError, kernels
from cellarbor.geometry import exp_map
from cellarbor.learn import HyperbolicNystroem, HyperbolicSVC, HyperbolicSVCCV, KreinSVC
from cellarbor.learn._one_versus_all import solve_dual


def blobs(n=150, seed=0):
    X, y = make_blobs(n, centers=[[-3, 0], [3, 0], [0, 4]], cluster_std=1.2, random_state=seed)
    return exp_map(X / 5), y


@pytest.mark.parametrize(
    "estimator",
    [
        HyperbolicSVC(),
        KreinSVC("chsig"),
        HyperbolicSVCCV(cs=(0.5, 1.0)),
        HyperbolicSVC(n_components=20),
        HyperbolicNystroem(n_components=8),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(estimator):
    assert len(check_estimator(estimator)) > 30


@pytest.mark.parametrize("kernel", kernels.__all__)
def test_every_kernel_learns_with_its_defaults(kernel):
    assert HyperbolicSVC(kernel).fit(*blobs()).score(*blobs(seed=1)) > 0.9


@given(st.integers(0, 99), st.sampled_from(["chl", "chpoly", "chrbf", "chlap"]))
@settings(max_examples=8)
def test_on_a_definite_kernel_krein_is_the_ordinary_svm(seed, kernel):
    X, y = blobs(60, seed)
    found = [kind(kernel).fit(X, y).predict_proba(X) for kind in (HyperbolicSVC, KreinSVC)]
    np.testing.assert_allclose(*found, atol=5e-3)


def test_krein_follows_its_definition():
    X, y = blobs(60)
    gram, signs = kernels.chsig(X, c=1, gamma=1, theta=-1), np.where(y == 0, 1, -1)
    values, vectors = np.linalg.eigh(np.outer(signs, signs) * gram)
    flipped = vectors * np.abs(values) @ vectors.T
    svm, alpha = (
        SVC(kernel="precomputed", C=2).fit(np.outer(signs, signs) * flipped, signs),
        np.zeros(60),
    )
    alpha[svm.support_] = np.abs(svm.dual_coef_[0])
    expected = gram @ (signs * (vectors * np.sign(values) @ vectors.T @ alpha)) + svm.intercept_
    dual, intercept = solve_dual(gram, (y == 0)[:, None], 2, is_krein=True)
    np.testing.assert_allclose((gram @ dual + intercept)[:, 0], expected, atol=1e-2)


def test_probabilities_are_calibrated_although_the_svm_overfits():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(-0.3, 0.3, (300, 5)), rng.integers(2, size=300)
    assert HyperbolicSVC(C=1000).fit(X, y).predict_proba(X + 0.05).max(axis=1).mean() < 0.65


def test_nystroem_with_every_row_is_exact():
    X, _ = blobs(40)
    fitted = HyperbolicNystroem(n_components=40).fit(X)
    np.testing.assert_allclose(
        fitted.transform(X) @ fitted.transform(X).T, fitted.kernel_(X, X), atol=1e-6
    )


def test_curvature_clipping_and_pipelines():
    X, y = blobs()
    outside = (4 * (X**2).sum(1) >= 1).mean()
    assert HyperbolicSVC(c=4).fit(X, y).share_clipped_ == outside > 0.5
    with pytest.raises(InputError, match=f"row {np.argmax(4 * (X**2).sum(1) >= 1)} "):
        HyperbolicSVC(c=4, outside="raise").fit(X, y)
    assert HyperbolicSVCCV(cs=(1e4, 1.0)).fit(X, y).c_ == 1
    pipeline = make_pipeline(StandardScaler(), HyperbolicSVC(outside="map"))
    assert GridSearchCV(pipeline, {"hyperbolicsvc__c": [0.1, 1]}, cv=2).fit(X, y).best_score_ > 0.9
