"""Connections that write their weights to a file, and those that own and normalise them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from petapy.connections.patch import Storage, WeightedConnection
from petapy.layers.base import EVERY_STEP, WRITES
from petapy.model.schedules import START, Due, Schedule, WriteClock
from petapy.model.state import StateEntry, attribute
from petapy.params.schema import REQUIRED, Flag, Real, Variant
from petapy.program.ops import Op
from petapy.weights import files
from petapy.weights.normalizers import Method, NormalizeGroup, Normalizer
from petapy.weights.weights import Weights


class WrittenConnection(WeightedConnection, abstract=True):
    writeStep = Real(EVERY_STEP, "Time between frames of the weight file. Negative: no file.")
    initialWriteTime = Real(0.0, "Time of the first frame.", when=WRITES)
    writeCompressedWeights = Flag(False, "One byte per weight in the weight file.", when=WRITES)
    writeCompressedCheckpoints = Flag(False, "One byte per weight in checkpoints.")

    def written(self) -> dict[str, Weights]:
        """What goes into which output file."""
        return {self.name: self.weights}

    def allocate(self) -> None:
        super().allocate()
        self.write_clock = WriteClock(self.initialWriteTime, self.writeStep, 0)
        self._files = {
            name: self.column.outputs.weights(name) for name in self.written() if self.writeStep >= 0
        }

    def schedules(self) -> list[Schedule]:
        return [
            *super().schedules(),
            *([self.write_clock] if self._files and self.column.outputs.enabled else []),
        ]

    def write_output(self, due: Due) -> None:
        if self.write_clock in due and self.write_clock.take(self.column.time):
            for name, weights in self.written().items():
                if frame := files.gather(weights, self.column.ranks.cell):
                    self._files[name].write(self.column.time, compressed=self.writeCompressedWeights, **frame)

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if self._files:
            if not self.column.outputs.enabled:
                self.write_clock.skip_to(self.column.time)
            yield attribute(f"{self.name}_nextWrite", self.write_clock, "next")
        for file in self._files.values():
            yield from file.entries()


class OwningConnection(WrittenConnection, abstract=True):
    """Has storage of its own, which it normalises and saves."""

    normalizeMethod = Variant(REQUIRED, "How patches are normalised; none for not at all.", of=Normalizer)
    initializeFromCheckpointFlag = Flag(False, "Start from the column's initializeFromCheckpointDir.")

    @property
    def plastic(self) -> bool:
        return False

    def changes(self, due: Due) -> bool:
        """Whether a step with these things due changes the weights, before they are normalised."""
        return False

    @cached_property
    def weights(self) -> Weights:
        weights = Weights(self.geometry, self.arbors, self.shared, self.plastic)
        weights.name = f"{self.name} W"
        return weights

    @cached_property
    def storage(self) -> Storage:
        return Storage(self.weights)

    def held(self) -> list[Weights]:
        """Everything in the shape of the weights that lives on the back end."""
        return [self.weights]

    def link(self) -> None:
        super().link()
        self.normalizeMethod.link()

    def allocate(self) -> None:
        super().allocate()
        if isinstance(method := self.normalizeMethod, Method):
            for member in method.members:
                member.geometry.grow_halos(member.pre.published.margin, member.post.published.margin)
            method.allocate()

    def attach(self) -> None:
        for weights in self.held():
            weights.backend = self.column.backend

    def _normalizes(self, due: Due) -> bool:
        method = self.normalizeMethod
        if not isinstance(method, Method):
            return False
        if START in due:
            return method.normalizeOnInitialize
        return method.normalizeOnWeightUpdate and any(member.changes(due) for member in method.members)

    @cached_property
    def _normalization(self) -> list[Op]:
        assert isinstance(self.normalizeMethod, Method)
        return self.normalizeMethod.ops()

    def normalize_ops(self, due: Due) -> list[Op]:
        return self._normalization if self._normalizes(due) else []

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        changed = self.held() if self.changes(due) else []
        if isinstance(self.normalizeMethod, Method) and self._normalizes(due):
            changed += self.normalizeMethod.pooled
        for weights in changed:
            weights.mark_changed(times[-1])

    @property
    def applied_method(self) -> Method | None:
        """What normalises these weights: the connection's own method, or that of its group's head."""
        method = self.normalizeMethod
        if isinstance(method, NormalizeGroup):
            method = self.find("normalizeGroupName", OwningConnection).normalizeMethod
        return method if isinstance(method, Method) else None

    @property
    def changes_itself(self) -> bool:
        return self.plastic

    @property
    def may_change(self) -> bool:
        """Whether any step can change these weights, if only through a shared normalisation."""
        method = self.applied_method
        return any(member.changes_itself for member in (method.members if method else [self]))

    def weight_state(self, suffix: str, weights: Weights) -> Iterator[StateEntry]:
        name, compressed = f"{self.name}_{suffix}", self.writeCompressedCheckpoints
        yield files.WeightFrame(name, weights, compressed, borrowed=True)
        if self.may_change and not self.shared and not compressed:
            yield files.UnusedEntries(f"{name}_whole", weights, optional=True)  # they count in a norm

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        if self.plastic or not self.column.settings.suppressNonplasticCheckpoints:
            yield from self.weight_state("W", self.weights)
        elif self.may_change:
            yield files.WeightFrame(f"{self.name}_W_whole", self.weights, everything=True, optional=True)
