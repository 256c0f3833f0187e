"""What differs between FFmpeg's capture drivers: enumeration, addressing and capture modes."""

import os
import re
import struct
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
lazy import fcntl

import av
import av.logging
from av.container import InputContainer

from asm.files import get_natural_sort_key

V4L2, AVFOUNDATION, DSHOW = "v4l2", "avfoundation", "dshow"
DRIVER = {"darwin": AVFOUNDATION, "win32": DSHOW}.get(sys.platform, V4L2)
PREFERRED_RATE = 30
MAX_UNCOMPRESSED_WIDTH = 640
"""USB 2 cannot carry larger uncompressed frames at the preferred rate."""
OPEN_TIMEOUT = 20.0
"""Seconds: enough to answer the system's permission dialog."""
VIDIOC_QUERYCAP = 0x80685600
V4L2_CAP_DEVICE_CAPS = 0x80000000
V4L2_CAPTURE_CAPS = 0x1 | 0x1000
"""Single-planar and multi-planar video capture."""

_V4L2_CAPABILITY = struct.Struct("16x32x32s4xII12x")


class CameraDevice(NamedTuple):
    """A camera as the system lists it."""

    number: int
    name: str
    address: str
    """What the driver opens: a device path, a list index or a moniker."""
    identifier: str = ""
    """Stays the same when the camera is reconnected to its port; empty if it is unknown."""

    def __str__(self) -> str:
        return f"camera {self.number} ({self.name})"


def list_cameras() -> list[CameraDevice]:
    """Return the connected cameras, without screens, microphones and metadata nodes."""
    try:
        devices = av.enumerate_input_devices(DRIVER)
    except av.FFmpegError:  # no devices or, with DirectShow, no microphone
        devices = _list_dshow_devices_from_log() if DRIVER == DSHOW else []
    if DRIVER == V4L2:
        return _list_v4l2_cameras(devices)
    devices = [
        device
        for device in devices
        if "video" in device.media_types and not device.description.startswith("Capture screen")
    ]
    cameras = []
    for number, device in enumerate(devices):
        name, identifier = device.description, device.name
        if DRIVER == AVFOUNDATION:
            match = re.fullmatch(r"(.*?)(?: +\[(uid:.*?)\])?(?: \[serial:.*\])?", name, re.DOTALL)
            assert match
            name, identifier = match[1], match[2] or ""
        cameras.append(CameraDevice(number, name, device.name, identifier))
    return cameras


def get_node_number(path: str) -> int:
    """Return N for /dev/videoN, and 0 for any other path."""
    digits = path.rpartition("video")[2]
    return int(digits) if digits.isdecimal() else 0


def open_device(camera: CameraDevice, size: tuple[int, int]) -> InputContainer:
    """Open `camera` in the supported mode nearest to `size`. Raise `av.FFmpegError` if there is none."""
    requested_mode = {"video_size": f"{size[0]}x{size[1]}", "framerate": str(PREFERRED_RATE)}
    if DRIVER == AVFOUNDATION:
        return _open_avfoundation_device(camera, size, requested_mode)
    if DRIVER == V4L2:  # the driver substitutes the nearest size and rate
        address = camera.address
        modes = [requested_mode | {"input_format": "mjpeg"}] if size[0] > MAX_UNCOMPRESSED_WIDTH else []
        modes += [requested_mode, {}]
    else:
        address = f"video={camera.address}"
        modes = [requested_mode, requested_mode | {"video_size": "1280x720"}, {"framerate": "30"}, {}]
        modes = [mode | {"rtbufsize": "64M"} for mode in modes]  # the default is less than one 1080p frame
    for mode in modes[:-1]:
        with suppress(OSError, ValueError):
            return _open_with_options(address, mode)
    return _open_with_options(address, modes[-1])


def _open_with_options(address: str, options: dict[str, str]) -> InputContainer:
    # Without nobuffer, probed V4L2 packets that were never read are released after their buffers are freed.
    options = options | {"fpsprobesize": "0", "fflags": "nobuffer"}
    # As `options`, the requested size and pixel format would also override those that the driver selects.
    return av.open(address, "r", DRIVER, container_options=options, timeout=OPEN_TIMEOUT)


def _open_avfoundation_device(
    camera: CameraDevice, size: tuple[int, int], requested_mode: dict[str, str]
) -> InputContainer:
    """The driver accepts only an exact size and maximum rate, and logs the modes when it rejects one."""
    address = f"{camera.address}:none"
    options = {"pixel_format": "nv12"} | ({"video_device_id": camera.identifier} if camera.identifier else {})
    try:
        with _capture_log() as records:
            return _open_with_options(address, options | requested_mode)
    except av.FFmpegError:
        modes = re.findall(r"(\d+)x(\d+)@\[[\d.]+ ([\d.]+)\]fps", _join_log(records))
        if not modes:
            raise

    def get_mode_cost(mode: tuple[str, str, str]) -> tuple[bool, int, float]:
        width, height, rate = int(mode[0]), int(mode[1]), float(mode[2])
        return (
            rate < PREFERRED_RATE / 2,
            abs(width - size[0]) + abs(height - size[1]),
            abs(rate - PREFERRED_RATE),
        )

    width, height, rate = min(modes, key=get_mode_cost)
    return _open_with_options(address, options | {"video_size": f"{width}x{height}", "framerate": rate})


def _list_v4l2_cameras(devices: list[av.DeviceInfo]) -> list[CameraDevice]:
    cameras = []
    node_counts: Counter[str] = Counter()  # one device may have a color node and an infrared node
    for device in sorted(devices, key=lambda device: get_natural_sort_key(device.name)):
        with suppress(OSError):
            bus, can_capture = _query_v4l2_node(device.name)
            if can_capture:
                node_counts[bus] += 1
                identifier = f"{bus}#{node_counts[bus]}"
                cameras.append(
                    CameraDevice(get_node_number(device.name), device.description, device.name, identifier)
                )
    return cameras


def _query_v4l2_node(path: str) -> tuple[str, bool]:
    """Return the node's bus address and whether it captures video. FFmpeg tests the whole device."""
    descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        response = fcntl.ioctl(descriptor, VIDIOC_QUERYCAP, bytes(_V4L2_CAPABILITY.size))
    finally:
        os.close(descriptor)
    bus, device_flags, node_flags = _V4L2_CAPABILITY.unpack(response)
    flags = node_flags if device_flags & V4L2_CAP_DEVICE_CAPS else device_flags
    return os.fsdecode(bus.rstrip(b"\0")), bool(flags & V4L2_CAPTURE_CAPS)


def _list_dshow_devices_from_log() -> list[av.DeviceInfo]:
    with _capture_log() as records, suppress(av.FFmpegError):
        av.open("dummy", "r", DSHOW, container_options={"list_devices": "true"})
    entries = re.findall(r'^"(.*)" \((.*)\)\n +Alternative name "(.*)"$', _join_log(records), re.MULTILINE)
    return [av.DeviceInfo(moniker, name, False, types.split(", ")) for name, types, moniker in entries]


@contextmanager
def _capture_log() -> Iterator[list[tuple[int, str, str]]]:
    previous_level = av.logging.get_level()
    with av.logging.Capture(local=False) as records:
        av.logging.set_level(av.logging.INFO)
        try:
            yield records
        finally:
            av.logging.set_level(previous_level)


def _join_log(records: list[tuple[int, str, str]]) -> str:
    return "".join(message for _level, _name, message in records)
