"""imglab, TPS and COCO files against the coordinate conventions of their tools."""

import json
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

import asm

MARKERS = {(20, 7): 255, (50, 30): 128}
"""The gray value at two (x, y) positions of a 60x40 stored image."""


def write_marked_image(path, orientation=1):
    pixels, exif = np.zeros((40, 60), np.uint8), PIL.Image.Exif()
    for (x, y), value in MARKERS.items():
        pixels[y, x] = value
    exif[0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels).save(path, exif=exif)


def write_coco(path, keypoints=(20, 7, 2, 50, 30, 1), **image):
    document = {
        "images": [{"id": 1, "file_name": "a.png"} | image],
        "annotations": [
            {"image_id": 1, "category_id": 1, "keypoints": keypoints},
            {"image_id": 1, "category_id": 1, "keypoints": [0] * len(keypoints), "num_keypoints": 0},
        ],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))


def read_marker_values(path):
    [sample] = asm.load_dataset(path)
    return [sample.image[y, x] for x, y in sample.points.astype(int)]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_imglab_and_tps_coordinates_refer_to_the_stored_pixels(tmp_path, orientation):
    write_marked_image(tmp_path / "a.png", orientation)
    parts = "<part name='0' x='20' y='7'/><part name='1' x='50' y='30'/>"
    (tmp_path / "a.xml").write_text(f"<dataset><image file='a.png'><box>{parts}</box></image></dataset>")
    (tmp_path / "a.tps").write_text("LM=2\n20,00000 33,00000\n50 10\nIMAGE=C:\\wings\\a.png\nSCALE=0,5\n")
    assert read_marker_values(tmp_path / "a.xml") == read_marker_values(tmp_path / "a.tps") == [255, 128]


def test_declared_size_selects_stored_or_displayed_coordinates(tmp_path):
    write_marked_image(tmp_path / "a.png", orientation=6)
    write_coco(path := tmp_path / "a.json", width=60, height=40)
    assert read_marker_values(path) == [255, 128]
    write_coco(path, (32, 20, 2, 9, 50, 2), width=40, height=60)
    assert read_marker_values(path) == [255, 128]
    write_coco(path, width=120, height=80)
    with pytest.raises(asm.InputError, match=r"an image of 120x80, but .* is 40x60"):
        asm.load_dataset(path)


@pytest.mark.parametrize("directory", ["annotations", "images", "val2017", "images/val2017"])
def test_coco_images_are_found_in_the_usual_layouts(tmp_path, directory):
    write_marked_image(tmp_path / directory / "a.png")
    write_coco(path := tmp_path / "annotations/person_keypoints_val2017.json")
    assert read_marker_values(path) == [255, 128]
    assert asm.load_dataset(path).skipped == (f"{path}: annotations[1]",)


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize("suffix", [".tps", ".json"])
def test_saved_dataset_loads_with_its_missing_points(tmp_path, suffix, orientation):
    write_marked_image(image := tmp_path / "images/顔 1.png", orientation)
    points = np.array([(5.25, 7), (np.nan, np.nan), (30, 35.5)])
    dataset = asm.Dataset((asm.Sample(str(image), asm.read_image(image), points),) * 2, asm.Scheme(3))
    asm.save_dataset(dataset, path := tmp_path / f"labels/a{suffix}")
    tmp_path.joinpath("moved").mkdir()
    for name in ("images", "labels"):
        (tmp_path / name).rename(tmp_path / "moved" / name)
    loaded = asm.load_dataset(tmp_path / "moved/labels" / path.name)
    np.testing.assert_allclose([sample.points for sample in loaded], [points] * 2)


def test_saved_files_follow_their_formats_and_are_protected(tmp_path):
    write_marked_image(image := tmp_path / "a.png")
    sample = asm.Sample(str(image), asm.read_image(image), np.array([(20, 7), (np.nan, np.nan), (50, 30)]))
    dataset = asm.Dataset((sample,), asm.Scheme(3, parts=(asm.Part("line", (0, 2)),)))
    for name in ("a.tps", "a.json"):
        asm.save_dataset(dataset, tmp_path / name)
    assert (tmp_path / "a.tps").read_text().splitlines() == [
        *("LM=3", "20.00000 33.00000", "-1.00000 -1.00000", "50.00000 10.00000", "IMAGE=a.png", "ID=0")
    ]
    document = json.loads((tmp_path / "a.json").read_text())
    [annotation] = document["annotations"]
    assert document["images"] == [{"id": 1, "file_name": "a.png", "width": 60, "height": 40}]
    assert annotation["keypoints"] == [20, 7, 2, 0, 0, 0, 50, 30, 2] and annotation["num_keypoints"] == 2
    assert annotation["bbox"] == [20, 7, 30, 23] and document["categories"][0]["skeleton"] == [[1, 3]]
    with pytest.raises(asm.InputError, match="force"):
        asm.save_dataset(dataset, tmp_path / "a.tps")
    asm.save_dataset(replace(dataset, samples=(sample,) * 2), tmp_path / "a.tps", force=True)
    assert len(asm.load_dataset(tmp_path / "a.tps")) == 2
