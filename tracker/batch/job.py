"""One source tracked to its outputs: the unit of work of `track`, alone or in a batch."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from asm.errors import InputError
from asm.files import (
    PathLike,
    WriteError,
    is_special_file,
    remove_temporary_siblings,
    report_write_errors,
    resolve_links,
)
from asm.provenance import compute_origin
from asm.signals import StopRequest, capture_stop_signals
from tracker.errors import format_error
from tracker.schema import Capabilities, parse_groups
lazy from tracker.block import ResultBlock
lazy from tracker.media.frame import Frame
lazy from tracker.offline.second_pass import SecondPass
lazy from tracker.result import Result
lazy from tracker.session import Tracking, open_source
lazy from tracker.sinks.base import Sink
lazy from tracker.sinks.registry import STDOUT, open_sinks
lazy from tracker.sources.base import FrameSource
lazy from tracker.sources.reader import FrameReader

if TYPE_CHECKING:  # a dataclass would resolve a lazy import, and load numba before the decoder starts
    from tracker.tracker import Tracker

PROGRESS_INTERVAL = 0.2
"""Seconds between progress reports."""

type ProgressCallback = Callable[[int, int], None]
"""Receives the frames done and the frames expected (0 if unknown). It cancels the job by raising."""


@dataclass(frozen=True)
class TrackingJob:
    """The source, the outputs and the options of one run. It can be sent to a worker."""

    source: PathLike
    output: PathLike | None
    render: PathLike | None
    make_tracker: Callable[[], Tracker]
    start: float = 0.0
    end: float | None = None
    fps: float | None = None
    point_confidence: bool = False
    draw: list[str] | None = None
    force: bool = False
    columns: list[str] | None = None
    online: bool = False
    thread_count: int | None = None
    """The most threads that track parts of one file; by default, one for each core."""
    is_batch_item: bool = False

    @property
    def output_paths(self) -> list[Path]:
        return [Path(name) for name in (self.output, self.render) if name and name != STDOUT]


@dataclass
class JobResult:
    """The outcome of a job. A `key` in a field's metadata is its name in a batch record."""

    state: Literal["done", "damaged", "failed", "unusable settings"] = "done"
    frame_count: int = field(default=0, metadata={"key": "frames"})
    frames_with_face: int = 0
    detector_runs: int = 0
    dropped_frame_count: int = field(default=0, metadata={"key": "dropped"})
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list, metadata={"key": "notes"})
    """What was skipped, or why the job failed."""

    @property
    def frames_per_second(self) -> float:
        """The rate after the first frame, which waits for the kernels to load."""
        return max(self.frame_count - 1, 0) / self.seconds if self.seconds else 0.0


type JobEvent = JobResult | tuple[int, int] | str
"""A job's result, its frames done and expected, or a message about the executor."""


class ConfigurationError(InputError):
    """The tracker cannot be created or lacks a column group, which would fail every other job too."""


class _ProgressSink:
    """Reports progress at most every `PROGRESS_INTERVAL`, and times the run from its first frame."""

    def __init__(self, callback: ProgressCallback, expected_count: int) -> None:
        self._callback, self._expected_count = callback, expected_count
        self._frame_count, self._next_time = 0, 0.0
        self.start_time = 0.0

    def write(self, frame: Frame, result: Result) -> None:
        self._frame_count += 1
        if time.perf_counter() >= self._next_time:
            self.report(self._frame_count)

    def report(self, frame_count: int) -> None:
        now = time.perf_counter()
        self.start_time, self._next_time = self.start_time or now, now + PROGRESS_INTERVAL
        self._callback(frame_count, self._expected_count and max(self._expected_count, frame_count))


def run_job(job: TrackingJob, on_progress: ProgressCallback) -> JobResult:
    """Track `job.source` to its outputs. A stop signal ends a live source normally, between two frames."""

    def make_tracker() -> Tracker:
        try:
            tracker = job.make_tracker()
            parse_groups(job.columns, capabilities=Capabilities.from_tracker(tracker))
            return tracker
        except InputError as error:
            raise ConfigurationError(str(error)) from None

    source = open_source(job.source, job.start, job.end, job.fps)
    is_online = _is_online(job, source)
    progress = _ProgressSink(on_progress, source.frame_count)
    with (
        Tracking(source, make_tracker) as session,
        capture_stop_signals() if source.live else nullcontext() as stop_request,
        open_sinks(
            job.output,
            job.render,
            session.tracker,
            columns=job.columns,
            point_confidence=job.point_confidence,
            draw=job.draw,
            force=job.force,
            same_source_only=job.is_batch_item,
            settings={"online": is_online, "start": job.start, "end": job.end, "fps": job.fps},
        ) as sinks,
    ):
        if is_online:
            result = _run_online(session, [*sinks, progress], stop_request)
        else:
            result = _run_both_passes(job, session, sinks, progress)
        progress.report(result.frame_count)  # the last chance to cancel before the outputs are renamed
    result.seconds = time.perf_counter() - progress.start_time
    result.state = "damaged" if result.warnings else "done"
    return result


def _is_online(job: TrackingJob, source: FrameSource) -> bool:
    """Rendering after the second pass decodes the source again, which a pipe does not allow."""
    is_pipe = source.path is not None and is_special_file(source.path)
    return bool(job.online or source.live or job.output == STDOUT or (job.render and is_pipe))


def _run_online(session: Tracking, sinks: Sequence[Sink], stop_request: StopRequest | None) -> JobResult:
    warnings = []
    try:
        session.run(sinks, stop_request.is_set if stop_request else None)
    except InputError as error:
        if isinstance(error, WriteError) or not (session.source.live and session.frame_count):
            raise
        warnings.append(str(error))  # a live source failed: the recording is merely truncated
    if stop_request and stop_request.is_set() and not session.frame_count:
        raise KeyboardInterrupt
    return JobResult(
        frame_count=session.frame_count,
        frames_with_face=session.frames_with_face,
        detector_runs=session.tracker.detector_runs,
        dropped_frame_count=session.dropped,
        warnings=warnings + session.damage,
    )


def _run_both_passes(
    job: TrackingJob, session: Tracking, sinks: Sequence[Any], progress: _ProgressSink
) -> JobResult:
    # The fits are stored beside the output, since the temporary directory may be in memory.
    path = job.output_paths[0]
    spool_directory = None if is_special_file(path) else resolve_links(path).parent
    with ExitStack() as stack:
        second_pass = stack.enter_context(
            SecondPass(session, job.make_tracker, job.thread_count, spool_directory)
        )
        with report_write_errors(path):
            second_pass.record(progress.report)
        frames = (
            stack.enter_context(FrameReader(open_source(job.source, job.start, job.end, job.fps)))
            if job.render
            else None
        )
        for block in second_pass.iter_blocks():
            if job.output:
                sinks[0].write_block(block)
            if frames:
                _render_block(block, frames, [sinks[-1], progress])
            else:
                progress.report(second_pass.frame_count)
    return JobResult(
        frame_count=second_pass.frame_count,
        frames_with_face=second_pass.frames_with_face,
        detector_runs=second_pass.detector_runs,
        warnings=second_pass.warnings,
    )


def _render_block(block: ResultBlock, frames: Iterator[Frame], sinks: Sequence[Sink]) -> None:
    for result in block.iter_results():
        frame = next((frame for frame in frames if frame.number >= result.frame), None)
        if frame is None or frame.number != result.frame:
            raise InputError(
                f"frame {result.frame} cannot be decoded again: the source changed, or use --online"
            )
        for sink in sinks:
            sink.write(frame, result)


def run_job_safely(job: TrackingJob, on_progress: ProgressCallback) -> JobResult:
    """Call `run_job`, and return any failure as its result."""
    try:
        return run_job(job, on_progress)
    except Exception as error:
        reason = format_error(error).removeprefix(f"{job.source}: ")
        is_configuration = isinstance(error, ConfigurationError)
        return JobResult("unusable settings" if is_configuration else "failed", warnings=[reason])


def remove_partial_files(job: TrackingJob) -> None:
    """Delete the temporary files of a job whose process was killed."""
    for path in job.output_paths:
        remove_temporary_siblings(path, compute_origin(job.source))
