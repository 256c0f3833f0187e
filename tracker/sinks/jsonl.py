"""The JSON lines sink."""

from collections.abc import Container
from typing import Any, BinaryIO

from tracker.schema import DEFAULT_JSON_GROUPS
from tracker.sinks.message import to_json
lazy from tracker.block import ResultBlock
lazy from tracker.result import Result


class JsonLinesSink:
    """Writes one line for each frame. With `flush`, a reader of a pipe gets each line at once."""

    def __init__(
        self, file: BinaryIO, groups: Container[str] = DEFAULT_JSON_GROUPS, flush: bool = False
    ) -> None:
        self._file, self._groups, self._flush = file, groups, flush

    def write(self, frame: Any, result: Result) -> None:
        self._file.write(to_json(result, self._groups) + b"\n")
        if self._flush:
            self._file.flush()

    def write_block(self, block: ResultBlock) -> None:
        for result in block.iter_results():
            self.write(None, result)
