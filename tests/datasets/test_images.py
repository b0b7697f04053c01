import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from petapy.datasets import images
from petapy.datasets.images import read_image
from petapy.datasets.pixels import to_features
from petapy.datasets.tiff import read_pages
from petapy.errors import DataError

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


@pytest.mark.parametrize(
    "format", ["PNG", "BMP", "PPM", "TIFF", "TGA", "GIF", "JPEG2000", "QOI", "PCX", "SGI", "DIB", "DDS"]
)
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
    tifffile.imwrite(path, samples.squeeze(), compression="lzw", byteorder=byteorder, **options)
    np.testing.assert_allclose(features(path, channels), samples / 65535, rtol=1e-7)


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


@pytest.mark.parametrize(
    "format", ["PNG", "JPEG", "TIFF", "WEBP", "GIF", "BMP", "PPM", "JPEG2000", "AVIF", "TGA"]
)
def test_random_damage_gives_a_picture_or_names_the_file(path, format):
    Image.fromarray(BYTES[..., :3]).save(path, format)
    whole, chance, messages = path.read_bytes(), np.random.default_rng(0), []
    for trial in range(40):
        data = bytearray(whole[: chance.integers(len(whole))] if trial % 2 else whole)
        for place in chance.integers(len(whole), size=0 if trial % 2 else 3):
            data[place] ^= 1 << chance.integers(8)
        try:
            features(path, 3, data)
        except DataError as error:
            messages.append(str(error))
    assert messages
    assert all(message.startswith(f"{path}: ") for message in messages)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_a_photograph_is_upright(path, format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(BYTES[..., :3]).save(path, format, exif=exif)
    with Image.open(path) as image:
        np.testing.assert_array_equal(read_image(path, upright=False).samples, image)
        np.testing.assert_array_equal(read_image(path).samples, ImageOps.exif_transpose(image))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"nonsense" * 4, b"II*\0\xff\xff\xff\x7f", b"II*\0"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_exif_data_do_no_harm(path, format, exif):
    Image.fromarray(BYTES[..., :3]).save(path, format, exif=b"Exif\0\0" + exif)
    assert read_image(path).samples.shape == (5, 6, 3)


# From the TIFF specification: what sets the stored rows and columns upright.
UPRIGHT = {
    1: lambda x: x,
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: lambda x: np.rot90(x, -1),
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: np.rot90,
}


@pytest.mark.parametrize("orientation", UPRIGHT)
@pytest.mark.parametrize("kind", ["grey", "deep colour", "palette", "bilevel", "cmyk"])
def test_a_tiff_page_is_upright(path, kind, orientation):
    ramp = np.tile(np.arange(256, dtype=np.uint16) * 257, (3, 1))
    samples, options = {
        "grey": (BYTES[..., 0], {}),
        "deep colour": (DEEP[..., :3], {"photometric": "rgb"}),
        "palette": (BYTES[..., 0], {"photometric": "palette", "colormap": ramp}),
        "bilevel": (BYTES[..., 0] > 128, {}),
        "cmyk": (BYTES, {"photometric": "separated"}),
    }[kind]
    tifffile.imwrite(path, samples, **options)
    stored = features(path, 3)
    tifffile.imwrite(path, samples, **options, extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(features(path, 3), UPRIGHT[orientation](stored))


@pytest.mark.parametrize("kind", ["u1", "u2", "u4", "i1", "i2", "i4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_tiff_samples_keep_their_values(path, kind, byteorder, compression):
    values = (np.arange(90).reshape(5, 6, 3) - (0 if "u" in kind else 45)).astype(kind)
    expected = values / (np.iinfo(kind).max if "u" in kind else 1)
    options = {"byteorder": byteorder, "compression": compression}
    tifffile.imwrite(path, values[..., 0], **options)
    np.testing.assert_allclose(features(path, 1), expected[..., :1], rtol=1e-6)
    tifffile.imwrite(path, np.moveaxis(values, 2, 0), photometric="rgb", planarconfig="separate", **options)
    np.testing.assert_allclose(features(path, 3), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("pixel", "options", "expected"),
    [
        ([51], {"photometric": "miniswhite"}, [0.8, 0.8, 0.8, 1]),
        ([51, 0, 102, 102], {"photometric": "rgb", "extrasamples": ["assocalpha"]}, [0.5, 0, 1, 0.4]),
        ([51, 0, 102, 102], {"photometric": "rgb", "extrasamples": ["unspecified"]}, [0.2, 0, 0.4, 1]),
    ],
)
def test_what_tiff_samples_mean(path, pixel, options, expected):
    tifffile.imwrite(path, np.full((2, 2, len(pixel)), pixel, np.uint8).squeeze(), **options)
    np.testing.assert_allclose(features(path, 4)[1, 1], expected, rtol=1e-6)


def test_a_tiff_of_4_bits(path):
    tifffile.imwrite(path, np.uint8([[0x3F], [0x05]]))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["BitsPerSample"].overwrite(4)
        file.pages.first.tags["ImageWidth"].overwrite(2)
    np.testing.assert_allclose(features(path, 1)[..., 0] * 15, [[3, 15], [0, 5]], rtol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw"}, {"bigtiff": True}, {"imagej": True, "truncate": True}]
)
def test_the_pages_of_a_stack_come_in_any_order(path, options):
    stack = np.random.default_rng(0).integers(2**16, size=(7, 5, 6), dtype=np.uint16)
    tifffile.imwrite(path, stack, **options)
    count, read = read_pages(path)
    assert count == 7
    for number in (6, 0, 3):
        np.testing.assert_array_equal(read(number).samples[..., 0], stack[number])


def test_a_preview_is_no_page(path):
    with tifffile.TiffWriter(path) as file:
        file.write(BYTES[:2, :2, 0], subfiletype=1)
        file.write(BYTES[..., 1])
    assert read_pages(path)[0] == 1
    np.testing.assert_array_equal(read_image(path).samples, BYTES[..., 1:2])


@pytest.mark.parametrize(
    "data",
    [
        b"P6 # by hand\n1 1\n# 7\n1000\n\x00\x0a\x01\xf4\x03\xe8",
        b"P3 1 1 1000 10 # 9\n500 1000\n",
        b"P6 1 1 100\n\x012d",
    ],
)
def test_pnm_samples_are_parts_of_the_stated_maximum(path, data):
    np.testing.assert_allclose(features(path, 3, data), [[[0.01, 0.5, 1]]], rtol=1e-6)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("channels", [1, 3])
def test_deep_jpeg_2000(path, bits, channels):
    samples = DEEP[..., :channels] >> (16 - bits)
    data = imagecodecs.jpeg2k_encode(samples.squeeze(), reversible=True, bitspersample=bits)
    np.testing.assert_allclose(features(path, channels, data), samples / (2**bits - 1), rtol=1e-6)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_large_jpeg_comes_shrunk_and_in_place(path, orientation):
    """Neither length is a multiple of 8, so the decoder's last row and column are only partly covered."""
    y, x = np.mgrid[:241, :481]
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(np.uint8(y * 0.5 + x * 0.25)).save(path, "JPEG", quality=98, exif=exif)
    samples = read_image(path, fit=lambda size: (size[0] // 24, size[1] // 24)).samples[..., 0]
    y, x = np.mgrid[:10, :20] + 0.5
    expected = UPRIGHT[orientation]((y * 24.1 - 0.5) * 0.5 + (x * 24.05 - 0.5) * 0.25 - 0.375)
    np.testing.assert_allclose(samples[2:-2, 2:-2], expected[2:-2, 2:-2], atol=0.4)


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_deep_avif(path, bits, channels):
    samples = DEEP[..., :channels] >> (16 - bits)
    data = imagecodecs.avif_encode(samples.squeeze(), level=100, bitspersample=bits)
    np.testing.assert_allclose(features(path, channels, data), samples / (2**bits - 1), rtol=1e-6)


@pytest.mark.parametrize("channels", [4, 5])
def test_deep_cmyk(path, channels):
    alpha = {"extrasamples": ["unassalpha"]} if channels == 5 else {}
    inks = np.uint16([[[1, 30000, 65535, 13107, 7][:channels]] * 2])
    tifffile.imwrite(path, inks, photometric="separated", planarconfig="contig", **alpha)
    expected = [0.8 * 65534 / 65535, 0.8 * 35535 / 65535, 0, 7 / 65535 if alpha else 1]
    np.testing.assert_allclose(features(path, 4)[0, 1], expected, rtol=1e-6)


def sgi_header(is_packed, width, height, channels):
    return struct.pack(
        ">HBBHHHH", 474, is_packed, 2, 3 if channels > 1 else 2, width, height, channels
    ).ljust(512, b"\0")


def test_deep_sgi(path):
    planes = np.moveaxis(DEEP[::-1, :, :3], 2, 0).astype(">u2")
    data = sgi_header(False, 6, 5, 3) + planes.tobytes()
    np.testing.assert_allclose(features(path, 3, data), DEEP[..., :3] / 65535, rtol=1e-6)
    lower, upper = struct.pack(">3H", 4, 300, 0), struct.pack(">6H", 0x82, 1, 2, 2, 999, 0)
    data = sgi_header(True, 4, 2, 1) + struct.pack(">4I", 528, 534, 6, 12) + lower + upper
    np.testing.assert_allclose(
        features(path, 1, data)[..., 0] * 65535, [[1, 2, 999, 999], [300] * 4], rtol=1e-6
    )


def test_heic_in_either_depth(path):
    pillow_heif = pytest.importorskip("pillow_heif")
    lossless = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}
    for mode, samples, expected in [("RGB", BYTES, BYTES / 255), ("RGB;16", DEEP, (DEEP >> 6) / 1023)]:
        pillow_heif.from_bytes(mode, (6, 5), samples[..., :3].tobytes()).save(path, **lossless)
        np.testing.assert_allclose(features(path, 3), expected[..., :3], rtol=1e-6)


def test_heic_without_its_plugin_names_that(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_installed_formats", lambda: ["PNG", "JPEG"])
    with pytest.raises(DataError, match="pip install pillow-heif"):
        features(tmp_path / "a.HEIC", 3, b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
