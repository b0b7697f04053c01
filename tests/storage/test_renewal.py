"""At a restart, state that never moves follows its changed parameters."""

import numpy as np
import pytest

import petapy
from tests.support.running import differing


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model(**parameters):
    """Post shows the drive of 1 times the weight of 2, and Back that times the weight again."""
    model = petapy.Model(nx=2, ny=2, randomSeed=1)
    model.add(petapy.ConstantLayer, "Pre", valueV=1)
    model.add(petapy.HyPerLayer, "Post", phase=1)
    model.add(petapy.HyPerLayer, "Back", phase=2)
    weights = {
        "nxp": 1,
        "nyp": 1,
        "weightInitType": "UniformWeight",
        "weightInit": 2,
        "normalizeMethod": "none",
    }
    learning = {"plasticityFlag": False, "dWMax": 0.5, "weightUpdatePeriod": 1}
    model.add(petapy.HyPerConn, "PreToPost", channelCode=0, **weights | learning | parameters)
    model.add(petapy.TransposeConn, "PostToBack", originalConnName="PreToPost", channelCode=0)
    return model


def save(model, backend="numpy", change=lambda column: None):
    with petapy.load(model, backend=backend) as column:
        change(column)
        column.step(3)
        column.checkpoint("saved")
        return column["PreToPost"].weights.data.item()


def restarted(model, changes, backend="numpy", start="saved", end="again"):
    with petapy.load(model, backend=backend, restart=start, set=changes) as column:
        column.step()
        column.checkpoint(end)
        return [np.unique(column[name].activity).item() for name in ("Post", "Back")]


@pytest.mark.parametrize(
    ("parameters", "changes", "expected"),
    [
        ({}, {"PreToPost.weightInit": 5}, [5, 25]),
        ({}, {"PreToPost.normalizeMethod": "normalizeSum"}, [1, 1]),
        ({"normalizeMethod": "normalizeSum"}, {"PreToPost.strength": 3}, [3, 9]),
        ({"sharedWeights": False}, {"PreToPost.weightInit": 5}, [5, 25]),
        ({}, {"Pre.valueV": 4}, [8, 16]),
    ],
)
def test_a_changed_fixed_value_takes_effect(parameters, changes, expected, backend_name, caplog):
    with petapy.load(model(**parameters), backend=backend_name) as column:
        column.step(3)
        column.checkpoint("saved")
    assert restarted(model(**parameters), changes, backend_name) == expected
    assert restarted(model(**parameters), changes, backend_name, "again", "third") == expected
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


def test_it_can_change_again_after_a_plain_restart(tmp_path):
    save(model())
    restarted(model(), {})
    with petapy.load(model(), backend="numpy") as column:
        column.step(4)
        column.checkpoint("unbroken")
    assert differing(tmp_path / "again", tmp_path / "unbroken") == []
    assert restarted(model(), {"PreToPost.weightInit": 5}, start="again", end="third") == [5, 25]


def assign(column):
    column["PreToPost"].weights.data = 7


def learn_for_a_while(column):
    column["PreToPost"].plasticityFlag = True
    column.step()
    column["PreToPost"].plasticityFlag = False


@pytest.mark.parametrize("change", [assign, learn_for_a_while])
def test_weights_that_have_moved_are_kept(change, caplog):
    weight = save(model(), change=change)
    assert weight > 2
    assert restarted(model(), {"PreToPost.weightInit": 5}) == [weight, weight**2]
    assert "weightInit was 2 and is now 5, but the checkpoint's state replaces" in caplog.text


def test_weights_that_were_learned_before_the_restart_are_kept(caplog):
    weight = save(model(plasticityFlag=True))
    assert restarted(model(), {"PreToPost.weightInit": 5})[0] == weight > 2
    assert "weightInit was 2 and is now 5" in caplog.text


def test_a_group_is_normalised_together():
    group = model(normalizeMethod="normalizeSum", strength=8)
    member = {"weightInitType": "UniformWeight", "weightInit": 2, "plasticityFlag": False, "nxp": 1, "nyp": 1}
    joining = {"normalizeMethod": "normalizeGroup", "normalizeGroupName": "PreToPost"}
    group.add(petapy.HyPerConn, "Other", pre="Pre", post="Post", channelCode=-1, **member, **joining)
    assert save(group) == 4
    assert restarted(group, {"Other.weightInit": 6}) == [2, 4]
