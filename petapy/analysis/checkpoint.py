"""A checkpoint, opened for looking at."""

import re
from pathlib import Path

from petapy.analysis.folders import Catalogue, Output, arrays_in, parts
from petapy.analysis.network import Network
from petapy.analysis.spikes import MS_PER_SECOND
from petapy.engine.checkpoints.folders import UNLISTED
from petapy.engine.checkpoints.store import read_clock

_OWN_TIMER = re.compile(r"^(.+): ([\d.]+) s$", re.MULTILINE)
_PETAVISION_TIMER = re.compile(
    r"^ *(.+): total time in \w+ +(\w+) *: processor cycle time == ([\d.]+(?:e[-+]\d+)?)$", re.MULTILINE
)
# These hold the time of other timers.
_PETAVISION_TOTALS = ("buildrun", "build", "run")


class Checkpoint:
    """`checkpoint["V1_A"]` opens one of `arrays`, which are named like their files."""

    def __init__(self, path: Path, network: Network | None = None) -> None:
        self.path, self._network = path, network
        self.time, self.step = read_clock(parts(path)[0])

    def __repr__(self) -> str:
        return f"<Checkpoint {self.path} at t = {self.time:g}>"

    @property
    def arrays(self) -> Catalogue[Output]:
        return arrays_in(self.path, self._network)

    def __getitem__(self, name: str) -> Output:
        return self.arrays[name]

    @property
    def timers(self) -> dict[str, float]:
        """Wall-clock seconds by activity, since the process that wrote the checkpoint started."""
        path = parts(self.path)[0] / UNLISTED
        text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        timers = {name: float(seconds) for name, seconds in _OWN_TIMER.findall(text)}
        for name, activity, ms in _PETAVISION_TIMER.findall(text):
            if activity not in _PETAVISION_TOTALS:
                timers[f"{name}: {activity}"] = float(ms) / MS_PER_SECOND
        return timers
