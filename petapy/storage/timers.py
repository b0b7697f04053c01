"""timers.txt, in the form that PetaVision's scripts parse."""

import re
from collections.abc import Mapping

_MS_PER_SECOND = 1000
_LINE = re.compile(
    r"^ *(.+): total time in +\w+ +(\w+) *: processor cycle time == ([\d.]+(?:e[-+]\d+)?)$", re.MULTILINE
)
_LINE_OF_0_1_0 = re.compile(r"^(.+): ([\d.]+) s$", re.MULTILINE)
# These hold the time of other timers.
_TOTALS = ("buildrun", "build", "run")
# petapy's activities, by their parts. PetaVision has no part named steps.
_ACTIVITIES = {"build": "start-up", "steps": "steps", "checkpoint": "checkpoints"}


def timers_text(column_name: str, seconds: Mapping[str, float]) -> str:
    """The scripts need the three totals and `checkpoint`, and take any other line as a share of `run`."""
    parts = {part: seconds[activity] for part, activity in _ACTIVITIES.items()}
    parts = {"buildrun": sum(parts.values()), "run": parts["steps"], **parts}
    return "".join(
        f"{column_name.replace(':', ' '):>32}: total time in {part if part == 'checkpoint' else 'column':<10} "
        f"{part:<10} : processor cycle time == {time * _MS_PER_SECOND:.3f}\n"
        for part, time in parts.items()
    )


def read_timers(text: str) -> dict[str, float]:
    """Seconds by activity."""
    lines = [(name, part, float(ms) / _MS_PER_SECOND) for name, part, ms in _LINE.findall(text)]
    if any(part == "steps" for _, part, _ in lines):
        return {_ACTIVITIES[part]: time for _, part, time in lines if part in _ACTIVITIES}
    timers = {f"{name}: {part}": time for name, part, time in lines if part not in _TOTALS}
    return timers or {name: float(time) for name, time in _LINE_OF_0_1_0.findall(text)}
