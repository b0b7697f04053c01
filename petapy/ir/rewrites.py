"""Rewrites that make a list of ops faster without changing what it computes. Each can be switched off."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import replace

from petapy.ir.delivery import Delivery
from petapy.ir.expressions import Apply, Expression, Load, Take, in_order, rewrite
from petapy.ir.fields import Field, View
from petapy.ir.listed import join_deliveries
from petapy.ir.ops import Map, Op, Output, assign
from petapy.ir.ordering import Accesses
from petapy.ir.solving import SolveCode

_COSTLY = {"exp", "log", "log1p", "power", "sin", "cos", "tanh"}
# Merging stops here. A longer map would gain nothing, and takes more than its share of time to plan and to compile.
_MOST_OUTPUTS = 64


def _overlap(some: Iterable[View], others: Collection[View]) -> bool:
    return any(view.may_overlap(other) for view in some for other in others)


def with_nodes(op: Map, change: Callable[[Expression], Expression]) -> tuple[Output, ...]:
    values = rewrite([output.value for output in op.outputs], change)
    return tuple(replace(output, value=value) for output, value in zip(op.outputs, values, strict=True))


def _is_per_element(shape: tuple[int, ...]) -> bool:
    return shape[1:] == (1, 1, 1)


def _is_worth_hoisting(node: Expression) -> bool:
    if not (isinstance(node, Apply) and _is_per_element(node.shape) and node.dtype == "float32"):
        return False
    return any(isinstance(inner, Apply) and inner.function in _COSTLY for inner in in_order([node]))


def hoist(ops: list[Op]) -> list[Op]:
    """Compute costly values that are the same for all neurons of a batch element once, in a map of their own."""
    result: list[Op] = []

    def hoisted(node: Expression) -> Expression:
        if not _is_worth_hoisting(node):
            return node
        value = Field("hoisted", node.shape, node.dtype, scratch=True).view()
        result.append(assign(value, node))
        return Load(value)

    for op in ops:
        if isinstance(op, Map) and not _is_per_element(op.shape) and any(map(_is_worth_hoisting, op.nodes)):
            op = Map(op.shape, with_nodes(op, hoisted))
        result.append(op)
    return result


def merge_maps(ops: list[Op]) -> list[Op]:
    """Join maps of one shape, so that values pass in registers and a GPU has fewer kernels to launch."""
    while True:
        raised = _moved_into_others(ops, _merged)
        lowered = _moved_into_others(raised[::-1], lambda later, earlier: _merged(earlier, later))[::-1]
        if len(lowered) == len(ops):
            return ops
        ops = lowered


def _moved_into_others(ops: list[Op], merge: Callable[[Map, Map], Map | None]) -> list[Op]:
    """Move each map towards the front of the list, into the furthest one that it can reach and join."""
    result: list[Op] = []
    accesses = Accesses()
    holders: dict[Hashable, set[int]] = defaultdict(set)
    for op in ops:
        ties, place = _ties(op), len(result)
        reach = accesses.last_obstacle(op)
        for candidate in sorted({x for tie in ties for x in holders[tie] if x >= reach}):
            other = result[candidate]
            if isinstance(other, Map) and isinstance(op, Map) and (merged := merge(other, op)):
                place, result[candidate] = candidate, merged
                break
        else:
            result.append(op)
        accesses.note(op, place)
        for tie in ties:
            holders[tie].add(place)
    return result


def _ties(op: Op) -> list[Hashable]:
    """Maps are worth merging only if they have one of these in common."""
    if not isinstance(op, Map):
        return []
    return [op.shape] if _is_per_element(op.shape) else [(op.shape, x) for x in op.reads() + op.writes()]


def _merged(first: Map, second: Map) -> Map | None:
    outputs = first.outputs + second.outputs
    if len(outputs) > _MOST_OUTPUTS:
        return None
    if not _is_per_element(first.shape) and set(second.reads()).isdisjoint(first.reads() + first.writes()):
        return None
    if len({output.target.shape for output in outputs if output.reduction}) > 1:
        return None
    if any(_clash(a, b) for a in first.outputs for b in second.outputs):
        return None
    if not (_meet_pointwise(first, second) and _meet_pointwise(second, first)):
        return None
    stored = {output.target: output.value for output in first.outputs}
    later = with_nodes(second, lambda node: stored.get(node.view, node) if isinstance(node, Load) else node)
    return Map(first.shape, tuple({output.target: output for output in first.outputs + later}.values()))


def _clash(a: Output, b: Output) -> bool:
    """Whether they write to the same memory, and the later does not simply replace the earlier."""
    return a.target.may_overlap(b.target) and bool(a.target != b.target or a.reduction or b.reduction)


def _meet_pointwise(writer: Map, reader: Map) -> bool:
    """Whether all that one map writes and the other reads is read at the very point that is written."""
    reads = [node for node in reader.nodes if isinstance(node, Load | Take)]
    return all(
        isinstance(node, Load) and node.view == output.target and not output.reduction
        for output in writer.outputs
        for node in reads
        if node.view.may_overlap(output.target)
    )


def drop_unread(ops: list[Op]) -> list[Op]:
    """Leave out what is written to scratch and never read."""
    result: list[Op] = []
    wanted: set[Field] = set()

    def is_needed(view: View) -> bool:
        return not view.field.scratch or view.field in wanted

    for op in reversed(ops):
        if isinstance(op, Map) and not all(map(is_needed, op.writes())):
            op = Map(op.shape, tuple(output for output in op.outputs if is_needed(output.target)))
        if any(map(is_needed, op.writes())):
            result.append(op)
            wanted.update(view.field for view in op.reads())
    return result[::-1]


def attach_epilogues(ops: list[Op]) -> list[Op]:
    """Hand a delivery the one map that reads its result, which then never reaches memory."""
    sources = _deliveries_for_one_op(ops)
    result: dict[int, Op] = {}
    accesses = Accesses()
    for place, op in enumerate(ops):
        for earlier in sources.get(place, ()):
            delivery = result[earlier]
            if not (isinstance(delivery, Delivery) and isinstance(op, Map) and _can_follow(delivery, op)):
                continue
            if accesses.last_obstacle(op) <= earlier:
                place, op = earlier, replace(delivery, epilogue=op)
        result[place] = op
        accesses.note(op, place)
    return list(result.values())


def _deliveries_for_one_op(ops: list[Op]) -> dict[int, list[int]]:
    """For the place of an op, those of the deliveries into scratch whose result no other op touches."""
    uses: dict[Field, list[tuple[int, View]]] = defaultdict(list)
    deliveries: dict[int, list[int]] = defaultdict(list)
    for place, op in reversed(list(enumerate(ops))):
        if isinstance(op, Delivery) and op.target.field.scratch:
            users = {user for user, view in uses[op.target.field] if view.may_overlap(op.target)}
            if len(users) == 1:
                deliveries[users.pop()].insert(0, place)
        for view in op.reads() + op.writes():
            uses[view.field].append((place, view))
    return deliveries


def _can_follow(op: Delivery, user: Map) -> bool:
    sums_per_element = all(x.target.shape == (user.shape[0], 1, 1, 1) for x in user.outputs if x.reduction)
    return (
        user.shape == op.target.shape
        and sums_per_element
        and not any(isinstance(node, Take) for node in user.nodes)
        and all(view == op.target for view in user.reads() if view.may_overlap(op.target))
        and not _overlap(user.writes(), [*op.reads(), op.target])
        and not _overlap(user.reads(), op.writes()[1:])
    )


REWRITES: dict[str, Callable[[list[Op]], list[Op]]] = {
    "hoist": hoist,
    "merge": merge_maps,
    "drop": drop_unread,
    "epilogues": attach_epilogues,
    "deliveries": join_deliveries,
}


def optimized(ops: Iterable[Op], switched_off: Collection[str] = ()) -> list[Op]:
    if "working set" in switched_off:
        ops = [x for op in ops for x in (op.generic_ops() if isinstance(op, SolveCode) else [op])]
    result = [op.rewritten(lambda inner: optimized(inner, switched_off)) for op in ops if op.writes()]
    for name, apply in REWRITES.items():
        if name not in switched_off:
            result = apply(result)
    return result
