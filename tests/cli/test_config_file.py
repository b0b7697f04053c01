import os

import pytest

from petapy.cli.config_file import read_config
from petapy.errors import ModelError


def test_settings_are_typed_and_the_last_one_holds(tmp_path):
    path = tmp_path / "run.cfg"
    lines = [
        "\ufeff# A comment",
        "",
        " OutputPath : a:b ",
        "NumThreads:-",
        "Restart:T",
        "NumRows:1",
        "numrows:2",
    ]
    path.write_bytes("\r\n".join(lines).encode())
    assert read_config(path) == {"output": "a:b", "threads": None, "restart": True, "rows": 2}


def test_all_mistakes_are_reported(tmp_path):
    path = tmp_path / "run.cfg"
    path.write_text("NumThread:1\nNumThreads:0\nDryRun:maybe\nRandomSeed:-1\nno colon\n")
    with pytest.raises(ModelError, match="did you mean NumThreads") as caught:
        read_config(path)
    assert [problem.location.line for problem in caught.value.problems] == [1, 2, 3, 4, 5]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"absent\.cfg: cannot be read"):
        read_config(tmp_path / "absent.cfg")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_wide_encoding_gets_one_message(tmp_path, encoding):
    path = tmp_path / "run.cfg"
    path.write_text("NumRows:1\nNumColumns:2\n", encoding=encoding)
    with pytest.raises(ModelError, match="save it as UTF-8") as caught:
        read_config(path)
    assert len(caught.value.problems) == 1


def test_a_latin_path_keeps_its_bytes(tmp_path):
    path = tmp_path / "run.cfg"
    path.write_bytes(b"# d\xe9j\xe0\nOutputPath:caf\xe9\n")
    assert os.fsencode(read_config(path)["output"]) == b"caf\xe9"


@pytest.mark.parametrize(
    ("text", "path"),
    [("a b  # checked", "a b"), ('"a # b" # checked', "a # b"), ("'a b'", "a b"), ("run #3", "run #3")],
)
def test_quotes_and_comments_are_no_part_of_a_path(tmp_path, text, path):
    (tmp_path / "run.cfg").write_text(f"OutputPath: {text}\n")
    assert read_config(tmp_path / "run.cfg") == {"output": path}
