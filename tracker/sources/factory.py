"""Selection of the source for a path, URL or camera."""

import math
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
lazy import logging

lazy import PIL.Image

from asm.errors import InputError
from asm.files import PathLike, prefix_errors_with_path
from asm.formats.images import IMAGE_SUFFIXES, list_files
from asm.urls import is_url, redact_url
from tracker.sources.time_range import TimeRange
lazy from tracker.media.container import open_container, select_video_stream
lazy from tracker.sources.cameras import CameraConnector, find_camera, format_camera_choices
lazy from tracker.sources.image_sequence import ImageSequenceSource
lazy from tracker.sources.playback import RealTimeFileSource
lazy from tracker.sources.stream import ReconnectingStreamSource
lazy from tracker.sources.urls import open_url
lazy from tracker.sources.video_file import VideoFileSource

# fmt: off
VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".wmv", ".asf", ".flv",
    ".f4v", ".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".dv", ".ogv", ".rm",
    ".rmvb", ".nut", ".ivf", ".y4m", ".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".gif", ".apng",
    ".dav", ".tod",
)
"""Files that count as video even if they cannot be opened, so that the failure is reported."""
NON_VIDEO_SUFFIXES = (
    ".csv", ".jsonl", ".json", ".parquet", ".pts", ".txt", ".xml", ".html", ".asm", ".partial", ".lrv",
    ".thm", ".m3u", ".m3u8", ".mpd", ".sdp", ".ffconcat",
)
"""Results, labels, cameras' low-resolution proxies and playlists, which are not probed."""
# fmt: on
UNSUPPORTED_IMAGE_SUFFIXES = (".heic", ".heif")
"""FFmpeg would decode one tile of these."""
DEFAULT_CAMERA_SIZE = (640, 480)


def is_live(source: PathLike | int) -> bool:
    """Return whether `source` is a URL or a camera's number, name or device path."""
    if not isinstance(source, str):
        return isinstance(source, int)
    if is_url(source):
        return True
    if os.path.exists(source):  # noqa: PTH110 (this one never raises)
        return Path(source).is_char_device() and source.startswith(("/dev/video", "/dev/v4l"))
    is_name = source == Path(source).name and not re.search(r"\.\w+$|^$", source)
    return is_name or source.startswith(("/dev/video", "/dev/v4l"))


def is_video_file(path: Path) -> bool:
    """Return whether `path` has a video's suffix or, with an unknown suffix, a video's content."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return True
    if suffix in IMAGE_SUFFIXES + UNSUPPORTED_IMAGE_SUFFIXES + NON_VIDEO_SUFFIXES or not path.is_file():
        return False
    try:
        with open_container(path) as container:
            stream = select_video_stream(container)
            is_image = container.format.name.endswith(("_pipe", "image2", "ico")) or stream.frames == 1
            return stream.codec_context.width > 0 and not is_image
    except InputError, OSError:
        return False


def open_file(
    path: PathLike, start: float = 0.0, end: float | None = None, fps: float | None = None
) -> VideoFileSource | ImageSequenceSource:
    """Open a video, a directory of images or one image. `fps` replaces the file's timestamps."""
    time_range = TimeRange(start, math.inf if end is None else end, fps)
    if not os.path.lexists(path) and (name := redact_url(path)) != os.fspath(path):
        raise InputError(f"{name} is neither a file nor a URL of the form scheme://host/path")
    path = Path(path)
    if path.is_dir():
        if not (image_paths := list_files(path, IMAGE_SUFFIXES + UNSUPPORTED_IMAGE_SUFFIXES)):
            raise InputError(f"{path}: the directory contains no images")
        return ImageSequenceSource(path, image_paths, time_range)
    with prefix_errors_with_path(path):
        if path.suffix.lower() in UNSUPPORTED_IMAGE_SUFFIXES:
            raise InputError("HEIC images are not supported: save it as JPEG")
        is_still = path.suffix.lower() in IMAGE_SUFFIXES and not _is_animated_png(path)
    return ImageSequenceSource(path, [path], time_range) if is_still else VideoFileSource(path, time_range)


def open_live(
    source: int | PathLike = 0,
    *,
    loop: bool = False,
    size: tuple[int, int] = DEFAULT_CAMERA_SIZE,
    timeout: float = 5.0,
    notify: Callable[[str], None] | None = None,
) -> ReconnectingStreamSource | RealTimeFileSource:
    """Open a camera (by number, name or device path), a URL, or a file to play in real time.

    `loop` repeats a file. `size` is the (width, height) to request from a camera. After `timeout` seconds
    without data the source reconnects and calls `notify`, which logs a warning by default.
    The connection is made on the reading thread, so a busy camera or a wrong URL raises InputError
    in place of the first frame.
    """
    if not 0 < timeout < math.inf:
        raise InputError(f"timeout must be a finite number of seconds above 0, got {timeout:g}")
    notify = notify or logging.getLogger(__name__).warning
    selector = source if isinstance(source, int) else os.fspath(source)
    if isinstance(selector, str):
        if is_url(selector):
            connect = partial(open_url, selector.strip(), timeout)
            return ReconnectingStreamSource(connect, redact_url(selector), timeout, notify)
        if selector.isdecimal():
            selector = int(selector)
        elif not is_live(selector) and (os.path.lexists(selector) or not find_camera(selector)):
            # A camera's name, such as "USB Camera 2.0", can look like a file name.
            return RealTimeFileSource(partial(open_file, selector), Path(selector).absolute().name, loop)
    if (camera := find_camera(selector)) is None:
        subject = (
            f"camera {selector}"
            if isinstance(selector, int)
            else f"a file or camera named {redact_url(selector)}"
        )
        raise InputError(f"cannot find {subject}; {format_camera_choices()}")
    return ReconnectingStreamSource(
        CameraConnector(camera, size).connect, str(camera), timeout, notify, is_camera=True
    )


def _is_animated_png(path: Path) -> bool:
    """Raise InputError for other multi-frame images, instead of reading only their first frame."""
    try:
        with PIL.Image.open(path) as image:
            image_format = image.format if getattr(image, "is_animated", False) else None
    except PIL.UnidentifiedImageError, PIL.Image.DecompressionBombError:
        return False  # read_image reports the cause
    if image_format in ("TIFF", "WEBP"):
        raise InputError(
            f"a {image_format} file with several frames is not supported: save them as a directory of images"
        )
    return image_format == "PNG"
