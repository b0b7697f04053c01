"""What keeps the code easy to find one's way in. `make lint` checks the direction of imports."""

import ast
import graphlib
from collections import Counter

from tests.support.source import FILES, imports, nodes


def test_no_files_import_each_other_in_a_circle():
    graph = {module: imports(module) - {module} for module in FILES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == graph.keys()


def test_a_class_name_stands_once():
    names = Counter(node.name for module in FILES for node in nodes(module) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
