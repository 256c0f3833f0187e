"""Tests of FFmpeg's real V4L2 demuxer, on an emulated device that is preloaded into a subprocess."""

import json
import os
import shutil
import subprocess
import sys

import av
import pytest

from tests.benchmarks import DATA
from tests.support.live import encode_jpeg
from tests.support.video_files import make_images

EMULATOR_SOURCE = DATA.parent / "fake_camera.c"
PROGRAM = """
import json, sys
from tracker.sources.camera_drivers import list_cameras
from tracker.sources.factory import open_live
from tracker.sources.reader import FrameReader

numbers, messages, frames = [camera.number for camera in list_cameras()], [], []
with FrameReader(open_live(sys.argv[1], notify=messages.append)) as reader:
    while not frames or frames[-1].number < 12:
        frames.append(next(reader))
FrameReader(open_live(sys.argv[1] if not messages else "fake")).close()
contrast = min(float(frame.colour().std()) for frame in frames)
print(json.dumps({"numbers": numbers, "messages": messages, "contrast": contrast}))
"""


@pytest.fixture(scope="module")
def capture_frames(tmp_path_factory):
    if not (sys.platform == "linux" and EMULATOR_SOURCE.exists() and shutil.which("gcc")):
        pytest.skip("needs Linux, gcc and ../shared/fake_camera.c")
    directory = tmp_path_factory.mktemp("v4l2")
    command = ["gcc", "-shared", "-fPIC", "-pthread", "-o", directory / "camera.so", EMULATOR_SOURCE, "-ldl"]
    subprocess.run(command, check=True)
    frames = [av.VideoFrame.from_ndarray(image, "bgr24") for image in make_images()]
    (directory / "yuyv").write_bytes(
        b"".join(frame.to_ndarray(format="yuyv422").tobytes() for frame in frames)
    )
    (directory / "mjpeg").write_bytes(b"".join(map(encode_jpeg, make_images())))

    def capture(selector, pixel_format, **variables):
        variables |= {"LD_PRELOAD": directory / "camera.so", "CAM_FILE": directory / pixel_format}
        # The size differs from the requested one, so the driver's substitution is tested too.
        variables |= {"CAM_SIZE": "320x240", "CAM_FPS": 100, "MALLOC_PERTURB_": 165}
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        output = subprocess.check_output(
            [sys.executable, "-c", PROGRAM, selector], env=environment, timeout=60
        )
        return json.loads(output)

    return capture


@pytest.mark.parametrize(
    ("pixel_format", "frame_number", "mode"),
    [("yuyv", 1, "flag"), ("yuyv", 6, "truncate"), ("mjpeg", 1, "flag"), ("mjpeg", 6, "zero")],
)
def test_corrupt_frame_does_not_interrupt_capture(capture_frames, pixel_format, frame_number, mode):
    report = capture_frames("77", pixel_format, CAM_BAD=frame_number, CAM_BAD_MODE=mode)
    assert report["messages"] == [] and report["contrast"] > 20


@pytest.mark.parametrize(
    ("selector", "pixel_format"), [("77", "yuyv"), ("/dev/v4l/by-id/fake-camera", "mjpeg"), ("fake", "yuyv")]
)
def test_unplugged_camera_reconnects_under_its_new_number(capture_frames, selector, pixel_format):
    report = capture_frames(
        selector, pixel_format, CAM_UNPLUG=6, CAM_REPLUG=150, CAM_RENUMBER=1, CAM_METADATA=1
    )
    assert report["numbers"] == [77] and report["contrast"] > 20
    assert [message.split()[-1] for message in report["messages"]] == ["Reconnecting.", "reconnected."]
