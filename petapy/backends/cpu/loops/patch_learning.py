"""The gradient of a block of patches, and the maps that follow it."""

from typing import Any

from petapy.backends.cpu.delivery.geometry import FLOATS_PER_LINE
from petapy.backends.cpu.kernels.patch_learning import LONGEST_CHUNKS, Pairs
from petapy.backends.cpu.loops.atomics import call_stage
from petapy.backends.cpu.loops.calling import compiled, inlined, receive
from petapy.backends.cpu.loops.vectors import Code, LoopValue, LoopVariable, at, routine
from petapy.backends.cpu.loops.windows import copy_window
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer

_FACTORS = max(LONGEST_CHUNKS)


@compiled
def pad_row(
    task: int, source: Plane, padded: Plane, corner: tuple[int, int], columns: int, stride: int
) -> None:
    copy_window(source, corner[0] + task, corner[1], 1, columns, at(padded.data, task * stride), stride)


@routine
def _sum_windows(
    code: Code,
    pairs: Any,
    patches: LoopValue,
    size: LoopValue,
    corner: LoopValue,
    elements: LoopValue,
    factors: LoopValue,
    count: LoopValue,
    out: LoopValue,
    weights: LoopValue,
) -> None:
    """Patch k = the sum over e of factors[e, k] * the window at corner[elements[e]]. Meanwhile its weights are fetched.

    The last vector of a row runs over into the next, which is written later, or into a gap after the patch.
    """
    for rows in code.cases(patches, LONGEST_CHUNKS):
        for length in code.cases(pairs.chunk, range(1, LONGEST_CHUNKS[rows] + 1)):
            for first in code.range(0, pairs.vectors, length):
                for line in range(0, rows * length * LANES, FLOATS_PER_LINE):
                    code.prefetch(weights + (pairs.entries[first] * rows + line))
                places = [pairs.windows[first + vector] for vector in range(length)]
                sums = [[LoopVariable(code.vector(0)) for _ in range(rows)] for _ in places]
                for number in code.range(0, count):
                    scales = [code.splat(factors[number * _FACTORS + k]) for k in range(rows)]
                    for place, totals in zip(places, sums, strict=True):
                        neurons = code.load(corner + elements[number] + place)
                        for scale, total in zip(scales, totals, strict=True):
                            total.value = code.multiply_add(scale, neurons, total.value)
                for vector, totals in enumerate(sums):
                    entry = out + pairs.entries[first + vector]
                    for k, total in enumerate(totals):
                        code.store(entry + (size + LANES) * k, total.value)


@inlined
def _at_one_position(pairs: Pairs, patch: int, end: int) -> int:
    """How many patches from this one on are summed together."""
    count, most = 1, min(pairs.most_patches, end - patch)
    while count < most and pairs.corners[patch + count] == pairs.corners[patch]:
        count += 1
    return count


def learn_block(follower_count: int) -> Any:
    @compiled
    def learn_patches(
        task: int,
        step: int,
        source: Plane,
        padded: Plane,
        pairs: Pairs,
        shape: tuple[int, int, int, int],
        is_adding: bool,
        receiver: Pointer,
        followers: Any,
        sums: Pointer,
        factors: Pointer,
        elements: Pointer,
        weights: Plane,
    ) -> None:
        """If the sums are only added to stored ones, the patches of silent neurons are left out."""
        patches, block, columns, features = shape
        first, size = task * block, columns * features
        count, patch = min(block, patches - first), first
        while patch < first + count:
            together, active = _at_one_position(pairs, patch, first + count), 0
            # Patches without an owner have no corner either.
            for element in range(source.batch if pairs.corners[patch] >= 0 else 0):
                is_active = False
                for k in range(together):
                    factor = source.data[element * source.batch_stride + pairs.owners[patch + k]]
                    factors[active * _FACTORS + k] = factor
                    is_active |= factor != 0
                elements[active] = element * padded.batch_stride
                active += is_active
            corner, out = at(padded.data, pairs.corners[patch]), at(sums, (patch - first) * (size + LANES))
            if active or not is_adding:
                ahead = at(weights.data, patch * size)
                _sum_windows(pairs, together, size, corner, elements, factors, active, out, ahead)
            if active and is_adding:
                receive(receiver, out, patch, 0, 0, together, columns, features, size + LANES, features)
            patch += together
        if is_adding:
            return
        receive(receiver, sums, first, 0, 0, count, columns, features, size + LANES, features)
        if follower_count > 0:
            for follower in followers:
                call_stage(follower[0], follower[1], step, task, 0, 0)

    return learn_patches
