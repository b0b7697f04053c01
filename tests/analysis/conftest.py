import pytest

from tests.support.small_runs import coding_model, finished


@pytest.fixture(scope="session")
def coding_run(tmp_path_factory):
    """Tests may add files to it, but change none."""
    return finished(tmp_path_factory.mktemp("coding"), coding_model())
