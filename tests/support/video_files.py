"""Encoding of small test videos that contain a face, and decoding of videos for assertions."""

from fractions import Fraction
from functools import cache

import av
import numpy as np

from tracker import demo_clip
from tracker.sources.factory import open_file
from tracker.sources.reader import FrameReader

SIZE = (320, 240)
SAMPLE_RATE = 44_100
FAST_CODEC_OPTIONS = {
    "libx264": {"preset": "ultrafast", "crf": "14"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "10", "b": "0"},
    "mpeg4": {"b": "4M"},
    "mpeg2video": {"b": "4M"},
}


@cache
def make_images(count=12, size=SIZE):
    return tuple(demo_clip.generate_images(count, size))


def encode_video(
    path,
    images=None,
    times=None,
    *,
    codec="libx264",
    pixel_format="yuv420p",
    options=None,
    container_options=None,
    configure=lambda container, stream: None,
    audio=None,
):
    """`audio` is (codec, start, end, time of a beep) in seconds; its stream comes first."""
    images = make_images() if images is None else images
    times = [index / 30 for index in range(len(images))] if times is None else times
    time_base = Fraction(1, 30) if codec.startswith("mpeg") or path.suffix == ".avi" else Fraction(1, 3000)
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        audio_stream = audio and container.add_stream(audio[0], SAMPLE_RATE, layout="mono")
        stream = container.add_stream(codec, 30, FAST_CODEC_OPTIONS.get(codec, {}) | (options or {}))
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt, stream.codec_context.time_base = pixel_format, time_base
        configure(container, stream)
        packets = []
        for image, time in zip(images, times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "bgr24")
            frame.pts, frame.time_base = round(time / time_base), time_base
            packets += stream.encode(frame)
        packets += stream.encode(None)
        if audio_stream:
            packets += [*audio_stream.encode(_make_beep(*audio[1:])), *audio_stream.encode(None)]
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def _make_beep(start, end, beep_time):
    times = start + np.arange(round((end - start) * SAMPLE_RATE)) / SAMPLE_RATE
    samples = 0.8 * np.sin(2 * np.pi * 880 * times) * ((times >= beep_time) & (times < beep_time + 0.1))
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
    frame.rate, frame.pts, frame.time_base = SAMPLE_RATE, round(start * SAMPLE_RATE), Fraction(1, SAMPLE_RATE)
    return frame


def mux_streams(path, *inputs):
    """Copy the video stream of each (path, disposition name or None) into one file."""
    containers = [av.open(str(input_path)) for input_path, _ in inputs]
    with av.open(str(path), "w") as output:
        for container, (_, disposition) in zip(containers, inputs, strict=True):
            stream = output.add_stream_from_template(container.streams.video[0], opaque=True)
            stream.disposition = av.stream.Disposition[disposition].value if disposition else 0
        for container, stream in zip(containers, output.streams, strict=True):
            with container:
                for packet in filter(lambda packet: packet.size, container.demux(video=0)):
                    packet.stream = stream
                    output.mux(packet)
    return path


def find_beep_time(path):
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            if len(indices := np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.3)):
                return frame.time + indices[0] / frame.rate
    return None


def get_frame_times(path):
    with av.open(str(path)) as container:
        return [frame.time for frame in container.decode(video=0)]


def get_packet_ranges(path):
    """Return the (position, size) of each video packet."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def read_source(source):
    """Return the source's frames and warnings."""
    with FrameReader(source) as reader:
        return list(reader), source.get_warnings()


def decode_all_frames(path, **time_range):
    return read_source(open_file(path, **time_range))
