"""Goes through each target's window with a chunk of features in registers."""

from typing import Any

from llvmlite import ir

from petapy.backends.cpu.kernels.pooling import CHUNKS, Walk
from petapy.backends.cpu.loops.calling import compiled, receive
from petapy.backends.cpu.loops.vectors import FLOAT, Code, Value, Variable, routine
from petapy.backends.cpu.stages import Plane, Pointer
from petapy.program.pooling import NO_WINNER


class _Sum:
    """A rule: what a chunk of one target's features makes of the sources that it visits."""

    def __init__(self, code: Code, lanes: int) -> None:
        self.code, self.lanes = code, lanes
        self.total = Variable(self.constant(0))

    def constant(self, value: float) -> Value:
        return Value(self.code, self.code.llvm(value, ir.VectorType(FLOAT, self.lanes)))

    def holds(self, left: Value, relation: str, right: Value) -> Value:
        return Value(self.code, self.code.builder.fcmp_ordered(relation, left.llvm, right.llvm))

    def or_is_nan(self, condition: Value, values: Value) -> Value:
        return Value(self.code, self.code.builder.or_(condition.llvm, self.holds(values, "uno", values).llvm))

    def where(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        return Value(self.code, self.code.builder.select(condition.llvm, chosen.llvm, otherwise.llvm))

    def visit(self, values: Value, cell: Value, source_winners: Value) -> None:
        self.total.value += values

    def finish(self, target_winners: Value, has_winners: Value) -> Value:
        return self.total.value


class _Maximum(_Sum):
    def __init__(self, code: Code, lanes: int) -> None:
        super().__init__(code, lanes)
        self.total.value = self.constant(float("-inf"))
        self.winner = Variable(self.constant(NO_WINNER))

    def wins(self, values: Value) -> Value:
        return self.or_is_nan(self.holds(values, ">=", self.total.value), values)

    def visit(self, values: Value, cell: Value, source_winners: Value) -> None:
        wins = self.wins(values)
        self.total.value = self.where(wins, values, self.total.value)
        self.winner.value = self.where(wins, cell, self.winner.value)

    def finish(self, target_winners: Value, has_winners: Value) -> Value:
        with self.code.when(has_winners.compare("!=", 0)):
            self.code.store(target_winners, self.winner.value)
        zero = self.constant(0)
        return self.where(self.holds(self.winner.value, ">=", zero), self.total.value, zero)


class _NonzeroMaximum(_Maximum):
    def wins(self, values: Value) -> Value:
        return super().wins(values) & self.holds(values, "une", self.constant(0))


class _RoutedSum(_Sum):
    def visit(self, values: Value, cell: Value, source_winners: Value) -> None:
        is_sent = self.holds(self.code.load(source_winners, self.lanes), "==", cell)
        self.take(self.where(is_sent, values, self.constant(0)))

    def take(self, sent: Value) -> None:
        self.total.value += sent


class _StrongestRouted(_RoutedSum):
    def magnitude(self, values: Value) -> Value:
        return self.code.call(f"llvm.fabs.v{self.lanes}f32", values.llvm.type, values.llvm)

    def take(self, sent: Value) -> None:
        is_stronger = self.holds(self.magnitude(sent), ">", self.magnitude(self.total.value))
        self.total.value = self.where(self.or_is_nan(is_stronger, sent), sent, self.total.value)


_RULES = {
    "sum": _Sum,
    "maximum": _Maximum,
    "nonzero maximum": _NonzeroMaximum,
    "routed sum": _RoutedSum,
    "strongest routed": _StrongestRouted,
}


def _neuron(plane: Any, y: Value, x: Value, feature: Value) -> Value:
    return plane.data + (y * plane.y_stride + x * plane.x_stride + feature)


def _tile_routine(rule_type: type[_Sum]) -> Any:
    @routine
    def pool_tile(
        code: Code,
        source: Any,
        winners: Any,
        has_winners: Value,
        rows: Any,
        columns: Any,
        chunk: Value,
        y: Value,
        left: Value,
        right: Value,
        tile: Value,
    ) -> None:
        top, height, row_cell = rows.firsts[y], rows.counts[y], rows.target_cells[y]
        for lanes in code.cases(chunk, CHUNKS):
            for x in code.range(left, right):
                first, width, own_cell = (
                    columns.firsts[x],
                    columns.counts[x],
                    row_cell + columns.target_cells[x],
                )
                for wanted in code.range(0, source.nf, lanes):
                    # The last chunk overlaps the one before, so that no lane needs a mask.
                    feature = code.call(
                        "llvm.smin.i64", wanted.llvm.type, wanted.llvm, (source.nf - lanes).llvm
                    )
                    rule = rule_type(code, lanes)
                    for down in code.range(0, height):
                        source_y = top + down * rows.step
                        for across in code.range(0, width):
                            source_x = first + across * columns.step
                            cell = own_cell + rows.source_cells[source_y] + columns.source_cells[source_x]
                            rule.visit(
                                code.load(_neuron(source, source_y, source_x, feature), lanes),
                                code.splat(Value(code, code.builder.sitofp(cell.llvm, FLOAT)), lanes),
                                _neuron(winners, source_y, source_x, feature),
                            )
                    result = rule.finish(_neuron(winners, y, x, feature), has_winners)
                    code.store(tile + ((x - left) * source.nf + feature), result)

    return pool_tile


def pool(rule: str) -> Any:
    pool_tile = _tile_routine(_RULES[rule])

    @compiled
    def pool_rows(
        task: int,
        source: Plane,
        winners: Plane,
        has_winners: bool,
        rows: Walk,
        columns: Walk,
        size: tuple[int, int],
        chunk: int,
        task_rows: int,
        tile_columns: int,
        tile: Pointer,
        receiver: Pointer,
    ) -> None:
        ny, nx = size
        for y in range(task * task_rows, min(ny, (task + 1) * task_rows)):
            for left in range(0, nx, tile_columns):
                right = min(nx, left + tile_columns)
                pool_tile(source, winners, has_winners, rows, columns, chunk, y, left, right, tile)
                receive(receiver, tile, y, left, 0, 1, right - left, source.nf, 0, source.nf)

    return pool_rows
