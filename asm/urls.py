"""Recognition of URLs, and their redaction for messages."""

import os
import re

REDACTED = "<redacted address>"

_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]+://)", re.IGNORECASE)
_MALFORMED_SCHEME = re.compile(r"\W*(?:rt[sm]?ps?|https?|srt|udp|tcp|s?ftp)[:;/\\]", re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?", re.IGNORECASE)
_DRIVE = re.compile(r"^(?:\\\\\?\\)?[a-z]:[/\\]", re.IGNORECASE)
_CREDENTIALS = re.compile(r":.*@|[?&;].*=|(?:pass|pwd|token|key|secret|auth)\w*=", re.IGNORECASE | re.DOTALL)


def is_url(text: str) -> bool:
    """Return whether `text` starts with `scheme://`, apart from leading white space."""
    return bool(_SCHEME.match(text))


def redact_url(source: str | int | os.PathLike[str]) -> str:
    """Return a name for `source` that is safe to print. An ordinary path is returned unchanged.

    A URL is reduced to its scheme, host and port, because paths and queries carry passwords too.
    Text that looks like a malformed URL, and names no existing file, is replaced entirely.
    """
    text = os.fspath(source) if isinstance(source, os.PathLike) else str(source)
    if scheme := _SCHEME.match(text):
        authority, *remainder = re.split(r"[/?#]", text[scheme.end() :], maxsplit=1)
        host = authority.rpartition("@")[2].strip()
        # With a slash in the password or a missing "@", the password would be parsed as the host.
        is_ambiguous = "@" in "".join(remainder) or not _HOST_AND_PORT.fullmatch(host)
        return scheme[1] + ("..." if is_ambiguous else host)
    is_suspect = _MALFORMED_SCHEME.match(text) or _CREDENTIALS.search(_DRIVE.sub("", text))
    return REDACTED if is_suspect and not os.path.lexists(text) else text
