import subprocess
import sys

import pytest

from asm.cache_storage import CacheStorage, get_cache_storage
from tracker.cli import runtime

PROGRAM = """
from asm.jit import kernel
from tracker.cli import compilation, runtime

@kernel
def double(value):
    return 2 * value

class StubTracker:
    def __init__(self):
        runtime.announce_compiling()

    def get_warm_up_steps(self):
        import program
        return [lambda: program.double(1), lambda: program.double(1.0)]

if __name__ == "__main__":
    import program
    runtime.prepare(tracking=True)
    compilation.get_warm_up_steps = StubTracker.get_warm_up_steps
    compilation.create_tracker(program.StubTracker)
    program.double(1), program.double(1.0)
    print(len(program.double.stats.cache_hits))
"""
COVERAGE_PROGRAM = """
from asm.kernel_cache import KernelCache
from tracker.cli.main import main

def report_load(self, signature, context, load=KernelCache.load_overload):
    print(self._dispatcher.__name__, signature)
    return load(self, signature, context)

assert main(["compile"]) == 0
KernelCache.load_overload = report_load
for command in (
    "track clip.mp4 -o out.csv --columns all --render out.mp4 --max-faces 2",
    "track clip.mp4 -o out.jsonl --online --columns all",
    "fit portrait.jpg -o points --table table.csv --draw",
):
    assert main(command.split()) == 0
"""


def test_no_command_needs_a_kernel_that_compile_omits(sample_directory, monkeypatch):
    monkeypatch.setenv("ASMTRACK_CACHE_DIR", str(get_cache_storage().write_directory))
    assert (
        subprocess.check_output([sys.executable, "-c", COVERAGE_PROGRAM], cwd=sample_directory, text=True)
        == ""
    )


def test_workers_compile_for_the_first_run_and_only_that_run_is_announced(tmp_path, monkeypatch):
    monkeypatch.setenv("ASMTRACK_CACHE_DIR", str(tmp_path / "cache"))
    (script := tmp_path / "program.py").write_text(PROGRAM)
    runs = [
        subprocess.run([sys.executable, script], capture_output=True, text=True, check=True) for _ in range(2)
    ]
    assert [(run.stderr.count("Compiling"), run.stdout) for run in runs] == [(1, "2\n"), (0, "2\n")]


@pytest.mark.parametrize(("directory", "expected"), [("cache", "first run only"), (None, "on every run")])
def test_compile_message_says_whether_kernels_are_cached(monkeypatch, capsys, directory, expected):
    monkeypatch.setattr(runtime, "get_cache_storage", lambda: CacheStorage((), directory))
    runtime.print_compile_message.__wrapped__()
    assert expected in capsys.readouterr().err
