"""The overlay's text labels and its panel of blendshape bars."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from tracker.drawing.canvas import Canvas, Color, measure_text

WHITE = (255, 255, 255)
GRAY = (125, 125, 125)
LINES_PER_IMAGE = 36
MIN_TEXT_SIZE, MIN_PANEL_TEXT_SIZE = 12, 10
MAX_PANEL_FRACTION = 0.36
"""The panel is omitted where it would be wider than this fraction of the image."""


def get_text_size(canvas: Canvas) -> int:
    """Return the height of a line of text in pixels."""
    return max(MIN_TEXT_SIZE, min(canvas.width, canvas.height) // LINES_PER_IMAGE)


def draw_labels(
    canvas: Canvas, lines: Sequence[str], left: int, baseline: int, size: int, color: Color
) -> None:
    """Draw lines of text on darkened rectangles from `baseline` down, moved into the image if necessary."""
    margin = size // 3
    baseline = max(size, min(baseline, canvas.height - margin - (size + margin) * (len(lines) - 1)))
    for text in lines:
        width = measure_text(text, size)
        x = max(margin, min(left, canvas.width - width - margin))
        canvas.darken_rectangle(x - margin, baseline - size, x + width + margin, baseline + margin)
        canvas.draw_text(text, x, baseline, size, color)
        baseline += size + margin


def draw_blendshape_panel(canvas: Canvas, blendshapes: Mapping[str, float | None], color: Color) -> None:
    """Draw a bar for each known blendshape along the left edge. A left and right pair shares a row."""
    rows = _group_by_side(tuple(blendshapes))
    if not rows:
        return
    size = max(MIN_PANEL_TEXT_SIZE, min(get_text_size(canvas), canvas.height // (len(rows) + 4)))
    margin, bar_length = size // 2, 2 * size
    bars_left = 2 * margin + max(measure_text(label, size) for label in rows)
    right, bottom = bars_left + 2 * (bar_length + margin), (len(rows) + 1) * size + 2 * margin
    if right > MAX_PANEL_FRACTION * canvas.width or bottom > canvas.height:
        return
    canvas.darken_rectangle(0, 0, right, bottom)
    for column, heading in enumerate(("left", "right")):
        canvas.draw_text(
            heading, bars_left + column * (bar_length + margin), margin + 3 * size // 4, size, GRAY
        )
    bars = []  # the start, the end and the filled end of each
    for row, (label, names) in enumerate(rows.items(), 2):
        baseline = margin + row * size - size // 4
        values = [blendshapes[name] for name in names]
        canvas.draw_text(
            label, margin, baseline, size, GRAY if all(value is None for value in values) else WHITE
        )
        length = bar_length if len(names) == 2 else 2 * bar_length + margin
        for column, value in enumerate(values):
            if value is not None:
                x, y = bars_left + column * (bar_length + margin), baseline - size // 4
                bars += [(x, y), (x + length, y), (x + value * length if value * length >= 1 else np.nan, y)]
    points, starts = np.array(bars, np.float64).reshape(-1, 2), np.arange(0, len(bars), 3)[:, None]
    canvas.draw_segments(points, starts + (0, 1), size / 6, GRAY)  # noqa: RUF005 (an array)
    canvas.draw_segments(points, starts + (0, 2), size / 6, color)  # noqa: RUF005


@lru_cache(maxsize=4)
def _group_by_side(names: tuple[str, ...]) -> dict[str, list[str]]:
    rows: dict[str, list[str]] = {}
    for name in names:
        rows.setdefault(re.sub("(Left|Right)$", "", name), []).append(name)
    return {label: sorted(members) for label, members in rows.items()}
