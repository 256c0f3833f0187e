"""Tracks the parts of one file in parallel, and joins them into the recording that one pass would give.

A part starts at a keyframe with no knowledge of what precedes it, so its first rows are speculative. The
preceding part continues into it until both report the same faces for longer than a lost track is
remembered, and only then hands over. If that never happens, the preceding part does the work itself.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from asm.errors import InputError
from asm.files import PathLike
from tracker.core.observation import FrameObservations
from tracker.offline.recorder import Recorder
from tracker.offline.row_store import Rows
from tracker.schema import NO_FACE
from tracker.session import Tracking

PROGRESS_INTERVAL = 0.2
"""Seconds between progress reports."""
_CONVERGENCE_MARGIN = 1.0  # seconds
_MAX_POINT_DISTANCE = 0.05  # the mean, in face sizes, between two fits of one face
_TIME_TOLERANCE = 1e-4


class Part:
    """A session and its recorder. Rows `first_row` to the end of its store belong to the joined recording."""

    def __init__(self, session: Tracking, first_frame_number: int, spool_directory: PathLike | None) -> None:
        self.session, self.first_frame_number = session, first_frame_number
        self.recorder = Recorder(session.tracker.model, spool_directory)
        self.first_row = 0
        self.inherited_ids: dict[int, int] = {}
        """This part's face ids at the join, mapped to those of the preceding part."""
        self._observations = session.iter_observations()

    def iter_recorded_frames(self) -> Iterator[tuple[int, FrameObservations]]:
        """Record further frames and yield the number and observations of each. It may be called again."""
        for frame, observations in self._observations:
            self.recorder.add_frame(frame, observations)
            yield frame.number, observations

    def record_until(self, frame_number: float, should_stop: Callable[[], object]) -> None:
        """Record up to, but not including, `frame_number`."""
        for number, _ in self.iter_recorded_frames():
            if should_stop() or number + 1 >= frame_number:
                break


def record_parts(parts: Sequence[Part], on_progress: Callable[[int], None]) -> list[Part]:
    """Record all parts and return those that make up the recording. `on_progress` cancels by raising."""
    stop, next_report_time = threading.Event(), 0.0

    def report_progress() -> None:
        nonlocal next_report_time
        if (now := time.perf_counter()) >= next_report_time:
            next_report_time = now + PROGRESS_INTERVAL
            on_progress(sum(part.recorder.frame_count for part in parts))

    first, *others = parts
    first_end, *other_ends = *(part.first_frame_number for part in others), math.inf
    with ThreadPoolExecutor(max(len(others), 1), "asmtrack-part") as executor:
        try:
            futures = [
                executor.submit(part.record_until, end, stop.is_set)
                for part, end in zip(others, other_ends, strict=True)
            ]
            first.record_until(first_end, report_progress)
            while wait(futures, PROGRESS_INTERVAL).not_done:
                report_progress()
        finally:
            stop.set()
    joined = [first]
    for part, future in zip(others, futures, strict=True):
        if not isinstance(future.exception(), InputError):  # the preceding part will meet that input itself
            future.result()
            if _hand_over(joined[-1], part, report_progress):
                joined.append(part)
    joined[-1].record_until(math.inf, report_progress)
    return joined


def _hand_over(current: Part, following: Part, report_progress: Callable[[], None]) -> bool:
    """Continue `current` until `following` has converged with it. Return False if it never does."""
    speculative_frames = following.recorder.store.iter_frames(len(following.recorder.store))
    rows = next(speculative_frames, None)
    id_pairs: set[tuple[int, int]] = set()
    start_time = math.inf
    required_duration = current.session.tracker.config.lost_track_timeout + _CONVERGENCE_MARGIN
    for number, observations in current.iter_recorded_frames():
        report_progress()
        while rows is not None and rows["frame"][0] < number:
            rows = next(speculative_frames, None)
        if rows is None:
            break
        pairs = _match_faces(rows, number, observations)
        id_pairs |= pairs or set()
        if pairs is None or not _is_one_to_one(id_pairs):
            id_pairs, start_time = set(), math.inf
            continue
        start_time = min(start_time, observations.timestamp)
        if observations.timestamp - start_time >= required_duration:
            following.first_row = following.recorder.store.find_frame(number + 1)
            following.inherited_ids = dict(id_pairs)
            current.session.close()
            return True
    return False


def _match_faces(rows: Rows, number: int, observations: FrameObservations) -> set[tuple[int, int]] | None:
    """(face id in `rows`, face id in `observations`) for each face, or None if the two frames disagree."""
    expected = number, observations.width, observations.height
    if rows[["frame", "width", "height"]][0].item() != expected:
        return None
    if abs(rows["timestamp"][0] - observations.timestamp) > _TIME_TOLERANCE:
        return None
    if observations.is_primary_absent or rows["is_primary_absent"][0]:
        return None  # that tracker alone would switch to its primary person when they return
    rows = rows[rows["face_id"] != NO_FACE]
    if len(rows) != len(observations.faces):
        return None
    pairs = set()
    for face in observations.faces:
        distances = np.linalg.norm(rows["points"] - face.fit.points, axis=2).mean(axis=1)
        if not distances.min() <= _MAX_POINT_DISTANCE * face.size:
            return None
        pairs.add((int(rows["face_id"][distances.argmin()]), face.face_id))
    return pairs


def _is_one_to_one(pairs: set[tuple[int, int]]) -> bool:
    return len({first for first, _ in pairs}) == len({second for _, second in pairs}) == len(pairs)
