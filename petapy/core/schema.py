"""A parameter is declared once, as a class attribute with its default, limits and one line of help.

Checking, the parameter record, the reference pages and the JSON Schema all come from these declarations.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from petapy.core.forms import Course, Form, parse_form, text_of
from petapy.core.variation import FREELY, SHAPES_MODEL, Variation
from petapy.errors import suggestion
from petapy.modelfile.document import INFINITY, Entry, Value
from petapy.modelfile.form_text import ArrayText, FormText, as_listed, may_be_form

T = TypeVar("T")
INT32_MAX = 2**31 - 1


class Unavailable(Exception):
    """Something is needed that has a mistake in it. That mistake has been reported already."""


class WrongType(ValueError):
    """PetaVision treats such a value as absent, so this is only a warning in its files."""


@dataclass(frozen=True)
class Derived:
    """A default that follows from other settings. `text` is what the reference says."""

    text: str
    compute: Callable[[Any], Any]


@dataclass(frozen=True)
class TwoDefaults:
    """For a parameter whose default in PetaVision gives a wrong result. Only .params and .lua models keep that."""

    petapy: Any
    petavision: Any


@dataclass(frozen=True)
class When:
    """The condition under which a parameter is read. `text` is what messages and the reference say."""

    text: str
    holds: Callable[[Any], Any]


def on(name: str) -> When:
    return When(f"{name} is set", lambda owner: getattr(owner, name))


def off(name: str) -> When:
    return When(f"{name} is not set", lambda owner: not getattr(owner, name))


def equals(name: str, *values: str) -> When:
    return When(f"{name} is {' or '.join(values)}", lambda owner: getattr(owner, name) in values)


REQUIRED = Derived("required", lambda owner: None)


class Param(Generic[T]):
    """Reading a group stores the value on the instance, under the same name."""

    type_name = ""

    def __init__(
        self, default: Any, help: str, *, when: When | None = None, varies: Variation | None = None
    ) -> None:
        self.default, self.help, self.when, self._varies = default, help, when, varies

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self._owners_variation: Variation = getattr(owner, "usual_variation", FREELY)

    @property
    def variation(self) -> Variation:
        """Unless it is declared, only a Real varies, as is usual for its class."""
        usual = self._owners_variation
        return self._varies or (usual if usual.is_initial or isinstance(self, Real) else SHAPES_MODEL)

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        raise Unavailable(self.name)

    def default_for(self, owner: Any, strict: bool) -> Any:
        """`strict` is true for YAML and Python models."""
        if isinstance(self.default, TwoDefaults):
            return self.default.petapy if strict else self.default.petavision
        return self.default.compute(owner) if isinstance(self.default, Derived) else self.default

    def convert(self, entry: Entry) -> T:
        """Raises ValueError with the rest of a sentence that begins with the parameter's name."""
        raise NotImplementedError

    def recorded(self, value: T) -> Value:
        """The value as a model file would give it."""
        return value  # type: ignore[return-value]


def _describe(value: Value) -> str:
    if isinstance(value, FormText):
        return "an array" if isinstance(value, ArrayText) else value
    return "NULL" if value is None else repr(list(value) if isinstance(value, tuple) else value)


class Flag(Param[bool]):
    type_name = "flag"

    def convert(self, entry: Entry) -> bool:
        if not isinstance(entry.value, int | float):
            raise WrongType(f"must be true or false, not {_describe(entry.value)}")
        return bool(entry.value)


class _Number(Param[T]):
    def __init__(
        self,
        default: Any,
        help: str,
        *,
        when: When | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        above: float | None = None,
        below: float | None = None,
        varies: Variation | None = None,
    ) -> None:
        super().__init__(default, help, when=when, varies=varies)
        given = {"at least": at_least, "above": above, "at most": at_most, "below": below}
        self.limits = {word: limit for word, limit in given.items() if limit is not None}

    @property
    def range_text(self) -> str:
        return " and ".join(f"{word} {limit:.10g}" for word, limit in self.limits.items())

    def checked(self, value: Value) -> float:
        if not isinstance(value, int | float):
            raise WrongType(f"must be a number, not {_describe(value)}")
        value = float(max(-INFINITY, min(INFINITY, value))) if value == value else math.nan
        tests = {
            "at least": value.__ge__,
            "above": value.__gt__,
            "at most": value.__le__,
            "below": value.__lt__,
        }
        if math.isnan(value) or not all(tests[word](limit) for word, limit in self.limits.items()):
            raise ValueError(f"must be {self.range_text or 'a number'}, not {value:.10g}")
        return value

    def all_checked(self, values: tuple[float, ...]) -> tuple[float, ...]:
        numbers = np.array(values, float).clip(-INFINITY, INFINITY)
        for extreme in (numbers.min(), numbers.max()) if values else ():
            self.checked(float(extreme))
        return tuple(numbers.tolist())

    def number(self, entry: Entry) -> float:
        # In .params files true is 1. In YAML, `writeStep: false` must not quietly mean every step.
        if isinstance(entry.value, bool) and entry.spelling is not None:
            raise WrongType(f"must be a number, not {entry.spelling}")
        return self.checked(entry.value)


class Real(_Number[float]):
    """Reads as a float, or as a `Quantity` if the model gives a form or a program has set it."""

    type_name = "number"

    def convert(self, entry: Entry) -> Any:
        """A float or a `Form`."""
        if not (isinstance(entry.value, str) and may_be_form(entry.value)):
            return self.number(entry)
        form, variation = parse_form(entry.value), self.variation
        self.require_allowed(form, variation)
        if isinstance(form, Course):
            for _, value in form.points:
                self.checked(value)
        return form

    @staticmethod
    def require_allowed(form: Form, variation: Variation) -> None:
        if not (variation.in_time if isinstance(form, Course) else variation.by_neuron):
            how = "vary in time" if isinstance(form, Course) else "have a value for each neuron"
            raise ValueError(f"cannot {how}, because {variation.reason}")

    def recorded(self, value: Any) -> Value:
        return text_of(value) if isinstance(value, Form) else value


class Integer(_Number[int]):
    type_name = "integer"

    def convert(self, entry: Entry) -> int:
        value = self.number(entry)
        if abs(value) == INFINITY:
            return int(math.copysign(INT32_MAX, value))
        if value != int(value):
            raise ValueError(f"must be a whole number, not {value:.10g}")
        return int(value)


class NumberList(_Number[tuple[float, ...]]):
    """A list. A single number serves as a list of one. `with_file_read` turns a file into one."""

    type_name = "list of numbers"

    def convert(self, entry: Entry) -> tuple[float, ...]:
        value = as_listed(entry.value)
        return self.all_checked(value) if isinstance(value, tuple) else (self.checked(value),)


class PerSynapse(_Number[Any]):
    """A float, a tuple, or a form that does not vary in time. If the default is a tuple, so is a number."""

    type_name = "number, list, array or distribution"

    def convert(self, entry: Entry) -> Any:
        if isinstance(entry.value, str) and may_be_form(entry.value):
            if isinstance(form := parse_form(entry.value), Course):
                raise ValueError("cannot vary in time, because the synapses are made from it once")
            return form
        if isinstance(entry.value, tuple):
            return self.all_checked(entry.value)
        return (self.number(entry),) if isinstance(self.default, tuple) else self.number(entry)

    def recorded(self, value: Any) -> Value:
        return text_of(value) if isinstance(value, Form) else value


class Text(Param[str]):
    """NULL reads as the empty string."""

    type_name = "text"

    def convert(self, entry: Entry) -> str:
        if isinstance(entry.value, FormText):
            raise WrongType(f"must be text, not {_describe(entry.value)}")
        if entry.value is None or isinstance(entry.value, str):
            text = entry.value or ""
        elif entry.spelling is None:
            raise WrongType(f"must be text in quotes, not {_describe(entry.value)}")
        else:
            text = entry.spelling
        if "\0" in text:
            raise ValueError("must not hold a null character")
        return text


class InputPath(Text):
    """A file or folder to read. Look for it with `Document.find`."""

    type_name = "path"


class Reference(Text):
    """The name of another object, which stands in the section `to`. An empty name means none."""

    type_name = "name"

    def __init__(self, default: Any, help: str, *, to: str, when: When | None = None) -> None:
        super().__init__(default, help, when=when)
        self.to = to


class Choice(Text):
    """One of a few words, in any case. `aliases` maps other spellings to them."""

    type_name = "choice"

    def __init__(
        self,
        default: Any,
        help: str,
        *,
        of: Sequence[str],
        aliases: Mapping[str, str] | None = None,
        when: When | None = None,
    ) -> None:
        super().__init__(default, help, when=when)
        self.choices, self.aliases = tuple(of), dict(aliases or {})

    def convert(self, entry: Entry) -> str:
        text = super().convert(entry)
        spellings = {**{choice: choice for choice in self.choices}, **self.aliases}
        for spelling, choice in spellings.items():
            if spelling.lower() == text.lower():
                return choice
        raise ValueError(
            f"must be one of {', '.join(self.choices)}, not {text!r}{suggestion(text, self.choices)}"
        )


class Variant(Param[T]):
    """A word that chooses a class, such as an initialiser, whose own parameters are read from the same group."""

    type_name = "choice"

    def __init__(self, default: Any, help: str, *, of: type[T], when: When | None = None) -> None:
        usual = getattr(of, "usual_variation", FREELY)
        super().__init__(default, help, when=when, varies=usual if usual.is_initial else None)
        self.family = of

    @property
    def classes(self) -> dict[str, type]:
        return self.family.variants()  # type: ignore[attr-defined]

    def convert(self, entry: Entry) -> Any:
        aliases = getattr(self.family, "aliases", None)
        return Choice(None, "", of=list(self.classes), aliases=aliases).convert(entry)


class Fixed(Param[Any]):
    """Stands in for an inherited parameter that this keyword does not read."""

    def __init__(self, value: Any) -> None:
        super().__init__(value, "")


def unread(value: Any) -> Any:
    """Declare that a keyword does not read an inherited parameter, which then has this value."""
    return Fixed(value)


class Refused(Param[None]):
    """An obsolete parameter whose presence is an error. The help says what to do."""

    def __init__(self, help: str) -> None:
        super().__init__(None, help)

    def convert(self, entry: Entry) -> None:
        raise ValueError(f"is obsolete: {self.help}")


def declared(cls: type) -> dict[str, Param[Any]]:
    """A class's parameters in reading order: inherited ones first, each in the place of its first mention."""
    found: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        found.update({name: x for name, x in vars(base).items() if isinstance(x, Param) or name in found})
    return {name: x for name, x in found.items() if isinstance(x, Param)}


def documented(cls: type) -> dict[str, Param[Any]]:
    """The parameters that a user may set."""
    return {name: x for name, x in declared(cls).items() if not isinstance(x, Fixed | Refused)}
