"""The requirements that an installation gets, and the lock file."""

import runpy
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
SETUP = runpy.run_path(str(ROOT / "setup.py"))


@pytest.fixture
def environment(tmp_path):
    """An empty virtual environment's interpreter and package directory."""
    builder = venv.EnvBuilder(symlinks=sys.platform != "win32")
    builder.create(tmp_path / "target")
    context = builder.ensure_directories(tmp_path / "target")
    return Path(context.env_exe), Path(context.lib_path)


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        (None, ["opencv-python-headless"]),
        (["opencv_python"], ["opencv-python"]),
        (["opencv_contrib_python", "opencv_python"], ["opencv-contrib-python", "opencv-python"]),
        ([], []),
    ],
    ids=["bare server", "with GUI", "two distributions", "system build"],
)
def test_existing_opencv_is_never_replaced_by_another_distribution(environment, installed, expected):
    python, packages = environment
    if installed is not None:
        (packages / "cv2.py").touch()
    for name in installed or ():
        (packages / f"{name}-5.0.dist-info").mkdir()
        (packages / f"{name}-5.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 5.0\n")
    assert [Requirement(text).name for text in SETUP["get_opencv_requirements"](python)] == expected


def test_build_under_uv_inspects_the_active_environment(environment, monkeypatch):
    python, _ = environment
    monkeypatch.setenv("PATH", str(python.parent))
    monkeypatch.delenv("UV", raising=False)
    assert SETUP["find_target_python"]() == sys.executable
    monkeypatch.setenv("UV", "uv")
    assert Path(SETUP["find_target_python"]()).parent == python.parent


def test_lock_file_satisfies_every_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    pins = map(Requirement, (ROOT / "requirements.lock").read_text().splitlines())
    versions = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins}
    groups = (
        project["tool"]["asmtrack"]["dependencies"],
        *project["project"]["optional-dependencies"].values(),
    )
    for requirement in (Requirement(text) for group in groups for text in group):
        if requirement.name != "asmtrack":
            assert requirement.specifier.contains(
                versions[canonicalize_name(requirement.name)], prereleases=True
            )
