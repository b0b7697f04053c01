"""A script's arguments, files and commands."""

from pathlib import Path

import pytest

from tests.support.running import petapy

pytest.importorskip("lupa")

START = """local pv = require "PVModule"
local model = { column = { groupType = "HyPerCol"; nx = 4; ny = 2 } }
local function text() return pv.createParamsFileString(model) end
local function write(name, content, mode) local f = assert(io.open(name, mode or "w")) f:write(content) f:close() end
"""
PRINT = " print(text())"
MODEL = {"column": {"nx": 4, "ny": 2}}


@pytest.fixture(autouse=True)
def in_a_folder_with_notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("7\n")
    Path("made.params").write_text("mine")


def files():
    return {path.name: path.read_text() for path in Path().iterdir() if path.name != "model.lua"}


UNTOUCHED = {"notes.txt": "7\n", "made.params": "mine"}


def test_arguments_arrive_in_both_ways(read):
    script = (
        "model.column = { groupType = 'HyPerCol', a = arg[1], b = select(2, ...), n = #arg, me = arg[0] }"
    )
    model = read(START + script + PRINT, ".lua", script_arguments=["3", "-é x"])
    assert model.values["column"] == {"a": "3", "b": "-é x", "n": 2, "me": str(Path("model.lua").absolute())}


def test_only_a_script_takes_arguments(read):
    assert "only a Lua script" in read("column: {}", ".yaml", script_arguments=["3"]).error


@pytest.mark.parametrize("runs_commands", [True, False])
@pytest.mark.parametrize(
    "ending",
    [
        "io.output('made.params') pv.printConsole(model)",
        "io.output('made.params') pv.printConsole(model) io.close() os.exit()",
        "local f = io.open('made.params', 'wb') io.output(f) pv.printConsole(model) io.close(f) print('Done')",
        "io.open('made.params', 'w+'):write(text())",
        "write('notes.txt', text())",
        "write('no/such/folder/made.params', text())",
        "write('made.params', '// Made\\n') write('./made.params', text(), 'a')",
        "write('draft', text()) os.rename('draft', 'made.params')",
        "write('made.params', text()) write('copy.params', io.open('made.params'):read('a'))",
        "write('new.params', text()) os.remove('new.params')",
        "write('/dev/stdout', text())",
        "io.output('notes.txt') os.execute('true') pv.printConsole(model)",
    ],
)
def test_a_written_model_is_taken_and_replaces_no_file(read, ending, runs_commands):
    model = read(START + ending, ".lua", runs_commands=runs_commands)
    assert (model.errors, model.values, files()) == ([], MODEL, UNTOUCHED)


def test_a_stale_model_file_is_pointed_out(read):
    assert "made.params is left as it was" in read(START + "write('made.params', text())", ".lua").warnings[0]


def test_a_script_that_gives_up_shows_why_and_leaves_the_model_file(read, caplog):
    caplog.set_level("INFO")
    model = read(START + "io.output('made.params') print('Give a size')", ".lua")
    assert "nor prints or writes a model" in model.error
    assert (caplog.messages, files()) == (["Give a size"], UNTOUCHED)


@pytest.mark.parametrize("name", ["n .. '.params'", "'made.params'"])
def test_several_models_are_refused(read, name):
    script = f"for n = 1, 2 do model.column.nx = n write({name}, text()) end"
    assert "writes 2 models" in read(START + script, ".lua").error


def test_a_trusted_script_shares_its_other_files_with_its_commands(read):
    script = """write('list.txt', '') os.execute('echo a >> list.txt') write('list.txt', 'b\\n', 'a')
        write('size', '5') model.column.nx = io.popen('cat size'):read('n') os.remove('size')
        write('height.lua', 'return 6') model.column.ny = require 'height' os.remove('height.lua')
        io.open('notes.txt', 'w'):write('new')"""
    model = read(START + script + PRINT, ".lua")
    assert (model.values, model.warnings) == ({"column": {"nx": 5, "ny": 6}}, [])
    assert files() == UNTOUCHED | {"list.txt": "a\nb\n", "notes.txt": "new"}


def test_pipes_carry_text_both_ways_and_give_the_status(read):
    script = """model.column.nx = select(3, io.popen('exit 3'):close())
        local sorter = io.popen('sort > sorted', 'w') sorter:write('b\\na\\n') assert(io.close(sorter))"""
    assert read(START + script + PRINT, ".lua").values["column"]["nx"] == 3
    assert Path("sorted").read_text() == "a\nb\n"


@pytest.mark.parametrize(
    "action",
    [
        "os.execute('touch ran')",
        "require('os').execute('touch ran')",
        "io.popen('touch ran'):close()",
        "io.popen('cat > ran', 'w'):write('x')",
        "os.remove('notes.txt')",
        "os.rename('notes.txt', 'ran')",
        "write('ran', 'x') os.rename('ran', 'notes.txt')",
        "io.output('notes.txt')",
        *(f"write('notes.txt', 'x', '{mode}')" for mode in ("w", "a", "r+", "w+b")),
    ],
)
def test_an_untrusted_script_changes_nothing(read, action):
    model = read(START + action + PRINT, ".lua", runs_commands=False)
    assert (model.values, files()) == (MODEL, UNTOUCHED)
    assert "skipped without --plugins" in model.warnings[0]


def test_an_untrusted_script_reads_back_what_it_wrote(read):
    script = """write('notes.txt', '8\\n', 'a') model.column.nx = 0
        for line in io.lines('notes.txt') do model.column.nx = model.column.nx + line end
        local name = os.tmpname() write(name, 'return 3') model.column.ny = dofile(name)"""
    assert read(START + script + PRINT, ".lua", runs_commands=False).values == {"column": {"nx": 15, "ny": 3}}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("package.loadlib('./fast.so', '*')", "only with --plugins"),
        ("package.cpath = './?.txt' require 'notes'", "only with --plugins"),
        ("debug.getupvalue(io.open, 1)", "nil value"),
        ("python.builtins.open('ran', 'w')", "nil value"),
    ],
)
def test_an_untrusted_script_has_no_other_way_out(read, action, message):
    assert message in read(START + action + PRINT, ".lua", runs_commands=False).error


def test_a_script_knows_its_own_file(read, tmp_path):
    script = "model.column.me = debug.getinfo(1, 'S').source"
    model = read(START + script + PRINT, ".lua", runs_commands=False)
    assert model.values["column"]["me"] == f"@{tmp_path / 'model.lua'}"


@pytest.mark.parametrize("command", [["info", "model.lua"], ["convert", "model.lua", "model.yaml"]])
@pytest.mark.parametrize("flags", [[], ["--plugins"]])
def test_commands_pass_arguments_and_trust_only_on_request(tmp_path, capsys, command, flags):
    Path("model.lua").write_text(START + "os.execute('touch ran') model.column.nx = tonumber(arg[1])" + PRINT)
    assert petapy(tmp_path, *command, "12", *flags) == 0
    assert Path("ran").exists() == bool(flags)
    assert "12 x 2" in capsys.readouterr().out or "nx: 12" in Path("model.yaml").read_text()


@pytest.mark.parametrize(
    "action",
    [
        "model.column.nx = io.popen('echo 9'):read('n') or 1",
        "model.column.nx = os.execute('test -d nowhere') and 1 or 9",
        "os.execute('echo 9 > notes.txt') model.column.nx = io.open('notes.txt'):read('n')",
    ],
)
def test_a_model_that_depends_on_a_command_converts_only_with_it(tmp_path, action):
    Path("model.lua").write_text(START + action + PRINT)
    assert petapy(tmp_path, "convert", "model.lua", "model.yaml") == 1
    assert files() == UNTOUCHED
    assert petapy(tmp_path, "convert", "model.lua", "model.yaml", "--plugins") == 0
    assert "nx: 9" in Path("model.yaml").read_text()
