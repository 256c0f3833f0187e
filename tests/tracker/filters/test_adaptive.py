import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asm.face68 import FACE68
from asm.fit import Fit
from tracker.config import TrackerConfig
from tracker.filters.adaptive import AdaptiveLandmarkFilter

SIZE = 100.0


def filter_shapes(shapes, times=None):
    """Filter (frames, 70, 2) shapes, whose last two points are the pupils."""
    point_filter = AdaptiveLandmarkFilter(FACE68, 2, TrackerConfig())
    times = np.arange(len(shapes)) / 30 if times is None else times
    return np.array(
        [
            np.vstack(
                point_filter.filter_fit(Fit(shape[:68], 1.0, np.full(68, 0.97), shape[68:]), SIZE, time)
            )
            for shape, time in zip(shapes, times, strict=True)
        ]
    )


def make_shapes(model, frame_count):
    points = 200 + SIZE * model.shape_model.mean
    return np.tile(
        np.vstack([points, points[36:42].mean(axis=0), points[42:48].mean(axis=0)]), (frame_count, 1, 1)
    )


@settings(max_examples=40)
@given(seed=st.integers(0, 1000), noise=st.floats(0, 3), speed=st.floats(0, 30), outlier=st.floats(0, 20))
def test_no_point_exceeds_the_error_bound(model, seed, noise, speed, outlier):
    rng, shapes = np.random.default_rng(seed), make_shapes(model, 30)
    shapes += rng.normal(0, noise, shapes.shape) + speed * np.arange(30)[:, None, None]
    shapes[rng.integers(30) :, rng.integers(70)] += outlier
    assert np.linalg.norm(filter_shapes(shapes) - shapes, axis=2).max() <= 0.024 * SIZE + 1e-9


def test_noise_on_a_static_face_is_suppressed(model):
    shapes = make_shapes(model, 90)
    shapes += np.random.default_rng(0).normal(0, 0.15, shapes.shape)
    assert np.diff(filter_shapes(shapes)[30:], axis=0).std() < np.diff(shapes, axis=0).std() / 6


def test_fast_rigid_motion_has_no_lag(model):
    shapes = make_shapes(model, 30) + 3.0 * np.arange(30)[:, None, None]
    assert np.abs(filter_shapes(shapes) - shapes).max() < 0.02


def test_slow_drift_is_followed(model):
    shapes = make_shapes(model, 200) + 0.02 * np.arange(200)[:, None, None]
    assert np.abs(filter_shapes(shapes) - shapes).max() < 0.25


def test_opening_mouth_is_followed_in_the_same_frame(model):
    shapes = make_shapes(model, 20)
    shapes[10:, [55, 56, 57, 58, 59, 65, 66, 67], 1] += 3
    errors = np.abs(filter_shapes(shapes) - shapes)
    assert errors[10:, 48:68].max() < 0.3
    assert errors[10:, 17:48].max() < 0.1


@pytest.mark.parametrize("time", [5.0, 0.1, -1.0])
def test_gap_or_backward_step_restarts_the_filter(model, time):
    shapes = make_shapes(model, 3)
    shapes[2] += 0.1
    assert np.array_equal(filter_shapes(shapes, [0.07, 0.1, time])[2], shapes[2])


def test_wrong_point_count_is_rejected(model):
    with pytest.raises(ValueError, match="number of points"):
        AdaptiveLandmarkFilter(FACE68, 2, TrackerConfig()).filter_fit(
            Fit(model.shape_model.mean, 1.0, np.ones(68)), 1.0, 0.0
        )
