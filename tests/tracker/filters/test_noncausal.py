import numpy as np
import pytest

from tracker.bundled import default_model
from tracker.filters.noncausal import FILTER_MARGIN, NoncausalLandmarkFilter, ShrinkageConfig

INTERVAL = 1 / 30
SIZE = 150
UPPER_LIDS, LOWER_LIDS = [37, 38, 43, 44], [41, 40, 47, 46]


@pytest.fixture(scope="module")
def landmark_filter():
    model = default_model()
    return NoncausalLandmarkFilter(model.scheme, model.shape_model.mean, 0)


def make_track(frame_count, amplitude=0.0, frequency=1.0):
    """The mean face, which oscillates by `amplitude` pixels and rolls in proportion."""
    mean = default_model().shape_model.mean
    shape = (mean - mean.mean(axis=0)) @ [1, 1j] * SIZE / np.ptp(mean, axis=0).mean()
    phase = np.sin(2 * np.pi * frequency * INTERVAL * np.arange(frame_count))[:, None]
    track = shape * np.exp(0.003j * amplitude * phase) + amplitude * phase + 320 + 240j
    return np.stack([track.real, track.imag], axis=-1)


def add_noise(track, deviation=0.4, seed=0):
    rng = np.random.default_rng(seed)
    return track + rng.normal(0, deviation, track.shape) + rng.normal(0, deviation / 2, (len(track), 1, 2))


def compute_jitter(error):
    return np.sqrt(np.mean(np.diff(error, axis=0) ** 2))


@pytest.mark.parametrize(("amplitude", "max_ratio"), [(0, 0.15), (100, 0.3)])
def test_filter_reduces_jitter_of_still_and_moving_faces(landmark_filter, amplitude, max_ratio):
    truth = make_track(200, amplitude)
    raw = add_noise(truth)
    actual = compute_jitter(landmark_filter.smooth_track(raw, INTERVAL) - truth)
    assert actual < max_ratio * compute_jitter(raw - truth)


def test_filter_has_no_lag(landmark_filter):
    truth = make_track(200, 100, frequency=1.5)
    error = landmark_filter.smooth_track(add_noise(truth), INTERVAL) - truth
    velocity = np.gradient(truth, axis=0)
    lag_frames = -np.sum(error * velocity) / np.sum(velocity**2)
    assert abs(lag_frames) < 0.002


@pytest.mark.parametrize("duration", [1, 2, 4])
def test_filter_keeps_short_blink(landmark_filter, duration):
    truth = make_track(80)
    truth[40 : 40 + duration, UPPER_LIDS] = truth[40 : 40 + duration, LOWER_LIDS]
    smoothed = landmark_filter.smooth_track(add_noise(truth, 0.2), INTERVAL)
    gap = (smoothed[:, LOWER_LIDS, 1] - smoothed[:, UPPER_LIDS, 1]).mean(axis=1)
    assert gap[40 : 40 + duration].max() < 0.2 * gap[0]
    assert min(gap[39], gap[40 + duration]) > 0.8 * gap[0]


def test_filter_keeps_jump_sharp(landmark_filter):
    truth = make_track(60)
    truth[30:] += 40
    assert abs(landmark_filter.smooth_track(add_noise(truth, 0.1), INTERVAL) - truth).max() < 1


@pytest.mark.parametrize("seed", range(12))
def test_displacement_is_bounded_for_any_input(landmark_filter, seed):
    rng = np.random.default_rng(seed)
    raw = add_noise(make_track([1, 2, 3, 4, 49, 50][seed % 6], 50), rng.choice([0, 1, 30]), seed)
    smoothed = landmark_filter.smooth_track(raw, rng.choice([1 / 1000, 1 / 30, 0.4]))
    bound = ShrinkageConfig().max_displacement * np.ptp(raw, axis=1).mean(axis=1, keepdims=True)
    assert np.all(np.linalg.norm(smoothed - raw, axis=2) <= bound * (1 + 1e-9))


@pytest.mark.parametrize("interval", [1 / 30, 1 / 240])
def test_output_depends_only_on_frames_within_margin(landmark_filter, interval):
    raw = add_noise(make_track(400, 30))
    expected = landmark_filter.smooth_track(raw, interval)[200]
    actual = landmark_filter.smooth_track(raw[200 - FILTER_MARGIN : 201 + FILTER_MARGIN], interval)
    np.testing.assert_allclose(actual[FILTER_MARGIN], expected, atol=1e-5)
