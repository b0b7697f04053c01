"""petapy encode, against the conditions for a minimum and against SparseCoder."""

import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from petapy import SparseCoder, open_codes, open_run
from petapy.errors import DataError
from tests.support.running import petapy, petapy_process, sets, write_model

MODEL = """
column: {nx: 4, ny: 4, stopTime: 1, outputPath: run, randomSeed: 1}
layers:
  In: {type: ImageLayer, inputPath: photos, normalizeLuminanceFlag: true}
  Code: {type: SparseCodeLayer, phase: 1, nxScale: 0.5, nyScale: 0.5, nf: 3, inputLayerName: In,
         dictionaryName: Features, VThresh: 0.3}
  Error: {type: ResidualLayer, phase: 2, originalLayerName: Code}
connections:
  Features: {type: DictionaryConn, pre: Code, post: Error, nxp: 2, nyp: 2}
"""
SIZES = [(4, 4), (6, 8), (6, 8), (5, 7), *[(4, 4)] * 6]
NAMES = [f"photos/{number}.png" for number in range(1, 11)]
NUMPY = ["--backend", "numpy"]


@pytest.fixture
def encode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for seed, (name, size) in enumerate(zip(NAMES, SIZES, strict=True)):
        Image.fromarray(np.random.default_rng(seed).integers(256, size=size, dtype=np.uint8)).save(name)
    assert petapy(tmp_path, "run", write_model(tmp_path, MODEL), *NUMPY) == 0
    return lambda *words: petapy(tmp_path, "encode", "run", *words, *NUMPY)


def test_each_file_gets_the_best_code_with_the_settings_of_the_run(encode, capsys, tmp_path):
    assert encode("photos") == 0
    codes = open_codes("codes.h5")
    assert codes.names == NAMES
    assert [code.shape for code in codes][:4] == [(2, 2, 3), (3, 4, 3), (3, 4, 3), (3, 4, 3)]
    image, code = np.asarray(Image.open(NAMES[1]), float), codes[NAMES[1]]
    patches = ((image - image.mean()) / image.std()).reshape(3, 2, 4, 2).swapaxes(1, 2).reshape(3, 4, 4)
    features = open_run("run").checkpoints[-1]["Features_W"].values[0].reshape(3, 4)
    slopes = (patches - code @ features) @ features.T - 0.3
    assert code.any()
    assert np.where(code > 0, np.abs(slopes), slopes).max() < 0.051 * 0.3
    with pytest.raises(DataError, match="--pool"):
        codes.matrix()
    assert petapy(tmp_path, "info", "codes.h5") == 0
    assert "10 codes of 2 shapes" in capsys.readouterr().out


def test_pooled_codes_of_lists_and_patterns_are_a_matrix(encode, tmp_path):
    (tmp_path / "list.txt").write_text("photos/4.png\r\n\r\n")
    assert encode("list.txt", "photos/1*.png", NAMES[1], "--pool", "max") == 0
    codes = open_codes("codes.h5")
    assert codes.names == [NAMES[n] for n in (3, 0, 9, 1)]
    whole = SparseCoder.from_run("run", backend="numpy").transform_batches(codes.names)
    expected = [code.max(axis=(0, 1)) for batch in whole for code in batch]
    np.testing.assert_allclose(codes.matrix().toarray(), expected, atol=1e-5)


def test_a_photograph_is_upright(encode):
    exif = Image.Exif()
    exif[274] = 6
    Image.open(NAMES[1]).save("turned.png", exif=exif)
    assert encode("turned.png") == 0
    assert open_codes("codes.h5")[0].shape == (4, 3, 3)


def test_bad_files_are_named_and_the_rest_are_kept(encode, tmp_path, capsys):
    (tmp_path / NAMES[2]).write_bytes(b"no picture")
    assert encode("photos", "missing.png", "missing.txt") == 1
    codes, said = open_codes("codes.h5"), capsys.readouterr().err
    assert (codes.names, codes.skipped) == (NAMES[:2] + NAMES[3:], [NAMES[2], "missing.png", "missing.txt"])
    assert all(f"{name} is left out" in said for name in codes.skipped)
    assert encode("missing.png") == 1
    assert len(open_codes("codes.h5")) == 9


def test_only_its_own_codes_are_replaced(encode, tmp_path):
    with h5py.File("mine.h5", "w") as file:
        file["images"] = np.ones((2, 4, 4))
    assert encode(NAMES[0]) == encode("mine.h5") == 0
    assert open_codes("codes.h5").names == ["mine.h5[0]", "mine.h5[1]"]
    for words in ([NAMES[0], "-o", "mine.h5"], [NAMES[0], "codes.h5"], [NAMES[0], "-o", NAMES[1]]):
        before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        assert encode(*words) == 1
        assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_run_that_stacks_frames_encodes_stacks(encode, tmp_path):
    shutil.copy(NAMES[0], NAMES[1])
    assert petapy(tmp_path, "run", "model.yaml", *NUMPY, *sets(In__frames=2, In__nf=2, Error__nf=2)) == 0
    assert encode(*NAMES[4:7]) == 0
    assert open_codes("codes.h5").names == NAMES[4:6]


def test_a_sweep_is_not_one_run(encode, tmp_path, capsys):
    assert petapy(tmp_path, "run", "model.yaml", *NUMPY, "--sweep", "Code.VThresh=1,2", "-o", "sweep") == 0
    assert petapy(tmp_path, "encode", "sweep", "photos") == 1
    assert "name one of its runs" in capsys.readouterr().err


@pytest.mark.mpi
@pytest.mark.slow
def test_ranks_give_the_same_codes(encode, tmp_path):
    assert encode("photos", "missing.png") == 1
    words = ["encode", "run", "photos", "missing.png", "-o", "ranks.h5", *NUMPY]
    assert petapy_process(tmp_path, *words, ranks=2).stderr.count("is left out") == 1
    alone, together = open_codes("codes.h5"), open_codes("ranks.h5")
    assert (alone.names, alone.skipped) == (together.names, together.skipped)
    for first, second in zip(alone, together, strict=True):
        np.testing.assert_array_equal(first, second)
