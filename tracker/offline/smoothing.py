"""Stage 2 of the second pass: the non-causal filter over a stream of chunks."""

from collections.abc import Iterable, Iterator

import numpy as np

from asm.model import Model
from tracker.filters.noncausal import FILTER_MARGIN, NoncausalLandmarkFilter, ShrinkageConfig
from tracker.offline.row_store import Rows
from tracker.offline.windows import iter_neighborhoods, iter_runs


def smooth_chunks(chunks: Iterable[Rows], model: Model, max_displacement: float) -> Iterator[Rows]:
    """Yield a filtered copy of each chunk. The result does not depend on where the chunks are divided."""
    landmark_filter, config = None, ShrinkageConfig(max_displacement)
    for previous, current, following in iter_neighborhoods(chunks):
        point_count, auxiliary_count = current["points"].shape[1], current["auxiliary_points"].shape[1]
        if landmark_filter is None:
            landmark_filter = NoncausalLandmarkFilter(
                model.scheme, model.shape_model.mean, auxiliary_count, config
            )
        first_frame, last_frame = current["frame"][[0, -1]]
        before = (
            current[:0] if previous is None else previous[previous["frame"] >= first_frame - FILTER_MARGIN]
        )
        after = (
            current[:0] if following is None else following[following["frame"] <= last_frame + FILTER_MARGIN]
        )
        window = np.concatenate([before, current, after], dtype=current.dtype)
        start, stop = len(before), len(before) + len(current)
        points, auxiliary_points = window["points"], window["auxiliary_points"]
        for run in iter_runs(window):
            if len(run) > 1 and run[0] < stop and run[-1] >= start:
                intervals = np.sort(np.diff(window["timestamp"][run]))
                raw = np.concatenate([points[run], auxiliary_points[run]], axis=1)
                smoothed = landmark_filter.smooth_track(raw, intervals[len(intervals) // 2])
                points[run], auxiliary_points[run] = smoothed[:, :point_count], smoothed[:, point_count:]
        yield window[start:stop]
