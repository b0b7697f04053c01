"""Arranges the launches of a step so that few follow one another. No thread's arithmetic changes, so no bit does.

A wave is launches that do not depend on each other. Its small ones are folded into one kernel, in which each
has its own blocks. Those that remain run side by side.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from petapy.backends.cuda.code import BLOCK, MULTIPROCESSORS, Launch, kernel_lines
from petapy.backends.sizes import ceil_divide
from petapy.ir.fields import Field, View

# A kernel has the registers of its greediest part. That slows only a launch with more threads than this.
MOST_GUEST_THREADS = MULTIPROCESSORS * BLOCK
# A kernel's arguments must fit into 4 KiB, and the shared memory of its parts adds up.
MOST_ARGUMENTS, MOST_PARTS = 500, 16


def arranged(launches: Sequence[Launch], switched_off: Collection[str] = ()) -> list[list[Launch]]:
    waves = _waves(launches)
    if "folding" not in switched_off:
        waves = [[_folded(parts) for parts in _groups(wave)] for wave in waves]
    return [[launch] for wave in waves for launch in wave] if "branches" in switched_off else waves


class _Uses:
    """The last wave that reads, or that writes, each view."""

    def __init__(self) -> None:
        self._waves: dict[Field, dict[View, int]] = defaultdict(dict)

    def add(self, views: Iterable[View], wave: int) -> None:
        for view in views:
            self._waves[view.field][view] = max(wave, self._waves[view.field].get(view, 0))

    def meeting(self, views: Iterable[View]) -> Iterator[int]:
        for view in views:
            yield from (wave for other, wave in self._waves[view.field].items() if view.may_overlap(other))


def _waves(launches: Sequence[Launch]) -> list[list[Launch]]:
    """Each launch goes into the first wave after all that it must follow."""
    waves: dict[int, list[Launch]] = defaultdict(list)
    read, written = _Uses(), _Uses()
    wave = 0
    for launch in launches:
        if not launch.is_twin:
            earlier = [*written.meeting([*launch.reads, *launch.writes]), *read.meeting(launch.writes)]
            wave = max(earlier, default=-1) + 1
        waves[wave].append(launch)
        read.add(launch.reads, wave)
        written.add(launch.writes, wave)
    return list(waves.values())


def _is_guest(launch: Launch) -> bool:
    return not launch.is_heavy and launch.blocks * launch.threads <= MOST_GUEST_THREADS


def _has_room(group: list[Launch], guest: Launch) -> bool:
    threads = group[0].threads
    return (
        (guest.threads == threads or (guest.takes_any_block and threads < guest.threads))
        and len(group) < MOST_PARTS
        and sum(len(launch.arguments) for launch in [*group, guest]) <= MOST_ARGUMENTS
    )


def _groups(wave: list[Launch]) -> list[list[Launch]]:
    """The first of a group sets the size of its blocks."""
    groups = [[launch] for launch in wave if not _is_guest(launch)]
    for guest in sorted(filter(_is_guest, wave), key=lambda launch: launch.takes_any_block):
        if hosts := [group for group in groups if _has_room(group, guest)]:
            min(hosts, key=lambda group: (group[0].is_heavy, -group[0].threads)).append(guest)
        else:
            groups.append([guest])
    return groups


def _folded(group: list[Launch]) -> Launch:
    """Each part keeps its source, in a namespace where `blockIdx` counts from the part's first block."""
    if len(group) == 1:
        return group[0]
    threads = group[0].threads
    # The host comes last, so that its many blocks do not keep the others waiting.
    parts = [*group[1:], group[0]]
    definitions: list[str] = []
    statements: list[str] = []
    parameters: list[tuple[str, str]] = []
    sizes: list[int] = []
    blocks = 0
    for number, part in enumerate(parts):
        first_size, first_block = len(sizes), blocks
        blocks += ceil_divide(part.blocks * part.threads, threads)
        sizes += [*part.sizes, first_block, blocks]
        own_block = f"uint3{{unsigned(blockIdx.x - SIZE({len(part.sizes)})), 0, 0}}"
        definitions += [
            f"namespace part{number} {{",
            f"constexpr int FIRST_SIZE = {first_size};",
            f"__device__ __forceinline__ uint3 own_block() {{ return {own_block}; }}",
            "#define blockIdx own_block()",
            *part.definitions,
            *kernel_lines(f"__device__ __forceinline__ void {part.name}", part.parameters, part.statements),
            "#undef blockIdx",
            # Some types, such as Half, exist only within the part.
            *(f"typedef {kind} TypeOf_{name};" for kind, name in part.parameters),
            "}",
        ]
        own = [(f"part{number}::TypeOf_{name}", f"part{number}_{name}") for _, name in part.parameters]
        parameters += own
        given = ", ".join([*(name for _, name in own), "clock", "steps_ahead"])
        statements.append(
            f"if (blockIdx.x < SIZE({len(sizes) - 1})) return part{number}::{part.name}({given});"
        )
    return replace(
        group[0],
        name="folded",
        definitions=tuple(definitions),
        parameters=tuple(parameters),
        statements=tuple(statements),
        sizes=tuple(sizes),
        arguments=tuple(argument for part in parts for argument in part.arguments),
        blocks=blocks,
        reads=tuple(view for part in parts for view in part.reads),
        writes=tuple(view for part in parts for view in part.writes),
        parts=tuple(parts),
    )
