import pytest

from tests.benchmarks.tracking_clips import load_validation_faces
from tests.support.faces import load_face_fixture


@pytest.fixture
def hopper():
    return load_face_fixture("hopper")


@pytest.fixture
def collins():
    return load_face_fixture("collins")


@pytest.fixture
def people(data):
    return load_validation_faces()
