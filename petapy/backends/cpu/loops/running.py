"""Runs steps on a team of threads, without Python.

The calling thread gives each thread the same share of a group in every step, so data stays in its cache.
Whoever runs out takes pieces from the far end of the others' shares. The caller waits for the pieces, never
for the threads, so a worker that is asleep or has lost its processor holds nobody up.
"""

import numpy as np

from petapy.backends.cpu.loops import team_layout as at
from petapy.backends.cpu.loops.addresses import pointer
from petapy.backends.cpu.loops.atomics import (
    call_stage,
    exchange,
    exchange_float_mode,
    increase,
    pause,
    peek,
    read_bytes,
    replace_if,
    sleep_microseconds,
    write_bytes,
    yield_processor,
)
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.stages import Pointer

_HALF = 1 << 32
# A waiting thread first spins for some 20 microseconds. It then yields for a while, and then sleeps.
_SPINS = 1000
_YIELDS = 2000
# Round to nearest, trap nothing, and flush subnormal results to zero. A decaying value would otherwise stay
# subnormal for ever, and on many processors each operation on it takes over 100 cycles.
_FLOAT_MODE = 0x9F80


@inlined
def _words_at(address: int) -> Pointer:
    return pointer(address, np.int64)


@compiled
def _run_piece(group_address: int, place: int, first_step: int, steps: int, scratch: int) -> None:
    """Only a group by element is given more than one step."""
    group = _words_at(group_address)
    piece = _words_at(group[at.PIECES] + 8 * at.PIECE_WORDS * place)
    first, end = piece[at.FIRST_UNIT], piece[at.END_UNIT]
    if not group[at.BY_ELEMENT]:
        stage = _words_at(group[at.STAGES] + 8 * at.STAGE_WORDS * piece[at.STAGE])
        for unit in range(first, end):
            element, task = divmod(unit, stage[at.TASKS])
            call_stage(stage[at.FUNCTION], stage[at.BLOCK], first_step, element, task, scratch)
        return
    for element in range(first, end):
        for step in range(first_step, first_step + steps):
            for number in range(group[at.STAGE_COUNT]):
                stage = _words_at(group[at.STAGES] + 8 * at.STAGE_WORDS * number)
                for task in range(stage[at.TASKS]):
                    call_stage(stage[at.FUNCTION], stage[at.BLOCK], step, element, task, scratch)


@compiled
def _take_pieces(team: Pointer, thread: int) -> None:
    """The job is read only after a piece is won, because it cannot change until that piece is reported."""
    finished = 0
    for distance in range(team[at.THREADS]):
        row = at.FIRST_THREAD + (thread + distance) % team[at.THREADS] * at.ROW_WORDS
        while True:
            share = peek(team, row + at.SHARE)
            first, end = share % _HALF, share // _HALF
            if first >= end:
                break
            piece, rest = (first, share + 1) if distance == 0 else (end - 1, share - _HALF)
            if replace_if(team, row + at.SHARE, share, rest):
                scratch = team[at.FIRST_THREAD + thread * at.ROW_WORDS + at.SCRATCH]
                _run_piece(team[at.GROUP], piece, team[at.FIRST_STEP], team[at.STEP_COUNT], scratch)
                finished += 1
    if finished:
        increase(team, at.FINISHED, finished)


@compiled
def _run_group(team: Pointer, group_address: int, first_step: int, steps: int) -> None:
    group, threads = _words_at(group_address), team[at.THREADS]
    pieces, shares = group[at.PIECE_COUNT], _words_at(group[at.SHARES])
    if threads == 1 or pieces == 1 or group[at.WORK] * steps < at.LEAST_SHARED_WORK:
        for piece in range(pieces):
            _run_piece(group_address, piece, first_step, steps, team[at.FIRST_THREAD + at.SCRATCH])
        return
    team[at.GROUP], team[at.FIRST_STEP], team[at.STEP_COUNT] = group_address, first_step, steps
    goal = peek(team, at.FINISHED) + pieces
    for thread in range(threads):
        row = at.FIRST_THREAD + thread * at.ROW_WORDS
        first, end = shares[thread], shares[thread + 1]
        exchange(team, row + at.SHARE, end * _HALF + first)
        if first < end and peek(team, row + at.ASLEEP) and exchange(team, row + at.ASLEEP, 0):
            write_bytes(team[row + at.WAKING_END], group, 1)
    _take_pieces(team, 0)
    waited = 0
    while peek(team, at.FINISHED) != goal:
        waited += 1
        if waited < _SPINS:
            pause()
        elif waited < _SPINS + _YIELDS:
            yield_processor()
        else:
            # A free processor lets the system move over a worker that is waiting for one.
            sleep_microseconds(20)


@compiled
def lead(step: int, task: int, team: Pointer, groups: Pointer) -> None:
    """Run `task` steps from `step` on. `groups` holds their number, then their addresses."""
    callers_mode = exchange_float_mode(_FLOAT_MODE)
    if groups[0] == 1 and _words_at(groups[1])[at.BY_ELEMENT]:
        _run_group(team, groups[1], step, task)
    else:
        for present in range(step, step + task):
            for number in range(1, groups[0] + 1):
                _run_group(team, groups[number], present, 1)
    exchange_float_mode(callers_mode)


@compiled
def serve(task: int, team: Pointer, unread: Pointer) -> None:
    """The life of worker number `task`. It sleeps by reading from a pipe."""
    exchange_float_mode(_FLOAT_MODE)
    row = at.FIRST_THREAD + task * at.ROW_WORDS
    waited = _SPINS + _YIELDS
    while True:
        share = peek(team, row + at.SHARE)
        waited += 1
        if share % _HALF < share // _HALF:
            _take_pieces(team, task)
            waited = 0
        elif waited < _SPINS:
            pause()
        elif peek(team, at.STOPPING):
            return
        elif waited < _SPINS + _YIELDS:
            yield_processor()
        elif exchange(team, row + at.ASLEEP, 1):
            # It is announced one round ahead, so a share that came meanwhile has been seen.
            read_bytes(team[row + at.SLEEPING_END], unread, 1)
            waited = 0
