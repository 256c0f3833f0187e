"""OpenCV's detectors, each from the user's own file."""

import threading
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from asm.arrays import Image, as_bgr
from asm.detection.adapters import filter_and_sort_boxes
from asm.errors import InputError
from asm.files import PathLike, prefix_errors_with_path, read_bytes
from asm.geometry import Box
from asm.limits import MAX_MODEL_BYTES

NO_CASCADES_MESSAGE = (
    f"OpenCV {cv2.__version__} has no Viola-Jones detector in its main package: install OpenCV 4 "
    '(pip install "opencv-python-headless<5", or "opencv-python<5" if you have that), '
    "or use another detector"
)


class _OpenCVDetector:
    """Holds one of OpenCV's objects, which can be neither pickled nor shared between threads."""

    min_window_size: int
    """The image is downscaled until an object of `min_size` has this size in pixels."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        self._lock = threading.Lock()
        with prefix_errors_with_path(path):
            self._engine = self._load_engine(read_bytes(path, MAX_MODEL_BYTES))

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.path,)

    def detect(self, image: Image, min_size: float, max_size: float = np.inf) -> list[Box]:
        height, width = image.shape[:2]
        factor = min(1.0, self.min_window_size / max(min_size, 1))
        size = max(1, round(width * factor)), max(1, round(height * factor))
        resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        with self._lock:
            rows = self._detect_rows(np.asarray(resized, np.uint8))
        scale_x, scale_y = width / size[0], height / size[1]
        boxes = (
            Box(x * scale_x - 0.5, y * scale_y - 0.5, w * scale_x, h * scale_y, score)
            for x, y, w, h, score in rows
        )
        return filter_and_sort_boxes((box for box in boxes if np.isfinite(box).all()), min_size, max_size)

    def _load_engine(self, content: bytes) -> Any:
        raise NotImplementedError

    def _detect_rows(self, image: Image) -> list[list[float]]:
        raise NotImplementedError


class ViolaJones(_OpenCVDetector):
    """A Haar or LBP cascade."""

    min_window_size = 32

    @property
    def name(self) -> str:
        return f"viola-jones {self.path.stem}"  # cascades frame the object differently

    def _load_engine(self, content: bytes) -> Any:
        if not hasattr(cv2, "CascadeClassifier"):
            raise InputError(NO_CASCADES_MESSAGE)
        cascade = cv2.CascadeClassifier()
        try:
            storage = cv2.FileStorage(
                content.decode("utf-8-sig"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY
            )
            # The format of OpenCV 1 and 2 can be read only from a path.
            if cascade.read(storage.getFirstTopLevelNode()) or cascade.load(str(self.path)):
                return cascade
        except cv2.error, SystemError, ValueError, TypeError:
            pass
        raise InputError("not a cascade file that OpenCV can read")

    def _detect_rows(self, image: Image) -> list[list[float]]:
        window = (self.min_window_size * 3 // 4,) * 2
        boxes, votes = self._engine.detectMultiScale2(image, scaleFactor=1.1, minNeighbors=3, minSize=window)
        return [[*map(float, box), float(vote / (vote + 3))] for box, vote in zip(boxes, votes, strict=True)]


class YuNet(_OpenCVDetector):
    """The face detector of the OpenCV Zoo, such as `face_detection_yunet_2023mar.onnx`."""

    name = "yunet"
    min_window_size = 24
    max_object_size = 256
    """The network misses faces much larger than this, so a large image is also searched downscaled."""

    def _load_engine(self, content: bytes) -> Any:
        try:
            weights, no_config = np.frombuffer(content, np.uint8), np.empty(0, np.uint8)
            network = cv2.FaceDetectorYN.create("onnx", weights, no_config, (64, 64), 0.6)
            network.detect(np.zeros((64, 64, 3), np.uint8))
        except cv2.error:
            raise InputError(
                "not a YuNet model that this OpenCV can run (use the 2023mar file or later)"
            ) from None
        return network

    def _detect_rows(self, image: Image) -> list[list[float]]:
        rows: list[list[float]] = []
        factor = 1
        while True:
            self._engine.setInputSize(image.shape[1::-1])
            _, faces = self._engine.detect(as_bgr(image))
            rows += [] if faces is None else (faces[:, [0, 1, 2, 3, 14]] * (*[factor] * 4, 1)).tolist()
            if min(image.shape[:2]) <= self.max_object_size:
                break
            image = np.asarray(
                cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA), np.uint8
            )
            factor *= 4
        return [
            rows[k] for k in cv2.dnn.NMSBoxes([row[:4] for row in rows], [row[4] for row in rows], 0, 0.3)
        ]
