"""The files of petapy, and what each imports."""

import ast
from functools import cache
from pathlib import Path

import petapy

PACKAGE = Path(petapy.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


@cache
def nodes(module):
    return list(ast.walk(ast.parse(FILES[module].read_bytes())))


def imports(module):
    """Of petapy's modules, also inside functions and for type checkers."""
    named = set()
    for node in nodes(module):
        if isinstance(node, ast.Import):
            named |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            named |= {name if name in FILES else node.module for name in inner}
    return named & FILES.keys()
