"""The part of a SparseConn that gives each synapse its weight and its delay."""

from functools import cached_property

import numpy as np

from petapy.connections.parts import ConnectionPart
from petapy.connections.wiring import SynapseList
from petapy.connections.wiring.choice import WIRES, WITHOUT_FILE, numbers_of
from petapy.connections.wiring.drawing import DELAYS, WEIGHTS, Sampler, below, sampler_of, stream
from petapy.connections.wiring.matrices import are_among, partners_in, repeats
from petapy.core.distributions import Distribution
from petapy.core.forms import ValuesFile
from petapy.core.schema import REQUIRED, InputPath, PerSynapse, Real, declared, on
from petapy.errors import ModelError
from petapy.layers.activity import MOST_DELAY_STEPS
from petapy.layers.spiking.cell import Cell
from petapy.modelfile.text import value_text

# No draw of 32 bits lies further out than this.
_RAREST = 2.0**-33


class SynapseAttributes(ConnectionPart):
    weight = PerSynapse(
        REQUIRED, "One for all synapses, a distribution, or one for each of sources.", when=WITHOUT_FILE
    )
    weightSpread = Real(
        0.0,
        "Weights are uniform within this distance of weight.",
        at_least=0,
        when=WITHOUT_FILE,
        varies=WIRES,
    )
    delay = PerSynapse(
        (0.0,),
        "In time units: one for all, a distribution, or a list. "
        "A list has a value for each of sources, or else each synapse gets one of them at random.",
        at_least=0,
    )
    delayFile = InputPath("", "A matrix like synapseFile with each synapse's delay.", when=on("synapseFile"))

    def link(self) -> None:
        if self.delayFile and self.given("delay"):
            raise self.mistake("give either delay or delayFile, not both", "delay")
        if self.weightSpread and not isinstance(self.weight, float):
            raise self.mistake("weightSpread needs one number as weight", "weightSpread")
        if self.owner.choice.rule and not isinstance(self.weight, float | Distribution):
            raise self.mistake(
                "weight has a value for each synapse, so sources and targets must list them. "
                "With random wiring, give a number or a distribution",
                "weight",
            )

    @property
    def description(self) -> str:
        """The same for the same weights and delays."""
        own = declared(SynapseAttributes)
        texts = [
            f"{name} {value_text(own[name].recorded(getattr(self, name)))}"
            for name in own
            if self.given(name)
        ]
        return ", ".join([*texts, *filter(None, [self.owner.synapseFile])])

    # Weights.

    @cached_property
    def _weight_sampler(self) -> Sampler | None:
        if self.weightSpread:
            return sampler_of(
                Distribution("uniform", (self.weight - self.weightSpread, self.weight + self.weightSpread))
            )
        return sampler_of(self.weight) if isinstance(self.weight, Distribution) else None

    @property
    def has_equal_weights(self) -> bool:
        return not self.owner.synapseFile and isinstance(self.weight, float) and not self.weightSpread

    def weights(self, seed: int, block: int, count: int) -> np.ndarray:
        if not self._weight_sampler:
            return np.array(self.weight, np.float32)
        weights = self._weight_sampler(stream(seed, WEIGHTS, block), count)
        if not np.isfinite(weights).all():
            raise self.mistake(
                "a weight that was drawn is too large. Bound the distribution with max", "weight"
            )
        return weights

    @property
    def are_conductances(self) -> bool:
        post = self.owner.post
        return isinstance(post, Cell) and post.synapseType == "conductance" and self.owner.channelCode >= 0

    def objection_to(self, lowest: float) -> str:
        """If that is the lowest weight."""
        if lowest >= 0 or not self.are_conductances:
            return ""
        return (
            f"a weight is {lowest:.7g}, but {self.owner.post.subject} takes conductances, which cannot be "
            "negative. To inhibit, use positive weights with channelCode 1"
        )

    def initialize(self) -> None:
        if self.are_conductances:
            own = (self.context.read(x.rows.weights).min() for x in self.owner.store.shards if x.count)
            if objection := self.objection_to(
                min(self.context.ranks.everyone.gather_all(min(own, default=0)))
            ):
                advice = ". Give the distribution min: 0" * isinstance(self.weight, Distribution)
                raise self.mistake(objection + advice, "synapseFile" if self.owner.synapseFile else "weight")

    # Delays.

    def _too_long(self, parameter: str) -> ModelError:
        advice = ". Bound the distribution with min and max" if isinstance(self.delay, Distribution) else ""
        limit = f"{MOST_DELAY_STEPS} steps of dt, which is {MOST_DELAY_STEPS * self.context.dt:.10g}"
        return self.mistake(f"delays must be from 0 to {limit}{advice}", parameter)

    def _in_steps(self, delays: np.ndarray, parameter: str) -> np.ndarray:
        exact = np.divide(delays, self.context.dt, dtype=np.float64)
        steps = np.rint(exact)
        if ((exact < 0) | (steps > MOST_DELAY_STEPS)).any():
            raise self._too_long(parameter)
        if (abs(steps - exact) > 1e-3).any():
            self.warn("delays that are not multiples of dt are rounded to whole steps", parameter)
        return steps.astype(np.int16)

    @cached_property
    def _filed(self) -> SynapseList:
        entries = self.owner.choice.matrix_in("delayFile")
        return entries._replace(delays=self._in_steps(entries.weights, "delayFile"))

    @cached_property
    def listed_steps(self) -> np.ndarray:
        if len(steps := self._in_steps(numbers_of(self, "delay"), "delay")):
            return steps
        return np.zeros(1, np.int16)

    @cached_property
    def step_range(self) -> range:
        """All delays lie in it. Linking needs it, so a file of delays is read then, if it exists."""
        file = self.delayFile or (self.delay.path if isinstance(self.delay, ValuesFile) else "")
        if file and not self.context.document.find(file).exists():
            return range(1)
        if self.delayFile:
            # A delay that the file leaves out is 0.
            return range(int(self._filed.delays.max(initial=0)) + 1)
        if not isinstance(self.delay, Distribution):
            return range(int(self.listed_steps.min()), int(self.listed_steps.max()) + 1)
        extremes = self.delay.quantiles(np.array([_RAREST, 1 - _RAREST])) / self.context.dt
        shortest, longest = np.rint(extremes).clip(0, MOST_DELAY_STEPS).astype(int).tolist()
        return range(shortest, longest + 1)

    @cached_property
    def _delay_sampler(self) -> Sampler:
        return sampler_of(self.delay)

    @property
    def has_own_delays(self) -> bool:
        """Whether the model gives the delay of each synapse, so that a new one has none."""
        is_listed = self.owner.sources is not None and not isinstance(self.delay, Distribution)
        return len(self.step_range) > 1 and bool(self.delayFile or is_listed)

    def steps(self, seed: int, block: int, count: int) -> np.ndarray:
        if not isinstance(self.delay, Distribution):
            if len(self.step_range) == 1:
                return np.array(self.step_range.start, np.int16)
            return self.listed_steps[below(stream(seed, DELAYS, block), len(self.listed_steps), count)]
        exact = self._delay_sampler(stream(seed, DELAYS, block), count) * np.float32(1 / self.context.dt)
        if exact.min(initial=0) < 0 or exact.max(initial=0) > MOST_DELAY_STEPS + 0.5:
            raise self._too_long("delay")
        return np.rint(exact).astype(np.int16).clip(self.step_range.start, self.step_range[-1])

    # Synapses that are given.

    def for_given(self, synapses: SynapseList, seed: int) -> SynapseList:
        count = len(synapses.sources)
        if self.delayFile:
            return synapses._replace(delays=self._filed_steps(synapses))
        is_drawn = isinstance(self.delay, Distribution) or len(self.listed_steps) == 1
        if self.owner.synapseFile:
            return synapses._replace(delays=self.steps(seed, 0, count))
        weights = (
            self.weights(seed, 0, count)
            if isinstance(self.weight, float | Distribution)
            else numbers_of(self, "weight")
        )
        delays = self.steps(seed, 0, count) if is_drawn else self.listed_steps
        for name, values in {"weight": weights, "delay": delays}.items():
            if values.ndim and len(values) != count:
                raise self.mistake(f"{name} has {len(values)} values, but sources has {count}", name)
        return synapses._replace(weights=weights, delays=delays)

    def _filed_steps(self, synapses: SynapseList) -> np.ndarray:
        if not self.context.document.find(self.delayFile).exists():
            raise self.mistake(f"delayFile: there is no file {self.delayFile}", "delayFile")
        keys, filed = (x.keys(self.owner.matrix_shape[1]) for x in (synapses, self._filed))
        if np.array_equal(keys, filed):
            return self._filed.delays
        if not are_among(keys, filed).all():
            raise self.mistake("delayFile has delays where synapseFile has no synapse", "delayFile")
        counts, places = partners_in(filed, keys)
        if ((counts > 1) & (counts != repeats(keys))).any():
            raise self.mistake(
                "where a pair has several synapses, delayFile must have one entry for all or one for each",
                "delayFile",
            )
        return np.append(self._filed.delays, np.int16(0))[np.where(counts, places, -1)]
