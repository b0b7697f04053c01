"""Decides how threads share a step. No choice made here changes a result."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from petapy.backends.cpu.loops import team_layout as at
from petapy.backends.cpu.lowering import CompiledStage
from petapy.ir.fields import Field, View
from petapy.ir.ops import Map, Op

# Winning a piece costs some tens of cycles, or hundreds from another thread.
_LEAST_PIECE_WORK = 4000
_MOST_PIECES = 1024
_LONG_STAGE_WORK = 200_000


class StageGroup:
    """Stages that threads share with no barrier between them: in order by element, or else in any order."""

    def __init__(self, stages: list[CompiledStage], by_element: bool = False) -> None:
        self.stages, self.by_element = stages, by_element
        # The fields that more than one thread may touch, and those that are written.
        self._shared: set[Field] = set()
        self._written: set[Field] = set()

    @property
    def work(self) -> float:
        return sum((stage.elements or 1) * stage.work for stage in self.stages)

    def meets(self, shared: set[Field], written: set[Field]) -> bool:
        return bool(self._written & shared or self._shared & written)

    def add(self, stages: list[CompiledStage], shared: set[Field], written: set[Field]) -> None:
        self.stages += stages
        self._shared |= shared
        self._written |= written


def _stays_in_its_element(view: View) -> bool:
    element_size = math.prod(view.field.shape[1:])
    last = view.offset + sum((n - 1) * s for n, s in zip(view.shape[1:], view.strides[1:], strict=True))
    return view.shape[0] > 1 and view.strides[0] == element_size and last < element_size


def _flags(ops: Sequence[Op]) -> set[Field]:
    """Fields that are only ever set to 1, which any thread may do at any time."""
    flags: set[Field] = set()
    others: set[Field] = set()
    for op in ops:
        equations = op if isinstance(op, Map) else getattr(op, "epilogue", None)
        raised = [out.target for out in equations.outputs if out.reduction == "any"] if equations else []
        flags.update(view.field for view in raised)
        others.update(view.field for view in op.reads() + [v for v in op.writes() if v not in raised])
    return flags - others


def _place(groups: list[StageGroup], op: Op, stages: list[CompiledStage]) -> None:
    """Put an op's stages into the earliest groups that come after all that they depend on."""
    reads = {view.field for view in op.reads()}
    touched = {view.field for view in op.reads() + op.writes()}
    for stage in stages:
        touched.update(stage.block.whole_fields(), (view.field for view in stage.block.views()))
    # What only the kernel knows of, it may write.
    writes = {view.field for view in op.writes()} | (touched - reads)
    first = len(groups)
    while first and not groups[first - 1].by_element and not groups[first - 1].meets(touched, writes):
        first -= 1
    groups += [StageGroup([]) for _ in range(first + len(stages) - len(groups))]
    for group, stage in zip(groups[first:], stages, strict=False):
        group.add([stage], touched, writes)


def group_stages(ops: Sequence[Op], stages: Sequence[list[CompiledStage]], threads: int) -> list[StageGroup]:
    """Neighbouring ops form a group by element while no batch element touches what another writes."""
    groups: list[StageGroup] = []
    flags = _flags(ops)
    for op, own in zip(ops, stages, strict=True):
        if not own:
            continue
        writes = {view.field for view in op.writes()} - flags
        shares = {view.field for s in own for view in s.block.views() if not _stays_in_its_element(view)}
        shares.update(field for stage in own for field in stage.block.whole_fields())
        batch = own[0].elements or 1
        evenly = batch > 1 and (batch % threads == 0 or batch >= 4 * threads)
        if not evenly or any(stage.elements != batch for stage in own) or writes & shares:
            _place(groups, op, own)
            continue
        continues = groups and groups[-1].by_element and groups[-1].stages[0].elements == batch
        if not continues or groups[-1].meets(shares, writes):
            groups.append(StageGroup([], by_element=True))
        groups[-1].add(own, shares, writes)
    for group in groups:
        # The tasks of a single long stage share out more evenly than its elements.
        group.by_element &= len(group.stages) > 1 or group.work < _LONG_STAGE_WORK
    return groups


class _Piece(NamedTuple):
    """Units of a stage, or of all stages by element, and the thread that has them first."""

    thread: int
    work: float
    stage: int
    first: int
    end: int


def _pieces(stage: int, units: int, work: float, threads: int) -> list[_Piece]:
    # At least some pieces: a group may be given many steps at once.
    size = max(1, min(int(_LEAST_PIECE_WORK * units / max(work, 1)), units // 16), units // _MOST_PIECES)
    starts = range(0, units, size)
    return [
        _Piece(number * threads // len(starts), work * size / units, stage, first, min(first + size, units))
        for number, first in enumerate(starts)
    ]


def _pieces_of_group(group: StageGroup, threads: int) -> list[_Piece]:
    """Each thread's longest pieces come first, so that short ones are left to even things out."""
    if group.by_element:
        return _pieces(0, group.stages[0].elements or 1, group.work, threads)
    pieces = []
    for number, stage in enumerate(group.stages):
        elements = stage.elements or 1
        pieces += _pieces(number, elements * stage.tasks, elements * stage.work, threads)
    if len(group.stages) > 2 * threads:
        return _dealt_in_order(pieces, threads)
    return sorted(pieces, key=lambda piece: (piece.thread, -piece.work))


def _dealt_in_order(pieces: list[_Piece], threads: int) -> list[_Piece]:
    """Of many stages, a thread gets whole ones. So a layer stays in the cache of the thread that delivers to it."""
    ends = list(accumulate(piece.work + 1 for piece in pieces))
    middles = (end - (piece.work + 1) / 2 for piece, end in zip(pieces, ends, strict=True))
    return [
        x._replace(thread=int(middle * threads / ends[-1])) for x, middle in zip(pieces, middles, strict=True)
    ]


class Tables:
    """Groups, their stages and their pieces, as the runner reads them."""

    def __init__(self, groups: Sequence[StageGroup], threads: int) -> None:
        self._stages = [stage for group in groups for stage in group.stages]
        self.scratch_bytes = max((stage.block.scratch_bytes for stage in self._stages), default=0)
        self._stage_rows = np.zeros((len(self._stages), at.STAGE_WORDS), np.int64)
        for row, stage in zip(self._stage_rows, self._stages, strict=True):
            row[at.FUNCTION], row[at.BLOCK], row[at.TASKS] = stage.function, stage.block.address, stage.tasks
        self._places = [place for stage in self._stages for place in stage.block.places()]
        self.groups = np.zeros((len(groups), at.GROUP_WORDS), np.int64)
        self._kept: list[np.ndarray] = []
        first_stage = 0
        for row, group in zip(self.groups, groups, strict=True):
            pieces = _pieces_of_group(group, threads)
            owners = [piece.thread for piece in pieces]
            row[at.STAGES], row[at.STAGE_COUNT] = self._stage_rows[first_stage].ctypes.data, len(group.stages)
            row[at.BY_ELEMENT], row[at.WORK] = group.by_element, math.ceil(group.work)
            row[at.PIECES] = self._table([(piece.stage, piece.first, piece.end) for piece in pieces])
            row[at.SHARES] = self._table([bisect_left(owners, thread) for thread in range(threads + 1)])
            row[at.PIECE_COUNT] = len(pieces)
            first_stage += len(group.stages)

    def _table(self, rows: ArrayLike) -> int:
        self._kept.append(np.array(rows, np.int64))
        return self._kept[-1].ctypes.data

    def adjust(self) -> None:
        for stage in self._stages:
            stage.block.adjust()

    def locate(self, addresses: Mapping[Field, int], allocate: Callable[[Field], int]) -> None:
        for words, position, field, offset in self._places:
            words[position] = (addresses.get(field) or allocate(field)) + offset
