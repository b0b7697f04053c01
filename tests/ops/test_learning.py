"""The shipped model and example that are built on these operators do what they say."""

import runpy

import numpy as np
import pytest

from petapy import shipped
from tests.support.running import ROOT, open_column


@pytest.mark.slow
def test_the_pooled_model_redraws_photographs_from_a_sparse_top_layer():
    with open_column(shipped.models()["pooled_lca"], "cpu") as column:
        column.step(10 * 200)
        image, drawn, code = (column[name].activity for name in ("Input", "TopRecon", "V2"))
    assert np.square(image - drawn).sum() < 0.2 * np.square(image).sum()
    assert np.count_nonzero(code) < 0.15 * image.size


@pytest.mark.slow
def test_the_shift_network_learns(capsys):
    runpy.run_path(ROOT / "examples" / "train_shift_network.py", run_name="__main__")
    first, *_, last = (int(line.split("%")[0].split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert first < 50
    assert last > 95
