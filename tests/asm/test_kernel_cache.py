import os
import pickle
import sys
from pathlib import Path

import pytest

from asm import cache_storage, kernel_cache
from asm.cache_storage import CacheStorage, get_cache_storage
from asm.jit import kernel, subkernel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tests POSIX permissions and Linux paths")
VARIABLES = ("ASMTRACK_CACHE_DIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "TMPDIR"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setattr(cache_storage, "INSTALLATION_CACHE", tmp_path / "installation")
    cache_storage._find_storage.cache_clear()
    yield
    cache_storage._find_storage.cache_clear()


def run_kernel(constant=1):
    """Call a new dispatcher, as a new process would. Return its result and whether it compiled."""
    namespace = {"kernel": kernel, "subkernel": subkernel, "__name__": "asm.jit"}
    exec(f"@subkernel\ndef inner(): return {constant}\n@kernel\ndef outer(): return inner()", namespace)
    return namespace["outer"](), bool(namespace["outer"].stats.cache_misses)


def get_entry_path():
    [path] = kernel_cache.get_cache_directory().iterdir()
    return path


def test_entry_is_reused_until_an_inlined_kernel_changes():
    assert [run_kernel(1), run_kernel(1), run_kernel(22)] == [(1, True), (1, False), (22, True)]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:500] + bytes([content[500] ^ 1]) + content[501:],
        lambda content: kernel_cache._create_header(get_entry_path().stem, pickle.dumps(1)) + pickle.dumps(1),
    ],
    ids=["empty", "truncated", "flipped bit", "other format"],
)
def test_corrupt_entry_is_recompiled_and_replaced(corrupt):
    run_kernel()
    get_entry_path().write_bytes(corrupt(get_entry_path().read_bytes()))
    assert [run_kernel(), run_kernel()] == [(1, True), (1, False)]


def test_entry_under_another_name_is_not_loaded():
    run_kernel(1)
    first = get_entry_path()
    run_kernel(2)
    [second] = set(first.parent.iterdir()) - {first}
    first.replace(second)
    assert run_kernel(2) == (2, True)


def test_write_error_leaves_no_file_and_the_kernel_runs():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        actual = run_kernel()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert actual == (1, True)
    assert list(kernel_cache.get_cache_directory().iterdir()) == []


def test_kernel_runs_without_a_cache_directory(monkeypatch):
    monkeypatch.setattr(cache_storage, "_list_candidates", lambda *_: [])
    assert kernel_cache.get_cache_directory() is None
    assert run_kernel() == (1, True)


def test_variables_are_honoured_in_order(tmp_path, monkeypatch):
    assert kernel_cache.get_cache_directory() == tmp_path / "HOME/.cache/asmtrack"
    for name in reversed(VARIABLES):
        monkeypatch.setenv(name, str(tmp_path / name))
        assert kernel_cache.get_cache_directory().is_relative_to(tmp_path / name)


def test_user_without_a_home_gets_a_private_temporary_directory(tmp_path):
    (tmp_path / "HOME").rmdir()
    directory = kernel_cache.get_cache_directory()
    assert directory.parent == tmp_path / "TMPDIR" and directory.stat().st_mode & 0o777 == 0o700


def test_shared_directory_is_used_only_through_a_private_subdirectory(tmp_path, monkeypatch):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o777)
    monkeypatch.setenv("ASMTRACK_CACHE_DIR", str(shared))
    private = shared / f"asmtrack-{os.geteuid()}"
    assert get_cache_storage() == CacheStorage((private,), private)
    private.chmod(0o777)
    cache_storage._find_storage.cache_clear()
    assert get_cache_storage().read_directories == (tmp_path / "HOME/.cache/asmtrack",)


def test_entry_that_another_user_can_write_is_not_read(monkeypatch):
    (storage := get_cache_storage()).write_entry("a", b"code")
    assert list(storage.read_entries("a")) == [b"code"]
    get_entry_path().chmod(0o664)
    assert list(storage.read_entries("a")) == []
    assert not cache_storage._is_trusted(os.stat_result((0o100644, 0, 0, 1, 54321, 0, 0, 0, 0, 0)))


@pytest.mark.parametrize("is_explicit", [False, True])
def test_read_only_cache_from_image_build_is_read(tmp_path, monkeypatch, is_explicit):
    directory = tmp_path / ("volume" if is_explicit else "installation")
    monkeypatch.setenv("ASMTRACK_CACHE_DIR", str(directory))
    run_kernel()
    assert get_entry_path().stat().st_mode & 0o777 == 0o644
    if not is_explicit:
        monkeypatch.delenv("ASMTRACK_CACHE_DIR")
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != directory)  # root ignores modes
    cache_storage._find_storage.cache_clear()
    assert [run_kernel(1), run_kernel(2), run_kernel(2)] == [(1, False), (2, True), (2, False)]
    assert len(list(directory.iterdir())) == 1


def test_least_recently_used_entries_are_evicted(monkeypatch):
    monkeypatch.setattr(cache_storage, "MAX_CACHE_BYTES", 30)
    storage = get_cache_storage()
    (storage.write_directory / "notes.txt").write_text("x" * 100)
    for modification_time, name in enumerate("abc"):
        storage.write_entry(name, bytes(10))
        os.utime(storage.write_directory / f"{name}.kernel", (0, modification_time))
    assert list(storage.read_entries("a"))
    storage.write_entry("d", bytes(10))
    assert sorted(path.stem for path in storage.write_directory.iterdir()) == ["a", "c", "d", "notes"]
