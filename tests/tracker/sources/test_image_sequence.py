import cv2
import pytest

from asm.errors import InputError
from tests.support.video_files import decode_all_frames, make_images, read_source
from tests.support.video_variants import write_rotated_stills
from tracker.sources.factory import open_file


def write_images(directory, *names):
    for name, image in zip(names, make_images(), strict=False):
        cv2.imwrite(str(directory / name), image)


@pytest.mark.parametrize("invalid_name", ["2.png", "2.heic"])
def test_unreadable_image_is_reported_and_leaves_a_gap(tmp_path, invalid_name):
    write_images(tmp_path, "1.png", "3.png")
    (tmp_path / invalid_name).write_bytes(b"invalid")
    frames, warnings = decode_all_frames(tmp_path)
    assert [frame.number for frame in frames] == [1, 3]
    assert len(warnings) == 1 and invalid_name in warnings[0]


def test_previews_of_fit_are_not_frames(tmp_path):
    write_images(tmp_path, "1.png", "1.fit.jpg", "2.png", "2.fit.jpg")
    frames, warnings = decode_all_frames(tmp_path)
    assert (len(frames), warnings) == (2, [])
    assert cv2.PSNR(frames[1].colour(), make_images()[2]) > 60


def test_directory_without_images_is_rejected(tmp_path):
    with pytest.raises(InputError, match="contains no images"):
        open_file(tmp_path)


def test_time_range_and_fps_select_images(tmp_path):
    frames, _ = decode_all_frames(write_rotated_stills(tmp_path), start=1, end=1.3, fps=10)
    assert [(frame.number, frame.timestamp) for frame in frames] == [(11, 1.0), (12, 1.1)]


def test_split_parts_run_to_the_end_of_the_range(tmp_path):
    parts = open_file(write_rotated_stills(tmp_path), start=0.2, end=1.1, fps=10).split(3)
    assert [part.first_frame_number for part in parts] == [6, 9]
    assert [(frame.number, frame.timestamp) for frame in read_source(parts[1])[0]] == [
        (9, 0.8),
        (10, 0.9),
        (11, 1.0),
    ]
