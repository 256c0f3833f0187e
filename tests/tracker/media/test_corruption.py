import re

import cv2
import numpy as np
import pytest

from asm.errors import InputError
from tests.support.video_files import decode_all_frames, encode_video, get_packet_ranges, make_images
from tests.support.video_variants import VIDEO_VARIANTS

FRAME_COUNT = 40
CONTAINERS = {
    "mp4": {"container_options": {"movflags": "+faststart"}},
    "fragmented.mp4": {"container_options": {"movflags": "+frag_keyframe+empty_moov"}},
    "mkv": {"container_options": {"cluster_time_limit": "200"}},
    "avi": {},
    "ts": {},
    "flv": {},
}
UNTIMED_FILES = {
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p", "options": {"qmax": "3"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "4"}},
    "h264.avi": {"options": {"g": "4"}, "audio": ("mp2", 0, FRAME_COUNT / 30, 0)},
    "raw.avi": {"codec": "rawvideo", "pixel_format": "yuyv422"},
    "raw.h264": {"options": {"g": "4", "preset": "superfast", "bf": "0"}},
}


@pytest.fixture(scope="module", params=CONTAINERS)
def valid_video_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("valid") / f"clip.{request.param}"
    return encode_video(
        path, make_images(FRAME_COUNT), options={"g": "8", "bf": "2"}, **CONTAINERS[request.param]
    )


def truncate_in_packet(path, packet_index, output_path=None):
    position, size = get_packet_ranges(path)[packet_index]
    (output_path := output_path or path).write_bytes(path.read_bytes()[: position + size // 2])
    return output_path


def remove_bytes(path, start_fraction, end_fraction, replace_with_zeros=False):
    content = bytearray(path.read_bytes())
    start, end = int(start_fraction * len(content)), int(end_fraction * len(content))
    content[start:end] = bytes(end - start) if replace_with_zeros else b""
    path.write_bytes(content)


def get_first_unreliable_time(warnings):
    match = re.search(r"timestamps from ([\d.]+) s on may be too early", "\n".join(warnings))
    return float(match[1]) if match else None


def test_valid_file_gives_no_warning(valid_video_path):
    frames, warnings = decode_all_frames(valid_video_path)
    assert (len(frames), warnings) == (FRAME_COUNT, [])


def test_truncated_file_gives_its_complete_frames(valid_video_path, tmp_path):
    frames, warnings = decode_all_frames(
        truncate_in_packet(valid_video_path, 25, tmp_path / valid_video_path.name)
    )
    assert len(frames) in (25, 26) and warnings
    np.testing.assert_allclose([frame.timestamp for frame in frames[:24]], np.arange(24) / 30, atol=1e-3)


def test_reading_resumes_after_zeroed_bytes(valid_video_path, tmp_path):
    ranges, content = get_packet_ranges(valid_video_path), bytearray(valid_video_path.read_bytes())
    start, end = ranges[9][0] + 100, ranges[12][0] + 100
    content[start:end] = bytes(end - start)
    (path := tmp_path / valid_video_path.name).write_bytes(content)
    frames, warnings = decode_all_frames(path)
    assert warnings and len(frames) >= FRAME_COUNT - 10
    assert cv2.PSNR(frames[-1].colour(), make_images(FRAME_COUNT)[-1]) > 30
    assert frames[-1].timestamp == pytest.approx((FRAME_COUNT - 1) / 30, abs=1e-3)


def test_avi_with_missing_bytes_keeps_its_duration(data):
    frames, warnings = decode_all_frames(data / "failures/missing_bytes.avi")
    assert frames[-1].timestamp == pytest.approx(209 / 30)
    assert len(warnings) == 1 and "unreadable" in warnings[0]


@pytest.mark.parametrize("gap_count", [1, 2])
@pytest.mark.parametrize("name", ["mjpeg.avi", "mpeg4.avi", "h264.avi"])
def test_avi_timestamps_are_recovered_from_the_displaced_index(tmp_path, name, gap_count):
    path = encode_video(tmp_path / name, make_images(FRAME_COUNT), **UNTIMED_FILES[name])
    for start in (0.6, 0.2)[:gap_count]:
        remove_bytes(path, start, start + 0.15)
    frames, warnings = decode_all_frames(path)
    assert warnings and "truncated" not in str(warnings) and get_first_unreliable_time(warnings) is None
    assert frames[-1].timestamp == pytest.approx((FRAME_COUNT - 1) / 30) and len(frames) < FRAME_COUNT
    errors = [
        cv2.PSNR(frame.colour(), make_images(FRAME_COUNT)[round(30 * frame.timestamp)]) for frame in frames
    ]
    assert sum(error < 28 for error in errors) <= 4 * gap_count  # those up to the next keyframe


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("replace_with_zeros", [False, True])
@pytest.mark.parametrize("name", UNTIMED_FILES)
def test_timestamps_are_correct_or_the_first_unreliable_one_is_named(
    tmp_path, name, replace_with_zeros, has_index
):
    path = encode_video(tmp_path / name, make_images(FRAME_COUNT), **UNTIMED_FILES[name])
    content = path.read_bytes()
    original = {frame.gray.tobytes(): frame.timestamp for frame in decode_all_frames(path)[0]}
    for start in np.random.default_rng(0).uniform(0.15, 0.6, 5):
        path.write_bytes(content if has_index else content.partition(b"idx1")[0])
        remove_bytes(path, start, start + 0.2, replace_with_zeros)
        frames, warnings = decode_all_frames(path)
        wrong_times = [
            frame.timestamp
            for frame in frames
            if abs(original.get(frame.gray.tobytes(), frame.timestamp) - frame.timestamp) > 1e-3
        ]
        assert warnings and frames[-1].gray.tobytes() in original
        if wrong_times:
            assert wrong_times[0] - 0.4 < get_first_unreliable_time(warnings) <= wrong_times[0] + 0.005


def test_zeroed_frames_in_raw_motion_jpeg_are_reported_but_flat_ones_are_not(tmp_path):
    images = [*make_images(8, (640, 480)), np.full((480, 640, 3), 128, np.uint8)]
    frames = [cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_OPTIMIZE, 1))[1].tobytes() for image in images]
    (path := tmp_path / "raw.mjpeg").write_bytes(b"".join(frames))
    assert bytes(512) in frames[-1] and decode_all_frames(path)[1] == []
    remove_bytes(path, 0.3, 0.7, replace_with_zeros=True)
    assert get_first_unreliable_time(decode_all_frames(path)[1]) <= 3 / 25


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_truncation_between_packets_is_reported(tmp_path, suffix):
    path = encode_video(tmp_path / f"clip.{suffix}", make_images(FRAME_COUNT), **CONTAINERS[suffix])
    path.write_bytes(path.read_bytes()[: sum(get_packet_ranges(path)[19]) + 4 * (suffix == "mkv")])
    frames, warnings = decode_all_frames(path)
    assert len(frames) == 20
    assert warnings == ["the file is truncated: nothing after 0.63 s of 1.33 s could be read"]


def test_threaded_decoding_keeps_the_frames_before_a_truncation(tmp_path):
    path = encode_video(
        tmp_path / "large.mp4", make_images(10, (1024, 576)), options={"bf": "2"}, **CONTAINERS["mp4"]
    )
    frames, warnings = decode_all_frames(truncate_in_packet(path, 8))
    assert len(frames) == 8 and "truncated" in warnings[0]


def test_frames_lost_in_a_threaded_decoder_are_reported(tmp_path):
    path = encode_video(tmp_path / "large.mp4", make_images(10, (1024, 576)), options={"g": "1"})
    position, size = get_packet_ranges(path)[8]
    content = path.read_bytes()
    path.write_bytes(content[:position] + bytes(size) + content[position + size :])
    frames, warnings = decode_all_frames(path)
    assert len(frames) in (8, 9) and "undecodable" in warnings[0]


@pytest.mark.parametrize("kind", ["GIF", "live WebM"])
def test_truncation_is_reported_without_a_declared_duration(tmp_path, kind):
    options = {"codec": "libvpx-vp9", "container_options": {"live": "1"}, "options": {"g": "1"}}
    path = (
        VIDEO_VARIANTS["GIF"](tmp_path) if kind == "GIF" else encode_video(tmp_path / "live.webm", **options)
    )
    assert decode_all_frames(path)[1] == []
    assert "truncated" in decode_all_frames(truncate_in_packet(path, 8))[1][-1]


def test_mp4_without_index_is_rejected(tmp_path):
    with pytest.raises(InputError, match="index is missing"):
        decode_all_frames(truncate_in_packet(encode_video(tmp_path / "clip.mp4"), 8))


def test_audio_longer_than_video_gives_no_warning(tmp_path):
    assert decode_all_frames(encode_video(tmp_path / "long.mkv", audio=("aac", 0, 2, 0)))[1] == []


def test_file_without_a_decodable_frame_is_rejected(tmp_path):
    path = encode_video(tmp_path / "clip.mp4", **CONTAINERS["mp4"])
    start, content = get_packet_ranges(path)[0][0], path.read_bytes()
    path.write_bytes(content[:start].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match="no frame can be decoded"):
        decode_all_frames(path)
