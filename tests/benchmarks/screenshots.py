"""Recreate docs/images/page.jpg: python -m tests.benchmarks.screenshots [--preview DIRECTORY]

The footage is Intel's (github.com/intel-iot-devkit/sample-videos, CC BY 4.0); no other may be shown.
"""

import argparse
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

import tracker
from tests.benchmarks import DATA
from tests.support.browser import get_text, launch_browser, set_viewport
from tests.support.live import wait_until

CLIP_PATH = DATA / "video/clips/intel_head-pose-face-detection-female.gif"
OUTPUT_PATH = Path(__file__).parents[2] / "docs/images/page.jpg"
CREDIT = "Footage: Intel sample-videos, CC BY 4.0, cropped"
FRAME_RATE = 12
CROP = np.s_[25:215, 95:365]
LAST_FRAME_INDEX = 14


def generate_frames():
    """Play the clip forward and backward until the plots are full."""
    with av.open(CLIP_PATH) as container:
        images = [frame.to_ndarray(format="bgr24")[CROP] for frame in container.decode(video=0)]
    images = [cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for image in images]
    period = images + images[-2:0:-1]
    for index, image in enumerate(islice(cycle(period), 3 * len(period) + LAST_FRAME_INDEX + 1)):
        yield tracker.Frame.from_array(index + 1, index / FRAME_RATE, image)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preview", type=Path, help="also write PNGs at 360 and 1440 px to this directory")
    preview_directory, face_tracker = parser.parse_args().preview, tracker.Tracker()
    with launch_browser() as browser, tracker.Feed(face_tracker, port=0, name=CREDIT) as feed:
        browser.get(feed.url)
        wait_until(lambda: get_text(browser, "state") == "No frames")

        def show_frame(frame, result):
            feed.write(frame, result)
            wait_until(lambda: browser.execute_script("return +video.dataset.frame") == frame.number)

        def capture_page(width, height, group):
            set_viewport(browser, width, height)
            browser.execute_script(f"document.querySelector('[value={group}]').click()")
            feed.write(frame, result)  # the page dims when frames stop
            browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 200))")
            return cv2.imdecode(np.frombuffer(browser.get_screenshot_as_png(), np.uint8), cv2.IMREAD_COLOR)

        for frame in generate_frames():
            show_frame(frame, result := face_tracker.update(frame.gray, frame.timestamp))
        cv2.imwrite(OUTPUT_PATH, capture_page(1440, 900, "expression"), (cv2.IMWRITE_JPEG_QUALITY, 88))
        print(f"Wrote {OUTPUT_PATH}")
        for group in ("expression", "action_units", "emotions", "measurements") if preview_directory else ():
            for width, height in ((1440, 900), (360, 1800)):
                cv2.imwrite(preview_directory / f"{group}_{width}.png", capture_page(width, height, group))


if __name__ == "__main__":
    main()
