import io
import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import petapy
from petapy.analysis import mosaics
from petapy.analysis.pictures import final_pictures
from petapy.analysis.sampling import last_spikes
from petapy.analysis.survey import Survey
from tests.support import running
from tests.support.small_runs import (
    CODE,
    COPY,
    ERROR,
    PERIOD,
    TARGET,
    WEIGHTS,
    coding_model,
    finished,
    spiking_model,
)


def test_a_coding_run_gets_its_three_pictures(coding_run):
    pictures = dict(final_pictures(coding_run))
    assert list(pictures) == [
        f"weights_{WEIGHTS}.png",
        f"reconstruction_{COPY}.png",
        "energy_Cost.png",
    ]
    for content in pictures.values():
        assert np.asarray(Image.open(io.BytesIO(content)).convert("L")).std() > 10


@pytest.mark.parametrize("subtracts_directly", [False, True])
def test_the_reconstruction_is_found_by_the_wiring(tmp_path, subtracts_directly):
    model = coding_model()
    if subtracts_directly:
        model["connections"]["b"] |= {"type": "CloneConn", "originalConnName": WEIGHTS, "pre": CODE}
    # A difference that feeds nothing back is no error layer.
    model["layers"]["Other"] = model["layers"][ERROR]
    model["connections"]["d"] = {"type": "IdentConn", "pre": COPY, "post": "Other", "channelCode": 0}
    model["connections"]["e"] = {"type": "IdentConn", "pre": TARGET, "post": "Other", "channelCode": 1}
    network = petapy.open_run(finished(tmp_path, model, "-n")).network
    assert network.reconstructions == [(TARGET, COPY)]
    assert [x.name for x in network.dictionaries] == [WEIGHTS]


def test_a_run_stopped_within_a_period_shows_its_last_settled_reconstruction(tmp_path):
    survey = Survey(
        petapy.open_run(finished(tmp_path, coding_model(), "--set", f"column.stopTime={2 * PERIOD + 3}"))
    )
    assert survey.best_time(survey.network.reconstructions[0]) == 2 * PERIOD
    energy, everything = survey.energy("Cost"), survey.run["Cost"].values
    np.testing.assert_array_equal(energy.last.values, everything[PERIOD : 2 * PERIOD])
    np.testing.assert_array_equal(energy.settled.values, everything[PERIOD - 1 :: PERIOD])


def test_patches_stand_in_rows_on_their_own_scales():
    weights = np.zeros((1, 4, 2, 2, 3), np.float32)
    weights[0, 1, 0, 1] = (5, -5, 0)
    weights[0, 2, 1, 0] = (0, 0.01, 0.005)
    weights[0, 3, 1, 1, 0] = np.nan
    image, _ = mosaics.weights_image(weights)
    assert image.shape == (5, 5, 3)
    pixels = [image[0, 0], image[0, 4], image[4, 0], image[4, 4]]
    np.testing.assert_allclose(pixels, [(0.5, 0.5, 0.5), (1, 0, 0.5), (0.5, 1, 0.75), (1, 0, 1)])


@pytest.mark.parametrize(
    ("layer", "words"),
    [({}, []), ({"writeStep": 2}, []), ({"writeStep": -1}, []), ({}, ["--set", "column.outputFormat=hdf5"])],
)
def test_the_rate_is_that_of_the_model_however_it_was_recorded(tmp_path, layer, words):
    folder = finished(tmp_path, spiking_model(100, **layer), *words)
    _, rates = Survey(petapy.open_run(folder)).rates["Cells"]
    assert rates.mean() == pytest.approx(100, rel=0.15)
    assert list(dict(final_pictures(folder))) == ["spikes_Cells.png"]


def test_the_raster_has_the_spikes_of_the_file(tmp_path):
    run = petapy.open_run(finished(tmp_path, spiking_model()))
    spikes = last_spikes(Survey(run).history("Cells"))
    frames, neurons = np.nonzero(np.reshape(run["Cells"].values[1:], (-1, 64)))
    np.testing.assert_array_equal([spikes.times, spikes.neurons], [run["Cells"].times[1 + frames], neurons])


def test_a_longer_run_takes_no_more_memory(tmp_path, coding_run):
    def peak(periods):
        folder = shutil.copytree(coding_run, tmp_path / str(periods))
        for element in range(2):
            lines = (f"{t}.0, {element}, {1 + 1 / t}\n" for t in range(1, periods * PERIOD + 1))
            (folder / f"probes/total_batchElement_{element}.txt").write_text("".join(lines))
        frames = np.ones((periods, 3, 4, 5), np.float32)
        petapy.write_pvp(folder / f"{CODE}.pvp", frames, np.arange(periods) * PERIOD)
        tracemalloc.start()
        survey = Survey(petapy.open_run(folder))
        assert survey.energy("Cost").last.times[-1] == periods * PERIOD
        assert survey.activity(CODE).active[-1] == 1
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    short = peak(200)
    assert peak(2000) < 1.25 * short


@pytest.mark.parametrize("name", [TARGET, CODE, WEIGHTS])
def test_plot_draws_a_file(tmp_path, coding_run, name):
    assert running.petapy(tmp_path, "plot", coding_run / f"{name}.pvp", "-o", "last.png") == 0
    assert (
        running.petapy(tmp_path, "plot", coding_run / f"{name}.pvp", "-o", "first.png", "--frame", "0") == 0
    )
    assert (tmp_path / "first.png").read_bytes() != (tmp_path / "last.png").read_bytes()


def test_plot_shows_the_frames_own_colours(tmp_path):
    frames = np.zeros((2, 4, 4, 3))
    frames[0, :, :, 1] = frames[1, :2, :, 0] = frames[1, 2:, :, 2] = 1
    petapy.write_pvp(tmp_path / "flag.pvp", frames)
    assert running.petapy(tmp_path, "plot", "flag.pvp") == 0
    pixels = np.asarray(Image.open(tmp_path / "flag.png").convert("RGB"))
    height, width, _ = pixels.shape
    assert pixels[[height // 3, 3 * height // 4], width // 2].tolist() == [[255, 0, 0], [0, 0, 255]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.pvp", "--frame", "2"], "frames 0 to 1, not 2"),
        (["a.pvp", "-o", "a.pvp"], "must end in .png"),
        (["absent.pvp"], "absent.pvp: cannot be read"),
        (["empty.pvp"], "no frames"),
        (["."], "is a folder"),
    ],
)
def test_plot_refuses(tmp_path, capsys, words, message):
    petapy.write_pvp(tmp_path / "a.pvp", np.ones((2, 2, 2, 1)))
    (tmp_path / "empty.pvp").touch()
    before = running.contents(tmp_path)
    assert running.petapy(tmp_path, "plot", *words) == 1
    assert message in capsys.readouterr().err
    assert running.contents(tmp_path) == before
