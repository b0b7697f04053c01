import os

import pytest

from petapy.modelfile.text import petavision_bytes
from petapy.modelfile.writers import lua_text, params_text

LATIN = b'HyPerCol "column" = { outputPath = "caf\xe9"; }; // d\xe9j\xe0\n'
MODELS = {
    ".yaml": "# A comment\ncolumn: {nx: 4}\n",
    ".params": '// A comment\nHyPerCol "column" = { nx = 4; };\n',
    ".lua": "-- A comment\nprint('HyPerCol \"column\" = { nx = 4; };')\n",
}


@pytest.fixture(params=MODELS)
def suffix(request):
    if request.param == ".lua":
        pytest.importorskip("lupa")
    return request.param


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_byte_order_mark_and_any_line_end_do_no_harm(read, suffix, line_end):
    model = read(MODELS[suffix].replace("\n", line_end).encode("utf-8-sig"), suffix)
    assert (model.errors, model.warnings, model.values) == ([], [], {"column": {"nx": 4}})


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_wide_encoding_gets_one_message(read, suffix, encoding):
    assert read(MODELS[suffix].encode(encoding), suffix).error.endswith("save it as UTF-8")


def test_yaml_names_the_line_that_is_not_text(read):
    latin = read(b"\xef\xbb\xbfcolumn: {nx: 4}\n\n# caf\xe9\n", ".yaml")
    assert latin.error.endswith("model.yaml:3: is not UTF-8 text; save it as UTF-8")
    assert "model.yaml:2: holds the control character U+001A" in read("# é\n\x1a", ".yaml").error


def test_a_latin_path_keeps_its_bytes_through_the_records(read):
    pytest.importorskip("lupa")
    groups = read(LATIN).document.groups
    for text, suffix in [(params_text(groups), ".params"), (lua_text(groups), ".lua")]:
        assert os.fsencode(read(petavision_bytes(text), suffix).values["column"]["outputPath"]) == b"caf\xe9"


def test_pasted_arithmetic_may_hold_no_break_spaces(read):
    assert read("column:\n  nx: ${2\xa0*\xa03}", ".yaml").values == {"column": {"nx": 6}}
