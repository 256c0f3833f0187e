"""Stage 1 over a whole file, then stages 2 and 3 over the stored fits."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Self

from asm.errors import InputError
from asm.files import PathLike
from asm.parallel import get_core_count
from asm.validation import require
from tracker.session import Tracking
lazy from tracker.block import ResultBlock
lazy from tracker.offline.blocks import iter_result_blocks
lazy from tracker.offline.parts import Part, record_parts
lazy from tracker.offline.recording import Recording
lazy from tracker.tracker import Tracker

MIN_PART_FRAME_COUNT = 1000
"""Each join tracks about 100 frames twice, on one thread."""
MAX_PART_COUNT = 8
_CORES_PER_THREADED_DECODER = 4


class SecondPass:
    """Call `record`, then `iter_blocks`, inside a `with` block.

    `make_tracker` creates the tracker of each further part of a long file; without it the file is not split.
    `jobs` limits the threads, by default to the cores. The fits are stored in an unnamed file in
    `spool_directory`, by default the system's temporary directory.
    """

    def __init__(
        self,
        session: Tracking,
        make_tracker: Callable[[], Tracker] | None = None,
        jobs: int | None = None,
        spool_directory: PathLike | None = None,
    ) -> None:
        require(jobs is None or jobs >= 1, f"jobs must be at least 1, got {jobs}")
        if session.source.live:
            raise InputError(f"the second pass needs a file, got the live source {session.source.name}")
        self._session, self._make_tracker = session, make_tracker
        self._jobs, self._spool_directory = jobs or get_core_count(), spool_directory
        self._resources = ExitStack()
        self._recording: Recording | None = None
        self.frame_count = self.frames_with_face = self.detector_runs = self.part_count = 0
        self.warnings: list[str] = []
        """One line for each kind of corrupt input."""

    def record(self, on_progress: Callable[[int], None] | None = None) -> None:
        """Track the whole source. `on_progress` receives the frames done, and cancels the run by raising."""
        parts = record_parts(self._open_parts(), on_progress or (lambda frame_count: None))
        link_people = bool(self._session.tracker.signal_names)
        self._recording = recording = Recording(parts, link_people)
        self.frame_count, self.frames_with_face = recording.frame_count, recording.frames_with_face
        self.part_count = len(parts)
        self.detector_runs = sum(part.session.tracker.detector_runs for part in parts)
        self.warnings = list(dict.fromkeys(line for part in parts for line in part.session.damage))

    def iter_blocks(self) -> Iterator[ResultBlock]:
        """Yield the results in order of frame."""
        if self._recording is None:
            raise RuntimeError("call record before iter_blocks")
        return iter_result_blocks(self._recording, self._session.tracker, self._jobs > 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    def _open_parts(self) -> list[Part]:
        parts = [Part(self._session, 1, self._spool_directory)]
        self._resources.callback(parts[0].recorder.store.close)
        split = getattr(self._session.source, "split", None)
        if split and self._make_tracker and (part_count := self._count_parts()) > 1:
            for source in split(part_count):
                session = self._resources.enter_context(Tracking(source, self._make_tracker))
                parts.append(Part(session, source.first_frame_number, self._spool_directory))
                self._resources.callback(parts[-1].recorder.store.close)
        return parts

    def _count_parts(self) -> int:
        source = self._session.source
        if not self._session.tracker.signal_names:
            return 1  # without embeddings, causal person ids cannot be joined
        core_count = self._jobs
        if getattr(source, "is_multithreaded", False):
            core_count //= _CORES_PER_THREADED_DECODER
        return min(core_count, source.frame_count // MIN_PART_FRAME_COUNT, MAX_PART_COUNT)
