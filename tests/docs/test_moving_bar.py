"""The cells of the example prefer one direction each."""

import runpy
import sys

from tests.support.running import ROOT


def test_each_kind_of_cell_answers_to_its_own_direction(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["moving_bar", str(tmp_path / "picture.png")])
    example = runpy.run_path(str(ROOT / "examples/moving_bar.py"))
    assert len(example["spikes"]["Camera"]) == len(example["events"])
    for preferred, opposite in (example["counts"]["Right"], example["counts"]["Left"][::-1]):
        assert preferred > 200
        assert opposite < preferred / 20
    assert (tmp_path / "picture.png").is_file()
