"""train, fit, eval, dasm and show, as a user runs them."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import asm
from asm.formats.images import write_image
from tests.support.synthetic_shapes import make_kite_sample, train_kite_model, write_kites
from tracker.cli.main import main

SMALL_OPTIONS = (
    "--appearance profile --set size=48 --set levels_2d=2 --set length_2d=7 --set examples=0 --set scenes=20"
)


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """In a directory with kite.asm, three labelled kites in test/, and the same without labels in new/."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    asm.save_model(train_kite_model(), "kite.asm")
    write_kites(Path("test"), 3, 100)
    write_kites(Path("new"), 3, 100, labels=False)

    def run_cli(line, status=0):
        actual_status, output = main(line.split()), capsys.readouterr()
        assert actual_status == status, output.err
        return output.err if status else output.out or output.err

    return run_cli


def compute_error(path, seed, origin=1):
    return np.linalg.norm(asm.read_pts(path, origin) - make_kite_sample(seed)[1], axis=1).mean()


def list_file_names(directory):
    return sorted(
        path.relative_to(directory).as_posix()
        for path in Path(directory).rglob("*")
        if path.is_file() and ".asmtrack" not in path.parts
    )


def test_train_output_is_independent_of_the_job_count(run_cli):
    write_kites(Path("train"), 12)
    write_kites(Path("train"), 1, 50, labels=False)
    report = run_cli(f"train train -o a.asm {SMALL_OPTIONS} --jobs 1")
    assert "Validation error" in report and "Skipped 1 item" in report
    run_cli(f"train train -o b.asm {SMALL_OPTIONS} --jobs 2")
    assert Path("a.asm").read_bytes() == Path("b.asm").read_bytes()
    assert "length_2d=7" in run_cli("show a.asm")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train test -o a.asm --appearance profile", "too few examples"),
        ("train test -o test/100.pts --appearance profile", "would overwrite the input"),
        ("train new -o kite.asm", "holds no .pts files"),
        ("train test -o a.asm --appearance profile --set lenght=3", "unknown key 'lenght'"),
        ("train test -o a.asm --appearance profile --set length_2d=4", "length_2d must be odd"),
        ("train test -o a.asm --set detector.batch=1", "batch must be from 8"),
        ("train test -o kite.asm --calibrate kite.asm --detector whole", "would overwrite the input"),
        ("fit test -o test --model kite.asm", "labels the image beside it"),
        ("fit new -o test --model kite.asm", "labels the image beside it"),
        ("fit test -o absent/../test --model kite.asm", "labels the image beside it"),
        ("fit new -o kite.asm", "kite.asm is a file"),
        ("fit new -o a.tps --draw", "--draw needs -o DIRECTORY"),
        ("fit rtsp://admin:secret@127.0.0.1/s -o out", ": rtsp://127.0.0.1: no such file"),
        ("fit rtsp:/admin:secret@127.0.0.1/s -o out", ": <redacted address>: no such file"),
        ("train test -o a.asm --set augmentation.low_light=3", "augmentation.low_light must be from 0 to 1"),
        ("train test -o a.asm --set detector.any_roll=3", "any_roll must be from 0 to 1, got 3"),
        ("train test -o a.asm --set detector.augmentation.mask=3", "augmentation.mask must be from 0 to 1"),
        ("fit new --model kite.asm", "expected an output"),
        ("fit new --table a.parquet", "--table writes CSV"),
        ("fit new --table new/100.png --force", "would overwrite the input"),
        ("fit new --table a.csv --fov 200", "fov must be"),
        ("fit new -o out --fov 60", "need --table"),
        ("fit kite.asm --table a.csv", "not a JPEG"),
        ("fit gone -o out --model kite.asm", "gone: no such file"),
        ("fit new -o out --model test/100.png", "not an asmtrack model"),
        ("fit new -o out --model kite.asm --detector hog", "unknown detector"),
        ("fit new -o out --model kite.asm --detector gone:find", "cannot load the detector"),
        ("fit new -o out --model kite.asm --point 0=1,2 --point 6=3,4", "from 0 to 5"),
        ("fit new -o out --model kite.asm --always-move", "only to boosted"),
        ("eval test --model kite.asm --worst test/100.png", "would overwrite the input"),
        ("eval test --model kite.asm --curve a.png --worst a.png", "another output"),
        ("eval test --model kite.asm --curve a.gif", "suffix of a plot"),
    ],
)
def test_invalid_argument_prints_one_error_and_preserves_files(run_cli, line, message):
    before = {name: Path(name).read_bytes() for name in list_file_names(".")}
    output = run_cli(line, status=1)
    assert message in output and output.count("\n") == 1
    assert {name: Path(name).read_bytes() for name in list_file_names(".")} == before


@pytest.mark.parametrize("label", ["100.PTS", "100.png.pts"])
def test_fit_writes_no_second_label_beside_an_image(run_cli, label):
    shutil.copy("test/100.pts", Path("new", label))
    assert label in run_cli("fit new -o new --model kite.asm", status=1)


def test_every_dataset_problem_is_listed(run_cli):
    Path("test/100.png").unlink()
    Path("test/101.pts").write_text("[red]1 2")
    output = run_cli("train test -o a.asm", status=1)
    assert "100.pts: no image" in output and "101.pts: line 1" in output and "[red]" in output


def test_fit_writes_either_origin_and_continues_after_an_unreadable_image(run_cli):
    Path("new/101.png").write_text("")
    write_image("new/blank.png", np.zeros((128, 128), np.uint8))
    output = run_cli("fit new -o out --model kite.asm --draw", status=3)
    assert "101.png: not a JPEG" in output and "blank.png: the fit is doubtful" in output
    assert (
        list_file_names("out") == ["100.fit.jpg", "100.pts", "102.fit.jpg", "102.pts"]
        and compute_error("out/100.pts", 100) < 2
    )
    run_cli("fit new/100.png new/blank.png -o zero --model kite.asm --zero-based --keep-doubtful --jobs 2")
    assert compute_error("zero/100.pts", 100, origin=0) == pytest.approx(compute_error("out/100.pts", 100))
    assert Path("zero/blank.pts").exists()


def test_equal_image_names_get_distinct_outputs(run_cli):
    write_image("new/100.bmp", make_kite_sample(7)[0])
    run_cli("fit new test/100.png new/101.png -o out --model kite.asm")
    assert list_file_names("out") == [
        "new/100.bmp.pts",
        "new/100.png.pts",
        "new/101.pts",
        "new/102.pts",
        "test/100.pts",
    ]
    assert compute_error("out/new/100.bmp.pts", 7) < 2


def test_every_start_option_finds_an_off_center_object(run_cli):
    image, points = make_kite_sample(100)
    write_image("wide/a.png", np.pad(image, ((0, 0), (200, 0)), "edge"))
    points += (200, 0)
    Path("boxes.csv").write_text("a.png,236,28,56,74\n")
    Path("my_finder.py").write_text("def find(image):\n    return [(236, 28, 56, 74)]\n")
    asm.write_pts("few/a.pts", points[[3, 0]])
    asm.write_pts("rough/a.pts", points + 2)
    given = " ".join(f"--point {index}={points[index, 0]:.0f},{points[index, 1]:.0f}" for index in (0, 2, 4))
    starts = ["--detector boxes.csv", "--detector my_finder:find", "--start-from few --indices 3,0", given]
    for number, start in enumerate([*starts, "--start-from rough --stacked"]):
        run_cli(f"fit wide -o {number} --model kite.asm {start}")
        assert np.abs(asm.read_pts(f"{number}/a.pts") - points).mean() < 1.5, start


def test_each_object_gets_a_file(run_cli):
    write_image("pair.png", np.hstack([make_kite_sample(100)[0], make_kite_sample(101)[0]]))
    Path("boxes.csv").write_text("pair.png,36,28,56,74\npair.png,164,28,56,74\n")
    run_cli("fit pair.png -o out --model kite.asm --detector boxes.csv --max-faces 3")
    assert sorted(asm.read_pts(f"out/{name}")[0, 0] // 128 for name in list_file_names("out")) == [0, 1]
    assert "pair.2.pts is from an earlier run" in run_cli(
        "fit pair.png -o out --model kite.asm --detector boxes.csv"
    )


def test_calibrate_adds_a_placement_to_a_copy(run_cli):
    Path("boxes.csv").write_text("".join(f"{seed}.png,0,0,110,110\n" for seed in (100, 101, 102)))
    run_cli("train test --calibrate kite.asm --detector boxes.csv -o copy.asm")
    assert asm.load_model("copy.asm").get_box_calibration("boxes").scale == pytest.approx(65 / 110, abs=0.05)


def test_eval_compares_models(run_cli):
    asm.save_model(train_kite_model("boosted"), "other.asm")
    output = run_cli("eval test --model kite.asm --model other.asm --json --curve c.svg --per-point p.pdf")
    first, second = map(json.loads, output.splitlines())
    assert (
        first == {"model": "kite.asm"} | asm.evaluate(train_kite_model(), asm.load_dataset("test")).summary()
    )
    assert first["start_error"] == second["start_error"] and first["mean_error"] != second["mean_error"]
    assert f"other (mean {second['mean_error']:.2f})" in Path("c.svg").read_text(encoding="utf-8")
    assert Path("p.pdf").read_bytes().startswith(b"%PDF")
    assert json.loads(run_cli("eval test --model kite.asm --start detector --json"))["found_rate"] == 100
    options = ("", "--stacked", "--stack-model other.asm", "--only-1d", "--variance 10", "--unit pixels")
    assert len(
        {run_cli(f"eval test --model kite.asm --start perturbed --json {item}") for item in options}
    ) == len(options)
    shutil.copy("kite.asm", "[b]x.asm")
    assert "[b]x.asm" in run_cli("eval test --model [b]x.asm")


def test_dasm_trains_and_searches_from_another_directory(run_cli, monkeypatch):
    write_kites(Path("sets/train"), 12)
    Path("kite.parts").write_text('part "rim" { indices (0,1,2,3,4,5) form closed_boundary }')
    shared = "[DASM_Config]\nmodel-dir = .\\made\nparts-path = kite.parts\nout-dir = found\n"
    lengths = "profLength1d = 7\nprofLength2d = 5\nnum1DLevels = 1\nnum2DLevels = 2\nstdWidth = 100\n"
    Path("train.ini").write_text(f"{shared}train = true\ninput-dir = sets\\train\n{lengths}")
    Path("search.ini").write_text(f"{shared}search = true\ninput-dir = test\neigPercent = 100\nstacked = 2\n")
    with monkeypatch.context() as patch:
        patch.chdir("new")
        run_cli("dasm ../train.ini --jobs 1")
    model = asm.load_model("made/model.asm")
    assert [level.length for level in model.levels[:3]] == [5, 7, 5] and model.scheme.parts[0].closed
    assert Path("made/model.asm.txt").read_text(encoding="utf-8") == run_cli("show made/model.asm --full")
    run_cli("dasm search.ini")
    run_cli("fit test -o same --model made/model.asm --variance 100 --stacked --keep-doubtful")
    assert list_file_names("found") == ["100.pts", "101.pts", "102.pts"]
    assert Path("found/101.pts").read_text() == Path("same/101.pts").read_text()


def test_show_draws_the_modes(run_cli):
    run_cli("show kite.asm --modes modes.png --count 2")
    assert asm.read_image("modes.png").shape[1] == 440


def test_face_model_without_a_detector_is_calibrated_for_the_bundled_one(run_cli, portrait, model):
    small = np.ascontiguousarray(portrait[::3, ::3, 1])
    [face] = asm.fit_image(model, small)
    for number in range(10):
        write_image(f"faces/{number}.png", small)
        asm.write_pts(
            f"faces/{number}.pts", face.points + np.random.default_rng(number).normal(0, 0.3, (68, 2))
        )
    assert "68 points of a face" in run_cli(f"train faces -o face.asm {SMALL_OPTIONS}")
    assert [item.detector for item in asm.load_model("face.asm").box_calibrations] == ["whole", "trained"]
    write_image("wide/a.png", np.pad(small, ((0, 0), (300, 0))))
    run_cli("fit wide -o out --model face.asm --keep-doubtful")
    assert np.abs(asm.read_pts("out/a.pts") - (300, 0) - face.points).mean() < 2


def test_bundled_model_fits_a_portrait(run_cli, portrait):
    write_image("portrait.jpg", portrait)
    run_cli("fit portrait.jpg -o out")
    np.testing.assert_allclose(asm.read_pts("out/portrait.pts")[[36, 45]], [(207, 192), (322, 187)], atol=15)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("fit new -o labels --model kite.asm", "labels/100.pts"),
        ("fit new -o labels --model kite.asm --draw", "labels/100.fit.jpg"),
        ("fit new -o a.tps --model kite.asm", "a.tps"),
        ("fit new --table a.csv --model kite.asm", "a.csv"),
        ("fit new -o a.json --model kite.asm", "a.json"),
        ("train test --calibrate kite.asm --detector whole -o a.asm", "a.asm"),
        ("eval test --model kite.asm --curve a.svg", "a.svg"),
        ("show kite.asm --modes a.svg --count 1", "a.svg"),
        ("dasm search.ini", "100.pts"),
    ],
)
def test_only_an_unedited_result_is_replaced_without_force(run_cli, line, name):
    Path("search.ini").write_text("search = true\ninput-dir = new\nmodel-path = kite.asm")
    run_cli(line)
    run_cli(line)
    Path(name).write_text("edited")
    assert "--force" in run_cli(line, status=1) and Path(name).read_text() == "edited"
    run_cli(f"{line} --force")
    assert Path(name).read_bytes() != b"edited"


def test_second_object_does_not_replace_a_label_or_another_output(run_cli):
    asm.write_pts("out/100.2.pts", np.ones((6, 2)))
    run_cli("fit new -o out --model kite.asm")
    assert "100.2.pts exists" in run_cli("fit new -o out --model kite.asm --max-faces 2", status=1)
    shutil.copy("new/100.png", "new/100.2.png")
    assert "another output" in run_cli("fit new -o other --model kite.asm --max-faces 2", status=1)


def test_fit_ignores_its_previews_and_reports_unsupported_images(run_cli):
    Path("new/phone.HEIC").touch()
    for _ in range(2):
        output = run_cli("fit new -o new --model kite.asm --draw")
        assert "Fitted 3 of 3" in output and "phone.HEIC" in output
    assert len(list_file_names("new")) == 10


def test_wildcards_are_expanded(run_cli):
    assert "Fitted 3 of 3" in run_cli("fit new/*.png -o out --model kite.asm")


@pytest.mark.parametrize("name", ["labels/a.tps", "labels/a.json"])
def test_fit_output_is_a_dataset(run_cli, name):
    run_cli(f"fit new -o {name} --model kite.asm --jobs 2")
    run_cli("fit new -o new --model kite.asm --jobs 1")
    actual, expected = (asm.load_dataset(path).stack_shapes() for path in (name, "new"))
    np.testing.assert_allclose(actual, expected, atol=2e-3)
    assert json.loads(run_cli(f"eval {name} --model kite.asm --start detector --json"))["mean_error"] < 0.01


def test_masked_points_are_reported(run_cli):
    asm.write_pts("test/100.pts", np.vstack([make_kite_sample(100)[1][:5], (-2, -2)]))
    assert "Masked 1 missing point in 1 sample" in run_cli(
        "train test --calibrate kite.asm --detector whole -o a.asm"
    )


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_table_has_the_columns_of_track_for_each_image_and_face(run_cli, portrait):
    write_image("photos/a, b.png", np.hstack([portrait, portrait[:, ::-1]]))
    write_image("photos/blank.png", np.zeros((64, 64), np.uint8))
    Path("photos/corrupt.png").touch()
    run_cli("fit photos --table faces.csv -o points --max-faces 3", status=3)
    rows = read_rows("faces.csv")
    assert [(Path(row["image"]).name, row["frame"], row["success"]) for row in rows] == [
        *[("a, b.png", "1", "1")] * 2,
        ("blank.png", "2", "0"),
    ]
    expected = asm.read_pts("points/a, b.2.pts")[30]
    assert [float(rows[1]["x_30"]), float(rows[1]["y_30"])] == pytest.approx(expected, abs=0.06)
    assert sum(
        float(value) for name, value in rows[0].items() if name.startswith("emotion_")
    ) == pytest.approx(1, abs=0.01)
    run_cli("track new -o track.csv")
    assert list(rows[0]) == ["image", *read_rows("track.csv")[0]]


def test_table_follows_columns_and_focal_length(run_cli, portrait):
    write_image("=1.png", portrait)
    distances = []
    for focal_length in (1000, 2000):
        run_cli(f"fit =1.png --table a.csv --columns pose --focal-length {focal_length}")
        [row] = read_rows("a.csv")
        distances.append(float(row["pose_Tz"]))
    assert row["image"] == "'=1.png" and "x_0" not in row
    assert distances[1] / distances[0] == pytest.approx(2, rel=0.1)
    header = run_cli("fit new --table - --model kite.asm").splitlines()[0].split(",")
    assert "y_5" in header and "pose_Tz" not in header


def test_python_functions_take_paths(run_cli):
    [expected] = asm.fit_image(train_kite_model(), asm.read_image("new/100.png"), asm.WholeImage())
    [actual] = asm.fit_image("kite.asm", Path("new/100.png"), asm.WholeImage())
    assert np.array_equal(actual.points, expected.points)
    profile_result = asm.evaluate("kite.asm", dataset := asm.load_dataset("test"))
    asm.save_model(train_kite_model("boosted"), "kite.asm")
    assert asm.evaluate("kite.asm", dataset).mean_error != profile_result.mean_error
    for value in (train_kite_model(), actual, dataset, dataset.samples[0], profile_result):
        assert len(repr(value)) < 80
