import pytest

from petapy.modelfile.document import INFINITY

pytest.importorskip("lupa")

START = """package.path = package.path .. ";" .. os.getenv("PV_SOURCEDIR") .. "/parameterWrapper/?.lua"
local pv = require "PVModule"
local model = { column = { groupType = "HyPerCol"; nx = 4 } }
"""


@pytest.mark.parametrize(
    "ending",
    [
        "pv.printConsole(model)",
        "pv.printConsole(model) os.exit(0) print('unreached')",
        "print(pv.createParamsFileString(model))",
        "io.stdout:write(pv.createParamsFileString(model)) io.stdout:close()",
        "print('not the model') paramsFileString = pv.createParamsFileString(model)",
        "dofile('/nowhere/PVModule.lua').printConsole(model)",
    ],
)
def test_both_kinds_of_script(read, ending, capfd):
    model = read(START + ending, ".lua")
    assert (model.errors, model.values) == ([], {"column": {"nx": 4}})
    assert capfd.readouterr().out == ""


def test_the_module(read):
    model = read(
        START
        + """local shared = { 1, 2.5 }
        local layer = { groupType = "L"; a = shared; b = shared; c = -infinity; d = NULL; e = print }
        layer.f = 1 / 3
        pv.addGroup(model, "Z", layer, { c = "é" })
        pv.addMultiGroups(model, { B = layer })
        model.B.a[1] = 7
        pv.paramSweep(model, "B", "f", { 1, 2 })
        pv.printConsole(model)""",
        ".lua",
    )
    assert list(model.values) == ["column", "B", "Z"]
    assert model.values["B"] == {
        "a": (7, 2.5),
        "b": (1, 2.5),
        "c": -INFINITY,
        "e": None,
        "f": 0.33333333333333,
    }
    assert (model.values["Z"]["a"], model.values["Z"]["c"]) == ((1, 2.5), "é")
    assert model.sweeps == {"B.f": [1, 2]}


def test_a_script_finds_the_files_beside_it(read, tmp_path):
    (tmp_path / "sizes.lua").write_text("return 8")
    script = 'model.column.nx = require "sizes" + dofile("sizes.lua") pv.printConsole(model)'
    windows_text = "\ufeff#!/usr/bin/lua\r\n" + START.replace("\n", "\r\n") + script
    assert read(windows_text, ".lua").values == {"column": {"nx": 16}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = = 1", "unexpected symbol"),
        ("x = nothing.here", "nothing"),
        ("error({})", "table"),
        ("os.exit(1)", "failure"),
        ("pv.addGroup(model, 'column', {})", "already has a group column"),
        ("pv.addGroup(model, 'A', {}, { nf = 1 })", "cannot override nf"),
        ("model.me = model pv.deepCopy(model)", "contains itself"),
        ("model.A = 3 pv.printConsole(model)", "A is not a group"),
        ("model.column.nx = 0 / 0 pv.printConsole(model)", "column.nx is not a number"),
        ("model.column.s = '\"; nx = 1' pv.printConsole(model)", "double quote"),
        ("pv.batchSweep(model)", "retired"),
        ("require 'PVSubnets'", "not provided"),
    ],
)
def test_errors_name_the_line_of_the_script(read, text, message):
    error = read(START + text, ".lua").error
    assert "model.lua:4: " in error
    assert message in error


@pytest.mark.parametrize(
    ("text", "message"),
    [("x = 1", "neither sets"), ("while true do print(('x'):rep(99)) end", "limit of 8 MiB")],
)
def test_scripts_without_a_model(read, text, message):
    assert message in read(text, ".lua").error
