import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.video_files import decode_all_frames, encode_video, get_packet_ranges, make_images
from tracker.media.h264 import FrameGapDetector


@pytest.mark.parametrize(
    "options",
    [
        {"profile": "baseline"},
        {"preset": "superfast", "bf": "3"},
        {"preset": "superfast", "x264-params": "tff=1:slices=3"},
    ],
    ids=str,
)
def test_loss_of_whole_frames_is_reported(tmp_path, options):
    path = encode_video(tmp_path / "raw.h264", make_images(40), options=options)
    assert decode_all_frames(path)[1] == []
    ranges, content = get_packet_ranges(path), path.read_bytes()
    path.write_bytes(content[: ranges[20][0]] + content[ranges[26][0] :])
    assert "may be too early" in decode_all_frames(path)[1][-1]


@given(st.lists(st.tuples(st.sampled_from([0x67, 0x65, 0x41, 0x01]), st.binary(max_size=40)), max_size=6))
def test_arbitrary_units_give_no_gap_at_an_idr_frame(units):
    detector = FrameGapDetector()
    for header, payload in units:
        has_gap = detector.has_gap(b"\0\0\1" + bytes([header]) + payload)
        assert not (has_gap and header == 0x65)
