import json
import pickle

import cv2
import numpy as np
import pytest

import tracker
from tracker.sinks.message import to_json


@pytest.fixture(scope="module")
def result(portrait):
    return tracker.Tracker().update(portrait, 0.0)


def test_to_dict_is_the_json_object_in_plain_values(result):
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == json.loads(to_json(result))
    assert result.faces[0].to_dict() == result.to_dict()["faces"][0]
    assert list(result.faces[0].to_dict("gaze")) == ["id", "person_id", "confidence", "box", "gaze"]


def test_result_survives_pickling_and_has_a_short_repr(result):
    assert pickle.loads(pickle.dumps(result)).to_dict("all") == result.to_dict("all")
    assert repr(result).startswith(
        "Result(frame=1, timestamp=0.000, size=512x600, faces=[Face(id=0, person_id=0"
    )
    assert len(repr(result)) < 200


def test_box_encloses_the_points(result):
    (face,) = result.faces
    assert face.box[:4] == pytest.approx((*face.points.min(axis=0), *np.ptp(face.points, axis=0)))


def test_pose_matrix_is_rx_ry_rz_and_the_position():
    matrix = tracker.Pose(1, 2, 3, 0.3, -0.7, 1.1).matrix
    rx, ry, rz = (cv2.Rodrigues(vector)[0] for vector in np.diag([0.3, -0.7, 1.1]))
    np.testing.assert_allclose(matrix[:3, :3], rx @ ry @ rz, atol=1e-12)
    assert matrix[:, 3].tolist() == [1, 2, 3, 1] and not matrix[3, :3].any()


@pytest.mark.parametrize("size", [64, 400])
def test_crop_does_not_depend_on_the_face_position_scale_or_roll(portrait, result, size):
    (face,) = result.faces
    matrix = cv2.getRotationMatrix2D((256, 220), 70, 1.5) + np.array([[0, 0, 150], [0, 0, 200]])
    moved_face = tracker.Face(0, 1.0, face.points @ matrix[:, :2].T + matrix[:, 2], face.point_confidence)
    expected = face.crop(portrait, size)
    actual = moved_face.crop(cv2.warpAffine(portrait, matrix, (900, 900)), size)
    assert actual.shape == (size, size, 3) and expected.std() > 30
    assert cv2.absdiff(actual, expected).mean() < 4


def test_notebook_image_shows_the_points(result):
    image = cv2.imdecode(np.frombuffer(result._repr_png_(), np.uint8), cv2.IMREAD_COLOR)
    x, y = np.rint(result.faces[0].points[8]).astype(int)
    assert image.shape == (600, 512, 3) and image[y, x].max() > 100 > image[-1, -1].max()
