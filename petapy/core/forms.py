"""What a real parameter can be besides a number: a course in time, or a value for each neuron."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from petapy.core.distributions import Distribution, is_number
from petapy.errors import Findings, ModelError
from petapy.modelfile.form_text import DISTRIBUTIONS, FORMS, TIME_FORMS, ArrayText, FormText, form_text
from petapy.modelfile.text import BadValueError, quoted

# The clock adds up dt, so it may reach a time this fraction of a step short.
_CLOCK_ERROR = 0.01


@dataclass(frozen=True)
class Course:
    """Values at some times. A ramp joins them by lines, and steps hold each. Outside, the nearest applies."""

    kind: str
    points: tuple[tuple[float, float], ...]

    @property
    def pairs(self) -> dict[str, Any]:
        return {self.kind: dict(self.points)}

    @cached_property
    def columns(self) -> np.ndarray:
        """The times, and the values."""
        return np.array(self.points, float).T.copy()

    def at(self, times: Any, dt: float) -> Any:
        own_times, values = self.columns
        if self.kind == "ramp":
            return np.interp(times, own_times, values)
        return values[np.maximum(np.searchsorted(own_times, times + _CLOCK_ERROR * dt, "right") - 1, 0)]


@dataclass(frozen=True)
class ValuesFile:
    path: str

    @property
    def pairs(self) -> dict[str, Any]:
        return {"file": self.path}


Form = Course | Distribution | ValuesFile | ArrayText


def text_of(form: Form) -> FormText:
    return form if isinstance(form, ArrayText) else form_text(form.pairs)


def parse_form(text: str) -> Form:
    """Raises ValueError with the rest of a sentence that begins with the parameter's name."""
    if isinstance(text, ArrayText):
        return text
    pairs = _pairs(text)
    kind, *others = [key for key in pairs if key in FORMS]
    if others:
        raise ValueError(f"can have only one form, but has {kind} and {others[0]}")
    if kind in DISTRIBUTIONS:
        return Distribution.parse(pairs)
    for other in pairs.keys() - {kind}:
        raise ValueError(f"can have nothing beside {kind}, but has {other}")
    if kind in TIME_FORMS:
        return _course(kind, pairs[kind])
    if not (isinstance(pairs[kind], str) and pairs[kind]):
        raise ValueError("needs file: the path of a .npy file")
    return ValuesFile(pairs[kind])


def _pairs(text: str) -> Mapping[Any, Any]:
    # PyYAML is imported only for the models that need it.
    from petapy.modelfile.yaml_nodes import parse_yaml
    from petapy.modelfile.yaml_values import Vars

    findings = Findings()
    try:
        node = parse_yaml(text, "", findings)
        findings.raise_errors()
        return Vars({}).form_pairs(node)
    except ModelError as error:
        raise ValueError(f"is {quoted(text)}: {error.problems[0].message}") from None
    except BadValueError as error:
        raise ValueError(f"is {quoted(text)}: {error}") from None


def _course(kind: str, points: Any) -> Course:
    if not (isinstance(points, dict) and points and all(map(is_number, [*points, *points.values()]))):
        example = f"{{{kind}: {{0: 0.1, 100: 0.5}}}}"
        raise ValueError(
            f"needs pairs of a time and a number, with a space after each colon, as in {example}"
        )
    return Course(kind, tuple(sorted(points.items())))
