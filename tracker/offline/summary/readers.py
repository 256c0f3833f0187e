"""Reading of a result in any of its formats, as the same columns."""

import codecs
import math
from array import array
from pathlib import Path
from typing import Any

import numpy as np
import orjson
lazy import pyarrow
lazy from pyarrow.parquet import ParquetFile

from asm.errors import InputError
from tracker import schema
from tracker.offline.summary.columns import INPUT_COLUMNS, POINT_INDICES, Rows
from tracker.offline.summary.csv_reader import NotAResultError, check_column_names, read_csv
from tracker.result import Blink, Pose, get_blink_durations
lazy from tracker.sinks.parquet import require_pyarrow

MAX_MAGNITUDE = 1e15
"""No result holds a larger value, and the statistics of smaller ones cannot overflow."""


def read_result(path: Path) -> Rows:
    """Return the input columns that the file has. An unknown suffix is read as CSV."""
    rows = READERS.get(path.suffix.lower(), read_csv)(path)
    has_timestamp = ~np.isnan(rows["timestamp"])
    if not has_timestamp.all():
        if np.isfinite([values[~has_timestamp] for values in rows.columns.values()]).any():
            raise InputError("every row must have a timestamp, but some that hold values have none")
        rows = Rows(rows.select_rows(has_timestamp).columns, rows.warnings)
    if not len(rows):
        raise InputError("the result has no rows")
    for name, values in rows.columns.items():
        if len(invalid := values[np.abs(values) > MAX_MAGNITUDE]):
            raise InputError(f"{name} must be below {MAX_MAGNITUDE:g} in magnitude, got {invalid[0]:g}")
    return rows


def _read_parquet(path: Path) -> Rows:
    require_pyarrow()
    try:
        with path.open("rb") as file, ParquetFile(file) as parquet:
            check_column_names(all_names := parquet.schema_arrow.names)
            table = parquet.read([name for name in INPUT_COLUMNS if name in all_names], use_threads=False)
        return Rows({name: table[name].cast("float64").to_numpy() for name in table.column_names})
    except pyarrow.ArrowException as error:
        raise InputError(f"not a complete Parquet file of numbers: {error}") from None


def _read_json_lines(path: Path) -> Rows:
    values, warnings = array("d"), []
    present_names = {"timestamp"}
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            if not (content := line.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            try:
                result = orjson.loads(content)
                for face in result["faces"] or [None]:
                    row = _flatten_face(face) if face else {"success": 0}
                    row |= {"timestamp": result["timestamp"], "frame": result.get("frame")}
                    present_names.update(row)
                    values.extend(
                        [math.nan if cell is None else cell for cell in map(row.get, INPUT_COLUMNS)]
                    )
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
                if isinstance(error, orjson.JSONDecodeError) and values and not line.endswith(b"\n"):
                    warnings.append(f"the file ends within line {line_number}, which is ignored")
                    break
                error_type = InputError if values else NotAResultError
                cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
                raise error_type(f"line {line_number}: expected one frame's JSON object: {cause}") from None
    table = np.frombuffer(values).reshape(-1, len(INPUT_COLUMNS))
    columns = {
        name: table[:, index].copy() for index, name in enumerate(INPUT_COLUMNS) if name in present_names
    }
    return Rows(columns, warnings)


def _flatten_face(face: dict[str, Any]) -> dict[str, Any]:
    """Return a JSON face's values under their CSV column names."""
    row = {"success": 1, "face_id": face["id"], "confidence": face.get("confidence")}
    if "person_id" in face:
        row["person_id"] = face["person_id"]
    for group in schema.VALUE_GROUPS:
        row |= face.get(group.key, {})
    if pose := face.get("pose"):
        row.update(zip(schema.POSE_NAMES, map(pose.get, Pose._fields), strict=True))
    if len(points := face.get("points", ())) > max(POINT_INDICES):
        for index in POINT_INDICES:
            row[f"x_{index}"], row[f"y_{index}"] = points[index]
    if "events" in face and face.get("expression") != {}:  # a model without analysis gives an empty one
        events = [event for event in face["events"] if event["type"] == "blink"]
        blinks = [Blink(event["eye"], event["start"], event["duration"]) for event in events]
        row.update(zip(schema.BLINK_NAMES, get_blink_durations(blinks), strict=True))
    return row


READERS = {".csv": read_csv, ".jsonl": _read_json_lines, ".parquet": _read_parquet}
