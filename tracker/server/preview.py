"""The JPEG that /video sends: a frame, with the overlay that the client requested."""

from typing import Any

import cv2

from asm.validation import require
from tracker.drawing.overlay import Layer, Overlay
from tracker.drawing.resize import resize_to_fit
from tracker.media.frame import Frame
from tracker.result import Result
lazy from tracker.tracker import Tracker

DEFAULT_SIDE = 960
MIN_SIDE, MAX_SIDE = 160, 1280
PLAIN_PARAMETERS = (cv2.IMWRITE_JPEG_QUALITY, 80)
OVERLAY_PARAMETERS = (  # chroma subsampling would smear thin colored lines
    *(cv2.IMWRITE_JPEG_QUALITY, 85),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


def encode_preview(frame: Frame, result: Result, tracker: Tracker, request: dict[str, Any]) -> bytes:
    """`request` may hold `size` (the longer side, in pixels), `layers` and `mirrored`."""
    size, layer_names = request.get("size", DEFAULT_SIDE), request.get("layers", ["all"])
    require(isinstance(size, int | float), f"size must be a number of pixels, got {size!r}")
    require(
        isinstance(layer_names, list) and all(isinstance(name, str) for name in layer_names),
        f"layers must be a list of names, got {layer_names!r}",
    )
    side = int(min(max(size, MIN_SIDE), MAX_SIDE))
    image = resize_to_fit(frame, side, side)
    if layer_names or request.get("mirrored"):
        overlay = Overlay(tracker.model.scheme, Layer.from_names(layer_names), bool(request.get("mirrored")))
        overlay.draw(image, result)
    return cv2.imencode(".jpg", image, OVERLAY_PARAMETERS if layer_names else PLAIN_PARAMETERS)[1].tobytes()
