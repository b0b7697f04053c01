"""What inputPath may name, and what a Python program may feed."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from petapy.errors import DataError, ModelError
from petapy.io.pvp import write_pvp

ITEMS = np.random.default_rng(0).integers(256, size=(6, 4, 4, 3), dtype=np.uint8)


def shown(column, steps, name="In"):
    """The items of each step, in one row."""
    frames = []
    for _ in range(steps):
        column.step()
        frames.extend(column[name].activity)
    return np.array(frames)


def layer(keyword, **parameters):
    return {"In": {"type": keyword, "displayPeriod": 1, **parameters}}


@pytest.mark.parametrize("path", ["photos", "photos/*.png", "**/*.png", "photos/list.TXT"])
def test_folders_patterns_and_lists(build, photos, path):
    Path("photos/list.TXT").write_bytes(
        "\ufeffant.png\r\n\r\nbee.png\r\nphotos/cat.png\r\n dog.png\r\némeu.png".encode()
    )
    column = build(layer("ImageLayer", inputPath=path)).start()
    np.testing.assert_allclose(
        shown(column, 6)[:, 0, 0, 0], [photos[n % 5][0, 0] for n in range(6)], rtol=1e-6
    )
    assert Path("out/timestamps/In.txt").read_text("utf-8").splitlines()[4].endswith("émeu.png")


def test_a_listed_name_may_begin_with_a_tilde(build, photos):
    Path("photos/ant.png").rename("photos/~ant.png")
    Path("photos/list.txt").write_text("~ant.png")
    column = build(layer("ImageLayer", inputPath="photos/list.txt")).start()
    np.testing.assert_allclose(column["In"].activity[0, :, :, 0], photos[0], rtol=1e-6)


@pytest.mark.parametrize(("keyword", "white"), [("ImageLayer", 255), ("PvpLayer", 1)])
@pytest.mark.parametrize("path", ["items.npy", "items.h5", "sets.h5:train/x"])
def test_data_sets(build, keyword, white, path):
    np.save("items.npy", ITEMS)
    with h5py.File("items.h5", "w") as items, h5py.File("sets.h5", "w") as sets:
        items["x"], sets["train/x"], sets["test/x"] = ITEMS, ITEMS, ITEMS[::-1]
    column = build(layer(keyword, inputPath=path, nf=3), nbatch=2).start()
    np.testing.assert_allclose(shown(column, 3), ITEMS / white, rtol=1e-6)


@pytest.mark.parametrize(
    "path",
    [
        "a.h5",
        "a.h5:hard",
        "a.h5:soft",
        "a.h5:group/near",
        "a.h5:alias/x",
        "sub/b.h5",
        "c.h5:far/x",
        "c.h5:via",
    ],
)
def test_hdf5_links_are_followed(build, path):
    Path("sub").mkdir()
    with h5py.File("a.h5", "w") as a, h5py.File("sub/b.h5", "w") as b, h5py.File("c.h5", "w") as c:
        a["group/x"] = ITEMS
        a["hard"], a["soft"], a["alias"] = a["group/x"], h5py.SoftLink("/group/x"), h5py.SoftLink("group")
        a["group/near"] = h5py.SoftLink("x")
        b["only"] = h5py.ExternalLink("../a.h5", "/soft")
        c["group/x"], c["far"], c["via"] = (
            0 * ITEMS,
            h5py.ExternalLink("a.h5", "/group"),
            h5py.SoftLink("far/x"),
        )
    column = build(layer("PvpLayer", inputPath=path, nf=3)).start()
    np.testing.assert_array_equal(shown(column, 6), ITEMS)
    assert Path("a.h5").resolve() in {file.resolve() for file in column["In"].files_read()}


@pytest.mark.parametrize(
    ("link", "message"),
    [
        (h5py.SoftLink("link"), "circle"),
        (h5py.SoftLink("gone"), "holds x, but no gone"),
        (h5py.ExternalLink("gone.h5", "x"), r"gone\.h5: .*No such file"),
    ],
)
def test_broken_hdf5_links(build, link, message):
    with h5py.File("a.h5", "w") as file:
        file["x"], file["link"] = ITEMS, link
    with pytest.raises(DataError, match=message):
        build(layer("PvpLayer", inputPath="a.h5:link", nf=3)).start()


def test_a_tiff_stack_plays_its_pages(build, warnings):
    tifffile.imwrite("stack.tif", ITEMS, photometric="rgb")
    column = build(layer("ImageLayer", inputPath="stack.tif", nf=3), nbatch=2).start()
    np.testing.assert_allclose(shown(column, 3), ITEMS / 255, rtol=1e-6)
    assert warnings() == []


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_pictures_beyond_a_files_first_are_reported_once(build, warnings, suffix):
    first, *others = map(Image.fromarray, ITEMS)
    for name in "ab":
        first.save(f"{name}.{suffix}", save_all=True, append_images=others, lossless=True)
    column = build(layer("ImageLayer", inputPath=".", nf=3)).start()
    np.testing.assert_allclose(shown(column, 2), ITEMS[[0, 0]] / 255, rtol=1e-6)
    (warning,) = warnings()
    assert f"a.{suffix} holds several pictures" in warning


def test_a_folder_takes_every_readable_type_and_names_other_pictures(build, warnings):
    Path("camera").mkdir()
    for number, suffix in enumerate(["JPG", "jfif", "avif", "jp2", "qoi", "tif"], start=7):
        Image.new("RGB", (4, 4), (10 * number,) * 3).save(f"camera/{number}.{suffix}")
    for name in ("a.CR2", "b.nef", "c.mov", "d.dng", "notes.txt", "Thumbs.db"):
        Path("camera", name).touch()
    column = build(layer("ImageLayer", inputPath="camera")).start()
    np.testing.assert_allclose(shown(column, 7)[:, 0, 0, 0] * 255, [70, 80, 90, 100, 110, 120, 70], atol=2)
    (warning,) = warnings()
    assert "leaves out 4 of 10: camera/a.CR2, camera/b.nef, camera/c.mov and 1 more" in warning
    with pytest.raises(DataError, match=r"cannot read \.nef files"):
        build(layer("ImageLayer", inputPath="camera/b*"), outputPath="other").start()


def test_consecutive_images_are_collated(build, warnings):
    for number, item in enumerate([*ITEMS, ITEMS[0]]):
        Image.fromarray(item).save(f"{number}.png")
    Path("list").write_text("".join(f"{number}.png\n" for number in range(7)))
    column = build(layer("ImageCollationLayer", inputPath="list", nf=3)).start()
    grey = (ITEMS / 255 @ [0.3, 0.59, 0.11]).reshape(2, 3, 4, 4).transpose(0, 2, 3, 1)
    np.testing.assert_allclose(shown(column, 3), grey[[0, 1, 0]], rtol=1e-6)
    assert Path("out/timestamps/In.txt").read_text().splitlines()[1].endswith("index: 1,Lines 4-6, list")
    (warning,) = warnings()
    assert "leaves out the last 1 of 7" in warning


@pytest.mark.parametrize(
    ("nf", "message"),
    [(2, r"ant\.png is 4 x 4, but .*bee\.png of the same item is 3 x 2"), (6, "has 5 images")],
)
def test_images_that_cannot_be_collated(build, photos, nf, message):
    with pytest.raises(DataError, match=message):
        build(layer("ImageCollationLayer", inputPath="photos", nf=nf)).start()


def test_video(build):
    av = pytest.importorskip("av")
    with av.open("film.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=4, height=4, pix_fmt="bgr0")
        for item in ITEMS:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(item)))
        container.mux(stream.encode())
    column = build(layer("ImageLayer", inputPath="film.mkv", nf=3, batchMethod="byList"), nbatch=2).start()
    np.testing.assert_allclose(shown(column, 3), ITEMS[[0, 3, 1, 4, 2, 5]] / 255, rtol=1e-6)


def test_a_folder_of_sparse_pvp_files(build):
    for number, item in enumerate(ITEMS):
        write_pvp(f"{number}.pvp", [item, 0 * item], kind="sparse")
    np.testing.assert_array_equal(shown(build(layer("PvpListLayer", inputPath=".", nf=3)).start(), 6), ITEMS)


@pytest.mark.parametrize(
    ("keyword", "path", "message"),
    [
        ("ImageLayer", "absent.png", "absent.png: .*No such file"),
        ("ImageLayer", "absent.txt", "absent.txt: .*No such file"),
        ("ImageLayer", "*.jpg", r"\*\.jpg has no files"),
        ("ImageLayer", "list.txt", "list.txt lists absent.png"),
        ("PvpLayer", "absent.pvp", "absent.pvp: .*No such file"),
        ("PvpLayer", "items.pvp", "3 features, but the layer has nf = 1"),
    ],
)
def test_a_bad_source_passes_the_check_but_touches_no_folder(build, keyword, path, message):
    Path("list.txt").write_text("absent.png")
    write_pvp("items.pvp", ITEMS)
    column = build(layer(keyword, inputPath=path))
    with pytest.raises(DataError, match=f'model.yaml:.*"In": .*{message}'):
        column.start()
    assert not Path("out").exists()


def test_a_damaged_image_is_named_when_its_turn_comes(build, photos):
    Path("photos/cat.png").write_text("meow")
    column = build(layer("ImageLayer", inputPath="photos")).start()
    column.step(2)
    with pytest.raises(DataError, match=r"t = 3: .*cat\.png"):
        column.step()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"inputPath": "s3://bucket/a.png"}, "is a URL"),
        ({"nf": 5}, "at most 4"),
        ({"start_frame_index": [-1]}, "at least 0"),
        ({"start_frame_index": [1, 2]}, "each of the 1 batch elements"),
        ({"maxShiftX": 0}, "needs jitterChangeInterval"),
        ({"triggerLayerName": "In"}, "cannot be triggered"),
        ({"offsetAnchor": "tb"}, "must be one of"),
    ],
)
def test_mistakes(build, parameters, message):
    with pytest.raises(ModelError, match=message):
        build(layer("ImageLayer", **{"inputPath": "a.png", **parameters}))


def refilled_batches():
    batch = np.empty((3, 4, 4, 3))
    for start in (0, 3, 0, 3):
        batch[:] = ITEMS[start : start + 3]
        yield batch


@pytest.mark.parametrize("data", [lambda: ITEMS, lambda: [ITEMS[:1], ITEMS[1:]], refilled_batches])
@pytest.mark.parametrize("before_start", [True, False])
def test_feeding(build, backend_name, data, before_start):
    column = build(layer("ArrayLayer", nf=3), nbatch=2, backend=backend_name)
    if not before_start:
        column.start().step(2)
        assert not column["In"].activity.any()
    column["In"].feed(data())
    if before_start:
        column.start()
    np.testing.assert_array_equal(column["In"].activity, ITEMS[:2])
    np.testing.assert_array_equal(shown(column, 6), [*ITEMS, *ITEMS])


def test_one_fed_item_stays(build):
    column = build({"In": {"type": "ArrayLayer", "nf": 3}}).start()
    for item in ITEMS[:2]:
        column["In"].feed(item)
        np.testing.assert_array_equal(shown(column, 2), [item, item])


@pytest.mark.parametrize("data", [ITEMS, [ITEMS]], ids=["array", "batches"])
def test_feeding_resumes(build, data):
    layers = layer("ArrayLayer", nf=3, batchMethod="random")
    column = build(layers, nbatch=2).start()
    column["In"].feed(data, resume=True)
    column.step(4)
    column.checkpoint(Path("saved"))
    expected = shown(column, 4)
    column.close()
    column = build(layers, nbatch=2, restart="saved").start()
    column["In"].feed(data, resume=True)
    np.testing.assert_array_equal(shown(column, 4), expected)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (iter([ITEMS]), "ran out after 6 items"),
        (ITEMS[..., :2], "2 features"),
        (ITEMS[:0], "no items"),
        ([(ITEMS, range(6))], "without labels"),
        ("photos", "not a str"),
    ],
    ids=range(5),
)
def test_bad_feeds(build, data, message):
    column = build(layer("ArrayLayer", nf=3)).start()

    def feed_and_run():
        column["In"].feed(data)
        column.step(7)

    with pytest.raises(DataError, match=message):
        feed_and_run()
