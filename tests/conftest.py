import pytest

from tests.support.backends import BACKEND_NAMES


@pytest.fixture(params=BACKEND_NAMES)
def backend_name(request):
    return request.param
