"""Keyframes with exact frame numbers, found by counting packets instead of decoding them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType

from tracker.media.container import AVI, MP4, has_timestamps, open_container, select_video_stream
from tracker.media.corruption import CorruptionReport, PacketValidator
from tracker.media.timestamps import TimestampNormalizer

# fmt: off
COUNTABLE_CODECS = (
    "h264", "hevc", "vp9", "av1", "mpeg2video", "mpeg4", "mjpeg", "prores", "dnxhd", "ffv1", "huffyuv",
    "utvideo", "png", "rawvideo",
)
"""Codecs with one frame in each packet of progressive video. VP8 has packets that display nothing."""
# fmt: on
MIN_MPEG4_PACKET_SIZE = 12
"""A smaller MPEG-4 packet is a placeholder, for which the decoder returns no frame."""
MAX_REORDER_DISTANCE = 32
"""Packets between a frame's position in decoding order and its position in presentation order."""
MAX_LEADING_PACKETS = 1000
MAX_CANDIDATES = 3


class Keyframe(NamedTuple):
    """A frame at which decoding can start."""

    number: int
    timestamp: float
    ticks: int
    """The presentation time in the stream's time base."""
    position: int
    """The packet's offset in the file."""
    first_frame: av.VideoFrame
    """The file's first frame, which defines the output size and the origin of time."""
    first_ticks: int


class _Packet(NamedTuple):
    ticks: int
    position: int
    size: int
    is_keyframe: bool


def find_keyframes(path: Path, times: Sequence[float], fps: float | None = None) -> list[Keyframe]:
    """Return the last keyframe at or before each media time, in order, without duplicates or frame 1.

    Return none where counting packets may give other frame numbers than decoding would.
    """
    if not (times and path.is_file()):
        return []
    with suppress(av.FFmpegError), open_container(path) as container:
        stream = select_video_stream(container)
        codec = stream.codec_context
        if (
            codec.codec.canonical_name in COUNTABLE_CODECS
            and has_timestamps(container)
            and not (container.format.name == AVI and codec.has_b_frames)
        ):
            return _KeyframeFinder(path, container, stream, fps).find_keyframes(times)
    return []


def seek_to_packet(
    container: InputContainer, stream: av.VideoStream, ticks: int, position: int
) -> Iterator[av.Packet]:
    """Return the packets of all streams from the video packet at file offset `position` on."""
    # Some demuxers seek by decoding time, which precedes presentation time.
    margin = 0 if container.format.name in (MP4, AVI) else round(1 / stream.time_base)
    container.seek(ticks - margin, stream=stream)
    return dropwhile(
        lambda packet: packet.stream_index != stream.index or (packet.pos or 0) < position, container.demux()
    )


class _KeyframeFinder:
    def __init__(
        self, path: Path, container: InputContainer, stream: av.VideoStream, fps: float | None
    ) -> None:
        self._path, self._container, self._stream, self._fps = path, container, stream, fps
        self._is_avi = container.format.name == AVI
        self._time_base = float(stream.time_base)
        stream.codec_context.thread_count = 1

    def find_keyframes(self, times: Sequence[float]) -> list[Keyframe]:
        head = self._decode_head(self._container.demux(self._stream), MAX_LEADING_PACKETS)
        if head is None:
            return []
        first_frame, first_ticks, undecodable_count = head
        packets = self._list_packets(first_ticks, max(times))
        indices = [index for index, packet in enumerate(packets) if packet.is_keyframe]
        estimates = [self._get_time(i - undecodable_count, packets[i].ticks - first_ticks) for i in indices]
        keyframes = {}
        for time in times:
            for index in indices[: bisect_right(estimates, time)][: -MAX_CANDIDATES - 1 : -1]:
                if index <= undecodable_count or not (probe := self._probe_keyframe(packets[index])):
                    continue
                ticks, leading_count = probe
                frame_index = index + leading_count - undecodable_count
                if (timestamp := self._get_time(frame_index, ticks - first_ticks)) <= time:
                    keyframes[frame_index] = Keyframe(
                        frame_index + 1, timestamp, ticks, packets[index].position, first_frame, first_ticks
                    )
                    break
        return [keyframes[frame_index] for frame_index in sorted(keyframes)]

    def _get_time(self, frame_index: int, elapsed_ticks: int) -> float:
        return frame_index / self._fps if self._fps else elapsed_ticks * self._time_base

    def _get_ticks(self, packet: av.Packet) -> int | None:
        return packet.dts if self._is_avi else packet.pts

    def _decode_head(self, packets: Iterable[av.Packet], limit: int) -> tuple[av.VideoFrame, int, int] | None:
        """Return the first frame, its ticks, and the number of packets that are presented before it."""
        frames: list[av.VideoFrame] = []
        packet_ticks = []
        for index, packet in enumerate(packets):
            if index >= limit:
                break
            ticks = self._get_ticks(packet)
            if packet.size and not packet.is_discard:
                if ticks is None:
                    return None
                packet_ticks.append(ticks)
            if not frames:
                packet.pts = ticks
                with suppress(av.InvalidDataError):
                    frames = self._stream.codec_context.decode(packet)
                if frames:
                    limit = index + MAX_REORDER_DISTANCE
        if not frames or (frame := frames[0]).pts is None or frame.interlaced_frame or frame.is_corrupt:
            return None
        return frame, frame.pts, sum(ticks < frame.pts for ticks in packet_ticks)

    def _probe_keyframe(self, expected: _Packet) -> tuple[int, int] | None:
        """Return the keyframe's ticks and its number of leading frames, if decoding can start there."""
        packets = seek_to_packet(self._container, self._stream, expected.ticks, expected.position)
        video_packets = (packet for packet in packets if packet.stream_index == self._stream.index)
        group = list(islice(video_packets, 2 * MAX_REORDER_DISTANCE))
        if not group or group[0].pos != expected.position:
            return None
        self._stream.codec_context.flush_buffers()
        if (head := self._decode_head(group, len(group))) is None:
            return None
        frame, ticks, leading_count = head
        # With periodic intra refresh, a packet that is flagged as a keyframe decodes to a partial image.
        is_complete = ticks == self._get_ticks(group[0]) and frame.pict_type in (
            PictureType.I,
            PictureType.NONE,
        )
        return (ticks, leading_count) if is_complete else None

    def _list_packets(self, first_ticks: int, end_time: float) -> list[_Packet]:
        """Return the displayed packets in decoding order, at least up to `end_time`."""
        entries = self._stream.index_entries
        if self._container.format.name == MP4 and 0 < len(entries) <= self._stream.frames:
            packets = [
                _Packet(entry.timestamp, entry.pos, entry.size, entry.is_keyframe)
                for entry in entries
                if not entry.is_discard
            ]
        else:
            packets = self._scan_packets(first_ticks, end_time)
        is_mpeg4 = self._stream.codec_context.name == "mpeg4"
        min_size = MIN_MPEG4_PACKET_SIZE if is_mpeg4 else 1
        return packets if all(packet.size >= min_size for packet in packets) else []

    def _scan_packets(self, first_ticks: int, end_time: float) -> list[_Packet]:
        """Demux the file. Return no packets if it is corrupt or its timestamps need repair."""
        packets: list[_Packet] = []
        report = CorruptionReport()
        with open_container(self._path) as container:
            stream = select_video_stream(container)
            with closing(
                PacketValidator(self._path, container, stream, report, TimestampNormalizer(1))
            ) as validator:
                for packet in container.demux():
                    if not (packet.size and validator.validate_packet(packet)) or packet.is_discard:
                        continue
                    if (ticks := self._get_ticks(packet)) is None or packet.is_corrupt:
                        return []
                    packets.append(_Packet(ticks, packet.pos or 0, packet.size, packet.is_keyframe))
                    if (
                        self._get_time(len(packets) - 1, ticks - first_ticks) > end_time
                        and packet.is_keyframe
                    ):
                        break
        _, order = np.unique([packet.ticks for packet in packets], return_index=True)
        is_ordered = len(order) == len(packets) and np.all(
            abs(order - np.arange(len(order))) <= MAX_REORDER_DISTANCE
        )
        return packets if is_ordered and report.first_error_time is None else []
