import pytest

from tests.support.running import petapy

COLUMN = 'HyPerCol "column" = { nx = 4; ny = 4; };\n'


@pytest.fixture
def check(tmp_path, capsys):
    def check(group):
        (tmp_path / "model.params").write_text(COLUMN + group)
        return petapy(tmp_path, "check", "model.params"), capsys.readouterr().err

    return check


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Vthresh", "VThresh"),
        ("V_thresh", "VThresh"),
        ("VTresh", "VThresh"),
        ("VThreshh", "VThresh"),
        ("VThrash", "VThresh"),
        ("VThrehs", "VThresh"),
        ("NF", "nf"),
        ("MinV", "minV"),
        ("phse", "phase"),
    ],
)
def test_a_near_miss_of_an_unset_parameter_is_an_error(check, written, meant):
    assert check(f'ANNLayer "A" = {{ InitVType = "UniformRandomV"; {written} = 1; }};') == (
        1,
        f'error: model.params:2: ANNLayer "A": unknown parameter {written}; did you mean {meant}?\n',
    )


@pytest.mark.parametrize(
    "entries",
    ["Vthresh = 1; VThresh = 1;", "VthRest = 1;", "nx = 1;", "wMax = 1;", 'InitVType = "ZeroV"; MinV = 1;'],
)
def test_other_unknown_names_stay_warnings(check, entries):
    status, messages = check(f'ANNLayer "A" = {{ {entries} }};')
    assert status == 0
    assert messages.startswith('warning: model.params:2: ANNLayer "A": unknown parameter')


def test_an_old_default_does_not_hide_a_near_miss(check):
    status, messages = check('Movie "M" = { inputPath = "list.txt"; displayperiod = 10; };')
    assert status == 1
    assert "did you mean displayPeriod?" in messages
