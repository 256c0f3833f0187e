import av
import cv2
import numpy as np
import pytest

from asm.scheme import Scheme
from tests.support.video_files import (
    decode_all_frames,
    encode_video,
    find_beep_time,
    get_frame_times,
    make_images,
)
from tests.support.video_variants import VIDEO_VARIANTS
from tracker.drawing.overlay import PUPIL_COLOR, Layer, Overlay
from tracker.result import Face, Result
from tracker.sinks.video import VideoSink
from tracker.sources.factory import open_file
from tracker.sources.reader import FrameReader

VARIABLE_TIMES = np.array([0, 0.02, 0.07, 0.08, 0.2, 0.21, 0.25, 1.0, 1.03, 1.1, 1.11, 1.5])


def render_video(path, faces=(), **time_range):
    source, output_path = open_file(path, **time_range), path.parent / "rendered.mp4"
    overlay = Overlay(Scheme(2), Layer.PUPILS)
    with FrameReader(source) as reader, VideoSink(output_path, "mp4", overlay, source) as sink:
        for frame in reader:
            original = frame.gray.copy()
            sink.write(frame, Result(frame.number, frame.timestamp, *frame.gray.shape[::-1], list(faces)))
            assert np.array_equal(frame.gray, original)  # the decoder still uses it as a reference
    return output_path


def test_output_is_h264_420_with_even_size_and_leading_index(tmp_path):
    output_path = render_video(VIDEO_VARIANTS["odd size"](tmp_path))
    with av.open(str(output_path)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.codec_tag, codec.pix_fmt) == ("h264", "avc1", "yuv420p")
        assert (codec.width, codec.height) == (322, 242)
        assert container.duration / av.time_base == pytest.approx(0.4, abs=0.002)
    content = output_path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


@pytest.mark.parametrize(
    "variant", ["rotated 90 mirrored", "10-bit HLG", "packed 4:2:2", "RGB", "full range", "GIF"]
)
def test_output_shows_the_displayed_image(tmp_path, variant):
    path = VIDEO_VARIANTS[variant](tmp_path)
    frames, _ = decode_all_frames(render_video(path))
    assert cv2.PSNR(frames[5].colour(), decode_all_frames(path)[0][5].colour()) > 29
    assert cv2.PSNR(frames[5].colour(), make_images()[5]) > 26


@pytest.mark.parametrize(
    ("pixel_format", "colorspace"),
    [("yuv420p", 1), ("yuv420p", 2), ("yuv420p10le", 9), ("yuvj422p", 5), ("rgb24", 0)],
)
def test_image_and_overlay_keep_their_colors(tmp_path, pixel_format, colorspace):
    def configure(_, stream):
        stream.codec_context.colorspace = colorspace

    image, codec = np.full((960, 960, 3), (30, 40, 220), np.uint8), "png" if colorspace == 0 else "libx264"
    path = encode_video(
        tmp_path / "red.mov", [image], codec=codec, pixel_format=pixel_format, configure=configure
    )
    face = Face(0, 1.0, np.array([[0.0, 0.0], [900, 900]]), np.ones(2), np.full((2, 2), 480.5))
    actual = decode_all_frames(render_video(path, [face]))[0][0].colour()
    np.testing.assert_allclose(
        actual[100, 100], decode_all_frames(path)[0][0].colour()[100, 100].astype(int), atol=5
    )
    np.testing.assert_allclose(actual[480, 480], PUPIL_COLOR, atol=14)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "aac"), ("a.ts", "aac"), ("a.ts", "mp2"), ("a.mkv", "flac"), ("a.mov", "pcm_s16le")],
)
@pytest.mark.parametrize("start_time", [0, 10])
def test_timing_and_audio_are_kept(tmp_path, name, codec, start_time):
    audio = codec, start_time, start_time + 2, start_time + 1.2
    output_path = render_video(encode_video(tmp_path / name, times=VARIABLE_TIMES + start_time, audio=audio))
    np.testing.assert_allclose(get_frame_times(output_path), VARIABLE_TIMES, atol=1e-4)
    assert find_beep_time(output_path) == pytest.approx(1.2, abs=0.005)
    with av.open(str(output_path)) as container:
        assert container.streams.audio[0].codec_context.name == "aac"
        assert container.duration / av.time_base == pytest.approx(2, abs=0.06)


@pytest.mark.parametrize("codec", ["aac", "flac"])
def test_time_range_trims_the_audio(tmp_path, codec):
    times = np.arange(120) / 30
    path = encode_video(
        tmp_path / "a.mkv", make_images() * 10, times, options={"g": "12"}, audio=(codec, 0, 5, 3.05)
    )
    output_path = render_video(path, start=3, end=3.15)
    np.testing.assert_allclose(get_frame_times(output_path), times[:5], atol=1e-3)
    assert find_beep_time(output_path) == pytest.approx(0.05, abs=0.005)
    with av.open(str(output_path)) as container:
        assert container.duration / av.time_base < 0.25


@pytest.mark.parametrize("codec", ["aac", "flac"])
@pytest.mark.parametrize(("video_start", "audio_start"), [(1, 0), (0, 0.5)])
def test_audio_may_start_before_or_after_the_video(tmp_path, codec, video_start, audio_start):
    path = encode_video(
        tmp_path / "a.mkv", times=VARIABLE_TIMES + video_start, audio=(codec, audio_start, 2, 0.7)
    )
    output_path = render_video(path)
    beep_offset = find_beep_time(output_path) - get_frame_times(output_path)[0]
    assert beep_offset == pytest.approx(0.7 - video_start, abs=0.005)


def test_images_of_another_size_are_letterboxed(tmp_path):
    (directory := tmp_path / "stills").mkdir()
    for name, shape in (("1.png", (48, 64, 3)), ("2.jpg", (96, 64, 3))):
        cv2.imwrite(str(directory / name), np.full(shape, 200, np.uint8))
    row = decode_all_frames(render_video(directory))[0][1].colour()[24, :, 1]
    assert np.flatnonzero(row > 100)[[0, -1]].tolist() == [16, 47]
