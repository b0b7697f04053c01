import shutil
from html.parser import HTMLParser

import numpy as np
import pytest

import petapy
from petapy import shipped
from petapy.analysis.diagnosis import blind_spots, failures
from petapy.analysis.survey import Survey
from tests.support import running
from tests.support.small_runs import CODE, PERIOD, TARGET, WEIGHTS, coding_model, finished, spiking_model


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def titles(folder):
    return [failure.title for failure in failures(Survey(petapy.open_run(folder)))]


def test_the_page_is_self_contained_and_names_stay_text(tmp_path, coding_run):
    assert running.petapy(tmp_path, "report", coding_run, "-o", "page.html") == 0
    page = Page(tmp_path / "page.html")
    headings = {"Network", "Weights over time", "Inputs and reconstructions", "Energy", "Where the time went"}
    assert {TARGET, CODE, WEIGHTS, "Sparsity and unused features", "steps", *headings} <= set(page.texts)
    assert not {"script", "link", "b"} & {tag for tag, _ in page.tags}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 5
    assert all(source.startswith("data:image/png;base64,") for source in sources)
    assert [sum(tag == shape for tag, _ in page.tags) for shape in ("rect", "path")] == [4, 4]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"timeConstantTau": 100, "VThresh": 0.01, "AShift": 0.01}, ["Not converged"]),
        ({"VThresh": 100}, ["All silent"]),
        ({"timeConstantTau": 0.1}, ["Diverging"]),
    ],
)
@pytest.mark.slow
def test_the_usual_failures_are_told_apart(tmp_path, capsys, changes, expected):
    model = coding_model()
    model["layers"][CODE] |= changes
    folder = finished(tmp_path, model)
    assert titles(folder) == expected
    assert running.petapy(tmp_path, "report", folder) == 0
    printed, texts = capsys.readouterr().err, Page(folder / "report.html").texts
    assert all(f"warning: {title}. " in printed and f"{title}. " in texts for title in expected)


@pytest.mark.parametrize(
    ("energy", "expected"),
    [
        (lambda t: 1 + (t - 1) % PERIOD, "Diverging"),
        (lambda t: 10.0 ** ((t - 1) // PERIOD), "Diverging"),
        (lambda t: 10 + t % 2, "Not converged"),
    ],
)
def test_an_energy_that_stays_finite_can_fail_too(tmp_path, coding_run, energy, expected):
    folder = shutil.copytree(coding_run, tmp_path / "run")
    for element in range(2):
        lines = (f"{t:f}, {element}, {energy(t):f}\n" for t in range(1, 4 * PERIOD + 1))
        (folder / f"probes/total_batchElement_{element}.txt").write_text("".join(lines))
    assert titles(folder) == [expected]


def test_unused_features_are_counted(tmp_path):
    frames = np.zeros((20, 2, 2, 10))
    frames[:, 0, 0, :6] = frames[:5, 1, 1, 9] = 1
    petapy.write_pvp(tmp_path / "Code.pvp", frames, kind="sparse")
    (failure,) = failures(Survey(petapy.open_run(tmp_path)))
    assert failure.explanation.startswith("4 of the 10 features of Code are never active in 10 frames")


@pytest.mark.parametrize(("rate", "expected"), [(0, ["All silent"]), (50, [])])
@pytest.mark.slow
def test_a_spiking_run(tmp_path, rate, expected):
    folder = finished(tmp_path, spiking_model(rate))
    assert titles(folder) == expected
    assert running.petapy(tmp_path, "report", folder) == 0
    assert {"Spikes", "Other probes"} <= set(Page(folder / "report.html").texts)


@pytest.mark.slow
def test_petavisions_output_gets_a_report_with_and_without_its_model(tmp_path):
    case = running.CASES["core/lca_learn_adaptive"]
    for words, has_network in (([], False), (["--model", case / "model.params"], True)):
        assert running.petapy(tmp_path, "report", case / "expected/output", "-o", "page.html", *words) == 0
        texts = Page(tmp_path / "page.html").texts
        assert "Weights over time" in texts
        assert ("Network" in texts) == has_network


def test_no_plugin_runs_unless_asked(tmp_path, capsys):
    plugin = "import pathlib\nimport petapy\n\npathlib.Path('ran').touch()\n\nclass Mine(petapy.Retina):\n    pass\n"
    (tmp_path / "mine.py").write_text(plugin)
    folder = finished(tmp_path, spiking_model(type="Mine") | {"plugins": ["mine.py"]})
    (tmp_path / "ran").unlink()
    for words in (["report", folder], ["info", folder], ["info", "model.yaml"], ["schema"]):
        assert running.petapy(tmp_path, *words) == 0
    assert not (tmp_path / "ran").exists()
    assert "Spikes" in Page(folder / "report.html").texts
    assert "--plugins would run" in capsys.readouterr().out
    assert running.petapy(tmp_path, "schema", "--plugins", "model.yaml") == 0
    assert '"const": "Mine"' in capsys.readouterr().out


def test_the_report_replaces_no_data(tmp_path, coding_run, capsys):
    assert running.petapy(tmp_path, "report", coding_run, "-o", coding_run / "pv.params") == 1
    assert "must end in .html" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("period", "is_far"), [(150, True), (1500, False)])
def test_codes_that_stop_far_from_the_minimiser_draw_a_warning(tmp_path, period, is_far):
    small = {"column.nbatch": 2, "vars.features": 48}
    with petapy.load(shipped.models()["lca"], set=small) as young:
        young.step(150 * 12)
        weights = young["Dictionary"].weights.data
    settings = small | {
        "vars.period": period,
        "vars.updates": 2,
        "Dictionary.dWMax": 0,
        "column.savePictures": False,
    }
    with petapy.load(shipped.models()["lca"], set=settings, output=tmp_path) as column:
        column["Dictionary"].weights.data = weights
        column.run()
        coder = petapy.SparseCoder.from_dictionary(weights, threshold=0.45, normalize=None, tol=0.002)
        best = coder.transform(column["Input"].activity)
        assert (np.linalg.norm(column["V1"].activity - best) > 0.2 * np.linalg.norm(best)) == is_far
    assert titles(tmp_path) == ["Not converged"] * is_far


@pytest.mark.slow
def test_the_report_of_a_model_that_solves(tmp_path):
    smaller = running.sets(vars__updates=3, vars__features=8, column__nbatch=2)
    assert running.petapy(tmp_path, "run", shipped.models()["dictionary"], "-o", "out", *smaller) == 0
    survey = Survey(petapy.open_run(tmp_path / "out"))
    assert (failures(survey), list(blind_spots(survey))) == ([], [])
    assert (tmp_path / "out/reconstruction_Recon.png").exists()
    assert running.petapy(tmp_path, "report", "out") == 0
    page = Page(tmp_path / "out/report.html")
    assert {"Weights over time", "Inputs and reconstructions", "Sparsity and unused features"} <= set(
        page.texts
    )
    assert sum(tag == "path" for tag, _ in page.tags) == 4
