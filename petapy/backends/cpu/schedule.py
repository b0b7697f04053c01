"""Decides how threads share a step. No choice made here changes a result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from petapy.backends.cpu.loops import team_layout as at
from petapy.backends.cpu.lowering import Compiled
from petapy.program.fields import Field, View
from petapy.program.ops import Map, Op

# Winning a piece costs some tens of cycles, or hundreds from another thread.
_LEAST_PIECE_WORK = 4000


@dataclass
class Group:
    """Stages that threads share with no barrier between them: by element, or else the tasks of one stage."""

    stages: list[Compiled]
    by_element: bool = False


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


def group_stages(ops: Sequence[Op], stages: Sequence[list[Compiled]], threads: int) -> list[Group]:
    """Neighbouring ops form a group while no batch element touches what another writes."""
    groups: list[Group] = []
    flags = _flags(ops)
    written: set[Field] = set()
    shared: set[Field] = set()
    for op, own in zip(ops, stages, strict=True):
        if not own:
            continue
        writes = {view.field for view in op.writes()} - flags
        shares = {view.field for s in own for view in s.block.views() if not _stays_in_its_element(view)}
        shares.update(field for stage in own for field in stage.block.whole_fields())
        batch = own[0].elements or 1
        evenly = batch > 1 and (batch % threads == 0 or batch >= 4 * threads)
        if not evenly or any(stage.elements != batch for stage in own) or writes & shares:
            groups += [Group([stage]) for stage in own]
            continue
        continues = groups and groups[-1].by_element and groups[-1].stages[0].elements == batch
        if not continues or (written | writes) & (shared | shares):
            groups.append(Group([], by_element=True))
            written, shared = set(), set()
        groups[-1].stages += own
        written |= writes
        shared |= shares
    return groups


class Tables:
    """Groups and their stages, as the runner reads them."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._stages = [stage for group in groups for stage in group.stages]
        self.scratch_bytes = max((stage.block.scratch_bytes for stage in self._stages), default=0)
        self._stage_rows = np.zeros((len(self._stages), at.STAGE_WORDS), np.int64)
        for row, stage in zip(self._stage_rows, self._stages, strict=True):
            row[at.FUNCTION], row[at.TASKS] = stage.function, stage.tasks
        self.groups = np.zeros((len(groups), at.GROUP_WORDS), np.int64)
        first_stage = 0
        for row, group in zip(self.groups, groups, strict=True):
            elements = group.stages[0].elements or 1
            units = elements if group.by_element else elements * group.stages[0].tasks
            work = max(1, math.ceil(elements * sum(stage.work for stage in group.stages)))
            # At least some pieces: a group may be given many steps at once.
            piece_size = max(1, min(_LEAST_PIECE_WORK * units // work, units // 16))
            row[at.STAGES], row[at.STAGE_COUNT] = self._stage_rows[first_stage].ctypes.data, len(group.stages)
            row[at.BY_ELEMENT], row[at.UNITS], row[at.WORK] = group.by_element, units, work
            row[at.PIECE_SIZE], row[at.PIECES] = piece_size, math.ceil(units / piece_size)
            first_stage += len(group.stages)

    def locate(self, address_of: Callable[[Field], int]) -> None:
        self._stage_rows[:, at.BLOCK] = [stage.block.locate(address_of) for stage in self._stages]
