import os
import signal

import pytest

from tests.support.backends import BACKEND_NAMES


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A background job starts with Ctrl-C ignored, and under nohup a hang-up too. Some tests send them."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def _not_waiting_for_the_disk(monkeypatch):
    """No test cuts the power. Whole processes still sync."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(params=BACKEND_NAMES)
def backend_name(request):
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give the marks that follow from a test's folder or back end. `make quick` leaves out all marked tests."""
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        is_emulated = any(isinstance(value, str) and value.startswith("cuda-emulated") for value in values)
        if is_emulated or item.path.parent.name == "cuda":
            item.add_marker("emulated")
        if any(isinstance(value, str) and value == "cuda" for value in values):
            item.add_marker("slow")
        if item.path.parent.name == "docs":
            item.add_marker("docs")
