import io
import itertools

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from asm.errors import InputError
from tests.support.video_files import make_images
from tests.support.video_variants import EXIF_ORIENTATION
from tracker.media.still import decode_frame


def encode_image(image_format="JPEG", mode="RGB", orientation=1, **options):
    exif, buffer = PIL.Image.Exif(), io.BytesIO()
    exif[EXIF_ORIENTATION] = orientation
    PIL.Image.fromarray(make_images()[0][..., ::-1]).convert(mode).save(
        buffer, image_format, exif=exif, **options
    )
    return buffer.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        *({"orientation": orientation} for orientation in range(1, 9)),
        {"mode": "L"},
        {"mode": "CMYK"},
        {"progressive": True},
        {"keep_rgb": True},
        {"image_format": "PNG"},
    ],
    ids=str,
)
def test_frame_equals_the_displayed_image(options):
    content = encode_image(**options)
    expected = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(content))).convert("RGB"))
    frame = decode_frame(content, 7, 0.25)
    assert (frame.number, frame.timestamp) == (7, 0.25)
    assert cv2.PSNR(frame.colour(), expected[..., ::-1]) > 35
    assert cv2.PSNR(frame.gray, cv2.cvtColor(expected, cv2.COLOR_RGB2GRAY)) > 40


@pytest.mark.parametrize("image_format", ["JPEG", "PNG"])
def test_truncated_or_oversized_image_is_rejected(image_format):
    content = encode_image(image_format)
    with pytest.raises(InputError):
        decode_frame(content[: len(content) // 2], 1, 0)
    with pytest.raises(InputError, match="at most 76,799 px, got 320x240"):
        decode_frame(content, 1, 0, max_pixels=320 * 240 - 1)


def test_result_is_independent_of_the_previous_image():
    options = [
        {},
        {"mode": "CMYK"},
        {"keep_rgb": True},
        {"orientation": 6},
        {"optimize": True},
        {"mode": "L"},
    ]
    contents = [encode_image(**option) for option in options]
    expected = [decode_frame(content, 1, 0).colour() for content in contents]
    for first, second in itertools.product(range(len(contents)), repeat=2):
        decode_frame(contents[first], 1, 0)
        assert np.array_equal(decode_frame(contents[second], 2, 0).colour(), expected[second])
