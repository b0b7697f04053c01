"""Cuts a long equation into passes, each a loop over a strip of neurons that stays in the cache.

A processor overlaps the iterations of a short loop, but waits out every dependency in a long one.
Each value that crosses a cut costs a store and a load. The cuts are those with the fewest estimated cycles.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from petapy.backends.cpu import machine
from petapy.backends.cpu.codegen.costs import latency, weight
from petapy.program.expressions import Apply, Expression, Load, Take
from petapy.program.ops import Output

# An equation of no more instructions stays whole.
_SHORT_EQUATION = 64
_INSTRUCTIONS_PER_CYCLE = 3.5
# About so many instructions can wait for their operands at once.
_WINDOW = 125
_LOOP_INSTRUCTIONS = 4
_MOST_STEPS = 200


class Step(NamedTuple):
    """A node and what it needs. The nodes of its `branch` serve only the seldom chosen side of `rarely`."""

    node: Expression
    inputs: dict[int, Expression]
    branch: list[Expression]


class Pass(NamedTuple):
    """What to compute in order, values that come from earlier passes or go to later ones, and outputs."""

    steps: list[Step]
    incoming: list[Expression]
    outgoing: list[Expression]
    outputs: list[Output]


def _steps(nodes: Sequence[Expression], outputs: Sequence[Output]) -> list[Step]:
    # For each node, the branches that use it. None stands for what is always computed.
    users: dict[int, set[int | None]] = defaultdict(set, {id(output.value): {None} for output in outputs})
    branches: dict[int | None, list[Expression]] = defaultdict(list)
    for node in reversed(nodes):
        owner = next(iter(users[id(node)])) if len(users[id(node)]) == 1 and isinstance(node, Apply) else None
        branches[owner].insert(0, node)
        opens_branch = owner is None and isinstance(node, Apply) and node.function == "rarely"
        for position, operand in enumerate(node.operands):
            users[id(operand)].add(id(node) if opens_branch and position == 1 else owner)
    steps = []
    for node in branches[None]:
        branch = branches[id(node)]
        inner = set(map(id, branch))
        inputs = {id(x): x for user in [node, *branch] for x in user.operands if id(x) not in inner}
        steps.append(Step(node, inputs, branch))
    return steps


def _thriftily_ordered(steps: Sequence[Step]) -> list[Step]:
    """As they come, except that a step goes ahead as soon as it can end the life of a value."""
    waiting = {id(step.node): step for step in steps}
    needs = {key: step.inputs.keys() & waiting.keys() for key, step in waiting.items()}
    uses = Counter(needed for own in needs.values() for needed in own)
    order = []
    while waiting:
        ready = [key for key in waiting if waiting.keys().isdisjoint(needs[key])]
        key = next((key for key in ready if any(uses[needed] == 1 for needed in needs[key])), ready[0])
        uses.subtract(needs[key])
        order.append(waiting.pop(key))
    return order


def _cycles_of_passes(steps: Sequence[Step], start: int, last_use: dict[int, int]) -> list[float]:
    """For an iteration of each pass that begins at `start`: that of one step, of two, and so on."""
    unloaded = {id(step.node) for step in steps[:start]}
    ready_at: dict[int, int] = {}
    alive: set[int] = set()
    instructions, longest_chain, most_alive, cycles = 0, 0, 0, []
    for place, (node, inputs, _) in enumerate(steps[start : start + _MOST_STEPS], start):
        instructions += weight(node) + len(inputs.keys() & unloaded)
        unloaded.difference_update(inputs)
        ready_at[id(node)] = latency(node) + max(ready_at.get(key, 0) for key in inputs)
        longest_chain = max(longest_chain, ready_at[id(node)])
        alive = {key for key in alive | {id(node)} if last_use.get(key, 0) > place}
        most_alive = max(most_alive, len(alive))
        stores = len(alive) + max(0, most_alive + 2 - machine.REGISTERS)
        length = instructions + 2 * stores + _LOOP_INSTRUCTIONS
        waiting = longest_chain * length / (length + _WINDOW)
        cycles.append(math.hypot(length / _INSTRUCTIONS_PER_CYCLE, waiting))
    return cycles


def _cut(steps: list[Step]) -> list[list[Step]]:
    if sum(weight(step.node) for step in steps) <= _SHORT_EQUATION:
        return [steps]
    steps = _thriftily_ordered(steps)
    last_use = {key: place for place, step in enumerate(steps) for key in step.inputs}
    # For each start, the cycles of all that follows, and where its first pass ends.
    best = {len(steps): (0.0, len(steps))}
    for start in reversed(range(len(steps))):
        choices = enumerate(_cycles_of_passes(steps, start, last_use), start + 1)
        best[start] = min((cycles + best[end][0], end) for end, cycles in choices)
    parts, start = [], 0
    while start < len(steps):
        parts.append(steps[start : best[start][1]])
        start = best[start][1]
    return parts


def plan_passes(nodes: Sequence[Expression], outputs: Sequence[Output]) -> list[Pass]:
    """`nodes` are those that differ from lane to lane, operands first. Each pass does its own loads."""
    steps = _steps(nodes, outputs)
    loads = {id(step.node): step for step in steps if isinstance(step.node, Load)}
    parts = _cut([step for step in steps if id(step.node) not in loads])
    made_in = {id(step.node): number for number, part in enumerate(parts) for step in part}
    # A field is written only after the last pass that reads it. Copies read when they write, so come last.
    last_read = {}
    for number, part in enumerate(parts):
        for node in [x for step in part for x in (step.node, *step.inputs.values())]:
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
        used = {key: x for step in part for key, x in step.inputs.items()} | {
            id(o.value): o.value for o in own
        }
        incoming = [node for key, node in used.items() if made_in.get(key, number) < number]
        passes.append(Pass([*(loads[key] for key in used if key in loads), *part], incoming, [], own))
    for node in {id(node): node for later in passes for node in later.incoming}.values():
        passes[made_in[id(node)]].outgoing.append(node)
    return passes
