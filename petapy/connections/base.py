"""What every connection has: two layers, a channel, delays, and the parts that its keyword declares."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from petapy.connections.parts import ConnectionPart, declare_parts
from petapy.core.checking import SWITCH
from petapy.core.component import Component
from petapy.core.schedules import Due, PlannedOutput, Schedule
from petapy.core.schema import REQUIRED, Derived, Flag, Integer, NumberList, Reference
from petapy.core.state import StateEntry
from petapy.ir.fields import View
from petapy.ir.ops import Op
from petapy.layers.activity import MOST_DELAY_STEPS, TooLate
from petapy.layers.base import Layer
from petapy.layers.channels import CHANNELS, ReceivingLayer
from petapy.weights.weights import Weights


def _from_name(end: int) -> Derived:
    def layer_name(connection: "Connection") -> str:
        names = connection.name.split("To")
        is_named = connection.given("preLayerName") or connection.given("postLayerName")
        return names[end] if len(names) == 2 and not is_named else ""

    return Derived("from a name like AToB", layer_name)


class Connection(Component, abstract=True):
    section = "connections"

    preLayerName = Reference(_from_name(0), "The layer that sends. In YAML also `pre`.", to="layers")
    postLayerName = Reference(_from_name(1), "The layer that receives. In YAML also `post`.", to="layers")
    channelCode = Integer(
        REQUIRED,
        "0 excites, 1 inhibits, 2 to 4 are further channels, -1 delivers nothing.",
        at_least=-1,
        below=CHANNELS,
    )
    delay = NumberList((0.0,), "In time units: one value, or one for each arbor.", at_least=0)
    receiveGpu = Flag(False, "Without effect: --backend chooses the device.")
    initializeFromCheckpointFlag = Flag(
        False, "Take any weights of its own from the column's initializeFromCheckpointDir."
    )

    is_pointwise: ClassVar[bool] = False
    part_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__(abstract)
        declare_parts(cls)

    def parts(self) -> Iterator[ConnectionPart]:
        """Those that have work to do, in the order in which they were first declared."""
        return (part for name in self.part_names if (part := getattr(self, name)) and not part.is_idle)

    @cached_property
    def pre(self) -> Layer:
        return self._layer("preLayerName")

    @cached_property
    def post(self) -> Layer:
        return self._layer("postLayerName")

    def _layer(self, parameter: str) -> Layer:
        if not getattr(self, parameter):
            raise self.mistake(f"{parameter} is required, unless the connection has a name like AToB")
        return self.find(parameter, Layer)

    @property
    def arbors(self) -> int:
        return 1

    @cached_property
    def delays(self) -> list[int]:
        """For each arbor, in steps."""
        delays, dt = self.delay or (0.0,), self.context.dt
        if len(delays) not in (1, self.arbors):
            raise self.mistake(f"delay has {len(delays)} values, but there are {self.arbors} arbors", "delay")
        steps = [round(delay / dt) for delay in delays]
        if max(steps) > MOST_DELAY_STEPS:
            raise self.mistake(f"delay is {max(steps)} steps; the limit is {MOST_DELAY_STEPS}", "delay")
        if any(abs(count * dt - delay) > 1e-6 * dt for count, delay in zip(steps, delays, strict=True)):
            self.warn(
                f"delay is not a multiple of dt, and becomes {', '.join(map(str, steps))} steps", "delay"
            )
        return steps * (self.arbors // len(steps))

    def lag(self, arbor: int = 0) -> int:
        """Where an arbor finds the pre layer's activity, while the post layer receives."""
        return self.pre.lag_seen_by(self.post, self.delays[arbor])

    @cached_property
    def learns_from_restart(self) -> bool:
        """Whether the model switches learning on, in a run that goes on from a checkpoint without it."""
        before = next((x for x in self.context.document.recorded or () if x.name == self.name), None)
        switch = before.entries.get(SWITCH) if before else None
        return bool(switch and not switch.value and vars(self).get(SWITCH))

    def claim_activity(self) -> None:
        self.pre.published.require_delay(max(self.delays))

    def link(self) -> None:
        _ = self.pre, self.post, self.learns_from_restart
        self.claim_activity()
        if self.channelCode >= 0:
            if not isinstance(self.post, ReceivingLayer):
                raise self.mistake(
                    f"{self.post.subject} takes no input, so channelCode must be -1", "channelCode"
                )
            self.post.senders.append(self)  # type: ignore[arg-type]
        for part in self.parts():
            part.link()
        for part in (getattr(self, name) for name in self.part_names):
            if part and part.is_idle:
                part.reserve()

    def check_values(self) -> None:
        for part in self.parts():
            part.check_values()

    def settle_learning(self, learns: bool) -> None:
        """Between steps, wake the parts of a connection that has never learned. False takes back a failed try."""
        awake = list(self.parts())
        self.clock.settle(learns)  # type: ignore[attr-defined]
        vars(self).pop("_working_parts", None)
        woken = [part for part in self.parts() if part not in awake]
        if not learns:
            self.rule.forget()  # type: ignore[attr-defined]
        try:
            for part in woken:
                part.link()
            for other in self.context.components.values() if learns else ():
                if isinstance(other, Connection):
                    other.note_learner(self)
        except TooLate as error:
            raise self.mistake(
                f"it cannot start to learn, because {error.args[0]} does not keep the activity that it would need. "
                "Let the model give its parameters of learning, or start with plasticityFlag true and switch it off",
                "plasticityFlag",
            ) from None
        self.findings.raise_errors()
        for part in woken:
            part.allocate()
        for weights in self.held():
            weights.backend = self.context.backend
        for part in woken:
            part.initialize()

    def note_learner(self, connection: "Connection") -> None:
        """That connection, which may be this one, starts to learn between steps."""

    def allocate(self) -> None:
        for part in self.parts():
            part.allocate()

    def schedules(self) -> list[Schedule]:
        return [schedule for part in self.parts() for schedule in part.schedules()]

    def planned_output(self) -> Iterator[PlannedOutput]:
        return (output for part in self.parts() for output in part.planned_output())

    def held(self) -> list[Weights]:
        """Its own weights, and all else of their shape that it keeps on the back end."""
        return [weights for part in self.parts() for weights in part.held()]

    def attach(self) -> None:
        for part in self.parts():
            part.attach()

    def initialize(self) -> None:
        for part in self.parts():
            part.initialize()

    def state(self) -> Iterator[StateEntry]:
        for part in self.parts():
            for entry in part.state():
                entry.optional |= self.learns_from_restart
                yield entry

    def loaded(self) -> None:
        for part in self.parts():
            part.loaded()

    def restored(self) -> None:
        for part in self.parts():
            part.restored()

    @cached_property
    def _working_parts(self) -> list[ConnectionPart]:
        """For the calls that come with every stretch of steps."""
        return list(self.parts())

    def prepare_steps(self, due: Due, times: np.ndarray) -> None:
        for part in self._working_parts:
            part.prepare_steps(due, times)

    def after_steps(self, due: Due, times: np.ndarray) -> None:
        for part in self._working_parts:
            part.after_steps(due, times)

    def write_output(self, due: Due) -> None:
        for part in self._working_parts:
            part.write_output(due)

    def changes(self, due: Due) -> bool:
        """Whether a step with these things due changes weights of its own, before they are normalised."""
        return False

    @property
    def adds_by_map(self) -> bool:
        return self.is_pointwise

    def deliver_ops(self, target: View, accumulate: bool) -> list[Op]:
        """Set `target`, a channel of the post layer, to this connection's input, or add that to it."""
        raise NotImplementedError

    def stand_in(self, pre: Layer) -> Self:
        """The same synapses from another layer of the same shape. It draws no random numbers."""
        twin = copy.copy(self)
        twin.pre = pre
        return twin

    # After the last phase, each of these is asked of all connections before the next.

    def learn_ops(self, due: Due) -> list[Op]:
        return [op for part in self.parts() for op in part.learn_ops(due)]

    def follow_ops(self, due: Due) -> list[Op]:
        """For whatever copies weights that have just learned."""
        return []

    def normalize_ops(self, due: Due) -> list[Op]:
        """START is due if this is time 0."""
        return [op for part in self.parts() for op in part.normalize_ops(due)]
