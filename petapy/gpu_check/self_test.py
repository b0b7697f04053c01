"""The short test that a GPU must pass before `auto` takes it. `backends.cuda.trial` runs this as a program."""

import json
import sys
from contextlib import closing

from petapy.backends import cuda
from petapy.backends.cache import cache_folder, cached, digest
from petapy.backends.cuda.backend import CudaBackend
from petapy.backends.cuda.code import Launch
from petapy.backends.cuda.presence import GpuHidden
from petapy.backends.cuda.trial import Trial
from petapy.backends.numpy import NumpyBackend
from petapy.errors import PetapyError
from petapy.gpu_check.cases import CASES, TOLERANCES, Case, worst_error
from petapy.version import __version__

# Between them they launch every kernel, and replay graphs.
SHORT_LIST = (
    "float32 functions",
    "reduction by threads",
    "reduction by warps",
    "reduction by blocks",
    "rings",
    "few features",
    "sparse sheet",
    "strided convolution, fused",
    "strided convolution, tf32",
    "sparse reconstruction, fused",
    "dense reconstruction",
    "dense reconstruction, tf32",
    "twins of reconstruction",
    "wide tiles",
    "wide tiles, tf32",
    "side by side",
    "patches",
    "sparse patches",
    "own patches",
    "large own patches",
    "average pooling",
    "max pooling",
    "unpooling",
    "shift convolution",
    "shifted copy",
    "release by source",
    "release by target",
    "lists of spikes",
    "lists of a large layer",
    "many listed synapses",
    "listed synapses with delays",
    "synapses of a batch, with delays",
    "logged spikes",
    "logged values",
    "played spikes",
    "spikes between ranks",
    "gradient",
    "patch gradient",
)


def short_cases(precision: str) -> list[Case]:
    return [case for case in CASES if case.name in SHORT_LIST and case.precision in ("float32", precision)]


def _first_fault(backend: CudaBackend, cases: list[Case], launches: list[Launch]) -> str:
    """Empty if there is none. A lack of memory says nothing about the kernels, and is raised."""
    stage = "compiling"
    try:
        backend.device.load(launches, backend.announce)  # all at once, on every core
        for case in cases:
            stage = case.name
            found = case.run(CudaBackend(backend.name, backend.device, case.precision))
            error, _ = worst_error(found, case.run(NumpyBackend()))
            if error > TOLERANCES[case.precision]:
                return f"{stage}: the result differs from NumPy's by {error:.1e}"
    except RuntimeError as error:
        return f"{stage}: {error}".splitlines()[0]
    return ""


def obstacle_of(backend: CudaBackend) -> str:
    """Empty if the self-test passes. The verdict is remembered for this card, driver, version and source."""
    cases = short_cases(backend.context.precision)
    launches = [launch for case in cases for launch in case.launches()]
    sources = [launch.specialised_source() for launch in launches]
    name = f"self-test-{digest(backend.device.identity(), __version__, *sources)}"
    fault = cached(name, lambda: _first_fault(backend, cases, launches).encode()).decode()
    return fault and (
        f"it failed its self-test ({fault}). `petapy gpu-check` tells more. "
        f"To repeat the self-test, delete {cache_folder() / name}"
    )


def trial_here(device: int | None, local_rank: int, precision: str) -> Trial:
    try:
        backend = cuda.open_cuda(device=device, local_rank=local_rank, precision=precision)
        assert isinstance(backend, CudaBackend)
        free_bytes = backend.free_memory()
        if obstacle := obstacle_of(backend):
            return Trial(obstacle)  # after a fault, even closing may fail
        with closing(backend):
            return Trial("", backend.device.place, free_bytes)
    except PetapyError as error:
        return Trial(str(error), is_hidden=isinstance(error, GpuHidden))


def main() -> None:
    print(json.dumps(trial_here(*json.loads(sys.argv[1]))))


if __name__ == "__main__":
    main()
