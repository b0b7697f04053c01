import functools

import pytest

from petapy.ops.running import Runner, using
from tests.support.backends import ALL_BACKEND_NAMES, open_backend


@functools.cache
def _runner(name):
    return Runner(lambda: open_backend(name))


@pytest.fixture(params=ALL_BACKEND_NAMES)
def trials(request):
    """Sends petapy.ops to each back end in turn, and gives the seeds to try there."""
    with using(_runner(request.param)):
        yield range(3 if "emulated" in request.param else 24)
