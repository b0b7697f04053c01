"""A plugin's parameter must not take a name that its base uses for something else."""

import sys
from typing import Any

from petapy.core.schema import Variant, declared

# What every component has from its first moment.
_ALWAYS_SET = ("name", "index", "context", "group", "findings")


def is_petapys_own(cls: type) -> bool:
    return _is_petapys(cls.__module__)


def _is_petapys(module_name: str) -> bool:
    return module_name.partition(".")[0] == "petapy"


def _refusal(cls: type, name: str) -> str:
    base = next(filter(is_petapys_own, cls.__mro__))
    return f"a parameter cannot be called {name}: every {base.__name__} uses that name already. Rename it"


def refuse_reserved_names(cls: Any) -> None:
    """Raise for a name of the class. One that petapy gives to an instance raises when that happens."""
    bases = list(filter(is_petapys_own, cls.__mro__))
    inherited = {name for base in bases for name in declared(base)}
    # A variant may take the place of a part.
    own = {name for name, x in declared(cls).items() if not isinstance(x, Variant)} - inherited
    for name in sorted(own):
        if name in _ALWAYS_SET or any(name in vars(base) for base in bases):
            raise TypeError(_refusal(cls, name))

    def guarded(self: Any, name: str, value: Any) -> None:
        if name in own and _is_petapys(sys._getframe(1).f_globals["__name__"]):
            raise self.mistake(_refusal(cls, name), name)
        object.__setattr__(self, name, value)

    if own and "__setattr__" not in vars(cls):
        cls.__setattr__ = guarded
