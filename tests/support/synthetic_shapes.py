"""A drawn object with six exact points, and small models of it."""

from functools import cache

import cv2
import numpy as np

import asm
from asm.formats.images import write_image
from asm.geometry import transform_about_centroid

KITE = np.array([(0, -36), (28, -12), (16, 22), (0, 38), (-16, 22), (-28, -12)], float)
SMALL = {
    "profile": asm.ProfileConfig(size=48, examples=100, scenes=60, levels_1d=1, levels_2d=2, length_2d=7),
    "boosted": asm.BoostedConfig(size=48, examples=100, scenes=60, levels=2, rounds=12, triples=16),
}


def make_kite_sample(seed):
    """Return a 128x128 grayscale image and its points."""
    rng = np.random.default_rng(seed)
    points = KITE + rng.normal(0, 2.5, KITE.shape) + 64
    points = transform_about_centroid(
        points, rng.uniform(-3, 3, 2), rng.uniform(0.95, 1.05), rng.uniform(-0.05, 0.05)
    )
    image = cv2.GaussianBlur(rng.uniform(20, 100, (128, 128)).astype(np.uint8), None, 1.5)
    fixed = np.rint(points * 16).astype(np.int32)
    cv2.fillPoly(image, [fixed], 170, cv2.LINE_AA, 4)
    for center in fixed.tolist():
        cv2.circle(image, center, 48, 255, cv2.FILLED, cv2.LINE_AA, 4)
    return image, points


def make_kite_dataset(count, first=0):
    samples = (asm.Sample(f"{seed}.png", *make_kite_sample(seed)) for seed in range(first, first + count))
    return asm.Dataset(tuple(samples), asm.Scheme(len(KITE)))


def write_kites(directory, count, first=0, labels=True):
    for sample in make_kite_dataset(count, first):
        write_image(directory / sample.name, sample.image)
        if labels:
            asm.write_pts((directory / sample.name).with_suffix(".pts"), sample.points)
    return directory


@cache
def train_kite_model(appearance="profile"):
    return asm.train(make_kite_dataset(20), SMALL[appearance])
