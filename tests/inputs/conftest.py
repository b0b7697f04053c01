from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from petapy.backends.choice import BackendChoice
from petapy.engine.options import RunOptions
from petapy.engine.simulation import Simulation
from petapy.errors import Findings
from petapy.modelfile.reading import read_model


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def build():
    """Make a column of 4 x 4 cells from layers, and keep its model in model.yaml."""
    with ExitStack() as columns:

        def column_of(layers, connections=None, *, backend="numpy", restart=None, **settings):
            column = {"nx": 4, "ny": 4, "randomSeed": 12345678, "outputPath": "out", **settings}
            model = {"column": column, "layers": layers, "connections": connections or {}}
            Path("model.yaml").write_text(yaml.safe_dump(model, sort_keys=False))
            findings = Findings()
            options = RunOptions(backend=BackendChoice(backend), restart=restart and Path(restart))
            document = read_model(Path("model.yaml"), findings, {})
            return columns.enter_context(closing(Simulation(document, findings, options)))

        yield column_of


@pytest.fixture
def build_params():
    """The same from the groups of a .params file, which has PetaVision's defaults."""
    with ExitStack() as columns:

        def column_of(groups, settings=""):
            column = f'HyPerCol "column" = {{ nx = 4; ny = 4; randomSeed = 12345678; {settings} }};'
            Path("model.params").write_text(f"{column}\n{groups}")
            findings, options = Findings(), RunOptions(backend=BackendChoice("numpy"))
            document = read_model(Path("model.params"), findings, {})
            return columns.enter_context(closing(Simulation(document, findings, options)))

        yield column_of


@pytest.fixture
def warnings(caplog):
    """Gives the messages that petapy has logged as warnings so far."""
    return lambda: [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


@pytest.fixture
def photos():
    """Five grey pictures of different sizes in photos/, as arrays from 0 to 1."""
    Path("photos").mkdir()
    chance = np.random.default_rng(0)
    sizes = [(4, 4), (2, 3), (9, 8), (3, 7), (6, 6)]
    pictures = [chance.integers(1, 256, size=size, dtype=np.uint8) for size in sizes]
    for name, picture in zip(("ant", "bee", "cat", "dog", "émeu"), pictures, strict=True):
        Image.fromarray(picture).save(f"photos/{name}.png")
    return [picture / 255 for picture in pictures]
