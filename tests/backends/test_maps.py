"""Maps on every back end, against plain NumPy."""

import itertools

import numpy as np
import pytest

from petapy.ir.expressions import cast, load, multiply_add, polynomial, rarely, take
from petapy.ir.fields import Field
from petapy.ir.ops import Map, Output, assign, reduce
from tests.support.backends import open_backend

SHAPES = [(1, 1, 1, 1), (3, 1, 1, 1), (2, 5, 7, 3), (1, 9, 33, 1), (4, 3, 2, 37), (2, 61, 59, 13)]
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]
CPU_LAST_PLACES = {"exp": 1.1, "log": 1.1, "log1p": 1.1, "tanh": 3, "sin": 0.6, "cos": 0.6}


@pytest.fixture
def backend(backend_name):
    opened = open_backend(backend_name)
    yield opened
    opened.close()


def holding(values):
    values = np.asarray(values)
    values = values.reshape((1,) * (4 - values.ndim) + values.shape)
    return Field("values", values.shape, values.dtype, contents=lambda: values).view()


def evaluate(backend, function, *arrays):
    value = function(*(load(holding(array)) for array in arrays))
    target = Field("result", value.shape, value.dtype).view()
    backend.compile([assign(target, value)])(0, 1)
    return backend.read(target).reshape(-1)


def random_view(rng, shape, dtype=np.float32):
    """Dense, inside margins, every second neuron, or transposed; in a ring half of the time."""
    layout = rng.choice(["dense", "margins", "spaced", "transposed"])
    order = (0, *rng.permutation([1, 2, 3])) if layout == "transposed" else (0, 1, 2, 3)
    grow = {"margins": lambda n: n + 3, "spaced": lambda n: 2 * n}.get(layout, lambda n: n)
    stored = (shape[0], *(grow(shape[axis]) for axis in order[1:]))
    values = (rng.standard_normal(stored) * 4).astype(dtype)
    slots = int(rng.choice([1, 3]))
    view = Field("random", stored, dtype, slots=slots, contents=lambda: values).view(int(rng.integers(slots)))
    part = {"margins": np.s_[1:-2], "spaced": np.s_[::2]}.get(layout, np.s_[:])
    return view[:, part, part, part].transpose(*np.argsort(order))


def random_equation(rng, inputs, length):
    """A function of arrays that uses only operations that are rounded exactly."""
    steps = [
        lambda a, b, c: a + b,
        lambda a, b, c: a - 0.3 * b,
        lambda a, b, c: a * b + c,
        lambda a, b, c: a / (np.abs(b) + 1),
        lambda a, b, c: np.where((a > b) | ~(c <= 0.5), -a, c),
        lambda a, b, c: np.maximum(a, b) - np.minimum(c, 0.25),
        lambda a, b, c: np.sqrt(np.abs(a)) + np.floor(b) - np.rint(c),
        lambda a, b, c: (a.astype(np.float64) * 0.1 + b).astype(np.float32),
        lambda a, b, c: (np.clip(a, -99, 99).astype(np.int32) * 3 - (b != c)).astype(np.float32),
    ]
    chosen = [(rng.choice(steps), rng.integers(count, size=3)) for count in range(inputs, inputs + length)]

    def equation(values):
        for step, operands in chosen:
            values = [*values, step(*(values[index] for index in operands))]
        return values[len(values) // 2] + values[0], sum(np.clip(x, -9, 9) for x in values[::3])

    return equation


@pytest.mark.parametrize("seed", range(18))
def test_random_equations_on_random_views_have_the_bits_of_numpy(backend, seed):
    rng = np.random.default_rng(seed)
    shape = SHAPES[seed % len(SHAPES)]
    state, other = random_view(rng, shape), random_view(rng, shape)
    shapes = [tuple(length if rng.random() < 0.6 else 1 for length in shape) for _ in range(3)]
    inputs = [state, *(random_view(rng, broadcast) for broadcast in shapes)]
    for view, step in itertools.product(inputs, range(3)):
        backend.write(view, rng.standard_normal(view.shape), step)
    equation = random_equation(rng, len(inputs), length=6 if seed % 4 else 40)
    outputs = tuple(map(Output, (state, other), equation([load(view) for view in inputs])))
    program = backend.compile([Map(shape, outputs)])
    for step in (0, 4, 5):
        expected = equation([backend.read(view, step) for view in inputs])
        program(step, 1)
        for view, values in zip((state, other), expected, strict=True):
            np.testing.assert_array_equal(backend.read(view, step), np.broadcast_to(values, shape))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.float16, bool])
@pytest.mark.parametrize("part", [np.s_[:, 1:3, 2:13], np.s_[:, :, 1:12:2, 1:2]])
def test_a_map_writes_nothing_outside_its_target(backend, dtype, part):
    whole = Field("whole", (2, 4, 14, 3), dtype).view()
    backend.compile([assign(whole[part], 1)])(0, 1)
    expected = np.zeros(whole.shape, dtype)
    expected[part] = 1
    np.testing.assert_array_equal(backend.read(whole), expected)


@pytest.mark.parametrize("shape", [(3, 1, 1, 1), (3, 5, 7, 11), (2, 150, 3, 131)])
@pytest.mark.parametrize("axes", [(1, 2, 3), (0, 1, 2, 3), (3,), (1, 2), (0,), (0, 2), (0, 1, 2), ()])
def test_reductions_over_any_axes(backend, shape, axes):
    source = random_view(np.random.default_rng(len(axes)), shape)
    values = backend.read(source)
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(shape))
    types = {"sum": np.float64, "min": np.float32, "max": np.float32, "any": np.int32}
    targets = {name: Field(name, kept, dtype).view() for name, dtype in types.items()}
    x = load(source)
    reduced = {"sum": x, "min": x, "max": x, "any": x > 6}
    outputs = [reduce(name, targets[name], reduced[name]).outputs[0] for name in targets]
    backend.compile([Map(shape, tuple(outputs))])(0, 2)
    found = {name: backend.read(target, 1) for name, target in targets.items()}
    np.testing.assert_allclose(found["sum"], values.sum(axes, np.float64, keepdims=True), atol=1e-9)
    np.testing.assert_array_equal(found["min"], values.min(axes, keepdims=True))
    np.testing.assert_array_equal(found["max"], values.max(axes, keepdims=True))
    np.testing.assert_array_equal(found["any"], (values > 6).any(axes, keepdims=True))


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 3), (1, 2), (1, 3)])
def test_long_sums_that_keep_one_axis(backend, axes):
    values = np.random.default_rng(0).standard_normal((2, 3, 20_000, 3), np.float32)
    expected = values.sum(axes, np.float64, keepdims=True)
    target = Field("sums", expected.shape, np.float64).view()
    backend.compile([reduce("sum", target, load(holding(values)))])(0, 1)
    np.testing.assert_allclose(backend.read(target), expected, atol=1e-9)


def test_a_long_equation_reads_every_value_before_it_writes(backend):
    def churn(a, b, c):
        late, is_large = c, a > b
        for _ in range(30):
            late = np.where(is_large, late / 3, late * 0.9) + 1
        return b + 1, a, late + a - b

    arrays = np.random.default_rng(0).standard_normal((3, 2, 3, 101, 3), np.float32)
    views = [holding(array) for array in arrays]
    backend.compile([Map(views[0].shape, tuple(map(Output, views, churn(*map(load, views)))))])(0, 1)
    np.testing.assert_array_equal([backend.read(view) for view in views], churn(*arrays))


@pytest.mark.parametrize("share", [0, 0.02, 1])
@pytest.mark.parametrize("length", [1, 12])
def test_rarely_chooses_as_where_does(backend, share, length):
    def equation(x, chance, choose=rarely):
        for _ in range(length):
            shared, late = x / 3 + 1, x * x
            inner = choose(x > 0, np.sqrt(abs(x)), x)
            x = choose(chance < share, (inner - shared) / (late + 1), shared) + choose(
                chance > 0.99, late, 0.5
            )
            x = np.clip(choose(chance < share, shared * 2, x), -9, 9)
            # One condition for nodes that share their rare work, and for one that needs them.
            seldom, root = chance < share, np.sqrt(abs(x))
            first, second = choose(seldom, root + 1, x), choose(seldom, root / 2, late / 9)
            x = choose(seldom, first - second, first) - second
        return x

    arrays = np.random.default_rng(0).random((2, 1003), np.float32)
    np.testing.assert_array_equal(evaluate(backend, equation, *arrays), equation(*arrays, np.where))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_multiply_add_rounds_at_most_twice(backend, dtype):
    a, b, c = np.random.default_rng(0).uniform(1, 9, (3, 45)).astype(dtype)
    found, tolerance = evaluate(backend, multiply_add, a, b, c), np.spacing(dtype(1)) * 1.5
    assert found.dtype == dtype
    np.testing.assert_allclose(found, a.astype(float) * b + c, rtol=tolerance)
    cubic = evaluate(backend, lambda x: polynomial(x, [4, 3, 2, 1]), a)
    np.testing.assert_allclose(cubic, np.polyval([1, 2, 3, 4], a.astype(float)), rtol=3 * tolerance)


def test_equations_that_differ_in_one_detail_do_not_share_code(backend):
    whole, x = np.arange(20, dtype=np.uint32), np.linspace(-1, 1, 20, dtype=np.float32)
    for count in (3, 4):
        np.testing.assert_array_equal(evaluate(backend, lambda a, n=count: a << n, whole), whole << count)
    for floor in (0.5, np.nan):
        found = evaluate(backend, lambda a, least=floor: np.maximum(a, least), x)
        np.testing.assert_array_equal(found, np.maximum(x, floor))
    for difference in (lambda a, b: a - b + a, lambda a, b: a - b + b):
        np.testing.assert_array_equal(evaluate(backend, difference, x, x * x), difference(x, x * x))


@pytest.mark.parametrize("batch", [1, 3])
def test_counts_and_extremes_come_out_in_float64(backend, batch):
    values = np.random.default_rng(0).standard_normal((3, 211, 7, 31), np.float32)
    x = load(holding(values))
    spikes = (x > 1).astype(np.float32).astype(np.float64)
    wanted = [("sum", spikes), ("sum", spikes * spikes), ("sum", spikes * (x > 2)), ("min", x), ("max", x)]
    targets = [Field("statistic", (batch, 1, 1, 1), np.float64).view() for _ in wanted]
    outputs = [reduce(how, to, value).outputs[0] for (how, value), to in zip(wanted, targets, strict=True)]
    backend.compile([Map(values.shape, tuple(outputs))])(0, 2)
    rows = values.reshape(batch, -1)
    expected = [(rows > 1).sum(1), (rows > 1).sum(1), (rows > 2).sum(1), rows.min(1), rows.max(1)]
    np.testing.assert_array_equal([backend.read(target).ravel() for target in targets], expected)


def test_a_flag_stays_raised_and_ignores_what_is_past_the_end(backend):
    source, flag = holding(np.ones((2, 1, 1, 13), np.float32)), Field("flag", (1, 1, 1, 1), np.int32).view()
    watch = backend.compile([reduce("any", flag, np.isnan(load(source) / load(source)))])
    seen = []
    for last in (1, 0, 1):
        backend.write(source[1:, :, :, 12:], last)
        watch(0, 1)
        seen.append(backend.read(flag).item())
    assert seen == [0, 1, 1]


def whole_range(dtype):
    """Normal numbers of every size and both signs, and many where the functions bend."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.ldexp(rng.uniform(1, 1.999, 20_000), rng.integers(limits.minexp, limits.maxexp, 20_000))
    small = np.exp2(rng.uniform(max(limits.minexp, -60), 0, 20_000))
    multiples = np.arange(1, 400) * np.pi / 2
    positive = [sizes, small, 1 - small, 1 + small, multiples, [limits.tiny, limits.max]]
    positive += [rng.uniform(0, end, 20_000) for end in (2, 20, 1.2 * np.log(float(limits.max)))]
    x = np.concatenate([*positive, -np.concatenate(positive), SPECIAL]).astype(dtype)
    return np.where(abs(x) < limits.tiny, 0, x)


def last_places(backend, function, *arrays):
    """The largest error, in units in the last place. Results that are not finite must be equal."""
    with np.errstate(all="ignore"):
        exact = function(*(array.astype(np.longdouble) for array in arrays))
        rounded = exact.astype(arrays[0].dtype)
    found, finite = evaluate(backend, function, *arrays), np.isfinite(rounded)
    assert found.dtype == rounded.dtype
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    # Subnormal results may be flushed to zero.
    tiny, sizes = np.finfo(found.dtype).tiny, abs(rounded[finite])
    places = np.where(sizes < tiny, tiny, 2 * np.spacing(sizes / 2))
    return (abs(found[finite] - exact[finite]) / places).max()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "log", "log1p", "tanh", "sin", "cos", "sqrt"])
def test_functions_are_right_to_the_last_places_over_their_whole_range(backend, backend_name, name, dtype):
    own_types = [np.float32] if name in ("sin", "cos") else [np.float32, np.float64]
    is_own = backend_name == "cpu" and dtype in own_types and name in CPU_LAST_PLACES
    bound = CPU_LAST_PLACES[name] if is_own else 4
    assert last_places(backend, getattr(np, name), whole_range(dtype)) < bound


@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_waves_are_right_to_the_last_places_near_their_zeros(backend, function):
    assert (
        last_places(backend, function, (np.arange(-700_000, 700_000, 37) * np.pi / 2).astype(np.float32)) < 4
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_powers_are_right_to_the_last_places(backend, dtype):
    bases = whole_range(dtype)
    for exponents in (bases, np.linspace(-3, 3, 25, dtype=dtype)):
        chosen = np.random.default_rng(1).choice(exponents, len(bases))
        assert last_places(backend, np.power, bases, chosen) < 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_library_functions(backend, dtype):
    def formula(x):
        return np.sin(x) + np.cos(x) * x**1.7 + np.exp(-x) * np.log(x) + np.log1p(x) + np.tanh(x) + 20

    x = np.random.default_rng(0).uniform(0.1, 3, 45).astype(dtype)
    np.testing.assert_allclose(evaluate(backend, formula, x), formula(x), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "function",
    [np.maximum, np.minimum, lambda a, b: np.maximum(a, 0.5), lambda a, b: np.minimum(0.5, b), np.not_equal],
)
def test_nan_is_passed_on(backend, function):
    a, b = np.array(list(itertools.product(SPECIAL, SPECIAL)), np.float32).T
    np.testing.assert_array_equal(evaluate(backend, function, a, b), function(a, b))


@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.int64])
def test_integer_operations_wrap_as_in_numpy(backend, dtype):
    def mix(a, b):
        stirred = ((a & 0x7FFFFFFE) << 12) ^ (((a << 13) ^ a) >> 19) | (~b >> (a & 7))
        return np.maximum(stirred, b) * 69069 + (a & 0xFFFF) % 37 - np.where(a < b, a, b)

    a, b = np.random.default_rng(0).integers(2**32, size=(2, 77)).astype(dtype)
    np.testing.assert_array_equal(evaluate(backend, mix, a, b), mix(a, b))
    as_float = evaluate(backend, lambda a: a.astype(np.float32), a)
    np.testing.assert_array_equal(as_float, a.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int64, np.uint8])
def test_a_remainder_has_the_sign_of_the_divisor(backend, dtype):
    numbers = [0, 1, -1, 2, -2, 7.5, -7.5, -128, *([np.inf, np.nan] if np.dtype(dtype).kind == "f" else [])]
    with np.errstate(all="ignore"):
        a, b = np.array(list(itertools.product(numbers, numbers))).T.astype(dtype)
        np.testing.assert_array_equal(evaluate(backend, np.remainder, a, b), a % b)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_remainders_of_large_words_are_exact(backend, dtype):
    words = [0, 1, 3, 100, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 96, 2**32 - 97, 2**32 - 2, 2**32 - 1]
    a, b = np.array(list(itertools.product(words, words[1:]))).T.astype(dtype)
    np.testing.assert_array_equal(evaluate(backend, np.remainder, a, b), a % b)


def test_every_float16_is_read_exactly(backend):
    halves = np.arange(2**16).astype(np.uint16).view(np.float16)
    np.testing.assert_array_equal(evaluate(backend, lambda x: cast(x, np.float32), halves), halves)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_to_float16_goes_to_the_nearest_even(backend, dtype):
    halves = np.arange(0x7C00).astype(np.uint16).view(np.float16).astype(dtype)
    ties = (halves[:-1] + halves[1:]) / 2
    x = np.concatenate([ties, -ties * 1.0001, ties * 0.9999, [65519, 65520, 1e30], SPECIAL]).astype(dtype)
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    np.testing.assert_array_equal(evaluate(backend, lambda x: cast(x, np.float16), x), expected)


def test_casts_to_int8_truncate(backend):
    x = np.linspace(-127.9, 127.9, 101, dtype=np.float32)
    np.testing.assert_array_equal(evaluate(backend, lambda x: cast(x, np.int8), x), x.astype(np.int8))


@pytest.mark.parametrize("seed", range(6))
def test_take_gathers_within_each_batch_element(backend, seed):
    rng = np.random.default_rng(seed)
    source = random_view(rng, (3 if seed % 2 else 1, 4, 6, 5))
    shape = (3, 7, 11, 1 if seed < 3 else 9)
    varying = [[(1, 7, 1, 1), (1, 1, 11, 1), (1, 1, 1, shape[3])], [shape] * 3, [(3, 1, 1, 1)] * 3][seed % 3]
    indices = [rng.integers(n, size=size, dtype=np.int32) for n, size in zip((4, 6, 5), varying, strict=True)]
    target = Field("target", shape).view()
    backend.compile([assign(target, take(source, *map(holding, indices)))])(0, 1)
    expected = backend.read(source)[(np.arange(source.shape[0]).reshape(-1, 1, 1, 1), *indices)]
    np.testing.assert_array_equal(backend.read(target), np.broadcast_to(expected, shape))


def test_a_ring_carries_values_from_step_to_step(backend):
    ring = Field("fibonacci", (4, 1, 1, 3), np.float64, slots=5, contents=lambda: 1)
    program = backend.compile([assign(ring.view(), load(ring.view(1)) + load(ring.view(2)))])
    program(0, 7)
    program(7, 2)
    assert backend.read_steps(ring, 5, 4)[:, 3, 0, 0, 2].tolist() == [21, 34, 55, 89]
    for first, count in [(5, 4), (4, 5), (6, 2)]:
        pieces = backend.borrow_steps(ring, first, count)
        np.testing.assert_array_equal(np.concatenate(pieces), backend.read_steps(ring, first, count))
