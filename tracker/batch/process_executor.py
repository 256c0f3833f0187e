"""Jobs on worker processes of this machine. A worker that dies fails only the job that it held."""

import gc
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from asm.parallel import WorkerDiedError, run_jobs, send_progress
from tracker.batch.job import JobEvent, JobResult, TrackingJob, remove_partial_files, run_job_safely
from tracker.errors import format_error


def run_in_processes(
    jobs: Sequence[TrackingJob], worker_count: int, initializer: Callable[[], None] | None = None
) -> Generator[tuple[int, JobEvent]]:
    """Yield (job index, event) as events arrive. Each worker calls `initializer` once."""
    finished: set[int] = set()
    last_index = -1
    try:
        with closing(run_jobs(_run_in_worker, jobs, worker_count, initializer)) as replies:
            for index, reply in replies:
                last_index = max(last_index, index)
                if reply.error is not None:
                    yield index, JobResult("failed", warnings=[_format_failure(reply.error)])
                    continue
                if reply.is_final:
                    finished.add(index)
                yield index, reply.value
    finally:
        for index, job in enumerate(jobs[: last_index + 1 + worker_count]):  # no later job has started
            if index not in finished:
                remove_partial_files(job)


def _format_failure(error: Exception) -> str:
    if isinstance(error, WorkerDiedError):
        return f"its worker process died ({error.reason}); if memory ran out, use fewer --jobs"
    return format_error(error)


def _run_in_worker(job: TrackingJob) -> JobResult:
    result = run_job_safely(job, lambda *counts: send_progress(counts))
    gc.collect()  # a filter graph is a small reference cycle that holds whole frames
    gc.freeze()  # so that the next collection does not traverse numba's objects
    return result
