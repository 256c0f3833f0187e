"""Detection of lost frames in raw Motion JPEG, where zeroed bytes merge several frames into one packet."""

import av

from tracker.media.container import DECODER_OPTIONS

START_OF_SCAN, END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def has_zeroed_scan(packet: bytes, zero_run: bytes) -> bool:
    """Return whether the packet's last scan holds `zero_run`, and more data than its image needs.

    A flat image is also coded as zeros, but it does not decode without the scan's last bytes.
    """
    start, end = packet.rfind(START_OF_SCAN), packet.rfind(END_OF_IMAGE)
    if not 0 <= start < end or packet.find(zero_run, start, end) < 0:
        return False
    decoder = av.VideoCodecContext.create("mjpeg", "r")
    decoder.options = {**DECODER_OPTIONS, "err_detect": "explode"}
    try:
        return bool(decoder.decode(av.Packet(packet[: end - len(zero_run)] + END_OF_IMAGE)))
    except av.FFmpegError:
        return False
