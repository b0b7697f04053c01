"""scikit-learn's conventions, without importing it."""

import inspect
import sys
from typing import Any, Self

from petapy.errors import PetapyError, suggestion


class NotFittedError(PetapyError, ValueError, AttributeError):
    """Has the bases of scikit-learn's error of this name."""


def not_fitted(message: str) -> NotFittedError:
    """It is scikit-learn's error too, if the program has imported that."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", None)
    if theirs is None:
        return NotFittedError(message)
    members = {"__reduce__": lambda error: (not_fitted, error.args), "__module__": __name__}
    return type("NotFittedError", (NotFittedError, theirs), members)(message)


class Transformer:
    """The constructor's arguments are stored as they are, under their own names, and checked when used."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **parameters: Any) -> Self:
        known = self._defaults()
        for name in parameters.keys() - known.keys():
            raise ValueError(f"{type(self).__name__} has no parameter {name}{suggestion(name, known)}")
        vars(self).update(parameters)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that is younger than the pickle takes its default."""
        vars(self).update(self._defaults() | state)

    def __repr__(self) -> str:
        def text(value: Any) -> str:
            return f"<array {tuple(value.shape)}>" if getattr(value, "shape", ()) else repr(value)

        defaults = self._defaults()
        changed = [
            f"{name}={text(x)}" for name, x in self.get_params().items() if text(x) != text(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this, so it has been imported already.
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=["float32"]),
            input_tags=InputTags(two_d_array=False, three_d_array=True),
        )
