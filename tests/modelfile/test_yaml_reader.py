from pathlib import Path

import numpy as np
import pytest

from petapy.errors import Location
from petapy.modelfile.document import INFINITY
from petapy.modelfile.form_text import as_listed

VARS = "vars: {period: 400, lambda: 1e-3, half: '${period / 2}', name: run, delays: [0, 1]}\n"
MODEL = (
    VARS
    + """column: {name: world, stopTime: "${period * 50}"}
layers:
  A: &plain {type: ANNLayer, nf: 2, phase: 1}
  B:
    nf: 3
    <<: *plain
connections:
  AB: {type: IdentConn, pre: A, post: B}
probes:
"""
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("010", 10),
        ("1_000", 1000),
        ("2024_01", "2024_01"),
        ("'12'", "12"),
        ("TRUE", True),
        ("off", False),
        ("-.inf", -INFINITY),
        ("infinity", INFINITY),
        ("NULL", None),
        ("none", "none"),
        ("été/*.png", "été/*.png"),
        ("[1, '${half}']", (1, 200)),
        ("${period * 50}", 20000),
        ("${-2 ** 3 + max(period // 3, 1) % 100}", 25),
        ("${round(lambda * 1234, 2)}", 1.23),
        ("${delays}", (0, 1)),
        ("out/${name}_${half}_${lambda}", "out/run_200_0.001"),
        ("$${period}", "${period}"),
    ],
)
def test_values(read, text, value):
    model = read(f"{VARS}column:\n  x: {text}\n", ".yaml")
    assert (model.errors, model.values) == ([], {"column": {"x": value}})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${perod}", "did you mean period?"),
        ("${1 / 0}", "cannot be computed"),
        ("${9 ** 9 ** 9}", "cannot be computed"),
        ("${(-1) ** 0.5}", "cannot be computed"),
        ("${name * 3}", "not a number"),
        ("${__import__('os').getcwd()}", "not arithmetic"),
        ("${period.real}", "not arithmetic"),
        ("${" + "1+" * 200 + "1}", "limit"),
        ("a${period", "closing"),
        ("a${delays}", "inside text"),
        ("[1, two]", "only numbers"),
        ("{a: 1}", "expected a number"),
        ("1e999", "too large"),
        ("!!python/name:os.getcwd ''", "tag"),
        ("[${period}]", "needs quotes"),
        ("*nowhere", "further up"),
        ("&loop [*loop]", "further up"),
        ("[" * 50 + "]" * 50, "nested deeper"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_values(read, text, message):
    model = read(f"{VARS}column:\n  x: {text}\n", ".yaml")
    assert message in model.error
    assert model.error_lines == [3]


def test_sections_merges_short_forms_and_lines(read):
    model = read(MODEL, ".yml")
    assert model.errors == []
    assert model.keywords == {"world": "HyPerCol", "A": "ANNLayer", "B": "ANNLayer", "AB": "IdentConn"}
    assert model.values["B"] == {"nf": 3, "phase": 1}
    assert model.values["AB"] == {"preLayerName": "A", "postLayerName": "B"}
    assert {name: entry.location.line for name, entry in model.document.groups[2].entries.items()} == {
        "nf": 6,
        "phase": 4,
    }


def test_a_file_from_windows_with_tabs_reads_like_a_clean_one(read):
    untidy = "\ufeff" + MODEL.replace("  ", "\t").replace(": ", ":\t").replace("\n", " \r\n\t\r\n")
    assert read(untidy, ".YAML").values == read(MODEL, ".yaml").values


def test_a_number_remembers_its_spelling(read):
    assert (
        read("column: {outputPath: 007}", ".yaml").document.groups[0].entries["outputPath"].spelling == "007"
    )


def test_order(read):
    assert list(read(MODEL + "order: [B, AB]", ".yaml").values) == ["world", "B", "AB", "A"]


def test_all_mistakes_are_reported(read):
    model = read(
        """column: {nx: 1, nx: 2}
layers:
  A: {nf: 1}
  B: ANNLayer
  C: {type: ANNLayer}
connections:
  C: {type: IdentConn}
  D: {type: IdentConn, pre: C, preLayerName: C}
probs: {}
order: [DD]
sweeps: {C.nf: 3}
""",
        ".yaml",
    )
    assert model.error_lines == [1, 3, 4, 7, 8, 9, 10, 11]
    assert any("did you mean probes?" in error for error in model.errors)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs a column"),
        ("- a", "expected the sections"),
        ("column: {}\n---\ncolumn: {}", "one model"),
        ("column: {}\nvars: {a: '${a}'}", "a -> a"),
        (b"column: {outputPath: caf\xe9}", "UTF-8"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "aliases"),
    ],
    ids=range(6),
)
def test_unusable_files(read, text, message):
    assert message in read(text, ".yaml").error


def test_text_cannot_be_doubled_without_end(read):
    doublings = "".join(f"  v{n + 1}: ${{v{n}}}${{v{n}}}\n" for n in range(60))
    assert "limit of 4096" in read(f"column: {{}}\nvars:\n  v0: x\n{doublings}", ".yaml").errors[0]


def test_sweeps_of_parameters_and_vars(read):
    model = read(MODEL + "sweeps: {vars.period: [2, 4], A.nf: [5, '${half}'], AB.pre: [A, B]}", ".yaml")
    assert model.errors == []
    assert model.sweeps == {"world.stopTime": [100, 200], "A.nf": [5, 2], "AB.preLayerName": ["A", "B"]}


@pytest.mark.parametrize(
    ("sweeps", "message"),
    [("{vars.name: [a, b]}", "changes no parameter"), ("{vars.period: [1], A.nf: [1, 2]}", "same number")],
)
def test_bad_sweeps_of_vars(read, sweeps, message):
    assert message in read(f"{MODEL}sweeps: {sweeps}", ".yaml").error


@pytest.mark.parametrize(
    ("given", "value"),
    [
        ("0.4", 0.4),
        ("[1, 2]", (1, 2)),
        ("'12'", "12"),
        ("*.png #1: a", "*.png #1: a"),
        ("", ""),
        ("NULL", None),
        (None, None),
        (True, True),
        (np.float32(0.5), 0.5),
        (np.arange(2), (0, 1)),
        (-np.inf, -INFINITY),
        (Path("12"), "12"),
    ],
)
@pytest.mark.parametrize(
    ("text", "suffix"), [(MODEL, ".yaml"), ('HyPerCol "world" = { };', ".params")], ids="yp"
)
def test_overrides(read, text, suffix, given, value):
    entry = read(text, suffix, {"column.x": given}).document.groups[0].entries["x"]
    assert (as_listed(entry.value), entry.location) == (value, Location("--set"))


def test_an_overridden_var_reaches_what_uses_it(read):
    model = read(MODEL, ".yaml", {"vars.period": "10", "A.nf": "${half}"})
    assert (model.values["world"], model.values["A"]["nf"]) == ({"stopTime": 500}, 5)


def test_an_override_names_the_column(read):
    assert read(MODEL, ".yaml", {"column.name": "007"}).document.groups[0].name == "007"


def test_an_override_replaces_a_sweep(read):
    model = read(MODEL + "sweeps: {A.nf: [1, 2]}", ".yaml", {"A.nf": 7})
    assert (model.values["A"]["nf"], model.sweeps, len(model.warnings)) == (7, {}, 1)


@pytest.mark.parametrize(
    ("target", "value", "message"),
    [
        ("vars.perod", "1", "did you mean period?"),
        ("ab.delay", "1", "did you mean AB?"),
        ("stopTime", "1", "column.stopTime"),
        ("A.nf", "[1,", "neither a list"),
        ("A.nf", {}, "found name: value pairs"),
    ],
)
def test_bad_overrides(read, target, value, message):
    error = read(MODEL, ".yaml", {target: value}).error
    assert error.startswith(f"--set: {target}")
    assert message in error
