"""Joins the learning of weights that are not shared into one op, which reads and writes each weight once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from petapy.ir.delivery import PatchGradient
from petapy.ir.expressions import ConstantNode, Take
from petapy.ir.fields import Field, View
from petapy.ir.ops import Map, Op


@dataclass(frozen=True, eq=False)
class LearnPatches(Op):
    """Clear the sums, add the gradient, run `update` on them, and then the `followers`. The sums are not stored.

    All the maps keep patches apart. Those are the rows of `update`, and the columns of the followers.
    """

    gradient: PatchGradient
    update: Map
    followers: tuple[Map, ...]

    def reads(self) -> list[View]:
        views = (view for op in (self.gradient, self.update, *self.followers) for view in op.reads())
        return [view for view in views if view.field is not self.gradient.sums.field]

    def writes(self) -> list[View]:
        return [view for op in (self.update, *self.followers) for view in op.writes()]


def _fields(views: list[View]) -> set[Field]:
    return {view.field for view in views}


def _conflict(a: Op, b: Op) -> bool:
    return bool(
        _fields(a.writes()) & _fields(b.reads() + b.writes()) or _fields(a.reads()) & _fields(b.writes())
    )


def _is_whole(view: View) -> bool:
    return view.is_dense and view.size == view.field.size


def _clears(op: Op, field: Field) -> bool:
    if not isinstance(op, Map) or len(op.outputs) != 1:
        return False
    (output,) = op.outputs
    is_zero = type(output.value) is ConstantNode and output.value.value == 0
    return is_zero and not output.reduction and output.target.field is field and _is_whole(output.target)


def _keeps_patches_apart(op: LearnPatches, patches: int) -> bool:
    """Each view has an equal stretch of its field for each patch, or is the same for all and constant.

    Flags may be raised by any patch.
    """
    maps = [(op.update, 1), *((follower, 2) for follower in op.followers)]
    written = _fields(op.writes())
    if written & {op.gradient.source.field, op.gradient.target.field, op.gradient.sums.field}:
        return False
    for equations, axis in maps:
        leading = (1,) * axis + (patches,)
        if equations.shape[: axis + 1] != leading or any(isinstance(x, Take) for x in equations.nodes):
            return False
        stored = [output.target for output in equations.outputs if output.reduction != "any"]
        for view in equations.reads() + stored:
            is_own = view.shape[: axis + 1] == leading and _is_whole(view)
            if not is_own and (view.shape[axis] != 1 or view.field in written):
                return False
    return not any(output.reduction for output in op.update.outputs)


def _joined(ops: list[Op], index: int) -> list[Op]:
    """With the gradient at this index joined to the ops around it, if they allow that."""
    gradient = ops[index]
    assert isinstance(gradient, PatchGradient)
    sums = gradient.sums.field
    users = [op for op in ops if sums in _fields(op.reads() + op.writes())]
    if not sums.scratch or gradient.sums.offset or len(users) != 3 or users[1] is not gradient:
        return ops
    clearing, _, update = users
    patches, rest = divmod(sums.size, math.prod(gradient.sums.size))
    if rest or not _clears(clearing, sums) or not isinstance(update, Map):
        return ops
    place, joined = ops.index(update), LearnPatches(gradient, update, ())
    if any(_conflict(gradient, op) for op in ops[index + 1 : place]):
        return ops
    sees_all = all(view.shape == update.shape for view in update.reads() if view.field is sums)
    if not sees_all or not _keeps_patches_apart(joined, patches):
        return ops
    later: list[Op] = []
    for op in ops[place + 1 :]:
        if isinstance(op, Map) and _conflict(joined, op) and not any(_conflict(op, other) for other in later):
            longer = LearnPatches(gradient, update, (*joined.followers, op))
            if _keeps_patches_apart(longer, patches):
                joined = longer
                continue
        later.append(op)
    return [*(op for op in ops[:place] if op not in users), joined, *later]


def with_learning_joined(ops: Sequence[Op]) -> list[Op]:
    """The results keep their bits."""
    result = list(ops)
    for gradient in [op for op in ops if isinstance(op, PatchGradient)]:
        result = _joined(result, result.index(gradient))
    return result
