"""A parameter that is not a plain float: where its values come from, and whether they are allowed."""

import math
from typing import Any

import numpy as np

from petapy.core.distributions import Distribution
from petapy.core.forms import Course, Form, ValuesFile, parse_form, text_of
from petapy.core.quantities import Quantity
from petapy.core.schema import NumberList, Param, Real
from petapy.errors import Location, reason_of
from petapy.modelfile.document import INFINITY, Document, Entry
from petapy.modelfile.form_text import ArrayText, may_be_form, real_array

# Checking a model draws the values of a layer up to this size. Larger ones wait until it is known to fit in memory.
_MOST_DRAWN_EARLY = 1 << 22


class VaryingParameter(Quantity):
    """`target` is the object that declares it. `form` is a float if a program has set it to one."""

    example = 1.0

    def __init__(self, target: Any, declaration: Real, form: Form | float) -> None:
        self.target, self.declaration, self.name = target, declaration, declaration.name
        self.form, self.pool, self.sources = form, target.context.quantities, (self,)
        self.in_time, self.by_neuron = dimensions(form)
        # If it is by neuron, those of the whole layer, once they are loaded.
        self.values: np.ndarray | None = None

    def __repr__(self) -> str:
        return repr(self.form) if isinstance(self.form, int | float) else str(text_of(self.form))

    @property
    def location(self) -> Location:
        return self.target.location(self.name)

    @property
    def layer(self) -> Any:
        return self.pool.context.components[self.target.group.name].layer_of_values

    @property
    def is_known(self) -> bool:
        return not self.by_neuron or self.values is not None

    @property
    def turning_times(self) -> np.ndarray:
        if not isinstance(self.form, Course):
            return np.zeros(0)
        return np.maximum(np.append(self.form.columns[0], self.form.columns[0] - self.pool.context.dt), 0)

    def at(self, times: Any) -> Any:
        if isinstance(self.form, Course):
            return self.form.at(times, self.pool.context.dt)
        return self.values if self.by_neuron else np.float64(self.form)  # type: ignore[arg-type]

    def load(self, *, early: bool = False) -> None:
        """Draw or read its values, and check them. `early` leaves out files and very large layers."""
        if self.is_known:
            return
        size = self.layer.size
        if early and (isinstance(self.form, ValuesFile) or math.prod(size) > _MOST_DRAWN_EARLY):
            return
        try:
            self.values = self._checked(self._given_values(size), size)
        except ValueError as error:
            raise self.target.mistake(f"{self.name} {error}", self.name) from None

    def _given_values(self, size: tuple[int, ...]) -> np.ndarray:
        form, context = self.form, self.pool.context
        if isinstance(form, Distribution):
            key = context.seeds.key(f"{self.target.group.name}/{self.name}")
            return form.draw(key, np.arange(math.prod(size))).reshape(size)
        if isinstance(form, ArrayText):
            return form.values
        assert isinstance(form, ValuesFile)
        return read_values(context.document.find(form.path))

    def _checked(self, values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        origin = f" in {self.form.path}" if isinstance(self.form, ValuesFile) else ""
        try:
            whole = np.broadcast_to(np.clip(values, -INFINITY, INFINITY), (1, *size))
        except ValueError:
            message = (
                f"has the shape {values.shape}{origin}, which does not broadcast to (y, x, feature) = {size}"
            )
            raise ValueError(message) from None
        try:
            for extreme in (values.min(), values.max()):
                self.declaration.checked(float(extreme))
        except ValueError as error:
            is_drawn = isinstance(self.form, Distribution)
            advice = ", which was drawn. Bound the distribution with min or max" if is_drawn else origin
            raise ValueError(f"{error}{advice}") from None
        return whole


def dimensions(form: Form | float) -> tuple[bool, bool]:
    """Whether it varies in time, and by neuron."""
    return isinstance(form, Course), not isinstance(form, Course | float | int)


def read_values(path: Any) -> np.ndarray:
    """Raises ValueError with the rest of a sentence that begins with a parameter's name."""
    try:
        return real_array(np.lib.format.open_memmap(path, mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise ValueError(
            f"needs a .npy file of numbers, but {path} cannot be read as one: {reason_of(error)}"
        ) from None


def with_file_read(parameter: Param[Any], entry: Entry, document: Document) -> Entry:
    """For a list that is given as {file: NAME}. Raises ValueError as `read_values` does."""
    is_form = isinstance(parameter, NumberList) and may_be_form(entry.value)
    if is_form and isinstance(form := parse_form(entry.value), ValuesFile):  # type: ignore[arg-type]
        return Entry(ArrayText.of(read_values(document.find(form.path))), entry.location)
    return entry
