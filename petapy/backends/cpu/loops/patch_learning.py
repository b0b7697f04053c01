"""The gradient of a block of patches, and the maps that follow it."""

from typing import Any

from petapy.backends.cpu.delivery.geometry import FLOATS_PER_LINE
from petapy.backends.cpu.kernels.patch_learning import LONGEST_CHUNK, Pairs
from petapy.backends.cpu.loops.atomics import call_stage
from petapy.backends.cpu.loops.calling import compiled, receive
from petapy.backends.cpu.loops.vectors import Code, LoopValue, LoopVariable, at, routine
from petapy.backends.cpu.loops.windows import copy_window
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer


@compiled
def pad_row(
    task: int, source: Plane, padded: Plane, corner: tuple[int, int], columns: int, stride: int
) -> None:
    copy_window(source, corner[0] + task, corner[1], 1, columns, at(padded.data, task * stride), stride)


@routine
def _sum_windows(
    code: Code,
    pairs: Any,
    corner: LoopValue,
    elements: LoopValue,
    factors: LoopValue,
    count: LoopValue,
    out: LoopValue,
    weights: LoopValue,
) -> None:
    """out = the sum over e of factors[e] * the window at corner[elements[e]]. Meanwhile the weights are fetched.

    The last vector of a row runs over into the next, which is written later.
    """
    for length in code.cases(pairs.chunk, range(1, LONGEST_CHUNK + 1)):
        for first in code.range(0, pairs.vectors, length):
            for vector in range(0, length, max(1, FLOATS_PER_LINE // LANES)):
                code.prefetch(weights + pairs.entries[first + vector])
            places = [pairs.windows[first + vector] for vector in range(length)]
            sums = [LoopVariable(code.vector(0)) for _ in places]
            for number in code.range(0, count):
                factor, window = code.splat(factors[number]), corner + elements[number]
                for place, total in zip(places, sums, strict=True):
                    total.value = code.multiply_add(factor, code.load(window + place), total.value)
            for vector, total in enumerate(sums):
                code.store(out + pairs.entries[first + vector], total.value)


def learn_block(follower_count: int) -> Any:
    @compiled
    def learn_patches(
        task: int,
        step: int,
        source: Plane,
        padded: Plane,
        pairs: Pairs,
        shape: tuple[int, int, int, int],
        skips_silent: bool,
        receiver: Pointer,
        followers: Any,
        sums: Pointer,
        factors: Pointer,
        elements: Pointer,
        weights: Plane,
    ) -> None:
        patches, block, columns, features = shape
        first, size = task * block, columns * features
        count, is_silent = min(block, patches - first), True
        for patch in range(first, first + count):
            owner, active = pairs.owners[patch], 0
            for element in range(source.batch if owner >= 0 else 0):
                factor = source.data[element * source.batch_stride + owner]
                factors[active], elements[active] = factor, element * padded.batch_stride
                active += factor != 0
            is_silent &= active == 0
            corner, out = at(padded.data, pairs.corners[patch]), at(sums, (patch - first) * size)
            _sum_windows(pairs, corner, elements, factors, active, out, at(weights.data, patch * size))
        if is_silent and skips_silent:
            return
        receive(receiver, sums, first, 0, 0, count, columns, features, size, features)
        if follower_count > 0:
            for follower in followers:
                call_stage(follower[0], follower[1], step, task, 0, 0)

    return learn_patches
