"""Cuts a long equation into passes, each a short loop over a strip of neurons that stays in the cache.

A processor overlaps the iterations of a short loop, but waits out every dependency in a long one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from petapy.program.expressions import Apply, Expression, Load, Take
from petapy.program.ops import Output

# Roughly how many simple instructions take as long.
_WEIGHTS = {"exp": 24, "log": 36, "log1p": 40, "divide": 6, "sqrt": 8, "power": 500, "sin": 400, "cos": 400}
_LEAST_PASS, _LONGEST_PASS = 14, 32


class Pass(NamedTuple):
    """Nodes to compute in order, values that come from earlier passes or go to later ones, and outputs."""

    nodes: list[Expression]
    incoming: list[Expression]
    outgoing: list[Expression]
    outputs: list[Output]


def weight(node: Expression) -> int:
    return _WEIGHTS.get(node.function, 1) if isinstance(node, Apply) else 8 if isinstance(node, Take) else 0


def is_long(nodes: Sequence[Expression]) -> bool:
    return sum(map(weight, nodes)) > _LONGEST_PASS * 2


def _cut(nodes: Sequence[Expression]) -> list[list[Expression]]:
    """Each part ends where the fewest values are still needed."""
    last_use = {id(operand): place for place, node in enumerate(nodes) for operand in node.operands}
    parts, start = [], 0
    while is_long(nodes[start:]):
        length, choices = 0, []
        for end in range(start + 1, len(nodes) + 1):
            length += weight(nodes[end - 1])
            if length > _LONGEST_PASS and end > start + 1:
                break
            needed = sum(last_use.get(id(node), 0) >= end for node in nodes[start:end])
            choices.append((length < _LEAST_PASS, needed / (length + 1), -end))
        end = -min(choices)[2]
        parts.append(list(nodes[start:end]))
        start = end
    return [*parts, list(nodes[start:])] if start < len(nodes) or not parts else parts


def plan_passes(nodes: Sequence[Expression], outputs: Sequence[Output]) -> list[Pass]:
    """`nodes` are those that differ from lane to lane, operands first. Each pass does its own loads."""
    loads = {id(node): node for node in nodes if isinstance(node, Load)}
    parts = _cut([node for node in nodes if id(node) not in loads])
    made_in = {id(node): number for number, part in enumerate(parts) for node in part}
    # A field is written only after the last pass that reads it. Copies read when they write, so come last.
    last_read = {}
    for number, part in enumerate(parts):
        for node in [*part, *(operand for user in part for operand in user.operands)]:
            if isinstance(node, Load | Take):
                last_read[node.view.field] = number
    copies = [output.value for output in outputs if isinstance(output.value, Load)]
    last_read |= {copied.view.field: len(parts) - 1 for copied in copies}
    written_in = {
        output: max(made_in.get(id(output.value), len(parts) - 1), last_read.get(output.target.field, 0))
        for output in outputs
    }
    passes: list[Pass] = []
    for number, part in enumerate(parts):
        own = [output for output in outputs if written_in[output] == number]
        used = {id(x): x for x in [*(x for node in part for x in node.operands), *(o.value for o in own)]}
        incoming = [node for key, node in used.items() if made_in.get(key, number) < number]
        passes.append(Pass([*(node for key, node in used.items() if key in loads), *part], incoming, [], own))
    for node in {id(node): node for later in passes for node in later.incoming}.values():
        passes[made_in[id(node)]].outgoing.append(node)
    return passes
