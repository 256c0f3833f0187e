"""The fused schedules equal the generic search loop, and `fit_image` orders and limits its results."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import asm
from asm.detection.oriented_box import OrientedBox
from asm.geometry import compute_bounding_box
from asm.sampling import ImageSampler
from asm.search import initialize_shape_from_box, run_schedule
from tracker.bundled import default_model


@pytest.fixture(scope="module")
def portrait():
    import skimage.data

    return cv2.cvtColor(skimage.data.astronaut()[:256, 100:356], cv2.COLOR_RGB2GRAY)


@pytest.mark.parametrize("name", ["cold", "warm", "rest"])
@pytest.mark.parametrize("box", [asm.Box(78, 80, 95, 90), asm.Box(0, 0, 50, 50)])
def test_fused_schedule_equals_generic_loop(portrait, name, box):
    model, sampler = default_model(), ImageSampler(portrait)
    start, schedule = initialize_shape_from_box(model, box), getattr(model, name)
    actual = run_schedule(model, sampler, start, schedule, allow_early_exit=True)
    expected = run_schedule(model, sampler, start, replace(schedule), allow_early_exit=True)
    for actual_field, expected_field in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_field, expected_field, atol=0.02)


def test_max_count_keeps_the_largest_face(portrait):
    image = np.zeros((700, 900), np.uint8)
    image[:512, :512], image[:128, 600:728] = (
        cv2.resize(portrait, (512, 512)),
        cv2.resize(portrait, (128, 128)),
    )
    large, small = asm.fit_image(default_model(), image)
    assert compute_bounding_box(small.points).x > 600
    [only] = asm.fit_image(default_model(), image, max_count=1)
    assert np.abs(only.points - large.points).mean() < 1
    assert len(asm.fit_image(default_model(), image, max_count=2)) == 2


def test_oriented_box_rotates_the_initial_shape_about_its_center():
    box = asm.Box(10, 20, 40, 40)
    oriented = OrientedBox.from_box(box._replace(x=0), 0.5j)._replace(x=10)
    upright, rotated = (
        initialize_shape_from_box(default_model(), item) @ (1, 1j) for item in (box, oriented)
    )
    assert np.allclose(rotated - (30 + 40j), 1j * (upright - (30 + 40j)))


def test_still_falls_back_to_detections_below_the_threshold(portrait):
    model, face = default_model(), cv2.GaussianBlur(portrait, (0, 0), 1)
    layers = model.detector.layers
    score = model.detector.detect(face, 32)[0].score
    bias = layers[-1].bias.copy()
    bias[0] -= np.log(score / (1 - score)) + 2  # the best cell now scores 0.12
    detector = replace(model.detector, layers=(*layers[:-1], replace(layers[-1], bias=bias)))
    assert detector.detect(face, 32) == []
    assert len(asm.fit_image(model, face, detector)) == 1
