"""How V starts."""

import pytest

import petapy


@pytest.mark.parametrize(("suffix", "is_warned"), [("params", True), ("yaml", False)])
def test_sigma_v_is_a_warning_only_in_petavisions_files(suffix, is_warned, tmp_path, caplog):
    texts = {
        "yaml": "column: {nx: 1, ny: 1}\nlayers: {L: {type: HyPerLayer, InitVType: GaussianRandomV, sigmaV: 3}}",
        "params": 'HyPerCol "c" = {nx = 1; ny = 1;}; HyPerLayer "L" = {InitVType = "GaussianRandomV"; sigmaV = 3;};',
    }
    (tmp_path / f"model.{suffix}").write_text(texts[suffix])
    petapy.load(tmp_path / f"model.{suffix}", backend="numpy").close()
    assert ("sigmaV" in caplog.text) == is_warned
