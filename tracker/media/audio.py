"""Transfer of a file's audio into the rendered video, synchronized with its frames."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path

import av
import av.filter
from av.container import InputContainer, OutputContainer
from av.stream import Discard, Disposition

from tracker.media.container import open_container
from tracker.media.display_transform import drain_filter_graph
from tracker.media.frame import Frame

MIN_LEAD_TIME = 0.25
"""Seconds. Audio that starts less than this before the first frame is trimmed instead of delaying it."""
RESTART_THRESHOLD = 0.1
"""A step back by this many seconds starts a new run of timestamps, as in concatenated recordings."""
PRIMING_DURATION = 0.05
"""Seconds of AAC kept before the start, which the decoder needs and the player skips."""


class AudioRemuxer:
    """Copies AAC, and converts any other codec to AAC, which every player supports."""

    @classmethod
    def open(
        cls, path: Path, origin: float, first_frame: Frame, output: OutputContainer
    ) -> AudioRemuxer | None:
        """Add the main audio stream of `path`, if any, to `output`. `origin` is the time of its frame 1."""
        container = open_container(path)
        streams = [stream for stream in container.streams.audio if stream.cctx and stream.cctx.rate]
        if not streams:
            container.close()
            return None
        stream = max(streams, key=lambda stream: bool(stream.disposition & Disposition.default))
        return cls(container, stream, origin, first_frame, output)

    def __init__(
        self,
        container: InputContainer,
        stream: av.AudioStream,
        origin: float,
        first_frame: Frame,
        output: OutputContainer,
    ) -> None:
        self._container = container
        self._output = output
        for other_stream in container.streams:
            if other_stream is not stream:
                other_stream.discard = Discard.all
        codec = stream.codec_context
        self._time_base = stream.time_base or Fraction(1, codec.rate)
        lead_time = origin - float((stream.start_time or 0) * self._time_base)
        self.lead_time = lead_time if first_frame.number == 1 and lead_time > MIN_LEAD_TIME else 0.0
        """Seconds of audio before the first frame."""
        self._start_time = origin + first_frame.timestamp - self.lead_time
        if codec.name == "aac":
            self._output_stream = output.add_stream_from_template(stream)
            self._packets = self._shift_packets(stream)
        else:
            rate = codec.rate if codec.rate in (44_100, 48_000) else 48_000
            layout = {1: "mono", 6: "5.1"}.get(codec.channels, "stereo")
            self._output_stream = output.add_stream("aac", rate, {"aac_coder": "fast"}, layout=layout)
            self._packets = self._transcode_packets(stream)
        self._pending_packet: av.Packet | None = None

    def write_until(self, time: float = math.inf) -> None:
        """Mux the packets that start before `time` seconds of the output."""
        while (packet := self._pending_packet or next(self._packets, None)) is not None:
            if (packet.pts or 0) * float(packet.time_base) >= time:
                self._pending_packet = packet
                return
            self._pending_packet = None
            packet.stream = self._output_stream
            self._output.mux(packet)

    def close(self) -> None:
        """Close the input file."""
        self._container.close()

    def _shift_packets(self, stream: av.AudioStream) -> Iterator[av.Packet]:
        """Yield the input's packets in the output's time, with strictly increasing timestamps."""
        offset, last_pts, expected_pts = -round(self._start_time / self._time_base), None, 0
        restart_ticks, min_pts = RESTART_THRESHOLD / self._time_base, -PRIMING_DURATION / self._time_base
        with suppress(av.FFmpegError):  # the video source reports corruption
            for packet in self._container.demux(stream):
                if not packet.size:
                    continue
                pts = expected_pts if packet.pts is None else packet.pts + offset
                if last_pts is not None and pts <= last_pts - restart_ticks:
                    offset, pts = offset + expected_pts - pts, expected_pts
                if last_pts is not None and pts <= last_pts:
                    pts = last_pts + 1
                last_pts, expected_pts = pts, pts + (packet.duration or 1)
                if expected_pts > min_pts:
                    packet.pts = packet.dts = pts
                    yield packet

    def _transcode_packets(self, stream: av.AudioStream) -> Iterator[av.Packet]:
        """Yield AAC packets from time 0, with silence wherever the input has no audio."""
        sample_count = 0
        frames = self._decode_frames(stream)
        for _, run in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.rate)):
            first_frame = next(run)
            graph = self._build_graph(first_frame, sample_count)
            for frame in chain([first_frame], run, [None]):
                graph.push(frame)
                for resampled in drain_filter_graph(graph):
                    resampled.pts, sample_count = sample_count, sample_count + resampled.samples
                    yield from self._output_stream.encode(resampled)
        yield from self._output_stream.encode(None)

    def _decode_frames(self, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
        for packet in chain(self._shift_packets(stream), [None]):
            with suppress(av.FFmpegError):
                yield from stream.decode(packet)

    def _build_graph(self, frame: av.AudioFrame, first_sample: int) -> av.filter.Graph:
        graph = av.filter.Graph()
        encoder = self._output_stream.codec_context
        first_pts = first_sample * frame.rate // encoder.rate
        graph.link_nodes(
            graph.add_abuffer(
                sample_rate=frame.rate, format=frame.format, layout=frame.layout, time_base=self._time_base
            ),
            graph.add("aresample", f"{encoder.rate}:async=1:first_pts={first_pts}"),
            graph.add("aformat", f"sample_fmts=fltp:channel_layouts={encoder.layout.name}"),
            graph.add("abuffersink"),
        ).configure()
        return graph
