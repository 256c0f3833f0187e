import pytest

from tests.support.synthetic_results import write_results


@pytest.fixture(scope="session")
def interview_path(tmp_path_factory):
    return write_results(tmp_path_factory.mktemp("results") / "interview.csv")
