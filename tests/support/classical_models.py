"""Small profile and boosted models of the drawn kites."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

import asm
from asm.training.classical.boosted import train_boosted
from asm.training.classical.profile import train_profile
from tests.support.synthetic_shapes import make_kite_dataset

OUTLINE = asm.Scheme(6, parts=(asm.Part("outline", tuple(range(6)), True),), mirror_pairs=((1, 5), (2, 4)))
CONFIGS = {
    "profile": asm.ProfileConfig(
        size=64, levels_1d=1, levels_2d=3, length_2d=9, variance=1, examples=300, scenes=120
    ),
    "boosted": asm.BoostedConfig(
        size=64, levels=3, rounds=25, triples=24, variance=1, examples=300, scenes=120
    ),
}


def train_model(config, scheme=OUTLINE, **options):
    trainer = train_boosted if isinstance(config, asm.BoostedConfig) else train_profile
    return trainer(replace(make_kite_dataset(50), scheme=scheme), config, **options)


@cache
def get_trained_model(name):
    return train_model(CONFIGS[name])


def make_oval_dataset(count, seed):
    """Smooth outlines of 24 points, which suit a search along normals only."""
    rng, angles, samples = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 24, endpoint=False), []
    for k in range(count):
        points = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform((20, 36), (28, 44)) + 64
        image = cv2.GaussianBlur(rng.uniform(20, 100, (128, 128)).astype(np.uint8), None, 1.5)
        cv2.fillPoly(image, [np.rint(points * 16).astype(np.int32)], 170, cv2.LINE_AA, 4)
        samples.append(asm.Sample(str(k), image, points))
    return asm.Dataset(tuple(samples), asm.Scheme(24, parts=(asm.Part("outline", tuple(range(24)), True),)))


def compute_mean_pixel_error(points, labels):
    return np.linalg.norm(points - labels, axis=1).mean()


def make_background(seed):
    """Blobs and lines as bright as a kite's."""
    rng = np.random.default_rng(seed)
    image = cv2.GaussianBlur(rng.uniform(0, 200, (128, 128)).astype(np.uint8), None, 1.5)
    for start, end in rng.integers(128, size=(8, 2, 2)).tolist():
        cv2.line(image, start, end, int(rng.integers(256)), int(rng.integers(1, 9)), cv2.LINE_AA)
    return image
