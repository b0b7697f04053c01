"""Cuts a long equation into passes, each a loop over a strip of neurons that stays in the cache.

A processor overlaps the iterations of a short loop, but waits out every dependency in a long one.
Each value that crosses a cut costs a store and a load. The cuts are those with the fewest estimated cycles.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from petapy.backends.cpu import machine
from petapy.backends.cpu.codegen.costs import latency, weight
from petapy.ir.expressions import Apply, Expression, Load, Take
from petapy.ir.ops import Output

# An equation of no more instructions stays whole.
_SHORT_EQUATION = 64
_INSTRUCTIONS_PER_CYCLE = 3.5
# About so many instructions can wait for their operands at once.
_WINDOW = 125
_LOOP_INSTRUCTIONS = 4
_MOST_STEPS = 200


class Step(NamedTuple):
    """A node and what it needs, or several `rarely` nodes that share a condition.

    The nodes of the `branch` serve only the seldom chosen sides of those.
    """

    nodes: list[Expression]
    inputs: dict[int, Expression]
    branch: list[Expression]

    @property
    def keys(self) -> set[int]:
        return set(map(id, self.nodes))


class Pass(NamedTuple):
    """What to compute in order, values that come from earlier passes or go to later ones, and outputs."""

    steps: list[Step]
    incoming: list[Expression]
    outgoing: list[Expression]
    outputs: list[Output]


def _step_names(nodes: Sequence[Expression]) -> dict[int, Hashable]:
    """`rarely` nodes with as many others before them cannot need each other, and so can share a step."""
    names: dict[int, Hashable] = {}
    depths: dict[int, int] = defaultdict(int)
    for node in nodes:
        depth = max((depths[id(operand)] for operand in node.operands), default=0)
        depths[id(node)] = depth + _is_rarely(node)
        names[id(node)] = (id(node.operands[0]), depth) if _is_rarely(node) else id(node)
    return names


def _is_rarely(node: Expression) -> bool:
    return isinstance(node, Apply) and node.function == "rarely"


def _steps(nodes: Sequence[Expression], outputs: Sequence[Output]) -> list[Step]:
    names = _step_names(nodes)
    # For each node, the branches that use it. None stands for what is always computed.
    users: dict[int, set[Hashable]] = defaultdict(set, {id(output.value): {None} for output in outputs})
    branches: dict[Hashable, list[Expression]] = defaultdict(list)
    for node in reversed(nodes):
        owner = next(iter(users[id(node)])) if len(users[id(node)]) == 1 and isinstance(node, Apply) else None
        branches[owner].insert(0, node)
        opens_branch = owner is None and _is_rarely(node)
        for position, operand in enumerate(node.operands):
            users[id(operand)].add(names[id(node)] if opens_branch and position == 1 else owner)
    members: dict[Hashable, list[Expression]] = defaultdict(list)
    for node in branches[None]:
        members[names[id(node)]].append(node)
    steps = []
    for name, own in members.items():
        inner = set(map(id, branches[name]))
        inputs = {id(x): x for user in own + branches[name] for x in user.operands if id(x) not in inner}
        steps.append(Step(own, inputs, branches[name]))
    return steps


def _thriftily_ordered(steps: Sequence[Step]) -> list[Step]:
    """As they come, except that a step goes ahead as soon as it can end the life of a value."""
    waiting, missing = dict(enumerate(steps)), {key for step in steps for key in step.keys}
    needs = [step.inputs.keys() & missing for step in steps]
    uses = Counter(needed for own in needs for needed in own)
    order = []
    while waiting:
        ready = [place for place in waiting if missing.isdisjoint(needs[place])]
        place = next((place for place in ready if any(uses[key] == 1 for key in needs[place])), ready[0])
        uses.subtract(needs[place])
        order.append(waiting.pop(place))
        missing -= order[-1].keys
    return order


def _cycles_of_passes(steps: Sequence[Step], start: int, last_use: dict[int, int]) -> list[float]:
    """For an iteration of each pass that begins at `start`: that of one step, of two, and so on."""
    unloaded = {key for step in steps[:start] for key in step.keys}
    ready_at: dict[int, int] = {}
    alive: set[int] = set()
    instructions, longest_chain, most_alive, cycles = 0, 0, 0, []
    for place, step in enumerate(steps[start : start + _MOST_STEPS], start):
        instructions += weight(step.nodes[0]) + len(step.inputs.keys() & unloaded)
        unloaded.difference_update(step.inputs)
        chain = latency(step.nodes[0]) + max(ready_at.get(key, 0) for key in step.inputs)
        ready_at |= dict.fromkeys(step.keys, chain)
        longest_chain = max(longest_chain, chain)
        alive = {key for key in alive | step.keys if last_use.get(key, 0) > place}
        most_alive = max(most_alive, len(alive))
        stores = len(alive) + max(0, most_alive + 2 - machine.REGISTERS)
        length = instructions + 2 * stores + _LOOP_INSTRUCTIONS
        waiting = longest_chain * length / (length + _WINDOW)
        cycles.append(math.hypot(length / _INSTRUCTIONS_PER_CYCLE, waiting))
    return cycles


def _cut(steps: list[Step]) -> list[list[Step]]:
    steps = _thriftily_ordered(steps)
    if sum(weight(step.nodes[0]) for step in steps) <= _SHORT_EQUATION:
        return [steps]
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
    loads = {id(node): step for step in steps for node in step.nodes if isinstance(node, Load)}
    parts = _cut([step for step in steps if step.keys.isdisjoint(loads)])
    made_in = {key: number for number, part in enumerate(parts) for step in part for key in step.keys}
    # A field is written only after the last pass that reads it. Copies read when they write, so come last.
    last_read = {}
    for number, part in enumerate(parts):
        for node in [x for step in part for x in (*step.nodes, *step.inputs.values())]:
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
