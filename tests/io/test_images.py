import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from petapy.errors import DataError
from petapy.io.images import read_image, to_features

DEEP = np.random.default_rng(0).integers(2**16, size=(5, 6, 4), dtype=np.uint16)
BYTES = (DEEP >> 8).astype(np.uint8)


def png(rows, width, depth, colour_type, height=None, **chunks):
    """A PNG file made without any image library."""
    parts = {
        "IHDR": struct.pack(">IIBBBBB", width, height or len(rows), depth, colour_type, 0, 0, 0),
        **chunks,
        "IDAT": zlib.compress(b"".join(b"\0" + bytes(row) for row in rows)),
        "IEND": b"",
    }
    bodies = [name.encode() + data for name, data in parts.items()]
    framed = (
        struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "picture"


def features(path, nf, data=None):
    if data is not None:
        path.write_bytes(data)
    pixels = read_image(path)
    return to_features(pixels.samples, pixels.white, nf)


@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (2, 4), (3, 2), (4, 6)])
def test_every_bit_of_a_16_bit_png_counts(path, channels, colour_type):
    samples = DEEP[..., :channels]
    data = png([row.astype(">u2").tobytes() for row in samples], 6, 16, colour_type)
    np.testing.assert_allclose(features(path, channels, data), samples / 65535, rtol=1e-7)


@pytest.mark.parametrize(("depth", "byte"), [(1, 0b0100_0000), (2, 0b0001_0000), (4, 0b0000_0001)])
def test_shallow_png_with_and_without_a_colour_key(path, depth, byte):
    one = 1 / (2**depth - 1)
    np.testing.assert_allclose(features(path, 2, png([[byte]], 2, depth, 0)), [[[0, 1], [one, 1]]])
    np.testing.assert_allclose(
        features(path, 2, png([[byte]], 2, depth, 0, tRNS=b"\0\1")), [[[0, 1], [one, 0]]]
    )


def test_a_palette_is_expanded(path):
    data = png([[1, 0]], 2, 8, 3, PLTE=bytes([255, 0, 0, 0, 51, 255]), tRNS=bytes([102]))
    np.testing.assert_allclose(features(path, 4, data), [[[0, 0.2, 1, 1], [1, 0, 0, 0.4]]])


@pytest.mark.parametrize("format", ["PNG", "BMP", "PPM", "TIFF", "TGA", "GIF"])
def test_lossless_formats_are_recognised_by_content(path, format):
    Image.fromarray(BYTES[..., :3]).save(path, format)
    np.testing.assert_allclose(features(path, 3), BYTES[..., :3] / 255, rtol=1e-7)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg(path, mode):
    Image.new("RGB", (8, 8), (200, 100, 50)).convert(mode).save(path, "JPEG", quality=95)
    np.testing.assert_allclose(features(path, 3)[0, 0] * 255, [200, 100, 50], atol=2)


@pytest.mark.parametrize("byteorder", ["<", ">"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bit_tiff(path, channels, byteorder):
    samples = np.ascontiguousarray(DEEP[..., :channels])
    options = {"photometric": "rgb"} if channels > 1 else {}
    data = imagecodecs.tiff_encode(
        samples.squeeze().copy(), compression="lzw", byteorder=byteorder, **options
    )
    np.testing.assert_allclose(features(path, channels, data), samples / 65535, rtol=1e-7)


def test_a_float_tiff_keeps_its_values(path):
    Image.fromarray(np.float32([[-2.5, 300]])).save(path, "TIFF")
    assert features(path, 1).ravel().tolist() == [-2.5, 300]


@pytest.mark.parametrize(("magic", "channels"), [(b"P5", 1), (b"P6", 3)])
def test_16_bit_pnm(path, magic, channels):
    data = magic + b" 6 5 65535\n" + DEEP[..., :channels].astype(">u2").tobytes()
    np.testing.assert_allclose(features(path, channels, data), DEEP[..., :channels] / 65535, rtol=1e-7)


@pytest.mark.parametrize(
    ("pixel", "expected"),
    [
        ([0.5], [[0.5], [0.5, 1], [0.5, 0.5, 0.5], [0.5, 0.5, 0.5, 1]]),
        ([0.5, 0.2], [[0.5], [0.5, 0.2], [0.5, 0.5, 0.5], [0.5, 0.5, 0.5, 0.2]]),
        ([1, 0, 1], [[0.41], [0.41, 1], [1, 0, 1], [1, 0, 1, 1]]),
        ([0, 1, 0, 0.2], [[0.59], [0.59, 0.2], [0, 1, 0], [0, 1, 0, 0.2]]),
    ],
)
def test_channels_are_fitted_to_the_features(pixel, expected):
    for nf, values in enumerate(expected, start=1):
        np.testing.assert_allclose(to_features(np.array([[pixel]]), 1, nf)[0, 0], values, rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "No such file"),
        (b"", "not an image"),
        (png(BYTES[..., 0], 6, 8, 0)[:-30], "cannot be read"),
        (png(BYTES.reshape(5, -1), 4, 16, 2)[:-30], "cannot be read"),
        (png([[0]], 13_000, 8, 0, height=13_000), "limit of 150,000,000 pixels"),
        (png([[0]], 10**6, 8, 0, height=10**6), "limit of 150,000,000 pixels"),
    ],
    ids=range(6),
)
@pytest.mark.filterwarnings("ignore:Image size")
def test_bad_files_are_named(path, data, message):
    with pytest.raises(DataError, match=f"picture: .*{message}"):
        features(path, 1, data)
