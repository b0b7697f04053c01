import numpy as np
import pytest

from petapy.datasets import video
from petapy.datasets.video import read_video
from petapy.errors import DataError

av = pytest.importorskip("av")


TEXTURE = np.random.default_rng(0).integers(256, size=(16, 72, 3), dtype=np.uint8)
OPEN_GROUPS = {"x264-params": "open-gop=1:keyint=10:bframes=3:b-adapt=0:scenecut=0"}


@pytest.fixture(params=["decoded", "counted"])
def length(request, monkeypatch):
    """The frames of a long video are counted by its packets."""
    if request.param == "counted":
        monkeypatch.setattr(video, "TRIAL_PIXELS", 5 * 16 * 32)


def write(path, codec, options=None, prepare=lambda container, stream: None):
    with av.open(path, "w") as container:
        stream = container.add_stream(
            codec, rate=25, width=32, height=16, options=options or {"g": "7", "bf": "2"}
        )
        prepare(container, stream)
        for shift in range(40):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(TEXTURE[:, shift : shift + 32].copy())))
        container.mux(stream.encode())
    return path


def copy_packets(source, target, choose=list, **options):
    with av.open(source) as whole, av.open(target, "w", options=options) as part:
        stream = part.add_stream_from_template(whole.streams.video[0])
        for packet in choose([packet for packet in whole.demux(video=0) if packet.size]):
            packet.stream = stream
            part.mux(packet)
    return target


def played(path):
    with av.open(path) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def assert_plays_in_any_order(path):
    frames, expected = read_video(path), played(path)
    assert frames.shape == expected.shape
    order = [*np.random.default_rng(0).permutation(len(frames)), *range(len(frames))]
    np.testing.assert_array_equal([frames[number] for number in order], expected[order])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.mts", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
        ("a.webm", "libvpx"),
    ],
)
def test_frames_come_in_any_order(tmp_path, length, name, codec):
    assert_plays_in_any_order(write(tmp_path / name, codec))


@pytest.mark.parametrize("name", ["cut.mkv", "cut.mp4", "cut.ts"])
@pytest.mark.parametrize(("codec", "options"), [("libx264", OPEN_GROUPS), ("mpeg2video", None)])
@pytest.mark.parametrize("after_key_frame", [0, 2])
def test_a_clip_that_was_cut_without_encoding_it_again(
    tmp_path, length, name, codec, options, after_key_frame
):
    def rest(packets):
        return packets[[n for n, packet in enumerate(packets) if packet.is_keyframe][1] + after_key_frame :]

    whole = write(tmp_path / "a.ts", codec, options)
    assert_plays_in_any_order(copy_packets(whole, tmp_path / name, rest))


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_video_is_upright(tmp_path, degrees, mirrored):
    path = write(
        tmp_path / "a.mp4", "mpeg4", prepare=lambda _, x: x.set_display_rotation(degrees, hflip=mirrored)
    )
    stored = played(path)
    expected = np.rot90(stored, degrees // 90, axes=(1, 2))
    np.testing.assert_array_equal(read_video(path), expected[:, :, ::-1] if mirrored else expected)
    np.testing.assert_array_equal(read_video(path, upright=False), stored)


def test_deep_samples_keep_their_bits(tmp_path):
    samples = np.arange(16 * 32, dtype=np.uint16).reshape(16, 32) * 101
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=32, height=16, pix_fmt="gray16le")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(samples, format="gray16le")))
        container.mux(stream.encode())
    np.testing.assert_allclose(read_video(tmp_path / "a.mkv")[0][..., 1], samples, atol=2)


def test_a_title_need_not_be_utf_8(tmp_path):
    path = write(
        tmp_path / "a.avi", "mpeg4", prepare=lambda container, _: container.metadata.update(title="cafX")
    )
    expected = played(path)
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    np.testing.assert_array_equal(read_video(path), expected)


def test_a_recording_that_was_broken_off_plays_up_to_there(tmp_path, caplog):
    whole = write(tmp_path / "a.mkv", "libx264", {"bf": "0"})
    copy_packets(whole, tmp_path / "a.mp4", movflags="faststart")
    (tmp_path / "a.mp4").write_bytes((tmp_path / "a.mp4").read_bytes()[:-5])
    np.testing.assert_array_equal(read_video(tmp_path / "a.mp4"), played(whole)[:39])
    assert "Only the 39 frames before the damage" in caplog.text


def test_a_damaged_video_is_named(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"nonsense" * 50)
    with pytest.raises(DataError, match=r"a\.mp4: the video cannot be read"):
        read_video(tmp_path / "a.mp4")
