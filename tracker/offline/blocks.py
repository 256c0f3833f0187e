"""Stage 3 of the second pass: chunks of filtered rows to blocks of results."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from asm.arrays import Doubles, Indices
from tracker.block import ResultBlock
from tracker.face.analysis import RowAnalysis, analyze_rows, estimate_neutral
from tracker.face.blinks import BLINK_MARGIN, detect_blinks
from tracker.face.camera import Camera, create_camera
from tracker.face.neutral import Neutral
from tracker.offline.neutrals import estimate_neutrals
from tracker.offline.recording import Recording
from tracker.offline.row_store import Rows
from tracker.offline.smoothing import smooth_chunks
from tracker.offline.windows import group_rows, iter_neighborhoods, prefetch_chunks
from tracker.result import Pose
from tracker.schema import NO_FACE, VALUE_NAMES
from tracker.tracker import Tracker


def iter_result_blocks(recording: Recording, tracker: Tracker, use_thread: bool) -> Iterator[ResultBlock]:
    """Filter and analyze `recording` with the model and the options of `tracker`.

    With `use_thread`, filtering overlaps the analysis and the caller's writing.
    """
    chunks = recording.iter_chunks()
    if tracker.config.smooth:
        chunks = smooth_chunks(chunks, tracker.model, tracker.config.max_smoothing_error)
        chunks = prefetch_chunks(chunks) if use_thread else chunks
    if not tracker.signal_names:
        return map(_create_block, chunks)

    def estimate(rows: Rows) -> Neutral:
        rows = rows[(rows["width"] == rows["width"][0]) & (rows["height"] == rows["height"][0])]
        pupils = rows["auxiliary_points"].astype(np.float64) if tracker.finds_pupils else None
        points, point_confidence = (rows[name].astype(np.float64) for name in ("points", "point_confidence"))
        return estimate_neutral(points, pupils, point_confidence, _create_camera(tracker, rows[0]))

    neutrals = {} if tracker.given_neutral else estimate_neutrals(recording, estimate)
    return _add_blinks(_analyze_chunk(chunk, tracker, neutrals) for chunk in chunks)


@dataclass(slots=True, eq=False)
class _BlockGeometry:
    """The 3-D outputs of a block. Row i is row `analysis_rows[i]` of `analyses[analysis_indices[i]]`."""

    analyses: Sequence[RowAnalysis]
    analysis_indices: Indices
    analysis_rows: Indices

    def compute_points_3d(self) -> Doubles:
        return self._gather_rows(RowAnalysis.compute_points_3d, 68)

    def compute_mesh(self) -> Doubles:
        return self._gather_rows(RowAnalysis.compute_mesh, 478)

    def select_rows(self, rows: slice | Indices) -> Self:
        return replace(
            self, analysis_indices=self.analysis_indices[rows], analysis_rows=self.analysis_rows[rows]
        )

    def _gather_rows(self, compute: Callable[[RowAnalysis], Doubles], point_count: int) -> Doubles:
        result = np.full((len(self.analysis_rows), point_count, 3), np.nan)
        for index, rows in group_rows(self.analysis_indices):
            result[rows] = compute(self.analyses[index].select_rows(self.analysis_rows[rows]))
        return result


def _create_block(rows: Rows) -> ResultBlock:
    keys = {
        name: rows[name].copy() for name in ("frame", "timestamp", "width", "height", "face_id", "person_id")
    }
    fits = {name: rows[name].astype(np.float64) for name in ("confidence", "points", "point_confidence")}
    fields: dict[str, Any] = keys | fits
    return ResultBlock(**fields)


def _create_camera(tracker: Tracker, row: np.void) -> Camera:
    return create_camera(
        int(row["width"]), int(row["height"]), tracker.config.focal_length, tracker.config.fov
    )


def _analyze_chunk(chunk: Rows, tracker: Tracker, neutrals: Mapping[int, Neutral]) -> ResultBlock:
    block, row_count = _create_block(chunk), len(chunk)
    block.pose = np.full((row_count, len(Pose._fields)), np.nan)
    block.values = np.full((row_count, len(VALUE_NAMES)), np.nan)
    block.pupils = chunk["auxiliary_points"].astype(np.float64) if tracker.finds_pupils else None
    analyses: list[RowAnalysis] = []
    block.geometry = geometry = _BlockGeometry(
        analyses, np.full(row_count, NO_FACE), np.zeros(row_count, np.intp)
    )
    for person_id, person_rows in group_rows(block.person_id):
        neutral = tracker.given_neutral or neutrals[person_id]
        is_resized = (np.diff(block.width[person_rows]) != 0) | (np.diff(block.height[person_rows]) != 0)
        for rows in np.split(person_rows, np.flatnonzero(is_resized) + 1):
            pupils = None if block.pupils is None else block.pupils[rows]
            camera = _create_camera(tracker, chunk[rows[0]])
            analysis = analyze_rows(block.points[rows], pupils, block.point_confidence[rows], camera, neutral)
            block.pose[rows], block.values[rows] = analysis.poses, analysis.values
            if block.pupils is not None:
                block.pupils[rows] = analysis.pupils
            geometry.analysis_indices[rows], geometry.analysis_rows[rows] = (
                len(analyses),
                np.arange(len(rows)),
            )
            analyses.append(analysis)
    return block


def _add_blinks(blocks: Iterable[ResultBlock]) -> Iterator[ResultBlock]:
    """Detect each track's blinks in each block, with `BLINK_MARGIN` of context from its neighbors."""
    for previous, current, following in iter_neighborhoods(blocks):
        start_time, end_time = current.timestamp[0] - BLINK_MARGIN, current.timestamp[-1] + BLINK_MARGIN
        blinks = []
        for face_id, rows in group_rows(current.face_id):
            timestamps, values, offset = [], [], 0
            for block in previous, current, following:
                if block is not None and block.values is not None:
                    mask = (
                        (block.face_id == face_id)
                        & (block.timestamp >= start_time)
                        & (block.timestamp <= end_time)
                    )
                    timestamps.append(block.timestamp[mask])
                    values.append(block.values[mask])
                    offset += len(timestamps[-1]) if block is previous else 0
            for index, blink in detect_blinks(np.concatenate(timestamps), np.concatenate(values)):
                if 0 <= index - offset < len(rows):
                    blinks.append((int(rows[index - offset]), blink))
        current.blinks = sorted(blinks)
        yield current
