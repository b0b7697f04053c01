import signal

import pytest

from tests.support.backends import BACKEND_NAMES


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A shell's background job starts with Ctrl-C ignored, and some tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=BACKEND_NAMES)
def backend_name(request):
    return request.param
