import pickle

import numpy as np

from petapy.io.hdf5 import codes


def test_codes_come_back_across_blocks_and_after_pickling(tmp_path, monkeypatch):
    monkeypatch.setattr(codes, "_BLOCK_ENTRIES", 20)
    random = np.random.default_rng(0)
    wanted = [
        random.normal(size=(rows, 2, 3)).astype("f4").clip(0) * (rows != 2)
        for rows in (2, 1, 9, 2, 2, 3, 1, 2)
    ]
    with codes.writing_codes(tmp_path / "codes.h5", {"run": "", "coder": ""}) as add:
        add([codes.NamedCode.of(str(number), code) for number, code in enumerate(wanted)])
    found = codes.open_codes(tmp_path / "codes.h5")
    for code, expected in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(code, expected, strict=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(found))["5"], wanted[5])
