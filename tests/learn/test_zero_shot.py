import numpy as np
import pytest
import scipy.io

from cellarbor import InputError, geometry, kernels

torch = pytest.importorskip("torch", reason="PyTorch is an optional extra")
zero_shot = pytest.importorskip("cellarbor.learn.zero_shot")


@pytest.fixture
def folder(tmp_path):
    """Files of the usual form, in which features follow linearly from 30 classes' attributes."""
    rng = np.random.default_rng(0)
    attributes, labels = rng.standard_normal((30, 4)), np.arange(900) % 30
    features = attributes[labels] @ rng.standard_normal((4, 20)) + 0.2 * rng.standard_normal(
        (900, 20)
    )
    seen, position = labels < 25, np.arange(1, 901)[:, None]
    scipy.io.savemat(
        tmp_path / "res101.mat", {"features": features.T, "labels": labels[:, None] + 1.0}
    )
    splits = {
        "trainval_loc": position[seen][:600],
        "test_seen_loc": position[seen][600:],
        "test_unseen_loc": position[~seen],
    }
    scipy.io.savemat(tmp_path / "att_splits.mat", {"att": attributes.T, **splits})
    return tmp_path


@pytest.mark.parametrize("kernel", ["chlap", "chl", "euclidean", "tangent_rbf"])
def test_unseen_classes_are_recognised(folder, kernel):
    data = zero_shot.load_xlsa(folder)
    assert set(data.labels[data.test_unseen]) == set(range(25, 30))
    model = zero_shot.ZeroShotClassifier(kernel, n_steps=150)
    model.fit(data.features[data.train], data.labels[data.train], data.attributes)
    tested = np.concatenate([data.test_seen, data.test_unseen])
    scores = zero_shot.harmonic_scores(
        data.labels[tested], model.predict(data.features[tested]), model.seen_
    )
    assert scores["harmonic"] > 0.4


def test_the_losses_use_the_packages_kernels():
    a, b = torch.randn(2, 6, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    z, e = (zero_shot._in_ball(tangent, 0.5).numpy() for tangent in (a, b))
    f, g = geometry.log_map(z, c=0.5), geometry.log_map(e, c=0.5)
    expected = {
        "chl": kernels.chl(z, e, c=0.5),
        "chpoly": kernels.chpoly(z, e, c=0.5, b=1, degree=2),
        "chsig": kernels.chsig(z, e, c=0.5, gamma=1, theta=-1),
        "chrbf": np.log(kernels.chrbf(z, e, c=0.5, tau=1)),
        "chlap": np.log(kernels.chlap(z, e, c=0.5, tau=1)),
        "tangent_linear": f @ g.T,
        "tangent_laplace": np.log(kernels.tangent_laplace(z, e, c=0.5, xi=1)),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(zero_shot._log_similarity(name, a, b, 0.5), values, rtol=1e-8)


def test_the_harmonic_mean_is_of_per_class_accuracies():
    scores = zero_shot.harmonic_scores([0, 0, 0, 1, 2, 2], [0, 0, 0, 0, 2, 2], seen=[0, 1])
    assert scores == pytest.approx({"seen": 0.5, "unseen": 1, "harmonic": 2 / 3})


def test_a_file_without_the_splits_is_refused(folder):
    scipy.io.savemat(folder / "att_splits.mat", {"att": np.ones((2, 2))})
    with pytest.raises(InputError, match="lacks trainval_loc"):
        zero_shot.load_xlsa(folder)
