import pytest

from tests.support.classical_models import CONFIGS, get_trained_model


@pytest.fixture(params=CONFIGS)
def classical(request):
    return get_trained_model(request.param)
