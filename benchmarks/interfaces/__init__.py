"""The cases of breadth_interfaces.py."""

from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    large: str
    plain: str
    sides: Callable


CASES = []


def case(name, large, plain=""):
    """Marks a generator of the scale, 1 or 10. In an empty folder it yields petapy's call and the plain one.

    Where the calls return numbers, these are compared. The plain call is None if nothing plain does that job.
    """

    def register(sides):
        CASES.append(Case(name, large, plain, contextmanager(sides)))
        return sides

    return register
