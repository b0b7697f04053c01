"""A checkpoint, opened for looking at."""

from functools import cached_property
from pathlib import Path

from petapy.analysis.folders import Catalogue, Output, arrays_in
from petapy.analysis.network import Network
from petapy.modelfile.text import petavision_text
from petapy.storage.checkpoints.folders import UNLISTED, parts, read_clock
from petapy.storage.timers import read_timers


class Checkpoint:
    """`checkpoint["V1_A"]` opens one of `arrays`, which are named like their files."""

    def __init__(self, path: Path, network: Network | None = None) -> None:
        self.path, self._network = path, network
        self.time, self.step = read_clock(parts(path)[0])

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "arrays"}

    def __repr__(self) -> str:
        return f"<Checkpoint {self.path} at t = {self.time:g}>"

    @cached_property
    def arrays(self) -> Catalogue[Output]:
        return arrays_in(self.path, self._network)

    def __getitem__(self, name: str) -> Output:
        return self.arrays[name]

    @property
    def timers(self) -> dict[str, float]:
        """Wall-clock seconds by activity, since the process that wrote the checkpoint started."""
        path = parts(self.path)[0] / UNLISTED
        return read_timers(petavision_text(path.read_bytes())) if path.is_file() else {}
