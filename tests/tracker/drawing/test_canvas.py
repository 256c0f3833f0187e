import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.drawing.canvas import Canvas, load_kernels
from tracker.media.pixel_format import convert_to_bgr
from tracker.media.yuv_buffer import YuvBuffer

WHITE = (255, 255, 255)
SEGMENT = np.array([[0, 1]])
POINT = st.tuples(st.floats(-20, 60), st.floats(-20, 50))


@pytest.fixture(autouse=True, scope="module")
def kernels():
    load_kernels()


@given(POINT, POINT, st.floats(0.5, 6))
def test_coverage_follows_the_distance_from_the_segment(start, end, radius):
    image, start, end = np.zeros((30, 40, 3), np.uint8), np.array(start), np.array(end)
    Canvas.from_bgr(image).draw_segments(np.array([start, end]), SEGMENT, radius, WHITE)
    offsets, direction = np.indices((30, 40))[::-1].transpose(1, 2, 0) - start, end - start
    fractions = np.clip(offsets @ direction / (direction @ direction + 1e-12), 0, 1)
    distances = np.linalg.norm(offsets - fractions[..., None] * direction, axis=2)
    np.testing.assert_allclose(image[..., 1], 255 * np.clip(radius + 0.5 - distances, 0, 1), atol=1)


@given(st.lists(st.floats(), min_size=4, max_size=4), st.integers(-100, 100), st.integers(-100, 100))
def test_drawing_stays_inside_the_image(coordinates, left, top):
    padded = np.zeros((50, 60, 3), np.uint8)
    canvas = Canvas.from_bgr(padded[10:-10, 10:-10])
    canvas.draw_segments(np.reshape(coordinates, (2, 2)), np.array([[0, 1], [0, 2], [-1, 0]]), 3, WHITE)
    canvas.draw_text("AU12", left, top, 30, WHITE)
    padded[10:-10, 10:-10] = 0
    assert not padded.any()


@pytest.mark.parametrize("colorspace", [1, 2])
def test_yuv_drawing_matches_bgr_drawing(colorspace):
    frame = av.VideoFrame.from_ndarray(np.full((120, 160, 3), 120, np.uint8), "bgr24").reformat(
        format="yuv420p"
    )
    frame.colorspace = colorspace
    buffer, expected = YuvBuffer(frame), convert_to_bgr(frame)
    for canvas in (Canvas.from_yuv(buffer.load(frame), buffer.is_bt709), Canvas.from_bgr(expected)):
        canvas.darken_rectangle(0, 80, 160, 120)
        canvas.draw_segments(np.array([[20.0, 20], [140, 60]]), SEGMENT, 6, (200, 220, 40))
        canvas.draw_text("Smile", 10, 110, 24, (60, 230, 255))
    actual = convert_to_bgr(buffer.av_frame).astype(int)
    for x, y in [(80, 40), (150, 100), (150, 10)]:
        np.testing.assert_allclose(actual[y, x], expected[y, x], atol=4)
    assert np.abs(actual - expected).mean() < 3
