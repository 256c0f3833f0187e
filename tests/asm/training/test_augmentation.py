"""Augmented labels stay on their features, and visibility follows the occluders."""

import pickle
from dataclasses import fields, replace

import cv2
import numpy as np
import pytest

import asm
from asm.face68 import FACE68
from asm.training.array_store import ArrayStore
from asm.training.augmentation import Augmenter
from asm.training.config import AugmentationConfig
from asm.training.occlusion import draw_eyewear
from asm.training.sample_source import StoredSource, TrainingSample, get_mirror_order, mirror_sample
from asm.training.textures import draw_scene
from tests.support.synthetic_shapes import make_kite_dataset
from tracker.bundled import default_model

DISABLED = AugmentationConfig(**{field.name: 0.0 for field in fields(AugmentationConfig)})
BACKGROUNDS = [np.full((80, 90), 30, np.uint8)]


def make_face_shape():
    return default_model().shape_model.mean * 100 + 100


@pytest.mark.parametrize("option", ["composite", "low_resolution", "truncation"])
def test_labels_follow_their_pixels(option):
    points, image = np.array([[50.0, 50], [150, 60], [100, 150]]), np.zeros((200, 200), np.uint8)
    for point in points.astype(int):
        cv2.circle(image, point.tolist(), 9, 255, -1)
    config = replace(DISABLED, **{option: 1.0})
    augmenter = Augmenter(asm.Scheme(3), 100, config, np.random.default_rng(0), BACKGROUNDS)
    for _ in range(20):
        sample = augmenter.augment_sample(TrainingSample.from_labels(image, points))
        x, y = np.rint(sample.points[sample.visible > 0]).astype(int).T
        assert (sample.image[y, x] > np.median(sample.image) + 15).all()


def test_mask_hides_mouth_and_not_eyes():
    augmenter = Augmenter(FACE68, 100, replace(DISABLED, mask=1.0), np.random.default_rng(0), BACKGROUNDS)
    for _ in range(10):
        sample = augmenter.augment_sample(
            TrainingSample.from_labels(np.zeros((200, 200), np.uint8), make_face_shape())
        )
        assert not sample.visible[48:].any()
        assert sample.visible[[36, 37, 44, 45]].all()


def test_eyewear_hides_eyes_only_when_opaque():
    points, outcomes = make_face_shape(), set()
    x, y = points[36:42].mean(axis=0).astype(int)
    for seed in range(60):
        dark, light, occluded = (np.full((200, 200), value, np.uint8) for value in (0, 200, 0))
        for image in (dark, light):
            draw_eyewear(image, occluded, [points[36:42], points[42:48]], 100, np.random.default_rng(seed))
        if occluded[y, x]:
            assert int(light[y, x]) - int(dark[y, x]) < 50
        outcomes.add(bool(occluded[y, x]))
    assert outcomes == {True, False}


def test_mirroring_swaps_pupils_and_is_an_involution():
    order = get_mirror_order(FACE68, 70)
    sample = TrainingSample.from_labels(
        np.eye(200, dtype=np.uint8), np.vstack([make_face_shape(), [[80, 70], [125, 71]]])
    )
    mirrored = mirror_sample(sample, order)
    assert mirrored.points[68:].tolist() == [[74, 71], [119, 70]]
    assert np.allclose(mirror_sample(mirrored, order).points, sample.points)


def test_missing_points_have_zero_weight():
    dataset = make_kite_dataset(12)
    dataset.samples[0].points[2] = np.nan
    source, rng = StoredSource.from_dataset(dataset, 100), np.random.default_rng(0)
    samples = [source.draw_sample(rng) for _ in range(100)]
    assert all(np.isfinite(sample.points).all() for sample in samples)
    assert {sample.weights.sum() for sample in samples} == {5, 6}


def test_scenes_accept_tiny_backgrounds():
    rng = np.random.default_rng(0)
    assert {draw_scene([np.zeros((1, 3), np.uint8)], 64, rng).shape for _ in range(60)} == {(64, 64)}


def test_array_store_copy_reads_same_file():
    arrays = [np.arange(6).reshape(2, 3), np.arange(4)]
    store = ArrayStore(arrays)
    assert [array.tolist() for array in pickle.loads(pickle.dumps(store))] == [
        array.tolist() for array in arrays
    ]
