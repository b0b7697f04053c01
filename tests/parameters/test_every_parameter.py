"""Every real parameter of every keyword either varies, or says why it cannot."""

import contextlib
import logging

import numpy as np
import pytest

import petapy
from petapy.core.checking import declarations_of
from petapy.core.schema import Real, Variant, declared
from petapy.core.settings import ColumnSettings
from petapy.engine.building import build_model
from petapy.engine.keywords import built_in_keywords
from petapy.errors import Findings
from petapy.modelfile.reading import read_model
from tests.support.keyword_models import MODELS, copy_model, keywords_of

# Models that between them have every parameter that varies, each with changes to it.
CHOSEN = [
    *((f"core/{name}", {}) for name in ("lca_learn_images", "probe_energy", "probe_stats")),
    *((f"develop/{name}", {}) for name in ("input_broadcast", "layer_broadcast_post")),
    *((f"layers/{x}", {}) for x in ("adaptive_time_scale", "ann_error", "firm_threshold_cost", "sigmoid")),
    *((f"own/{name}", {}) for name in ("random_and_derived_layers", "stdp_conn", "sparse_code")),
    *((f"probes/{name}", {}) for name in ("firm_threshold", "log_time_scale")),
    *((f"own/{name}", {}) for name in ("standard_cells", "spiking_lca")),
    ("own/synapses", {}),
    ("connections/copy", {}),
    ("spiking/gap_arma", {}),
    ("learning/momentum_legacy", {"Viscosity.normalizeMethod": "normalizeContrastZeroMean"}),
]


def all_reals():
    classes = [ColumnSettings, *built_in_keywords().values()]
    variants = [x for kind in classes for x in declared(kind).values() if isinstance(x, Variant)]
    classes += [kind for variant in variants for kind in variant.classes.values()]
    return {x for kind in classes for x in declared(kind).values() if isinstance(x, Real)}


def settable(model):
    """(target, declaration, value) by GROUP.parameter."""
    return {
        f"{owner.name}.{x.name}": (target, x, getattr(target, x.name))
        for owner in model.components
        for target, x in declarations_of(owner)
        if isinstance(x, Real)
        and target.variation_of(x).when_set
        and model.readers[owner.name].has_read(x.name)
        and getattr(target, x.name) is not None
    }


def built(name, edits):
    return build_model(read_model(MODELS[name], findings := Findings(), edits), findings)


def test_a_parameter_that_does_not_vary_in_some_way_gives_a_reason():
    assert [x.name for x in all_reals() if not all(x.variation[:3]) and not x.variation.reason] == []


def test_the_models_below_have_every_parameter_that_varies():
    found = {x for chosen in CHOSEN for _, x, _ in settable(built(*chosen)).values()}
    assert sorted(x.name for x in all_reals() - found if x.variation.when_set) == []


def other_value(value):
    return value * 0.875 if 0 < abs(value) < 1e30 else value or 0.0625


def accepted_changes(column, parameters):
    """A new value for each, unless that conflicts with another parameter."""
    changes = {}
    for name, (_, _, value) in parameters.items():
        for new in (other_value(value), value):
            with contextlib.suppress(petapy.ModelError):
                column.set({name: new})
                changes[name] = new
                break
    return changes


def state_after_steps(column):
    with column:
        column.step(6)
        members = [column[name] for name in column]
        arrays = [getattr(x, name) for x in members for name in ("activity", "V", "values") if name in dir(x)]
        arrays += [x.weights.data for x in members if "weights" in dir(x)]
        return np.concatenate([*arrays, *(x.matrix.data for x in members if "matrix" in dir(x))], axis=None)


def in_forms(changes, parameters, prefers_neurons):
    """The same values as ramps and arrays. In turn, so that both kinds meet in one equation."""
    forms = {}
    for turn, (name, value) in enumerate(changes.items()):
        variation = parameters[name][1].variation
        if variation.by_neuron and turn % 2 == prefers_neurons and abs(value) < 1e30:
            forms[name] = np.full((1, 1, 1), value)
        else:
            is_course = variation.in_time and abs(value) < 1e30
            forms[name] = {"ramp": {-1: other_value(value), 0: value}} if is_course else value
    return forms


@pytest.mark.slow
@pytest.mark.parametrize(("name", "edits"), CHOSEN, ids=[name for name, _ in CHOSEN])
def test_set_values_and_forms_act_as_plain_numbers_do(name, edits, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.ERROR, "petapy")
    model, parameters = copy_model(name, tmp_path / "model"), settable(built(name, edits))
    monkeypatch.chdir(tmp_path / "model")
    always = {"column.randomSeed": 1234567890, **edits}
    column = petapy.load(model, backend="numpy", set=always)
    column.step(3)
    column.checkpoint("saved")
    changes = accepted_changes(column, parameters)
    assert changes.keys() == parameters.keys()

    column.checkpoint("after")

    def restarted(values, folder="saved"):
        return state_after_steps(petapy.load(model, backend="numpy", set=always | values, restart=folder))

    plain = restarted(changes)
    unbroken = state_after_steps(column)
    np.testing.assert_array_equal(restarted({}, "after"), unbroken)
    # A restart with another model evaluates the last energy anew, and a time scale would act on that.
    if not any(x.group.keyword.endswith("TimeScaleProbe") for x in built(name, edits).probes):
        np.testing.assert_array_equal(unbroken, plain)
    else:
        petapy.load(model, backend="numpy", set=always).checkpoint("start")
        column = petapy.load(model, backend="numpy", set=always)
        column.set(changes)
        np.testing.assert_array_equal(state_after_steps(column), restarted(changes, "start"))
    # With a threshold for each neuron, these probes weigh each neuron's cost.
    has_weighted_sum = any(x.group.keyword.endswith("LCAProbe") for x in built(name, edits).probes)
    for prefers_neurons in (0, 1):
        forms = in_forms(changes, parameters, prefers_neurons)
        thresholds = {x: value for x, value in changes.items() if x.endswith(("VThresh", "VWidth"))}
        got = restarted(forms | thresholds if has_weighted_sum else forms)
        np.testing.assert_allclose(got, plain, rtol=1e-4, atol=1e-5)


LEARNERS = {"MomentumConn", "STDPConn", "SparseConn", "ShiftConn", "PlasticCloneConn", "CopyConn", "LIFGap"}
LEARNERS |= {"RewardSTDPConn"}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in MODELS if keywords_of(name) & LEARNERS])
def test_learning_that_is_switched_on_at_once_is_that_of_a_plastic_model(name, tmp_path, monkeypatch):
    model, seed = copy_model(name, tmp_path / "model"), {"column.randomSeed": 1234567890}
    monkeypatch.chdir(tmp_path / "model")
    flags = [f"{x.name}.plasticityFlag" for x in built(name, {}).connections if vars(x).get("plasticityFlag")]
    column = petapy.load(model, backend="numpy", set=seed | dict.fromkeys(flags, False))
    column.set(dict.fromkeys(flags, True))
    wanted = state_after_steps(petapy.load(model, backend="numpy", set=seed))
    np.testing.assert_array_equal(state_after_steps(column), wanted)
