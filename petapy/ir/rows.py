"""The contents of `Rows`, on the host: made from a list of synapses, and turned back into one."""

from typing import NamedTuple

import numpy as np

from petapy.ir.listed import DELAYS_PER_WORD

# Long arrays are worked on in pieces of this length, which stay in the cache and need little extra memory.
_PIECE = 2**16
# A shorter gap between the delays that occur is not worth skipping.
_LEAST_GAP = 4


def is_rising(keys: np.ndarray) -> bool:
    return not (keys[1:] < keys[:-1]).any()


def sorting(keys: np.ndarray) -> np.ndarray | slice:
    """The index that sorts whole numbers from 0 up, stably. They often are sorted, and then nothing is copied."""
    if is_rising(keys):
        return slice(None)
    place_bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + place_bits > 63:
        return np.argsort(keys, kind="stable")
    # NumPy sorts values with vector instructions, which is several times as fast as its stable argsort.
    marked = np.left_shift(keys, place_bits, dtype=np.int64)
    marked |= np.arange(len(keys))
    marked.sort()
    marked &= 2**place_bits - 1
    return marked


class RowIndex(NamedTuple):
    """The directory, (sources, words, 2), and the runs."""

    directory: np.ndarray
    runs: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray, runs: np.ndarray, sources: int, words_each: int) -> "RowIndex":
        """A run's cell is the number of its bit in the whole directory."""
        words, bits = np.divmod(cells, DELAYS_PER_WORD)
        directory, firsts = np.zeros((sources * words_each, 2), np.uint32), _changes(words)
        directory[words[firsts], 0] = np.bitwise_or.reduceat(np.uint32(1) << bits.astype(np.uint32), firsts)
        directory[1:, 1] = np.cumsum(np.bitwise_count(directory[:-1, 0]), dtype=np.uint32)
        return cls(directory.reshape(sources, words_each, 2), runs.astype(np.int32))

    def row_starts(self) -> np.ndarray:
        """Where each source's synapses begin, and then where the last one's end."""
        return np.append(self.runs[self.directory[:, 0, 1]], self.runs[-1])

    def occupied(self) -> tuple[range, ...]:
        """Ranges of delay numbers outside which there is no run."""
        masks = np.bitwise_or.reduce(self.directory[:, :, 0]).astype("<u4")
        delays = np.flatnonzero(np.unpackbits(masks.view(np.uint8), bitorder="little"))
        stretches = np.split(delays, 1 + np.flatnonzero(np.diff(delays) > _LEAST_GAP))
        return tuple(range(each[0], each[-1] + 1) for each in stretches if len(each))

    def synapses(self, sources: range) -> tuple[slice, np.ndarray, np.ndarray]:
        """Where the synapses of these sources lie, and the source and the delay number of each."""
        masks = self.directory[sources.start : sources.stop, :, 0].astype("<u4")
        source, delay = np.nonzero(np.unpackbits(masks.view(np.uint8), axis=1, bitorder="little"))
        first = int(self.directory[sources.start, 0, 1])
        bounds = self.runs[first : first + len(source) + 1]
        lengths = np.diff(bounds)
        return (
            slice(int(bounds[0]), int(bounds[-1])),
            np.repeat((source + sources.start).astype(np.int32), lengths),
            np.repeat(delay.astype(np.int16), lengths),
        )


class RowContents(NamedTuple):
    """Delay number d stands for delays[d]. There may be one weight for all synapses."""

    row_index: RowIndex
    targets: np.ndarray
    weights: np.ndarray
    delays: range


class RowSorter:
    """The synapses of one run stay in the order in which they come, which must be that of their targets."""

    def __init__(self, sources: int, longest_delay: int, expected: int) -> None:
        self._sources, self._delay_bits = sources, longest_delay.bit_length()
        # A key holds a synapse's source, its delay and its place here, so that sorting keys is enough.
        self._place_bits = 63 - self._delay_bits - sources.bit_length()
        # Memory that is never written is never taken.
        self._arrays: list[np.ndarray] = [
            np.empty(expected + expected // 8 + 1000, kind) for kind in (np.int64, np.uint16, np.float32)
        ]
        self._count, self._shortest, self._longest = 0, longest_delay, 0
        self._only_weight: np.ndarray | None = None

    def add(self, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, delays: np.ndarray) -> None:
        """Weights and delays may be arrays without an axis. Such a weight must be the same in every call."""
        if not len(sources):
            return
        places = slice(self._count, self._count + len(sources))
        if places.stop > 2 ** min(self._place_bits, 31):
            raise OverflowError("too many synapses for one set of rows")
        if places.stop > len(self._arrays[0]):
            self._arrays = [np.resize(array, 2 * places.stop) for array in self._arrays]
        keys, all_targets, all_weights = (array[places] for array in self._arrays)
        np.left_shift(sources, self._delay_bits, out=keys, dtype=np.int64)
        keys |= delays
        keys <<= self._place_bits
        keys |= np.arange(places.start, places.stop)
        all_targets[:] = targets
        if weights.ndim:
            all_weights[:] = weights
        else:
            self._only_weight = weights
        self._count = places.stop
        self._shortest, self._longest = (
            min(self._shortest, int(delays.min())),
            max(self._longest, int(delays.max())),
        )

    def sorted(self) -> RowContents:
        keys, targets, weights = (array[: self._count] for array in self._arrays)
        self._arrays.clear()
        if not is_rising(keys):
            keys.sort()
        delays = range(self._shortest, max(self._shortest, self._longest) + 1)
        index = self._index(keys, delays)
        keys &= 2**self._place_bits - 1
        targets = targets.take(keys, mode="wrap")
        if self._only_weight is not None:
            weights = np.array([self._only_weight], np.float32)
        elif len(weights) and weights.min() == weights.max():
            weights = weights[:1].copy()
        else:
            weights = weights.take(keys, mode="wrap")
        return RowContents(index, targets, weights, delays)

    def _index(self, keys: np.ndarray, delays: range) -> RowIndex:
        starts = [np.zeros(min(1, len(keys)), np.int64)]
        for first in range(0, len(keys), _PIECE):
            starts.append(first + _changes(keys[first : first + _PIECE + 1] >> self._place_bits)[1:])
        runs, words_each = np.concatenate([*starts, [len(keys)]]), -(-len(delays) // DELAYS_PER_WORD)
        source, delay = np.divmod(keys[runs[:-1]] >> self._place_bits, 2**self._delay_bits)
        cells = source * (words_each * DELAYS_PER_WORD) + (delay - delays.start)
        return RowIndex.of(cells, runs, self._sources, words_each)


def _changes(values: np.ndarray) -> np.ndarray:
    """Where each stretch of equal values begins."""
    begins = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return np.flatnonzero(begins)
