import cv2
import numpy as np
import pytest

import tracker
from asm.errors import InputError
from tests.support.video_files import SIZE, decode_all_frames, encode_video, make_images
from tests.support.video_variants import VIDEO_VARIANTS
from tracker.sources.factory import open_file
from tracker.sources.reader import FrameReader

EDGE_CASE_FILES = {
    "10bit_vp9.webm": (72, 426, 240),
    "editlist_bframes_444.mp4": (12, 704, 576),
    "editlist_start_1s.mp4": (270, 1920, 1080),
    "fragmented.mp4": (30, 1080, 720),
    "hdr_dolbyvision_rot90.mov": (4, 720, 1280),
    "hdr_hlg10_audio_first.mp4": (9, 1920, 1080),
    "interlaced_raw.h264": (250, 320, 240),
    "no_duration_vp9.webm": (74, 1280, 720),
    "nonzero_start_h264.ts": (30, 854, 480),
    "odd_161x121.webm": (30, 161, 121),
    "resolution_change_vp9.ivf": (500, 640, 360),
    "rot90 sideways movie.mov": (25, 480, 640),
    "rot90_reflect.mp4": (30, 720, 1080),
    "sar_128x117_face_carphone.mp4": (120, 193, 144),
    "start_10s_sar.mp4": (120, 1137, 640),
}
VARIABLE_TIMES = [0, 0.02, 0.07, 0.08, 0.2, 0.21, 0.25, 3.0, 3.03, 3.1, 3.11, 3.5]


def track_points(path):
    with tracker.track(path) as results:
        return np.array([result.faces[0].points for result in results])


@pytest.fixture(scope="module")
def reference_points(tmp_path_factory):
    return track_points(encode_video(tmp_path_factory.mktemp("reference") / "reference.mp4"))


@pytest.mark.parametrize("name", EDGE_CASE_FILES)
def test_edge_case_file_gives_every_frame(data, name):
    frame_count, width, height = EDGE_CASE_FILES[name]
    source = open_file(data / "video/awkward" / name)
    with FrameReader(source) as reader:
        numbers, times, shapes = zip(
            *((frame.number, frame.timestamp, frame.gray.shape) for frame in reader), strict=True
        )
    assert numbers == tuple(range(1, frame_count + 1))
    assert set(shapes) == {(height, width)}
    assert times[0] == 0 and np.diff(times).min() > 0.01
    assert source.get_warnings() == []


@pytest.mark.parametrize("name", ["audio_only.mp4", "cover_art_only.mp3"])
def test_file_without_video_is_rejected(data, name):
    with pytest.raises(InputError, match="no video"):
        open_file(data / "video/awkward" / name)


@pytest.mark.parametrize("variant", VIDEO_VARIANTS)
def test_variant_gives_the_displayed_images_and_their_points(tmp_path, variant, reference_points):
    path = VIDEO_VARIANTS[variant](tmp_path)
    frames, warnings = decode_all_frames(path)
    assert [frame.number for frame in frames] == list(range(1, 13)) and warnings == []
    assert frames[0].timestamp == 0
    np.testing.assert_allclose(np.diff([frame.timestamp for frame in frames]), 0.036, atol=0.005)
    for frame, image in zip(frames, make_images(), strict=True):
        assert cv2.PSNR(frame.colour()[: SIZE[1], : SIZE[0]], image) > 27
        expected_gray = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        assert np.corrcoef(frame.gray[: SIZE[1], : SIZE[0]].ravel(), expected_gray.ravel())[0, 1] > 0.98
    offsets = track_points(path) - reference_points
    assert np.linalg.norm(offsets, axis=2).mean() < 0.8
    assert np.abs(offsets.mean(axis=(0, 1))).max() < 0.4


@pytest.mark.parametrize("start_time", [0, 10])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_variable_timestamps_are_kept(tmp_path, suffix, start_time):
    path = encode_video(
        tmp_path / f"clip{suffix}", times=np.add(VARIABLE_TIMES, start_time), options={"bf": "3"}
    )
    frames, warnings = decode_all_frames(path)
    np.testing.assert_allclose([frame.timestamp for frame in frames], VARIABLE_TIMES, atol=1e-6)
    assert warnings == []


def test_edit_list_excludes_frames(tmp_path):
    frames, warnings = decode_all_frames(encode_video(tmp_path / "trimmed.mp4", times=np.arange(-4, 8) / 30))
    assert (len(frames), frames[0].timestamp, warnings) == (8, 0, [])
    assert cv2.PSNR(frames[0].colour(), make_images()[4]) > 30


def test_time_range_keeps_numbers_and_timestamps(tmp_path):
    frames, _ = decode_all_frames(
        encode_video(tmp_path / "clip.mp4", times=VARIABLE_TIMES), start=0.2, end=3.1
    )
    assert [frame.number for frame in frames] == [5, 6, 7, 8, 9]
    np.testing.assert_allclose([frame.timestamp for frame in frames], VARIABLE_TIMES[4:9])
    frames, _ = decode_all_frames(VIDEO_VARIANTS["resolution change"](tmp_path), start=0.266667)
    assert (frames[0].number, frames[0].gray.shape) == (9, SIZE[::-1])


@pytest.mark.parametrize(
    ("time_range", "expected_message"),
    [
        ({"start": 9}, "start is 9 s, after the last frame at 3.500 s"),
        ({"start": 1, "end": 2}, "no frame from 1 s to 2 s"),
        ({"end": 0}, "before end, got 0 and 0"),
        ({"fps": 0}, "fps must be from .* got 0"),
    ],
)
def test_invalid_time_range_is_rejected(tmp_path, time_range, expected_message):
    with pytest.raises(InputError, match=expected_message):
        decode_all_frames(encode_video(tmp_path / "clip.mp4", times=VARIABLE_TIMES), **time_range)


def test_fps_replaces_timestamps(tmp_path):
    frames, _ = decode_all_frames(encode_video(tmp_path / "clip.mp4", times=VARIABLE_TIMES), fps=200)
    np.testing.assert_allclose([frame.timestamp for frame in frames], np.arange(12) / 200)


def test_new_aspect_ratio_is_letterboxed(tmp_path):
    landscape = encode_video(tmp_path / "a.ts")
    portrait = encode_video(tmp_path / "b.ts", [np.full((480, 320, 3), 200, np.uint8)] * 3)
    landscape.write_bytes(landscape.read_bytes() + portrait.read_bytes())
    row = decode_all_frames(landscape)[0][-1].colour()[120, :, 1]
    assert np.flatnonzero(row > 100)[[0, -1]].tolist() == [80, 239]


def test_interlaced_video_is_deinterlaced(tmp_path):
    interlaced = [image.copy() for image in make_images()[:4]]
    for image, later_image in zip(interlaced, make_images()[6:], strict=False):
        image[1::2] = later_image[1::2]
    frames, _ = decode_all_frames(
        encode_video(tmp_path / "clip.ts", interlaced, options={"x264-params": "tff=1"})
    )
    fields = make_images()[1], make_images()[7]
    assert (
        max(cv2.PSNR(frames[1].colour(), field) for field in fields) > cv2.PSNR(interlaced[1], fields[0]) + 5
    )


def test_gray_is_a_view_of_the_luma_plane(tmp_path):
    frame = decode_all_frames(encode_video(tmp_path / "clip.mp4"))[0][0]
    assert frame.gray.ctypes.data == frame.av_frame.planes[0].buffer_ptr


def test_colour_returns_a_copy():
    frame = tracker.Frame.from_array(1, 0.0, make_images()[0])
    frame.colour()[:] = 0
    assert np.array_equal(frame.colour(), make_images()[0])
