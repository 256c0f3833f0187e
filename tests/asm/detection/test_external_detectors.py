import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest

import asm
from asm.datasets.given_boxes import get_image_detector
from asm.errors import InputError

FACE_BOX = asm.Box(170, 110, 190, 210)
"""In the portrait."""


def test_function_becomes_a_detector():
    def detect_boxes(image):
        return np.array([[0, 0, 40, 40, 0.2], [5, 5, 50, 50, 0.9], [0, 0, 9, 9, 1]])

    detector = asm.as_detector(detect_boxes)
    assert detector.name == "detect_boxes" and asm.as_detector(detector) is detector
    assert detector.detect(None, 20) == [(5, 5, 50, 50, 0.9), (0, 0, 40, 40, 0.2)]
    assert asm.as_detector(lambda image: None).detect(None, 20) == []


@pytest.mark.parametrize("rows", [(1, 2, 3, 4), [(1, 2, 3)], [(0, 0, -5, 5)], [(np.nan, 0, 5, 5)], "face"])
def test_function_with_invalid_output_is_named(rows):
    with pytest.raises(InputError, match="the detector custom"):
        asm.as_detector(lambda image: rows, "custom").detect(None, 1)


def test_given_boxes_match_the_longest_path_suffix(tmp_path):
    (tmp_path / "boxes.csv").write_text("1.png,0,0,10,10\nb\\1.png,0,0,20,20\n")
    given = asm.GivenBoxes.read(tmp_path / "boxes.csv")
    sizes = [
        [box.size for box in get_image_detector(given, name).detect(None, 32)]
        for name in ("a/1.png", "b/1.png", "2.png")
    ]
    assert sizes == [[10], [20], []]
    with pytest.raises(InputError, match="another detector for video"):
        given.detect(None, 32)


@pytest.fixture
def cascade():
    if not hasattr(cv2, "CascadeClassifier"):
        pytest.skip("this OpenCV has no Viola-Jones")
    return Path(cv2.data.haarcascades, "haarcascade_frontalface_alt2.xml")


def test_viola_jones_finds_the_face_at_any_scale(cascade, portrait):
    detector = pickle.loads(pickle.dumps(asm.ViolaJones(cascade)))
    for image, min_size in ((portrait, 100), (portrait[..., 1], 64)):
        assert detector.detect(image, min_size)[0].iou(FACE_BOX) > 0.6
    assert detector.detect(portrait, 300) == detector.detect(portrait[:3, :3], 32) == []


@pytest.mark.parametrize(
    "content", [b"", b"<a>", b"<?xml version='1.0'?>\n<opencv_storage></opencv_storage>", b"\xff"]
)
def test_invalid_cascade_is_rejected(cascade, tmp_path, content):
    (tmp_path / "bad.xml").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.xml: not a cascade"):
        asm.ViolaJones(tmp_path / "bad.xml")


def test_opencv_without_cascades_gives_the_install_command(monkeypatch):
    monkeypatch.delattr(cv2, "CascadeClassifier", raising=False)
    with pytest.raises(InputError, match="opencv-python-headless<5"):
        asm.ViolaJones(__file__)


@pytest.fixture
def white_square_network(tmp_path):
    """YuNet's input and outputs, on a network that finds white 32 px cells."""
    onnx = pytest.importorskip("onnx")
    node, tensor = onnx.helper.make_node, onnx.numpy_helper.from_array
    nodes, constants, outputs = [], [], []
    for stride in (8, 16, 32):
        nodes.append(
            node("AveragePool", ["input"], [f"mean{stride}"], kernel_shape=[stride] * 2, strides=[stride] * 2)
        )
        gain = (stride == 32) / 765
        heads = {"cls": (gain, [0]), "obj": (gain, [0]), "bbox": (0, [0.5, 0.5, 0, 0]), "kps": (0, [0] * 10)}
        for head, (weight, bias) in heads.items():
            name = f"{head}_{stride}"
            constants.append(tensor(np.full((len(bias), 3, 1, 1), weight, np.float32), f"{name}w"))
            constants.append(tensor(np.float32(bias), f"{name}b"))
            constants.append(tensor(np.int64([1, -1, len(bias)]), f"{name}s"))
            nodes.append(
                node("Conv", [f"mean{stride}", f"{name}w", f"{name}b"], [f"{name}c"], kernel_shape=[1, 1])
            )
            nodes.append(node("Transpose", [f"{name}c"], [f"{name}t"], perm=[0, 2, 3, 1]))
            nodes.append(node("Reshape", [f"{name}t", f"{name}s"], [name]))
            outputs.append(onnx.helper.make_tensor_value_info(name, 1, [1, (640 // stride) ** 2, len(bias)]))
    image = onnx.helper.make_tensor_value_info("input", 1, [1, 3, 640, 640])  # fixed, as in the real file
    graph = onnx.helper.make_graph(nodes, "squares", [image], outputs, constants)
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 11)]), tmp_path / "a.onnx"
    )
    return tmp_path / "a.onnx"


def test_yunet_boxes_are_in_image_pixels(white_square_network):
    detector = pickle.loads(pickle.dumps(asm.YuNet(white_square_network)))
    image = np.zeros((200, 300), np.uint8)
    image[64:128, 128:192] = 255
    np.testing.assert_allclose(detector.detect(image, 48), [(127.5, 63.5, 64, 64, 1)], atol=0.01)
    assert detector.detect(np.zeros((70, 50, 3), np.uint8), 24) == []


def test_invalid_yunet_file_is_rejected():
    with pytest.raises(InputError, match="not a YuNet model"):
        asm.YuNet(__file__)
