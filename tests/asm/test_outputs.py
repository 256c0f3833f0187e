import errno
import os
from pathlib import Path

import pytest

from asm.errors import InputError
from asm.outputs import OutputExistsError, check_outputs, create_recording, is_protected, write_result


@pytest.fixture(autouse=True, params=["extended attribute", "sidecar"])
def provenance_store(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if request.param == "sidecar":  # as on Windows and macOS
        monkeypatch.delattr(os, "setxattr", raising=False)
        monkeypatch.delattr(os, "getxattr", raising=False)


def write_text(text, path="out.csv", **policy):
    with write_result(path, **policy) as temporary:
        temporary.write_text(text)


def read_visible_files():
    return {path.name: path.read_text() for path in Path().iterdir() if path.name != ".asmtrack"}


def test_unedited_result_and_empty_file_are_replaced():
    Path("out.csv").touch()
    write_text("first")
    os.utime("out.csv", (0, 0))
    write_text("second")
    assert read_visible_files() == {"out.csv": "second"}


def test_edit_that_keeps_size_and_time_protects_a_result():
    write_text("first")
    status = Path("out.csv").stat()
    Path("out.csv").write_text("fIrst")
    os.utime("out.csv", ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(OutputExistsError, match="--force"):
        write_text("second")
    assert read_visible_files() == {"out.csv": "fIrst"}
    write_text("second", force=True)
    assert read_visible_files() == {"out.csv": "second"}


def test_recording_replaces_a_result_and_is_then_protected():
    write_text("result")
    create_recording("out.csv").write_text("recording")
    with pytest.raises(OutputExistsError):
        create_recording("out.csv")
    assert read_visible_files() == {"out.csv": "recording"}


def test_result_without_an_origin_is_protected():
    write_text("from a pipe", origin=None)
    assert is_protected("out.csv")


def test_same_origin_only_protects_the_result_of_another_input():
    write_text("a", origin="a")
    write_text("a again", origin="a", same_origin_only=True)
    with pytest.raises(OutputExistsError, match="another input"):
        write_text("b", origin="b", same_origin_only=True)


@pytest.mark.parametrize("has_earlier_result", [False, True])
def test_concurrent_runs_keep_both_results(has_earlier_result):
    if has_earlier_result:
        write_text("earlier")
    with pytest.raises(OutputExistsError, match=r"out\.new\.csv"), write_result("out.csv") as temporary:
        temporary.write_text("slow")
        write_text("fast")
    assert read_visible_files() == {"out.csv": "fast", "out.new.csv": "slow"}


def test_concurrent_runs_with_equal_results_both_succeed():
    with write_result("out.csv") as temporary:
        temporary.write_text("same")
        write_text("same")
    assert read_visible_files() == {"out.csv": "same"}


def test_result_is_kept_under_another_name_while_windows_locks_the_target(monkeypatch):
    def replace_unless_locked(source, target, replace=Path.replace):
        if target.name == "out.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    write_text("open in Excel")
    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    for name in ("out.new.csv", "out.new2.csv"):
        with pytest.raises(InputError, match=f"another program .* The new file is .*{name}"):
            write_text(name)
    assert read_visible_files() == {"out.csv": "open in Excel"} | {
        name: name for name in ("out.new.csv", "out.new2.csv")
    }


@pytest.mark.parametrize("alias", ["hard", "./input", "missing/../input"])
def test_input_is_protected_under_any_name_even_with_force(alias):
    Path("input").touch()
    Path("hard").hardlink_to("input")
    with pytest.raises(InputError, match="overwrite the input"):
        check_outputs([alias], ["input"], force=True)


def test_two_names_of_one_output_are_rejected():
    with pytest.raises(InputError, match="another output"):
        check_outputs(["new", "missing/../new"], [])
