import numpy as np
import pytest

from petapy.errors import DataError
from petapy.io.video import read_video

av = pytest.importorskip("av")


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
    ],
)
def test_frames_come_in_any_order(tmp_path, name, codec):
    texture = np.random.default_rng(0).integers(256, size=(16, 72, 3), dtype=np.uint8)
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, rate=25, width=32, height=16, options={"g": "7", "bf": "2"})
        for shift in range(40):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(texture[:, shift : shift + 32].copy())))
        container.mux(stream.encode())
    frames = read_video(tmp_path / name)
    assert frames.shape == (40, 16, 32, 3)
    order = [*range(40), *np.random.default_rng(0).permutation(40)]
    with av.open(tmp_path / name) as container:
        played = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    np.testing.assert_array_equal(frames[order], played[order])


def test_a_damaged_video_is_named(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"nonsense" * 50)
    with pytest.raises(DataError, match=r"a\.mp4: the video cannot be read"):
        read_video(tmp_path / "a.mp4")
