"""The prior over expressions: which movements occur together, and their labels.

Action units map to blendshapes by their FACS definitions. The emotions' units are the prototypes of
Ekman and Friesen with their usual variants.
"""

from dataclasses import dataclass

import numpy as np

from asm.arrays import Doubles

SIDES = "Right", "Left"
UNIT_BLENDSHAPES: dict[str, dict[str, float]] = {
    "AU01": {"browInnerUp": 1},
    "AU02": {"browOuterUp": 1},
    "AU04": {"browDown": 1},
    "AU05": {"eyeWide": 1},
    "AU06": {"cheekSquint": 1},
    "AU07": {"eyeSquint": 1},
    "AU09": {"noseSneer": 1},
    "AU10": {"mouthUpperUp": 1},
    "AU12": {"mouthSmile": 1},
    "AU14": {"mouthDimple": 1},
    "AU15": {"mouthFrown": 1},
    "AU16": {"mouthLowerDown": 1},
    "AU17": {"mouthShrugLower": 1, "mouthShrugUpper": 0.4},
    "AU18": {"mouthPucker": 1},
    "AU20": {"mouthStretch": 1},
    "AU22": {"mouthFunnel": 1},
    "AU23": {"mouthPucker": 0.35, "mouthRollLower": 0.25, "mouthRollUpper": 0.3, "mouthPress": 0.3},
    "AU24": {"mouthPress": 1, "mouthRollLower": 0.12, "mouthRollUpper": 0.2},
    "AU26": {"jawOpen": 0.42},
    "AU27": {"jawOpen": 1.15},
    "AU28": {"mouthRollLower": 1, "mouthRollUpper": 1},
}
UNCODED_MOVEMENTS = (
    *("cheekPuff", "jawForward", "jawLeft", "jawRight", "mouthLeft", "mouthRight", "mouthClose"),
    *("mouthRollLower", "mouthRollUpper", "mouthShrugUpper"),
)
MOVEMENTS = (*UNIT_BLENDSHAPES, *UNCODED_MOVEMENTS)
EMOTIONS = "neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise"

# Each variant has its emotion, its frequency, and for each unit a probability and a relative intensity.
type _Units = dict[int, tuple[float, float]]
_ANGRY_EYES: _Units = {4: (0.9, 1), 5: (0.25, 0.5), 7: (0.7, 0.8), 9: (0.1, 0.4), 6: (0.15, 0.5)}
_SAD_BROWS: _Units = {1: (0.85, 0.7), 4: (0.75, 0.7), 2: (0.1, 0.4), 6: (0.1, 0.5), 7: (0.1, 0.5)}
_FEARFUL_EYES: _Units = {1: (0.9, 0.9), 2: (0.5, 0.6), 4: (0.75, 0.7), 5: (0.7, 0.8), 7: (0.2, 0.5)}
_VARIANTS: tuple[tuple[str, float, _Units], ...] = (
    ("anger", 0.8, _ANGRY_EYES | {17: (0.7, 0.6), 23: (0.7, 0.8), 24: (0.7, 0.9), 14: (0.1, 0.4)}),
    (
        "anger",
        0.2,
        _ANGRY_EYES | {10: (0.7, 0.7), 22: (0.4, 0.5), 23: (0.7, 0.6), 16: (0.8, 0.8), 26: (0.6, 0.8)},
    ),
    (
        "disgust",
        0.5,
        {
            9: (0.95, 1),
            4: (0.6, 0.8),
            6: (0.4, 0.7),
            7: (0.6, 0.8),
            17: (0.8, 0.6),
            24: (0.2, 0.6),
            15: (0.1, 0.5),
        },
    ),
    (
        "disgust",
        0.35,
        {
            9: (1, 1),
            10: (0.4, 0.6),
            4: (0.6, 0.8),
            6: (0.4, 0.7),
            7: (0.6, 0.8),
            16: (0.3, 0.6),
            26: (0.2, 0.6),
        },
    ),
    ("disgust", 0.15, {10: (1, 0.9), 4: (0.5, 0.7), 7: (0.4, 0.7), 17: (0.5, 0.6), 16: (0.3, 0.6)}),
    (
        "fear",
        1,
        _FEARFUL_EYES | {20: (0.95, 0.9), 16: (0.85, 0.9), 26: (0.55, 0.6), 10: (0.15, 0.4), 12: (0.1, 0.3)},
    ),
    (
        "happiness",
        0.75,
        {12: (1, 1), 6: (0.85, 0.9), 7: (0.2, 0.5), 10: (0.9, 0.35), 16: (0.95, 0.9), 26: (0.4, 0.6)},
    ),
    ("happiness", 0.35, {12: (1, 0.8), 6: (0.5, 0.7), 14: (0.15, 0.4), 1: (0.1, 0.5), 2: (0.1, 0.5)}),
    ("sadness", 1, _SAD_BROWS | {15: (0.9, 0.8), 17: (0.8, 0.7), 24: (0.1, 0.5)}),
    (
        "surprise",
        0.7,
        {1: (0.97, 1), 2: (0.97, 1), 5: (0.85, 0.8), 27: (1, 0.9), 22: (0.4, 0.4), 18: (0.3, 0.4)},
    ),
    ("surprise", 0.3, {1: (0.97, 1), 2: (0.97, 1), 5: (0.85, 0.8), 26: (0.8, 1)}),
)
_VISEMES: tuple[_Units, ...] = (
    {26: (1, 1.1), 16: (0.4, 0.4), 10: (0.3, 0.2)},  # a
    {26: (1, 0.7), 16: (0.7, 0.4), 10: (0.5, 0.25), 20: (0.4, 0.25)},  # e, i, s
    {26: (1, 0.9), 22: (0.9, 0.8), 18: (0.7, 0.6)},  # o
    {26: (0.7, 0.45), 18: (1, 0.9), 22: (0.6, 0.5)},  # u, w
    {26: (0.8, 0.5), 22: (1, 0.8), 10: (0.4, 0.25)},  # sh
    {24: (0.7, 0.5), 28: (0.6, 0.3)},  # m, b, p
)
REST, SPEECH, EMOTION, ARBITRARY, SINGLE = range(5)
_SCENARIO_FREQUENCIES = 0.15, 0.13, 0.40, 0.19, 0.13
_NEUTRAL_LABEL_WEIGHTS = 0.4, 0.3, 0.3, 0.03, 0.03  # by scenario; they roughly balance the seven classes
_MAX_WEIGHT = 1.25  # faces can exceed a blendshape's full weight


@dataclass(frozen=True)
class Expressions:
    """n expressions. Arrays with a last axis of 2 hold the right and the left side."""

    movements: Doubles
    """(n, movements, 2) intensities from 0 to 1."""
    closure: Doubles
    """(n, 2) how far each lid has closed in a blink or a wink."""
    emotions: Doubles
    """(n, 7) probabilities, times the label's weight in the loss."""

    def get_intensity(self, *names: str) -> Doubles:
        """Return the largest intensity of these movements on either side."""
        return self.movements[:, [MOVEMENTS.index(name) for name in names]].max(axis=(1, 2))

    def compute_blendshapes(self) -> dict[str, Doubles]:
        """Return (n, 2) weights by ARKit name without its side. Gaze and blinks are not included."""
        weights: dict[str, Doubles] = {}
        for index, movement in enumerate(MOVEMENTS):
            for name, gain in UNIT_BLENDSHAPES.get(movement, {movement: 1}).items():
                weights[name] = weights.get(name, 0) + gain * self.movements[:, index]
        weights = {name: np.minimum(weight, _MAX_WEIGHT) for name, weight in weights.items()}
        # mouthClose seals the lips over an open jaw, so it needs as much jawOpen.
        weights["mouthClose"] = 0.45 * weights["mouthClose"]
        weights["jawOpen"] = np.maximum(weights["jawOpen"], weights["mouthClose"])
        return weights


def draw_expressions(count: int, rng: np.random.Generator) -> Expressions:
    """Draw from the mixture of rest, speech, emotions and arbitrary combinations."""
    scenarios = rng.choice(len(_SCENARIO_FREQUENCIES), count, p=_SCENARIO_FREQUENCIES)
    intensities, emotions = np.zeros((count, len(MOVEMENTS))), np.zeros((count, len(EMOTIONS)))
    strength = np.where(rng.random(count) < 0.7, rng.uniform(0.5, 1.1, count), rng.uniform(0.1, 0.6, count))

    frequencies = np.array([frequency for _, frequency, _ in _VARIANTS])
    variants = rng.choice(len(_VARIANTS), count, p=frequencies / frequencies.sum())
    for index, (emotion, _, units) in enumerate(_VARIANTS):
        rows = np.flatnonzero((scenarios == EMOTION) & (variants == index))
        intensities[rows] = _draw_units(units, strength[rows], rng)
        emotions[rows, EMOTIONS.index(emotion)] = np.clip((strength[rows] - 0.15) / 0.25, 0, 1)

    visemes = rng.integers(len(_VISEMES), size=count)
    is_speaking = (scenarios == SPEECH) | ((scenarios == ARBITRARY) & (rng.random(count) < 0.15))
    for index, units in enumerate(_VISEMES):
        rows = np.flatnonzero(is_speaking & (visemes == index))
        intensities[rows] = _draw_units(units, strength[rows], rng)

    rates = np.full(len(MOVEMENTS), 0.05)
    rates[:6] = 0.11  # the upper face has few units, and each is frequent
    rates[MOVEMENTS.index("AU12")] = 0.11
    rate_gains = np.array([0.0, 0.2, 0.15, 1.0, 0.0])[scenarios, None]
    extra = (rng.random(intensities.shape) < rates * rate_gains) * rng.uniform(0.15, 1, intensities.shape)
    extra[:, :2] = np.where(
        rng.random((count, 1)) < 0.55, extra[:, :2].max(axis=1, keepdims=True), extra[:, :2]
    )
    extra[:, 6:] /= np.maximum(extra[:, 6:].sum(axis=1, keepdims=True) / 1.6, 1)
    intensities = np.maximum(intensities, extra * np.where(scenarios == ARBITRARY, 1, 0.6)[:, None])
    rows = np.flatnonzero(scenarios == SINGLE)
    intensities[rows, rng.integers(len(MOVEMENTS), size=len(rows))] = rng.uniform(0.3, 1, len(rows))
    smiles = (scenarios != EMOTION) * np.clip((intensities[:, MOVEMENTS.index("AU12")] - 0.2) / 0.3, 0, 1)
    emotions[:, 0] = np.take(_NEUTRAL_LABEL_WEIGHTS, scenarios) * (1 - emotions.sum(axis=1) - smiles)
    emotions[:, EMOTIONS.index("happiness")] += 0.3 * smiles

    sides = 1 + 0.08 * rng.standard_normal((*intensities.shape, 2))
    can_be_unilateral = np.isin(
        MOVEMENTS, [f"AU{unit:02}" for unit in (2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 16, 20, 24)]
    )
    rate = np.where(scenarios >= ARBITRARY, 0.45, 0.04)[:, None]
    rows, columns = np.nonzero((rng.random(intensities.shape) < rate) & can_be_unilateral)
    sides[rows, columns, rng.integers(2, size=len(rows))] = rng.uniform(0, 0.4, len(rows))
    return Expressions(np.clip(intensities[..., None] * sides, 0, 1), _draw_closure(count, rng), emotions)


def _draw_units(units: _Units, strength: Doubles, rng: np.random.Generator) -> Doubles:
    count = len(strength)
    intensities = np.zeros((count, len(MOVEMENTS)))
    for unit, (probability, gain) in units.items():
        is_active = rng.random(count) < probability
        intensities[:, MOVEMENTS.index(f"AU{unit:02}")] = (
            is_active * gain * strength * rng.uniform(0.6, 1.15, count)
        )
    return intensities


def _draw_closure(count: int, rng: np.random.Generator) -> Doubles:
    closure = np.minimum(rng.uniform(0.1, 1.4, count), 1) * (rng.random(count) < 0.17)
    sides = 1 + 0.04 * rng.standard_normal((count, 2))
    winks = np.flatnonzero(rng.random(count) < 0.13)
    sides[winks, rng.integers(2, size=len(winks))] = rng.uniform(0, 0.3, len(winks))
    return np.clip(closure[:, None] * sides, 0, 1)
