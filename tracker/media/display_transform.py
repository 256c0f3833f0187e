"""The transforms that a player applies to decoded frames and PyAV does not."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import av
import av.filter
import numpy as np
from av.sidedata.sidedata import SideDataContainer

from asm.limits import check_frame_size

type Filters = list[tuple[str, str | None]]

_TRANSPOSE_DIRECTIONS = {
    (True, True): "cclock_flip",
    (True, False): "clock",
    (False, True): "cclock",
    (False, False): "clock_flip",
}


class DisplayTransform[Tag]:
    """Deinterlaces, corrects the pixel aspect ratio, rotates, mirrors, and keeps the first frame's size.

    Each frame is returned once, in order, with its tag. An interlaced frame is returned one call later.
    """

    def __init__(self, pixel_aspect_ratio: av.AVRational | None = None) -> None:
        self._pixel_aspect_ratio = float(pixel_aspect_ratio or 1)
        self._rotation_filters: Filters = []
        self._size: tuple[int, int] | None = None
        self._is_interlaced = False
        self._input_format: tuple[Any, ...] = ()
        self._graph: av.filter.Graph | None = None
        self._tags: deque[Tag] = deque()
        self._frame_count = 0

    def push(self, frame: av.VideoFrame, tag: Tag) -> list[tuple[av.VideoFrame, Tag]]:
        """Add a frame, and return the frames that are ready."""
        ready = []
        self._is_interlaced |= frame.interlaced_frame
        input_format = frame.width, frame.height, frame.format.name, self._is_interlaced
        if input_format != self._input_format:
            if not self._input_format:
                self._rotation_filters = _get_rotation_filters(frame)
            ready = self.flush()
            self._graph = _build_graph(frame, self._get_filters(frame.width, frame.height))
            self._input_format = input_format
        if self._graph is None:
            ready.append((frame, tag))
            return ready
        self._frame_count += 1
        frame.pts = self._frame_count  # filters require increasing values; the tag holds the real time
        self._tags.append(tag)
        self._graph.vpush(frame)
        return ready + self._pull_frames(self._graph)

    def flush(self) -> list[tuple[av.VideoFrame, Tag]]:
        """Return the frames that are still buffered."""
        graph, self._graph = self._graph, None
        if graph is None:
            return []
        graph.vpush(None)
        return self._pull_frames(graph)

    def _pull_frames(self, graph: av.filter.Graph) -> list[tuple[av.VideoFrame, Tag]]:
        return [(frame, self._tags.popleft()) for frame in drain_filter_graph(graph)]

    def _get_filters(self, width: int, height: int) -> Filters:
        display_size = max(1, round(width * self._pixel_aspect_ratio)), height
        check_frame_size(*display_size)
        self._size = output_width, output_height = self._size or display_size
        inner_size = compute_fitted_size(display_size, self._size)
        padding = output_width - inner_size[0] + output_height - inner_size[1]
        if padding <= 2 * max(1, inner_size[1] / height):  # equal aspect ratios, apart from rounding
            inner_size = self._size
        filters: Filters = [("yadif", "mode=send_frame:deint=interlaced")] if self._is_interlaced else []
        if inner_size != (width, height):
            filters.append(("scale", f"{inner_size[0]}:{inner_size[1]}:flags=bilinear"))
        if inner_size != self._size:
            filters += [("format", "yuv444p"), ("pad", f"{output_width}:{output_height}:-1:-1")]
        return filters + self._rotation_filters


def compute_fitted_size(size: tuple[int, int], bounds: tuple[int, int]) -> tuple[int, int]:
    """Return the largest (width, height) within `bounds` that has the aspect ratio of `size`."""
    scale = min(bounds[0] / size[0], bounds[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def drain_filter_graph(graph: av.filter.Graph) -> Iterator[Any]:
    """Yield the frames that a filter graph has ready."""
    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.pull()


def _get_rotation_filters(frame: av.VideoFrame) -> Filters:
    """The display matrix maps (x, y) to (a x + c y, b x + d y)."""
    # `frame.side_data` would create a reference cycle that keeps the pixels alive.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return []
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if (a or d) and (b or c):
        mirror: Filters = [("vflip", None)] if a * d < b * c else []
        return [*mirror, ("rotate", str(math.atan2(b, a)))]
    if b and c:
        return [("transpose", _TRANSPOSE_DIRECTIONS[b > 0, c > 0])]
    flips: Filters = [("hflip", None)] if a < 0 else []
    return [*flips, ("vflip", None), ("copy", None)] if d < 0 else flips  # vflip alone negates the stride


def _build_graph(frame: av.VideoFrame, filters: Filters) -> av.filter.Graph | None:
    if not filters:
        return None
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
        f":pixel_aspect=1/1:colorspace={frame.colorspace}:range={frame.color_range}",
    )
    graph.link_nodes(source, *(graph.add(*step) for step in filters), graph.add("buffersink")).configure()
    return graph
