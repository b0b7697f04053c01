import os

import pytest

from petapy.datasets.folders import folder_pattern, matching_files
from petapy.datasets.lists import read_lines, read_list
from petapy.errors import DataError


def test_an_untidy_list_reads_like_a_clean_one(tmp_path):
    (tmp_path / "list").write_bytes("\ufeffcafé 1.png\r\n\r\n\t b.png \r// c.png\n".encode())
    assert read_list(tmp_path / "list", comments=True) == ["café 1.png", "b.png"]
    assert read_lines(tmp_path / "list") == ["café 1.png", "", "b.png", "// c.png"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \n", "names no files"),
        (b"a\ns3://b/c.png", "list:2: .* is a URL"),
        ("a".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_lists(tmp_path, data, message):
    (tmp_path / "list").write_bytes(data)
    with pytest.raises(DataError, match=message):
        read_list(tmp_path / "list")


def test_a_listed_name_may_hold_any_bytes(tmp_path):
    (tmp_path / "list").write_bytes(b"caf\xe9.png\n")
    assert list(map(os.fsencode, read_list(tmp_path / "list"))) == [b"caf\xe9.png"]


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_a_folder_gives_its_visible_files_in_natural_order(tmp_path):
    names = [
        "9/z.png",
        "10/a.PNG",
        "b.png",
        "b01.png",
        "b1.png",
        "b2.png",
        "b10.png",
        "b10_2.png",
        "b10_11.png",
    ]
    touch(tmp_path / "set [1]", *names, "._b.png", ".cache/c.png")
    assert matching_files(folder_pattern("set [1]"), tmp_path) == [f"set [1]/{name}" for name in names]


@pytest.mark.parametrize("pattern", ["set/**/*", "set/**", "s*/**/*.png", "set/**/**/*.png"])
def test_a_link_is_followed_once(tmp_path, pattern):
    touch(tmp_path, "set/a.png", "set/real/b.png", "outside/c.png", "unrelated/d.png")
    links = {"here": ".", "up": "..", "alias": "real", "more": "../outside", "same": "../outside"}
    for name, target in (links | {"more/back": "../set"}).items():
        (tmp_path / "set" / name).symlink_to(target)
    assert matching_files(pattern, tmp_path) == ["set/a.png", "set/more/c.png", "set/real/b.png"]
