"""Plots of errors and of shape models. Each function returns a Matplotlib figure, and opens no window."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asm.arrays import Points
from asm.files import PathLike, write_atomically
from asm.geometry import compute_bounding_box
from asm.model import Model
from asm.scheme import Scheme
from asm.training.evaluation import UNITS, EvaluationResult, average_finite_values
from asm.validation import require

FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


def check_figure_path(path: PathLike) -> None:
    require(
        Path(path).suffix.lower() in FIGURE_SUFFIXES,
        f"{path}: the suffix of a plot must be .png, .jpg, .svg or .pdf",
    )


def render_figure(figure: Figure, path: PathLike) -> bytes:
    """Return the figure in the format of the path's suffix."""
    check_figure_path(path)
    with io.BytesIO() as buffer, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=Path(path).suffix[1:].lower(), dpi=110)
        return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write the figure as `.png`, `.jpg`, `.svg` or `.pdf`."""
    with write_atomically(path) as temporary:
        temporary.write_bytes(render_figure(figure, path))


def error_curves(results: Mapping[str, EvaluationResult]) -> Figure:
    """Plot each result's cumulative error distribution. A missed object has infinite error."""
    figure, axes, unit = _create_chart(results)
    errors = {name: np.sort(result.errors[result.is_found]) for name, result in results.items()}
    max_error = max([0.1, *(2 * np.percentile(values, 90) for values in errors.values() if len(values))])
    for name, values in errors.items():
        percentages = 100 * np.arange(len(values) + 1) / len(results[name].dataset)
        axes.step([0, *values, max([max_error, *values])], [*percentages, percentages[-1]], where="post")
    axes.set(
        xlim=(0, max_error), ylim=(0, 100.5), xlabel=f"Error ({unit})", ylabel="Images at or below it (%)"
    )
    _add_legend(
        axes, [f"{name} (mean {result.mean_error:.2f})" for name, result in results.items()], "lower right"
    )
    return figure


def point_error_chart(results: Mapping[str, EvaluationResult]) -> Figure:
    """Plot each result's mean error for each point."""
    figure, axes, unit = _create_chart(results)
    for result in results.values():
        axes.plot(average_finite_values(result.point_errors, axis=0), marker=".", linewidth=1)
    axes.set(xlabel="Point", ylabel=f"Mean error\n({unit})", ylim=(0, None))
    axes.locator_params(axis="x", integer=True)
    _add_legend(axes, list(results), "best")
    return figure


def worst_fits(result: EvaluationResult, scheme: Scheme, count: int = 12) -> Figure:
    """Plot the missed objects and then the largest errors, with labels in green and fits in red."""
    errors = np.nan_to_num(result.errors, nan=np.inf)
    worst = np.argsort(-errors, kind="stable")[:count]
    columns = min(4, len(worst))
    rows = -(-len(worst) // columns)
    figure = Figure(figsize=(2.6 * columns, 2.8 * rows + 0.3), layout="constrained")
    figure.suptitle(f"Labels (green) and fit (red). Error in {UNITS[result.unit]}", fontsize=10)
    for position, index in enumerate(worst, 1):
        sample, axes = result.dataset.samples[index], figure.add_subplot(rows, columns, position)
        box = compute_bounding_box(sample.points)
        (x, y), radius = box.center, 0.7 * max(box.width, box.height)
        left, top = max(int(x - radius), 0), max(int(y - radius), 0)
        crop = sample.image[top : max(int(y + radius), top) + 2, left : max(int(x + radius), left) + 2]
        if crop.size:
            axes.imshow(crop, cmap="gray", vmin=0, vmax=255)
        _draw_shape(axes, sample.points - (left, top), scheme, "#2ee86b")
        _draw_shape(axes, result.points[index] - (left, top), scheme, "#ff3b30")
        axes.set(xlim=(x - left - radius, x - left + radius), ylim=(y - top + radius, y - top - radius))
        score = f"{errors[index]:.1f}" if result.is_found[index] else "missed"
        axes.set_title(f"{_escape_text(Path(sample.name).name[-28:])}: {score}", fontsize=8)
    return figure


def shape_modes(model: Model, count: int = 6, deviations: float = 3) -> Figure:
    """Plot the leading modes at `deviations` to either side of the mean shape, which is gray."""
    shape = model.shape_model
    count = min(count, len(shape.components))
    require(count > 0, "this shape model has no modes")
    box = compute_bounding_box(shape.mean)
    aspect_ratio = box.height / max(box.width, box.height)
    figure = Figure(figsize=(2 * count, 0.7 + 3.6 * aspect_ratio), layout="constrained")
    grid = figure.subplots(2, count, sharex=True, sharey=True, squeeze=False)
    percentages = 100 * shape.standard_deviations**2 / (shape.standard_deviations**2).sum()
    for mode in range(count):
        for axes, side, color in zip(grid[:, mode], (-deviations, deviations), ("C0", "C3"), strict=True):
            _draw_shape(axes, shape.mean, model.scheme, "0.8")
            deformed = shape.mean + side * shape.standard_deviations[mode] * shape.components[mode].reshape(
                -1, 2
            )
            _draw_shape(axes, deformed, model.scheme, color)
            axes.set_title(
                f"Mode {mode + 1} ({percentages[mode]:.0f}%), {side:+g}\N{GREEK SMALL LETTER SIGMA}",
                fontsize=9,
            )
    grid[0, 0].margins(0.12)
    grid[0, 0].invert_yaxis()
    return figure


def _create_chart(results: Mapping[str, EvaluationResult]) -> tuple[Figure, Axes, str]:
    units = {result.unit for result in results.values()}
    require(len(units) == 1, f"results must have 1 unit of error, got {sorted(units)}")
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot()
    axes.grid(alpha=0.3)
    return figure, axes, UNITS[units.pop()]


def _add_legend(axes: Axes, names: list[str], corner: Literal["lower right", "best"]) -> None:
    labels = [f" {_escape_text(name)}" for name in names]  # a leading underscore would hide a label
    axes.legend(axes.lines, labels, loc=corner)


def _escape_text(text: str) -> str:
    """Escape text that Matplotlib would parse as a formula."""
    return text.replace("$", r"\$").encode(errors="replace").decode()


def _draw_shape(axes: Axes, points: Points, scheme: Scheme, color: str) -> None:
    for part in scheme.parts:
        axes.plot(*points[list(part.indices + part.indices[: part.closed])].T, color=color, linewidth=0.7)
    axes.plot(*points.T, ".", color=color, markersize=2 if len(points) > 30 else 5)
    axes.set_aspect("equal")
    axes.set_axis_off()
