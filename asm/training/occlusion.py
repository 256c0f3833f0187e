"""Things in front of the object. Each function draws into `image`, and marks what it hides in `occluded`."""

from collections.abc import Sequence

import cv2
import numpy as np

from asm.arrays import Image, Points
from asm.training.degradation import upsample_field
from asm.training.textures import draw_texture, write_random_text

_SUBPIXEL_BITS = 4
_OPAQUE = 0.78  # the opacity from which an eye cannot be read
_LENS_ANGLES = np.linspace(0, 2 * np.pi, 28, endpoint=False)


def draw_occluder(
    image: Image,
    occluded: Image,
    points: Points,
    size: float,
    backgrounds: Sequence[Image],
    cutouts: Sequence[Image],
    rng: np.random.Generator,
) -> None:
    """A cutout, lettering or a textured shape, near a random point of an object `size` pixels across."""
    center = points[rng.integers(len(points))] + rng.normal(0, 0.08 * size, 2)
    kind = rng.random()
    if kind < 0.35 and len(cutouts):
        _draw_cutout(image, occluded, center, size, cutouts[int(rng.integers(len(cutouts)))], rng)
        return
    if kind > 0.92:
        origin = int(center[0] - size * rng.random()), int(center[1])
        write_random_text(image, origin, size * rng.uniform(0.06, 0.25), int(rng.choice([0, 255])), rng)
        return
    alpha = np.zeros_like(image)
    sides = size * rng.uniform(0.15, 0.75, 2) * (1.7 if rng.random() < 0.1 else 1)
    kind, angle = rng.random(), rng.uniform(0, 180)
    if kind < 0.35:
        cv2.ellipse(alpha, (tuple(center), tuple(sides), angle), 255, -1, cv2.LINE_AA)
    elif kind < 0.7:
        _fill_polygon(alpha, cv2.boxPoints((tuple(center), tuple(sides), angle * (kind < 0.5))), 255)
    else:  # like fingers or strands of hair
        base = center + size * 0.5 * np.array([np.cos(angle), np.sin(angle)])
        max_width = rng.choice([0.03, 0.16])
        for tip in center + rng.normal(0, 0.15 * size, (rng.integers(1, 7), 2)):
            width = max(int(size * max_width * rng.uniform(0.3, 1)), 1)
            cv2.line(alpha, base.astype(int).tolist(), tip.astype(int).tolist(), 255, width, cv2.LINE_AA)
    contrast = float(rng.choice([0.0, 0.3, 1.0, 1.0]))
    tone = rng.uniform(0, 255) if rng.random() < 0.5 else float(image[len(image) // 2].mean())
    texture = draw_texture(backgrounds, len(image), rng)
    _blend(image, occluded, cv2.convertScaleAbs(texture, None, contrast, (1 - contrast) * tone), alpha)


def draw_eyewear(
    image: Image, occluded: Image, eyes: Sequence[Points], size: float, rng: np.random.Generator
) -> None:
    """Glasses over two eyes, given by their points: clear, tinted, opaque or with glare."""
    right, left = (complex(*eye.mean(axis=0)) for eye in eyes)
    distance = max(abs(left - right), 1e-3)
    axis, exponent = (left - right) / distance, rng.uniform(0.5, 1.0)
    radii = max(distance, 0.2 * size) * rng.uniform(0.3, 0.48), size * rng.uniform(0.07, 0.16)
    cosines, sines = (
        np.sign(v) * np.abs(v) ** exponent for v in (np.cos(_LENS_ANGLES), np.sin(_LENS_ANGLES))
    )
    outline = axis * (radii[0] * cosines + 1j * radii[1] * (sines + rng.uniform(-0.1, 0.35)))
    lenses = [np.column_stack([(eye + outline).real, (eye + outline).imag]) for eye in (right, left)]
    kind, alpha = rng.random(), np.zeros_like(image)
    opacity = min(rng.uniform(0.85, 1.1), 1) if kind < 0.35 else rng.uniform(0, 0.55) * (kind < 0.55)
    for lens in lenses:
        _fill_polygon(alpha, lens, 255 * opacity)
    reflection = (
        rng.uniform(0, 45) + rng.normal(0, 35 * rng.random() ** 2, (9, 9)) + 120 * (rng.random() < 0.1)
    )
    _blend(image, occluded, cv2.convertScaleAbs(upsample_field(reflection, *image.shape[::-1])), alpha)
    if rng.random() < (0.25 if kind < 0.35 else 0.6):
        _draw_glare(image, occluded, (right, left), size, rng)
    if rng.random() < 0.85:
        tone, thickness = int(255 * rng.random() ** 3), max(round(size * rng.uniform(0.005, 0.035)), 1)
        strokes = [np.vstack([lens, lens[:1]]) for lens in lenses]
        if rng.random() < 0.8:
            temple = np.array([axis.real, axis.imag]) * size * rng.uniform(0, 0.15)
            strokes += [np.array([lenses[0][-1], lenses[1][15]])]
            strokes += [
                np.array([end, end + way]) for end, way in ((lenses[0][15], -temple), (lenses[1][-1], temple))
            ]
        cv2.polylines(
            image, list(map(_to_fixed_point, strokes)), False, tone, thickness, cv2.LINE_AA, _SUBPIXEL_BITS
        )


def draw_mask(
    image: Image, occluded: Image, points: Points, backgrounds: Sequence[Image], rng: np.random.Generator
) -> None:
    """A surgical or cloth mask on the 68 face points."""
    first = int(rng.integers(1, 4))
    top = points[27] + rng.uniform(0.3, 1.15) * (points[30] - points[27])
    corners = np.vstack([points[first : 17 - first], points[30], top])
    center = corners.mean(axis=0)
    outline = center + (corners - center) * rng.uniform(0.97, 1.08, 2)
    alpha = np.zeros_like(image)
    _fill_polygon(alpha, cv2.convexHull(outline.astype(np.float32))[:, 0], 255)
    tone = float(rng.choice([rng.uniform(0, 50), rng.uniform(50, 245), rng.uniform(140, 245)]))
    contrast = float(rng.choice([0.0, 0.0, 0.15, 0.7]))
    cloth = cv2.convertScaleAbs(
        draw_texture(backgrounds, len(image), rng), None, contrast, (1 - contrast) * tone
    )
    if rng.random() < 0.6:
        for fraction in np.linspace(0.25, 0.8, rng.integers(2, 5)):
            pleat = points[[first, 30, 16 - first]] * (1 - fraction) + points[[5, 8, 11]] * fraction
            cv2.polylines(
                cloth,
                [_to_fixed_point(pleat)],
                False,
                tone * rng.uniform(0.6, 1.2),
                1,
                cv2.LINE_AA,
                _SUBPIXEL_BITS,
            )
        shading = upsample_field(np.exp(rng.normal(0, 0.15, (8, 8))), *image.shape[::-1])
        cloth = cv2.convertScaleAbs(cloth * shading)
    _blend(image, occluded, cloth, alpha)


def _draw_glare(
    image: Image, occluded: Image, eyes: Sequence[complex], size: float, rng: np.random.Generator
) -> None:
    alpha, offset = np.zeros_like(image), rng.normal(0, 0.03 * size, 2)
    sides, angle = size * rng.uniform((0.04, 0.02), (0.26, 0.15)), rng.normal(0, 30)
    opacity, is_round = min(rng.uniform(0.35, 1.2), 1), rng.random() < 0.6
    for eye in eyes:
        if rng.random() < 0.85:
            rectangle = (
                tuple(np.array([eye.real, eye.imag]) + offset + rng.normal(0, 0.01 * size, 2)),
                tuple(sides),
                angle,
            )
            if is_round:
                cv2.ellipse(alpha, rectangle, 255 * opacity, -1, cv2.LINE_AA)
            else:
                _fill_polygon(alpha, cv2.boxPoints(rectangle), 255 * opacity)
    side = 2 * int(rng.uniform(0, 0.025) * size) + 1
    _blend(image, occluded, np.full_like(image, rng.integers(190, 256)), cv2.blur(alpha, (side, side)))


def _draw_cutout(
    image: Image, occluded: Image, center: Points, size: float, cutout: Image, rng: np.random.Generator
) -> None:
    middle = np.array(cutout.shape[1::-1]) / 2
    matrix = cv2.getRotationMatrix2D(
        tuple(middle), rng.normal(0, 60), size * rng.uniform(0.8, 1.6) / len(cutout)
    )
    matrix[:, 2] += center - middle
    gray, alpha = cv2.split(cv2.warpAffine(cutout, matrix, image.shape[::-1]))
    skin_tone = image[len(image) // 2].mean() * rng.uniform(0.8, 1.5)
    _blend(
        image, occluded, cv2.convertScaleAbs(gray, None, skin_tone / max(cv2.mean(gray, alpha)[0], 1)), alpha
    )


def _blend(image: Image, occluded: Image, foreground: np.ndarray, alpha: np.ndarray) -> None:
    x, y, width, height = cv2.boundingRect(alpha)
    region = np.s_[y : y + height, x : x + width]
    opacity = alpha[region] / np.float32(255)
    image[region] = image[region] * (1 - opacity) + foreground[region] * opacity + 0.5
    occluded[region][opacity > _OPAQUE] = 255


def _fill_polygon(image: np.ndarray, corners: np.ndarray, value: float) -> None:
    cv2.fillConvexPoly(image, _to_fixed_point(corners), value, cv2.LINE_AA, _SUBPIXEL_BITS)


def _to_fixed_point(points: np.ndarray) -> np.ndarray:
    return np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)
