"""A keyword with state that it does not declare fails here."""

import shutil

import pytest

from petapy.engine.keywords import built_in_keywords
from petapy.errors import Findings
from petapy.modelfile.reading import read_model
from petapy.storage.checkpoints.folders import numbered
from tests.support.keyword_models import MODELS, copy_model, covering, keywords_of
from tests.support.models import every
from tests.support.running import differing, petapy, sets

# Only a Python program can feed it, and tests/layers covers that.
FED_FROM_PYTHON = {"ArrayLayer"}


def test_the_models_use_every_keyword():
    assert built_in_keywords().keys() - FED_FROM_PYTHON - set().union(*map(keywords_of, MODELS)) == set()


@pytest.mark.parametrize(
    ("name", "backend"),
    [(name, "cpu") for name in MODELS]
    + [(name, b) for name in covering() for b in ("numpy", "cuda-emulated")],
)
@pytest.mark.slow
def test_a_restart_writes_the_same_bytes(name, backend, tmp_path):
    whole, restarted = tmp_path / "whole", tmp_path / "restarted"
    model = copy_model(name, whole)
    steps = steps_of(whole / model)
    words = ["run", model, "--backend", backend, *every(max(1, (steps + 1) // 2)), "-o", "output"]
    words += sets(column__checkpointWriteTriggerMode="step", column__errorOnUnusedParam="false")
    assert petapy(whole, *words) == 0
    shutil.copytree(whole, restarted)
    for later in numbered(restarted / "output/checkpoints")[:1] if steps else []:
        shutil.rmtree(later)
    assert petapy(restarted, *words, "-r") == 0
    assert differing(whole, restarted) == []


def steps_of(path):
    entries = read_model(path, Findings()).groups[0].entries
    return round(entries["stopTime"].value / (entries["dt"].value if "dt" in entries else 1))
