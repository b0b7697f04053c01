"""Small programs that between them reach every GPU kernel, at shapes that fill no tile evenly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from petapy.backends.base import Backend
from petapy.backends.cuda.code import Launch
from petapy.backends.cuda.context import LoweringContext, kernel_ops
from petapy.backends.cuda.waves import arranged
from petapy.gpu_check.listed_samples import LISTED_OPS, large_network
from petapy.gpu_check.log_samples import LOG_OPS, LOG_STEPS
from petapy.gpu_check.mail_cases import spikes_between_ranks
from petapy.gpu_check.release_cases import RELEASE_OPS
from petapy.gpu_check.samples import Samples, holding, relative_error, results
from petapy.gpu_check.solving_cases import solving
from petapy.gpu_check.visit_samples import VISITING_OPS
from petapy.gpu_check.window_cases import WINDOW_OPS
from petapy.ir.expressions import UFUNCS, cast, load, take
from petapy.ir.fields import Field, Shape
from petapy.ir.ops import Map, Op, Output, assign
from petapy.ir.rewrites import optimized

# Of the largest value of a result.
TOLERANCES = {"float32": 1e-5, "tf32": 2e-3}
NUMBER_TYPES = ("bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "float16", "float32", "float64")


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable[[Samples], Sequence[Op]]
    steps: int = 1
    precision: str = "float32"
    activity: float = 0.1
    switched_off: tuple[str, ...] = ()

    def ops(self) -> Sequence[Op]:
        return self.build(Samples(self.activity))

    def launches(self) -> list[Launch]:
        context = LoweringContext(self.precision, self.switched_off)
        launches = [launch for op in kernel_ops(self.ops()) for launch in context.lower(op)]
        waves = arranged([launch for launch in launches if launch.copies is None], self.switched_off)
        return [*(launch for launch in launches if launch.copies), *(launch for x in waves for launch in x)]

    def run(self, backend: Backend) -> dict[str, np.ndarray]:
        backend.switched_off.update(self.switched_off)
        return results(backend, self.ops(), self.steps)


def worst_error(found: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> tuple[float, str]:
    """The largest relative error, and the result that has it."""
    return max((relative_error(found[name], expected[name]), name) for name in expected)


def _map_of(shape: Shape, values: dict[str, Any]) -> Map:
    outputs = (Output(Field(name, shape, value.dtype).view(), value) for name, value in values.items())
    return Map(shape, tuple(outputs))


def _float_functions(samples: Samples, dtype: str) -> list[Op]:
    shape = (2, 3, 5, 7)
    one, other = (samples.random.standard_normal(shape).astype(dtype) for _ in range(2))
    one[0, 0, 0, :4], other[0, 0, 0, :4] = [np.nan, np.inf, 0, 2.5], [1, 1, 0, np.nan]
    operands = [load(holding("one", one)), load(holding("other", other))]
    functions = [getattr(np, name) for name in sorted(UFUNCS)]
    usable = [function for function in functions if any(kinds[0] == "f" for kinds in function.types)]
    return [_map_of(shape, {function.__name__: function(*operands[: function.nin]) for function in usable})]


def _whole_functions(samples: Samples, dtype: str) -> list[Op]:
    shape, limits = (2, 3, 5, 7), np.iinfo(dtype)
    large = load(holding("large", samples.random.integers(limits.min, limits.max, shape).astype(dtype)))
    small = load(holding("small", samples.random.integers(0, limits.bits + 3, shape).astype(dtype)))
    binary = ["add", "subtract", "multiply", "minimum", "less", "power", "left_shift", "right_shift"]
    values = {name: getattr(np, name)(large, small) for name in binary}
    values |= {"bits": ~(large & 90) ^ (small | 3), "size": abs(large), "negative": -large}
    values |= {"remainder": large % small, "logic": ~(large > small) | (small == 3)}
    return [_map_of(shape, values)]


def _casts(samples: Samples) -> list[Op]:
    shape = (1, 2, 3, 11)
    numbers = samples.random.uniform(0, 120, shape)
    given = {name: load(holding(name, numbers.astype(name))) for name in NUMBER_TYPES}
    return [_map_of(shape, {f"{a} to {b}": cast(given[a], b) for a in NUMBER_TYPES for b in NUMBER_TYPES})]


def _strides_and_tables(samples: Samples) -> list[Op]:
    shape = (3, 4, 5, 2)
    rows = load(holding("rows", samples.random.integers(0, 6, (1, 4, 1, 1), np.int32)))
    columns = load(holding("columns", samples.random.integers(0, 7, (3, 1, 5, 1), np.int32)))
    own, common = samples.framed("own", (3, 6, 7, 2)), samples.view("common", (1, 6, 7, 2))
    turned = samples.view("turned", (2, 10, 4, 3)).transpose(3, 2, 1, 0)[:, :, ::2]
    value = take(own, rows, columns, 1) * take(common, rows, columns, 0) + load(turned)
    return [assign(samples.framed("target", shape), value)]


def _reductions(samples: Samples, shape: Shape, kept: Shape) -> list[Op]:
    value = load(samples.framed("values", shape))
    outputs = (
        Output(Field("sum", kept, np.float64).view(), cast(value, np.float64), "sum"),
        Output(Field("squares", kept, np.float64).view(), cast(value * value, np.float64), "sum"),
        Output(Field("min", kept).view(), cast(np.where(value > 1, np.nan, value), np.float32), "min"),
        Output(Field("max", kept, np.int32).view(), cast(value * 1000 - 9000, np.int32), "max"),
        Output(Field("any", kept, np.int32).view(), value > 2.5, "any"),
    )
    return [Map(shape, outputs)]


def _rings(samples: Samples) -> list[Op]:
    shape = (2, 3, 4, 5)
    line = Field("delay line", shape, slots=3)
    given = holding("inputs", samples.random.random((7, *shape), np.float32), slots=7)
    return [assign(line.view(), load(given) + 0.5 * load(line.view(2)) - 0.25 * load(line.view(1)))]


def _learning(samples: Samples) -> list[Op]:
    """The weights change in every step, so their packed copy must too."""
    op = samples.deliver((2, 8, 8, 3), (2, 8, 8, 9), 3)
    weights = op.weights.field.view()
    return [replace(op, accumulate=True), assign(weights, load(weights) * 0.5 + 0.1)]


def _side_by_side(samples: Samples) -> list[Op]:
    """Independent ops of unlike kinds and shapes, and one that must wait for two of them."""
    one, other = (samples.deliver((2, 9, 7, 3), (2, 9, 7, 9), taps) for taps in (3, 5))
    small, sums = samples.view("small", (2, 1, 1, 1), np.float16), samples.view("sums", one.target.shape)
    return [
        replace(one, accumulate=True),
        assign(small, 0.5 * load(small) + 1),
        *_reductions(samples, (2, 19, 21, 3), (2, 1, 1, 1)),
        replace(other, accumulate=True),
        assign(sums, load(sums) + load(small) * load(other.target)),
    ]


def _twins(samples: Samples) -> list[Op]:
    """The first image is almost silent, and the second crowded."""
    op = samples.deliver((2, 9, 8, 37), (2, 18, 16, 3), 5, sparse=True)
    activity = np.reshape([0.005, 0.4], (2, 1, 1, 1))
    return [replace(op, source=samples.view("source", op.source.shape, active=activity))]


def _wide_tiles(samples: Samples) -> list[Op]:
    return [samples.with_update(samples.deliver((2, 18, 22, 3), (2, 9, 11, 70), 6))]


def _delivery(
    name: str, make: Callable[[Samples], Any], *, tf32: bool = False, activity: float = 0.1
) -> list[Case]:
    """The op alone, and adding to its target with an epilogue."""
    fused = Case(
        f"{name}, fused", lambda s: [s.with_update(replace(make(s), accumulate=True))], activity=activity
    )
    on_tensor_cores = [replace(fused, name=f"{name}, tf32", precision="tf32")] if tf32 else []
    return [Case(name, lambda s: [make(s)], activity=activity), fused, *on_tensor_cores]


CASES = [
    Case("float32 functions", lambda s: _float_functions(s, "float32")),
    Case("float64 functions", lambda s: _float_functions(s, "float64")),
    Case("int8 functions", lambda s: _whole_functions(s, "int8")),
    Case("int32 functions", lambda s: _whole_functions(s, "int32")),
    Case("uint32 functions", lambda s: _whole_functions(s, "uint32")),
    Case("casts", _casts),
    Case("strides and tables", _strides_and_tables),
    Case("reduction by threads", lambda s: _reductions(s, (3, 5, 6, 7), (1, 5, 6, 1))),
    Case("reduction by warps", lambda s: _reductions(s, (3, 5, 9, 7), (3, 1, 1, 7))),
    Case("reduction by blocks", lambda s: _reductions(s, (3, 37, 41, 7), (3, 1, 1, 1)), steps=2),
    Case("rings", _rings, steps=23),
    Case("changing weights", _learning, steps=6),
    *_delivery("few features", lambda s: s.deliver((2, 6, 10, 2), (2, 3, 20, 1), 4)),
    *_delivery("sparse sheet", lambda s: s.deliver((2, 7, 70, 2), (2, 14, 35, 2), 6, sparse=True)),
    *_delivery("strided convolution", lambda s: s.deliver((2, 18, 22, 3), (2, 9, 11, 70), 6), tf32=True),
    *_delivery("transposed convolution", lambda s: s.deliver((2, 9, 8, 7), (2, 18, 16, 5), 5), tf32=True),
    *_delivery("small convolution", lambda s: s.deliver((7, 3, 4, 5), (7, 3, 4, 9), 3), tf32=True),
    *_delivery(
        "sparse reconstruction",
        lambda s: s.deliver((2, 3, 5, 150), (2, 12, 20, 3), 13, sparse=True),
        activity=0.03,
    ),
    *_delivery("dense reconstruction", lambda s: s.deliver((2, 9, 8, 37), (2, 18, 16, 3), 5), tf32=True),
    Case("twins of reconstruction", _twins),
    Case("twins of reconstruction, tf32", _twins, precision="tf32"),
    Case("wide tiles", _wide_tiles, switched_off=("narrow tiles",)),
    Case("wide tiles, tf32", _wide_tiles, precision="tf32", switched_off=("narrow tiles",)),
    Case("side by side", _side_by_side, steps=10),
    *_delivery("patches", lambda s: s.deliver_patches((2, 6, 4, 3), (2, 3, 8, 2), 4)),
    *_delivery("sparse patches", lambda s: s.deliver_patches((2, 6, 4, 3), (2, 3, 8, 2), 4, sparse=True)),
    *_delivery("own patches", lambda s: s.deliver_patches((2, 6, 4, 3), (2, 3, 8, 2), 4, reverse=True)),
    *_delivery("large own patches", lambda s: s.deliver_patches((2, 3, 3, 2), (2, 6, 6, 9), 6, reverse=True)),
    *(case for name, make in WINDOW_OPS.items() for case in _delivery(name, make)),
    *(Case(name, make, steps=2) for name, make in RELEASE_OPS.items()),
    *(Case(name, make) for name, make in LISTED_OPS.items()),
    *(Case(name, make, steps=2) for name, make in VISITING_OPS.items()),
    *(Case(name, make, steps=LOG_STEPS) for name, make in LOG_OPS.items()),
    Case("spikes between ranks", spikes_between_ranks),
    Case("solving for a signed code", lambda s: solving(s, positive=False)),
    Case("solving for a positive code, fused", lambda s: optimized(solving(s, positive=True)), steps=2),
    Case("gradient", lambda s: [s.gradient((2, 23, 25, 70), (2, 46, 50, 3), 6)]),
    Case("strided gradient", lambda s: [s.gradient((3, 12, 4, 1), (3, 3, 8, 1), 4, rounded=False)]),
    Case("patch gradient", lambda s: [s.patch_gradient((3, 6, 4, 3), (3, 3, 8, 2), 4)]),
]


def _lca_cases(name: str, image: Shape, code: Shape, taps: int) -> list[Case]:
    update = Case(f"{name}: convolution and update", lambda s: [s.with_update(s.deliver(image, code, taps))])
    return [
        update,
        replace(update, name=f"{update.name}, tf32", precision="tf32"),
        replace(update, name=f"{update.name}, wide tiles", switched_off=("narrow tiles",)),
        *(
            Case(
                f"{name}: reconstruction, {activity:.0%} active{how}",
                lambda s: [s.deliver(code, image, taps, True)],
                activity=activity,
                switched_off=switched_off,
            )
            for activity in (0.03, 0.11)
            for how, switched_off in [("", ()), (", without the dense twin", ("dense twin",))]
        ),
        Case(f"{name}: dense reconstruction", lambda s: [s.deliver(code, image, taps)]),
        Case(f"{name}: gradient", lambda s: [s.gradient(code, image, taps)]),
    ]


# These fill a GPU, which is when races show. They are too slow for the emulator.
BENCHMARK_CASES = [
    *_lca_cases("lca_small", (32, 32, 32, 3), (32, 16, 16, 128), 8),
    *_lca_cases("lca_large", (2, 128, 128, 3), (2, 32, 32, 256), 16),
    Case("listed synapses of a large network", lambda s: [large_network(s)], activity=0.0003),
]
