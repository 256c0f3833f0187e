"""The result columns that a summary reads. Only `timestamp` is required."""

from dataclasses import dataclass, field

import numpy as np

from asm.arrays import Doubles
from tracker import schema

ACTION_UNIT_NAMES = tuple(name.removesuffix("_r") for name in schema.AU_INTENSITY_NAMES)
EMOTION_COLUMNS = schema.EMOTION_NAMES
POSITION_COLUMNS = schema.POSE_NAMES[:3]
ANGLE_COLUMNS = dict(zip(("pitch", "yaw", "roll"), schema.POSE_NAMES[3:], strict=True))
GAZE_COLUMNS = ("gaze_angle_x", "gaze_angle_y")
BLINK_COLUMNS = schema.BLINK_NAMES
EYE_COLUMNS = ("eyeBlinkRight", "eyeBlinkLeft")
"""In the order of `BLINK_COLUMNS`."""
SMILE_COLUMNS = ("mouthSmileLeft", "mouthSmileRight")
MOUTH_COLUMN = "jawOpen"
POINT_INDICES = (36, 45, 27, 8, 67)
"""The outer eye corners, the top of the nose and the chin. Point 67 marks the 68-point scheme."""
INPUT_COLUMNS = (
    *schema.HEADER,
    *POSITION_COLUMNS,
    *ANGLE_COLUMNS.values(),
    *GAZE_COLUMNS,
    *BLINK_COLUMNS,
    *EYE_COLUMNS,
    *SMILE_COLUMNS,
    MOUTH_COLUMN,
    *(f"{axis}_{index}" for axis in "xy" for index in POINT_INDICES),
    *schema.AU_INTENSITY_NAMES,
    *schema.AU_PRESENCE_NAMES,
    *EMOTION_COLUMNS,
)


@dataclass
class Rows:
    """Columns of equal length, with NaN for an empty cell."""

    columns: dict[str, Doubles]
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns["timestamp"])

    def __getitem__(self, name: str) -> Doubles:
        """Return a column. One that the result lacks is all NaN."""
        return self.columns[name] if name in self.columns else np.full(len(self), np.nan)

    def has_columns(self, *names: str) -> bool:
        return all(name in self.columns for name in names)

    def select_rows(self, indices: np.ndarray) -> Rows:
        return Rows({name: values[indices] for name, values in self.columns.items()})
