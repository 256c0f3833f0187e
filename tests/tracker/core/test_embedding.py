from dataclasses import replace

import numpy as np
import pytest

from asm.sampling import ImageSampler
from tests.support.faces import load_face_fixture, make_background
from tests.support.synthetic_video import add_noise, apply_affine, make_affine, paste_object
from tracker.bundled import default_model
from tracker.core.embedding import SAME_PERSON_SIMILARITY, compute_asymmetry, create_embedder


def embed_face(name, size=160, angle=0.0, gain=1.0):
    face = load_face_fixture(name)
    matrix = make_affine(face.points, (320, 240), size, angle)
    image = gain * paste_object(make_background(), face.image, face.points, matrix)
    sampler = ImageSampler(add_noise(image, np.random.default_rng(0)))
    return create_embedder(default_model()).compute_embedding(sampler, apply_affine(face.points, matrix))


@pytest.mark.parametrize("condition", [{"size": 60}, {"angle": 1.6}, {"gain": 0.4}])
def test_embedding_separates_people_across_conditions(condition):
    probe = embed_face("hopper", **condition)
    assert np.linalg.norm(probe) == pytest.approx(1, abs=1e-5)
    assert probe @ embed_face("hopper") > SAME_PERSON_SIMILARITY + 0.1
    assert probe @ embed_face("astronaut", **condition) < SAME_PERSON_SIMILARITY - 0.2


@pytest.mark.parametrize("offset", [0, -5000])
def test_embedding_is_finite_on_blank_image_and_outside_it(offset):
    sampler = ImageSampler(np.zeros((480, 640), np.uint8))
    points = load_face_fixture("hopper").points + offset
    assert np.isfinite(create_embedder(default_model()).compute_embedding(sampler, points)).all()


def test_other_scheme_has_no_embedder():
    model = default_model()
    assert create_embedder(replace(model, scheme=replace(model.scheme, name="other"))) is None


def test_asymmetry_is_positive_when_the_right_half_is_wider():
    points = default_model().shape_model.mean.copy()
    assert abs(compute_asymmetry(points)) < 0.1
    points[27:36] += 0.4 * (points[45] - points[36])
    assert compute_asymmetry(points) > 0.7
