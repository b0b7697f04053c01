"""Open a back end by name."""

import logging
from dataclasses import dataclass

from petapy.backends.base import Backend
from petapy.backends.names import BACKENDS, PRECISIONS
from petapy.errors import PetapyError, suggestion
from petapy.parallel.resources import available_cores

log = logging.getLogger("petapy")


@dataclass(frozen=True)
class BackendChoice:
    name: str = "auto"
    threads: int | None = None
    # A GPU's number. If it is None, `local_rank` takes the host's GPUs in turn.
    device: int | None = None
    local_rank: int = 0
    precision: str = "float32"

    def check(self) -> None:
        for what, value, known in [
            ("back end", self.name, BACKENDS),
            ("precision", self.precision, PRECISIONS),
        ]:
            if value not in known:
                raise PetapyError(
                    f"unknown {what} {value!r}{suggestion(value, known) or '.'} Use {', '.join(known)}"
                )

    def open(self) -> Backend:
        """Only a model can tell whether a GPU is worth it: see `engine.placement`. Here `auto` is the CPU."""
        self.check()
        if self.name.startswith("cuda"):
            return self._open_gpu()
        if self.precision != "float32":
            log.warning("precision %s is for GPUs; the CPU computes in float32", self.precision)
        if self.name == "numpy":
            from petapy.backends.numpy import NumpyBackend

            return NumpyBackend()
        from petapy.backends.cpu import CpuBackend

        return CpuBackend(self.threads or available_cores())

    def _open_gpu(self) -> Backend:
        from petapy.backends.cuda import open_cuda

        return open_cuda(
            emulated=self.name == "cuda-emulated",
            device=self.device,
            local_rank=self.local_rank,
            precision=self.precision,
        )
