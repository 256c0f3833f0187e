"""Random variations of a labelled image: its shape, its surroundings, occluders and image quality."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from asm.arrays import Floats, Image, Points
from asm.datasets.dataset import Sample
from asm.face68 import FACE68
from asm.geometry import compute_bounding_box, estimate_similarity
from asm.scheme import Scheme
from asm.training.config import AugmentationConfig
from asm.training.degradation import degrade_image, draw_log_uniform, upsample_field
from asm.training.occlusion import draw_eyewear, draw_mask, draw_occluder
from asm.training.sample_source import TrainingSample
from asm.training.textures import draw_texture

Positions = Sequence[np.ndarray]
"""The x plane and the y plane of each output pixel's source position."""

_MIN_SIZE = 26  # pixels across an object at low resolution
_GRID_SIDE = 24


def downscale_sample(sample: Sample, size: float) -> Sample:
    """Downscale by averaging where the object is much larger than `size` pixels."""
    scale = size / compute_bounding_box(sample.points).size
    if scale > 0.7:
        return sample
    image = cv2.resize(sample.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    points, auxiliary = ((labels + 0.5) * scale - 0.5 for labels in (sample.points, sample.auxiliary_points))
    return Sample(sample.name, np.asarray(image, np.uint8), points, auxiliary)


class Augmenter:
    """Makes images in which the object is about `size` pixels across, or less at low resolution."""

    def __init__(
        self,
        scheme: Scheme,
        size: float,
        config: AugmentationConfig,
        rng: np.random.Generator,
        backgrounds: Sequence[Image] = (),
        cutouts: Sequence[Image] = (),
        margin: float = 0.27,
    ) -> None:
        """`backgrounds` serve occluders and composites. `margin` object sizes are kept on each side."""
        self._margin = margin
        self._scheme, self._size, self._config, self._rng = scheme, size, config, rng
        self._backgrounds, self._cutouts = backgrounds, cutouts

    def augment_sample(self, sample: TrainingSample) -> TrainingSample:
        config, rng = self._config, self._rng
        partner, is_composite = sample.partner, rng.random() < config.composite
        sample = sample.limit_size(self._size)
        positions, points = self._draw_warp(sample.points, rng.uniform(0.2, 0.9) * is_composite)
        image = _remap(sample.image, positions)
        count = self._scheme.point_count
        # A blend of two faces has four pupils.
        if partner and rng.random() < config.morph and not sample.weights[count:].any():
            image = self._morph(image, points[:count], partner)
        if is_composite or sample.surround or sample.mask is not None:
            image = self._composite(image, points, positions, sample, is_composite)
        occluded = self._draw_occluders(image, points)
        visible = sample.visible * (_get_pixels(occluded, points) == 0)
        sample = TrainingSample(image, points, visible, sample.weights, sample.is_mirrored)
        size = self._size
        if rng.random() < config.low_resolution and size > _MIN_SIZE:
            size = draw_log_uniform(_MIN_SIZE, size, rng)
            sample = sample.resize(size / self._size)
        sample = replace(
            sample, image=degrade_image(sample.image, size, rng, config.low_light, config.infrared)
        )
        return self._truncate_at_border(sample) if rng.random() < config.truncation else sample

    def _draw_warp(self, points: Points, padding: float) -> tuple[Positions, Points]:
        """Each output pixel's source position under a random stretch and bend, and where `points` go.

        `padding` object sizes are split at random between opposite sides, so that the image's border does
        not give away the object's position.
        """
        rng, box = self._rng, compute_bounding_box(points)
        step = box.size / self._size
        side = int((max(box.width, box.height) + (2 * self._margin + padding) * box.size) / step)
        center = side / 2 + padding * self._size * (rng.beta(2, 2, 2) - 0.5)
        linear = step * (np.eye(2) + rng.normal(0, 0.04, (2, 2)))
        origin = box.center - linear @ center
        bend = upsample_field(rng.normal(0, 0.022 * box.size, (5, 5, 2)), _GRID_SIDE, _GRID_SIDE)
        bend += upsample_field(rng.normal(0, 0.007 * box.size, (12, 12, 2)), _GRID_SIDE, _GRID_SIDE)
        ticks = (np.arange(_GRID_SIDE) + 0.5) * side / _GRID_SIDE - 0.5
        grid = ticks[None, :, None] * linear[:, 0] + ticks[:, None, None] * linear[:, 1] + origin
        positions = _upsample_positions(grid + rng.random() * bend, side)
        inverse = np.linalg.inv(linear).T
        warped = (points - origin) @ inverse
        for _ in range(3):  # the bend is small, so fixed-point iteration inverts it
            at = warped.T[:, None].astype(np.float32, order="C")
            warped += (points - np.vstack([_remap(plane, at) for plane in positions]).T) @ inverse
        return positions, warped

    def _morph(self, image: Image, points: Points, partner: TrainingSample) -> Image:
        """Warp `partner` onto `points` by a spline, and blend the two into a new object."""
        side = len(image)
        ticks = (np.arange(_GRID_SIDE) + 0.5) * side / _GRID_SIDE - 0.5
        grid, knots = (ticks + 1j * ticks[:, None]).ravel(), points @ (1, 1j)

        def evaluate_basis(at: np.ndarray) -> np.ndarray:
            return np.column_stack([-np.abs(at[:, None] - knots), at.real, at.imag, np.ones(len(at))])

        system = evaluate_basis(knots) + 0.01 * side * np.eye(len(knots), len(knots) + 3)
        system = np.vstack([system, np.pad(system[:, -3:].T, ((0, 0), (0, 3)))])
        partner = partner.limit_size(self._size)
        targets = np.pad(partner.points[: len(points)], ((0, 3), (0, 0)))
        weights = np.linalg.solve(system + 1e-6 * np.eye(len(system)), targets)
        coarse = (evaluate_basis(grid) @ weights).reshape(_GRID_SIDE, _GRID_SIDE, 2)
        alpha = np.clip(upsample_field(self._rng.uniform(-0.2, 1.2, (4, 4)), side, side), 0, 1)
        return _blend(_remap(partner.image, _upsample_positions(coarse, side)), image, alpha)

    def _composite(
        self, image: Image, points: Points, positions: Positions, sample: TrainingSample, is_composite: bool
    ) -> Image:
        """Replace what lies outside the sample's data, and for a composite all but the object's vicinity.

        Otherwise the surroundings are memorized, and a coarse level locates the object by them.
        """
        background = self._draw_background(len(image))
        mask = sample.mask
        if mask is None:
            mask = np.pad(np.full(np.subtract(sample.image.shape, 2).clip(1), 255, np.uint8), 1)
        alpha = _remap(mask, positions, cv2.BORDER_CONSTANT) * np.float32(1 / 255)
        if sample.surround:
            surround = self._align_surround(sample.surround, sample.points, positions)
            gain = (_get_pixels(image, points).mean() + 1) / (_get_pixels(surround, points).mean() + 1)
            surround = cv2.convertScaleAbs(surround, None, gain).astype(np.uint8)
            alpha = np.clip(2 * cv2.blur(alpha, (int(0.05 * self._size) | 1,) * 2) - 1, 0, 1)
            image = _blend(image, surround, alpha * self._draw_vicinity(points, len(image), 1.1, 1.6))
            alpha = np.ones_like(alpha)
        if is_composite:
            alpha *= self._draw_vicinity(points, len(image), 1.1, 1.9)
        return _blend(image, background, alpha)

    def _align_surround(self, surround: TrainingSample, points: Points, positions: Positions) -> Image:
        surround, count = surround.limit_size(self._size), self._scheme.point_count
        a, b, x, y = estimate_similarity(points[:count], surround.points[:count])
        xs, ys = positions
        return _remap(surround.image, (cv2.addWeighted(xs, a, ys, -b, x), cv2.addWeighted(xs, b, ys, a, y)))

    def _draw_background(self, side: int) -> Image:
        contrast = min(self._rng.uniform(0, 2.5), 1)
        texture = draw_texture(self._backgrounds, side, self._rng)
        return cv2.convertScaleAbs(
            texture, None, contrast, (1 - contrast) * self._rng.uniform(0, 255)
        ).astype(np.uint8)

    def _draw_vicinity(self, points: Points, side: int, min_scale: float, max_scale: float) -> Floats:
        """A soft mask of a random ellipse around the object, which always includes its convex hull."""
        rng, box, alpha = self._rng, compute_bounding_box(points), np.zeros((side, side), np.float32)
        axes = np.array([box.width, box.height]) * rng.uniform(min_scale, max_scale, 2)
        cv2.ellipse(
            alpha, (tuple(box.center + rng.normal(0, 0.1 * self._size, 2)), tuple(axes), 0.0), 1.0, -1
        )
        hull, rim = cv2.convexHull(points.astype(np.int32)), int(0.1 * self._size) + 1
        cv2.polylines(cv2.fillConvexPoly(alpha, hull, 1.0), [hull], True, 1.0, rim)
        return np.asarray(cv2.blur(alpha, (int(rng.integers(1, rim + 1)),) * 2), np.float32)

    def _draw_occluders(self, image: Image, points: Points) -> Image:
        """Draw into `image`, and return the mask of what is now hidden."""
        config, rng, occluded = self._config, self._rng, np.zeros_like(image)
        if rng.random() < config.mask and self._scheme.name == FACE68.name:
            draw_mask(image, occluded, points, self._backgrounds, rng)
        if rng.random() < config.eyewear and self._scheme.eye_centres:
            eyes = [points[list(indices)] for indices in self._scheme.eye_centres]
            draw_eyewear(image, occluded, eyes, self._size, rng)
        if rng.random() < config.occlusion:
            draw_occluder(image, occluded, points, self._size, self._backgrounds, self._cutouts, rng)
        return occluded

    def _truncate_at_border(self, sample: TrainingSample) -> TrainingSample:
        """End the image within the object, as the border of a frame does."""
        axis, is_from_start = self._rng.integers(2, size=2)
        coordinates, depth = sample.points[:, axis], self._rng.uniform(0, 0.62)
        position = coordinates.min() + np.ptp(coordinates) * (depth if is_from_start else 1 - depth)
        cut = int(np.clip(position, 1, len(sample.image) - 1))
        image = np.split(sample.image, [cut], axis=1 - axis)[is_from_start].copy()
        visible = sample.visible * ((coordinates >= cut - 0.5) == is_from_start)
        return replace(
            sample, image=image, points=sample.points - np.eye(2)[axis] * cut * is_from_start, visible=visible
        )


def _upsample_positions(grid: np.ndarray, side: int) -> Positions:
    return [cv2.resize(grid[..., axis].astype(np.float32), (side, side)) for axis in range(2)]


def _remap(
    image: np.ndarray, positions: Positions | np.ndarray, border: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
    return cv2.remap(image, positions[0], positions[1], cv2.INTER_LINEAR, borderMode=border)


def _blend(foreground: np.ndarray, background: np.ndarray, alpha: np.ndarray) -> Image:
    return np.asarray(cv2.blendLinear(foreground, background, alpha, 1 - alpha), np.uint8)


def _get_pixels(image: Image, points: Points) -> Image:
    x, y = np.clip(np.rint(points), 0, np.subtract(image.shape[::-1], 1)).astype(int).T
    return image[y, x]
