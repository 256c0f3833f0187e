"""Jobs on a Dask cluster, whose workers must see the inputs and the output directory at the same paths."""

import logging
import secrets
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

lazy import distributed

from asm.errors import InputError
from tracker.batch.job import JobEvent, JobResult, TrackingJob, remove_partial_files, run_job_safely
from tracker.errors import format_error

CONNECT_TIMEOUT = 10
POLL_INTERVAL = 1.0
"""Seconds without an event after which the scheduler is asked whether it has workers."""


def run_on_dask(jobs: Sequence[TrackingJob], address: str) -> Generator[tuple[int, JobEvent]]:
    """Yield (job index, event) as events arrive. Closing the generator cancels the running jobs."""
    start_counts: Counter[int] = Counter()
    finished: set[int] = set()
    try:
        with _connect(address) as client:
            for index, event in _iter_events(client, jobs, address):
                if event == (0, 0):
                    start_counts[index] += 1
                elif isinstance(event, JobResult):
                    finished.add(index)
                yield index, event
    finally:
        for index, start_count in start_counts.items():  # Dask restarts a dead worker's job on another
            if start_count > 1 or index not in finished:
                remove_partial_files(jobs[index])


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        client_class = distributed.Client
    except ImportError:
        raise InputError(
            '--scheduler needs Dask: in the project\'s directory, pip install ".[cluster]"'
        ) from None
    # These log tracebacks when a connection ends, even while the interpreter exits.
    for name in ("distributed.client", "distributed.batched", "distributed.core", "tornado.application"):
        logging.getLogger(name).disabled = True
    try:
        client = client_class(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {format_error(error)}") from None
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(CONNECT_TIMEOUT if client.status == "running" else 0.1)


def _iter_events(client: Any, jobs: Sequence[TrackingJob], address: str) -> Iterator[tuple[int, JobEvent]]:
    topic = f"asmtrack-{secrets.token_hex(8)}"
    events: SimpleQueue[tuple[int, Any]] = SimpleQueue()
    client.subscribe_topic(topic, lambda event: events.put((event[1][0], tuple(event[1][1:]))))
    futures = {}
    for index, job in enumerate(jobs):
        futures[index] = client.submit(_run_in_worker, job, index, topic, key=f"{topic}-{index}")
        futures[index].add_done_callback(lambda _, index=index: events.put((index, None)))
    is_waiting_for_workers = False
    while futures:
        try:
            index, counts = events.get(timeout=POLL_INTERVAL)
        except Empty:
            was_waiting, is_waiting_for_workers = is_waiting_for_workers, not _has_workers(client, address)
            if is_waiting_for_workers and not was_waiting:
                yield next(iter(futures)), f"{address} has no workers; waiting for `dask worker {address}`"
            continue
        if index in futures:
            yield index, counts or _get_result(futures.pop(index), jobs[index], address)


def _has_workers(client: Any, address: str) -> bool:
    with suppress(OSError, AttributeError):  # `client.scheduler` becomes None on disconnection
        if client.status == "running":
            return bool(client.nthreads())
    raise _create_disconnection_error(address)


def _create_disconnection_error(address: str) -> InputError:
    return InputError(f"lost the connection to the Dask scheduler at {address}: run this again to resume")


def _get_result(future: Any, job: TrackingJob, address: str) -> JobResult:
    if future.cancelled():
        raise _create_disconnection_error(address)
    try:
        result: JobResult = future.result()
    except distributed.KilledWorker:
        return JobResult("failed", warnings=["every Dask worker that ran it died"])
    except Exception as error:
        return JobResult("failed", warnings=[format_error(error)])
    if result.state in ("done", "damaged") and not job.output_paths[0].exists():
        return JobResult("failed", warnings=["the worker does not share this machine's output directory"])
    return result


def _run_in_worker(job: TrackingJob, index: int, topic: str) -> JobResult:
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def report_progress(frame_count: int, expected_count: int) -> None:
        # Dask cannot interrupt a thread. It only marks the task when its client cancels it or disconnects.
        if task.state == "cancelled" or worker.status.name not in ("running", "paused", "closing_gracefully"):
            raise InputError("cancelled")
        worker.log_event(topic, [index, frame_count, expected_count])

    worker.log_event(topic, [index, 0, 0])
    return run_job_safely(job, report_progress)
