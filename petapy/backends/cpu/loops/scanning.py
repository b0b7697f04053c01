"""The scan of a round of coordinate descent: find all slopes, admit violators, and test the code."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from petapy.backends.cpu.delivery.blocks import Blocks
from petapy.backends.cpu.loops.calling import compiled, inlined
from petapy.backends.cpu.loops.delivery import BLOCK_METHODS, unfold
from petapy.backends.cpu.loops.members import (
    ZERO,
    active_violation,
    begins_afresh,
    get_member,
    largest_around,
    members_of,
    put_member,
)
from petapy.backends.cpu.loops.vectors import INT32, Code, LoopValue, LoopVariable, at, float_routine, routine
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer
from petapy.backends.cpu.working_set import NEGLIGIBLE, Goal, Members, Plots, Sites, Standing

INFINITY = np.float32(np.inf)
_MAGNITUDE = 0x7FFFFFFF


class Search(NamedTuple):
    """How far a plot's new list has come: its length, the old members that it took over, and the room for new ones."""

    listed: int
    taken: int
    room: int
    worst: Any


@float_routine
def _strongest_pull(code: Code, slopes: LoopValue, count: LoopValue, positive: LoopValue) -> LoopValue:
    """The largest of 0 and the slopes, or of their magnitudes. It is not finite if any slope is not.

    Floats that are not negative are in the order of their bits, with NaN last.
    """
    builder, words = code.builder, ir.VectorType(INT32, LANES)
    zeros = LoopValue(code, words(None))
    signed, unsigned, whole = LoopVariable(zeros), LoopVariable(zeros), count & -LANES

    def take(vector: LoopValue) -> None:
        bits = LoopValue(code, builder.bitcast(vector.llvm, words))
        signed.value = code.larger(signed.value, bits)
        unsigned.value = code.larger(unsigned.value, bits & _MAGNITUDE)

    for index in code.range(0, whole, LANES, unroll=2):
        take(code.load(slopes + index))
    with code.when(whole.compare("<", count)):
        take(code.load_part(slopes + whole, code.first_lanes(count - whole)))
    is_signed = unsigned.value.compare("<", int(INFINITY.view(np.int32))) & code.splat(
        positive.compare("!=", 0)
    )
    pulls = builder.select(is_signed.llvm, signed.value.llvm, unsigned.value.llvm)
    largest = code.call(f"llvm.vector.reduce.smax.v{LANES}i32", INT32, pulls)
    return LoopValue(code, builder.bitcast(largest.llvm, ir.FloatType()))


@routine
def _feature_with(
    code: Code, slopes: LoopValue, count: LoopValue, pull: LoopValue, positive: LoopValue
) -> None:
    """The first that has this pull. There must be one, so what lies past the slopes never counts."""
    builder, words = code.builder, ir.VectorType(INT32, LANES)
    wanted = code.splat(LoopValue(code, builder.bitcast(pull.llvm, INT32)))
    kept_bits = code.splat((positive * (_MAGNITUDE + 1) | _MAGNITUDE).resized(INT32))
    for index in code.range(0, count, LANES):
        bits = LoopValue(code, builder.bitcast(code.load(slopes + index).llvm, words)) & kept_bits
        lanes = builder.bitcast(bits.compare("==", wanted).llvm, ir.IntType(LANES))
        with code.when(LoopValue(code, lanes).compare("!=", 0)):
            builder.ret((index + LoopValue(code, builder.cttz(lanes, ir.IntType(1)(1))).resized()).llvm)


@inlined
def _keep_active(own: Members, count: int, kept: Members) -> int:
    """A copy of a plot's active members, which ends with one that is at no site."""
    active = 0
    for number in range(count):
        place, feature, value, reach = get_member(own, number)
        put_member(kept, active, place, feature, value, reach)
        active += value != 0
    put_member(kept, active, -1, 0, ZERO, ZERO)
    return active


@inlined
def _worse(worst: Any, violation: Any) -> Any:
    return max(worst, violation) if violation < INFINITY else INFINITY


@inlined
def _search_site(
    search: Search, slopes: Pointer, nf: int, place: int, kept: Members, own: Members, goal: Goal
) -> Search:
    """List a site's active neurons and its worst violators. The slope of a listed neuron is struck out."""
    listed, taken, room, worst = search
    threshold = goal.threshold.data[0]
    while get_member(kept, taken)[0] == place:
        _, feature, value, reach = get_member(kept, taken)
        worst = _worse(worst, active_violation(slopes[feature], value, threshold))
        put_member(own, listed, place, feature, value, reach)
        slopes[feature], listed, taken = ZERO, listed + 1, taken + 1
    # A site may double its members, so that one which needs many has them in a few rounds.
    for _ in range(taken - search.taken + 1):
        pull = _strongest_pull(slopes, nf, goal.positive)
        worst = _worse(worst, pull - threshold)
        if not (room and NEGLIGIBLE * goal.tol.data[0] * threshold < pull - threshold < INFINITY):
            break
        feature = _feature_with(slopes, nf, pull, goal.positive)
        put_member(own, listed, place, feature, ZERO, ZERO)
        slopes[feature], listed, room = ZERO, listed + 1, room - 1
    return Search(listed, taken, room, worst)


def scan(method: str) -> Any:
    compute_block = BLOCK_METHODS[method]

    @inlined
    def slopes_of_block(
        dense: Any, blocks: Blocks, source: Plane, top: int, left: int, rows: int, nf: int
    ) -> Pointer:
        y, x = blocks.y, blocks.x
        first_row, first_column = top // y.group * y.advance + y.first, left // x.group * x.advance + x.first
        positions = (rows + y.group - 1) // y.group
        compute_block(dense, blocks, source, first_row, first_column, 0, positions, blocks.products, False)
        return unfold(blocks, positions, x.group * nf)

    @compiled
    def scan_band(
        task: int,
        source: Plane,
        blocks: Blocks,
        dense: Any,
        sites: Sites,
        plots: Plots,
        members: Members,
        kept: Members,
        goal: Goal,
        standing: Standing,
    ) -> None:
        """Each block's slopes are searched while they are hot, and never stored. Members stay in this order."""
        if standing.stopped.data[0]:
            return
        height, width = blocks.rows * blocks.y.group, blocks.columns * blocks.x.group
        bottom = min(sites.ny, (task + 1) * plots.rows)
        for across in range(plots.across):
            plot, right = task * plots.across + across, min(sites.nx, (across + 1) * plots.columns)
            is_unchanged = largest_around(plots.moved.data, plots, task, across) < plots.scanned.data[plot]
            if is_unchanged and not begins_afresh(standing):
                continue
            own = members_of(members, plots, plot)
            search = Search(0, 0, plots.capacity - _keep_active(own, plots.counts.data[plot], kept), ZERO)
            for top in range(task * plots.rows, bottom, height):
                rows = min(height, bottom - top)
                for left in range(across * plots.columns, right, width):
                    block = slopes_of_block(dense, blocks, source, top, left, rows, sites.nf)
                    for row in range(rows):
                        for column in range(min(width, right - left)):
                            slopes = at(block, (row * width + column) * sites.nf)
                            place = sites.first + (top + row) * sites.down + (left + column) * sites.across
                            search = _search_site(search, slopes, sites.nf, place, kept, own, goal)
            plots.counts.data[plot], plots.scanned.data[plot] = search.listed, standing.iterations.data[0] + 1
            plots.worst.data[plot] = plots.unrest.data[plot] = search.worst

    return scan_band


@compiled
def judge(plots: Plots, goal: Goal, standing: Standing, most_iterations: int, most_members: int) -> None:
    """An element that stops unfinished is too dense, has filled a plot, or has come to rest short of the goal."""
    if standing.stopped.data[0]:
        return
    this_round = standing.iterations.data[0] + 1
    worst, members, has_moved, has_room = ZERO, 0, False, True
    for plot in range(plots.bands * plots.across):
        worst = max(worst, plots.worst.data[plot])
        members += plots.counts.data[plot]
        has_moved |= plots.scanned.data[plot] == this_round
        has_room &= plots.counts.data[plot] < plots.capacity
    excess = worst / goal.threshold.data[0]
    is_finished = excess <= goal.tol.data[0] or excess == INFINITY or this_round >= most_iterations
    standing.excess.data[0], standing.iterations.data[0] = excess, this_round
    standing.finished.data[0] = is_finished
    standing.stopped.data[0] = is_finished or members > most_members or not (has_room and has_moved)
