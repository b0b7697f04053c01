"""Opens the back end for a model. With `auto`, all ranks take a GPU or none does."""

import importlib.util
import logging
import math
from dataclasses import replace
from typing import TYPE_CHECKING

from petapy.backends import cuda
from petapy.backends.base import Backend
from petapy.backends.choice import BackendChoice
from petapy.backends.cuda.presence import INSTALL_CUPY, NO_GPU, GpuHidden, GpuUnusable
from petapy.backends.names import BACKENDS
from petapy.engine.building import BuiltModel
from petapy.engine.memory import is_hopeless, needed_gpu_bytes
from petapy.units import size_text

if TYPE_CHECKING:
    from petapy.backends.cuda.trial import Trial

log = logging.getLogger("petapy")

# Multiply-adds in a step. One core needs about half a millisecond for them, and no step on a GPU is expected to
# take much less than a tenth of that. The run's length and threads do not count, or they would change its numbers.
LEAST_WORK = 2e7
# For compiled kernels, the plans of other kinds of step, and the copies that reading and writing take.
HEADROOM = 1.25

# The GPUs that this process has tried and then opened, by device, local rank and precision.
_in_use: dict[tuple[int | None, int, str], "Trial"] = {}


class NoGain(GpuUnusable):
    """Nothing is wrong with the GPU."""


def label_of(backend: Backend, choice: BackendChoice) -> str:
    """How the record names a back end. It leaves out threads, ranks and devices, which change no number."""
    is_reduced = backend.name.startswith("cuda") and choice.precision != "float32"
    return f"{backend.name}, {choice.precision}" if is_reduced else backend.name


class Placement:
    """Every rank must make the same calls. The methods that open a GPU raise on all ranks or on none."""

    def __init__(self, model: BuiltModel, choice: BackendChoice) -> None:
        self._model, self._choice, self._team = model, choice, model.context.ranks.everyone
        self._recorded = model.context.document.recorded_backend

    def open(self) -> Backend:
        self._choice.check()
        backend = self._open_auto() if self._choice.name == "auto" else self._choice.open()
        if self._recorded not in ("", now := label_of(backend, self._choice)):
            self._say(
                logging.WARNING if self._choice.name == "auto" else logging.INFO,
                f"the run was on the back end {self._recorded} and goes on with {now}, "
                "so it matches an unbroken run only to rounding",
            )
        return backend

    def _say(self, level: int, message: str) -> None:
        if self._team.leads:
            log.log(level, "%s", message)

    def _open_auto(self) -> Backend:
        if any(self._team.gather_all(self._choice.device is not None)):
            return self._open_tried_gpu()
        before = self._recorded.partition(",")[0]
        try:
            if before == "cuda":
                return self._open_tried_gpu()
            if before in BACKENDS:
                return self._open_together(before)
            if self._is_worth_a_trial():
                return self._open_tried_gpu()
        except GpuHidden:
            pass
        except NoGain as reason:
            self._say(logging.INFO, f"Using the CPU, because {reason}")
        except GpuUnusable as reason:
            self._say(logging.WARNING, f"using the CPU, because the GPU cannot be used: {reason}")
        return replace(self._choice, name="cpu").open()

    def _is_worth_a_trial(self) -> bool:
        if not any(self._team.gather_all(cuda.gpu_is_present())):
            return False
        if any(self._team.gather_all(is_hopeless(self._model))):
            return False
        from petapy.engine.workload import step_work

        has_cupy = all(self._team.gather_all(importlib.util.find_spec("cupy") is not None))
        is_large = step_work(self._model) >= LEAST_WORK
        if is_large and not has_cupy:
            raise NoGain(f"CuPy is not installed. {INSTALL_CUPY}")
        if has_cupy and not is_large:
            raise NoGain("the model is too small to gain from the GPU. The back end cuda takes it anyway")
        return is_large

    def _agree(self, obstacle: str) -> None:
        for rank, theirs in enumerate(self._team.gather_all(obstacle)):
            if theirs:
                raise GpuUnusable(theirs if self._team.is_alone else f"on rank {rank}, {theirs}")

    def _open_tried_gpu(self) -> Backend:
        from petapy.backends.cuda.trial import Trial, try_gpu

        key = (self._choice.device, self._choice.local_rank, self._choice.precision)
        trial = _in_use.get(key) or (
            try_gpu(*key) if cuda.gpu_is_present() else Trial(NO_GPU, is_hidden=True)
        )
        if all(self._team.gather_all(trial.is_hidden)):
            raise GpuHidden(trial.obstacle)
        self._agree(trial.obstacle)
        self._agree("the model is too large for any GPU" if is_hopeless(self._model) else "")
        own = math.ceil(HEADROOM * needed_gpu_bytes(self._model))
        needs = self._team.gather_all((trial.place, own))
        self._agree(_lack(sum(size for place, size in needs if place == trial.place), trial.free_bytes))
        backend = self._open_together("cuda", own)
        _in_use[key] = trial._replace(free_bytes=math.inf)
        return backend

    def _open_together(self, name: str, needed: int = 0) -> Backend:
        backend = None
        try:
            backend = replace(self._choice, name=name).open()
            obstacle = _lack(needed, backend.free_memory()) if needed else ""
        except GpuUnusable as error:
            obstacle = str(error)
        try:
            self._agree(obstacle)
        except GpuUnusable:
            if backend:
                backend.close()
            raise
        assert backend
        return backend


def _lack(needed: int, free: float) -> str:
    if needed <= free:
        return ""
    return f"the model needs about {size_text(needed)}, but the GPU has {size_text(int(free))} free"
