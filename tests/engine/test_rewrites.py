"""Each rewrite has an off switch, and changes no number."""

import numpy as np
import pytest

import petapy
from petapy.core.schedules import ALWAYS
from petapy.engine.plan import step_ops
from petapy.ir.delivery import Deliver
from petapy.ir.rewrites import REWRITES, optimized
from tests.support.keyword_models import MODELS, covering
from tests.support.models import learning_model
from tests.support.running import open_column


def final_state(path, backend, switched_off=(), threads=2):
    with open_column(path, backend, threads, switched_off=frozenset(switched_off)) as column:
        column.step(column.steps_left)
        layers = {layer.name: layer.activity for layer in column.model.layers}
        return layers | {x.name: x.weights.data.copy() for x in column.model.connections if x.held()}


def assert_same(got, want, tolerance):
    assert got.keys() == want.keys()
    for name, values in want.items():
        limit = tolerance * np.abs(values[np.isfinite(values)]).max(initial=0)
        np.testing.assert_allclose(got[name], values, rtol=0, atol=limit, err_msg=name)


@pytest.mark.parametrize("rewrite", [*REWRITES, "stretches"])
def test_switching_one_off_changes_only_rounding(rewrite, backend_name, tmp_path):
    path = learning_model(tmp_path)
    assert_same(final_state(path, backend_name, [rewrite]), final_state(path, backend_name), 1e-6)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_the_oracle_gives_the_same_bits_without_any(name):
    assert_same(
        final_state(MODELS[name], "numpy", [*REWRITES, "stretches"]), final_state(MODELS[name], "numpy"), 0
    )


@pytest.mark.parametrize("name", covering())
def test_threads_and_stretches_change_no_bit(name):
    assert_same(
        final_state(MODELS[name], "cpu", ["stretches"], threads=1), final_state(MODELS[name], "cpu"), 0
    )


def test_an_lca_step_is_two_deliveries_and_three_maps(tmp_path):
    with open_column(learning_model(tmp_path)) as column:
        ops = optimized(step_ops(column.model, frozenset([ALWAYS])))
    assert sorted(type(op).__name__ for op in ops) == ["Deliver"] * 2 + ["Map"] * 3
    assert all(op.epilogue for op in ops if isinstance(op, Deliver))


def test_a_long_chain_of_layers_is_merged_into_several_maps_with_the_same_result(tmp_path):
    model = petapy.Model(nx=4, ny=4, stopTime=1)
    model.add(petapy.ConstantLayer, "L0", phase=0, InitVType="ConstantV", valueV=3)
    for n in range(1, 80):
        model.add(petapy.ANNLayer, f"L{n}", phase=n, AShift=-1, VThresh=0)
        model.add(petapy.IdentConn, f"C{n}", pre=f"L{n - 1}", post=f"L{n}", channelCode=0)
    model.save(tmp_path / "chain.yaml")
    with open_column(tmp_path / "chain.yaml", "numpy") as column:
        column.step(1)
        assert (column.model.layers[-1].activity == 3 + 79).all()
        assert 1 < len(optimized(step_ops(column.model, frozenset([ALWAYS])))) < 10
