import zlib

import cv2
import numpy as np
import pytest

from tests.support.video_files import (
    decode_all_frames,
    encode_video,
    get_packet_ranges,
    make_images,
    read_source,
)
from tracker.media.corruption import PacketValidator
from tracker.sources.factory import open_file

FRAME_COUNT = 120
CLOSED_GOP = {"g": "16", "bf": "3"}
OPEN_GOP = {"g": "16", "bf": "3", "x264-params": "open-gop=1:keyint=15"}
VARIABLE_TIMES = np.cumsum(np.random.default_rng(0).integers(5, 70, FRAME_COUNT)) / 1000
SEEKABLE_FILES = {
    "closed.mp4": {"options": CLOSED_GOP, "audio": ("aac", 0, 4, 1)},
    "open.mp4": {"options": OPEN_GOP},
    "open.mkv": {"options": OPEN_GOP, "audio": ("flac", 0, 4, 1)},
    "open.ts": {"options": OPEN_GOP, "times": 10 + np.arange(FRAME_COUNT) / 30},
    "hevc.mov": {
        "codec": "libx265",
        "options": {"preset": "ultrafast", "x265-params": "keyint=15:log-level=0"},
    },
    "variable.mp4": {"options": CLOSED_GOP, "times": VARIABLE_TIMES},
    "edit_list.mp4": {"options": CLOSED_GOP, "times": np.arange(-21, FRAME_COUNT - 21) / 30},
    "fragmented.mp4": {"options": CLOSED_GOP, "container_options": {"movflags": "+frag_keyframe+empty_moov"}},
    "rotated.mp4": {"options": CLOSED_GOP, "configure": lambda _, stream: stream.set_display_rotation(90)},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "16"}},
    "mpeg4.mp4": {"codec": "mpeg4", "options": {"g": "16", "bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p"},
    "h264.avi": {"options": {"g": "16"}},
}
UNSEEKABLE_FILES = {
    "raw.h264": {"options": CLOSED_GOP},
    "b_frames.avi": {"options": CLOSED_GOP},
    "interlaced.ts": {"options": {"g": "16", "x264-params": "tff=1"}},
    "intra_refresh.mp4": {"options": {"g": "16", "x264-params": "intra-refresh=1"}},
}


def write_clip(directory, name):
    images = [cv2.resize(image, (96, 64)) for image in make_images(40)] * 3
    return encode_video(directory / name, images, **(SEEKABLE_FILES | UNSEEKABLE_FILES)[name])


def describe_frames(frames):
    return [(frame.number, round(frame.timestamp, 9), zlib.crc32(frame.gray.tobytes())) for frame in frames]


@pytest.mark.parametrize("fps", [None, 25])
@pytest.mark.parametrize("name", SEEKABLE_FILES | UNSEEKABLE_FILES)
def test_late_start_and_split_equal_a_sequential_read(tmp_path, name, fps):
    path = write_clip(tmp_path, name)
    expected = describe_frames(decode_all_frames(path, fps=fps)[0])
    for index in (74, 75, 79, 80, 81, 95):
        frames, warnings = decode_all_frames(path, start=expected[index][1], fps=fps)
        assert (describe_frames(frames), warnings) == (expected[index:], [])
    source = open_file(path, fps=fps)
    parts = source.split(3)
    source.close()
    assert len(parts) == (2 if name in SEEKABLE_FILES else 0)
    for part in parts:
        frames, warnings = read_source(part)
        assert (describe_frames(frames), warnings) == (expected[part.first_frame_number - 1 :], [])


@pytest.mark.parametrize("name", ["open.mp4", "open.mkv"])
def test_late_start_decodes_at_most_one_keyframe_interval_before_it(tmp_path, name, monkeypatch):
    source, decoded = open_file(write_clip(tmp_path, name), start=110 / 30 - 0.01), []

    def record_packet(packet):
        decoded.append(PacketValidator.validate_packet(source._validator, packet))
        return decoded[-1]

    monkeypatch.setattr(source._validator, "validate_packet", record_packet)
    assert len(read_source(source)[0]) == 10 <= sum(decoded) <= 10 + 16


def test_recording_that_starts_between_keyframes_is_numbered_from_its_first_decodable_frame(tmp_path):
    path = write_clip(tmp_path, "open.ts")
    path.write_bytes(path.read_bytes()[get_packet_ranges(path)[5][0] :])
    expected = describe_frames(decode_all_frames(path)[0])
    assert describe_frames(decode_all_frames(path, start=expected[80][1])[0]) == expected[80:]


def test_late_start_counts_through_concatenated_recordings(tmp_path):
    path = write_clip(tmp_path, "open.ts")
    path.write_bytes(path.read_bytes() * 2)
    frames, _ = decode_all_frames(path, start=6)
    assert (frames[0].number, frames[-1].number) == (181, 240)
