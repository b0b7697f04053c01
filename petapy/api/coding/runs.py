"""A run's dictionary, and the settings with which that run coded."""

import logging
import numbers
import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from petapy.analysis.folders import Output
from petapy.analysis.network import Network, RecordedGroup
from petapy.analysis.run import recorded_network
from petapy.analysis.sweeps import one_run
from petapy.connections.identity import IdentConn
from petapy.datasets.preprocessing import FILTERS
from petapy.errors import DataError, suggestion_or_choices
from petapy.io.hdf5 import hdf5_model
from petapy.io.recording import HDF5_SUFFIXES
from petapy.layers.sparse_code import SparseCodeLayer
from petapy.storage.record import RECORD, find_record
from petapy.storage.set_values import read_set_values

log = logging.getLogger("petapy")


class RecordedRun:
    """A setting that the caller has `given` need not follow from the record."""

    def __init__(self, network: Network, record: Path | None, given: Collection[str]) -> None:
        self._network, self._set_values, self._given = network, read_set_values(record), given

    def parameters(self, connection: RecordedGroup) -> dict[str, Any]:
        """Those of a SparseCoder with this connection's weights."""
        network = self._network
        link = next((link for link in network.links if link.connection is connection), None)
        if link is None:
            return {}
        code = network.layers[link.pre]
        stride, rest = np.divmod(network.size(network.layers[link.post])[:2], network.size(code)[:2])
        if rest.any() and "stride" in self._given:
            return {}
        if rest.any():
            raise DataError(
                f"{connection.name} is no dictionary: it must lead from a code to a layer as large or larger"
            )
        found: dict[str, Any] = {"stride": tuple(stride.tolist())}
        if not code.is_sparse_code:
            if "threshold" not in self._given:
                log.warning("%s is no sparse code, so the run has no threshold to take over", code.name)
            return found
        if code.is_a(SparseCodeLayer):
            found |= {"threshold": self._threshold(code), "positive": bool(code.get("positive"))}
        else:
            found |= self._transfer(code)
        return found | self._preparation(self._input_of(code, connection))

    def _value(self, group: RecordedGroup, parameter: str, otherwise: Any = None) -> Any:
        was_set = self._set_values.get(f"{group.name}.{parameter}")
        return was_set.value if was_set else group.get(parameter, otherwise)

    def _threshold(self, code: RecordedGroup) -> Any:
        threshold = self._value(code, "VThresh")
        if isinstance(threshold, numbers.Real) and float(threshold) > 0:
            return float(str(np.float32(threshold)))
        if "threshold" not in self._given:
            raise DataError(
                f"the VThresh of {code.name} is not one number above 0: say which threshold to use"
            )
        return None

    def _transfer(self, code: RecordedGroup) -> dict[str, Any]:
        """Of an LCA layer."""
        corners, levels = (np.ravel(code.get(name, ())) for name in ("verticesV", "verticesA"))
        has_plain_slopes = code.get("slopeNegInf", 1) == code.get("slopePosInf", 1) == 1
        if len(corners) == 2 and corners[1] == -corners[0] > 0 and not levels.any() and has_plain_slopes:
            return {"threshold": float(corners[1]), "positive": False}
        threshold, level, shift = (
            self._threshold(code),
            self._value(code, "VThresh"),
            self._value(code, "AShift"),
        )
        transfer = "hard" if shift == 0 else "soft"
        is_plain = code.get("AMin") == 0 and not code.get("VWidth") and code.get("AMax", np.inf) > 1e38
        if not (is_plain and shift in (0, level) and code.get("selfInteract", True)):
            log.warning(
                "%s has no plain soft or hard threshold, so its codes differ from these, which have a %s one",
                *(code.name, transfer),
            )
        return {"threshold": threshold, "transfer": transfer}

    def _input_of(self, code: RecordedGroup, connection: RecordedGroup) -> RecordedGroup | None:
        network = self._network
        if code.is_a(SparseCodeLayer):
            return network.layers.get(code.get("inputLayerName"))
        own = [
            x
            for x in network.links
            if x.pre == code.name and network.owner_of_weights(x.connection) is connection
        ]
        posts = {link.post for link in own}
        targets = [pair.target for pair in network.reconstructions if pair.copy in posts]
        targets += [
            x.pre for x in network.links if x.post in posts and x.sign > 0 and x.connection.is_a(IdentConn)
        ]
        return network.layers.get(targets[0]) if targets else None

    def _preparation(self, layer: RecordedGroup | None) -> dict[str, Any]:
        if layer is None or not layer.get("inputPath"):
            if layer and layer.keyword != "ConstantLayer" and "normalize" not in self._given:
                log.warning(
                    "the run coded %s, which is no input layer: pass values like that layer's", layer.name
                )
            return {"normalize": None}
        if layer.get("inverseFlag") and "normalize" not in self._given:
            raise DataError(
                f"{layer.name} has inverseFlag, which a coder lacks: invert the data, and give normalize"
            )
        normalize = "image" if layer.get("normalizeStdDev", True) else "range"
        preprocess = layer.get("preprocess")
        return {
            "normalize": normalize if layer.get("normalizeLuminanceFlag") else None,
            "preprocess": preprocess if preprocess in FILTERS else None,
        }


def read_run(
    folder: str | os.PathLike[str], name: str | None, given: Collection[str]
) -> tuple[Output, dict[str, Any]]:
    """The newest weights of a run's dictionary, and the parameters that go with them."""
    run = one_run(folder)
    if run.network is None:
        raise DataError(f"{run.folder} has no {RECORD}, so its settings are unknown: use from_dictionary")
    connection = _dictionary_of(run.network, name, run.folder)
    places = [(run.outputs, connection.name), (run.outputs, f"{connection.name}_W")]
    places += [(checkpoint.arrays, f"{connection.name}_W") for checkpoint in run.checkpoints[-1:]]
    found = [arrays[key] for arrays, key in places if key in arrays]
    written = [weights for weights in found if weights.kind == "shared weights" and len(weights.times)]
    if not written:
        raise DataError(
            f"{run.folder} holds no shared weights of {connection.name}, as output or in a checkpoint"
        )
    newest = max(reversed(written), key=lambda weights: weights.times[-1])
    return newest, RecordedRun(run.network, run.model_path, given).parameters(connection)


def _dictionary_of(network: Network, name: str | None, folder: Path) -> RecordedGroup:
    own = {link.connection.name: link for link in network.links if link.connection in network.dictionaries}
    names = [key for key, link in own.items() if network.layers[link.pre].is_sparse_code]
    if name is not None and name not in network.connections:
        raise DataError(
            f"{folder} has no connection {name}{suggestion_or_choices(name, network.connections)}"
        )
    if name is None and not names:
        raise DataError(
            f"{folder} has no dictionary: no connection with weights of its own leads from a sparse code"
        )
    if name is None and len(names) > 1:
        raise DataError(f"{folder} has the dictionaries {', '.join(names)}: name one")
    return network.owner_of_weights(network.connections[name or names[0]])


def parameters_beside(name: str, weights: Output, given: Collection[str]) -> dict[str, Any]:
    """Those of the run that wrote a file, if its record is in or beside that file."""
    path = Path(weights.path)
    record = find_record(path.parent)
    if not record and path.suffix.lower() in HDF5_SUFFIXES and (text := hdf5_model(path)):
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, RECORD)).write_text(text, encoding="utf-8")
            network = recorded_network(copy)
    else:
        network = recorded_network(record)
    connection = network and (
        network.connections.get(name) or network.connections.get(name.removesuffix("_W"))
    )
    return RecordedRun(network, record, given).parameters(connection) if network and connection else {}
