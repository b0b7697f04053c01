"""A connection that keeps its own copy of another's weights."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from petapy.connections.derived import DerivedConnection, DerivedLayout
from petapy.connections.hyper import HyPerConn
from petapy.connections.own_weights import OwnWeights
from petapy.connections.parts import Has
from petapy.connections.writer import WeightWriter
from petapy.core.quantities import planned
from petapy.core.schedules import ALWAYS, START, Due, Schedule, WithHost
from petapy.core.state import StateEntry, attribute
from petapy.ir.expressions import load, take
from petapy.ir.fields import Field
from petapy.ir.ops import Op, assign
from petapy.weights.transpose import TransposedWeights
from petapy.weights.weights import Weights


def stored_places(transpose: TransposedWeights) -> np.ndarray:
    """Where each weight of a transpose is in the flat field of the stored weights, or -1 if it is nowhere."""
    # Transposing only moves values, so whole numbers can travel in their bits.
    numbered = Weights.like(transpose.original)
    with numbered.edit() as data:
        data.view(np.int32)[...] = np.arange(1, data.size + 1).reshape(data.shape)
    return (
        TransposedWeights(numbered, transpose.geometry).borrow().view(np.int32).reshape(transpose.field.shape)
        - 1
    )


class Behind(Schedule):
    """Due while weights have changed since they were last copied, for example by a Python program."""

    needs_host = True

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._edits_copied: int | None = None

    @property
    def is_behind(self) -> bool:
        return self._edits_copied != self.weights.edits

    @is_behind.setter
    def is_behind(self, value: bool) -> None:
        self._edits_copied = None if value else self.weights.edits

    def due(self, times: Any) -> Any:
        return self.is_behind


class CopyConn(DerivedConnection):
    """Copies the original's weights whenever they change, before they are normalised, and normalises its own way."""

    writer = Has(WeightWriter)
    own_weights = Has(OwnWeights)
    layout = Has(DerivedLayout)

    # Even of fixed weights, the copy of step 1 may differ from the first one.
    changes_itself = True
    may_change = True

    @property
    def weights(self) -> Weights:
        return self.own_weights.weights

    @cached_property
    def keeper(self) -> "HyPerConn | CopyConn":
        """The original, or the connection whose weights that uses."""
        keeper: Any = self.original
        while not isinstance(keeper, HyPerConn | CopyConn):
            keeper = keeper.original
        return keeper

    @property
    def plastic(self) -> bool:
        return self.keeper.plastic

    def allocate(self) -> None:
        super().allocate()
        self._behind, method = Behind(self.keeper.weights), self.own_weights.normalizeMethod.applied
        self._is_behind_at_start = not (method and method.normalizeOnInitialize)
        self._saved_is_behind: bool | None = None
        self.last_update_time = 0.0

    @planned
    def _interruptions(self) -> list[Schedule]:
        """A group that rescales the original is noticed only afterwards, so its steps must run alone."""
        members = method.members if (method := self.keeper.own_weights.normalizeMethod.applied) else []
        return [
            WithHost(member.clock.schedule if isinstance(member, HyPerConn) else ALWAYS)
            for member in members
            if member.plastic and member not in (self, self.keeper)
        ]

    def schedules(self) -> list[Schedule]:
        return [*super().schedules(), self._behind, *self._interruptions]

    def changes(self, due: Due) -> bool:
        return START not in due and (self._behind in due or self.keeper.changes(due))

    @cached_property
    def _copying(self) -> list[Op]:
        theirs, stored, own = self.original.weights, self.keeper.weights, self.weights.field
        if not isinstance(theirs, TransposedWeights):
            return [assign(own.view(), stored.field.view())]
        places = Field(f"{self.name} places", own.shape, np.int32, contents=lambda: self._places(theirs))
        place, flat = load(places.view()), stored.field.view().reshape(1, 1, 1, stored.field.size)
        transposing = assign(own.view(), np.where(place < 0, 0, take(flat, 0, 0, np.maximum(place, 0))))
        return [transposing, *self._completing_ops()]

    @property
    def _spans_ranks(self) -> bool:
        """Whether each patch covers the blocks of all ranks."""
        return not self.shared and self.pre.broadcastFlag and self.post.extent.is_split

    def _places(self, transpose: TransposedWeights) -> np.ndarray:
        places = stored_places(transpose)
        if self._spans_ranks:
            is_own = np.zeros(self.geometry.patch_shape, bool)
            is_own[self.post.extent.block[1:]] = True
            places[..., ~is_own.reshape(-1)] = -1
        return places

    def _completing_ops(self) -> list[Op]:
        """A rank can transpose only the synapses of its own neurons, but it holds whole patches."""
        context, own = self.context, self.weights.field
        if self._spans_ranks:
            return context.combine_ops(own.view(), "sum", context.ranks.space)
        return self.patch_exchange_ops(own) if self.pre.extent.is_split and not self.shared else []

    def follow_ops(self, due: Due) -> list[Op]:
        if not (self.changes(due) or (START in due and not self.is_borrower)):
            return []
        # A copy that is copied goes first, wherever it stands.
        return [*(self.keeper.follow_ops(due) if self.keeper.index > self.index else []), *self._copying]

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        super().after_steps(due, times)
        if START in due:
            self._behind.is_behind = self._is_behind_at_start
        elif self.changes(due):
            self._behind.is_behind, self.last_update_time = False, float(times[-1])
        elif self.keeper.own_weights.are_written(due):
            self._behind.is_behind = True

    @property
    def is_behind(self) -> bool:
        return self._behind.is_behind

    @is_behind.setter
    def is_behind(self, value: bool) -> None:
        self._saved_is_behind = bool(value)

    def loaded(self) -> None:
        if isinstance(self.keeper, CopyConn):
            self.keeper.loaded()
        # PetaVision's checkpoints may leave out weights that do not learn themselves.
        if not (self.weights.edits if self.may_change else self.weights.revision):
            self.context.run(self._copying)
            self.weights.mark_changed(self.context.time)
        by_default = self._is_behind_at_start and self.context.step == 0
        self._behind.is_behind = by_default if self._saved_is_behind is None else self._saved_is_behind

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        yield attribute(f"{self.name}_lastUpdateTime", self, "last_update_time", optional=True)
        yield attribute(f"{self.name}_isBehind", self, "is_behind", np.int32, optional=True)
