import os
import stat

import pytest

from asm.errors import InputError
from asm.files import expand_wildcards, get_natural_sort_key, read_lines, write_atomically

posix = pytest.mark.skipif(os.name == "nt", reason="needs links, modes and named pipes")


def test_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary:
        temporary.write_text("half")
        assert not list(tmp_path.glob("*.csv"))[1:]
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_directories_are_created_but_never_replaced(tmp_path):
    with write_atomically(tmp_path / "a" / ("n" * 250)) as temporary:
        temporary.write_text("new")
    assert (tmp_path / "a" / ("n" * 250)).read_text() == "new"
    with pytest.raises(InputError, match="is a directory"), write_atomically(tmp_path / "a"):
        pass


@posix
def test_links_modes_and_pipes_survive(tmp_path):
    real, link, pipe = tmp_path / "real", tmp_path / "link", tmp_path / "pipe"
    real.touch(0o600)
    link.symlink_to(real)
    with write_atomically(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and real.read_text() == "new" and stat.S_IMODE(real.stat().st_mode) == 0o600
    os.mkfifo(pipe)
    with write_atomically(pipe) as temporary:
        assert temporary == pipe
    assert pipe.is_fifo()


def test_file_in_place_of_a_parent_directory_is_named(tmp_path):
    (tmp_path / "notes").touch()
    with pytest.raises(InputError, match="notes is a file, expected a directory"):
        write_atomically(tmp_path / "notes/day/out.csv").__enter__()


def test_wildcards_are_expanded_in_natural_order_and_brackets_are_literal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("c10.mp4", "c2.mp4", "[c]1.mov", "c1.mov", ".hidden.mp4"):
        (tmp_path / name).touch()
    actual = expand_wildcards(["*.mp4", "[c]?.mov", "*.avi", "0"])
    assert actual == ["c2.mp4", "c10.mp4", "[c]1.mov", "*.avi", "0"]


def test_text_is_limited_in_size(tmp_path):
    (tmp_path / "big").write_bytes(b"1 2\n" * 2**19)
    with pytest.raises(InputError, match="limit of 1 MB"):
        read_lines(tmp_path / "big")


def test_natural_order():
    assert sorted(["f10.png", "F2.png", "f1.png", "9.png"], key=get_natural_sort_key) == [
        "9.png",
        "f1.png",
        "F2.png",
        "f10.png",
    ]
