import pytest

from asm.errors import InputError
from tracker.batch.discovery import find_inputs
from tracker.batch.output_names import assign_output_names


def test_directory_is_searched_recursively_and_skipped_files_are_reported(tmp_path):
    names = "c10.MP4 c2.mov a.jpg notes.txt ._c2.mov c2.overlay.mp4 c2.csv day/c2.mov day/shots/1.png .x/x.ts"
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day/loop").symlink_to(tmp_path)
    result = find_inputs([tmp_path, tmp_path / "day/../c2.mov"])
    assert assign_output_names(result.inputs, {}) == ["c2", "c10", "day/c2", "day/shots"]
    assert "skipped 1 image" in result.warnings[0]
    assert result.warnings[1:] == [f"skipped 1 file(s) with no readable video: {tmp_path / 'notes.txt'}"]


def test_empty_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no videos or images"):
        find_inputs([tmp_path])
