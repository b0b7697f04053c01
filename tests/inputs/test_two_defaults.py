"""A YAML model gets the right behaviour, and a .params model PetaVision's."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image


def test_orientation(build, build_params):
    stored, exif = np.arange(16, dtype=np.uint8).reshape(4, 4), Image.Exif()
    exif[274] = 6
    Image.fromarray(stored).save("a.png", exif=exif)
    ours = build({"In": {"type": "ImageLayer", "inputPath": "a.png"}}).start()
    theirs = build_params('ImageLayer "In" = { inputPath = "a.png"; };').start()
    np.testing.assert_allclose(ours["In"].activity.squeeze() * 255, np.rot90(stored, -1), rtol=1e-6)
    np.testing.assert_allclose(theirs["In"].activity.squeeze() * 255, stored, rtol=1e-6)


@pytest.mark.parametrize("name", ["grain.png", "grain.jpg"])
def test_shrinking(build, build_params, name):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(400, 300), dtype=np.uint8)).save(name)
    layer = {"type": "ImageLayer", "inputPath": name, "autoResizeFlag": True}
    ours = build({"In": layer}).start()
    nearest = build({"In": layer | {"interpolationMethod": "nearestNeighbor"}}, outputPath="other").start()
    theirs = build_params(f'ImageLayer "In" = {{ inputPath = "{name}"; autoResizeFlag = true; }};').start()
    np.testing.assert_allclose(ours["In"].activity, 0.5, atol=0.02)
    assert min(theirs["In"].activity.std(), nearest["In"].activity.std()) > 0.15


def test_labels(build, build_params):
    Image.new("L", (4, 4)).save("elephant.png")
    Path("classes.txt").write_text("ant\nelephant\n")
    parser = {"type": "FilenameParsingLayer", "inputLayerName": "In", "classList": "classes.txt", "nf": 2}
    ours = build({"In": {"type": "ImageLayer", "inputPath": "elephant.png", "phase": 1}, "Label": parser})
    theirs = build_params("""ImageLayer "In" = { inputPath = "elephant.png"; phase = 1; };
        FilenameParsingLayer "Label" = { inputLayerName = "In"; classList = "classes.txt"; nf = 2; };""")
    for column, expected in ((ours, [-1, 1]), (theirs, [1, 1])):
        column.start().step()
        assert column["Label"].activity[0, 0, 0].tolist() == expected


@pytest.mark.parametrize(
    ("period", "dt", "steps", "cut_steps"), [(0.1, 0.1, 1, 999), (0.3, 0.1, 3, 999), (2.5, 0.5, 5, 4)]
)
def test_a_display_period_with_a_fraction(build, build_params, period, dt, steps, cut_steps):
    np.save("items.npy", np.arange(100.0)[:, np.newaxis])
    ours = build({"In": {"type": "PvpLayer", "inputPath": "items.npy", "displayPeriod": period}}, dt=dt)
    theirs = build_params(
        f'PvpLayer "In" = {{ inputPath = "items.npy"; displayPeriod = {period}; }};', f"dt = {dt};"
    )
    for column, steps_per_item in ((ours.start(), steps), (theirs.start(), cut_steps)):
        for step in range(60):
            column.step()
            assert column["In"].activity.max() == step // steps_per_item
