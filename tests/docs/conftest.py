import runpy
import sys

import pytest

from tests.support.running import ROOT


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an example that draws a picture, and gives its variables."""

    def variables_of(name):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "picture.png")])
        variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        assert (tmp_path / "picture.png").is_file()
        return variables

    return variables_of
