"""A ramp, a distribution and the like are one line of YAML, as text. So every format can hold them."""

import hashlib
import io
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from petapy.modelfile.text import BadValueError, number_text

TIME_FORMS = ("ramp", "steps")
DISTRIBUTIONS = ("normal", "uniform", "lognormal")
# As text, longer lists would soon make a model too large to read.
_LONGEST_WRITTEN_LIST = 10_000
FORMS = (*TIME_FORMS, *DISTRIBUTIONS, "file")


class FormText(str):
    """Known to be a form. In a .params file, any text that opens with a brace may be one."""


class ArrayText(FormText):
    """An array from a program. Its text names a file, which whoever writes that text must put beside it."""

    values: np.ndarray
    file_name: str

    @classmethod
    def of(cls, array: Any) -> Self:
        values = real_array(array)
        values.flags.writeable = False
        digest = hashlib.sha256(repr(values.shape).encode())
        digest.update(values.data)
        name = f"values-{digest.hexdigest()[:16]}.npy"
        text = cls(form_text({"file": name}))
        text.values, text.file_name = values, name
        return text

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def file_bytes(self) -> bytes:
        file = io.BytesIO()
        np.save(file, self.values)
        return file.getvalue()


def real_array(array: Any) -> np.ndarray:
    """A copy in float64."""
    try:
        values = np.asarray(array)
    except ValueError:
        raise BadValueError("the rows of an array must be equally long") from None
    if values.dtype.kind not in "biuf":
        raise BadValueError(f"an array must hold real numbers, not {values.dtype.name}")
    return np.array(values, np.float64, order="C")


def is_array(value: object) -> bool:
    return bool(getattr(value, "shape", ()))


def may_be_form(value: object) -> bool:
    return isinstance(value, str) and value.lstrip().startswith("{")


def form_text(pairs: Mapping[Any, Any]) -> FormText:
    return FormText(_flow(pairs))


def _flow(value: Any, is_key: bool = False) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(key, True)}: {_flow(x)}" for key, x in value.items()) + "}"
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if not isinstance(value, str):
        return "null" if value is None else number_text(value)
    if is_key and value.isidentifier():
        return value
    # Single quotes, since a .params file cannot hold double ones.
    return "'" + value.replace("'", "''").replace("${", "$${") + "'"


def as_listed(value: Any) -> Any:
    """For a parameter that takes a list, an array with one axis is one."""
    return tuple(value.values.tolist()) if isinstance(value, ArrayText) and value.values.ndim == 1 else value


def shortened(value: Any) -> Any:
    """A long list goes into a file."""
    return ArrayText.of(value) if isinstance(value, tuple) and len(value) > _LONGEST_WRITTEN_LIST else value
