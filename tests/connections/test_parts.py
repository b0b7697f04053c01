"""A connection has its parts, and a new learning rule is one short class."""

import numpy as np
import pytest

from petapy import ConstantLayer, FeedbackConn, Model, load, open_run
from petapy.connections.clocks import PLASTIC
from petapy.connections.hyper import HyPerConn
from petapy.connections.identity import IdentConn
from petapy.connections.parts import Has
from petapy.connections.rules import CoactivityRule, LearningRule
from petapy.connections.shift import ShiftConn
from petapy.connections.sparse import SparseConn
from petapy.core.schema import REQUIRED, Real, Variant, documented
from petapy.errors import ModelError
from tests.support.running import open_column, petapy, write_model
from tests.support.sheets import assert_close, fixed, layer, link, model, random_sheet, running


class NameableRule(LearningRule, abstract=True):
    """The family from which a model can choose."""


class SoftBound(CoactivityRule, NameableRule):
    """A weight grows the more slowly, the nearer it is to its ceiling."""

    rate = Real(REQUIRED, "The learning rate.", when=PLASTIC)
    ceiling = Real(1.0, "Where growth ends.", when=PLASTIC)

    def change(self, s):
        s.W = s.W + self.rate * s.pre_post * (self.ceiling - s.W)


class BoundedPatches(HyPerConn):
    rule = Has(SoftBound)


class BoundedShifts(ShiftConn):
    rule = Has(SoftBound)


class BoundedSynapses(SparseConn):
    rule = Has(SoftBound)


class AnyRule(HyPerConn):
    rule = Variant(REQUIRED, "How the weights learn.", of=NameableRule, when=PLASTIC)


KEYWORDS = {cls.__name__: cls for cls in (BoundedPatches, BoundedShifts, BoundedSynapses, AnyRule)}
LAYERS = {"Pre": random_sheet(nf=2), "Post": random_sheet(nf=3)}
PATCHES = {"weightInitType": "UniformRandomWeight", "normalizeMethod": "none", "weightUpdatePeriod": 1}


def bounded(folder, keyword, backend="numpy", **parameters):
    connection = link(keyword, "Pre", "Post", -1, plasticityFlag=True, rate=0.05, ceiling=2, **parameters)
    return open_column(
        write_model(folder, model(LAYERS, {"Link": connection})), backend, extra_keywords=KEYWORDS
    )


def after_two_updates(weights, pre_post):
    return 2 - (2 - weights) * (1 - 0.05 * pre_post) ** 2


@pytest.mark.parametrize(
    ("keyword", "parameters", "kept"),
    [
        ("BoundedPatches", {}, "fg"),
        ("BoundedPatches", {"sharedWeights": False}, "yxfg"),
        ("BoundedShifts", {"window": 1}, "fg"),
        ("AnyRule", {"rule": "SoftBound"}, "fg"),
    ],
)
def test_a_new_rule_serves_patches(keyword, parameters, kept, backend_name, tmp_path):
    with bounded(tmp_path, keyword, backend_name, **PATCHES, **parameters) as column:
        weights = column["Link"].weights
        pre_post = np.einsum(f"byxf,byxg->{kept}", column["Pre"].activity, column["Post"].activity)
        expected = after_two_updates(weights.data, pre_post.reshape(weights.shape))
        column.step(2)
        assert_close(weights.data, expected)


def test_the_same_rule_serves_listed_synapses(backend_name, tmp_path):
    with bounded(
        tmp_path, "BoundedSynapses", backend_name, probability=0.3, weight=1, delay=[0, 1]
    ) as column:
        pre, post = (column[name].activity.reshape(2, -1) for name in LAYERS)
        column.step(2)
        matrix = column["Link"].matrix.tocoo()
        assert_close(matrix.data, after_two_updates(1, (pre.T @ post)[matrix.coords]))


def test_a_rule_takes_its_parameters_with_it(tmp_path):
    assert documented(BoundedPatches).keys() - documented(HyPerConn).keys() == {"rate", "ceiling"}
    with pytest.raises(ModelError, match="unknown parameter dWMax"):
        bounded(tmp_path, "BoundedPatches", **PATCHES, dWMax=1)


def test_a_part_sees_the_value_that_its_connection_holds(tmp_path):
    connection = fixed("Pre", "Post", -1) | {"plasticityFlag": True, "dWMax": 0.5, "weightUpdatePeriod": 1}
    with running(tmp_path, LAYERS, {"Link": connection}) as column:
        column["Link"].dWMax = 0.25
        assert column["Link"].rule.rate() == 0.25


def test_hyperconn_has_a_short_chain():
    assert len(HyPerConn.__mro__) <= 7


def test_saving_a_run_without_output_moves_no_clock(tmp_path):
    with running(tmp_path, LAYERS, {"Link": fixed("Pre", "Post", -1, writeStep=3)}) as column:
        column.step(7)
        column.checkpoint(tmp_path / "saved")
        assert np.fromfile(tmp_path / "saved/Link_nextWrite.bin") == [9]
        assert column["Link"].writer._clock.next == 0


class Hasty(IdentConn):
    def link(self):
        super().link()
        self.reach = self.pre.published.margin


def test_a_margin_cannot_be_read_while_it_may_still_grow(tmp_path):
    connections = {"Early": link("Hasty", "Pre", "Post", -1), "Wide": fixed("Pre", "Post", -1, nxp=3)}
    with pytest.raises(RuntimeError, match="margin of Pre"):
        open_column(write_model(tmp_path, model(LAYERS, connections)), extra_keywords={"Hasty": Hasty})


@pytest.mark.parametrize(
    "connection",
    [
        fixed("Pre", "Post", -1) | {"dWMax": 3e38, "normalizeDw": False, "weightUpdatePeriod": 1},
        link("SparseConn", "Pre", "Post", -1, probability=1, weight=1, aPlus=3e38, aMinus=-3e38),
    ],
    ids=["patches", "listed"],
)
def test_weights_that_are_not_finite_do_not_become_the_last_checkpoint(connection, tmp_path, capsys):
    layers = {name: layer("ConstantLayer", valueV=4) for name in LAYERS}
    write_model(tmp_path, model(layers, {"Link": connection | {"plasticityFlag": True}}))
    assert petapy(tmp_path, "run", "model.yaml", "--backend", "numpy") != 0
    assert '"Link"' in capsys.readouterr().err


def test_a_weight_file_that_cannot_fit_on_the_disk_is_foreseen(tmp_path, capsys):
    connection = fixed("Pre", "Post", -1, writeStep=1)
    write_model(tmp_path, model(LAYERS, {"Link": connection}, stopTime=1e15))
    petapy(tmp_path, "check", "model.yaml")
    assert '"Link": it will write at least' in capsys.readouterr().err


@pytest.mark.parametrize("output_format", ["pvp", "hdf5"])
def test_frames_of_weights_show_each_change_at_its_time(output_format, tmp_path):
    weights = {
        "nxp": 1,
        "nyp": 1,
        "weightInitType": "UniformWeight",
        "normalizeMethod": "none",
        "weightInit": 1,
    }
    learning = {"plasticityFlag": False, "dWMax": 1, "weightUpdatePeriod": 1}
    built = Model(nx=1, ny=1, outputFormat=output_format)
    built.add(ConstantLayer, "A", valueV=1)
    built.add(HyPerConn, "AToA", channelCode=-1, writeStep=2, **weights, **learning)
    built.add(FeedbackConn, "Back", channelCode=-1, originalConnName="AToA")
    with load(built, backend="numpy", output=tmp_path) as column:
        column["AToA"].weights.data = 2
        column.step(5)
        column["AToA"].weights.data = 3
        column.step(3)
        column["AToA"].plasticityFlag = True
        column.step(4)
    run, wanted = open_run(tmp_path), np.array([1, *[2] * 5, *[3] * 3, 4, 5, 6, 7])
    for name, interval in [("AToA", 2), ("Back", 1)]:
        np.testing.assert_array_equal(run[name].times, np.arange(13)[::interval])
        np.testing.assert_array_equal(np.ravel(run[name].values), wanted[::interval])
