import cv2
import numpy as np
import pytest

import tracker
from asm.errors import InputError


def test_path_and_array_give_every_face_with_its_analysis(portrait, tmp_path):
    image = np.hstack([portrait, cv2.copyMakeBorder(portrait[::2, ::2], 0, 300, 0, 0, cv2.BORDER_CONSTANT)])
    cv2.imwrite(path := tmp_path / "two.png", image)
    result = tracker.analyze_image(path)
    assert result.to_dict("all") == tracker.analyze_image(image).to_dict("all")
    large, small = result.faces
    assert large.box.size == pytest.approx(2 * small.box.size, rel=0.1)
    assert (large.id, small.id) == (large.person_id, small.person_id) == (0, 1)
    assert sum(large.emotions.values()) == pytest.approx(1) and large.mesh.shape == (478, 3)
    assert len(tracker.analyze_image(image, max_faces=1).faces) == 1
    assert cv2.imdecode(np.frombuffer(result._repr_png_(), np.uint8), cv2.IMREAD_COLOR).std() > 40


def test_blank_image_has_no_faces_and_a_missing_file_is_named():
    assert tracker.analyze_image(np.zeros((64, 64), np.uint8)).faces == []
    with pytest.raises(InputError, match=r"absent\.jpg"):
        tracker.analyze_image("absent.jpg")
