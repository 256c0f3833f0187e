"""Stated limits, well above real use, by which an oversized input is rejected quickly."""

from asm.errors import InputError

MAX_POINTS = 2_000
MAX_FRAME_SIDE = 16_384
MAX_FRAME_PIXELS = 100_000_000
MAX_MODEL_BYTES = 512 * 2**20
MAX_CROP_SIDE = 2_048
MAX_ITERATIONS = 100
MAX_LEVELS = 6
MAX_STAGES = 256


def check_frame_size(width: int, height: int) -> None:
    if (
        not (0 < width <= MAX_FRAME_SIDE and 0 < height <= MAX_FRAME_SIDE)
        or width * height > MAX_FRAME_PIXELS
    ):
        raise InputError(
            f"an image of {width}x{height} is outside the limits of 1 to {MAX_FRAME_SIDE:,} px a side "
            f"and {MAX_FRAME_PIXELS:,} px in all"
        )
