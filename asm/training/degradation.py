"""Photometric augmentation: what light, lenses, sensors and codecs do to an image."""

import cv2
import numpy as np

from asm.arrays import Floats, Image

_TONES = np.linspace(0, 1, 256)


def upsample_field(grid: np.ndarray, width: int, height: int) -> Floats:
    """A smooth field through the values of a coarse grid."""
    smooth = cv2.resize(grid.astype(np.float32), (24, 24), interpolation=cv2.INTER_CUBIC)
    return np.asarray(cv2.resize(smooth, (width, height)), np.float32)


def draw_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return low * (high / low) ** rng.random()


def degrade_image(
    image: Image, size: float, rng: np.random.Generator, low_light: float = 0.0, infrared: float = 0.0
) -> Image:
    """Relight, blur, add noise and compress an image whose object is `size` pixels across.

    `low_light` and `infrared` are probabilities.
    """
    height, width = image.shape
    is_dim = rng.random() < low_light
    gain = draw_log_uniform(0.07, 0.4, rng) if is_dim else np.exp(rng.normal(-0.15, 0.28))
    offset = rng.uniform(-2, 18) if is_dim else rng.uniform(-12, 28)
    if rng.random() < infrared:
        image = _simulate_infrared(image, size, rng)
    tones = 255 * gain * _TONES ** np.exp(rng.normal(0, 0.3))
    values: np.ndarray = cv2.LUT(image, tones.astype(np.float32))
    if rng.random() < 0.5:
        values *= upsample_field(np.exp(rng.normal(-0.05, 0.3, rng.integers(2, 6, 2))), width, height)
    if rng.random() < 0.08:
        values *= _make_cast_shadow(width, height, rng)
    blur_kind = rng.random()
    if blur_kind < 0.12:
        values = cv2.GaussianBlur(values, (0, 0), rng.uniform(0.005, 0.02) * size)
    elif blur_kind < 0.24:
        values = cv2.filter2D(values, -1, _make_motion_blur_kernel(rng.uniform(0.02, 0.1) * size, rng))
    elif blur_kind < 0.44:  # cameras sharpen, and much training data is upscaled
        values += np.float32(rng.uniform(0.3, 1.5)) * (values - cv2.blur(values, (3, 3)))
    if is_dim or rng.random() < 0.4:
        deviation = draw_log_uniform(0.5, 2 + 10 * gain, rng) if is_dim else rng.uniform(1, 7) * gain
        # Uniform bytes are ten times as fast to draw as Gaussian values, and look alike after resampling.
        noise = np.frombuffer(rng.bytes(values.size), np.int8).reshape(values.shape)
        values += noise * np.float32(deviation / 74)
    image = cv2.convertScaleAbs(cv2.max(values + np.float32(offset), 0.0)).astype(np.uint8)
    if rng.random() < (0.6 if is_dim else 0.12):
        quality = rng.integers(35, 95) if is_dim else rng.integers(10, 60)
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8)
    return image


def _simulate_infrared(image: Image, size: float, rng: np.random.Generator) -> Image:
    """Near-infrared light scatters under the skin, lightens pigments, and falls off from the lamp's axis."""
    height, width = image.shape
    side = 2 * int(0.015 * size) + 3
    smooth = cv2.addWeighted(image, 0.4, cv2.blur(image, (side, side)), 0.6, 0)
    tones = 255 * np.minimum(_TONES / max(image.mean() / 255, 0.05) * 0.6, 1) ** rng.uniform(0.4, 0.8)
    axis = np.linspace(-1, 1, 7)
    squared_radii = (axis + rng.normal(0, 0.2)) ** 2 + (axis[:, None] + rng.normal(0, 0.2)) ** 2
    falloff = upsample_field(np.exp(-rng.uniform(0.3, 2.5) * squared_radii), width, height)
    return cv2.convertScaleAbs(cv2.LUT(smooth, tones.astype(np.float32)) * falloff).astype(np.uint8)


def _make_cast_shadow(width: int, height: int, rng: np.random.Generator) -> Floats:
    field = upsample_field(rng.normal(0, 1, rng.integers(2, 8, 2)), width, height)
    lit = np.clip(field * np.float32(rng.uniform(2, 12)), 0, 1)
    return np.asarray(lit + (1 - lit) * rng.uniform(0.3, 0.7), np.float32)


def _make_motion_blur_kernel(length: float, rng: np.random.Generator) -> Floats:
    radius, angle = int(length / 2) + 1, rng.uniform(0, np.pi)
    x, y = round(length / 2 * np.cos(angle)), round(length / 2 * np.sin(angle))
    line = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    cv2.line(line, (radius - x, radius - y), (radius + x, radius + y), 1.0)
    return line / line.sum()
