"""Lookup of a camera, and reconnection to the same physical device."""

import errno
from pathlib import Path

import av
from av.container import InputContainer

from asm.errors import InputError
from tracker.sources import camera_drivers
from tracker.sources.camera_drivers import (
    AVFOUNDATION,
    DSHOW,
    V4L2,
    CameraDevice,
    get_node_number,
    list_cameras,
    open_device,
)

PERMISSION_ADVICE = {
    V4L2: "add yourself to the group `video` and log in again",
    AVFOUNDATION: "allow your terminal under System Settings > Privacy & Security > Camera",
    DSHOW: "allow desktop apps under Settings > Privacy & security > Camera",
}


class CameraConnector:
    """Opens one camera repeatedly. Its number may change, and another camera may take it."""

    def __init__(self, camera: CameraDevice, size: tuple[int, int]) -> None:
        self._camera, self._size = camera, size
        self._other_identifiers = {other.identifier for other in list_cameras()} - {camera.identifier}

    def connect(self) -> InputContainer:
        """Open the camera at its current address."""
        try:
            return open_device(self._locate_camera(), self._size)
        except av.FFmpegError as error:
            raise InputError(f"cannot open {self._camera}: {_format_open_error(error)}") from None

    def _locate_camera(self) -> CameraDevice:
        camera = self._camera
        if camera.name == camera.address:  # not listed, so only its path is known
            return camera
        # In another port the camera has a new identifier, but not that of a camera that was already there.
        candidates = [
            other
            for other in list_cameras()
            if other.name == camera.name and other.identifier not in self._other_identifiers
        ]
        if not candidates:
            raise InputError(f"{camera} is not connected")
        return min(candidates, key=lambda other: (other.identifier != camera.identifier, other != camera))


def find_camera(selector: int | str) -> CameraDevice | None:
    """Return the camera with this number, device path or case-insensitive part of its name."""
    cameras = list_cameras()
    if camera_drivers.DRIVER == V4L2 and (isinstance(selector, int) or selector.startswith("/dev/")):
        link = Path(f"/dev/video{selector}" if isinstance(selector, int) else selector)
        path = link.resolve()
        # A camera without read permission is not listed; opening it gives the precise error.
        unlisted = CameraDevice(get_node_number(path.name), str(link), str(link)) if path.exists() else None
        return next((camera for camera in cameras if camera.address == str(path)), unlisted)
    if isinstance(selector, int):
        return next((camera for camera in cameras if camera.number == selector), None)
    key = _normalize_name(selector)
    matches = [camera for camera in cameras if _normalize_name(camera.name) == key]
    matches = matches or [camera for camera in cameras if key and key in _normalize_name(camera.name)]
    if len({camera.name for camera in matches}) > 1:
        raise InputError(f"the camera name {selector!r} matches {' and '.join(map(str, matches))}")
    return matches[0] if matches else None


def format_camera_choices() -> str:
    """Return the end of a message about a missing camera."""
    if cameras := list_cameras():
        return f"available: {', '.join(map(str, cameras))}"
    return "no camera was found. To try without one, play a video: asmtrack live FILE"


def _format_open_error(error: av.FFmpegError) -> str:
    advice = PERMISSION_ADVICE[camera_drivers.DRIVER]
    if error.errno == errno.EBUSY:
        return "it is busy; close the program that is using it"
    if error.errno in (errno.EACCES, errno.EPERM):
        return f"permission denied; {advice}"
    if camera_drivers.DRIVER != V4L2:  # these drivers return one error code for every cause
        return f"close any program that is using it, and {advice}"
    return f"it provides no video ({error.strerror}); asmtrack live --list-cameras lists the cameras"


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().split())  # macOS names contain no-break spaces
