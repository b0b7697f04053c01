import pytest

from petapy.errors import DataError
from petapy.io.lists import folder_pattern, matching_files, read_lines, read_list


def test_an_untidy_list_reads_like_a_clean_one(tmp_path):
    (tmp_path / "list").write_bytes("\ufeffcafé 1.png\r\n\r\n\t b.png \r// c.png\n".encode())
    assert read_list(tmp_path / "list", comments=True) == ["café 1.png", "b.png"]
    assert read_lines(tmp_path / "list") == ["café 1.png", "", "\t b.png ", "// c.png"]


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


def test_a_folder_gives_its_visible_files_in_order(tmp_path):
    for name in ("z.png", "cats/a.PNG", "b.png", "notes.txt", "._b.png", ".cache/c.png"):
        file = tmp_path / "set [1]" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    found = matching_files(folder_pattern("set [1]"), tmp_path, {".png"})
    assert found == ["set [1]/b.png", "set [1]/cats/a.PNG", "set [1]/z.png"]
