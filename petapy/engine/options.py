"""How to run a model, as opposed to what the model is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from petapy.backends.choice import BackendChoice
from petapy.engine.building import Arrangement
from petapy.model.component import Component


@dataclass(frozen=True)
class RunOptions:
    backend: BackendChoice = field(default_factory=BackendChoice)
    # False: no output file, no parameter record and no scheduled checkpoint.
    writes_output: bool = True
    # A checkpoint, "latest" for -r, or "latest if any" for --resume.
    restart: Path | Literal["latest", "latest if any"] | None = None
    overwrite: bool = False
    arrange: Arrangement | None = None
    # Ranks that share this host's memory.
    ranks_on_host: int = 1
    extra_keywords: Mapping[str, type[Component]] = field(default_factory=dict)
    # Names of `rewrites.REWRITES`, or "stretches".
    switched_off: frozenset[str] = frozenset()
    # Told what the user is waiting for.
    announce: Callable[[str], None] = lambda message: None
