"""Which files an input reads, and whether they are the same at a restart."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image


def images(path, **more):
    return {"In": {"type": "ImageLayer", "inputPath": str(path), "displayPeriod": 1, "phase": 1, **more}}


def save_after_two_steps(column):
    column.start().step(2)
    column.checkpoint(Path("saved"))
    column.close()


def forget_the_list():
    for file in [*Path("saved").glob("*ItemList*"), *Path("saved").glob("manifest*")]:
        file.unlink()


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("photos", "ant.png bee.png cat.png dog.png émeu.png"),
        ("photos/?a*.png", "cat.png"),
        ("photos/cat.png", "cat.png"),
        ("photos/list.txt", "list.txt dog.png bee.png"),
        ("photos/set.npy", "set.npy"),
    ],
)
def test_the_files_that_are_read_are_known(build, photos, path, names):
    Path("photos/list.txt").write_text("dog.png\nphotos/bee.png\n")
    np.save("photos/set.npy", np.ones((2, 4, 4)))
    Path("out").mkdir()
    Path("out/classes.txt").write_text("cat\n")
    column = build(images(path) | {"Label": {"type": "FilenameParsingLayer", "inputLayerName": "In"}}).start()
    found = {file.resolve() for file in column["In"].files_read() if file.exists()}
    assert found == {Path("photos", name).resolve() for name in names.split()}
    assert [file.resolve() for file in column["Label"].files_read()] == [Path("out/classes.txt").resolve()]


@pytest.mark.parametrize(
    ("path", "change", "message"),
    [
        ("photos", lambda: Path("photos/dog.png").unlink(), "were 5 items, and now there are 4"),
        ("photos", lambda: Path("photos/dog.png").rename("photos/ape.png"), "other names"),
        ("photos/a.txt", lambda: Path("photos/a.txt").write_text("bee.png\nant.png"), "another order"),
        ("a.npy", lambda: np.save("a.npy", np.ones((7, 4, 4))), "were 6 items, and now there are 7"),
    ],
)
def test_a_restart_reports_changed_items(build, photos, warnings, path, change, message):
    Path("photos/a.txt").write_text("ant.png\nbee.png")
    np.save("a.npy", np.ones((6, 4, 4)))
    save_after_two_steps(build(images(path)))
    build(images(path), restart="saved").start().close()
    assert warnings() == []
    change()
    build(images(path), restart="saved").start()
    (warning,) = warnings()
    assert message in warning


def test_a_moved_folder_has_the_same_items(build, photos, warnings):
    save_after_two_steps(build(images("photos")))
    build(images(Path("photos").rename("elsewhere").absolute()), restart="saved").start()
    assert warnings() == []


def test_other_items_are_no_news_without_a_list_or_in_a_new_run(build, photos, warnings):
    save_after_two_steps(build(images("photos")))
    Path("photos/dog.png").unlink()
    borrowing = images("photos", initializeFromCheckpointFlag=True)
    build(borrowing, initializeFromCheckpointDir="saved", outputPath="new").start()
    forget_the_list()
    build(images("photos"), restart="saved").start()
    assert warnings() == []


def test_a_run_of_the_first_release_keeps_its_order(build, warnings):
    """It sorted a folder as text, took no .jfif files, and left no list of items in its checkpoints."""
    Path("frames").mkdir()
    for name in ("1.png", "2.png", "3.jfif", "10.png", "11.png"):
        Image.new("L", (4, 4), int(Path(name).stem)).save(f"frames/{name}")
    save_after_two_steps(build(images("frames")))
    forget_the_list()
    seen = []
    for _ in range(4):
        column = build(images("frames"), restart="saved").start()
        column.step()
        seen.append(round(column["In"].activity.max() * 255))
        column.checkpoint(Path("saved"))
        column.close()
    assert seen == [11, 2, 1, 10]
    assert warnings() == []


def data_sets(counts, **second):
    layers = {}
    for name, count in zip(("Images", "Labels"), counts, strict=True):
        np.save(name, np.ones((count, 4, 4)))
        layers[name] = {
            "type": "PvpLayer",
            "inputPath": f"{name}.npy",
            "displayPeriod": 1,
            "batchMethod": "random",
        }
    layers["Labels"] |= second
    return layers


@pytest.mark.parametrize(
    ("counts", "second", "is_reported"),
    [
        ((10, 9), {}, True),
        ((10, 5), {}, True),
        ((10, 10), {}, False),
        ((10, 1), {}, False),
        ((10, 9), {"randomSeed": 5}, False),
        ((10, 9), {"displayPeriod": 2}, False),
    ],
)
def test_inputs_that_are_shuffled_alike_need_one_length(build, warnings, counts, second, is_reported):
    build(data_sets(counts, **second)).start().step(3)
    assert [f"has {counts[1]} items, but Images has 10" in x for x in warnings()] == [True] * is_reported


def test_fed_inputs_are_compared_once_all_have_been_fed(build, warnings):
    column = build({name: {"type": "ArrayLayer", "displayPeriod": 1} for name in "AB"}).start()
    for counts in [(4, 4), (7, 7), (7, 6)]:
        assert warnings() == []
        for name, count in zip("AB", counts, strict=True):
            column[name].feed(np.ones((count, 4, 4, 1)))
        column.step(2)
    (warning,) = warnings()
    assert "has 6 items, but A has 7" in warning
