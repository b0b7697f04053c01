"""What every layer has: a shape, a phase, a schedule, published activity and an output file."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from petapy.core.component import Component
from petapy.core.schedules import ALWAYS, NEVER, Due, PlannedOutput, Schedule, ahead
from petapy.core.schema import Choice, Derived, Flag, Integer, Real, Reference, Refused, When, off, on
from petapy.core.state import Frames, StateEntry, attribute
from petapy.core.variation import FREELY, SCHEDULES, SETS_CLOCK, fixed
from petapy.errors import PetapyError
from petapy.io.pvp.layouts import MAX_FRAME_CELLS
from petapy.ir.expressions import ArrayNode, Expression, load
from petapy.ir.fields import Field, View
from petapy.ir.ops import Evolving, Map, Op, trace
from petapy.ir.rewrites import with_nodes
from petapy.layers.activity import Extent, PublishedActivity
from petapy.layers.coming_activity import ComingActivity
from petapy.layers.frame_writer import FrameWriter
from petapy.layers.spike_lists import DelayFrames, SpikeHistory

log = logging.getLogger("petapy")

EVERY_STEP = Derived("dt", lambda owner: owner.context.dt)
WRITES = When("writeStep is not negative", lambda owner: owner.writeStep >= 0)
MOST_PHASES = 10_000
_SIZE_TOLERANCE = 1e-4


def schedule_of_trigger(follower: Component, offset: float) -> Schedule:
    """When something that names a `triggerLayerName` acts."""
    trigger = follower.find("triggerLayerName", Layer)
    if trigger.schedule is NEVER:
        raise follower.mistake(f"{trigger.subject} never updates, so it cannot trigger", "triggerLayerName")
    return ahead(trigger.schedule, offset)


def mask_for(owner: Component, masked: "Layer") -> "Layer":
    """The layer that `maskLayerName` names. It has the size of the masked one, or that with one feature."""
    mask = owner.find("maskLayerName", Layer)
    if mask.size not in (masked.size, (*masked.size[:2], 1)):
        message = f"{mask.name} is {mask.size_text}, but must be {masked.size_text}, or that with nf = 1"
        raise owner.mistake(message, "maskLayerName")
    return mask


def describe_size(size: tuple[int, int, int], broadcast: bool) -> str:
    ny, nx, nf = size
    return f"{nx} x {ny} x {nf}{' (broadcast)' * broadcast}"


class Layer(Component, abstract=True):
    """A subclass gives `equation`, and with `operands` whatever that reads besides A."""

    section = "layers"
    usual_variation = FREELY

    broadcastFlag = Flag(False, "One position, whatever the column's size, held by every rank.")
    nxScale = Real(
        1.0,
        "Width, relative to the column.",
        above=0,
        when=off("broadcastFlag"),
        varies=fixed("it sets the layer's size"),
    )
    nyScale = Real(
        1.0,
        "Height, relative to the column.",
        above=0,
        when=off("broadcastFlag"),
        varies=fixed("it sets the layer's size"),
    )
    nf = Integer(1, "Features at each position.", at_least=1)
    phase = Integer(0, "Layers update phase by phase within a step.", at_least=0, at_most=MOST_PHASES)
    mirrorBCflag = Flag(False, "Fill the margin with a mirror image, not zeros.")
    valueBC = Real(
        0.0, "Without effect, as in PetaVision.", when=off("mirrorBCflag"), varies=fixed("it has no effect")
    )
    sparseLayer = Flag(False, "Most activity is zero: write sparse frames.")
    writeStep = Real(EVERY_STEP, "Time between output frames. Negative: no file.", varies=SCHEDULES)
    initialWriteTime = Real(0.0, "Time of the first output frame.", when=WRITES, varies=SETS_CLOCK)
    initializeFromCheckpointFlag = Flag(False, "Start from the column's initializeFromCheckpointDir.")
    updateGpu = Flag(False, "Without effect: --backend chooses the device.")
    triggerFlag = Refused("remove it, and set or remove triggerLayerName")
    triggerLayerName = Reference("", "Act only when this layer updates.", to="layers")
    triggerOffset = Real(
        0.0, "Act this long before the trigger updates.", when=on("triggerLayerName"), varies=SCHEDULES
    )
    triggerBehavior = Choice(
        "updateOnlyOnTrigger",
        "What the trigger does.",
        of=["updateOnlyOnTrigger", "resetStateOnTrigger", "ignore"],
        aliases={"": "updateOnlyOnTrigger"},
        when=on("triggerLayerName"),
    )

    # Whether the layer writes its own margin, as input layers can.
    fills_margin = False
    # Whether checkpoints hold `_A.pvp` and `_lastUpdateTime`.
    saves_activity: ClassVar[bool] = True
    saves_update_time: ClassVar[bool] = True
    is_fed_by_program = False

    @cached_property
    def size(self) -> tuple[int, int, int]:
        """(ny, nx, nf) of the whole layer."""
        if self.broadcastFlag:
            return 1, 1, self.nf
        settings = self.context.settings
        return self._length("nyScale", settings.ny), self._length("nxScale", settings.nx), self.nf

    def _length(self, scale: str, reference: int) -> int:
        length = getattr(self, scale) * reference
        if abs(length - round(length)) > _SIZE_TOLERANCE or round(length) < 1:
            raise self.mistake(
                f"{scale} times the column's {reference} is {length:g}, not a whole size", scale
            )
        return round(length)

    @cached_property
    def extent(self) -> Extent:
        return Extent(self.context, self.size, self.broadcastFlag, self in self.context.divisible)

    @property
    def layer_of_values(self) -> "Layer":
        return self

    @cached_property
    def published(self) -> PublishedActivity:
        return PublishedActivity(self.context, self.name, self.extent, self.mirrorBCflag, self.fills_margin)

    @cached_property
    def spike_history(self) -> SpikeHistory:
        return SpikeHistory(self.published)

    def require_spikes(self, delay: int) -> None:
        """Keep lists of spikes for so many steps."""
        self.spike_history.require_delay(delay)
        if self.fills_margin:  # checkpoints hold the margins of as many steps
            self.published.require_delay(delay)

    @cached_property
    def schedule(self) -> Schedule:
        """When the layer updates."""
        return self.trigger_schedule if self.triggerBehavior == "updateOnlyOnTrigger" else ALWAYS

    @cached_property
    def trigger_schedule(self) -> Schedule:
        if not self.triggerLayerName:
            return ALWAYS
        if self.triggerBehavior == "updateOnlyOnTrigger" or self.triggerLayerName == self.name:
            self._refuse_trigger_cycle()
        return schedule_of_trigger(self, self.triggerOffset)

    def _refuse_trigger_cycle(self) -> None:
        """A cycle that does not pass through this layer is reported by its own members."""
        chain = [self, self.find("triggerLayerName", Layer)]
        while (last := chain[-1]) not in chain[:-1]:
            if not last.triggerLayerName or last.triggerBehavior != "updateOnlyOnTrigger":
                return
            chain.append(last.find("triggerLayerName", Layer))
        if last is self:
            names = " -> ".join(layer.name for layer in chain)
            raise self.mistake(f"it triggers itself: {names}", "triggerLayerName")

    @property
    def potential(self) -> View | None:
        """V, for layers that own or share one."""
        return None

    def new_field(self, name: str, dtype: Any = np.float32, *, scratch: bool = False) -> View:
        """A value for each of this rank's neurons."""
        return Field(f"{self.name} {name}", self.extent.local, dtype, scratch=scratch).view()

    def require_size(self, other: "Layer", parameter: str) -> None:
        if other.size != self.size or other.broadcastFlag != self.broadcastFlag:
            raise self.mistake(f"it is {self.size_text}, but {other.name} is {other.size_text}", parameter)

    @property
    def size_text(self) -> str:
        return describe_size(self.size, self.broadcastFlag)

    def link(self) -> None:
        if (neurons := math.prod(self.size)) > MAX_FRAME_CELLS:
            raise self.mistake(
                f"it is {self.size_text}, which would take {4 * neurons / 2**30:,.0f} GiB of memory for each "
                f"array and batch element. The limit is {MAX_FRAME_CELLS:,} neurons, as in PVP files"
            )
        _ = self.trigger_schedule
        if self.valueBC:
            self.warn("valueBC has no effect, here or in PetaVision: the margin is 0", "valueBC")
        if self.triggerBehavior == "resetStateOnTrigger" and not hasattr(type(self), "triggerResetLayerName"):
            raise self.mistake("it has no V of its own to reset", "triggerBehavior")

    def allocate(self) -> None:
        self.last_update_time = self.context.dt
        self.frame_writer = FrameWriter(
            self.spike_history, self.initialWriteTime, self.writeStep, self.sparseLayer
        )
        self._nan_alarm = self.context.alarm(
            f"{self.name} NaN", self.extent.local[0], self._found_nan, self.phase
        )

    def schedules(self) -> list[Schedule]:
        return [self.schedule, *filter(None, [self.coming]), *self.frame_writer.schedules()]

    def planned_output(self) -> Iterator[PlannedOutput]:
        return self.frame_writer.planned_output()

    # The equations.

    def operands(self, starting: bool) -> dict[str, Any]:
        """The variables of the equation, or with `starting` those of time 0."""
        now = self.published.interior(0)
        return {"A": now if starting else Evolving(self.published.interior(1), now), "dt": self.context.dt}

    def start(self, s: Any) -> None:
        """The equation of time 0. By default A stays 0."""

    def equation(self, s: Any) -> None:
        """One update."""

    def live_activity(self, other: "Layer", starting: bool) -> Any:
        """Another layer's A as it stands when this one updates, which depends on their order in the file."""
        has_updated = starting or (other.phase, other.index) < (self.phase, self.index)
        return load(other.published.interior(0 if has_updated else 1))

    def lag_seen_by(self, reader: "Layer", delay: int = 0) -> int:
        """Where the reader finds this layer's published activity while it receives."""
        return delay + (self.phase >= reader.phase)

    # The ops of a step, in their order within a phase.

    def receive_ops(self) -> list[Op]:
        """Gather input, before any layer of the phase updates."""
        return []

    def traced_equation(self) -> Map:
        return self._trace(self.equation, starting=False)

    def _trace(self, equation: Callable[[Any], None], starting: bool) -> Map:
        op = trace(equation, **self.operands(starting))
        has_arrays = any(isinstance(node, ArrayNode) for node in op.nodes)
        return Map(op.shape, with_nodes(op, self._own_part)) if has_arrays else op

    def _own_part(self, node: Expression) -> Expression:
        """An array in an equation is for the whole layer."""
        if not isinstance(node, ArrayNode):
            return node
        whole = self.extent.whole
        if any(length not in (1, wanted) for length, wanted in zip(node.shape, whole, strict=True)):
            message = f"its equation uses an array of shape {node.shape}, which does not broadcast to"
            raise self.mistake(f"{message} (batch, y, x, feature) = {whole}")
        elements = self.context.elements if len(node.values) > 1 else range(1)
        return ArrayNode(self.extent.own_part(node.values[elements.start : elements.stop]))

    def update_ops(self, due: Due) -> list[Op]:
        update = self.traced_equation()
        keeps_activity = self.published.interior(0) not in update.writes()
        return [*(self.published.repeat_ops() if keeps_activity else []), update]

    def watch_ops(self) -> list[Op]:
        return [self._nan_alarm.watch(np.isnan(load(self.watched)))]

    @property
    def watched(self) -> View:
        """Where a NaN would show."""
        return self.published.interior(0)

    def _found_nan(self, time: float, element: int) -> None:
        message = (
            f"{self.location()}: {self.subject}: values became NaN at t = {time:.15g}, in batch element "
            f"{self.context.elements[element]}. Check its inputs, or lower the time step or learning rate"
        )
        if self.context.settings.errorOnNotANumber:
            raise PetapyError(message)
        if not self.context.has_found_nan:
            log.warning("%s", message)
        self.context.has_found_nan = True

    def initialize(self) -> None:
        self.context.run([self._trace(self.start, starting=True)])

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        if self.schedule in due:
            self.last_update_time = float(times[-1])

    def write_output(self, due: Due) -> None:
        self.frame_writer.write_if_due(due)

    def neuron_state(self, suffix: str, view: View) -> Frames:
        return Frames(f"{self.name}_{suffix}", [view], self.extent.spread, borrowed=True)

    def state(self) -> Iterator[StateEntry]:
        published, spread, levels = self.published, self.extent.spread, range(self.published.saved_levels)
        dense = [published.interior(lag) for lag in levels]
        spare = published.spare_levels
        yield DelayFrames(
            f"{self.name}_Delays", dense, spread, self.spike_history, borrowed=True, spare_levels=spare
        )
        if self.saves_activity:
            yield self.neuron_state("A", published.interior(0))
        if self.fills_margin and any(published.margin):
            views = [published.window(lag, published.margin).view for lag in levels]
            with_margin = replace(spread, margin=published.margin)
            yield Frames(
                f"{self.name}_DelaysWithMargin", views, with_margin, optional=True, spare_levels=spare
            )
        if self.saves_update_time:
            yield attribute(f"{self.name}_lastUpdateTime", self, "last_update_time")
        yield from self.frame_writer.state()
        yield from self.coming.state() if self.coming else ()

    # For Python programs.

    @property
    def activity(self) -> np.ndarray:
        """A copy of this rank's activity, (batch, y, x, feature). Assign to change it."""
        return self.snapshot(
            self.coming.view if self.coming and self.coming.is_waiting else self.published.interior(0)
        )

    @activity.setter
    def activity(self, values: ArrayLike) -> None:
        if self.coming and self.keeps_activity(self.context.time + self.context.dt):
            self.overwrite(self.coming.view, values)
            self.coming.is_waiting = True
            return
        self.overwrite(self.published.interior(0), values)
        self.context.run(self.published.margin_ops())
        if self.spike_history.levels:
            self.spike_history.set_activity(0, self.activity)

    def keeps_activity(self, time: float) -> bool:
        """Whether the step that ends then publishes the same activity again."""
        return not self.schedule.due(time)

    @cached_property
    def coming(self) -> ComingActivity | None:
        """Needed if a later phase reads the delay line. A change of the last step would reach it a step early."""
        readers = (x for x in self.context.components.values() if getattr(x, "pre", None) is self)
        has_delays = max(self.published.saved_levels, self.spike_history.saved_levels) > 1
        return (
            ComingActivity(self.published)
            if has_delays and any(x.post.phase > self.phase for x in readers)
            else None
        )

    @property
    def own_neurons(self) -> np.ndarray:
        """The numbers of this rank's neurons, counted through the whole layer in the order (y, x, feature)."""
        return self.extent.neurons()

    def snapshot(self, view: View) -> np.ndarray:
        values = self.context.read(view)
        values.flags.writeable = False  # a change to the copy would be lost in silence
        return values

    def overwrite(self, view: View, values: ArrayLike) -> None:
        """In a split by neuron, the values may also be those of the whole layer."""
        try:
            values = np.asarray(values, view.dtype)
            if self.extent.is_by_neuron and values.shape != view.shape:
                with suppress(ValueError):
                    values = self.extent.own_part(np.broadcast_to(values, (view.shape[0], *self.size)))
            fitted = np.broadcast_to(values, view.shape)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{self.subject} needs numbers that fit the shape {view.shape}: {error}"
            ) from None
        self.context.write(view, fitted)
