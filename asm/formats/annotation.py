"""One object's points in a label file, and the coordinate systems of such files."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from asm.arrays import Points
from asm.files import normalize_separators, resolve_input_path, resolve_links
from asm.formats.images import read_image_layout
from asm.validation import require

MAX_ANNOTATION_BYTES = 256 * 2**20


class Coordinates(Enum):
    """What 0-based pixel coordinates refer to."""

    DISPLAYED = auto()
    """The image after EXIF orientation, as `read_image` returns it."""
    STORED = auto()
    """The pixels before EXIF orientation."""
    STORED_Y_UP = auto()
    """As STORED, with y measured up from the bottom."""


@dataclass(frozen=True, eq=False)
class Annotation:
    """The points of one object in an image file."""

    image: Path
    points: Points
    """(n, 2), with NaN for a missing point."""
    score: float | None = None
    """The confidence of a fit."""
    location: str = ""
    """The position in the label file, for messages."""
    names: tuple[str, ...] = ()
    """Each point's name, in formats that have them."""
    coordinates: Coordinates = Coordinates.DISPLAYED
    image_size: tuple[int, int] | None = None
    """The (width, height) that the label file declares."""

    def convert_points(self) -> Points:
        """Return the points in the displayed image. This reads the image's header where necessary."""
        if self.coordinates is Coordinates.DISPLAYED and self.image_size is None:
            return self.points
        layout = read_image_layout(self.image)
        displayed_size, is_stored = layout[:2], self.coordinates is not Coordinates.DISPLAYED
        if self.image_size is not None:
            require(
                self.image_size in (displayed_size, layout.stored_size),
                f"the labels are for an image of {self.image_size[0]}x{self.image_size[1]}, "
                f"but {self.image} is {layout.width}x{layout.height}",
            )
            if displayed_size != layout.stored_size:  # the size shows whether the tool applied EXIF
                is_stored = self.image_size == layout.stored_size
        points = self.points
        if self.coordinates is Coordinates.STORED_Y_UP:
            points = points * (1, -1) + (0, layout.stored_size[1])
        return layout.convert_to_displayed(points) if is_stored else points


def find_image(name: str, directories: Iterable[Path]) -> Path:
    """Resolve an image's path in a label file: in each directory, as given and then by its file name.

    The second form serves absolute paths from another machine. With no match, return the first candidate.
    """
    require("\0" not in name, f"expected an image path, got {name[:60]!r}")
    path, directories = normalize_separators(name), list(directories)
    candidates = [directory / form for form in (path, path.name) for directory in directories]
    # A relative path names its directory, so an image of the same name elsewhere is another image.
    is_absolute = path.is_absolute() or name[1:2] == ":"
    return next(
        filter(os.path.isfile, candidates[: None if is_absolute else len(directories)]), candidates[0]
    )


def format_image_path(image: Path, directory: Path) -> str:
    """Return the path of `image` for a label file in `directory`: relative, where there is such a path."""
    image = resolve_input_path(image)
    with suppress(ValueError):  # on another Windows drive
        image = image.relative_to(resolve_links(directory), walk_up=True)
    return image.as_posix()
