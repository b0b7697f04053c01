"""How to run a model, as opposed to what the model is."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from petapy.backends.choice import BackendChoice
from petapy.core.component import Component
from petapy.parallel.layout import LayoutRequest
from petapy.parallel.world import World

# A checkpoint, "latest" for -r, or "latest if any" for --resume.
Restart = Path | Literal["latest", "latest if any"] | None


@dataclass(frozen=True)
class RunOptions:
    backend: BackendChoice = field(default_factory=BackendChoice)
    # False: no output file, no parameter record and no scheduled checkpoint.
    writes_output: bool = True
    # In place of the model's outputPath and randomSeed.
    output: str | None = None
    seed: int | None = None
    restart: Restart = None
    overwrite: bool = False
    world: World = field(default_factory=World)
    layout: LayoutRequest = field(default_factory=LayoutRequest)
    extra_keywords: Mapping[str, type[Component]] = field(default_factory=dict)
    # Names of `rewrites.REWRITES`, "stretches", "backlog", "working set", or a back end's own: see its page.
    switched_off: frozenset[str] = frozenset()
    # True if a program may set parameters between steps.
    is_steered: bool = False
    # For saying that files were moved. Python shows nothing below a warning unless it is asked to.
    notice_level: int = logging.WARNING
