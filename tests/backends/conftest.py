import pytest

from tests.support.backends import ALL_BACKEND_NAMES


@pytest.fixture(params=ALL_BACKEND_NAMES)
def backend_name(request):
    """Tests of ops run the emulator in both thread orders."""
    return request.param
