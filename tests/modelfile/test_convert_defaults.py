"""A parameter with two defaults keeps its value in the other format."""

import pytest

from petapy.core.schema import Real, TwoDefaults, on
from petapy.engine.building import build_model
from petapy.engine.keywords import built_in_keywords
from petapy.errors import Findings
from petapy.modelfile.reading import read_model
from petapy.modelfile.runs import runs_of
from tests.support.running import petapy

PARAMS = 'HyPerCol "column" = {{ nx = 2; ny = 2; nbatch = 1; }}; ANNLayer "A" = {{ {} }}; {}'
YAML = "column: {{nx: 2, ny: 2}}\nlayers: {{A: {{type: ANNLayer, {}}}}}\nsweeps: {{{}}}"


@pytest.fixture(autouse=True)
def gain(monkeypatch):
    parameter = Real(TwoDefaults(petapy=2.0, petavision=1.0), "For these tests.", when=on("sparseLayer"))
    parameter.name = "gain"
    monkeypatch.setattr(built_in_keywords()["ANNLayer"], "gain", parameter, raising=False)


def gains(path):
    layers = [build_model(run, Findings()).layers[0] for run in runs_of(read_model(path, Findings()))]
    return [layer.gain if layer.sparseLayer else None for layer in layers]


@pytest.mark.parametrize(
    ("template", "entries", "sweep", "expected"),
    [
        (PARAMS, "sparseLayer = true;", "", [1]),
        (PARAMS, "sparseLayer = true; gain = 2;", "", [2]),
        (PARAMS, 'sparseLayer = true; gain = "much";', "", [1]),
        (PARAMS, "", "", [None]),
        (PARAMS, "sparseLayer = true;", 'ParameterSweep "A":nf = { 1; 2; };', [1, 1]),
        (PARAMS, "sparseLayer = true;", 'ParameterSweep "A":gain = { 1; 2; 3; };', [1, 2, 3]),
        (PARAMS, "", 'ParameterSweep "A":sparseLayer = { false; true; };', [None, 1]),
        (YAML, "sparseLayer: true", "", [2]),
        (YAML, "sparseLayer: true, gain: 1", "", [1]),
        (YAML, "sparseLayer: true", "A.nf: [1, 2]", [2, 2]),
        (YAML, "sparseLayer: true", "A.gain: [1, 2, 3]", [1, 2, 3]),
        (YAML, "", "A.sparseLayer: [true, false]", [2, None]),
    ],
    ids=range(12),
)
def test_there_and_back(tmp_path, template, entries, sweep, expected):
    names = ["a.params", "b.yaml", "c.params"] if template is PARAMS else ["a.yaml", "b.params", "c.yaml"]
    (tmp_path / names[0]).write_text(template.format(entries, sweep))
    assert petapy(tmp_path, "convert", *names[:2]) == petapy(tmp_path, "convert", *names[1:]) == 0
    assert [gains(tmp_path / name) for name in names] == [expected] * 3


@pytest.mark.parametrize(("entry", "written"), [("", "gain: 1"), ("gain = 2;", "gain: 2")])
def test_the_yaml_states_the_value_and_is_still_short(tmp_path, entry, written):
    (tmp_path / "a.params").write_text(PARAMS.format(f"sparseLayer = true; {entry}", ""))
    assert petapy(tmp_path, "convert", "a.params", "a.yaml") == 0
    text = (tmp_path / "a.yaml").read_text()
    assert written in text
    assert "nbatch" not in text
