"""Listing spikes, and delivering the runs of synapses that they reach."""

from typing import Any

import numpy as np

from petapy.backends.cpu.delivery import listed as word
from petapy.backends.cpu.loops.addresses import as_pointer_to, count_bits, pointer, prefetch
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.events import find_active
from petapy.backends.cpu.loops.vectors import at
from petapy.backends.cpu.stages import Plane, Pointer
from petapy.ir.listed import DELAYS_PER_WORD

# Memory is fetched for the run that lies this far ahead.
_AHEAD = 8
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
def find_run(directory: Pointer, words_each: int, source: int, delay: int) -> tuple[int, int]:
    """The number of a run, and 1 if it exists. If not, the number is that of the next."""
    place, bit = 2 * (source * words_each + delay // DELAYS_PER_WORD), delay % DELAYS_PER_WORD
    mask = np.int64(directory[place])
    return np.int64(directory[place + 1]) + count_bits(mask & ((1 << bit) - 1)), mask >> bit & 1


@inlined
def _fetch(run: Pointer) -> None:
    """The start of a run. The processor fetches the rest of a long one by itself."""
    last = min(run[word.RUN_LENGTH], 4 * _LINE) - 1
    prefetch(run[word.RUN_TARGETS])
    prefetch(run[word.RUN_TARGETS] + 2 * last)
    prefetch(run[word.RUN_WEIGHTS])
    prefetch(run[word.RUN_WEIGHTS] + 4 * last * run[word.RUN_HAS_WEIGHTS])
    if last > _LINE // 4:
        for offset in range(_LINE, 2 * last, _LINE):
            prefetch(run[word.RUN_TARGETS] + offset)
        for offset in range(_LINE, 4 * last * run[word.RUN_HAS_WEIGHTS], _LINE):
            prefetch(run[word.RUN_WEIGHTS] + offset)


@compiled
def _add_runs(due: Pointer, count: int) -> None:
    for number in range(-_AHEAD, count):
        if number + _AHEAD < count:
            _fetch(at(due, (number + _AHEAD) * word.RUN_WORDS))
        if number < 0:
            continue
        run = at(due, number * word.RUN_WORDS)
        targets, weights = (
            pointer(run[word.RUN_TARGETS], np.uint16),
            pointer(run[word.RUN_WEIGHTS], np.float32),
        )
        sums, value = (
            pointer(run[word.RUN_SUMS], np.float32),
            as_pointer_to(at(run, word.RUN_VALUE), np.float32)[0],
        )
        if run[word.RUN_HAS_WEIGHTS]:
            for synapse in range(run[word.RUN_LENGTH]):
                sums[targets[synapse]] += value * weights[synapse]
        else:
            value *= weights[0]
            for synapse in range(run[word.RUN_LENGTH]):
                sums[targets[synapse]] += value


@compiled
def deliver_due(element: int, task: int, projections: Pointer, firsts: Pointer, due: Pointer) -> None:
    count = 0
    for number in range(firsts[task], firsts[task + 1]):
        projection = at(projections, number * word.PROJECTION_WORDS)
        sums = projection[word.SUMS] + 4 * element * projection[word.SUMS_STRIDE]
        if projection[word.CLEARED]:
            _add_runs(due, count)
            count = 0
            for neuron in range(projection[word.CLEARED]):
                pointer(sums, np.float32)[neuron] = 0
        directory, runs = (
            pointer(projection[word.DIRECTORY], np.uint32),
            pointer(projection[word.RUNS], np.int32),
        )
        words_each, first_lag = projection[word.WORDS_EACH], projection[word.WINDOW_FIRST]
        targets, weights, has_weights = (
            projection[word.TARGETS],
            projection[word.WEIGHTS] + 4 * element * projection[word.WEIGHTS_STRIDE],
            projection[word.HAS_WEIGHTS],
        )
        entries, first, end = in_flight(projection, element)
        for spike in range(first, end):
            entry = at(entries, spike * word.ENTRY_WORDS)
            found, exists = find_run(directory, words_each, entry[word.NEURON], entry[word.LAG] - first_lag)
            # Written in any case and kept if it exists, since a branch on that would often be guessed wrong.
            start, run = np.int64(runs[found]), at(due, count * word.RUN_WORDS)
            run[word.RUN_TARGETS], run[word.RUN_WEIGHTS] = (
                targets + 2 * start,
                weights + 4 * start * has_weights,
            )
            run[word.RUN_SUMS], run[word.RUN_LENGTH] = sums, runs[found + exists] - start
            run[word.RUN_HAS_WEIGHTS] = has_weights
            as_pointer_to(at(run, word.RUN_VALUE), np.int32)[0] = entry[word.VALUE]
            count += exists
            if count == word.RUNS_AT_ONCE:
                _add_runs(due, count)
                count = 0
    _add_runs(due, count)
