"""report.html: one offline page, whose data is streamed into it one recording at a time."""

import base64
import hashlib
from importlib import resources
from string import Template
from typing import Any, TextIO

import orjson

from tracker.offline.summary.recording import RecordingSummary
from tracker.offline.summary.timeline import get_category_names

TABLE_STATISTICS = (
    "duration_s",
    "in_view_s",
    "usable_fraction",
    "blink_rate_per_min",
    "smile_active_fraction",
    "head_rotation_deg_per_s",
    "nod_count",
    "gaze_at_camera_fraction",
)


class ReportWriter:
    """Call `write_recording` for each recording, then `finish`."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        assets = resources.files("tracker.offline.summary") / "static"
        page, style, script = (
            assets.joinpath(f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
        )
        script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        header, self._footer = (
            Template(part).substitute(style=style, script=script, script_hash=script_hash)
            for part in page.split("$data")
        )
        file.write(header)
        self._write_line(get_category_names())

    def write_recording(self, recording: RecordingSummary) -> None:
        for person in recording.people:
            values = {name: person.statistics.get(name) for name in TABLE_STATISTICS}
            self._write_line(
                {name: value and round(value, 3) for name, value in values.items()}
                | {"recording": recording.name, "person_id": person.person_id, "warnings": person.warnings}
                | {"start": recording.start, "timelines": person.timelines, "thumbnail": person.thumbnail}
            )

    def finish(self) -> None:
        self._file.write(self._footer)

    def _write_line(self, value: dict[str, Any]) -> None:
        # Without "<", no file name can close the script element.
        self._file.write(orjson.dumps(value).decode().replace("<", "\\u003c") + "\n")
