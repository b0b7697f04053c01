"""Settings that would run, but not do what their author meant."""

import pytest

from tests.support.models import LEARNING
from tests.support.running import petapy, write_model


def check(folder, model, *words):
    write_model(folder, model)
    return petapy(folder, "check", "model.yaml", *words)


@pytest.mark.parametrize("entry", ["writeStep: false", "nf: yes"])
def test_a_flag_is_not_a_number_in_yaml(entry, tmp_path, capsys):
    model = f"column: {{nx: 4, ny: 4}}\nlayers:\n  A: {{type: HyPerLayer, {entry}}}\n"
    assert check(tmp_path, model) == 1
    assert entry.replace(":", " must be a number, not") in capsys.readouterr().err


def test_a_period_that_never_comes_draws_a_warning(tmp_path, capsys):
    model = LEARNING.replace("triggerLayerName: Input, triggerOffset: 1", "weightUpdatePeriod: -1")
    assert check(tmp_path, model) == 0
    assert "never learn" in capsys.readouterr().err
