from pathlib import Path

import pytest

from petapy.datasets.labels import WholeNames
from petapy.errors import PetapyError


@pytest.mark.parametrize(
    ("classes", "labelled"),
    [
        ("ant elephant photo", {"photos/ant/0.png": "ant", "photos/elephant/0.png": "elephant"}),
        ("cat dog", {"dog/with_cat.png": "dog", "hot_dog/1.png": "", "other/Cat.png": ""}),
        ("1 3 10", {"1/train/3/1.png": "3", "1/train/10/3.png": "10"}),
        ("1 3", {"digits/3/1.png": "3", "digits/3/2.png": "3"}),
        ("cat dog", {"/home/cat/pets/dog.12.jpg": "dog", "/home/cat/pets/cat7.jpg": "cat"}),
        ("cat dog", {"a/catalog.png": "", "a/cat_and_dog.png": "cat dog"}),
        ("dog hot_dog c1 png", {"hot_dog_1.png": "hot_dog", "c10.png": "", "c1_0.png": "c1"}),
        ("pet cat", {"x/pet/cat/1.png": "pet cat", "x/wild/cat/1.png": "cat"}),
        ("cat dog", {"cat/day/1.png": "cat", "cat/night/1.png": "cat"}),
        ("/0/ a/1/ _b_", {"a/0/1.png": "/0/", "a/1/0.png": "a/1/", "a/2/x_b_y.png": "_b_"}),
        ("a.png a+", {"x/a.png": "a.png", "a+/aa.png": "a+"}),
        ("émeu", {"e\u0301meu/1.png": "émeu", "x/e\u0301meu_2.png": "émeu"}),
    ],
)
def test_classes_are_whole_names(classes, labelled):
    names = WholeNames(classes.split(), list(labelled))
    for path, expected in labelled.items():
        assert names.matches(path) == [name in expected.split() for name in classes.split()], path


def labelled_photos(build, text, **options):
    Path("classes.txt").write_bytes(text.encode())
    parser = {"type": "FilenameParsingLayer", "inputLayerName": "In", "classList": "classes.txt", "nf": 2}
    images = {"type": "ImageLayer", "inputPath": "photos", "displayPeriod": 1, "phase": 1}
    column = build({"In": images, "Label": parser | options}).start()
    column.step()
    return column["Label"].activity[0, 3, 3].tolist()


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("text", ["\ufeffbee\r\nant\r\n\r\n", "bee \t\n \n ant\u00a0"])
def test_an_untidy_class_list_reads_like_a_clean_one(build, photos, warnings, text, whole):
    assert labelled_photos(build, text, matchWholeNames=whole) == [-1, 1]
    assert warnings() == []


def test_a_blank_line_is_a_class_only_to_petavision(build, photos, warnings):
    with pytest.raises(PetapyError, match="has 1 classes, but nf is 2"):
        labelled_photos(build, "bee\n\n")
    assert labelled_photos(build, "bee\n\n", matchWholeNames=False) == [-1, 1]
    (warning,) = warnings()
    assert "line 2 of" in warning


def test_a_misspelt_class_is_reported(build, photos, warnings):
    assert labelled_photos(build, "ants\nbee\n") == [-1, -1]
    (warning,) = warnings()
    assert "no item is of the class 'ants', and photos/ant.png is of no class" in warning
