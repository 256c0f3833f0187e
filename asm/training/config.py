"""Settings of the parts that are trained by gradient descent. Sizes and errors are in object sizes."""

from dataclasses import dataclass, fields

from asm.validation import require, require_range


@dataclass(frozen=True)
class AugmentationConfig:
    """The probability of each augmentation. Warps, tone curves, blur, noise and compression always apply."""

    occlusion: float = 0.25
    """A textured shape, a hand or lettering in front of the object."""
    truncation: float = 0.08
    """The frame's border cuts the object."""
    composite: float = 0.5
    """The object is pasted into another scene."""
    morph: float = 0.5
    """The object is blended with a sample of similar shape, which multiplies a small dataset."""
    low_resolution: float = 0.25
    low_light: float = 0.12
    infrared: float = 0.05
    eyewear: float = 0.15
    """Glasses, glare or sunglasses, where the scheme has `eye_centres`."""
    mask: float = 0.06
    """A surgical mask, for the `face68` scheme."""

    def __post_init__(self) -> None:
        for field in fields(self):
            require_range(f"augmentation.{field.name}", getattr(self, field.name), 0, 1)


MILD_AUGMENTATION = AugmentationConfig(
    0.0, 0.0, 0.0, 0.0, low_resolution=0.15, low_light=0.0, infrared=0.0, eyewear=0.0, mask=0.0
)
"""For the classical appearances, which model one point at a time and cannot learn to ignore an occluder."""


@dataclass(frozen=True)
class RegressionLevelConfig:
    """One regression level, and the distribution of initial shapes that it learns to correct."""

    resolution: float
    """The object's size in the level's pixels."""
    pose_noise: float
    """1 stands for standard deviations of up to 0.08 in position, 0.1 in log scale and 0.2 radians."""
    max_shape_blend: float
    """The largest fraction of another sample's shape in an initial shape."""
    shape_noise: float
    """The largest root mean square of an initial shape's random deformation."""
    modes: int
    """The number of shape modes that an initial shape is constrained to."""
    self_sample_fraction: float = 0.4
    """The fraction of initial shapes that are this level's own predictions."""
    confidence_loss_weight: float = 0.1
    local_width: int = 16
    """The outputs of each point's own layer. Both widths are multiples of 16."""
    hidden_width: int = 256


@dataclass(frozen=True)
class RegressionConfig:
    """Training settings of the regression appearance."""

    steps: int | None = None
    """Updates of each level. By default it follows the number of samples, from 1,000 to 6,000."""
    batch: int = 256
    learning_rate: float = 0.01
    weight_decay: float = 0.1
    dropout: float = 0.15
    levels: tuple[RegressionLevelConfig, ...] = (
        RegressionLevelConfig(26, 1.3, 1.0, 0.03, 15, self_sample_fraction=0.35),
        RegressionLevelConfig(48, 0.5, 0.8, 0.02, 25),
        RegressionLevelConfig(80, 0.2, 0.5, 0.02, 40),
    )
    """Coarse to fine."""
    detail: RegressionLevelConfig = RegressionLevelConfig(
        120, 0.12, 0.7, 0.012, 40, confidence_loss_weight=0.2, local_width=32, hidden_width=128
    )
    """The level that each of the scheme's details gets."""
    reuse: int = 2
    """How many updates each generated example takes part in, on average."""
    augmentation: AugmentationConfig = AugmentationConfig()

    def __post_init__(self) -> None:
        _validate_schedule(self, min_batch=16)
        require(self.levels, "levels must hold at least one level, got none")

    def get_image_size(self, has_details: bool) -> float:
        """The object's size, in pixels, in the augmented images: somewhat finer than the finest level."""
        return max(1.3 * self.levels[-1].resolution, self.detail.resolution * has_details)


@dataclass(frozen=True)
class DetectorConfig:
    """Training settings of the convolutional detector."""

    steps: int | None = None
    """By default it follows the number of samples, from 1,000 to 6,000."""
    batch: int = 64
    learning_rate: float = 0.006
    any_roll: float = 0.0
    """The fraction of training objects that are rotated by a uniformly random angle. The rest are near
    upright. A detector for any roll needs about 0.5, and several times the steps."""
    channels: tuple[int, ...] = (16, 16, 32, 32, 32)
    """Of each hidden layer, in multiples of 16. A sixth layer has a 1x1 kernel."""
    reuse: int = 2
    """How many updates each generated patch takes part in, on average."""
    augmentation: AugmentationConfig = AugmentationConfig(morph=0.0, composite=1.0, low_resolution=0.0)

    def __post_init__(self) -> None:
        _validate_schedule(self, min_batch=8)
        require_range("any_roll", self.any_roll, 0, 1)
        require_range("the length of channels", len(self.channels), 3, 6)


def _validate_schedule(config: RegressionConfig | DetectorConfig, min_batch: int) -> None:
    require(config.steps is None or config.steps >= 1, f"steps must be at least 1, got {config.steps}")
    require_range("batch", config.batch, min_batch, 4096)
    require_range("reuse", config.reuse, 1, 32)


def get_step_count(requested: int | None, sample_count: int) -> int:
    return requested or min(max(3 * sample_count, 1000), 6000)
