"""What each node of an equation costs a processor, roughly."""

from petapy.ir.expressions import Apply, Expression, Take

# How many simple instructions take as long, and the cycles until the result is there.
_COSTS = {
    "exp": (24, 55),
    "log": (36, 70),
    "log1p": (40, 75),
    "tanh": (30, 70),
    "divide": (6, 11),
    "sqrt": (8, 15),
    "multiply_add": (1, 4),
    "where": (1, 1),
    "rarely": (3, 0),
    "absolute": (1, 1),
    "power": (400, 100),
    **dict.fromkeys(["sin", "cos"], (40, 70)),
}


def _cost(node: Expression) -> tuple[int, int]:
    if isinstance(node, Apply):
        return _COSTS.get(node.function, (1, 3 if node.dtype.kind == "f" else 1))
    return (8, 20) if isinstance(node, Take) else (0, 0)


def weight(node: Expression) -> int:
    return _cost(node)[0]


def latency(node: Expression) -> int:
    return _cost(node)[1]
