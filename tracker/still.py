"""One call for a still image."""

import os
from typing import Any

from asm.arrays import Image
from asm.files import PathLike
from asm.search import fit_image
from tracker.bundled import open_detector
from tracker.face.analyzer import analyze_still
from tracker.face.camera import create_camera
from tracker.result import Result
from tracker.tracker import Tracker
lazy from asm.formats.images import read_image


def analyze_image(image: Image | PathLike, *, max_faces: int | None = None, **options: Any) -> Result:
    """Find and analyze the faces in an image file, or in a uint8 array that is gray or BGR.

    The faces are ordered by size, the largest first; `max_faces` limits them. The other options are those
    of `Tracker`: `model`, `detector`, `min_size`, `neutral`, `focal_length` and `fov`.
    """
    tracker = Tracker(max_faces=1 if max_faces is None else max_faces, **options)
    pixels = read_image(image, colour=True) if isinstance(image, str | os.PathLike) else image
    model, config = tracker.model, tracker.config
    detector = open_detector(options.get("detector"), model)
    fits = fit_image(model, pixels, detector, config.min_size, max_count=max_faces)
    height, width = pixels.shape[:2]
    camera = create_camera(width, height, config.focal_length, config.fov)
    faces = [
        analyze_still(index, fit, model, camera, tracker.given_neutral) for index, fit in enumerate(fits)
    ]
    return Result(1, 0.0, width, height, faces, pixels)
