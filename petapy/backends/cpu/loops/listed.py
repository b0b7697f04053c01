"""Listing spikes, and delivering the runs of synapses that they reach."""

from typing import Any

import numpy as np

from petapy.backends.cpu.delivery import listed as word
from petapy.backends.cpu.loops.addresses import address_of, as_pointer_to, count_bits, pointer, prefetch
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.events import find_active
from petapy.backends.cpu.loops.vectors import Code, LoopValue, at, float_routine
from petapy.backends.cpu.stages import Plane, Pointer
from petapy.ir.listed import DELAYS_PER_WORD

# Memory is fetched for the run that lies this far ahead.
_AHEAD = 12
_LINE = 64


@compiled
def list_spikes(source: Plane, lists: Any) -> None:
    neurons, values, length, count = lists.neurons.data, lists.values.data, source.nx * source.nf, 0
    for y in range(source.ny):
        row, first = at(source.data, y * source.y_stride), count
        count += find_active(row, length, at(neurons, first), at(values, first))
        for entry in range(first, count if y else 0):
            neurons[entry] += y * length
    lists.count.data[0] = count


@compiled
def gather_flight(step: int, element: int, task: int, flights: Pointer, batch: int) -> None:
    flight = at(flights, task * word.FLIGHT_WORDS)
    slots, room, lags = flight[word.SLOTS], flight[word.ROOM], flight[word.LAGS]
    counts, neurons = pointer(flight[word.COUNTS], np.int32), pointer(flight[word.NEURONS], np.int32)
    value_bits = pointer(flight[word.VALUES], np.int32)
    bounds = at(pointer(flight[word.BOUNDS], np.int64), element * (lags + 1))
    entries = at(pointer(flight[word.ENTRIES], np.int32), element * lags * room * word.ENTRY_WORDS)
    slot, total = (step - flight[word.FIRST_LAG]) % slots, 0
    for lag in range(lags):
        place = slot * batch + element
        for spike in range(place * room, place * room + counts[place]):
            entry = at(entries, total * word.ENTRY_WORDS)
            entry[word.NEURON], entry[word.LAG], entry[word.VALUE] = neurons[spike], lag, value_bits[spike]
            total += 1
        bounds[lag + 1] = total
        slot = (slot if slot else slots) - 1


@inlined
def in_flight(record: Pointer, element: int) -> tuple[Pointer, int, int]:
    """For a record that begins with a window: the entries, and the first and the end of those in it."""
    bounds = pointer(record[word.WINDOW_BOUNDS], np.int64)
    bounds = at(bounds, element * record[word.WINDOW_STRIDE] + record[word.WINDOW_FIRST])
    entries = at(pointer(record[word.WINDOW_ENTRIES], np.int32), element * record[word.ENTRY_STRIDE])
    return entries, bounds[0], bounds[record[word.WINDOW_LAGS]]


@inlined
def find_run(directory: Pointer, words_each: int, source: int, delay: int) -> tuple[Any, Any]:
    """The number of a run, and 1 if it exists. If not, the number is that of the next."""
    place, bit = 2 * (source * words_each + delay // DELAYS_PER_WORD), delay % DELAYS_PER_WORD
    mask = np.int64(directory[place])
    return np.int64(directory[place + 1]) + count_bits(mask & ((1 << bit) - 1)), mask >> bit & 1


@inlined
def _keep_runs(due: Pointer, count: int) -> int:
    """Without a branch, which would often be guessed wrong."""
    kept = 0
    for number in range(count):
        run, place = at(due, number * word.RUN_WORDS), at(due, kept * word.RUN_WORDS)
        projection, value, found = run[word.RUN_PROJECTION], run[word.RUN_VALUE], run[word.RUN_PLACE]
        place[word.RUN_PROJECTION], place[word.RUN_VALUE], place[word.RUN_PLACE] = projection, value, found
        kept += found & 1
    return kept


@inlined
def _addresses(run: Pointer, element: int) -> tuple[int, int]:
    """Of its targets and its weights."""
    projection, first = pointer(run[word.RUN_PROJECTION], np.int64), run[word.RUN_PLACE]
    weights = element * projection[word.WEIGHTS_STRIDE] + first * projection[word.HAS_WEIGHTS]
    return projection[word.TARGETS] + 2 * first, projection[word.WEIGHTS] + 4 * weights


@inlined
def _fetch(run: Pointer, element: int) -> None:
    """The start of a run. The processor fetches the rest of a long one by itself."""
    (targets, weights), last = _addresses(run, element), min(run[word.RUN_LENGTH], 4 * _LINE) - 1
    last_weight = last * pointer(run[word.RUN_PROJECTION], np.int64)[word.HAS_WEIGHTS]
    prefetch(targets)
    prefetch(targets + 2 * last)
    prefetch(weights)
    prefetch(weights + 4 * last_weight)
    if last > _LINE // 4:
        for offset in range(_LINE, 2 * last, _LINE):
            prefetch(targets + offset)
        for offset in range(_LINE, 4 * last_weight, _LINE):
            prefetch(weights + offset)


@float_routine
def _add_weights(
    code: Code, sums: LoopValue, targets: LoopValue, weights: LoopValue, value: LoopValue, count: LoopValue
) -> LoopValue:
    """Runs are short, and an unrolled loop would end in more branches that cannot be guessed."""
    for synapse in code.range(0, count):
        target = targets[synapse].resized()
        sums[target] += value * weights[synapse]
    return value


@inlined
def _add_one_weight(sums: Pointer, targets: Pointer, value: float, count: int) -> None:
    for synapse in range(count):
        sums[targets[synapse]] += value


@inlined
def _add(run: Pointer, element: int) -> None:
    projection, addresses = pointer(run[word.RUN_PROJECTION], np.int64), _addresses(run, element)
    targets, weights = pointer(addresses[0], np.uint16), pointer(addresses[1], np.float32)
    sums = at(pointer(projection[word.SUMS], np.float32), element * projection[word.SUMS_STRIDE])
    value = as_pointer_to(at(run, word.RUN_VALUE), np.float32)[0]
    if projection[word.HAS_WEIGHTS]:
        _add_weights(sums, targets, weights, value, run[word.RUN_LENGTH])
    else:
        _add_one_weight(sums, targets, value * weights[0], run[word.RUN_LENGTH])


@compiled
def _add_runs(due: Pointer, count: int, element: int) -> None:
    count = _keep_runs(due, count)
    for number in range(count):
        run = at(due, number * word.RUN_WORDS)
        bounds = pointer(run[word.RUN_PLACE] - 1, np.int32)
        run[word.RUN_PLACE], run[word.RUN_LENGTH] = bounds[0], bounds[1] - bounds[0]
    for number in range(-_AHEAD, count):
        if number + _AHEAD < count:
            _fetch(at(due, (number + _AHEAD) * word.RUN_WORDS), element)
        if number >= 0:
            _add(at(due, number * word.RUN_WORDS), element)


@compiled
def deliver_due(element: int, task: int, projections: Pointer, firsts: Pointer, due: Pointer) -> None:
    """In passes, so that no store's address waits for memory. On some hosts all later loads would wait too."""
    count = 0
    for number in range(firsts[task], firsts[task + 1]):
        projection = at(projections, number * word.PROJECTION_WORDS)
        if projection[word.CLEARED]:
            _add_runs(due, count, element)
            sums, count = (
                at(pointer(projection[word.SUMS], np.float32), element * projection[word.SUMS_STRIDE]),
                0,
            )
            for neuron in range(projection[word.CLEARED]):
                sums[neuron] = 0
        directory, runs = pointer(projection[word.DIRECTORY], np.uint32), projection[word.RUNS]
        words_each, first_lag = (
            projection[word.WORDS_EACH],
            projection[word.WINDOW_FIRST] - projection[word.FIRST_DELAY],
        )
        entries, first, end = in_flight(projection, element)
        for spike in range(first, end):
            entry, run = at(entries, spike * word.ENTRY_WORDS), at(due, count * word.RUN_WORDS)
            found, exists = find_run(directory, words_each, entry[word.NEURON], entry[word.LAG] - first_lag)
            run[word.RUN_PROJECTION], run[word.RUN_PLACE] = address_of(projection), runs + 4 * found + exists
            as_pointer_to(at(run, word.RUN_VALUE), np.int32)[0] = entry[word.VALUE]
            count += 1
            if count == word.RUNS_AT_ONCE:
                _add_runs(due, count, element)
                count = 0
    _add_runs(due, count, element)
