"""Still images, in the orientation in which a viewer shows them."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import cv2
lazy import PIL.Image

from asm.arrays import Image, Points
from asm.errors import InputError
from asm.files import PathLike, get_natural_sort_key, prefix_errors_with_path, read_bytes, write_atomically
from asm.limits import MAX_FRAME_PIXELS, check_frame_size
from asm.validation import require

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff"),
    *(".webp", ".pgm", ".ppm", ".pnm", ".jp2"),
)
PREVIEW_SUFFIX = ".fit.jpg"
"""The ending of the images that `asmtrack fit --draw` writes."""
MAX_IMAGE_BYTES = 2**30

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000")
_EXIF_ORIENTATION_TAG = 0x0112


class ImageLayout(NamedTuple):
    """The size of an image as it is displayed, and the EXIF orientation, 1 to 8, of its stored pixels."""

    width: int
    height: int
    orientation: int = 1

    @property
    def stored_size(self) -> tuple[int, int]:
        """(width, height) before the orientation is applied."""
        return (self.height, self.width) if self.orientation > 4 else (self.width, self.height)

    def convert_to_displayed(self, points: Points) -> Points:
        """Convert (n, 2) coordinates in the stored pixels to those in the displayed image."""
        return self._flip_axes(points[:, ::-1] if self.orientation > 4 else points)

    def convert_to_stored(self, points: Points) -> Points:
        """The inverse of `convert_to_displayed`."""
        flipped = self._flip_axes(points)
        return flipped[:, ::-1].copy() if self.orientation > 4 else flipped

    def _flip_axes(self, points: Points) -> Points:
        is_flipped = self.orientation in (2, 3, 6, 7), self.orientation in (3, 4, 7, 8)
        return np.ascontiguousarray(np.where(is_flipped, (self.width - 1, self.height - 1) - points, points))


def read_image(path: PathLike, colour: bool = False) -> Image:
    """Return an image file as (height, width) grayscale, or BGR with `colour`, with EXIF orientation applied.

    An image of more than 8 bits is scaled by the bits that its values use.
    """
    with prefix_errors_with_path(path):
        return decode_image(read_bytes(path, MAX_IMAGE_BYTES), colour)  # imread fails on some Windows paths


def decode_image(content: bytes, colour: bool = False) -> Image:
    """`read_image` for the bytes of a file."""
    check_frame_size(*read_image_size(content))
    flags = cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE)
    image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if image is None:
        raise InputError("the image is corrupt, or in a variant of its format that OpenCV cannot decode")
    return _convert_to_uint8(image)


def _convert_to_uint8(image: np.ndarray) -> Image:
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind == "u":  # cameras store 10, 12 or 14 bits in the low bits of 16
        return (image >> max(int(image.max()).bit_length() - 8, 0)).astype(np.uint8)
    values = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    values -= min(float(values.min()), 0.0)
    return np.rint(values * (255 / (values.max() or 1))).astype(np.uint8)


def read_image_size(content: bytes) -> tuple[int, int]:
    """Return (width, height) from the header alone, which OpenCV cannot read without decoding."""
    with _open_header(io.BytesIO(content)) as header:
        return header.size


def read_image_layout(path: PathLike) -> ImageLayout:
    """Return the layout of an image file from its header."""
    with prefix_errors_with_path(path), Path(path).open("rb") as file, _open_header(file) as header:
        orientation = header.getexif().get(_EXIF_ORIENTATION_TAG, 1)
        orientation = int(orientation) if orientation in range(1, 9) else 1
        is_transposed = orientation > 4 and header.format != "TIFF"  # Pillow reports a TIFF's displayed size
        width, height = header.size[::-1] if is_transposed else header.size
        return ImageLayout(width, height, orientation)


@contextmanager
def _open_header(file: io.BufferedIOBase) -> Iterator[PIL.Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield PIL.Image.open(file, formats=_FORMATS)  # type: ignore[arg-type]
    except PIL.Image.DecompressionBombError:
        raise InputError(f"the image is larger than the limit of {MAX_FRAME_PIXELS:,} px") from None
    except OSError, ValueError, SyntaxError:
        raise InputError("not a JPEG, PNG, BMP, TIFF, WebP, PNM or JPEG 2000 image") from None


def encode_image(image: Image, suffix: str) -> bytes:
    """Return a grayscale or BGR image in the format of the file `suffix`."""
    require(suffix.lower() in IMAGE_SUFFIXES, f"the image suffix must be .png or .jpg, got {suffix!r}")
    return cv2.imencode(suffix.lower().replace("jfif", "jpg"), image)[1].tobytes()


def write_image(path: PathLike, image: Image) -> None:
    """Write a grayscale or BGR image in the format of the path's suffix."""
    content = encode_image(image, Path(path).suffix)
    with write_atomically(path) as temporary:
        temporary.write_bytes(content)


def list_files(directory: PathLike, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the directory's files with these suffixes, in any case, in natural order.

    Hidden files, subdirectories and the previews of `asmtrack fit --draw` are excluded.
    """
    with prefix_errors_with_path(directory):
        paths = [
            path
            for path in Path(directory).iterdir()
            if path.suffix.lower() in suffixes
            and not (path.name.startswith(".") or path.name.endswith(PREVIEW_SUFFIX) or path.info.is_dir())
        ]
    return sorted(paths, key=get_natural_sort_key)
