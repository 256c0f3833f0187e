"""Files saved by release 0.1.0 load unchanged, and its documented programs still run.

Never regenerate or edit version_1/: the release wrote those files.
"""

import json
import os
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import asm
import tracker
from asm.formats.scheme_file import read_scheme
from tracker.cli.main import main

FIXTURES = Path(__file__).parent / "version_1"
RELEASED_MODEL = FIXTURES.parents[2] / "models/face68_300w.asm"
EXPECTED = json.loads((FIXTURES / "expected.json").read_bytes())
PAGE_PROGRAMS = sorted(path for path in FIXTURES.glob("programs/*.txt") if not path.stem.startswith("demo_"))


@pytest.mark.parametrize("appearance", ["profile", "boosted"])
def test_model_gives_the_released_fit_and_survives_a_round_trip(appearance, tmp_path):
    asm.save_model(released := asm.load_model(FIXTURES / f"{appearance}.asm"), tmp_path / "copy.asm")
    for model in (released, asm.load_model(tmp_path / "copy.asm")):
        fit = asm.fit_box(model, asm.read_image(FIXTURES / "kite.png"), asm.Box(*EXPECTED["box"]))
        np.testing.assert_allclose(fit.points, EXPECTED[appearance]["points"], atol=0.01)
        assert fit.confidence == pytest.approx(EXPECTED[appearance]["confidence"], abs=0.001)


def test_scheme_loads_every_field():
    actual = json.loads(json.dumps(asdict(read_scheme(FIXTURES / "scheme.toml", 6))))
    assert list(actual.values()) == list(EXPECTED["scheme"].values())


def test_neutral_keeps_every_measure_and_drives_a_tracker(portrait):
    neutral = tracker.Neutral.load(FIXTURES / "neutral.json")
    expected = json.loads((FIXTURES / "neutral.json").read_bytes())["measures"]
    assert {name: neutral.measures[name] for name in expected} == expected
    [face] = tracker.Tracker(asm.load_model(RELEASED_MODEL), neutral=neutral).update(portrait, 0.0).faces
    assert face.expression["jawOpen"] < 0.2


def test_batch_record_keeps_its_output_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for fixture, name in [("mp4", "a/clip.mp4"), ("mp4", "b/clip.mp4"), ("csv", "out/clip.csv")]:
        Path(name).parent.mkdir()
        shutil.copyfile(FIXTURES / f"batch_clip.{fixture}", name)
        if name != "b/clip.mp4":
            os.utime(name, ns=(EXPECTED["batch_mtime_ns"][f"batch_clip.{fixture}"],) * 2)
    record = json.loads((FIXTURES / "batch_record.json").read_bytes())
    Path("out/.asmtrack").mkdir()
    Path("out/.asmtrack/clip.json").write_text(json.dumps(record | {"source": str(tmp_path / "a/clip.mp4")}))

    assert main(["track", "b", "-o", "out", "--jobs", "1"]) == 0
    assert Path("out/clip.csv").read_bytes() == (FIXTURES / "batch_clip.csv").read_bytes()
    assert len(list(Path("out").rglob("*.csv"))) == 2
    # The record proves that clip.csv is an unedited result, so its own source may replace it.
    assert main(["track", "a", "-o", "out", "--jobs", "1"]) == 0
    assert len(list(Path("out").rglob("*.csv"))) == 2


def test_csv_starts_with_the_released_columns(tmp_path):
    assert main(["track", str(FIXTURES / "batch_clip.mp4"), "-o", str(tmp_path / "out.csv")]) == 0
    expected = (FIXTURES / "csv_header.txt").read_text().strip().split(",")
    assert (tmp_path / "out.csv").read_text().splitlines()[0].split(",")[: len(expected)] == expected


def run_program(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sample", module := ModuleType("sample"))
    exec(compile(path.read_text(encoding="utf-8"), str(path), "exec"), vars(module))


@pytest.mark.parametrize("path", PAGE_PROGRAMS, ids=lambda path: path.stem)
def test_documented_program_runs(path, sample_directory, monkeypatch):
    monkeypatch.chdir(sample_directory)
    run_program(path, monkeypatch)


def test_video_to_csv_demo_runs(sample_directory, monkeypatch):
    monkeypatch.chdir(sample_directory)
    monkeypatch.setattr(sys, "argv", ["video_to_csv.py", "clip.mp4", "demo.csv"])
    run_program(FIXTURES / "programs/demo_video_to_csv.txt", monkeypatch)
    assert len(Path("demo.csv").read_text().splitlines()) == 31
    assert Path("demo.png").stat().st_size


def test_webcam_overlay_demo_runs(sample_directory, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(sys, "argv", ["webcam_overlay.py", str(sample_directory / "clip.mp4")])
    run_program(FIXTURES / "programs/demo_webcam_overlay.txt", monkeypatch)
    assert sys.modules["sample"].result.faces
