import errno
import shutil
import signal
from contextlib import contextmanager

import av
import cv2
import numpy as np
import pytest

from asm.errors import InputError
from tests.support.video_files import decode_all_frames, get_frame_times, make_images
from tracker.media.encoder import VideoWriter

CONTAINER_FORMATS = ["mp4", "mov", "matroska"]
IMAGES = [cv2.resize(image, (96, 64)) for image in make_images(40)]


@contextmanager
def limit_file_size(size):
    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("container_format", CONTAINER_FORMATS)
def test_live_file_is_playable_at_every_moment(tmp_path, container_format):
    """A copy of the open file is what SIGKILL would leave."""
    with VideoWriter(path := tmp_path / "live", container_format, live=True) as writer:
        for index, image in enumerate(IMAGES):
            writer.write(image, index / 30)
            if index >= 10 and index % 3 == 0:
                frames, _ = decode_all_frames(shutil.copy(path, tmp_path / "snapshot"))
                assert index / 30 - frames[-1].timestamp < 0.35
                assert cv2.PSNR(frames[-1].colour(), IMAGES[len(frames) - 1]) > 25
    np.testing.assert_allclose(get_frame_times(path), np.arange(40) / 30, atol=1e-3)
    with av.open(str(path)) as container:
        assert container.duration / av.time_base == pytest.approx(40 / 30, abs=2e-3)
        assert container_format == "matroska" or container.streams.video[0].frames == 40


@pytest.mark.parametrize("container_format", CONTAINER_FORMATS)
def test_live_file_is_playable_after_a_full_disk(tmp_path, container_format):
    path, written_indices = tmp_path / "live", []

    def record_video():
        with VideoWriter(path, container_format, live=True) as writer:
            for index, image in enumerate(IMAGES):
                writer.write(image, index / 30)
                written_indices.append(index)

    record_video()
    full_size = path.stat().st_size
    for size in [*range(full_size // 2, full_size, full_size // 12), *range(full_size - 900, full_size, 149)]:
        with limit_file_size(size), pytest.raises(OSError) as caught:
            record_video()
        assert caught.value.errno == errno.EFBIG
        assert written_indices[-1] / 30 - decode_all_frames(path)[0][-1].timestamp < 0.35


@pytest.mark.parametrize("container_format", CONTAINER_FORMATS)
def test_live_file_is_finished_after_an_exception(tmp_path, container_format):
    with (
        pytest.raises(KeyboardInterrupt),
        VideoWriter(tmp_path / "live", container_format, live=True) as writer,
    ):
        for index in range(3):
            writer.write(IMAGES[index], index / 30)
        raise KeyboardInterrupt
    frames, warnings = decode_all_frames(tmp_path / "live")
    assert (len(frames), warnings) == (3, [])


def test_video_without_frames_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no frames"), VideoWriter(tmp_path / "empty.mp4"):
        pass
