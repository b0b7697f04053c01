"""Dropout, noise, and random rotation and scaling."""

import numpy as np
import pytest
from scipy import ndimage, stats

from petapy.core.random import threefry
from petapy.layers.noise import last_two_digits
from tests.support.running import petapy, write_model
from tests.support.sheets import (
    SEED,
    Taus,
    assert_close,
    fixed,
    layer,
    link,
    model,
    random_sheet,
    running,
)

DRIVE = {"Drive": link("IdentConn", "Source", "Cells")}


@pytest.mark.parametrize(
    ("settings", "transfer"),
    [
        ({"verticesV": [0, 1], "verticesA": [1, 3], "slopeNegInf": 2}, lambda v: 1 + 2 * v),
        ({"VThresh": 0.5, "VWidth": -0.5, "AMin": 0}, lambda v: np.maximum(v, 0)),
    ],
)
@pytest.mark.parametrize(("probability", "percentage"), [(40.9, 40), (-5, 0)])
def test_dropout_thins_the_ordinary_transfer(
    settings, transfer, probability, percentage, backend_name, tmp_path
):
    layers = {"Source": random_sheet(), "Cells": layer("DropoutLayer", probability=probability, **settings)}
    streams = [Taus(SEED + neuron) for neuron in range(2 * 4 * 6)]
    draws = np.array([[stream.draw() for stream in streams] for _ in range(4)])
    with running(tmp_path, layers, DRIVE, backend_name) as column:
        column.step(3)
        is_kept = draws[3].reshape(2, 4, 6, 1) % 100 >= percentage
        assert_close(column["Cells"].activity, is_kept * transfer(column["Source"].activity))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([0, 0, 0, 0], [0x6B200159, 0x99BA4EFE]),
        ([0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3], [0xC4923A9C, 0x483DF7A0]),
    ],
)
def test_threefry_gives_its_published_answers(words, expected):
    words = np.array(words, np.uint32).reshape(4, 1)
    assert np.ravel(threefry(words[:2], words[2:])).tolist() == expected


def noise(folder, backend="numpy", seed=SEED):
    """(step, layer, batch element, neuron), from time 0 on."""
    cells = layer("GaussianNoiseLayer", InitVType="ZeroV", nf=2, mu=3, sigma=0.5)
    frames = []
    with running(
        folder, {"A": cells, "B": dict(cells)}, None, backend, nx=32, ny=32, randomSeed=seed
    ) as column:
        for _ in range(3):
            frames.append([column[name].activity.reshape(2, -1) for name in "AB"])
            column.step()
    return np.array(frames)


def test_noise_is_normal_and_independent_from_time_0_on(tmp_path):
    rows = np.concatenate([noise(tmp_path), noise(tmp_path, seed=SEED + 1)]).reshape(-1, 2048)
    assert min(stats.kstest(row, stats.norm(3, 0.5).cdf).pvalue for row in rows) > 1e-3
    assert abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.1
    assert abs(np.corrcoef(rows[:, 1:].ravel(), rows[:, :-1].ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("backend", ["cpu", "cuda-emulated"])
def test_noise_is_the_same_on_every_back_end(backend, tmp_path):
    assert_close(noise(tmp_path, backend), noise(tmp_path))


def test_noise_takes_no_seeds(tmp_path):
    with running(tmp_path, {"Noise": layer("GaussianNoiseLayer"), "Source": random_sheet(0, 1)}) as column:
        assert_close(column["Source"].V[0, 0, 0, 0], Taus(SEED).draw() / 2**32)


def test_a_rotation_goes_on_into_the_margin(backend_name, tmp_path):
    layers = {
        "Source": random_sheet(),
        "Cells": layer("RotateLayer", angleMin=30, angleMax=30, angleUnits="degrees"),
        "Sums": layer("HyPerLayer", phase=1),
    }
    box = {"Box": fixed("Cells", "Sums", nxp=3, nyp=3, weightInitType="UniformWeight", weightInit=1)}
    y, x = np.mgrid[-1:5, -1:7] - np.array([1.5, 2.5]).reshape(2, 1, 1)
    turned = (x + 1j * y) * np.exp(1j * np.pi / 6) + (2.5 + 1.5j)
    with running(tmp_path, layers, DRIVE | box, backend_name) as column:
        column.step()
        image = column["Source"].activity[1, :, :, 0].astype(float)
        extended = ndimage.map_coordinates(image, [turned.imag, turned.real], order=1, mode="grid-constant")
        assert abs(extended[0]).max() > 0.1
        assert_close(column["Cells"].activity[1, :, :, 0], extended[1:-1, 1:-1])
        assert_close(column["Sums"].activity[1, :, :, 0], 9 * ndimage.uniform_filter(extended)[1:-1, 1:-1])


def test_the_log_has_each_draw_of_a_long_run(tmp_path):
    cells = layer("ScaleYLayer", scaleFactorMin=1, scaleFactorMax=2, writeScaleFactorsFile="factors.txt")
    write_model(tmp_path, model({"Cells": cells}, stopTime=600, outputPath="output"))
    assert petapy(tmp_path, "run", "model.yaml", "--backend", "numpy") == 0
    lines = (tmp_path / "output/factors.txt").read_text().splitlines()
    heads, factors = zip(*(line.rsplit(", ", 1) for line in lines), strict=True)
    streams = [Taus(SEED), Taus(SEED + 1)]
    assert list(heads) == [f"t={time}.000000, b={element}" for time in range(601) for element in (0, 1)]
    assert_close(np.array(factors, float), [1 + s.draw() / 2**32 for _ in range(601) for s in streams])


def test_the_last_two_digits_are_exact_for_every_folded_word():
    high, low = np.array([*range(0, 2**16, 1800), 2**16 - 1], np.uint32), np.arange(2**16, dtype=np.uint32)
    words = high[:, None] << 16 | low
    np.testing.assert_array_equal(last_two_digits(words), words % 100)
