"""Face images for the report, which holds them only on request."""

import base64
import threading
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from asm.arrays import Indices
from asm.errors import InputError
from tracker.offline.summary.events import get_angle
from tracker.offline.summary.quality import FrameState, compute_face_size
from tracker.offline.summary.series import PersonSeries
from tracker.sources.factory import open_file

THUMBNAIL_SIZE = 96
SIDE_PER_EYE_DISTANCE = 2.6


def create_thumbnail(video_path: Path, person: PersonSeries, states: Indices) -> str:
    """Return the person's most frontal usable frame as a base64 JPEG."""
    sizes = compute_face_size(person.rows)
    costs = np.nan_to_num(np.hypot(get_angle(person, "yaw"), get_angle(person, "pitch")))
    costs += 1000 * (states != FrameState.USABLE) + 0 * (sizes + person.rows["frame"])
    if np.isnan(costs).all():
        raise InputError("the result has no frame numbers or no 68 points")
    index = np.nanargmin(costs)
    # At 1 frame per second, a time selects a frame by number, whatever timestamps the result was given.
    source = open_file(video_path, start=person.rows["frame"][index] - 1, fps=1)
    with closing(source), closing(source.read_frames(threading.Event())) as frames:
        image = next(frames).colour()
    x, y = (0.75 * person.rows[f"{axis}_27"][index] + 0.25 * person.rows[f"{axis}_8"][index] for axis in "xy")
    side = int(np.clip(SIDE_PER_EYE_DISTANCE * sizes[index], 1, max(image.shape)))
    crop = cv2.resize(
        cv2.getRectSubPix(image, (side, side), (x, y)), (THUMBNAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA
    )
    return base64.b64encode(cv2.imencode(".jpg", crop, (cv2.IMWRITE_JPEG_QUALITY, 80))[1].tobytes()).decode()
