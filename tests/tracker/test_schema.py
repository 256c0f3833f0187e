"""`python -m tests.tracker.test_schema` regenerates the tables of docs/output.md."""

import json
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from tracker import schema

ROOT = Path(__file__).parents[2]
DOCUMENT = ROOT / "docs/output.md"
FACE_CAPABILITIES = schema.Capabilities(68, has_analysis=True, has_pupils=True)
ADD_COLUMN_PROGRAM = """
import io, json, sys, numpy as np, tracker
from pathlib import Path
from types import ModuleType

source = Path(tracker.__path__[0], "schema.py").read_text()
schema = sys.modules["tracker.schema"] = tracker.schema = ModuleType("tracker.schema")
exec(source.replace('"jaw_drop",', '"jaw_drop", "nose_width",'), vars(schema))

from tracker.result import Face, Result, pack_values
from tracker.sinks import csv, parquet, rows
face = Face(0, 1, np.ones((1, 2)), np.ones(1), values=pack_values({"nose_width": 31.5}))
result = Result(1, 0, 9, 9, [face])
columns = schema.select_columns(schema.Capabilities(1, True, True), "measurements")
formatter, builder = csv.CsvFormatter(columns), rows.RowBuilder(columns)
cells = dict(zip(formatter.header.split(b","), formatter.format_result(result).split(b",")))
arrow_schema = parquet.build_arrow_schema(columns, {})
batch = parquet.build_record_batch(builder, builder.build_result_rows(result), arrow_schema)
objects = face.measurements, face.to_dict("measurements")["measurements"], batch.to_pylist()[0]
print(json.dumps([float(cells[b"nose_width"]), *(values["nose_width"] for values in objects)]))
"""


def format_names(names):
    """Abbreviate each numbered run to its ends."""
    runs = [list(run) for _, run in groupby(names, lambda name: re.sub(r"_\d+$", "_", name))]
    return ", ".join(f"`{run[0]}`" + f" ... `{run[-1]}`" * (len(run) > 1) for run in runs)


def generate_tables():
    columns = schema.select_columns(FACE_CAPABILITIES, "all")
    lines = ["| Group | Default | JSON key | Meaning | Columns | Decimals |", "|---|---|---|---|---|---|"]
    for group in schema.GROUPS:
        members = [column for column in columns if column.group == group.name]
        default = (
            "yes" if group.is_default else "in JSON" if group.name in schema.DEFAULT_JSON_GROUPS else "no"
        )
        decimals = ", ".join(map(str, dict.fromkeys(column.decimals for column in members)))
        names = format_names(column.name for column in members)
        lines.append(
            f"| `{group.name}` | {default} | `{group.key}` | {group.description} | {names} | {decimals} |"
        )
    for title, fields in (("a frame", schema.RESULT_FIELDS), ("every face", schema.FACE_FIELDS)):
        lines += ["", f"| JSON key of {title} | Meaning |", "|---|---|"]
        lines += [f"| `{field.key}` | {field.description} |" for field in fields]
    return "\n".join(lines)


def generate_document():
    pattern = r"(?s)(<!-- generated from tracker/schema.py -->\n).*(\n<!-- end -->)"
    document, count = re.subn(
        pattern, lambda match: match[1] + generate_tables() + "\n" + match[2], DOCUMENT.read_text()
    )
    assert count == 1
    return document


def test_output_reference_is_current():
    assert DOCUMENT.read_text() == generate_document(), __doc__


def test_columns_are_unique_and_start_with_the_released_ones():
    released = (ROOT / "tests/compatibility/version_1/csv_header.txt").read_text().strip().split(",")
    names = [column.name for column in schema.select_columns(FACE_CAPABILITIES, "all")]
    expected = [*released, *(f"point_confidence_{index}" for index in range(68)), "person_id"]
    assert names[: len(expected)] == expected and len(set(names)) == len(names)
    assert len(schema.BLENDSHAPE_NAMES) == 51 and names[-1] == "mesh_z_477"


def test_column_added_to_the_schema_reaches_every_format():
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", ADD_COLUMN_PROGRAM], cwd=ROOT))
        == [31.5] * 4
    )


if __name__ == "__main__":
    DOCUMENT.write_text(generate_document())
