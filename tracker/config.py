"""Every setting of a tracker, in one immutable value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any
lazy from difflib import get_close_matches

from asm.errors import InputError
from asm.validation import require

_MIN_FOCAL_LENGTH_RATIO = 0.134  # to the frame's width: a field of view of 150 degrees


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackerConfig:
    """The options of `Tracker`, followed by its thresholds.

    Times are in seconds of media time. Distances are in face sizes, the mean side of the landmarks' box.
    `python -m tests.benchmarks.ablation` measures what each threshold contributes.
    """

    max_faces: int = 1
    """The number of faces to track at once."""
    min_size: float = 32
    """The smallest face to detect, in pixels."""
    smooth: bool = True
    """Whether landmarks are filtered over time."""
    focal_length: float | None = None
    """The camera's focal length in pixels."""
    fov: float | None = None
    """The camera's horizontal field of view in degrees, as an alternative to `focal_length`."""
    check_timestamps: bool = True
    """Whether `Tracker.update` rejects timestamps that are not in seconds. Turn it off for a time-lapse."""

    # The search from frame to frame. The innovation is the mean distance from the prediction to the fit.
    velocity_damping: float = 0.8
    """The fraction of the last frame's motion that is predicted to continue."""
    static_threshold: float = 0.006
    """Below this innovation the face counts as static, and its descriptor is reused."""
    fine_search_threshold: float = 0.015
    """After an innovation below this, only the finest levels are searched."""
    repeat_search_threshold: float = 0.04
    """Above this innovation, common at low frame rates, the search is repeated from its own result."""
    max_refinement_steps: int = 10
    """Fine searches on a new face, so that its landmarks do not creep in the first frames."""

    # Detection.
    track_activation_threshold: float = 0.78
    """The confidence of a converged fit that starts a track. `MIN_FIT_CONFIDENCE` keeps one."""
    reactivation_threshold: float = 0.7
    """The confidence of a first fit that can resume a lost track."""
    high_detection_score: float = 0.8
    """A detection with this score is searched without early exit, and with rotation retries."""
    rejection_ttl: float = 1.0
    """The longest time for which a detection that started no track is skipped."""
    redetection_threshold: float = 0.92
    """A track with less confidence is searched again now and then: detected anew, and from other rolls."""
    coarse_scan_frame_interval: int = 3
    """Frames between scans for large faces, while a face is missing."""
    max_sweep_duration: float = 0.9
    """The time in which every tile of the frame is scanned for small faces."""
    skip_unchanged_blocks: bool = True
    max_lit_ratio: float = 5.0
    """A single frame that is this many times darker than the one before it is skipped as unlit."""

    # Identity. One face has a descriptor similarity over 0.8 in 999 of 1,000 consecutive frames, and
    # two people have one under 0.7 in 99 of 100 pairs.
    lost_track_timeout: float = 2.0
    """How long a lost face can regain its `face_id`."""
    strict_similarity: float = 0.8
    """The descriptor similarity that keeps a `face_id` across a cut, or far from its path."""
    consecutive_similarity: float = 0.74
    min_similarity: float = 0.45
    max_similarity_drop: float = 0.2
    """Below the running mean of the similarity between consecutive frames."""
    occlusion_confidence_drop: float = 0.025
    """A face counts as occluded when its confidence is this far below its recent maximum."""
    occlusion_radius: float = 1.5
    """A face counts as occluded when another one is nearer than this."""
    near_gate_distance: float = 1.0
    far_gate_distance: float = 3.0
    """Between the two gates the similarity that is required rises to `strict_similarity`."""
    use_embeddings: bool = True
    """Whether identity embeddings verify each `face_id` and restore a returning `person_id`."""

    # Selection, when there are more faces than `max_faces`.
    slot_reservation_timeout: float = 1.0
    """How long a lost face keeps its slot from the faces that were already in view."""
    primary_timeout: float = 30.0
    """With one slot: how long the first person of a shot can take it back from one who arrived later."""

    # Smoothing. A change above its threshold is followed in the same frame.
    max_smoothing_error: float = 0.024
    """No filtered point is farther than this from its raw position."""
    pose_threshold: float = 0.0025
    part_threshold: float = 0.01
    detail_threshold: float = 0.0035
    """For the eyes, the pupils and the mouth."""
    static_time_constant: float = 0.6
    """The time over which a static face is averaged."""
    trend_time_constant: float = 0.15
    """How long a change below its threshold must last to count as motion."""
    uncertainty_gain: float = 0.07
    """The noise of a part whose points have no confidence. It falls linearly to 0 at full confidence."""
    motion_blur_gain: float = 0.3
    """The fraction of the head's step that counts as noise in its shape."""
    blink_crosstalk_gain: float = 1.5
    """The multiple of the lids' motion that counts as noise in the brows, nose and jaw."""

    def __post_init__(self) -> None:
        require(
            isinstance(self.max_faces, Integral) and self.max_faces >= 1,
            f"max_faces must be an integer of at least 1, got {self.max_faces!r}",
        )
        for name in ("smooth", "check_timestamps"):
            value = getattr(self, name)
            require(value in (True, False), f"{name} must be True or False, got {value!r}")
        _require_between("min_size", self.min_size, math.inf, "pixels")
        if self.focal_length is not None:
            _require_between("focal_length", self.focal_length, math.inf, "pixels")
            require(self.fov is None, f"expected focal_length or fov, got {self.focal_length} and {self.fov}")
        if self.fov is not None:
            _require_between("fov", self.fov, 180, "degrees")

    def validate_camera(self, width: int) -> None:
        """Reject a `focal_length` that no lens has for frames of this `width`, such as one in millimeters."""
        if self.focal_length is not None and self.focal_length < (minimum := _MIN_FOCAL_LENGTH_RATIO * width):
            raise InputError(
                f"focal_length must be in pixels, at least {minimum:.0f} for frames {width} pixels wide, got "
                f"{self.focal_length:g}. Multiply millimeters by "
                "the frame's width over the sensor's, or give fov"
            )

    def apply_options(self, options: Mapping[str, Any]) -> TrackerConfig:
        """Return a copy in which `options` replace the fields of the same names."""
        names = [field.name for field in fields(self)]
        for name in options.keys() - names:
            expected = " or ".join(get_close_matches(name, names, 1)) or "a field of TrackerConfig"
            raise InputError(f"unknown option {name!r}, expected {expected}")
        return replace(self, **options)


def _require_between(name: str, value: float, limit: float, unit: str) -> None:
    expected = "above 0" if limit == math.inf else f"between 0 and {limit}"
    require(
        isinstance(value, Real) and 0 < value < limit,
        f"{name} must be a number of {unit} {expected}, got {value!r}",
    )
