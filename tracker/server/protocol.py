"""The text messages of the WebSocket routes: requests, errors and results."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import orjson

from asm.errors import InputError
from asm.validation import require
from tracker.result import Result
from tracker.schema import DEFAULT_JSON_GROUPS, GROUP_NAMES, Capabilities, select_columns
from tracker.sinks import csv
from tracker.sinks.message import dumps, to_object
lazy from tracker.tracker import Tracker

MAX_REQUEST_BYTES = 4096
OPTIONAL_OUTPUTS = (*(name for name in GROUP_NAMES if name not in DEFAULT_JSON_GROUPS), "csv")


def parse_request(message: str | bytes) -> dict[str, Any]:
    require(
        len(message) <= MAX_REQUEST_BYTES,
        f"a text message must be at most {MAX_REQUEST_BYTES} bytes: send an image as a binary message",
    )
    try:
        request = orjson.loads(message)
    except orjson.JSONDecodeError:
        request = None
    if not isinstance(request, dict):
        raise InputError(f"a text message must be a JSON object, got {message[:40]!r}")
    return request


def parse_include(names: object) -> frozenset[str]:
    if not (isinstance(names, list) and all(name in OPTIONAL_OUTPUTS for name in names)):
        raise InputError(f"include must be a list from {', '.join(OPTIONAL_OUTPUTS)}, got {names!r:.60}")
    return frozenset(names)


def encode_error(error: InputError, request: Mapping[str, Any], **extra_keys: int) -> bytes:
    """Return the error message, with the `request_id` of `request` if it has a valid one."""
    if isinstance(request_id := request.get("request_id"), int | str):
        return dumps({"type": "error", "error": str(error), "request_id": request_id})
    return dumps({"type": "error", "error": str(error), **extra_keys})


class NeutralRequest(NamedTuple):
    face_id: int | None
    request_id: int | str | None

    @classmethod
    def from_request(cls, request: Mapping[str, Any]) -> Self:
        face_id, request_id = request.get("face_id"), request.get("request_id")
        require(face_id is None or type(face_id) is int, f"face_id must be an integer, got {face_id!r:.40}")
        require(
            isinstance(request_id, int | str | None),
            f"request_id must be an integer or a string, got {request_id!r:.40}",
        )
        return cls(face_id, request_id)

    def apply_to(self, tracker: Tracker) -> bytes | None:
        """Set the neutral face, and return the reply. A client that sends no `request_id` expects none."""
        face_ids = tracker.set_neutral(self.face_id)
        if self.request_id is None:
            return None
        return dumps({"type": "neutral_set", "request_id": self.request_id, "face_ids": face_ids})


class ResultEncoder:
    """Encodes the results of trackers that share a model. This is thread-safe."""

    def __init__(self, tracker: Tracker, columns: Iterable[str] | None = None) -> None:
        self._csv_formatter = csv.CsvFormatter(select_columns(Capabilities.from_tracker(tracker), columns))
        self.csv_header = self._csv_formatter.header.decode()
        csv.warm_up()  # compiling later would stall every connection

    def encode(self, result: Result, include: frozenset[str], **extra_keys: int) -> bytes:
        content = to_object(result, DEFAULT_JSON_GROUPS | include) | extra_keys
        if "csv" in include:
            content["csv"] = self._csv_formatter.format_result(result).decode()
        return dumps(content)
