"""TPS files of tpsDig and geomorph: one record for each specimen, in pixels, with y up from the bottom."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from asm.errors import InputError
from asm.files import PathLike, prefix_errors_with_path, read_lines
from asm.formats.annotation import (
    MAX_ANNOTATION_BYTES,
    Annotation,
    Coordinates,
    find_image,
    format_image_path,
)
from asm.formats.images import read_image_layout
from asm.formats.numbers import parse_point
from asm.limits import MAX_POINTS
from asm.validation import require

_KEYWORD_LINE = re.compile(r"([a-z][a-z0-9]*)\s*=\s*(.*)", re.IGNORECASE)
# Coordinates are in pixels whatever SCALE is.
_UNUSED_KEYWORDS = ("ID", "SCALE", "COMMENT", "VARIABLES", "CURVES", "OUTLINES")


@dataclass
class _Record:
    location: str
    declared_count: int = 0
    points: list[list[float]] = field(default_factory=list)
    image: str = ""


def read_tps(path: PathLike) -> list[Annotation]:
    """Return each record. Points of curves follow the landmarks; a negative coordinate is a missing point."""
    annotations = []
    with prefix_errors_with_path(path):
        for record in _parse_records(read_lines(path, MAX_ANNOTATION_BYTES)):
            expected, actual = record.declared_count, len(record.points)
            require(actual == expected, f"{record.location}: expected {expected} points, got {actual}")
            require(record.image, f"{record.location}: the record has no IMAGE=, so it labels no image")
            points = np.array(record.points).reshape(-1, 2)
            points[(points < 0).any(axis=1)] = np.nan
            image, location = find_image(record.image, [Path(path).parent]), f"{path}: {record.location}"
            annotations.append(Annotation(image, points, None, location, coordinates=Coordinates.STORED_Y_UP))
        require(annotations, "expected a record that starts with LM=, got none")
    return annotations


def _parse_records(lines: list[str]) -> Iterator[_Record]:
    record = None
    for line_number, line in enumerate(lines, 1):
        if not (line := line.strip(" \t\x1a")):  # DOS programs end a file with Ctrl-Z
            continue
        location, match = f"line {line_number}", _KEYWORD_LINE.fullmatch(line)
        keyword, value = (match[1].upper(), match[2]) if match else ("", line)
        require(keyword != "LM3", f"{location}: expected 2-D landmarks (LM=), got 3-D ones (LM3=)")
        if keyword == "LM":
            if record:
                yield record
            record = _Record(location)
        if record is None:
            raise InputError(f"{location}: expected LM=, got {line[:60]!r}")
        if keyword in ("LM", "POINTS"):
            is_integer = re.fullmatch("[0-9]{1,9}", value)
            require(is_integer, f"{location}: {keyword} must be an integer, got {value[:40]!r}")
            record.declared_count += int(value)
            require(
                record.declared_count <= MAX_POINTS,
                f"{location}: more than the limit of {MAX_POINTS:,} points",
            )
        elif keyword == "IMAGE":
            require(not record.image, f"{location}: the record of {record.location} has a second IMAGE=")
            record.image = value.strip('"')
        elif not keyword:
            count = record.declared_count
            require(
                len(record.points) < count, f"{location}: expected {count} points, got more: {line[:60]!r}"
            )
            record.points.append(parse_point(line, location))
        else:
            require(keyword in _UNUSED_KEYWORDS, f"{location}: unsupported keyword {keyword[:40]!r}")
    if record:
        yield record


def format_tps(annotations: Iterable[Annotation], directory: Path) -> bytes:
    """Return the content of a TPS file in `directory`, with tpsDig's line endings."""
    lines = []
    for index, annotation in enumerate(annotations):
        layout, name = read_image_layout(annotation.image), format_image_path(annotation.image, directory)
        require(name.isprintable(), f"an image path in a TPS file must be printable, got {name!r}")
        points = layout.convert_to_stored(annotation.convert_points()) * (1, -1) + (0, layout.stored_size[1])
        lines.append(f"LM={len(points)}")
        lines += [f"{x:.5f} {y:.5f}" for x, y in np.nan_to_num(points, nan=-1).tolist()]
        lines += [f"IMAGE={name}", f"ID={index}"]
    return "".join(f"{line}\r\n" for line in lines).encode()
