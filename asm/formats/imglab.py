"""dlib's imglab XML: images, each with boxes, each with named points."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import numpy as np

from asm.errors import InputError
from asm.files import PathLike, prefix_errors_with_path, read_bytes
from asm.formats.annotation import MAX_ANNOTATION_BYTES, Annotation, Coordinates, find_image
from asm.formats.numbers import mask_placeholder_points, parse_number
from asm.limits import MAX_POINTS
from asm.validation import require

_PART_NOT_PRESENT = str(0x7FFFFFFF)
_MIN_BOXES_TO_DETECT_TYPOS = 10


class _Box(NamedTuple):
    image: Path
    image_size: tuple[int, int] | None
    location: str
    parts: dict[str, list[float]]


def read_imglab(path: PathLike) -> list[Annotation]:
    """Return every box that is not marked `ignore`. A part that a box lacks is a missing point.

    Parts are ordered by name, with numbers by value. dlib ignores EXIF orientation.
    """
    with prefix_errors_with_path(path):
        boxes = _parse_boxes(read_bytes(path, MAX_ANNOTATION_BYTES), Path(path).parent)
        name_counts = Counter(name for box in boxes for name in box.parts)
        require(name_counts, "expected an imglab dataset with <part> elements, got none")
        require(len(name_counts) <= MAX_POINTS, f"more than the limit of {MAX_POINTS:,} part names")
        for box in boxes if len(boxes) >= _MIN_BOXES_TO_DETECT_TYPOS else ():
            for name in box.parts:
                require(name_counts[name] > 1, f"{box.location}: no other box has a part {name[:40]!r}")
        # A few bytes for each box must not allocate a long row of missing points.
        require(
            len(boxes) * len(name_counts) <= 100 * name_counts.total(),
            f"over 99% of the {len(name_counts):,} parts are missing: expected the same names in each box",
        )
    names = tuple(sorted(name_counts, key=_get_part_sort_key))
    return [
        Annotation(
            box.image,
            mask_placeholder_points(np.array([box.parts.get(name, [np.nan] * 2) for name in names])),
            location=f"{path}: {box.location}",
            names=names,
            coordinates=Coordinates.STORED,
            image_size=box.image_size,
        )
        for box in boxes
    ]


def _get_part_sort_key(name: str) -> list[str | tuple[int, str]]:
    tokens = re.split("([0-9]+)", name)
    return [(len(token), token) if index % 2 else token for index, token in enumerate(tokens)]


def _parse_boxes(content: bytes, directory: Path) -> list[_Box]:
    parser = expat.ParserCreate()  # unlike ElementTree, it reports line numbers
    boxes: list[_Box] = []
    image: tuple[Path, tuple[int, int] | None] | None = None
    box: _Box | None = None

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal image, box
        location = f"line {parser.CurrentLineNumber}"

        def get_number(name: str) -> float:
            return parse_number(attributes.get(name, "").strip(), location, name)

        if tag == "image":
            require(attributes.get("file"), f"{location}: <image> has no file attribute")
            has_size = "width" in attributes and "height" in attributes
            size = (int(get_number("width")), int(get_number("height"))) if has_size else (0, 0)
            image, box = (find_image(attributes["file"], [directory]), size if all(size) else None), None
        elif tag == "box":
            if image is None:
                raise InputError(f"{location}: <box> must be inside an <image>")
            box = _Box(*image, location, {})
            if attributes.get("ignore", "0") == "0":
                boxes.append(box)
        elif tag == "part":
            if box is None:
                raise InputError(f"{location}: <part> must be inside a <box>")
            name = re.sub("(?<![0-9])0+(?=[0-9])", "", attributes.get("name", ""))  # "07" is "7"
            require(name not in box.parts, f"{location}: duplicate part name {name[:40]!r}")
            require(len(box.parts) < MAX_POINTS, f"{location}: more than the limit of {MAX_POINTS:,} points")
            if attributes.get("x") != _PART_NOT_PRESENT:
                box.parts[name] = [get_number("x"), get_number("y")]

    def reject_entity(*_: object) -> None:
        raise InputError(f"line {parser.CurrentLineNumber}: XML entities are not allowed")

    parser.StartElementHandler, parser.EntityDeclHandler = start_element, reject_entity
    try:
        parser.Parse(content, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"not valid XML: {error}") from None
    return boxes
