"""A layer that plays given spikes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from petapy.core.records import RECORD_STEPS
from petapy.core.schedules import Due, Schedule
from petapy.core.schema import Flag, InputPath, NumberList, Real, off, unread
from petapy.core.variation import SCHEDULES
from petapy.datasets.spike_sources import CameraClock, SpikeSource, camera_source, file_source, listed_source
from petapy.datasets.timeline import NO_END, SteppedSpikes, Timeline
from petapy.errors import DataError
from petapy.io.event_files import table_of_array
from petapy.io.recording import split_member
from petapy.ir.fields import Field, View
from petapy.ir.logs import PlaySpikes
from petapy.ir.ops import Op
from petapy.layers.base import Layer
from petapy.storage.spike_files import origin_of, require_every_step

# The back end has room for so many coming spikes, or for one of each neuron if that is more.
_LEAST_STOCK = 1 << 18
_DAY = 24 * 3600 * 1000


class _Restocking(Schedule):
    """Due in the first step whose spikes the back end does not have."""

    needs_host = True

    def __init__(self, dt: float) -> None:
        self.dt, self.step = dt, NO_END

    def due(self, times: Any) -> Any:
        return times > (self.step - 0.5) * self.dt


class SpikeLayer(Layer):
    """Plays given spikes. A neuron's activity is the number of its spikes in the step."""

    triggerLayerName = unread("")
    sparseLayer = Flag(True, "Most activity is zero: write sparse frames.")
    inputPath = InputPath(
        "", "A layer's PVP file or run.h5:Layer, or an event camera's records in a .npy or HDF5 file."
    )
    times = NumberList((), "The time of each spike, in ms.", at_least=0, when=off("inputPath"))
    neurons = NumberList((), "The neuron of each spike, or one for all.", at_least=0, when=off("inputPath"))
    eventTimeUnit = Real(0.001, "The ms in one unit of an event camera's t.", above=0, varies=SCHEDULES)
    eventTimeOrigin = Real(0.0, "The camera's t at time 0, in its own units.", varies=SCHEDULES)

    splits_by_neuron = True
    source: SpikeSource | None = None

    @property
    def is_fed_by_program(self) -> bool:  # type: ignore[override]
        return not (self.inputPath or self.given("times"))

    @property
    def _camera_clock(self) -> CameraClock:
        return CameraClock(self.eventTimeOrigin, self.eventTimeUnit)

    def link(self) -> None:
        super().link()
        if not self.inputPath:
            try:
                self._listed = listed_source(self.extent.whole, self.times, np.squeeze(self.neurons))
            except DataError as error:
                raise self.mistake(str(error), "neurons") from None

    def allocate(self) -> None:
        super().allocate()
        shape = (1, 1, 1, max(_LEAST_STOCK, math.prod(self.extent.whole)))
        self._places = Field(f"{self.name} coming places", shape, np.int32).view()
        self._values = Field(f"{self.name} coming values", shape).view()
        self._bounds = Field(f"{self.name} bounds", (1, 1, 1, 4), np.int32, slots=RECORD_STEPS)
        self._restocking = _Restocking(self.context.dt)
        self._timeline: Timeline | None = None
        # The step at which the column was restarted, if it was.
        self._restarted_at = -1

    def schedules(self) -> list[Schedule]:
        return [*super().schedules(), self._restocking]

    @cached_property
    def _slot(self) -> View:
        """This step's activity, with any margin, as one row."""
        return self.published.field.view().reshape(1, 1, 1, self.published.field.size)

    def update_ops(self, due: Due) -> list[Op]:
        return [
            PlaySpikes(
                bounds=self._bounds.view(), places=self._places, values=self._values, target=self._slot
            )
        ]

    def watch_ops(self) -> list[Op]:
        """No source gives NaN."""
        return []

    # Choosing the spikes.

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise DataError(f"{self.location('inputPath')}: {self.subject}: {error}") from None

    @property
    def _now(self) -> int:
        return round(self.context.time / self.context.dt)

    def initialize(self) -> None:
        with self._named_in_errors():
            if self.inputPath and not self.source:
                name, member = split_member(self.inputPath)
                path = self.context.document.find(name)
                self.source = file_source(self.extent.whole, path, member, self._camera_clock)
                if (frames := self.source.frames) and (dt := origin_of(frames).dt):
                    require_every_step(frames.times, dt)
            timeline = Timeline(self.source or self._listed, math.prod(self.size), self.context.dt)
            self._stock(self._play(timeline, 0))
        activity, count = np.zeros(self._slot.shape, np.float32), int(self._stocked.steps.searchsorted(1))
        activity[..., self._stocked.places[:count]] = self._stocked.values[:count]
        self.context.write(self._slot, activity)
        self._warn_if_late(timeline)

    def _warn_if_late(self, timeline: Timeline) -> None:
        first, settings = timeline.first_step * self.context.dt, self.context.settings
        end, name = (
            (settings.stopTime, "stopTime") if settings.given("stopTime") else (_DAY, "more than a day")
        )
        if timeline.first_step < NO_END and first - self.context.dt / 2 > end:
            message = f"the first spike comes at {first:.10g} ms, after {name}"
            self.warn_in_run(f"{message}. For a camera, see eventTimeOrigin", "inputPath")

    def restored(self) -> None:
        assert self._timeline
        self._restarted_at = self.context.step
        with self._named_in_errors():
            self._stock(self._play(self._timeline, self._now + 1))

    def feed(self, events: np.ndarray | None = None, *, resume: bool = False, **lists: Any) -> None:
        """Play a camera's events, or `times`, `neurons` and perhaps `elements`, in place of all coming spikes."""
        with self._named_in_errors():
            if events is None:
                source = listed_source(self.extent.whole, **lists)
            else:
                source = camera_source(self.extent.whole, table_of_array(lambda: events), self._camera_clock)
            if self._timeline:  # otherwise the column has yet to start
                goes_on = resume or (self._restarted_at == self.context.step and not self.source)
                timeline = Timeline(
                    source, math.prod(self.size), self.context.dt, 0 if goes_on else self._now
                )
                self._stock(self._play(timeline, self._now + 1))
                if events is not None and not self._now:
                    self._warn_if_late(timeline)
        self.source = source

    # Keeping the back end supplied.

    def _play(self, timeline: Timeline, first: int) -> SteppedSpikes:
        coming, self._timeline = self._fetch(timeline, first), timeline
        return coming

    @cached_property
    def _own_places(self) -> np.ndarray:
        """For each neuron of the whole layer, its place in a batch element of the slot, or -1."""
        inside, places = self.published.interior(), np.full(math.prod(self.size), -1, np.int32)
        y, x, feature = np.ix_(*map(np.arange, inside.shape[1:]))
        own = inside.offset + y * inside.strides[1] + x * inside.strides[2] + feature
        places[self.extent.neurons()] = own.reshape(-1)
        return places

    def _fetch(self, timeline: Timeline, first: int) -> SteppedSpikes:
        """This rank's spikes, with their places in the slot. All ranks stop at the same step."""
        batch, own = timeline.source.batch, self.context.elements
        stop, steps, places, values = timeline.starting_at(
            first, self._places.size * batch // self.extent.whole[0]
        )
        stride = self._slot.size // len(own)
        if batch > 1:
            elements, neurons = np.divmod(places, len(self._own_places))
            places = np.where((elements >= own.start) & (elements < own.stop), self._own_places[neurons], -1)
            kept, places = places >= 0, places + (elements - own.start) * stride
        else:
            kept = (places := self._own_places[places]) >= 0
        if not kept.all():
            steps, places, values = steps[kept], places[kept], values[kept]
        if batch == 1 and len(own) > 1:
            places = (places[:, np.newaxis] + stride * np.arange(len(own))).reshape(-1)
            steps, values = steps.repeat(len(own)), values.repeat(len(own))
        return SteppedSpikes(stop, steps, places, values)

    def _stock(self, spikes: SteppedSpikes) -> None:
        self._stocked, self._restocking.step = spikes, spikes.stop
        if count := len(spikes.steps):
            self.context.write(self._places[:, :, :, :count], spikes.places)
            self.context.write(self._values[:, :, :, :count], spikes.values)

    def prepare_steps(self, due: Due, times: np.ndarray) -> None:
        if self._timeline and self._restocking in due:
            with self._named_in_errors():
                self._coming = self._fetch(self._timeline, self._now + 1)

    def before_steps(self, due: Due, times: np.ndarray) -> None:
        """A slot is cleared spike by spike if this stretch has filled it. Otherwise the host may have."""
        if self._restocking in due:
            self._stock(self._coming)
        starts = self._stocked.steps.searchsorted(self._now + 1 + np.arange(len(times) + 1))
        bounds, levels = np.full((len(times), 4), -1, np.int32), self.published.field.slots
        bounds[:, 2], bounds[:, 3] = starts[:-1], starts[1:]
        bounds[levels:, :2] = bounds[:-levels, 2:]
        self.context.backend.write_steps(self._bounds, self.context.step + 1, bounds.reshape(-1, 1, 1, 1, 4))
