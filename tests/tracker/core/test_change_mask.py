import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from asm.geometry import Box
from asm.sampling import ImageSampler
from tests.support.synthetic_video import add_noise
from tracker.core.change_mask import ChangeMask
from tracker.core.scale_band import cover_with_regions

SCENE = cv2.resize(skimage.data.coffee()[..., 1], (800, 600))


def compare_frame(mask, frame):
    mask.start_pass()
    return mask.find_changed_blocks(
        ImageSampler(frame), slice(0, mask.row_count), slice(0, mask.column_count)
    )


def make_mask(frame):
    mask = ChangeMask(*frame.shape[::-1], 32)
    assert compare_frame(mask, frame).mean() > 0.5
    return mask


def test_sensor_noise_is_not_a_change():
    assert not compare_frame(make_mask(SCENE), add_noise(SCENE, np.random.default_rng(0), 3)).any()


@pytest.mark.parametrize(("x", "y"), [(2, 0), (13, 6), (50, 21)])
def test_pan_changes_little_but_the_leading_edge(x, y):
    is_changed = compare_frame(make_mask(SCENE[:480, :640]), SCENE[y : y + 480, x : x + 640])
    assert is_changed[:-1, :-2].mean() < 0.05


@pytest.mark.parametrize("gain", [1, 0.15])
def test_small_face_changes_its_own_blocks(hopper, gain):
    rng = np.random.default_rng(0)
    for x, y in rng.uniform(40, 560, (10, 2)):
        before, after = (
            (gain * frame).astype(np.uint8) for frame in (SCENE, hopper.render_onto(SCENE, (x, y), 32))
        )
        rows, columns = compare_frame(make_mask(before), after).nonzero()
        distances = np.maximum(abs(32 * rows + 16 - y), abs(32 * columns + 16 - x))
        assert distances.min() < 26
        assert distances.max() < 56


def test_slow_fade_accumulates_into_a_change(hopper):
    mask = make_mask(SCENE)
    frames = (
        hopper.render_onto(SCENE, (400, 300), 40, opacity=opacity) for opacity in np.linspace(0.02, 1, 50)
    )
    changes = [compare_frame(mask, frame).any() for frame in frames]
    assert any(changes) and not changes[0]


def test_invalidated_box_changes_once():
    mask = make_mask(frame := skimage.data.gravel())
    mask.invalidate_box(Box(64, 96, 32, 32))
    assert np.argwhere(compare_frame(mask, frame)).tolist() == [[3, 2]]
    assert not compare_frame(mask, frame).any()


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)), st.floats(0.5, 4))
def test_regions_cover_each_set_cell_exactly_once(is_set, min_gap):
    counts = np.zeros(is_set.shape, int)
    for top, bottom, left, right in cover_with_regions(is_set, 0, 0, min_gap):
        counts[top:bottom, left:right] += 1
        assert is_set[top:bottom, left:right].any()
    assert counts.max() <= 1
    assert counts[is_set].all()
