"""Random textures: crops of backgrounds, and the lettering and patterns that photographs rarely show."""

import string
from collections.abc import Sequence

import cv2
import numpy as np

from asm.arrays import Image
from asm.training.degradation import draw_log_uniform, upsample_field

_CHARACTERS = list(string.ascii_letters + 2 * string.digits + "OoeQ@&%.,:-()  ")


def draw_texture(backgrounds: Sequence[Image], side: int, rng: np.random.Generator) -> Image:
    """A square crop of a random background, at a random scale."""
    texture = backgrounds[int(rng.integers(len(backgrounds)))]
    span = max(int(min(texture.shape) * rng.uniform(0.1, 1.0)), 1)
    y, x = rng.integers(np.array(texture.shape) - span + 1)
    return np.asarray(cv2.resize(texture[y : y + span, x : x + span], (side, side)), np.uint8)


def draw_scene(backgrounds: Sequence[Image], side: int, rng: np.random.Generator) -> Image:
    """A square image without the object, at any rotation: a background, lettering or a pattern."""
    kind = rng.random()
    if kind < 0.22:
        scene = (_draw_lettering if kind < 0.1 else _draw_pattern if kind < 0.18 else _draw_blobs)(
            backgrounds, side, rng
        )
        step = draw_log_uniform(0.5, 1.3, rng)
    else:
        scene = backgrounds[int(rng.integers(len(backgrounds)))]
        step = max(scene.shape) / side * draw_log_uniform(0.35, 3.0, rng)
    while step > 1.5 and min(scene.shape) > 1:
        scene, step = np.asarray(cv2.pyrDown(scene), np.uint8), step / 2
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.normal(0, 0.05)
    linear = step * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear *= (rng.choice([-1, 1]) * np.exp(rng.normal(0, 0.15)), 1)
    center = rng.uniform(0.2, 0.8, 2) * scene.shape[::-1]
    matrix = np.column_stack([linear, center - linear @ (side / 2, side / 2)])
    # Reflection adds symmetric figures, the hardest negatives for a symmetric object. Replication is what
    # the search sees beyond a frame's border.
    border = cv2.BORDER_REFLECT if rng.random() < 0.75 else cv2.BORDER_REPLICATE
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    image = np.asarray(cv2.warpAffine(scene, matrix, (side, side), flags=flags, borderMode=border), np.uint8)
    if rng.random() < 0.25:
        _paste_ellipses(image, backgrounds, rng)
    return image


def _paste_ellipses(image: Image, backgrounds: Sequence[Image], rng: np.random.Generator) -> None:
    """Objects are pasted through an ellipse, so an ellipse alone must not pass for one."""
    mask = np.zeros_like(image)
    for _ in range(6):
        axes = len(image) * rng.uniform(0.12, 0.3) * rng.uniform(0.8, 1.2, 2)
        cv2.ellipse(mask, (tuple(rng.uniform(0, len(image), 2)), tuple(axes), rng.uniform(0, 180)), 255, -1)
    cv2.copyTo(_draw_surface(backgrounds, len(image), rng), mask, image)


def write_random_text(
    image: Image, origin: tuple[int, int], height: float, tone: int, rng: np.random.Generator
) -> None:
    text = "".join(rng.choice(_CHARACTERS, min(int(2 * image.shape[1] / height) + 1, 60)))
    thickness = max(round(height * rng.uniform(0.03, 0.2)), 1)
    cv2.putText(image, text, origin, int(rng.integers(8)), height / 24, tone, thickness, cv2.LINE_AA)


def _draw_surface(backgrounds: Sequence[Image], side: int, rng: np.random.Generator) -> Image:
    contrast = rng.random() ** 2
    offset = (1 - contrast) * rng.uniform(0, 255)
    return cv2.convertScaleAbs(draw_texture(backgrounds, side, rng), None, contrast, offset).astype(np.uint8)


def _draw_lettering(backgrounds: Sequence[Image], side: int, rng: np.random.Generator) -> Image:
    image, height = _draw_surface(backgrounds, side, rng), draw_log_uniform(6, 45, rng)
    tone = int(image.mean() + rng.uniform(70, 186)) % 256
    for y in np.arange(height, side + height, height * rng.uniform(1.05, 1.8)):
        write_random_text(image, (-int(rng.uniform(0, height)), int(y)), height, tone, rng)
    return image


def _draw_blobs(backgrounds: Sequence[Image], side: int, rng: np.random.Generator, count: int = 60) -> Image:
    image = _draw_surface(backgrounds, side, rng)
    for _ in range(count):
        ellipse = (tuple(rng.uniform(0, side, 2)), tuple(rng.uniform(2, 16, 2)), rng.uniform(0, 180))
        cv2.ellipse(
            image, ellipse, int(255 * rng.random() ** 2), int(rng.choice([-1, -1, 1, 2])), cv2.LINE_AA
        )
    return image


def _draw_pattern(backgrounds: Sequence[Image], side: int, rng: np.random.Generator) -> Image:
    """Cloth: a repeated motif, folded and shaded."""
    period = int(draw_log_uniform(6, 50, rng))
    motif = (
        _draw_blobs(backgrounds, period, rng, 4)
        if rng.random() < 0.6
        else draw_texture(backgrounds, period, rng)
    )
    folds = upsample_field(rng.normal(0, rng.uniform(0, 6), (7, 7, 2)), side, side)
    ticks = np.arange(side, dtype=np.float32)
    border = cv2.BORDER_WRAP if rng.random() < 0.5 else cv2.BORDER_REFLECT
    cloth = cv2.remap(
        motif, folds[..., 0] + ticks, folds[..., 1] + ticks[:, None], cv2.INTER_LINEAR, borderMode=border
    )
    shading = upsample_field(np.exp(rng.normal(-0.1, 0.25, (9, 9))), side, side)
    return cv2.convertScaleAbs(cloth * shading).astype(np.uint8)
