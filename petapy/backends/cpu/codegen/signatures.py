"""What the code of a map depends on. A warm start works out only this, and never writes the code."""

from typing import Any, Literal, NamedTuple

import numpy as np

from petapy.backends.cpu.codegen.arguments import Block, NumberSlot, ViewSlot
from petapy.ir.expressions import AdjustableConstant, Apply, ConstantNode, Expression, Take
from petapy.ir.fields import Field, View
from petapy.ir.ops import Map, Output

# All that generated code knows of a stride before it runs: it is 0, it is 1, or it may be anything.
Spacing = Literal["broadcast", "dense", "general"]


class Walk(NamedTuple):
    """A view whose axes are the elements and then the loops, as an argument."""

    slot: ViewSlot
    spacing: Spacing
    varies: bool


def register_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def neutral(output: Output) -> Any:
    """What a reduction starts from."""
    dtype = output.value.dtype
    if output.reduction in ("sum", "any"):
        return 0
    if dtype.kind in "fb":
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
        return high if output.reduction == "min" else low
    return np.iinfo(dtype).max if output.reduction == "min" else np.iinfo(dtype).min


def fixed_shift(node: Apply) -> ConstantNode | None:
    """Shifts are much faster by a count that is in the instruction."""
    count = node.operands[-1]
    return count if node.function.endswith("_shift") and isinstance(count, ConstantNode) else None


class BoundMap:
    """A map with its arguments in a block. Its tables are indexed by the id of a node or an output."""

    def __init__(self, op: Map, views: dict[int, View]) -> None:
        self.op, self.block = op, Block()
        self.walks: dict[int, Walk] = {}
        for key, view in views.items():
            inner = view.strides[-1]
            spacing: Spacing = "broadcast" if inner == 0 else "dense" if inner == 1 else "general"
            self.walks[key] = Walk(self.block.add(view), spacing, varies=any(view.strides[1:]))
        self.constants: dict[int, NumberSlot] = {}
        self.take_strides: dict[int, tuple[NumberSlot, ...]] = {}
        for node in op.nodes:
            if isinstance(node, AdjustableConstant):
                self.constants[id(node)] = self.block.add_adjustable(node)
            elif isinstance(node, ConstantNode):
                self.constants[id(node)] = self.block.add_number(node.value.astype(register_type(node.dtype)))
            elif isinstance(node, Take):
                self.take_strides[id(node)] = self.block.add(node.view.strides[1:]).items

    def signature(self) -> str:
        places = {id(node): place for place, node in enumerate(self.op.nodes)}
        fields: dict[Field, int] = {}

        def memory(owner: Expression | Output, view: View) -> tuple[Any, ...]:
            walk = self.walks.get(id(owner))
            stepping = walk and (len(walk.slot.shape), walk.spacing, walk.varies)
            return fields.setdefault(view.field, len(fields)), view.dtype.str, stepping

        def detail(node: Any) -> Any:
            if isinstance(node, Apply):
                shift = fixed_shift(node)
                return node.function, None if shift is None else int(shift.value)
            return bool(np.isnan(node.value)) if isinstance(node, ConstantNode) else memory(node, node.view)

        nodes = [
            (x.dtype.str, [places[id(operand)] for operand in x.operands], detail(x)) for x in self.op.nodes
        ]
        outputs = [(places[id(x.value)], x.reduction, memory(x, x.target)) for x in self.op.outputs]
        return f"{nodes} {outputs}"
