"""The process pool: independent jobs on spawned workers, with results that do not depend on their number.

`multiprocess.Pool` waits forever for a killed worker, and its pickler rejects closures on Python 3.15.
"""

import os
import pickle
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import cycle, islice
from typing import Any, NamedTuple
lazy from concurrent.futures import ThreadPoolExecutor

lazy import cloudpickle
lazy import multiprocess
lazy from multiprocess.connection import wait
lazy from threadpoolctl import ThreadpoolController, threadpool_limits

from asm.errors import InputError
from asm.progress import Progress, ignore_progress
from asm.signals import defer_stop_signals

START_METHOD = "spawn"
WORKER_EXIT_TIMEOUT = 5.0
"""Seconds that a terminated worker has to delete its temporary files."""

_send_to_parent: Callable[[Any], Any] | None = None


class WorkerDiedError(InputError):
    """A worker process exited while it held a job."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return (
            f"a worker process died ({self.reason}): it ran out of memory (use fewer jobs), "
            'or the calling script lacks `if __name__ == "__main__":`'
        )


class Reply(NamedTuple):
    """A message about one job: a progress value, or finally its result or its error."""

    value: Any = None
    error: Exception | None = None
    is_final: bool = True

    def get_result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def get_core_count() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


def map_jobs[Item, Value](
    function: Callable[[Item], Value],
    items: Iterable[Item],
    jobs: int = 1,
    *,
    task: str = "",
    progress: Progress = ignore_progress,
) -> list[Value]:
    """Return `function` of each item, in order: on `jobs` workers, or in this process if `jobs` is 1.

    `function` may be a closure or a `partial`. It is sent to each worker once, so bind large shared data
    to it and keep the items small. An exception in a worker is raised here, and stops the other workers.
    """
    _check_job_count(jobs)
    items = list(items)
    results: dict[int, Value] = {}
    progress(task, 0, len(items))
    replies = run_jobs(function, items, jobs) if min(jobs, len(items)) > 1 else _run_locally(function, items)
    with closing(replies):
        for index, reply in replies:
            results[index] = reply.get_result()
            progress(task, len(results), len(items))
    return [results[index] for index in range(len(items))]


def imap_jobs[Item, Value](
    function: Callable[[Item], Value], items: Iterable[Item], jobs: int, lookahead: int
) -> Generator[Value]:
    """Yield `function` of each item, in order. Closing the generator stops the workers.

    When result i is yielded, items up to i + `lookahead` have been taken from `items`, whatever `jobs` is.
    Workers compute those while the caller is busy.
    """
    _check_job_count(jobs)
    if jobs == 1:
        with closing(_run_locally(function, _read_ahead(items, lookahead))) as replies:
            yield from (reply.value for _, reply in replies)
        return
    with _open_pool(function) as pool:
        workers = cycle(pool.start_workers(jobs))
        for worker in _read_ahead((next(workers).submit(item) for item in items), lookahead):
            yield worker.receive().get_result()


def run_jobs[Item](
    function: Callable[[Item], Any],
    items: Iterable[Item],
    jobs: int,
    initializer: Callable[[], None] | None = None,
) -> Generator[tuple[int, Reply]]:
    """Yield (item index, reply) as replies arrive from up to `jobs` workers.

    A worker that dies gives its item a `WorkerDiedError` and is replaced. Each worker calls `initializer`
    before it loads `function`. Closing the generator stops the workers.
    """
    pending = deque(enumerate(items))
    running: dict[Any, tuple[int, _Worker]] = {}

    def submit_next_job(worker: _Worker) -> None:
        index, item = pending.popleft()
        running[worker.pipe] = index, worker.submit(item)

    with _open_pool(function, initializer) as pool:
        for worker in pool.start_workers(min(jobs, len(pending))):
            submit_next_job(worker)
        while running:
            for pipe in wait(list(running)):
                index, worker = running[pipe]
                reply = worker.receive()
                if reply.is_final:
                    del running[pipe]
                yield index, reply
                if reply.is_final and pending:
                    submit_next_job(pool.start_workers(1)[0] if pipe.closed else worker)


def send_progress(value: Any) -> None:
    """From a job of `run_jobs`, send a reply that is not final. Raises if the parent has exited."""
    assert _send_to_parent is not None, "send_progress needs a worker process"
    _send_to_parent(Reply(value, is_final=False)).result()


def _check_job_count(jobs: int) -> None:
    if jobs < 1:
        raise InputError(f"jobs must be at least 1, got {jobs}")


def _read_ahead[Item](items: Iterable[Item], count: int) -> Iterator[Item]:
    iterator = iter(items)
    queue = deque(islice(iterator, count))
    for item in iterator:
        queue.append(item)
        yield queue.popleft()
    yield from queue


def _run_locally[Item](
    function: Callable[[Item], Any], items: Iterable[Item]
) -> Generator[tuple[int, Reply]]:
    controller = ThreadpoolController()
    for index, item in enumerate(items):
        with controller.limit(limits=1):  # as in the workers: a threaded BLAS may round differently
            value = function(item)
        yield index, Reply(value)


class _Worker:
    def __init__(self, initializer: Callable[[], None] | None) -> None:
        context = multiprocess.get_context(START_METHOD)
        self.pipe, child_pipe = context.Pipe()
        self.process = context.Process(target=_run_worker, args=(child_pipe, initializer), daemon=True)
        with child_pipe, _block_sigint():
            self.process.start()

    def send(self, payload: bytes) -> None:
        with suppress(ConnectionError):  # `receive` reports the death
            self.pipe.send_bytes(payload)

    def submit(self, item: Any) -> _Worker:
        self.send(cloudpickle.dumps(item))
        return self

    def receive(self) -> Reply:
        try:
            payload = self.pipe.recv_bytes()
        except EOFError, OSError:
            self.pipe.close()
            self.process.join(WORKER_EXIT_TIMEOUT)
            code = self.process.exitcode
            reason = signal.strsignal(-code) if code and code < 0 else None
            return Reply(error=WorkerDiedError(reason or f"exit status {code}"))
        return pickle.loads(payload)


class _Pool:
    def __init__(self, function: Callable[..., Any], initializer: Callable[[], None] | None) -> None:
        self._payload, self._initializer = cloudpickle.dumps(function), initializer
        self._workers: list[_Worker] = []

    def start_workers(self, count: int) -> list[_Worker]:
        first = len(self._workers)
        with defer_stop_signals():
            self._workers.extend(_Worker(self._initializer) for _ in range(count))
        for worker in self._workers[first:]:  # this blocks until the worker has started
            worker.send(self._payload)
        return self._workers[first:]

    def close(self) -> None:
        with defer_stop_signals():
            for worker in self._workers:
                worker.process.terminate()
                worker.pipe.close()
            for worker in self._workers:
                worker.process.join(WORKER_EXIT_TIMEOUT)
                worker.process.kill()
                worker.process.join()


def _open_pool(function: Callable[..., Any], initializer: Callable[[], None] | None = None) -> closing[_Pool]:
    return closing(_Pool(function, initializer))


@contextmanager
def _block_sigint() -> Iterator[None]:
    """A child inherits the mask, so Ctrl-C cannot interrupt it before it ignores the signal."""
    if sys.platform == "win32":
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _run_worker(pipe: Any, initializer: Callable[[], None] | None) -> None:
    global _send_to_parent
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(EOFError, OSError, KeyboardInterrupt):
        if initializer:
            initializer()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it, and terminates its workers
        function = pickle.loads(pipe.recv_bytes())
        threadpool_limits(1)
        sender = ThreadPoolExecutor(1)  # a full pipe must not delay the next job

        def send(reply: Reply) -> Any:
            return sender.submit(pipe.send_bytes, cloudpickle.dumps(reply))

        _send_to_parent = send
        while True:
            payload = pipe.recv_bytes()
            try:
                send(Reply(function(pickle.loads(payload))))
            except Exception as error:
                send(Reply(error=error))
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(0)  # finalizing an interpreter that has loaded numba is slow
