"""The parts of a connection that has weights of its own: their storage, and their first values."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from petapy.connections.parts import ConnectionPart
from petapy.core.quantities import planned
from petapy.core.schedules import START, Due
from petapy.core.schema import REQUIRED, Flag, InputPath, Integer, Variant, on
from petapy.core.state import StateEntry, attribute
from petapy.core.variation import initial
from petapy.errors import DataError
from petapy.ir.ops import Op
from petapy.weights import files
from petapy.weights.entries import UnusedEntries, WeightFrame
from petapy.weights.initializers import Initializer
from petapy.weights.normalizers import Method, Normalizer
from petapy.weights.weights import Weights


class OwnWeights(ConnectionPart):
    """Stores, normalises and saves them."""

    normalizeMethod = Variant(REQUIRED, "How patches are normalised; none for not at all.", of=Normalizer)

    _revision_as_built: int | None = None

    @cached_property
    def weights(self) -> Weights:
        owner = self.owner
        weights = Weights(owner.geometry, owner.arbors, owner.shared, owner.plastic)
        weights.name = f"{owner.name} W"
        return weights

    def companion(self, name: str) -> Weights:
        """Zeros in the shape of the weights. A part that keeps some between steps lists them in `held`."""
        weights = Weights.like(self.weights)
        weights.name = f"{self.owner.name} {name}"
        return weights

    def held(self) -> list[Weights]:
        return [self.weights]

    def link(self) -> None:
        self.normalizeMethod.link()

    def check_values(self) -> None:
        self.normalizeMethod.check_values()

    def allocate(self) -> None:
        if isinstance(method := self.normalizeMethod, Method):
            for member in method.members:
                member.layout.allocate()  # its halos decide whether it fits the group
            method.allocate()

    def attach(self) -> None:
        for weights in self.owner.held():
            weights.backend = self.context.backend

    def _is_normalized(self, due: Due) -> bool:
        """By the connection's own method, or by that of its group's head."""
        if not (method := self.normalizeMethod.applied):
            return False
        if START in due:
            return method.normalizeOnInitialize
        return method.normalizeOnWeightUpdate and any(member.changes(due) for member in method.members)

    @planned
    def _normalization(self) -> list[Op]:
        return self.normalizeMethod.ops() if isinstance(self.normalizeMethod, Method) else []

    def normalize_ops(self, due: Due) -> list[Op]:
        return self._normalization if self._is_normalized(due) else []

    def are_written(self, due: Due) -> bool:
        """Whether any op of such a step writes the weights."""
        return self.owner.changes(due) or self._is_normalized(due)

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        if self.are_written(due):
            for weights in self.owner.held() if self.owner.changes(due) else self.held():
                weights.mark_changed(times[-1])
        if START in due:
            self.is_as_built = not self.owner.is_borrower

    @property
    def is_as_built(self) -> bool:
        """Whether the weights are still those that the parameters gave at time 0."""
        return self._revision_as_built == self.weights.revision

    @is_as_built.setter
    def is_as_built(self, value: bool) -> None:
        self._revision_as_built = self.weights.revision if value else None

    @property
    def may_change(self) -> bool:
        """Whether any step can change these weights, if only through a shared normalisation."""
        method = self.normalizeMethod.applied
        return any(member.changes_itself for member in (method.members if method else [self.owner]))

    def entries(self, suffix: str, weights: Weights) -> Iterator[StateEntry]:
        """What a checkpoint holds of the weights, or of a companion."""
        name, compressed = f"{self.owner.name}_{suffix}", self.owner.writer.writeCompressedCheckpoints
        yield WeightFrame(name, weights, compressed, borrowed=True)
        if self.may_change and not weights.shared and not compressed:
            yield UnusedEntries(f"{name}_whole", weights, optional=True)  # they count in a norm

    def state(self) -> Iterator[StateEntry]:
        if self.owner.plastic or not self.context.settings.suppressNonplasticCheckpoints:
            yield from self.entries("W", self.weights)
            if not self.may_change:
                yield attribute(f"{self.owner.name}_isAsBuilt", self, "is_as_built", np.int32, optional=True)
        elif self.may_change:
            yield WeightFrame(f"{self.owner.name}_W_whole", self.weights, everything=True, optional=True)


class FirstWeights(ConnectionPart):
    """Fills the weights at time 0, from an initialiser or a file."""

    usual_variation = initial()

    weightInitType = Variant(REQUIRED, "How the weights start.", of=Initializer)
    initWeightsFile = InputPath("", "A weight file to start from, whatever weightInitType says.")
    frameNumber = Integer(0, "Its frame. Negative counts from the end.", when=on("initWeightsFile"))
    useListOfArborFiles = Flag(False, "Must be false: merge the files into one.")

    def link(self) -> None:
        self.weightInitType.link()
        if self.useListOfArborFiles:
            self.report("useListOfArborFiles is obsolete: merge the files into one", "useListOfArborFiles")

    def initialize(self) -> None:
        weights = self.owner.weights
        if self.initWeightsFile:
            read_named_file(self, "initWeightsFile", weights, self.frameNumber)
        else:
            with weights.edit(0) as data:
                self.weightInitType.fill(weights, data)


def read_named_file(
    part: ConnectionPart, parameter: str, weights: Weights, frame: int, *, wraps: bool = False
) -> None:
    """Fill weights from the file that one of a part's parameters names."""
    path = part.context.document.find(getattr(part, parameter))
    try:
        files.load(weights, path, frame, part.context.ranks.everyone, wraps=wraps)
    except DataError as error:
        raise part.mistake(f"{parameter}: {error}", parameter) from None
