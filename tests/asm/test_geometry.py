import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asm import Box, InputError
from asm.detection.base import BoxCalibration
from asm.geometry import (
    align_procrustes,
    apply_similarity,
    compute_bounding_box,
    estimate_similarity,
    invert_similarity,
    transform_about_centroid,
)
from asm.sampling import ImageSampler
from asm.shape_model import ShapeConstraint, ShapeModel

shifts = st.floats(-1000, 1000)
similarities = st.builds(
    lambda scale, angle, x, y: (scale * float(np.cos(angle)), scale * float(np.sin(angle)), x, y),
    st.floats(0.05, 20),
    st.floats(-np.pi, np.pi),
    shifts,
    shifts,
)
shapes = st.builds(
    lambda seed, n: np.random.default_rng(seed).normal(0, 50, (n, 2)), st.integers(0, 999), st.integers(3, 40)
)
boxes = st.builds(Box, shifts, shifts, st.floats(1, 1000), st.floats(1, 1000))


@given(shapes, similarities)
def test_similarity_is_recovered_and_inverted(shape, similarity):
    transformed = apply_similarity(similarity, shape)
    assert np.allclose(estimate_similarity(shape, transformed), similarity, atol=1e-6)
    assert np.allclose(apply_similarity(invert_similarity(similarity), transformed), shape, atol=1e-6)


@given(shapes, st.lists(similarities, min_size=2, max_size=6))
def test_procrustes_aligns_copies_of_a_shape(shape, poses):
    mean, aligned = align_procrustes(np.stack([apply_similarity(pose, shape) for pose in poses]))
    assert np.allclose(aligned, mean, atol=1e-6)
    assert compute_bounding_box(mean).size == pytest.approx(1)


@given(boxes, boxes)
def test_overlaps_are_symmetric_fractions(first, second):
    assert first.iou(second) == pytest.approx(second.iou(first))
    assert 0 <= first.iou(second) <= first.intersection_over_minimum(second) + 1e-9 <= 1 + 1e-6
    assert first.iou(first) == pytest.approx(1)


@given(shapes, boxes)
def test_learned_calibration_reproduces_the_shape(shape, box):
    labels = transform_about_centroid(
        BoxCalibration().place_shape(shape, box), (0.3 * box.size, -0.1 * box.size), 0.7, 0
    )
    assert np.allclose(
        BoxCalibration.from_boxes("any", [box], [labels]).place_shape(shape, box), labels, atol=1e-6
    )


def make_two_mode_shapes():
    rng = np.random.default_rng(0)
    return rng.normal(0, 50, (12, 2)) + np.tensordot(
        rng.normal(0, (3, 1), (200, 2)), rng.normal(size=(2, 12, 2)), 1
    )


@given(similarities, st.integers(0, 199))
def test_shape_model_preserves_a_training_shape_in_any_pose(pose, index):
    training_shapes = make_two_mode_shapes()
    model, shape = (
        ShapeModel.from_shapes(training_shapes, 0.999),
        apply_similarity(pose, training_shapes[index]),
    )
    assert len(model.components) == 2
    assert (
        np.abs(model.constrain(shape, ShapeConstraint(2, 5.0)) - shape).max()
        < 0.003 * compute_bounding_box(shape).size
    )


def test_shape_model_clips_each_mode_and_drops_the_rest():
    model = ShapeModel.from_shapes(make_two_mode_shapes(), 0.999)
    implausible = model.mean + (np.array([9, 1]) * model.standard_deviations @ model.components).reshape(
        -1, 2
    )
    for constraint, expected in ((ShapeConstraint(2, 1.8), [1.8, 1]), (ShapeConstraint(1, 3.0), [3, 0])):
        constrained = model.constrain(implausible, constraint)
        offset = (
            apply_similarity(invert_similarity(estimate_similarity(model.mean, constrained)), constrained)
            - model.mean
        )
        assert model.components @ offset.ravel() / model.standard_deviations == pytest.approx(
            expected, abs=0.1
        )
    with pytest.raises(InputError):
        model.constrain(implausible[:-1], ShapeConstraint(2, 3.0))


@given(st.floats(0.3, 6), st.floats(-np.pi, np.pi), st.sampled_from([(), (3,), (4,)]))
def test_crop_samples_the_image_at_its_similarity(scale, angle, channels):
    y, x = np.mgrid[:240, :250]
    ramp = np.rint(0.6 * x + 0.4 * y).astype(np.uint8)
    image = np.broadcast_to(ramp.reshape(*ramp.shape, *[1] * len(channels)), ramp.shape + channels)
    to_image = (scale * float(np.cos(angle)), scale * float(np.sin(angle)), 125.3, 119.6)
    expected = apply_similarity(to_image, np.mgrid[:12, :10].T.reshape(-1, 2).astype(float)) @ (0.6, 0.4)
    assert np.abs(ImageSampler(image).crop(to_image, 12, 10).ravel() - expected).max() < 1


def test_crop_averages_when_downscaling():
    noise = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    expected = cv2.resize(noise, (50, 50), interpolation=cv2.INTER_AREA)
    assert np.abs(ImageSampler(noise).crop((4.0, 0.0, 1.5, 1.5), 50, 50) - expected).max() <= 1


@given(st.tuples(*[st.floats()] * 4), st.integers(1, 20), st.integers(1, 20))
def test_crop_never_reads_outside_the_image(to_image, width, height):
    padded = np.pad(np.full((height, width), 7, np.uint8), 30, constant_values=255)
    assert np.allclose(ImageSampler(padded[30:-30, 30:-30]).crop(to_image, 9, 9), 7, atol=0.01)
