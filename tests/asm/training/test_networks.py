"""The kernels compute what the networks computed in training, and training learns."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("jax")

import asm
from asm.appearance.features import FEATURE_COUNT, extract_features
from asm.appearance.regression import RegressionLevel
from asm.detection.convolution import normalize_contrast
from asm.fit import Fit
from asm.jit import kernel
from asm.sampling import ImageSampler
from asm.training.config import RegressionLevelConfig
from asm.training.detector import trainer
from asm.training.optimizer import TrainState
from asm.training.regression import network
from asm.training.regression.trainer import train_regression
from asm.training.sample_source import TrainingData
from tests.support.synthetic_shapes import make_kite_dataset, make_kite_sample

LEVEL = RegressionLevelConfig(32, 0.8, 0.5, 0.02, 8, hidden_width=64)


def make_random_train_state(weights, run_network):
    """Random weights, and statistics that differ from any one batch's."""
    rng, statistics = np.random.default_rng(0), {}
    weights = {
        name: array + rng.normal(0, 0.05, array.shape).astype(np.float32) for name, array in weights.items()
    }
    run_network(weights, statistics)
    state = TrainState(weights, None, 10, 0.1, 0)
    state.statistics = {name: np.asarray(array) + np.float32(0.2) for name, array in statistics.items()}
    return state


def test_regression_kernel_matches_network():
    rng, (image, points) = np.random.default_rng(1), make_kite_sample(0)
    sampler, reference = ImageSampler(image), (points - points.mean(axis=0)) / 2 + rng.normal(0, 1, (6, 2))
    indices, basis = np.arange(6), rng.normal(0, 0.3, (8, 12)).astype(np.float32)
    (a, b, _, _), features, parameters = kernel(extract_features.py_func)(
        sampler.pixels, sampler.layout, points, reference, indices, basis.ravel()
    )

    def run_network(weights, statistics):
        return network.forward(weights, features.reshape(1, 6, FEATURE_COUNT), parameters[None], statistics)[
            0
        ][0]

    state = make_random_train_state(network.initialize_weights(LEVEL, 6, 8, rng), run_network)
    expected = np.asarray(run_network(state.weights, state.statistics))
    level = RegressionLevel(reference, indices, basis, network.export_layers(state, LEVEL.resolution))
    fit = level.suggest(sampler, Fit(points, 0.0, np.zeros(6)))
    moves = (fit.points - points) @ (1, 1j) / complex(a, b) / (network.MOVE_UNIT * LEVEL.resolution)
    assert np.abs(expected).mean() > 0.1
    assert np.allclose(moves, expected[:12].reshape(6, 2) @ (1, 1j), atol=0.03)
    assert np.allclose(fit.point_confidence, 1 / (1 + np.exp(-expected[12:18])), atol=0.01)


@pytest.mark.parametrize("size", [(56, 56), (24, 104)])
def test_detector_kernels_match_network(size):
    gray = make_kite_sample(0)[0][20 : 20 + size[0], : size[1]].astype(np.float32)

    def run_network(weights, statistics):
        return trainer.forward(weights, normalize_contrast(gray, 1.0)[None, 1:-1, 1:-1], statistics)[0]

    config = asm.DetectorConfig(channels=(16, 16, 32, 16, 16, 32))
    state = make_random_train_state(trainer.initialize_weights(config, np.random.default_rng(0)), run_network)
    expected = run_network(state.weights, state.statistics)
    assert np.allclose(trainer.export_detector(state).forward(gray), expected, atol=0.02)


def test_training_learns_to_find_and_fit_any_object():
    levels = asm.RegressionConfig(
        300, batch=64, levels=(LEVEL, replace(LEVEL, resolution=56, pose_noise=0.2))
    )
    model = asm.train(make_kite_dataset(40), asm.TrainConfig(levels, asm.DetectorConfig(300, batch=24)))
    unseen = make_kite_dataset(10, first=100)
    from_box = asm.evaluate(model, unseen)
    assert from_box.mean_error < from_box.start_errors.mean() / 2
    assert np.isfinite(asm.evaluate(model, unseen, start="detector").errors).mean() >= 0.9


def test_model_depends_on_seed_and_not_on_job_count():
    dataset = make_kite_dataset(12)
    data = TrainingData.from_dataset(dataset, [sample.image[:40] for sample in dataset])

    def train_weights(seed, jobs):
        model = train_regression(
            data, asm.RegressionConfig(8, batch=16, levels=(LEVEL,)), seed=seed, jobs=jobs
        )
        return model.levels[0].layers[-1].weights

    expected = train_weights(seed=1, jobs=1)
    assert np.array_equal(train_weights(seed=1, jobs=2), expected)
    assert not np.array_equal(train_weights(seed=2, jobs=1), expected)


def test_tracking_never_imports_autodiff_library():
    code = "import sys, tracker; tracker.Tracker().warm_up(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout.split()
    assert "numba" in loaded
    assert not {"jax", "optax", "cv2"} & set(loaded)
