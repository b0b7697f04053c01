import copy
import json
import shutil
import subprocess

import jsonschema
import pytest
import yaml

from petapy.engine.keywords import built_in_keywords
from petapy.reference.json_schema import json_schema
from tests.support import running

MODELS = sorted(
    path
    for folder in ("configs", "examples", "tests/keyword_models")
    for path in (running.ROOT / folder).rglob("*.yaml")
)
SMALL = {
    "column": {"nx": 4, "ny": 4},
    "layers": {"A": {"type": "ANNLayer"}, "B": {"type": "HyPerLayer"}},
    "connections": {"C": {"type": "IdentConn", "pre": "A", "post": "B", "channelCode": 0}},
}


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft7Validator(json.loads(json.dumps(json_schema(built_in_keywords()))))


def test_the_command_prints_a_valid_schema(tmp_path, capsys):
    assert running.petapy(tmp_path, "schema") == 0
    jsonschema.Draft7Validator.check_schema(json.loads(capsys.readouterr().out))


@pytest.mark.process
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_javascript_compiles_every_pattern(validator):
    """With the flag u, as validators such as Ajv do."""
    script = """JSON.parse(require("fs").readFileSync(0), (key, value) => {
        if (key == "pattern" && typeof value == "string") console.log(new RegExp(value, "u").source);
        return value;
    })"""
    done = subprocess.run(
        ["node", "-e", script], input=json.dumps(validator.schema), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "[zZ][eE][rR][oO][vV]" in done.stdout


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_shipped_models_validate(validator, path):
    assert [error.message for error in validator.iter_errors(yaml.safe_load(path.read_text()))] == []


@pytest.mark.parametrize(
    ("place", "value", "is_valid"),
    [
        ("layers.A.VThresh", "1e-3", True),
        ("layers.A.VThresh", "-infinity", True),
        ("layers.A.nf", "${3 - 2}", True),
        ("layers.A.InitVType", "zerov", True),
        ("layers.A.valueV", 2, True),
        ("layers.A.triggerLayerName", None, True),
        ("layers.A.sparseLayer", 1, True),
        ("connections.C.delay", [1], True),
        ("column.name", "sheet", True),
        ("layers.A.VTresh", 1, False),
        ("layers.B.VThresh", 1, False),
        ("layers.A.VThresh", "high", False),
        ("layers.A.nf", 0, False),
        ("layers.A.nf", 1.5, False),
        ("layers.A.nxScale", 0, False),
        ("layers.A.sparseLayer", "often", False),
        ("layers.A.InitVType", "RandomV", False),
        ("layers.A.type", "ANNLayr", False),
        ("layers.A.type", "IdentConn", False),
        ("layers.A", {"nf": 1}, False),
        ("connections.C.channelCode", 5, False),
        ("connections.C.delay", [-1], False),
        ("connections.C", {"type": "IdentConn", "pre": "A", "post": "B"}, False),
        ("column", {"nx": 4}, False),
        ("layer", {}, False),
    ],
)
def test_the_schema_agrees_with_check(validator, tmp_path, place, value, is_valid):
    model = parent = copy.deepcopy(SMALL)
    *path, last = place.split(".")
    for key in path:
        parent = parent[key]
    parent[last] = value
    assert validator.is_valid(model) == is_valid
    assert (running.petapy(tmp_path, "check", running.write_model(tmp_path, model)) == 0) == is_valid
