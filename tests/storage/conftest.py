import pytest

from tests.support.counting import counting_model


@pytest.fixture
def work(tmp_path):
    return counting_model(tmp_path / "work")
