"""Adds the OpenCV requirement, which depends on the environment that is being installed into.

Four distributions write the same `cv2` directory, so installing a second one overwrites the first, and
metadata cannot express "any one of them". An existing one is kept. Otherwise the headless one is required,
since it needs no libGL.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

DEFAULT_DISTRIBUTION = "opencv-python-headless"
MIN_OPENCV_VERSION = "4.10.0.84"  # the first that runs with NumPy 2

_PROBE = """
import importlib.metadata, importlib.util, json
names = {str(distribution.name).replace("_", "-") for distribution in importlib.metadata.distributions()}
names = sorted(name for name in names if name.startswith(("opencv-python", "opencv-contrib-python")))
print(json.dumps([names, bool(importlib.util.find_spec("cv2"))]))
"""


def find_target_python() -> str:
    """Return the interpreter that asmtrack is being installed for.

    By default pip builds with that interpreter. uv builds in a temporary environment, and installs into the
    active one or `.venv`.
    """
    if "UV" not in os.environ and "pip-build-env-" not in sys.prefix:
        return sys.executable
    directories = [path for path in map(Path, os.get_exec_path()) if not path.is_relative_to(sys.prefix)]
    active = [
        path
        for path in directories
        if any((path.parent / name).exists() for name in ("pyvenv.cfg", "conda-meta"))
    ]
    candidates = [*active, Path(".venv/bin").absolute(), Path(".venv/Scripts").absolute(), *directories]
    return shutil.which("python", path=os.pathsep.join(map(str, candidates))) or sys.executable


def get_opencv_requirements(python: str) -> list[str]:
    """Return the requirements that provide `cv2` to `python` without replacing the one that it has."""
    # pip hides the installed packages from a build through these variables.
    hidden = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    probe = subprocess.run([python, "-c", _PROBE], env=environment, capture_output=True, check=False)
    names, has_cv2 = ([], False) if probe.returncode else json.loads(probe.stdout.splitlines()[-1])
    if not names and not has_cv2:  # a cv2 with no distribution is from the system or a source build
        names = [DEFAULT_DISTRIBUTION]
    return [f"{name}>={MIN_OPENCV_VERSION}" for name in names]


if __name__ == "__main__":
    from setuptools import setup

    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
    setup(
        install_requires=project["tool"]["asmtrack"]["dependencies"]
        + get_opencv_requirements(find_target_python())
    )
