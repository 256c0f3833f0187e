"""Frames with exact landmarks, made by moving labelled stills over backgrounds."""

import cv2
import numpy as np

from asm.geometry import compute_bounding_box

SIZE = (640, 480)
RATE = 30
GONE, STILL, MOVING = 0, 1, 2
"""The phases of a motion sequence."""


def make_affine(points, center, size, angle=0.0):
    """Return the (2, 3) matrix that gives `points` this `center`, `size` in pixels and `angle` in radians."""
    box = compute_bounding_box(points)
    matrix = cv2.getRotationMatrix2D(box.center, -np.degrees(angle), size / box.size)
    matrix[:, 2] += np.subtract(center, box.center)
    return matrix


def apply_affine(points, matrix):
    return points @ matrix[:, :2].T + matrix[:, 2]


def paste_object(canvas, image, points, matrix, opacity=1.0):
    """Return the gray `canvas` with a soft ellipse of `image`, around its `points`, mapped by `matrix`."""
    box, mask = compute_bounding_box(points), np.zeros(image.shape, np.float32)
    cv2.ellipse(mask, (box.center, (1.45 * box.width, 1.6 * box.height), 0), opacity, -1)
    mask = cv2.blur(mask, (9, 9), borderType=cv2.BORDER_CONSTANT)
    downscale = 1 / np.hypot(*matrix[0, :2])
    if downscale > 1.3:
        image = cv2.GaussianBlur(image, (0, 0), 0.4 * downscale)
    center, radius = apply_affine(np.array(box.center), matrix), (max(box.width, box.height) + 8) / downscale
    left, top = np.maximum(center - radius, 0).astype(int)
    right, bottom = np.maximum(center + radius, 0).astype(int)
    output = canvas.copy()
    if (region := output[top:bottom, left:right]).size:
        matrix = matrix - [[0, 0, left], [0, 0, top]]
        foreground, alpha = (cv2.warpAffine(layer, matrix, region.shape[::-1]) for layer in (image, mask))
        region[:] = cv2.blendLinear(foreground, region, alpha, 1 - alpha)
    return output


def add_noise(frame, rng, deviation=2.0):
    """Return `frame` with Gaussian noise. The noise repeats across the frame, which is faster to generate."""
    noise = np.resize(np.rint(deviation * rng.standard_normal(20_011)).astype(np.int16), frame.shape)
    return np.clip(frame + noise, 0, 255).astype(np.uint8)


def generate_motion_sequence(samples, backgrounds, rng):
    """Yield (frame, points, phase): each face is still, then accelerates with blur, then disappears."""
    for sample in samples:
        background = cv2.resize(backgrounds[rng.integers(len(backgrounds))], SIZE)
        size, speeds = rng.uniform(80, 220), rng.uniform(0.6, 1.3, 4) * rng.choice([-1, 1], 4)
        deviation = rng.uniform(2, 5)

        def get_affine(time, sample=sample, size=size, speeds=speeds):
            x, y, zoom, angle = np.sin(speeds * 2.2 * max(time, 0) ** 2)
            return make_affine(sample.points, (320 + 130 * x, 240 + 70 * y), size * 1.2**zoom, 0.4 * angle)

        for time in np.arange(-25, 60) / RATE:
            exposure_times = time + np.linspace(-0.2, 0.2, 5) / RATE if time > 0 else [time]
            exposures = [
                paste_object(background, sample.image, sample.points, get_affine(t)) for t in exposure_times
            ]
            frame = np.mean(exposures, axis=0, dtype=np.float32)
            points = apply_affine(sample.points, get_affine(time))
            yield add_noise(frame, rng, deviation), points, MOVING if time > 0 else STILL
        for _ in range(rng.choice([0, 15])):
            yield add_noise(background, rng, deviation), np.full_like(sample.points, np.nan), GONE
