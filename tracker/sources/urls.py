"""Opening of network streams."""

import errno
import io
import ssl
import sys
from collections.abc import Buffer, Mapping

import av
from av.container import InputContainer

from asm.errors import InputError
from asm.urls import redact_url
from tracker.media.container import DECODER_OPTIONS

PROBE_OPTIONS = {"analyzeduration": "500000", "fpsprobesize": "0"}
"""FFmpeg's default analysis would delay the first frame by 5 s. The duration is in microseconds."""
SEGMENT_PROTOCOLS = "http,https,httpproxy,tcp,tls,crypto,data"
"""The protocols that a remote playlist may refer to; in particular, not local files."""


def open_url(url: str, timeout: float) -> InputContainer:
    """Connect to `url`. Raise an InputError that holds no password if that fails."""
    tls_options = {"tls_verify": "1"}
    if sys.platform == "linux" and (ca_file := ssl.get_default_verify_paths().cafile):
        tls_options["ca_file"] = ca_file  # FFmpeg's default is the path on the distribution that built it
    options = DECODER_OPTIONS | PROBE_OPTIONS | {"rtsp_flags": "prefer_tcp"}

    def open_resource(resource_url: str, _flags: int, resource_options: dict[str, str]) -> _RemoteFile:
        return _RemoteFile(resource_url, resource_options | tls_options, timeout)

    try:
        try:
            return av.open(url, "r", options=options | tls_options, timeout=timeout)
        except av.InvalidDataError, av.error.OSError:
            # HLS and DASH do not pass `ca_file` on to their segments, so open each one explicitly.
            if "ca_file" not in tls_options or not url.lower().startswith("http"):
                raise
            return av.open(url, "r", options=options, timeout=timeout, io_open=open_resource)
    except av.FFmpegError as error:
        reason = format_ffmpeg_error(error, timeout)
        if error.errno == errno.EIO:  # FFmpeg reports both causes with this code
            reason += "; check the host name and, with TLS, that the certificate is trusted"
        raise InputError(f"cannot open {redact_url(url)}: {reason}") from None


def format_ffmpeg_error(error: av.FFmpegError, timeout: float) -> str:
    """Return the cause alone, since `str(error)` contains the whole URL."""
    return f"no data for {timeout:g} s" if isinstance(error, av.ExitError) else str(error.strerror)


class _RemoteFile(io.RawIOBase):
    """The bytes at a URL, read through FFmpeg's protocols so that ranges and encryption work."""

    def __init__(self, url: str, options: Mapping[str, str], timeout: float) -> None:
        self._container: InputContainer | None = None
        options = {
            **options,
            "protocol_whitelist": SEGMENT_PROTOCOLS,
            "probesize": "32",
            "raw_packet_size": "32768",
        }
        self._container = av.open(url, "r", "data", options, timeout=timeout)
        self._packets = self._container.demux()
        self._pending = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        if not (size := self._pending.readinto(buffer)):
            self._pending = io.BytesIO(bytes(next(self._packets, b"")))
            size = self._pending.readinto(buffer)
        return size

    def close(self) -> None:
        if self._container is not None:
            self._container.close()
        super().close()
