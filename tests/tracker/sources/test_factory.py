from pathlib import Path

import PIL.Image
import pytest

from asm.errors import InputError
from tests.support.video_files import decode_all_frames, encode_video
from tracker.sources import camera_drivers
from tracker.sources.factory import is_live, is_video_file, open_file, open_live


@pytest.fixture
def no_cameras(monkeypatch):
    monkeypatch.setattr(camera_drivers.av, "enumerate_input_devices", lambda _: [])


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("missing.mp4", None, "No such file"),
        ("missing.jpg", None, "No such file"),
        ("empty.mp4", b"", "empty"),
        ("text.mp4", b"not a video\n" * 99, "not a video"),
        ("text.jpg", b"not an image\n" * 99, "JPEG"),
        ("notes.txt", b"FFmpeg would play this\n" * 999, "no video"),
        ("huge.y4m", b"YUV4MPEG2 W20000 H2000 F30:1 C420\nFRAME\n", "20000x2000"),
        ("photo.heic", b"\0" * 99, "HEIC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_gives_its_name_and_cause(tmp_path, name, content, expected_message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{expected_message}"):
        decode_all_frames(tmp_path / name)


def test_multi_page_tiff_is_rejected(tmp_path):
    page = PIL.Image.new("L", (8, 8))
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    with pytest.raises(InputError, match="several frames"):
        open_file(tmp_path / "stack.tif")


def test_is_live_distinguishes_files_from_cameras_and_urls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("frames").mkdir()
    assert all(map(is_live, [0, "1", "FaceTime HD Camera", "/dev/video9", " rtsp://camera.invalid/1"]))
    assert not any(map(is_live, ["frames", "missing.mp4", "a/b", Path("0"), ""]))


def test_missing_file_is_not_reported_as_a_missing_camera(tmp_path, monkeypatch, no_cameras):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"^absent\.mp4: No such file or directory$"):
        open_live("absent.mp4")


@pytest.mark.parametrize("open_source", [open_file, open_live])
@pytest.mark.parametrize("prefix", ["rtsp:/", "rtsp//", ""])
def test_malformed_url_error_holds_no_password(open_source, prefix, no_cameras):
    with pytest.raises(InputError, match="scheme://host") as caught:
        open_source(f"{prefix}admin:secret@127.0.0.1/s")
    assert "secret" not in str(caught.value)


def test_unknown_suffix_is_classified_by_content(tmp_path):
    video = encode_video(tmp_path / "clip.mpg", codec="mpeg2video").read_bytes()
    PIL.Image.new("L", (8, 8)).save(tmp_path / "still.png")
    videos = {"a.MOD": video, "no_suffix": video, "corrupt.mp4": b""}
    others = {
        "model.mod": b"module example\n" * 99,
        "notes.nfo": b"FFmpeg would play this\n" * 999,
        "empty.bin": b"",
        "image.jfif": (tmp_path / "still.png").read_bytes(),
        "proxy.LRV": video,
    }
    for name, content in (videos | others).items():
        (tmp_path / name).write_bytes(content)
    assert {name for name in videos | others if is_video_file(tmp_path / name)} == set(videos)
