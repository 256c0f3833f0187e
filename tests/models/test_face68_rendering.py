"""The renderer of synthetic training faces keeps labels and pixels together."""

import runpy

import cv2
import numpy as np
import pytest

from asm.training.array_store import ArrayStore
from tracker.models.face68_mesh import FaceMesh
from tracker.models.face68_rendering import FaceRenderer

FACE_COUNT = 60


@pytest.fixture(scope="module")
def open_faces(data):
    arrays = runpy.run_path(str(data.parent / "open_data.py"))["load_arrays"](0.011, False)
    jaw_candidates = np.load(data / "open/labels.npz")["jaw_candidates"].astype(float)
    mesh = FaceMesh(
        arrays["mean_mesh"].astype(float),
        arrays["triangles"].astype(np.int64),
        arrays["point_table"].astype(float),
        jaw_candidates,
    )
    return mesh, arrays


@pytest.fixture(scope="module")
def renderer(open_faces, data):
    """Each image is black, with a white disk on the tip of the nose."""
    mesh, arrays = open_faces
    tips = np.rint(arrays["points"][:FACE_COUNT, 30, :2]).astype(int).tolist()
    images = ArrayStore(cv2.circle(np.zeros((320, 320), np.uint8), tip, 6, 255, -1) for tip in tips)
    model = np.load(data / "open/ict_face_model.npz")
    deltas = dict(zip(model["expression_names"].tolist(), model["expressions"][:, :68], strict=True))
    rows = arrays["mesh"][:FACE_COUNT], arrays["rotations"][:FACE_COUNT], np.ones((FACE_COUNT, 70))
    return FaceRenderer(mesh, images, *rows, deltas)


def test_projected_points_equal_the_labels(open_faces):
    mesh, arrays = open_faces
    for row in range(0, len(arrays["mesh"]), 50):
        actual = mesh.project_points(arrays["mesh"][row], arrays["rotations"][row])
        np.testing.assert_allclose(actual[:68], arrays["points"][row, :, :2], atol=0.01)


@pytest.mark.parametrize("turns_head", [False, True])
def test_nose_label_stays_on_its_texture(renderer, turns_head):
    rng = np.random.default_rng(0)
    for index in range(FACE_COUNT):
        sample = renderer.render_face(index, turns_head, True, rng)
        x, y = np.rint(sample.points[30]).astype(int)
        assert sample.image[y - 2 : y + 3, x - 2 : x + 3].max() == 255


def test_shut_eye_has_no_pupil_label(renderer):
    rng = np.random.default_rng(0)
    samples = [renderer.render_face(index, False, True, rng) for index in range(FACE_COUNT)]
    gaps = np.array([np.linalg.norm(sample.points[41] - sample.points[37]) for sample in samples])
    has_pupil = np.array([sample.weights[68] > 0 for sample in samples])
    assert (gaps < 0.5).any() and not has_pupil[gaps < 0.5].any()
    assert has_pupil[gaps > 5].all()
