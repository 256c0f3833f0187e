"""`.pts` files: one shape each, as the iBUG sets and Cootes's tools write them."""

import re

import numpy as np

from asm.arrays import Points
from asm.files import PathLike, prefix_errors_with_path, read_lines, write_atomically
from asm.formats.numbers import parse_point
from asm.limits import MAX_POINTS
from asm.validation import require

_HEADER = re.compile(r"(version|n_points|image_size_[xy])\s*[:=]?\s*(\S*)", re.IGNORECASE)


def read_pts(path: PathLike, origin: int = 1, point_count: int | None = None) -> Points:
    """Return (n, 2) points with the top-left pixel at (0, 0). In the file it is at (`origin`, `origin`)."""
    with prefix_errors_with_path(path):
        return parse_pts(read_lines(path), point_count) - origin


def parse_pts(lines: list[str], point_count: int | None = None) -> Points:
    """The header and the braces are optional. With `point_count`, any other count is rejected."""
    points: list[list[float]] = []
    declared_count, count_location, brace_depth = None, "", 0
    for line_number, line in enumerate(lines, 1):
        location, line = f"line {line_number}", line.partition("#")[0]
        brace_depth += line.count("{") - line.count("}")
        line = line.replace("{", " ").replace("}", " ").strip()
        if not line:
            continue
        if not points and (header := _HEADER.fullmatch(line)):
            if header[1].lower() == "n_points":
                is_integer = re.fullmatch("[0-9]{1,9}", header[2])
                require(is_integer, f"{location}: n_points must be an integer, got {header[2][:40]!r}")
                declared_count, count_location = int(header[2]), location
            continue
        require(len(points) < MAX_POINTS, f"{location}: more than the limit of {MAX_POINTS:,} points")
        points.append(parse_point(line, location))
        count_location = location if declared_count is None else count_location
    count = len(points)
    require(points, "expected at least 1 point, got none")
    require(
        declared_count in (None, count),
        f"{count_location}: n_points is {declared_count}, but {count} points follow",
    )
    require(
        brace_depth <= 0, f"line {len(lines)}: the closing brace is missing, so the file may be truncated"
    )
    require(point_count in (None, count), f"{count_location}: expected {point_count} points, got {count}")
    return np.array(points)


def format_pts(points: Points, origin: int = 1) -> bytes:
    """Return the content of a `.pts` file."""
    rows = "".join(f"{x:.3f} {y:.3f}\n" for x, y in (np.asarray(points) + origin).tolist())
    return f"version: 1\nn_points: {len(points)}\n{{\n{rows}}}\n".encode()


def write_pts(path: PathLike, points: Points, origin: int = 1) -> None:
    """Write (n, 2) points, with the top-left pixel at (`origin`, `origin`) in the file."""
    content = format_pts(points, origin)
    with write_atomically(path) as temporary:
        temporary.write_bytes(content)
