"""The records in `OUT/.asmtrack/`: which input owns each output name, and which jobs are finished."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from asm.errors import InputError
from asm.files import MAX_TEXT_BYTES, read_bytes, resolve_input_path, write_atomically
from asm.provenance import METADATA_DIRECTORY
from tracker.batch.discovery import InputPath
from tracker.batch.job import JobResult
lazy from asm.formats.images import list_files

_RESULT_FIELDS = {item.metadata.get("key", item.name): item.name for item in fields(JobResult)}


@dataclass(frozen=True)
class JobRecord:
    """The record of one output name. With no `result` it only reserves the name."""

    source: Path
    source_fingerprint: str | None
    settings: dict[str, Any] = field(default_factory=dict)
    output_fingerprints: list[str | None] = field(default_factory=list)
    result: JobResult | None = None

    def encode(self) -> bytes:
        result = self.result and {key: getattr(self.result, name) for key, name in _RESULT_FIELDS.items()}
        content = {
            "source": str(self.source),
            "stamp": self.source_fingerprint,
            "settings": self.settings,
            "outputs": self.output_fingerprints,
            "outcome": result,
        }
        return json.dumps(content, indent=1).encode()


def read_record(path: Path) -> JobRecord | None:
    """Return None for a corrupt record. One whose outcome alone is invalid still reserves its name."""
    with suppress(OSError, ValueError, RecursionError):
        match json.loads(read_bytes(path, MAX_TEXT_BYTES)):
            case {
                "source": str(source),
                "stamp": str() | None as fingerprint,
                "settings": dict(settings),
                "outputs": list(outputs),
                "outcome": outcome,
            }:
                return JobRecord(Path(source), fingerprint, settings, outputs, _decode_result(outcome))
    return None


def _decode_result(outcome: Any) -> JobResult | None:
    match outcome:
        case {
            "state": "done" | "damaged",
            "frames": int(),
            "frames_with_face": int(),
            "detector_runs": int(),
            "dropped": int(),
            "seconds": int() | float(),
            "notes": list(),
        }:
            return JobResult(**{name: outcome[key] for key, name in _RESULT_FIELDS.items()})
    return None


def compute_fingerprint(path: Path) -> str | None:
    """Hash the name, size and modification time of a file, or of a directory's images. None if unreadable."""
    with suppress(OSError, ValueError):
        files = list_files(path) if path.is_dir() else [path]
        attributes = [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
        return hashlib.sha256(ascii(attributes).encode()).hexdigest()[:32]
    return None


def read_job_warnings(output: Path) -> list[str]:
    """Return the warnings of the batch job that wrote the file `output`, if it is unchanged since."""
    for directory in output.parents:
        name = output.relative_to(directory).with_suffix("")
        record = read_record(directory / METADATA_DIRECTORY / f"{name}.json")
        if record and record.result and compute_fingerprint(output) in record.output_fingerprints:
            return list(map(str, record.result.warnings))
    return []


class JobManifest:
    """The records of one output directory, one file for each name, so that concurrent runs need no lock."""

    def __init__(self, output_directory: Path) -> None:
        self._directory = output_directory / METADATA_DIRECTORY
        self.records: dict[str, JobRecord] = {}
        self.corrupt_names: set[str] = set()
        for path in self._directory.rglob("*.json"):
            self._load_record(path.relative_to(self._directory).as_posix().removesuffix(".json"))

    def get_name_assignments(self, inputs: Sequence[InputPath]) -> dict[str, Path]:
        """Return the input that owns each name. An input that was only moved keeps its name."""
        assignments = {name: record.source for name, record in self.records.items()}
        orphaned_names = {
            record.source_fingerprint: name
            for name, record in self.records.items()
            if record.source_fingerprint and not record.source.exists()
        }
        owners = set(assignments.values())
        for item in inputs if orphaned_names else ():
            path = resolve_input_path(item.path)
            if path not in owners and (name := orphaned_names.pop(compute_fingerprint(path) or "", None)):
                assignments[name] = path
        return assignments

    def reserve_name(self, name: str, record: JobRecord) -> bool:
        """Create the name's record. If a concurrent run did so first, load that one and return False."""
        if name in self.records or name in self.corrupt_names:
            return True
        path = self._get_record_path(name)
        with suppress(OSError):  # the job reports why the directory cannot be written
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with path.open("xb") as file:
                    file.write(record.encode())
            except FileExistsError:
                self._load_record(name)
                return False
            self.records[name] = record
        return True

    def save_record(self, name: str, record: JobRecord) -> None:
        """Replace the name's record. If that fails, a rerun only repeats the job."""
        with suppress(OSError, InputError), write_atomically(self._get_record_path(name)) as temporary:
            temporary.write_bytes(record.encode())

    def _load_record(self, name: str) -> None:
        if record := read_record(self._get_record_path(name)):
            self.records[name] = record
        else:
            self.corrupt_names.add(name)

    def _get_record_path(self, name: str) -> Path:
        return self._directory / f"{name}.json"
