"""Goes through each target's window with a chunk of features in registers."""

from typing import Any

from llvmlite import ir

from petapy.backends.cpu.delivery.geometry import FLOATS_PER_LINE
from petapy.backends.cpu.kernels.pooling import PoolingWalk, chunks_of
from petapy.backends.cpu.loops.calling import compiled, receive
from petapy.backends.cpu.loops.vectors import FLOAT, Code, LoopValue, LoopVariable, at, routine
from petapy.backends.cpu.machine import LANES
from petapy.backends.cpu.stages import Plane, Pointer
from petapy.ir.pooling import NO_WINNER

PREFETCH_FLOATS = 1024


class _Sum:
    """A rule: what one vector of a target's features makes of the sources that it visits."""

    start = 0.0
    # A quick rule keeps the processor's own prefetcher busy, and further hints only slow that down.
    is_quick = True

    def __init__(self, code: Code, lanes: int) -> None:
        self.code, self.lanes = code, lanes
        self.total = LoopVariable(self.constant(self.start))

    def constant(self, value: float) -> LoopValue:
        return LoopValue(self.code, self.code.llvm(value, ir.VectorType(FLOAT, self.lanes)))

    def holds(self, left: LoopValue, relation: str, right: LoopValue) -> LoopValue:
        return LoopValue(self.code, self.code.builder.fcmp_ordered(relation, left.llvm, right.llvm))

    def or_is_nan(self, condition: LoopValue, values: LoopValue) -> LoopValue:
        return condition | self.holds(values, "uno", values)

    def visit(self, values: LoopValue, cell: LoopValue, source_winners: LoopValue) -> None:
        self.total.value += values

    @staticmethod
    def divisor(code: Code, given: LoopValue, sources: LoopValue) -> LoopValue:
        return given

    def finish(self, target_winners: LoopValue, divisor: LoopValue, has_sources: LoopValue) -> LoopValue:
        return self.total.value


class _Mean(_Sum):
    def finish(self, target_winners: LoopValue, divisor: LoopValue, has_sources: LoopValue) -> LoopValue:
        return LoopValue(self.code, self.code.builder.fdiv(self.total.value.llvm, divisor.llvm))


class _MeanOfSources(_Mean):
    @staticmethod
    def divisor(code: Code, given: LoopValue, sources: LoopValue) -> LoopValue:
        count = code.call("llvm.smax.i64", sources.llvm.type, sources.llvm, code.llvm(1))
        return LoopValue(code, code.builder.sitofp(count.llvm, FLOAT))


class _Maximum(_Sum):
    start, is_quick = float("-inf"), False

    def visit(self, values: LoopValue, cell: LoopValue, source_winners: LoopValue) -> None:
        best = self.total.value
        larger = self.code.where(self.holds(best, ">", values), best, values)
        self.total.value = self.code.where(self.holds(best, "uno", best), best, larger)

    def finish(self, target_winners: LoopValue, divisor: LoopValue, has_sources: LoopValue) -> LoopValue:
        return self.code.where(has_sources, self.total.value, self.constant(0))


class _Winner(_Maximum):
    def __init__(self, code: Code, lanes: int) -> None:
        super().__init__(code, lanes)
        self.winner = LoopVariable(self.constant(NO_WINNER))

    def wins(self, values: LoopValue) -> LoopValue:
        return self.or_is_nan(self.holds(values, ">=", self.total.value), values)

    def visit(self, values: LoopValue, cell: LoopValue, source_winners: LoopValue) -> None:
        wins = self.wins(values)
        self.total.value = self.code.where(wins, values, self.total.value)
        self.winner.value = self.code.where(wins, cell, self.winner.value)

    def finish(self, target_winners: LoopValue, divisor: LoopValue, has_sources: LoopValue) -> LoopValue:
        self.code.store(target_winners, self.winner.value)
        return super().finish(target_winners, divisor, self.holds(self.winner.value, ">=", self.constant(0)))


class _NonzeroWinner(_Winner):
    def wins(self, values: LoopValue) -> LoopValue:
        return super().wins(values) & self.holds(values, "une", self.constant(0))


class _RoutedSum(_Sum):
    is_quick = False

    def visit(self, values: LoopValue, cell: LoopValue, source_winners: LoopValue) -> None:
        is_sent = self.holds(self.code.load(source_winners, self.lanes), "==", cell)
        self.take(self.code.where(is_sent, values, self.constant(0)))

    def take(self, sent: LoopValue) -> None:
        self.total.value += sent


class _StrongestRouted(_RoutedSum):
    def take(self, sent: LoopValue) -> None:
        is_stronger = self.holds(self.code.magnitude(sent), ">", self.code.magnitude(self.total.value))
        self.total.value = self.code.where(self.or_is_nan(is_stronger, sent), sent, self.total.value)


_RULES = {
    "sum": _Sum,
    "mean": _Mean,
    "mean of sources": _MeanOfSources,
    "maximum": _Maximum,
    "winner": _Winner,
    "nonzero winner": _NonzeroWinner,
    "routed sum": _RoutedSum,
    "strongest routed": _StrongestRouted,
}


def _neuron(plane: Any, y: LoopValue, x: LoopValue, feature: LoopValue) -> LoopValue:
    return plane.data + (y * plane.y_stride + x * plane.x_stride + feature)


def _row_routine(rule_type: type[_Sum], chunks: tuple[int, ...]) -> Any:
    @routine
    def pool_row(
        code: Code,
        source: Any,
        winners: Any,
        divisor: LoopValue,
        rows: Any,
        columns: Any,
        chunk: LoopValue,
        y: LoopValue,
        left: LoopValue,
        right: LoopValue,
        out: LoopValue,
        spreads: LoopValue,
    ) -> None:
        top, height, row_cell = rows.firsts[y], rows.counts[y], rows.target_cells[y]
        for size in code.cases(chunk, chunks):
            lanes, last_chunk = min(size, LANES), source.nf - size
            for x in code.range(left, right):
                first, width = columns.firsts[x], columns.counts[x]
                own_cell, has_sources = row_cell + columns.target_cells[x], (height * width).compare(">", 0)
                divisors = code.splat(rule_type.divisor(code, divisor, height * width), lanes)
                for wanted in code.range(0, source.nf, size):
                    # The last chunk overlaps the one before, so that no lane needs a mask.
                    start = code.call("llvm.smin.i64", wanted.llvm.type, wanted.llvm, last_chunk.llvm)
                    rules = [(start + offset, rule_type(code, lanes)) for offset in range(0, size, lanes)]
                    for down in code.range(0, height):
                        source_y = top + down * rows.step
                        for across in code.range(0, width):
                            source_x = first + across * columns.step
                            number = own_cell + rows.source_cells[source_y] + columns.source_cells[source_x]
                            cell = code.splat(LoopValue(code, code.builder.sitofp(number.llvm, FLOAT)), lanes)
                            values, theirs = (
                                _neuron(view, source_y, source_x, start) for view in (source, winners)
                            )
                            for line in () if rule_type.is_quick else range(0, size, FLOATS_PER_LINE):
                                code.prefetch(values + line + PREFETCH_FLOATS)
                            for index, (_, rule) in enumerate(rules):
                                rule.visit(
                                    code.load(values + index * lanes, lanes), cell, theirs + index * lanes
                                )
                    results = out + (x - left) * source.nf
                    with code.when(spreads.compare("!=", 0)):
                        for line in range(0, size, FLOATS_PER_LINE):
                            code.prefetch(results + start + line + PREFETCH_FLOATS)
                    for feature, rule in rules:
                        own = _neuron(winners, y, x, feature)
                        code.store(results + feature, rule.finish(own, divisors, has_sources))

    return pool_row


def pool(rule: str) -> Any:
    pool_row = _row_routine(_RULES[rule], chunks_of(rule))

    @compiled
    def pool_rows(
        task: int,
        source: Plane,
        winners: Plane,
        target: Plane,
        is_direct: bool,
        divisor: float,
        rows: PoolingWalk,
        columns: PoolingWalk,
        size: tuple[int, int],
        chunk: int,
        task_rows: int,
        tile_columns: int,
        tile: Pointer,
        receiver: Pointer,
    ) -> None:
        ny, nx = size
        for y in range(task * task_rows, min(ny, (task + 1) * task_rows)):
            out = at(target.data, y * target.y_stride) if is_direct else tile
            for left in range(0, nx, tile_columns):
                right = min(nx, left + tile_columns)
                pool_row(source, winners, divisor, rows, columns, chunk, y, left, right, out, nx > source.nx)
                if not is_direct:
                    receive(receiver, tile, y, left, 0, 1, right - left, source.nf, 0, source.nf)

    return pool_rows
