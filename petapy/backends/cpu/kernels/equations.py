"""Maps. Their code is generated from the expressions, not written by hand."""

from petapy.backends.cpu.codegen.maps import Generated, map_stages
from petapy.backends.registry import kernel
from petapy.ir.ops import Map


@kernel(Map, "cpu", types=("any",), layouts=("any",))
def evaluate(op: Map) -> list[Generated]:
    return map_stages(op)
