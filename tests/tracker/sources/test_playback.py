import threading
from itertools import islice

import pytest

from tests.support.video_files import encode_video, get_packet_ranges
from tracker.sources.factory import open_live


def test_looped_file_is_paced_with_increasing_numbers(tmp_path):
    source = open_live(
        encode_video(tmp_path / "clip.mp4", times=[index / 50 for index in range(12)]), loop=True
    )
    frames = list(islice(source.read_frames(threading.Event()), 30))
    source.close()
    assert [frame.number for frame in frames] == list(range(1, 31)) and source.path.name == "clip.mp4"
    assert [frame.timestamp for frame in frames] == pytest.approx(
        [index / 50 for index in range(30)], abs=0.03
    )
    assert frames[-1].arrival - frames[0].arrival > 0.3


def test_warnings_are_kept_when_the_file_repeats(tmp_path):
    path = encode_video(tmp_path / "clip.mkv")
    path.write_bytes(path.read_bytes()[: get_packet_ranges(path)[4][0]])
    source = open_live(path, loop=True)
    assert len(list(islice(source.read_frames(threading.Event()), 5))) == 5
    assert "truncated" in source.get_warnings()[0]
    source.close()
