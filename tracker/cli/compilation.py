"""Compiles the tracker's kernels in parallel processes, which hand them over through the kernel cache."""

import gc
from collections.abc import Callable
from contextlib import closing
from functools import partial

from asm.cache_storage import ENTRY_SUFFIX, get_cache_storage
from tracker.cli import runtime
from tracker.cli.console import show_progress
from tracker.cli.numba_import import import_numba
lazy from asm.parallel import get_core_count, run_jobs
lazy from tracker.sinks import csv
lazy from tracker.tracker import Tracker

MAX_WORKERS = 4
"""Each worker compiles the shared subkernels again, so more would add memory and no speed."""


def create_tracker(make_tracker: Callable[[], Tracker]) -> Tracker:
    """Call `make_tracker`. In the command's own process, missing kernels are then compiled in parallel."""
    if not runtime.is_prepared():
        return make_tracker()
    is_first_run = _is_cache_empty()
    with runtime.optimize_imports():
        tracker = make_tracker()
    if is_first_run:
        runtime.print_compile_message()
        _compile_kernels(make_tracker, tracker)
    else:  # after an upgrade, only a cache miss shows that entries are out of date
        runtime.call_on_first_compile("parallel", partial(_compile_kernels, make_tracker, tracker))
    return tracker


def compile_if_cache_is_empty(make_tracker: Callable[[], Tracker]) -> None:
    """Compile before a batch starts, since each of its workers would otherwise compile every kernel."""
    if runtime.is_prepared() and _is_cache_empty():
        create_tracker(make_tracker)


def _is_cache_empty() -> bool:
    directories = get_cache_storage().read_directories
    return not any(path for directory in directories for path in directory.glob(f"*{ENTRY_SUFFIX}"))


def _compile_kernels(make_tracker: Callable[[], Tracker], tracker: Tracker) -> None:
    """Run each warm-up step of `tracker` on a worker, with a progress bar.

    A step that fails is ignored: the kernel is then compiled, or its error raised, where it is needed.
    """
    if get_cache_storage().write_directory is None:
        return
    step_count = len(get_warm_up_steps(tracker))
    runner = _StepRunner(make_tracker)
    worker_count = min(get_core_count(), MAX_WORKERS)
    replies = run_jobs(runner.run_step, range(step_count), worker_count, _prepare_worker)
    with show_progress() as progress, closing(replies):
        progress("compiling", 0, step_count)
        for done_count, _ in enumerate(replies, 1):
            progress("compiling", done_count, step_count)


def get_warm_up_steps(tracker: Tracker) -> list[Callable[[], object]]:
    return [*tracker.get_warm_up_steps(), csv.warm_up]


class _StepRunner:
    def __init__(self, make_tracker: Callable[[], Tracker]) -> None:
        self._make_tracker = make_tracker
        self._steps: list[Callable[[], object]] = []

    def run_step(self, index: int) -> None:
        self._steps = self._steps or get_warm_up_steps(self._make_tracker())
        self._steps[index]()


def _prepare_worker() -> None:
    runtime.prepare(tracking=True)
    runtime.call_on_first_compile("announcement", lambda: None)  # the parent has printed it
    import_numba()
    gc.disable()  # compiling allocates many long-lived objects
