"""Layers that turn or stretch their input by a random amount."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from petapy.core.output_names import OutputName
from petapy.core.quantities import computed, ever, planned
from petapy.core.random import Streams, uniform
from petapy.core.records import RECORD_STEPS, Steps
from petapy.core.schedules import START, Due
from petapy.core.schema import REQUIRED, Choice, Real
from petapy.core.state import Numbers, StateEntry, saved_generators
from petapy.core.variation import alike_for_all
from petapy.ir.expressions import load, take
from petapy.ir.fields import Field, View, table
from petapy.ir.ops import Op, assign, trace
from petapy.layers.activity import NO_MARGIN
from petapy.layers.hyper import HyPerLayer
from petapy.layers.neighbours import whole
from petapy.parallel.team import Spread

_ONE_DRAW = alike_for_all("one draw serves the whole layer")
_LEAST_SCALE = 0.01


def bilinear(image: View, y: Any, x: Any) -> Any:
    """Each feature of an image between its cells. Cells outside it count as 0."""
    _, ny, nx, nf = image.shape
    features = table("features", np.arange(nf, dtype=np.int32), 3)

    def neighbours(position: Any, length: int) -> Iterator[tuple[Any, Any, Any]]:
        below = np.floor(position)
        for cell, share in [(below, 1 - (position - below)), (below + 1, position - below)]:
            is_inside = (cell >= 0) & (cell < length)
            yield np.where(is_inside, cell, 0), is_inside, share

    terms = [
        np.where(has_row & has_column, row_share * column_share * take(image, row, column, features), 0)
        for (row, has_row, row_share), (column, has_column, column_share) in itertools.product(
            neighbours(y, ny), neighbours(x, nx)
        )
    ]
    return sum(terms[1:], terms[0])


class ResamplingLayer(HyPerLayer, abstract=True):
    """V is the net input. A is V seen through a map with one random number for each batch element and update."""

    splits_by_neuron = False
    # The names of the parameters for the least and the greatest number, and for the log.
    limit_parameters: ClassVar[tuple[str, str]]
    log_parameter: ClassVar[str]

    def source_of(self, y: Any, x: Any, amount: Any) -> tuple[Any, Any]:
        """Where a neuron finds its value. Positions count from the layer's centre."""
        raise NotImplementedError

    @property
    def limits(self) -> list[Any]:
        given = [getattr(self, parameter) for parameter in self.limit_parameters]
        return [computed(np.minimum, *given), computed(np.maximum, *given)]

    @property
    def fills_margin(self) -> bool:  # type: ignore[override]
        return not self.mirrorBCflag

    def check_values(self) -> None:
        least, greatest = self.limit_parameters
        if ever(getattr(self, least) > getattr(self, greatest)):
            self.warn(f"{least} is above {greatest}, so they are swapped", least)

    def allocate(self) -> None:
        super().allocate()
        context, per_element = self.context, (self.context.local_batch, 1, 1, 1)
        first_seed = context.seeds.take(context.settings.nbatch)
        self.streams = Streams(self.name, per_element, lambda: first_seed + np.array(context.elements))
        self._amounts = Field(f"{self.name} amounts", per_element, slots=RECORD_STEPS)
        log_name = getattr(self, self.log_parameter)
        self._log = context.outputs.text(log_name) if log_name else None

    def transfer(self, s: Any) -> None:
        """A needs the V of other neurons, so it has ops of its own."""

    def _draw(self, s: Any) -> None:
        least, greatest = self.limits
        s.amount = least + uniform(s) * (greatest - least)

    def _whole_potential(self) -> tuple[list[Op], View]:
        """V of the whole layer, and the ops that gather it."""
        if not self.extent.is_split:
            return [], self.potential
        ops, gathered = whole(self, self.potential)
        return ops, gathered.view

    @planned
    def _resampling(self) -> list[Op]:
        target, origin = self.published.window(0, self.published.margin if self.fills_margin else NO_MARGIN)
        centre = [(length - 1) / 2 for length in self.size[:2]]

        def from_centre(axis: int) -> Any:
            positions = origin[axis] + np.arange(target.shape[axis + 1]) - centre[axis]
            return load(table(f"{self.name} positions", positions.astype(np.float32), axis + 1))

        amount, (gathering, potential) = self._amounts.view(), self._whole_potential()
        y, x = self.source_of(from_centre(0), from_centre(1), load(amount))
        return [
            trace(self._draw, amount=amount, **self.streams.operands),
            *gathering,
            assign(target, bilinear(potential, centre[0] + y, centre[1] + x)),
        ]

    def update_ops(self, due: Due) -> list[Op]:
        return [*super().update_ops(due), *self._resampling]

    def initialize(self) -> None:
        super().initialize()
        self.context.run(self._resampling)

    def flush(self, steps: Steps) -> None:
        super().flush(steps)
        if not (self._log and self.context.outputs.enabled):
            return
        has_drawn = steps.where(lambda due: self.schedule in due or START in due)
        if not has_drawn.any():
            return
        amounts = self.context.backend.read_steps(self._amounts, steps.first, len(steps.times))[has_drawn]
        by_element = list(
            self.context.ranks.cell.frames(amounts[..., 0].swapaxes(0, 1), Spread(by_space=False))
        )
        lines = (
            f"t={time:f}, b={element}, {values[draw].item():f}\n"
            for draw, time in enumerate(steps.times[has_drawn])
            for element, values in enumerate(by_element, self.context.elements.start)
        )
        self._log.append(["".join(lines).encode()])

    def _saved_streams(self) -> np.ndarray:
        return saved_generators(*map(self.context.read, self.streams.operands.values())).reshape(-1, 4)

    def _restore_streams(self, saved: np.ndarray) -> None:
        for word, values in zip(self.streams.operands.values(), saved.T[1:], strict=True):
            self.context.write(word, values.reshape(word.shape))

    def state(self) -> Iterator[StateEntry]:
        yield from super().state()
        yield Numbers(
            f"{self.name}_rand_state", np.uint32, self._saved_streams, self._restore_streams, per_element=True
        )
        if self._log:
            yield from self._log.state(f"{self.name}_W{self.log_parameter[1:]}")


class RotateLayer(ResamplingLayer):
    """V is the net input. A is V turned about the layer's centre, by a new random angle at each update."""

    angleMin = Real(REQUIRED, "The least angle.", varies=_ONE_DRAW)
    angleMax = Real(REQUIRED, "The greatest angle.", varies=_ONE_DRAW)
    angleUnits = Choice(
        REQUIRED, "Their unit.", of=["degrees", "radians"], aliases={"degree": "degrees", "radian": "radians"}
    )
    writeAnglesFile = OutputName("", "A file under outputPath that lists the angles, in radians.")

    limit_parameters = ("angleMin", "angleMax")
    log_parameter = "writeAnglesFile"

    @property
    def limits(self) -> list[Any]:
        return [
            angle * math.radians(1) if self.angleUnits == "degrees" else angle for angle in super().limits
        ]

    def source_of(self, y: Any, x: Any, amount: Any) -> tuple[Any, Any]:
        sine, cosine = np.sin(amount), np.cos(amount)
        return x * sine + y * cosine, x * cosine - y * sine


class ScalingLayer(ResamplingLayer, abstract=True):
    scaleFactorMin = Real(REQUIRED, "The least factor.", at_least=_LEAST_SCALE, varies=_ONE_DRAW)
    scaleFactorMax = Real(REQUIRED, "The greatest factor.", at_least=_LEAST_SCALE, varies=_ONE_DRAW)
    writeScaleFactorsFile = OutputName("", "A file under outputPath that lists the factors.")

    limit_parameters = ("scaleFactorMin", "scaleFactorMax")
    log_parameter = "writeScaleFactorsFile"


class ScaleXLayer(ScalingLayer):
    """V is the net input. A is V stretched along x from the centre, by a new random factor at each update."""

    def source_of(self, y: Any, x: Any, amount: Any) -> tuple[Any, Any]:
        return y, x / amount


class ScaleYLayer(ScalingLayer):
    """V is the net input. A is V stretched along y from the centre, by a new random factor at each update."""

    def source_of(self, y: Any, x: Any, amount: Any) -> tuple[Any, Any]:
        return y / amount, x
