"""Render docs/images/overlay.jpg: python -m tests.benchmarks.overlay_image

The footage is Intel's (github.com/intel-iot-devkit/sample-videos, CC BY 4.0); no other may be shown.
"""

from pathlib import Path

import cv2
import numpy as np

import tracker
from tests.benchmarks import DATA
from tests.support.video_files import decode_all_frames
from tracker.drawing.resize import resize_to_fit

CLIP = DATA / "video/clips/intel_head-pose-face-detection-female.gif"
CROP = np.s_[25:215, 95:365]
FRAME_INDEX = 14
CREDIT = "Footage: Intel sample-videos, CC BY 4.0, cropped"
OUTPUT_PATH = Path(__file__).parents[2] / "docs/images/overlay.jpg"


def main():
    face_tracker = tracker.Tracker()
    for original in decode_all_frames(CLIP)[0][: FRAME_INDEX + 1]:
        frame = tracker.Frame.from_array(original.number, original.timestamp, original.colour()[CROP])
        result = face_tracker.update(frame.gray, frame.timestamp)
    image = tracker.Overlay(face_tracker).draw(resize_to_fit(frame, 960, 960), result, CREDIT)
    cv2.imwrite(str(OUTPUT_PATH), image, (cv2.IMWRITE_JPEG_QUALITY, 90))
    print(f"Wrote {OUTPUT_PATH}")


if __name__ == "__main__":
    main()
