"""Which files an input reads, and whether they are the same at a restart."""

from pathlib import Path

import numpy as np
import pytest


def images(path, **more):
    return {"In": {"type": "ImageLayer", "inputPath": str(path), "displayPeriod": 1, "phase": 1, **more}}


def save_after_two_steps(column):
    column.start().step(2)
    column.checkpoint(Path("saved"))
    column.close()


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
    for file in [*Path("saved").glob("*ItemList*"), *Path("saved").glob("manifest*")]:
        file.unlink()
    build(images("photos"), restart="saved").start()
    assert warnings() == []
