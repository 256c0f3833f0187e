"""The image that a notebook shows for a result."""

import cv2
import numpy as np

from asm.face68 import FACE68
from asm.scheme import Scheme
from tracker.drawing.overlay import Layer, Overlay
lazy from tracker.result import Result

MAX_SIDE = 720
_BACKGROUND = 32


def render_png(result: Result) -> bytes:
    """Draw the overlay on the result's image, or on a dark background if it has none."""
    scale = min(MAX_SIDE / max(result.width, result.height), 1.0)
    width, height = max(round(result.width * scale), 1), max(round(result.height * scale), 1)
    canvas = np.full((height, width, 3), _BACKGROUND, np.uint8)
    if result.image is not None:
        resized = cv2.resize(result.image, (width, height), interpolation=cv2.INTER_AREA)
        canvas[:] = np.atleast_3d(resized)[..., :3]
    if result.faces:
        point_count = len(result.faces[0].points)
        scheme = FACE68 if point_count == FACE68.point_count else Scheme(point_count)
        canvas = Overlay(scheme, Layer.RENDER_DEFAULT).draw(canvas, result)
    return cv2.imencode(".png", canvas)[1].tobytes()
