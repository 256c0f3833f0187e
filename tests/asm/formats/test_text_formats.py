"""Label, scheme, box and configuration files in ordinary variants, and with invalid content."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from asm.datasets.given_boxes import GivenBoxes
from asm.errors import InputError
from asm.face68 import FACE68
from asm.formats.coco import read_coco
from asm.formats.dasm_config import read_dasm_config
from asm.formats.imglab import read_imglab
from asm.formats.pts import read_pts, write_pts
from asm.formats.scheme_file import read_scheme
from asm.formats.tps import read_tps
from asm.geometry import Box
from asm.scheme import Part, Scheme

PTS = "version: 1\nn_points: 3\n{\n1 2\n3.5 4\n-5 6e1\n}\n"
PARTS = (
    'part "L.Eye brow" {\n indices (0,1,2)\n form closed_boundary\n jagged\n point_density 1\n}\n|\n'
    'part "tip" {\n indices (3)\n form open_boundary\n smooth\n}\n'
)
TOML = """name = "kite"
mirror_pairs = [[0, 2]]
outer_corners = [0, 2]
eye_centres = [[0, 1], [2, 3]]
[[parts]]
name = "rim 9"
indices = [0, 1, 2]
closed = true
[[details]]
name = "tip"
indices = [3]
"""
XML = """<?xml version='1.0' encoding='ISO-8859-1'?>
<dataset><images>
<image file='in\\a.png'>
<box top='1' left='1' width='9' height='9'>
<part name='2' x='5' y='6'/><part name='10' x='3' y='4'/><part name='1' x='1' y='2'/>
</box>
<box top='1' left='1' width='9' height='9' ignore='1'/>
</image></images></dataset>
"""
BOXES = "image,x,y,width,height\na b.png,1,2,30,40\n"
INI = """# a sample
[DASM_Config]
train = true
input-dir = data\\faces
model-dir = out
parts-path = my.parts
detector-vj = frontal.xml
profLength1d = 7
profLength2d = 13
num1DLevels = 2
num2DLevels = 1
stdWidth = 320
stdHeight = 400
"""
TPS = "LM=2\n1.5 2\n3 4\nCURVES=1\nPOINTS=1\n5 6\nIMAGE=a b.jpg\nID=0\nSCALE=0.01\n"
COCO = """{"images": [{"id": 7, "file_name": "a.jpg"}],
"annotations": [{"image_id": 7, "category_id": 1, "keypoints": [1, 2, 2, 3.5, 4, 1]}]}
"""


def describe_annotations(annotations):
    return [(annotation.image, annotation.points.tolist()) for annotation in annotations]


READERS = {
    "a.PTS": (PTS, lambda path: read_pts(path).tolist()),
    "a.parts": (PARTS, lambda path: read_scheme(path, 4)),
    "a.TOML": (TOML, lambda path: read_scheme(path, 4)),
    "a.xml": (XML, lambda path: describe_annotations(read_imglab(path))),
    "a.tps": (TPS, lambda path: describe_annotations(read_tps(path))),
    "a.json": (COCO, lambda path: describe_annotations(read_coco(path))),
    "a.csv": (BOXES, lambda path: GivenBoxes.read(path).boxes),
    "a.ini": (INI, read_dasm_config),
}
TEXT_VARIANTS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: text.replace("\n", " \t\n\n"),
    "indented": lambda text: text.replace("\n", "\n\t"),
    "no last newline": str.rstrip,
}


@pytest.fixture(scope="module")
def parse_text(tmp_path_factory):
    directory = tmp_path_factory.mktemp("formats")

    def parse_text(name, text):
        (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return READERS[name][1](directory / name)

    return parse_text


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_line_endings_and_white_space_change_nothing(parse_text, name, variant):
    text = READERS[name][0]
    assert parse_text(name, TEXT_VARIANTS[variant](text)) == parse_text(name, text)


@pytest.mark.parametrize(
    "text",
    [PTS, "1\t2\n3.5\t4\n-5\t60", "N_POINTS=3\n{1, 2\n3.5;4 # chin\n-5 +60.}", "1,0 2,0\n3,5\t4\n-5;60,00"],
)
def test_pts_files_are_one_based(parse_text, text):
    assert parse_text("a.PTS", text) == [[0, 1], [2.5, 3], [-6, 59]]


@settings(max_examples=25)
@given(arrays(float, (5, 2), elements=st.floats(-1e4, 1e4)), st.sampled_from([0, 1]))
def test_pts_round_trip(tmp_path_factory, points, origin):
    path = tmp_path_factory.getbasetemp() / "round.pts"
    write_pts(path, points, origin)
    np.testing.assert_allclose(read_pts(path, origin), points, atol=6e-4)
    np.testing.assert_allclose(np.loadtxt(path, skiprows=3, comments="}"), points + origin, atol=6e-4)


def test_scheme_files_give_their_parts(parse_text):
    assert parse_text("a.parts", PARTS).parts == (Part("L.Eye brow", (0, 1, 2), True), Part("tip", (3,)))
    assert parse_text("a.parts", PARTS.replace("{", "").replace("}", "").replace(",", " ")) == parse_text(
        "a.parts", PARTS
    )
    rim, tip = Part("rim 9", (0, 1, 2), True), Part("tip", (3,))
    assert parse_text("a.TOML", TOML) == Scheme(
        4, "kite", (rim,), ((0, 2),), (0, 2), ((0, 1), (2, 3)), (tip,)
    )


def test_face_scheme_covers_every_point_and_mirrors_parts():
    assert sorted(index for part in FACE68.parts for index in part.indices) == list(range(68))
    order, parts = FACE68.get_mirror_order(), [set(part.indices) for part in FACE68.parts]
    assert all(set(order[list(part)]) in parts for part in parts)
    assert np.flatnonzero(order == np.arange(68)).tolist() == [8, 27, 28, 29, 30, 33, 51, 57, 62, 66]
    assert [(part.indices[0], part.indices[-1]) for part in FACE68.details] == [(36, 41), (42, 47), (48, 67)]


def test_imglab_orders_parts_numerically_and_skips_ignored_boxes(parse_text):
    [(image, points)] = parse_text("a.xml", XML)
    assert image.parts[-2:] == ("in", "a.png") and points == [[1, 2], [5, 6], [3, 4]]


@pytest.mark.parametrize(
    "text",
    [
        BOXES,
        '"a b.png" 1 2 30 40',
        "Wings 2026,,,,,\n,,,,,\nimage,x,y,width,height,notes\na b.png,1,2,30,40,",
        "sep=;\na b.png;1,0;2;30;40;1",
        "filename\twidth\theight\tclass\txmin\tymin\txmax\tymax\na b.png\t640\t480\tface\t1\t2\t31\t42",
    ],
)
def test_box_files_give_their_boxes(parse_text, text):
    assert parse_text("a.csv", text) == {Path("a b.png"): [Box(1, 2, 30, 40)]}


def test_dasm_keys_give_their_settings(parse_text):
    config = parse_text("a.ini", INI)
    assert (config.train, config.input_dir, config.model_path) == (
        True,
        Path("data/faces"),
        Path("out/model.asm"),
    )
    assert (config.parts_path, config.cascade) == (Path("my.parts"), Path("frontal.xml"))
    assert list(config.settings.items()) == [
        *(("length_1d", 7), ("length_2d", 13), ("levels_1d", 2), ("levels_2d", 1)),
        *(("standard_width", 320), ("standard_height", 400)),
    ]
    search = 'SEARCH=True\ninput-dir="in #1"\nmodel-path=m.bin # old\nsearchparam=1\neigPercent=85\nstacked=2'
    config = parse_text("a.ini", search)
    assert (config.train, config.input_dir, config.model_path) == (False, Path("in #1"), Path("m.bin"))
    assert (config.out_dir, config.only_1d, config.variance, config.stacked) == (Path(), True, 0.85, True)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("a.PTS", "3.5 4", "3.5 nan", "line 5: expected a number for y"),
        ("a.PTS", "3.5 4", "3,5,4,25", "line 5: expected the 2 numbers"),
        ("a.PTS", "3.5 4", "3 1e99", "line 5: y must be within 1,000,000"),
        ("a.PTS", "3.5 4\n", "", "line 2: n_points is 3, but 2 points follow"),
        ("a.PTS", "e1\n}\n", "", "truncated"),
        ("a.PTS", "1 2\n", "1 2\n" * 2001, "limit of 2,000 points"),
        ("a.parts", "(3)", "(4)", "line 9: a point index must be from 0 to 3, got 4"),
        ("a.parts", "(3)", "(3.5)", "line 9: expected a point index"),
        ("a.parts", "(3)", "()", "line 8: part 'tip' has no indices"),
        ("a.parts", "open_boundary", "wavy", "line 10: form must be"),
        ("a.TOML", "[3]", "[\n  7]", "line 12: a point index must be from 0 to 3, got 7"),
        ("a.TOML", "closed", "shut", r"unknown key 'parts\[0\].shut'"),
        ("a.TOML", "true", "1", r"parts\[0\].closed must be true or false"),
        ("a.TOML", 'name = "kite"', "point_count = 5", "the labels have 4 points"),
        ("a.xml", "x='5'", "x='five'", "line 5: expected a number for x"),
        ("a.xml", "name='10'", "name='2'", "line 5: duplicate part"),
        ("a.xml", "<dataset>", "<!DOCTYPE d [<!ENTITY a 'b'>]><dataset>", "entities"),
        ("a.tps", "3 4\n", "", "line 1: expected 3 points, got 2"),
        ("a.tps", "3 4\n", "3 4\n7 8\n", "line 4: expected 2 points, got more"),
        ("a.tps", "LM=", "LM3=", "line 1: expected 2-D landmarks"),
        ("a.tps", "LM=2", "LM=2001", "limit of 2,000 points"),
        ("a.tps", "IMAGE", "COMMENT", "line 1: the record has no IMAGE="),
        ("a.tps", "ID", "CHAIN", "line 8: unsupported keyword 'CHAIN'"),
        ("a.json", ", 1]", "]", r"annotations\[0\]: keypoints must be x, y, visibility triples"),
        ("a.json", '"image_id": 7', '"image_id": 8', "images has no id 8"),
        ("a.json", "file_name", "file", r"images\[0\] must have COCO's key 'file_name'"),
        ("a.json", "1]}", '1]}, {"image_id": 7, "category_id": 2, "keypoints": [1, 2, 2]}', "got 1, 2"),
        ("a.json", "keypoints", "bbox", "expected annotations with labelled keypoints"),
        ("a.TOML", TOML, "", "empty"),
        ("a.csv", "a b.png", "", "line 2: expected an image path"),
        ("a.csv", "30", "0", "line 2: width and height must"),
        ("a.csv", ",40", "", "line 2: expected image, x, y, width, height"),
        ("a.csv", "width", "breadth", "line 1: the header must name image"),
        ("a.ini", "stdWidth", "stdWith", "unknown key 'stdwith'; did you mean stdWidth"),
        ("a.ini", "= 7", "= 8", "profLength1d must be an odd integer from 3 to"),
        ("a.ini", "stdWidth = 320", "eigPercent = 101", "eigPercent must be an integer from 1 to 100"),
        ("a.ini", "stdWidth = 320", "search = true", "exactly one"),
        ("a.ini", "stdWidth = 320", "train = true", "line 12: train is set twice"),
        ("a.ini", "stdWidth = 320", "stdWidth 320", "line 12: expected key = value"),
        ("a.ini", "detector-vj", "detector-pp", "detector-pp names an unsupported detector"),
        ("a.ini", "input-dir", "#", "input-dir is missing"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_content_is_named(parse_text, name, old, new, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        parse_text(name, READERS[name][0].replace(old, new))


def test_utf16_is_named(parse_text):
    with pytest.raises(InputError, match="save it as UTF-8"):
        parse_text("a.PTS", PTS.encode("utf-16"))


FRAGMENTS = st.sampled_from(
    [*"{}[]()\"'#,;=:.-\n\t\0\\<>&~%", "9" * 5000, "1e999", "nan", "²", "٣", "\x1b[2J", "[[", ""]
)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), FRAGMENTS | st.text(max_size=3)), min_size=1, max_size=4
)


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=100)
@given(EDITS)
def test_mutated_file_is_read_or_rejected(parse_text, name, edits):
    text = READERS[name][0]
    for fraction, length, fragment in edits:
        index = int(fraction * len(text))
        text = text[:index] + fragment + text[index + length :]
    try:
        actual = parse_text(name, text)
    except InputError as error:
        assert f"{name}: " in str(error) and len(str(error)) < 500 and "\n" not in str(error)
    else:
        assert actual and repr(parse_text(name, f"\ufeff{text}\n")) == repr(actual)


NAMES = st.text("abc XYZ019_-.é", min_size=1, max_size=8).map(lambda name: f"n{name}n")
INDICES = st.lists(st.integers(0, 3), min_size=1, max_size=6).map(tuple)
PART_LISTS = st.lists(st.builds(Part, NAMES, INDICES, st.booleans()), min_size=1, max_size=4)
COORDINATES = st.floats(0.01, 1e5)


@settings(max_examples=30)
@given(PART_LISTS)
def test_generated_parts_are_read_back(parse_text, parts):
    forms = ("open_boundary", "closed_boundary")
    text = "".join(
        f'part "{part.name}" {{ indices {part.indices} form {forms[part.closed]} }}\n' for part in parts
    )
    assert parse_text("a.parts", text).parts == tuple(parts)
    text = "".join(
        f'[[parts]]\nname = "{part.name}"\nindices = {list(part.indices)}\n'
        f"closed = {str(part.closed).lower()}\n"
        for part in parts
    )
    assert parse_text("a.TOML", text).parts == tuple(parts)


@settings(max_examples=30)
@given(NAMES, arrays(float, (12, 2), elements=COORDINATES), st.permutations(range(12)))
def test_generated_labels_are_read_back(parse_text, name, points, order):
    rows = points.tolist()
    parts = "".join(f"<part name='{index}' x='{rows[index][0]}' y='{rows[index][1]}'/>" for index in order)
    annotation = {"image_id": 1, "keypoints": [value for row in rows for value in (*row, 2)]}
    texts = {
        "a.xml": f"<dataset><image file='{name}'><box>{parts}</box></image></dataset>",
        "a.tps": "lm=12\n" + "".join(f"{x} {y}\n" for x, y in rows) + f"image={name}",
        "a.json": json.dumps({"images": [{"id": 1, "file_name": name}], "annotations": [annotation]}),
    }
    for file_name, text in texts.items():
        [(image, actual)] = parse_text(file_name, text)
        assert (image.name, actual) == (name, rows)


@settings(max_examples=30)
@given(NAMES, st.tuples(*[st.floats(2, 1e5)] * 4), st.sampled_from(",;\t"), st.permutations(range(5)))
def test_generated_boxes_are_read_back(parse_text, name, box, delimiter, order):
    rows = ("image", "x", "y", "width", "height"), (name, *box)
    text = "\n".join(delimiter.join(str(row[index]) for index in order) for row in rows)
    assert parse_text("a.csv", text) == {Path(name): [Box(*box)]}


@settings(max_examples=30)
@given(NAMES, st.integers(1, 100), st.sampled_from([str.upper, str.lower]), st.sampled_from(["=", " = "]))
def test_generated_dasm_config_is_read_back(parse_text, name, percent, set_case, separator):
    values = {"search": "true", "input-dir": name, "model-path": "m.asm", "eigPercent": percent}
    config = parse_text(
        "a.ini", "\n".join(f"{set_case(key)}{separator}{value}" for key, value in values.items())
    )
    assert (config.input_dir, config.variance) == (Path(name), percent / 100)


def test_coco_from_a_data_frame_has_float_ids_and_null_points(parse_text):
    text = COCO.replace('"id": 7', '"id": 7.0').replace("[1, 2, 2,", '[null, null, 2, "1", "2", "2",')
    np.testing.assert_equal(parse_text("a.json", text)[0][1], [[np.nan, np.nan], [1, 2], [3.5, 4]])


def test_coco_numbers_may_be_text(tmp_path):
    annotation = {"image_id": "1", "iscrowd": "0", "keypoints": ["3", "4.5", "2"]}
    document = {"images": [{"id": "1", "file_name": "a.png"}], "annotations": [annotation]}
    (path := tmp_path / "labels.json").write_text(json.dumps(document))
    assert read_coco(path)[0].points.tolist() == [[3, 4.5]]
