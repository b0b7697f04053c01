"""The image formats whose samples Pillow would narrow to 8 bits."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from petapy.datasets.pixels import Pixels, unmultiplied

# Flags in the third byte of an AVIF file's box av1C.
_AV1_IS_DEEP, _AV1_HAS_12_BITS = 0x40, 0x20
_SGI_HEADER_BYTES = 512


def with_every_bit(image: Any, path: Path) -> Pixels:
    """The first picture of a file that Pillow has opened."""
    decode = _DECODERS.get(image.format)
    return decode(image, path) if decode else Pixels.of_pillow(image)


def _png(image: Any, path: Path) -> Pixels:
    import imagecodecs

    return Pixels.of(imagecodecs.png_decode(path.read_bytes()))


def _jpeg2000(image: Any, path: Path) -> Pixels:
    import imagecodecs

    if image.mode not in ("L", "LA", "RGB", "RGBA", "I;16", "CMYK"):
        return Pixels.of_pillow(image)
    data = path.read_bytes()
    samples = imagecodecs.jpeg2k_decode(data, planar=False)
    # The decoder does not tell the depth. The code stream begins with the SIZ marker, whose Ssiz field does.
    bits = (data[data.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1
    white = 2**bits - 1 if samples.dtype.kind == "u" else 1
    return Pixels.of_inks(samples, white) if image.mode == "CMYK" else Pixels.of(samples, white)


def _netpbm(image: Any, path: Path) -> Pixels:
    """None of the libraries gives these samples as they are. The header's last number is that of white."""
    data = path.read_bytes()
    header = re.match(rb"P([2356])(?:(?:\s|#[^\r\n]*+)++(\d++)){3}\s", data)
    if not header:
        return Pixels.of_pillow(image)
    white, shape = int(header[2]), (image.height, image.width, len(image.getbands()))
    count = int(np.prod(shape))
    if header[1] in b"23":
        samples = np.array(re.sub(rb"#[^\r\n]*", b"", data[header.end() :]).split()[:count], np.uint16)
    else:
        samples = np.frombuffer(data, ">u2" if white > 255 else "u1", count, header.end())
    return Pixels.of(samples.reshape(shape), white)


def _avif(image: Any, path: Path) -> Pixels:
    import imagecodecs

    data = path.read_bytes()
    # The decoder does not tell the depth. A file may also hold previews, of 8 bits.
    deep = [flags for (flags,) in re.findall(rb"av1C\x81.(.)", data, re.DOTALL) if flags & _AV1_IS_DEEP]
    if not deep or (samples := imagecodecs.avif_decode(data, index=0)).dtype == np.uint8:
        return Pixels.of_pillow(image)
    return Pixels.of(samples, 2 ** (12 if deep[0] & _AV1_HAS_12_BITS else 10) - 1)


def _heif(image: Any, path: Path) -> Pixels:
    import pillow_heif

    if (bits := image.info["bit_depth"]) == 8:
        return Pixels.of_pillow(image)
    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    samples, white = np.array(file), 2**bits - 1
    return Pixels.of(unmultiplied(samples, white) if file.premultiplied_alpha else samples, white)


def _sgi(image: Any, path: Path) -> Pixels:
    """Its channels follow one another, each with the lowest row first."""
    data = path.read_bytes()
    is_packed, bytes_per_sample = data[2:4]
    if bytes_per_sample == 1:
        return Pixels.of_pillow(image)
    rows = len(image.getbands()) * image.height
    if is_packed:
        starts, lengths = np.frombuffer(data, ">u4", 2 * rows, _SGI_HEADER_BYTES).reshape(2, rows).tolist()
        packed = (np.frombuffer(data, ">u2", size // 2, at) for at, size in zip(starts, lengths, strict=True))
        samples = np.array([_unpacked_sgi_row(row.tolist()) for row in packed], np.uint16)
    else:
        samples = np.frombuffer(data, ">u2", rows * image.width, _SGI_HEADER_BYTES)
    return Pixels.of(samples.reshape(-1, image.height, image.width).transpose(1, 2, 0)[::-1])


def _unpacked_sgi_row(words: list[int]) -> list[int]:
    """Each run begins with its length. With the bit 0x80 that many samples follow, and otherwise one to repeat."""
    row, at = [], 0
    while at < len(words) and (length := words[at] & 0x7F):
        stored = length if words[at] & 0x80 else 1
        row += words[at + 1 : at + 1 + stored] * (length // stored)
        at += 1 + stored
    return row


_DECODERS = {"PNG": _png, "JPEG2000": _jpeg2000, "PPM": _netpbm, "AVIF": _avif, "HEIF": _heif, "SGI": _sgi}
