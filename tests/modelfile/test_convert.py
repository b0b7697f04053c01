import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from petapy.cli.config_file import read_config
from petapy.cli.main import main
from petapy.errors import Findings
from petapy.io.pvp import read_pvp, write_pvp
from petapy.modelfile.reading import read_model
from tests.support.running import petapy, write_model

CASES = Path(__file__).parents[1] / "conformance" / "cases"
RANK_OPTIONS = ("-rows", "-columns", "-batchwidth")
# These hold the clock, or the paths of the inputs, or checksums of those.
RECORDS = ("timers.txt", "pv.params", "pv.params.lua", "manifest.json")

MODEL = """HyPerCol "column" = { nx = 2; ny = 2; stopTime = 2; randomSeed = 1234567890; nbatch = 1; };
PvpLayer "In" = { inputPath = "data/in.pvp"; mirrorBCflag = 1; };
HyPerConn "InToOut" = { channelCode = 0; weightInitType = "UniformRandomWeight"; normalizeMethod = "none";
    plasticityFlag = false; dWMax = 3; };
ANNLayer "Out" = { phase = 1; InitVType = "UniformRandomV"; VMin = 0; leftover = "x"; nf = "two"; };
"""


def outputs(folder, ignored_suffixes=()):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix not in ignored_suffixes]
    current = (path for path in files if path.name not in RECORDS and "earlier" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in current}


def run(*words):
    assert main(["run", "--backend", "numpy", *words]) == 0


def runs_in_one_process(case):
    """The arguments of each run, without the layout of the ranks."""
    for settings in json.loads((case / "case.json").read_text()).get("runs", [{}]):
        words = settings.get("args", ["-p", "model.params"])
        if words[0].endswith(".cfg"):
            words = ["-p", read_config(case / words[0])["params"]]
        dropped = {at + step for at, word in enumerate(words) if word in RANK_OPTIONS for step in (0, 1)}
        yield [word for at, word in enumerate(words) if at not in dropped]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted(str(path.parent.relative_to(CASES)) for path in CASES.glob("*/*/case.json"))
)
def test_a_conformance_model_writes_the_same_bytes_as_yaml(name, tmp_path, monkeypatch):
    written = []
    for prepare in (Path.as_posix, as_yaml):
        folder = tmp_path / prepare.__name__
        shutil.copytree(CASES / name, folder, ignore=shutil.ignore_patterns("expected"))
        monkeypatch.chdir(folder)
        for words in runs_in_one_process(CASES / name):
            model = words.index("-p") + 1
            with contextlib.chdir(words[words.index("-w") + 1] if "-w" in words else "."):
                words[model] = prepare(folder / words[model])
            run(*words)
        written.append(outputs(folder, ignored_suffixes=(".yaml", ".log")))
    assert written[0].keys() == written[1].keys()
    assert [path for path in written[0] if written[0][path] != written[1][path]] == []


def as_yaml(model):
    """YAML looks for inputs beside itself first, so it goes where the original looks first."""
    target = Path(model.name).with_suffix(".yaml").absolute()
    assert main(["convert", str(model), str(target), "--overwrite"]) == 0
    return str(target)


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / "data").mkdir(parents=True)
    write_pvp(folder / "data" / "in.pvp", np.arange(4, dtype=np.float32).reshape(1, 2, 2, 1))
    (folder / "model.params").write_text(MODEL)
    monkeypatch.chdir(folder)
    return folder


def test_the_yaml_is_short_and_keeps_unread_entries_as_comments(project):
    assert main(["convert", "model.params", "model.yaml"]) == 0
    text = (project / "model.yaml").read_text()
    column = "nx: 2, ny: 2, exactTimes: false, stopTime: 2, randomSeed: 1234567890, errorOnNotANumber: false"
    assert f"column: {{{column}}}" in text
    assert "In: {type: PvpLayer, mirrorBCflag: true, inputPath: data/in.pvp}" in text
    for line in ("AMin: 0", "# not read: dWMax = 3", '# not read: leftover = "x"', '# not read: nf = "two"'):
        assert line in text


def test_there_and_back_through_other_folders(project, tmp_path, monkeypatch):
    assert main(["convert", "model.params", "../yaml/model.yaml"]) == 0
    assert main(["convert", "../yaml/model.yaml", "../back/again/model.params"]) == 0
    written = []
    for number, model in enumerate(["project/model.params", "yaml/model.yaml", "back/again/model.params"]):
        (tmp_path / str(number)).mkdir()
        monkeypatch.chdir(tmp_path / str(number))
        run(str(tmp_path / model))
        written.append(outputs(Path()))
    assert Path("output/Out.pvp") in written[0]
    assert written[0] == written[1] == written[2]


def test_a_path_that_both_folders_hold_keeps_its_meaning(project, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    write_pvp(tmp_path / "data" / "in.pvp", np.full((1, 2, 2, 1), 7, np.float32))
    monkeypatch.chdir(tmp_path)
    assert main(["convert", "project/model.params", "project/model.yaml"]) == 0
    run("project/model.yaml")
    assert np.all(np.asarray(read_pvp("output/In.pvp").values) == 7)


def test_yaml_numbers_that_stand_for_text_get_quotes(project):
    (project / "a.yaml").write_text("vars: {n: 2}\ncolumn: {nx: '${n * 2}', ny: 1, outputPath: 007}")
    assert main(["convert", "a.yaml", "a.params"]) == 0
    text = " ".join((project / "a.params").read_text().split())
    defaults = "exactTimes = true; errorOnNotANumber = true;"
    assert f'{{ nx = 4; ny = 1; outputPath = "007"; {defaults} lastCheckpointDir = "007/Last"; }};' in text


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("column: {nx: 1, ny: 1}", "a.yaml", "the source itself"),
        ("column: {nx: 1, ny: 1}", "model.params", "add --overwrite"),
        ("column: {nx: 1, ny: 1}", "b.yaml", "YAML already"),
        ("column: {nx: 1, ny: 1}", "b.pvp", "converts to a .yaml or .params"),
        ("column: {nx: 1}", "b.params", "ny is required"),
        ("column: {nx: 1, ny: 1}\nplugins: [x.py]", "b.params", "cannot name plugins"),
        ("column: {nx: 1, ny: 1, outputPath: 'a\"b'}", "b.params", "column.outputPath"),
    ],
)
def test_a_refusal_changes_no_file(project, capsys, text, target, message):
    (project / "a.yaml").write_text(text)
    before = outputs(project)
    assert main(["convert", "a.yaml", target]) == 1
    assert message in capsys.readouterr().err
    assert outputs(project) == before


def test_data_files_convert_too(project):
    assert main(["convert", "data/in.pvp", "in.npz"]) == 0
    assert np.load("in.npz")["values"].ravel().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        *(("model.params", f"mine{suffix}") for suffix in (".yaml", ".params")),
        *(("data/in.pvp", f"mine{suffix}") for suffix in (".pvp", ".h5", ".npz", ".NPZ")),
    ],
)
def test_only_overwrite_replaces_a_file(project, source, target, is_link):
    if is_link:
        Path(target).symlink_to("/not/mounted")
    else:
        Path(target).write_text("mine")
    before = outputs(project)
    assert main(["convert", source, target]) == 1
    assert (outputs(project), Path(target).is_symlink()) == (before, is_link)
    assert main(["convert", source, target, "--overwrite"]) == 0
    assert {path for path, data in outputs(project).items() if data != before.get(path)} == {Path(target)}


def test_bytes_that_are_not_utf8_stay_in_params_and_keep_out_of_yaml(project, capsys):
    Path("a.params").write_bytes(b'HyPerCol "c" = { nx = 1; ny = 1; outputPath = "caf\xe9"; };')
    assert main(["convert", "a.params", "b.params"]) == 0
    assert b'"caf\xe9"' in Path("b.params").read_bytes()
    assert main(["convert", "a.params", "b.yaml"]) == 1
    assert "a.params:1: c: outputPath = 'caf\\udce9' is not UTF-8" in capsys.readouterr().err
    Path("a.params").write_bytes(b'HyPerCol "c" = { nx = 1; ny = 1; note = "caf\xe9"; };')
    assert main(["convert", "a.params", "b.yaml"]) == 0
    assert '# not read: note = "caf\\xe9"' in Path("b.yaml").read_text()


def test_a_small_seed_becomes_the_one_that_petavision_needs(tmp_path):
    layers = {"A": {"type": "ConstantLayer", "InitVType": "UniformRandomV"}}
    write_model(tmp_path, {"column": {"nx": 4, "ny": 4, "randomSeed": 1}, "layers": layers})
    assert petapy(tmp_path, "convert", "model.yaml", "model.params") == 0
    assert read_model(tmp_path / "model.params", Findings()).groups[0].entries["randomSeed"].value >= 10**7
    for suffix in ("yaml", "params"):
        assert petapy(tmp_path, "run", f"model.{suffix}", "--backend", "numpy", "-o", suffix) == 0
    assert (tmp_path / "yaml/A.pvp").read_bytes() == (tmp_path / "params/A.pvp").read_bytes()


@pytest.mark.parametrize("folder", [{}, {"outputPath": "first"}])
def test_the_last_checkpoint_of_a_converted_model_follows_its_output(folder, tmp_path):
    column = {"nx": 1, "ny": 1, "stopTime": 1, **folder}
    (tmp_path / "m.yaml").write_text(f"column: {column}\nlayers: {{A: {{type: ANNLayer}}}}")
    assert petapy(tmp_path, "convert", "m.yaml", "m.params") == 0
    assert petapy(tmp_path, "run", "m.params", "-o", "other", "--backend", "numpy") == 0
    assert list(tmp_path.glob("*/Last")) == [tmp_path / "other/Last"]


def test_a_list_in_a_file_is_written_out(tmp_path):
    np.save(tmp_path / "times.npy", [1, 2.5])
    layers = {"A": {"type": "SpikeLayer", "times": {"file": "times.npy"}, "neurons": 0}}
    write_model(tmp_path, {"column": {"nx": 1, "ny": 1, "stopTime": 1}, "layers": layers})
    assert petapy(tmp_path, "convert", "model.yaml", "other/m.params") == 0
    assert read_model(tmp_path / "other/m.params", Findings()).groups[1].entries["times"].value == (1, 2.5)
