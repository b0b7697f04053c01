"""The pooling keywords against loops over the patches of their pre neurons."""

import itertools

import numpy as np
import pytest

from petapy.errors import ModelError
from tests.support import brute_force
from tests.support.models import every
from tests.support.running import differing, open_column, petapy, write_model

COLUMN = {"nx": 8, "ny": 8, "nbatch": 2, "stopTime": 4, "randomSeed": 1234567890, "outputPath": "output"}
# The post layer's scale and the patch size, along y and along x.
GEOMETRIES = [
    ((0.5, 0.5), (1, 1)),
    ((0.5, 0.25), (2, 3)),
    ((1, 0.5), (3, 4)),
    ((2, 1), (4, 1)),
    ((0.125, 0.125), (1, 1)),
]


def layer(kind, phase, scale=(1, 1), **more):
    return {"type": kind, "nf": 3, "phase": phase, "nyScale": scale[0], "nxScale": scale[1], **more}


def pooling_model(kind="maxpooling", scale=(0.5, 0.5), patch=(1, 1), indexed=True, **source):
    pool = {
        "type": "PoolingConn",
        "channelCode": 0,
        "pvpatchAccumulateType": kind,
        "nyp": patch[0],
        "nxp": patch[1],
    }
    return {
        "column": COLUMN,
        "layers": {
            "Fine": layer("ConstantLayer", 0, InitVType="UniformRandomV", minV=-1, **source),
            "Upper": layer("ConstantLayer", 0, scale, InitVType="UniformRandomV", minV=-1),
            "Pooled": layer("HyPerLayer", 1, scale),
            "Index": layer("PoolingIndexLayer", 1, scale),
            "Back": layer("HyPerLayer", 2),
        },
        "connections": {
            "FineToPooled": pool
            | ({"needPostIndexLayer": True, "postIndexLayerName": "Index"} if indexed else {}),
            "UpperToBack": {
                "type": "TransposePoolingConn",
                "originalConnName": "FineToPooled",
                "pre": "Upper",
                "post": "Back",
                "channelCode": 0,
            },
        },
    }


def windows_along(pre, post, patch):
    """The margin, and for each post neuron the extended pre neurons whose patches cover it."""
    cell, fan = max(1, pre // post), max(1, post // pre)
    margin = patch // (2 * fan) if fan > 1 else (patch - 1) * cell // 2
    neurons = np.arange(-margin, pre + margin)
    starts = neurons * fan - (patch - fan) // 2 if fan > 1 else (neurons - margin) // cell
    return margin, [np.flatnonzero((starts <= j) & (j < starts + patch)) for j in range(post)]


def by_loops(fine, top, kind, patch, indexed, mirrored, sparse):
    """What Pooled, Index and Back should hold."""
    (my, rows), (mx, columns) = map(windows_along, fine.shape[1:3], top.shape[1:3], patch)
    extended = np.pad(fine, [(0, 0), (my, my), (mx, mx), (0, 0)], "symmetric" if mirrored else "constant")
    pooled, index, back = np.zeros(top.shape), np.full(top.shape, -1), np.zeros(extended.shape)
    for neuron in np.ndindex(top.shape):
        b, y, x, f = neuron
        cells = [(b, i, j, f) for i, j in itertools.product(rows[y], columns[x])]
        if kind != "maxpooling":
            divisor = len(cells) if kind == "avgpooling" else 1
            pooled[neuron] = sum(extended[cell] for cell in cells) / divisor
            for cell in cells:
                back[cell] += top[neuron] / divisor
            continue
        if not indexed:
            back[max(cells, key=extended.__getitem__)] += top[neuron]
        if candidates := [cell for cell in cells if extended[cell] or not sparse]:
            winner = max(candidates[::-1], key=extended.__getitem__)
            pooled[neuron], index[neuron] = (
                extended[winner],
                np.ravel_multi_index(winner[1:], extended.shape[1:]),
            )
            if indexed:
                back[winner] = max(back[winner], top[neuron], key=abs)
    return pooled, index * indexed, back[:, my : my + fine.shape[1], mx : mx + fine.shape[2]]


def one_step(folder, model, backend, **activities):
    with open_column(write_model(folder, model), backend) as column:
        for name, values in activities.items():
            column[name].activity = values
        column.step(1)
        return {name: column[name].activity for name in model["layers"]}


@pytest.mark.parametrize(
    ("kind", "indexed"),
    [("maxpooling", True), ("maxpooling", False), ("sumpooling", True), ("avgpooling", False)],
)
def test_pooling_and_its_transpose(kind, indexed, backend_name, tmp_path):
    random = np.random.default_rng(0)
    trials = list(itertools.product(GEOMETRIES, [(False, False), (True, False), (False, True)]))
    for (scale, patch), (mirrored, sparse) in trials[:: 4 if "cuda" in backend_name else 1]:
        model = pooling_model(kind, scale, patch, indexed, mirrorBCflag=mirrored, sparseLayer=sparse)
        fine = random.integers(-3, 2, (2, 8, 8, 3)) * (random.random((2, 8, 8, 3)) < 0.6)
        top = random.integers(-3, 4, (2, int(8 * scale[0]), int(8 * scale[1]), 3))
        found = one_step(tmp_path, model, backend_name, Fine=fine, Upper=top)
        expected = by_loops(fine, top, kind, patch, indexed, mirrored, sparse)
        for name, values in zip(["Pooled", "Index", "Back"], expected, strict=True):
            np.testing.assert_allclose(found[name], values, atol=1e-6, err_msg=f"{name} {scale} {patch}")


def test_other_input_is_added_to_and_other_margins_change_nothing(tmp_path):
    model = pooling_model(patch=(2, 2))
    alone = one_step(tmp_path, model, "numpy")
    wide = {"type": "HyPerConn", "channelCode": -1, "nxp": 7, "nyp": 5, "weightInitType": "UniformWeight"}
    wide |= {"normalizeMethod": "none", "plasticityFlag": False}
    sums = {"type": "PoolingConn", "channelCode": 0, "pvpatchAccumulateType": "Sum Pooling"}
    model["connections"] = {
        "UpperToPooled": sums,
        "FineToBack": sums,
        "BackToBack": wide,
        **model["connections"],
    }
    together = one_step(tmp_path, model, "numpy")
    np.testing.assert_array_equal(together["Index"], alone["Index"])
    np.testing.assert_array_equal(together["Pooled"], alone["Pooled"] + alone["Upper"])
    np.testing.assert_array_equal(together["Back"], alone["Back"] + alone["Fine"])


def test_unpooling_is_exact_where_a_float_index_is_not(tmp_path):
    model = pooling_model(scale=(0.25, 0.25))
    # It is never stored, but the index counts it.
    model["connections"]["FineToFine"] = {"type": "PoolingConn", "channelCode": -1, "nxp": 4001, "nyp": 4001}
    model["connections"]["FineToFine"]["pvpatchAccumulateType"] = "sumpooling"
    found = one_step(tmp_path, model, "numpy")
    assert found["Index"].min() > 2**24
    expected = brute_force.pool2d_backward(found["Fine"], found["Upper"], (4, 4), (4, 4), (0, 0), "max")
    np.testing.assert_array_equal(found["Back"], expected)


def test_a_checkpoint_with_only_the_float_indices_resumes(tmp_path):
    model = pooling_model(patch=(2, 3))
    model["layers"]["Back"]["phase"] = 1
    for run in ("whole", "resumed"):
        write_model(tmp_path / run, model)
        assert petapy(tmp_path / run, "run", "model.yaml", "--backend", "numpy", *every(2)) == 0
    checkpoint = tmp_path / "resumed/output/checkpoints/Checkpoint2"
    for path in [checkpoint / "Index_Winners.pvp", *checkpoint.glob("*.json")]:
        path.unlink()
    assert (
        petapy(tmp_path / "resumed", "run", "model.yaml", "--backend", "numpy", *every(2), "-c", checkpoint)
        == 0
    )
    assert "output/Back.pvp" not in differing(tmp_path / "whole", tmp_path / "resumed")


@pytest.mark.parametrize(
    ("scale", "size"), [((0.5, 0.25), None), ((0.5, 0.25), (5, 3)), ((1, 0.125), (3, 8))]
)
def test_average_unpooling(scale, size, backend_name, tmp_path):
    model, stride = pooling_model(scale=scale), tuple(round(1 / ratio) for ratio in scale)
    window = {"nyp": size[0], "nxp": size[1]} if size else {}
    model["connections"] = {"UpperToBack": {"type": "AverageUnpoolingConn", "channelCode": 0, **window}}
    found = one_step(tmp_path, model, backend_name)
    expected = brute_force.average_unpool2d(found["Upper"], size or stride, stride, (8, 8))
    np.testing.assert_allclose(found["Back"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"Pooled.nf": "2"}, "nf is 3 in Fine and 2 in Pooled"),
        ({"Index.nxScale": "1"}, "Index is 8 x 4 x 3, but must be like Pooled"),
        ({"FineToPooled.postIndexLayerName": "Upper"}, "must name a PoolingIndexLayer"),
        ({"FineToPooled.pvpatchAccumulateType": "convolve"}, "must be one of maxpooling"),
        ({"UpperToBack.pvpatchAccumulateType": "avg_pooling"}, "must be maxpooling, as in the original"),
        ({"UpperToBack.originalConnName": "UpperToBack"}, "must name a PoolingConn"),
        ({"Back.nxScale": "0.5"}, "must have the shape of Fine"),
    ],
)
def test_mistakes(overrides, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        open_column(write_model(tmp_path, pooling_model()), overrides=overrides)
