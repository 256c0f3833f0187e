import shutil

import numpy as np
import pytest

import asm
from asm.datasets.loading import DatasetError
from asm.errors import InputError
from asm.face68 import FACE68
from tests.support.synthetic_shapes import make_kite_sample, write_kites


def test_directory_loads_in_natural_order_with_any_suffix_case(tmp_path):
    write_kites(tmp_path, 3, first=9)
    (tmp_path / "10.pts").rename(tmp_path / "10.PTS")
    (tmp_path / "11.png").rename(tmp_path / "11.PNG")
    (tmp_path / "._9.pts").write_bytes(b"\0\5\26\7")
    for seed, sample in enumerate(asm.load_dataset(tmp_path), 9):
        assert np.array_equal(sample.image, make_kite_sample(seed)[0])
        np.testing.assert_allclose(sample.points, make_kite_sample(seed)[1], atol=1e-3)
    assert seed == 11
    np.testing.assert_allclose(
        asm.load_dataset(tmp_path, origin=0).stack_shapes()[0], make_kite_sample(9)[1] + 1, atol=1e-3
    )


def test_every_problem_is_reported_with_its_file(tmp_path):
    write_kites(tmp_path, 12)
    asm.write_pts(tmp_path / "0.pts", make_kite_sample(0)[1][:5])
    (tmp_path / "1.png").unlink()
    (tmp_path / "2.pts").write_text("1 2\nx y\n")
    (tmp_path / "3.png").write_text("not an image")
    asm.write_pts(tmp_path / "4.pts", make_kite_sample(4)[1] / 128)
    asm.write_pts(tmp_path / "5.pts", make_kite_sample(5)[1] + 500)
    shutil.copy(tmp_path / "6.png", tmp_path / "6.jpg")
    with pytest.raises(DatasetError, match="and 6 more") as raised:
        asm.load_dataset(tmp_path)
    expected = [
        "0.pts: expected 6 points, got 5",
        "1.pts: no image",
        "2.pts: line 2: expected a number for x",
        "3.png: not a JPEG",
        "4.pts: coordinates must be in pixels",
        "5.pts: the points lie outside the 128x128 image",
        "6.pts: it could label 6.jpg or 6.png",
    ]
    assert [text for text in expected if not any(text in problem for problem in raised.value.problems)] == []


def test_imglab_is_zero_based_and_problems_have_line_numbers(tmp_path):
    write_kites(tmp_path / "in", 1, labels=False)
    box = "<box><part name='a' x='10' y='20'/><part name='b' x='50' y='60'/></box>\n"
    (tmp_path / "set.XML").write_text(f"<dataset><image file='in/0.png'>\n{box * 2}</image></dataset>")
    assert asm.load_dataset(tmp_path / "set.XML").stack_shapes().tolist() == [[[10, 20], [50, 60]]] * 2
    (tmp_path / "set.XML").write_text(f"<d><image file='absent.png'>\n{box}</image></d>")
    with pytest.raises(DatasetError, match=r"set\.XML: line 2: .*absent\.png"):
        asm.load_dataset(tmp_path / "set.XML")
    misspelled = box.replace("'b'", "'c'")
    (tmp_path / "set.XML").write_text(f"<d><image file='in/0.png'>\n{box * 10}{misspelled}</image></d>")
    with pytest.raises(InputError, match="line 12: no other box has a part 'c'"):
        asm.load_dataset(tmp_path / "set.XML")


def test_68_points_are_a_face_only_in_ibug_order(tmp_path, model):
    write_kites(tmp_path, 1)
    face = model.shape_model.mean * 80 + 64
    asm.write_pts(tmp_path / "0.pts", face)
    assert asm.load_dataset(tmp_path).scheme is FACE68
    asm.write_pts(tmp_path / "0.pts", np.roll(face, 2, axis=0))
    assert asm.load_dataset(tmp_path).scheme == asm.Scheme(68)


def test_invalid_mirror_pairs_are_rejected(tmp_path):
    scheme = write_kites(tmp_path, 4) / "kite.toml"
    scheme.write_text("mirror_pairs = [[1, 5], [2, 4]]")
    assert asm.load_dataset(tmp_path, scheme=scheme).scheme.mirror_pairs == ((1, 5), (2, 4))
    scheme.write_text("mirror_pairs = [[1, 4], [2, 5]]")
    with pytest.raises(InputError, match="mirror_pairs is not a symmetry"):
        asm.load_dataset(tmp_path, scheme=scheme)


@pytest.mark.parametrize("marker", ["-1 -1", "0 0", "-999.0 -999.0", "NA NA", "nan nan"])
def test_pts_placeholder_is_a_missing_point(tmp_path, marker):
    write_kites(tmp_path, 1)
    (tmp_path / "0.pts").write_text(f"11 21\n{marker}\n-1 41\n")
    np.testing.assert_equal(
        asm.load_dataset(tmp_path).samples[0].points, [(10, 20), (np.nan, np.nan), (-2, 40)]
    )


@pytest.mark.parametrize("name_format", ["{}", "{:02}", "point_{}"])
def test_imglab_numbers_are_ordered_by_value_and_an_absent_part_is_missing(tmp_path, model, name_format):
    write_kites(tmp_path, 1, labels=False)
    face = np.rint(model.shape_model.mean * 80 + 64)
    parts = [
        f"<part name='{name_format.format(index)}' x='{x}' y='{y}'/>" for index, (x, y) in enumerate(face)
    ]
    boxes = f"<box>{''.join(sorted(parts))}</box><box>{''.join(parts[1:])}</box><box/>"
    (tmp_path / "a.xml").write_text(f"<dataset><image file='0.png'>{boxes}</image></dataset>")
    dataset = asm.load_dataset(tmp_path / "a.xml")
    assert dataset.scheme is FACE68 and len(dataset.skipped) == 1
    np.testing.assert_equal([sample.points for sample in dataset], [face, [(np.nan, np.nan), *face[1:]]])
