"""Bad input gets a clear message, a non-zero status, and leaves existing output alone."""

import pytest

from tests.support.models import LEARNING, learning_model
from tests.support.running import contents, petapy, sets, write_model

RUN = ["run", "model.yaml", "--backend", "numpy"]

MANY_MISTAKES = """\
column: {nx: 8, ny: 8, stopTime: soon}
layers:
  Input: {type: ImageLayr, inputPath: photos}
  V1:
    type: ANNLayer
    nxScale: 0.5
    nyScale: 0.5
    VTresh: 1
    nf: 2
    nf: 3
    AMin: low
  Out: {type: HyPerLayer, phase: -1}
connections:
  A: {type: IdentConn, pre: V2, post: Out, channelCode: 0}
  B:
    {type: HyPerConn, pre: V1, post: Out, channelCode: 0, plasticityFlag: false, normalizeMethod: none,
     weightInitType: UniformWeight, nyp: 4,
     nxp: 5}
  C: {type: HyPerConn, pre: Out, post: Out, channelCode: 0, weightInitType: Uniform, normalizeMethod: none}
"""


def test_every_mistake_is_reported_at_once_with_its_line(tmp_path, capsys):
    write_model(tmp_path, MANY_MISTAKES)
    assert petapy(tmp_path, "check", "model.yaml") == 1
    lines = capsys.readouterr().err.splitlines()
    wanted = [
        (1, "stopTime must be a number, not 'soon'"),
        (3, "did you mean ImageLayer?"),
        (8, "did you mean VThresh?"),
        (10, "nf"),
        (11, "AMin must be a number"),
        (12, "phase must be at least 0"),
        (14, 'no layer named "V2"; did you mean V1?'),
        (18, "must be a multiple of 2, such as 4 or 6"),
        (19, "did you mean UniformWeight?"),
        (19, "weightUpdatePeriod is required"),
        (19, "dWMax is required"),
    ]
    assert len(lines) == len(wanted), lines
    for line, (number, text) in zip(lines, wanted, strict=True):
        assert line.startswith(f"error: model.yaml:{number}: ")
        assert text in line


def test_a_missing_or_unknown_choice_lists_the_choices(tmp_path, capsys):
    layers = {"Retina": {"type": "ANNLayer"}, "Cortex": {"type": "ANNLayer"}}
    connection = {
        "type": "HyPerConn",
        "pre": "Retina",
        "post": "V1",
        "channelCode": 0,
        "plasticityFlag": False,
    }
    write_model(tmp_path, {"column": {"nx": 4, "ny": 4}, "layers": layers, "connections": {"C": connection}})
    assert petapy(tmp_path, "check", "model.yaml") == 1
    said = capsys.readouterr().err
    assert 'no layer named "V1"; the choices are Retina, Cortex' in said
    assert "Set it to one of: none, normalizeGroup, normalizeSum, normalizeL2" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (sets(Input__inputPath="gone.pvp"), "gone.pvp"),
        (sets(column__nbatch=10**9), "at most 1000000"),
        (sets(column__nbatch=10**6, V1__nf=10**6), "of memory"),
        (sets(column__nx=2**40), "of memory"),
        (sets(column__nx=9), "not a whole size"),
        (sets(Dictionary__initWeightsFile="frames.pvp"), "holds no weights"),
        (sets(Dictionary__delay=1001), "the limit is 1000"),
        (sets(V1ToRecon__originalConnName="V1ToRecon"), "depends on itself"),
        (sets(V1__triggerLayerName="Recon", Recon__triggerLayerName="V1"), "triggers itself"),
        (sets(InputToError__postLayerName="Input", InputToError__preLayerName="Error"), "takes no input"),
        (sets(ErrorToV1__nxp=3), "nxp must be 2"),
        (sets(TimeScale__probeOutputFile="Energy.txt"), "writes to Energy.txt too"),
        (sets(TimeScale__targetName="V1"), 'no probe named "V1"'),
        (sets(V1__adaptiveTimeScaleProbe="Energy"), "must name a time-scale probe"),
        (sets(V1__nf=1.5), "whole number"),
        (["-t", "0"], "-t must be at least 1"),
        (["-r", "-c", "output/Last"], "only one of"),
        (["-c", "nowhere"], "no checkpoint folder nowhere"),
        (["-w", "nowhere"], "nowhere"),
        (["-rows", "2"], "the job has 1"),
    ],
)
def test_existing_output_is_untouched(words, message, tmp_path, capsys):
    learning_model(tmp_path)
    assert petapy(tmp_path, *RUN, *sets(column__stopTime=2)) == 0
    before = contents(tmp_path)
    capsys.readouterr()
    assert petapy(tmp_path, *RUN, *words) == 1
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_check_needs_no_data_and_writes_nothing(tmp_path, capsys):
    write_model(tmp_path, LEARNING)
    assert petapy(tmp_path, "check", "model.yaml") == 0
    assert "4 layers, 5 connections, 4 probes" in capsys.readouterr().out
    assert list(contents(tmp_path)) == ["model.yaml"]


def test_an_unknown_parameter_only_warns_in_a_params_file(tmp_path, capsys):
    text = (
        'HyPerCol "column" = { nx = 2; ny = 2; };\nANNLayer "A" = {\n VThresh = 0; VTresh = 1; nf = "two"; };'
    )
    write_model(tmp_path, text, "model.params")
    assert petapy(tmp_path, "check", "model.params") == 0
    warnings = capsys.readouterr().err
    assert (
        'warning: model.params:3: ANNLayer "A": unknown parameter VTresh; did you mean VThresh?' in warnings
    )
    assert "nf must be a number" in warnings
    assert petapy(tmp_path, "check", "model.params", *sets(column__errorOnUnusedParam="true")) == 1


DIVERGING = """
column: {nx: 2, ny: 2, nbatch: 2, stopTime: 600}
layers:
  Calm: {type: HyPerLayer, InitVType: ZeroV, writeStep: -1}
  Wild: {type: HyPerLayer, valueV: 1e30, writeStep: -1}
connections:
  Grow: {type: RescaleConn, pre: Wild, post: Wild, channelCode: 0, scale: 1001}
  Shrink: {type: IdentConn, pre: Wild, post: Wild, channelCode: 1}
"""


@pytest.mark.parametrize("is_error", [False, True])
def test_nan_says_when_and_where(is_error, backend_name, tmp_path, capsys):
    """1e30 times 1000 overflows in step 3, and infinity less infinity comes a step later."""
    write_model(tmp_path, DIVERGING)
    status = petapy(
        tmp_path, "run", "model.yaml", "--backend", backend_name, *sets(column__errorOnNotANumber=is_error)
    )
    assert status == 1
    said = "error" if is_error else "warning"
    assert (
        f'{said}: model.yaml:5: HyPerLayer "Wild": values became NaN at t = 4, in batch element 0'
        in capsys.readouterr().err
    )
    assert not (tmp_path / "output/Last").exists()


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path, capsys):
    write_model(
        tmp_path, {"column": {"nx": 1, "ny": 1, "stopTime": 1}, "layers": {"A": {"type": "HyPerLayer"}}}
    )
    assert petapy(tmp_path, *RUN, "-o", "~no-such-user") == 0
    assert (tmp_path / "~no-such-user/A.pvp").exists()
    assert petapy(tmp_path, "check", "~no-such-user/model.yaml") == 1
    assert "~no-such-user/model.yaml" in capsys.readouterr().err
