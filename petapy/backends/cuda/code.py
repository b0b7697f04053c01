"""Puts together the source of a kernel and the arguments of its launch, so that the two cannot disagree."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from petapy.backends.sizes import ceil_divide
from petapy.errors import PetapyError
from petapy.ir.delivery import TapAxis
from petapy.ir.expressions import AdjustableConstant
from petapy.ir.fields import Field, Shape, View

INCLUDE = Path(__file__).with_name("include")
C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float16": "Half",
    "float32": "float",
    "float64": "double",
}
WARP = 32
BLOCK = 256
# Of an H100. It only tells when a grid is small, and no choice that follows from it changes a bit.
MULTIPROCESSORS = 132
# A kernel whose numbers all stay below this indexes with 32 bits, which is faster.
NARROW_INDEX_LIMIT = 2**30


@cache
def c_type(dtype: np.dtype) -> str:
    if dtype.name not in C_TYPES:
        raise PetapyError(f"the GPU cannot compute with {dtype.name}; use one of {', '.join(C_TYPES)}")
    return C_TYPES[dtype.name]


@dataclass(frozen=True, eq=False)
class Launch:
    """One call of a kernel.

    The source says SIZE(n) for `sizes[n]`. A GPU compiles the numbers in, so that index arithmetic folds
    away. The emulator looks them up, so that one build serves all shapes. After `arguments`, every kernel
    takes the address of the clock, and how many steps its own step is ahead of that clock.
    """

    name: str
    # What stands before the kernel, the type and name of each argument, and the kernel's body.
    definitions: tuple[str, ...]
    parameters: tuple[tuple[str, str], ...]
    statements: tuple[str, ...]
    sizes: tuple[int, ...]
    arguments: tuple[Field | np.generic | AdjustableConstant, ...]
    blocks: int
    threads: int
    # `waves.py` takes the order of launches from these.
    reads: tuple[View, ...]
    writes: tuple[View, ...]
    # Whether it has so much shared memory (over 1.2 KiB) or so many registers that it cannot join another.
    is_heavy: bool = False
    # Whether its threads work alone, so that blocks of any size would do.
    takes_any_block: bool = False
    # Whether it has the reads and writes of the launch before it, and does just what that one leaves undone.
    is_twin: bool = False
    # If set, the launch only refreshes a copy of this field, and is needed only after that was written.
    copies: Field | None = None
    # The launches that were folded into this one.
    parts: tuple["Launch", ...] = ()

    @cached_property
    def source(self) -> str:
        # Without the second bound, the compiler spills registers to fit in more blocks.
        bounds = f"__launch_bounds__({self.threads}, {2 if self.threads <= BLOCK else 1})"
        kernel = kernel_lines(
            f'extern "C" __global__ void {bounds} {self.name}', self.parameters, self.statements
        )
        return "\n".join(["constexpr int FIRST_SIZE = 0;", *self.definitions, *kernel, ""])

    def specialised_source(self) -> str:
        lines = [
            "#define SIZE(number) Size<FIRST_SIZE + number>::value",
            f"constexpr long long SIZES[] = {{{', '.join(f'{size}LL' for size in (*self.sizes, 0))}}};",
            "template <int NUMBER> struct Size { static constexpr long long value = SIZES[NUMBER]; };",
        ]
        return "\n".join([*lines, self.source])


def kernel_lines(head: str, parameters: Iterable[tuple[str, str]], statements: Iterable[str]) -> list[str]:
    listed = ", ".join([*map(" ".join, parameters), "const long long *clock", "const int steps_ahead"])
    return [f"{head}({listed}) {{", *(f"    {line}" for line in statements), "}"]


@cache
def _header(name: str) -> str:
    return (INCLUDE / name).read_text(encoding="utf-8")


class KernelCode:
    """Declares C++ variables at the top of a kernel. `headers` are files in `include/`, in order."""

    def __init__(self, name: str, *headers: str) -> None:
        self.name = name
        self._headers = ["prelude.cuh", *headers]
        self._parameters: list[tuple[str, str]] = []
        self._reads: list[View] = []
        self._writes: list[View] = []
        self._arguments: list[Field | np.generic | AdjustableConstant] = []
        self._sizes: list[int] = []
        self._declarations: list[str] = []
        self._largest_index = 0

    def include(self, header: str) -> None:
        if header not in self._headers:
            self._headers.append(header)

    def declare(self, statement: str) -> None:
        self._declarations.append(statement)

    def fixed(self, value: int) -> str:
        """C++ for a whole number that is known before the run, as a long long."""
        self._sizes.append(int(value))
        return f"SIZE({len(self._sizes) - 1})"

    def indices(self, values: Iterable[int]) -> str:
        """C++ for a list of lengths or positions."""
        values = list(values)
        self._largest_index = max(self._largest_index, *map(abs, values))
        return ", ".join(f"Index({self.fixed(value)})" for value in values)

    def counts_up_to(self, largest: int) -> None:
        """An `Index` must hold this too."""
        self._largest_index = max(self._largest_index, largest)

    def sizes(self, **values: int) -> None:
        for name, value in values.items():
            self.declare(f"const Index {name} = {self.indices([value])};")

    def extent(self, name: str, shape: Shape) -> None:
        self.counts_up_to(math.prod(shape))
        self.declare(f"const Extent {name}{{{self.indices(shape)}}};")

    def axes(self, y: TapAxis, x: TapAxis) -> None:
        """Declare `along_y` and `along_x`."""
        for name, axis in [("along_y", y), ("along_x", x)]:
            members = self.indices([axis.source_step, axis.target_step, axis.taps, axis.offset])
            self.declare(f"const Axis {name}{{{members}}};")

    def number(self, name: str, value: np.generic | AdjustableConstant) -> None:
        """An argument: another value compiles nothing."""
        self._parameters.append((f"const {c_type(value.dtype)}", name))
        self._arguments.append(value)

    def view(self, name: str, view: View) -> None:
        """A view that the kernel only reads, in the slot of the present step."""
        self._reads.append(view)
        self._declare_view(name, view, f"const {c_type(view.dtype)}")

    def output(self, name: str, view: View) -> None:
        """A view that the kernel may read and write."""
        self._writes.append(view)
        self._declare_view(name, view, c_type(view.dtype))

    def reaches(self, reads: Iterable[View] = (), writes: Iterable[View] = ()) -> None:
        """Name what the kernel uses beyond its views, such as other slots of a ring, so that it waits its turn."""
        self._reads += reads
        self._writes += writes

    def _declare_view(self, name: str, view: View, element: str) -> None:
        field = view.field
        self._parameters.append((f"{element} *", f"{name}_memory"))
        self._arguments.append(field)
        self.counts_up_to(field.size)
        slot = f"ring_slot(clock, steps_ahead, {self.fixed(view.lag)}, {self.fixed(field.slots)})"
        start = f"{name}_memory + {slot} * {self.fixed(field.size)} + {self.fixed(view.offset)}"
        layout = f"{{{self.indices(view.shape)}}}, {{{self.indices(view.strides)}}}"
        self.declare(f"const View<{element}> {name}{{{start}, {layout}}};")

    def launch(self, blocks: int, threads: int, statements: Sequence[str], *, heavy: bool = False) -> Launch:
        """The grid and its blocks have one dimension. A kernel must not read `gridDim`, which folding changes."""
        narrow = max(self._largest_index, blocks * threads) < NARROW_INDEX_LIMIT
        definitions = (
            f"typedef {'int' if narrow else 'long long'} Index;",
            f"typedef unsigned {'int' if narrow else 'long long'} UnsignedIndex;",
            *map(_header, self._headers),
        )
        return Launch(
            self.name,
            definitions,
            tuple(self._parameters),
            (*self._declarations, *statements),
            tuple(self._sizes),
            tuple(self._arguments),
            blocks,
            threads,
            tuple(self._reads),
            tuple(self._writes),
            is_heavy=heavy,
        )

    def launch_per_point(self, shape: Shape, statements: Sequence[str]) -> Launch:
        """Run the statements in one thread for each point `at` of the shape."""
        self.extent("points", shape)
        opening = [
            "if (thread_number() >= points.size()) return;",
            "const Point at = points.point(thread_number());",
        ]
        launch = self.launch(ceil_divide(math.prod(shape), BLOCK), BLOCK, [*opening, *statements])
        return replace(launch, takes_any_block=True)

    def launch_warps(self, warps: int, statements: Sequence[str], *, heavy: bool = False) -> Launch:
        """Run the statements in at least this many warps. They must send any further ones away."""
        return self.launch(ceil_divide(warps * WARP, BLOCK), BLOCK, statements, heavy=heavy)
