"""Linear measurements on the pose-free shape, in mm on a head of average size."""

from collections.abc import Iterable, Mapping

import numpy as np

from asm.arrays import Doubles
from asm.face68 import FACE68
from tracker.face.layout import SHAPE_POINT_COUNT

MIRROR_ORDER = np.r_[FACE68.get_mirror_order(), 69, 68]
"""The index of each point's counterpart on the other side."""

_X, _Y = 0, 1
_UPPER_LIP, _LOWER_LIP = (61, 62, 63), (65, 66, 67)


def _measure_offset(axis: int, start: Iterable[int], end: Iterable[int]) -> Doubles:
    """Return the (70, 3) weights that give the centroid of `end` minus that of `start`, along `axis`."""
    weights = np.zeros((SHAPE_POINT_COUNT, 3))
    for points, sign in ((list(start), -1), (list(end), 1)):
        np.add.at(weights[:, axis], points, sign / len(points))
    return weights


def _add_right_side(template: str, sides: tuple[str, str], left: Mapping[str, Doubles]) -> dict[str, Doubles]:
    return {
        template.format(name, side): weights
        for name, left_weights in left.items()
        for side, weights in zip(sides, (left_weights, left_weights[MIRROR_ORDER] * (-1, 1, 1)), strict=True)
    }


_LID_GAP, _LIP_GAP = _measure_offset(_Y, [43, 44], [46, 47]), _measure_offset(_Y, _UPPER_LIP, _LOWER_LIP)
_MOUTH_WIDTH = _measure_offset(_X, [48], [54])
# From a level between the lips that an opening jaw lowers as far as it does the corners.
_CORNER_LIFT = _measure_offset(_Y, [54], _UPPER_LIP) + 0.35 * _LIP_GAP

MEASUREMENT_WEIGHTS = _add_right_side(
    "{}_{}",
    ("left", "right"),
    {"lid_gap": _LID_GAP, "brow_height": _measure_offset(_Y, [24], [42, 45]), "corner_lift": _CORNER_LIFT},
) | {
    "brow_gap": _measure_offset(_X, [21], [22]),
    "lip_gap": _LIP_GAP,
    "mouth_width": _MOUTH_WIDTH,
    "jaw_drop": _measure_offset(_Y, [33], [8]),
    "pupil_distance": _measure_offset(_X, [68], [69]),
}
"""The (70, 3) weights of each measurement that is reported."""

NEUTRAL_MEASURE_WEIGHTS = _add_right_side(
    "{}{}",
    ("Left", "Right"),
    {
        "lidGap": _LID_GAP,
        "pupilOut": _measure_offset(_X, [42, 45], [69]),
        "pupilUp": _measure_offset(_Y, [69], [42, 45]),
        "innerBrow": _measure_offset(_Y, [22, 23], [42, 42, 45]),
        "outerBrow": _measure_offset(_Y, [24, 25], [42, 42, 45]),
        "cornerLift": _CORNER_LIFT,
        "smile": _CORNER_LIFT + _MOUTH_WIDTH / 2,
    },
) | {
    "lipGap": _LIP_GAP,
    "jawDrop": (_LIP_GAP + _measure_offset(_Y, [33], [7, 8, 9])) / 2,
    "mouthWidth": _MOUTH_WIDTH,
    "mouthShift": _measure_offset(_X, [31, 33, 35], [48, 51, 54, 57]),
}
"""The weights of the distances in a neutral file, which are all that version 1 has of the shape."""
