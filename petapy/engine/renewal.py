"""At a restart, state that never moves follows its changed parameters, and not the checkpoint.

That is the V of a ConstantLayer, and weights that have neither learned nor been assigned to.
"""

from collections.abc import Iterable
from typing import Any

from petapy.core.checking import declarations_of
from petapy.core.context import Context
from petapy.layers.hyper import ConstantLayer
from petapy.storage.record import Change


class Renewal:
    """Let it remember the changed model's state of time 0, and apply it once the checkpoint is loaded."""

    def __init__(self, context: Context, changes: Iterable[Change]) -> None:
        keywords = {group.name: group.keyword for group in context.document.recorded or []}
        self._layers: dict[Change, Any] = {}
        self._weights: dict[Change, list[Any]] = {}
        for change in changes:
            owner = context.components.get(change.group)
            if owner is None or owner.group.keyword != keywords[change.group] or owner.is_borrower:
                continue
            if type(owner) is ConstantLayer and _decides(change, owner.InitVType, "InitVType"):
                self._layers[change] = owner
            elif hasattr(owner, "first_weights") and _decides_weights(change, owner):
                self._weights[change] = _normalized_together(owner)

    @property
    def has_weights(self) -> bool:
        return bool(self._weights)

    def remember(self) -> None:
        """Call it when the first weights have been normalised."""
        self._first_states = {x: (x.V, x.activity) for x in self._layers.values()}
        self._first_weights = {
            x: x.weights.borrow().copy() for parts in self._weights.values() for x in parts
        }

    def apply(self) -> set[Change]:
        """Give the changes that have taken effect."""
        applied = set(self._layers)
        for layer, state in self._first_states.items():
            layer.V, layer.activity = state
        for change, parts in self._weights.items():
            if all(part.is_as_built for part in parts):
                applied.add(change)
                for part in parts:
                    part.weights.data, part.is_as_built = self._first_weights[part], True
        return applied


def _decides(change: Change, variant: Any, *names: str) -> bool:
    return change.parameter in (*names, *(parameter.name for _, parameter in declarations_of(variant)))


def _decides_weights(change: Change, connection: Any) -> bool:
    return not connection.may_change and (
        _decides(change, connection.weightInitType, "weightInitType", "initWeightsFile", "frameNumber")
        or _decides(change, connection.normalizeMethod, "normalizeMethod")
    )


def _normalized_together(connection: Any) -> list[Any]:
    method = connection.normalizeMethod.applied
    return [member.own_weights for member in (method.members if method else [connection])]
