"""The text files of probes, as arrays. Their lines are in the order of time, so a part is found by seeking."""

import bisect
import math
import os
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from petapy.errors import DataError, suggestion

# Enough for the first record, behind any header and message.
_OPENING_BYTES = 2**14
_BLOCK_BYTES = 2**17
_HEADER = re.compile(rb"(?:Probe_name,)?time,index,.*\n")
_NUMBER = r" *([-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf))"


@dataclass(frozen=True)
class _LineFormat:
    """In `template`, # is a number: the time, and then one for each of `fields`."""

    template: str
    fields: tuple[str, ...]
    main: str = "value"
    lines: int = 1

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        return re.compile(f"^{self.template.replace('#', _NUMBER)}\r?\n".encode(), re.MULTILINE)


_TIME_SCALES = ("timeScale", "timeScaleTrue", "timeScaleMax")
_FORMATS = (
    _LineFormat(r"#, \d+,#", ("value",)),
    _LineFormat(r"#, \d+, +\d+,#", ("value",)),
    _LineFormat(r'".*",#, ?\d+,#', ("value",)),
    _LineFormat(r"#, \d+,#,#,#", _TIME_SCALES, "timeScale"),
    _LineFormat(
        r"sim_time =#\r?\n\tbatch = \d+, timeScale =#, timeScaleTrue =#, timeScaleMax =#",
        _TIME_SCALES,
        "timeScale",
        lines=2,
    ),
    _LineFormat(
        r".*t==# b==\d+ N==# Total==# Min==# Avg==#(?: Hz \(/dt ms\))? Max==# sigma==# nnz==#",
        ("N", "Total", "Min", "Avg", "Max", "sigma", "nnz"),
        "Avg",
    ),
)


@dataclass(frozen=True, eq=False)
class ProbeRecords:
    """What a probe printed. Each of `fields` is (time, batch element); `values` is the main one."""

    times: np.ndarray
    values: np.ndarray
    fields: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, field: str) -> np.ndarray:
        if field not in self.fields:
            raise KeyError(f"the probe has no field {field!r}{suggestion(str(field), self.fields)}")
        return self.fields[field]


class ProbeFiles:
    """A probe's files, one for each batch element. `times`, `values` and `probe[field]` read all of them."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths)

    def __repr__(self) -> str:
        return f"<ProbeFiles: {len(self.paths)} like {self.paths[0]}>"

    @cached_property
    def _everything(self) -> ProbeRecords:
        return self.between()

    @property
    def times(self) -> np.ndarray:
        return self._everything.times

    @property
    def values(self) -> np.ndarray:
        return self._everything.values

    def __getitem__(self, field: str) -> np.ndarray:
        return self._everything[field]

    @cached_property
    def _format(self) -> _LineFormat:
        with self.paths[0].open("rb") as file:
            opening = file.read(_OPENING_BYTES)
        for candidate in _FORMATS:
            if candidate.pattern.search(opening):
                return candidate
        if opening.count(b"\n") > 1:
            raise DataError(f"{self.paths[0]}: these are not the lines of any probe that petapy knows")
        return _FORMATS[0]  # nothing is written yet

    def between(self, start: float = -math.inf, stop: float = math.inf) -> ProbeRecords:
        """The records from `start` up to and including `stop`. The rest of the files is not read."""
        tables = []
        for path in self.paths:
            with path.open("rb") as file:
                tables.append(_LineReader(file, self._format).between(start, stop))
        return self._joined(tables)

    def at(self, times: Sequence[float] | np.ndarray) -> ProbeRecords:
        """For each of these times, the last record up to it. Each record is given once."""
        tables = []
        for path in self.paths:
            with path.open("rb") as file:
                reader = _LineReader(file, self._format)
                tables.append(reader.at(times))
            if len(tables) == 1:  # in a run that is still going, the other files may end a little sooner
                times = tables[0][:, 0]
        return self._joined(tables)

    def _joined(self, tables: list[np.ndarray]) -> ProbeRecords:
        """Keep the records that every batch element has."""
        length = min(map(len, tables))
        table = np.stack([each[:length] for each in tables], axis=1)
        if not (is_complete := (table[:, :, 0] == table[:, :1, 0]).all(axis=1)).all():
            table = table[is_complete]
        fields = {name: table[:, :, 1 + index] for index, name in enumerate(self._format.fields)}
        return ProbeRecords(table[:, 0, 0], fields[self._format.main], fields)


class _LineReader:
    """One file. Tables have a row for each record, with the time first."""

    def __init__(self, file: BinaryIO, line_format: _LineFormat) -> None:
        self.file, self.format = file, line_format
        self.size = os.fstat(file.fileno()).st_size

    def _record_from(self, byte: int) -> tuple[int, tuple[bytes, ...] | None]:
        """The place and numbers of the first whole record that starts at or after a byte."""
        self.file.seek(max(byte - 1, 0))
        if byte:
            self.file.readline()
        while (start := self.file.tell()) < self.size:
            text = b"".join(self.file.readline() for _ in range(self.format.lines))
            if match := self.format.pattern.match(text):
                return start, match.groups()
            if b"\n" not in text:
                break
            self.file.seek(start + text.index(b"\n") + 1)
        return self.size, None

    def _time_from(self, byte: int) -> float:
        numbers = self._record_from(byte)[1]
        return float(numbers[0]) if numbers else math.nan

    def _first_byte_after(self, time: float) -> int:
        """One more than the place of the last record up to this time. 0 if there is none."""
        return bisect.bisect_left(range(self.size), True, key=lambda byte: not self._time_from(byte) <= time)

    def _table(self, numbers: Sequence[Any]) -> np.ndarray:
        return np.asarray(numbers, np.float64).reshape(-1, 1 + len(self.format.fields))

    def at(self, times: Sequence[float] | np.ndarray) -> np.ndarray:
        ends = sorted({self._first_byte_after(time) for time in times})
        return self._table([self._record_from(end - 1)[1] for end in ends if end])

    def between(self, start: float, stop: float) -> np.ndarray:
        first = self._first_byte_after(math.nextafter(start, -math.inf))
        first = self._record_from(first)[0] if first else 0
        last = self._record_from(self._first_byte_after(stop))[0]
        # The matches of a block take many times its size.
        cuts = [first, *(self._record_from(byte)[0] for byte in range(first, last, _BLOCK_BYTES)[1:]), last]
        numbers, lines = array("d"), 0
        for begin, end in pairwise(cuts):
            self.file.seek(begin)
            text = self.file.read(max(min(end, last) - begin, 0))
            numbers.extend(map(float, chain.from_iterable(self.format.pattern.findall(text))))
            lines += text.count(b"\n") - (begin == first and bool(_HEADER.match(text)))
        table = self._table(numbers)
        # A run that is still going may have written a part of its last record.
        others = lines - len(table) * self.format.lines
        if len(table) and others >= self.format.lines:
            raise DataError(f"{self.file.name}: {others} of its lines are not like the probe's others")
        return table
