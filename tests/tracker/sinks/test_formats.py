"""CSV, JSON lines and Parquet, from results and from blocks."""

import csv
import io
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asm.errors import InputError
from tracker import schema
from tracker.block import ResultBlock
from tracker.result import Blink, Face, Pose, Result, pack_values
from tracker.sinks import parquet
from tracker.sinks.csv import CsvFormatter, CsvSink
from tracker.sinks.jsonl import JsonLinesSink

CAPABILITIES = schema.Capabilities(3, has_analysis=True, has_pupils=True)


def make_results():
    points = np.array([[1.004, 2.0], [-3.126, 4000.5], [0.0, 6.0]])
    full = Face(
        0,
        0.98765,
        points,
        np.array([0.1, 0.5, 1.0]),
        np.array([[11.0, 12.0], [np.nan, np.nan]]),
        Pose(1.26, -2.0, 500.04, 0.12344, -0.00004, 3.0),
        pack_values({"jawOpen": 0.25, "AU12_r": 2.345, "AU12_c": 1}),
        (Blink("left", 0.5, 0.125),),
        person_id=4,
    )
    bare = Face(7, np.float32(0.5), points[::-1], np.ones(3))
    return [Result(1, 0.0, 64, 48, []), Result(2, 1 / 30, 64, 48, [full, bare])]


def make_geometry(points_3d, mesh):
    return SimpleNamespace(
        compute_points_3d=lambda: points_3d,
        compute_mesh=lambda: mesh,
        select_rows=lambda rows: make_geometry(points_3d[rows], mesh[rows]),
    )


def make_block():
    """Three frames: two faces, none, and one."""
    rng = np.random.default_rng(0)

    def make_array(*shape):
        return rng.normal(0, 100, (4, *shape))

    return ResultBlock(
        np.array([5, 5, 6, 7]),
        np.array([5, 5, 6, 7]) / 30,
        np.full(4, 64),
        np.full(4, 48),
        np.array([0, 1, schema.NO_FACE, 1]),
        np.array([0, 2, 9, 2]),
        rng.random(4),
        *(
            make_array(3, 2),
            make_array(3),
            make_array(2, 2),
            make_array(6),
            make_array(len(schema.VALUE_NAMES)),
        ),
        [(1, Blink("right", 0.1, 0.2)), (1, Blink("left", 0.2, 0.1)), (3, Blink("both", 0.1, 0.3))],
        make_geometry(make_array(3, 3), make_array(478, 3)),
    )


def serialize_results(make_sink, results=None):
    sink = make_sink(file := io.BytesIO())
    for result in results or make_results():
        sink.write(None, result)
    return file.getvalue().decode()


def serialize_to_csv(groups, capabilities=CAPABILITIES, results=None):
    return serialize_results(lambda file: CsvSink(file, schema.select_columns(capabilities, groups)), results)


def test_csv_text():
    assert serialize_to_csv("pose,points,pupils,blinks").split("\n") == [
        "frame,face_id,timestamp,confidence,success,pose_Tx,pose_Ty,pose_Tz,pose_Rx,pose_Ry,pose_Rz,"
        "x_0,x_1,x_2,y_0,y_1,y_2,pupil_right_x,pupil_right_y,pupil_left_x,pupil_left_y,"
        "blink_right_duration,blink_left_duration,person_id",
        "1,,0.000000,,0" + "," * 19,
        "2,0,0.033333,0.988,1,1.3,-2.0,500.0,0.1234,0.0,3.0,1.0,-3.13,0.0,2.0,4000.5,6.0,11.0,12.0,,,0.0,0.125,4",
        "2,7,0.033333,0.500,1,,,,,,,0.0,-3.13,1.0,6.0,4000.5,2.0,,,,,0.0,0.0,0",
        "",
    ]


@given(st.floats(), st.integers(0, 6))
def test_csv_cell_is_the_rounded_number_or_empty(value, decimals):
    header = schema.select_columns(CAPABILITIES, [])
    formatter = CsvFormatter([*header, schema.Column("value", "points", "points", 0, decimals)])
    face = Face(0, 1.0, np.array([[value, 0.0]]), np.ones(1))
    cell = formatter.format_result(Result(1, 0.0, 1, 1, [face])).decode().rstrip("\n").split(",")[-1]
    if abs(value * 10**decimals) < 1e17:
        assert float(cell) == pytest.approx(round(value * 10**decimals) / 10**decimals, rel=1e-15, abs=0)
        assert ("." in cell) == (decimals > 0)
    else:
        assert cell == ""


def test_other_scheme_gives_points_only():
    header = serialize_to_csv("all", schema.Capabilities(3, False, False)).split("\n")[0].split(",")
    assert header[5:] == [
        *(f"{name}_{index}" for name in ("x", "y", "point_confidence") for index in range(3)),
        "person_id",
    ]


def test_named_group_that_the_model_lacks_is_an_error():
    with pytest.raises(InputError, match="points, point_confidence with this model, got 'gaze'"):
        schema.select_columns(schema.Capabilities(3, False, False), "points,gaze")


def test_json_lines_hold_the_same_values_as_the_csv():
    row = pd.read_csv(io.StringIO(serialize_to_csv("all"))).iloc[1].astype(object)
    row[row.isna()] = None
    empty, full = map(json.loads, serialize_results(JsonLinesSink).splitlines())
    assert empty == {"version": 1, "frame": 1, "timestamp": 0, "width": 64, "height": 48, "faces": []}
    assert (
        list(empty) == [field.key for field in schema.RESULT_FIELDS] and full["timestamp"] == row["timestamp"]
    )
    assert full["faces"][0] == {
        "id": 0,
        "person_id": 4,
        "confidence": row["confidence"],
        "box": {"x": -3.13, "y": 2.0, "width": 4.13, "height": 3998.5},
        "points": [[row[f"x_{index}"], row[f"y_{index}"]] for index in range(3)],
        "point_confidence": [row[f"point_confidence_{index}"] for index in range(3)],
        "pupils": [[11.0, 12.0], [None, None]],
        "pose": dict(zip(Pose._fields, row.iloc[5:11], strict=True)),
        "events": [{"type": "blink", "eye": "left", "start": 0.5, "duration": row["blink_left_duration"]}],
    } | {group.key: dict(row[list(group.value_names)]) for group in schema.VALUE_GROUPS if group.is_default}
    assert full["faces"][0]["expression"]["jawOpen"] == 0.25
    assert full["faces"][1]["pose"] is full["faces"][1]["pupils"] is None


def test_json_lines_hold_only_the_selected_groups():
    line = serialize_results(lambda file: JsonLinesSink(file, {"mesh"}), make_block().iter_results()).split()[
        0
    ]
    face = json.loads(line)["faces"][1]
    assert list(face) == [*(field.key for field in schema.FACE_FIELDS), "mesh"]
    np.testing.assert_allclose(face["mesh"], make_block().geometry.compute_mesh()[1], atol=0.005)


@pytest.mark.parametrize("groups", ["all", "default", "gaze", []])
def test_block_gives_the_same_csv_as_its_results(groups):
    CsvSink(file := io.BytesIO(), schema.select_columns(CAPABILITIES, groups)).write_block(make_block())
    assert file.getvalue().decode() == serialize_to_csv(groups, results=make_block().iter_results())
    assert file.getvalue().count(b"\n") == 5


def test_parquet_has_typed_columns_nulls_and_settings_across_row_groups(monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_CELL_COUNT", 1000)
    file, results = io.BytesIO(), [*make_results(), *make_block().iter_results(), *make_results()]
    with parquet.ParquetSink(file, schema.select_columns(CAPABILITIES), {"max_faces": 2}) as sink:
        for result in results:
            sink.write(None, result)
    table = pq.read_table(file)
    assert pq.read_metadata(file).num_row_groups > 1
    assert json.loads(table.schema.metadata[b"asmtrack"]) == {"max_faces": 2}
    types = [str(table[name].type) for name in ("face_id", "AU12_c", "timestamp", "x_0")]
    assert types == ["int32", "int32", "double", "float"] and table["face_id"].to_pylist()[:3] == [None, 0, 7]
    expected = pd.read_csv(io.StringIO(serialize_to_csv(None, results=results)))
    pd.testing.assert_frame_equal(table.to_pandas(), expected, check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("顔 1.jpg", "顔 1.jpg"),
        ('a,"b"\n.jpg', 'a,"b"\n.jpg'),
        ("=1+1.jpg", "'=1+1.jpg"),
        ("\udce9", r"\udce9"),
    ],
)
def test_text_column_stays_text(text, expected):
    sink = CsvSink(file := io.BytesIO(), schema.select_columns(CAPABILITIES, []), text_column="image")
    sink.write_with_text(make_results()[1], text)
    rows = list(csv.reader(io.StringIO(file.getvalue().decode(), newline="")))
    assert [row[:3] for row in rows] == [
        ["image", "frame", "face_id"],
        [expected, "2", "0"],
        [expected, "2", "7"],
    ]
