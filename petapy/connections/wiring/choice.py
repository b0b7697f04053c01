"""The part of a SparseConn that says which neurons it joins."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from petapy.connections.parts import ConnectionPart
from petapy.connections.wiring import SynapseList, Wiring, wiring_of
from petapy.connections.wiring.distance import FALLOFFS, ByDistance, DistanceAxis
from petapy.connections.wiring.matrices import NO_DELAY, read_matrix
from petapy.connections.wiring.rules import ByInDegree, ByOutDegree, ByProbability, ByTotal, WiringRule
from petapy.core.distributions import Distribution
from petapy.core.forms import ValuesFile
from petapy.core.schema import REQUIRED, Choice, Flag, InputPath, Integer, PerSynapse, Real, When
from petapy.core.variation import fixed
from petapy.core.varying import read_values
from petapy.errors import DataError
from petapy.modelfile.form_text import ArrayText

WIRES = fixed("the synapses are made from it once")
RULES = ("probability", "inDegree", "outDegree", "numSynapses")
# A file of synapses goes before any rule, so that it can be set on a model that has one.
WITHOUT_FILE = When("synapseFile is not set", lambda c: not c.synapseFile)
_BY_RULE = When("the wiring is random", lambda c: not c.synapseFile and c.sources is None)
_BY_PROBABILITY = When("probability is set", lambda c: c.probability is not None)
_FALLS = When("falloff is not none", lambda c: c.falloff != "none")
_MOST = 2**53


def numbers_of(part: Any, parameter: str) -> np.ndarray:
    """A parameter that was given as a number, a list, an array or a .npy file."""
    value = getattr(part, parameter)
    try:
        if isinstance(value, ValuesFile):
            numbers = read_values(part.context.document.find(value.path))
        else:
            numbers = value.values if isinstance(value, ArrayText) else np.array(value, float, ndmin=1)
        if numbers.ndim != 1:
            raise ValueError(f"must have one axis, not the shape {numbers.shape}")
        if not (abs(numbers) <= np.finfo("f4").max).all():
            raise ValueError("must hold numbers that are finite in float32")
    except ValueError as error:
        raise part.mistake(f"{parameter} {error}", parameter) from None
    return numbers


class WiringChoice(ConnectionPart):
    """Checking a model reads no data, so synapses that are given count as none until `attach`."""

    synapseFile = InputPath(
        "", "Weights from scipy.sparse.save_npz: a row per pre neuron, a column per post neuron."
    )
    sources = PerSynapse(None, "The number of each synapse's pre neuron.", at_least=0, when=WITHOUT_FILE)
    targets = PerSynapse(
        REQUIRED,
        "The number of each synapse's post neuron.",
        at_least=0,
        when=When("sources is set", lambda c: c.sources is not None),
    )
    probability = Real(
        None,
        "That a given pre neuron reaches a given post neuron.",
        at_least=0,
        at_most=1,
        when=WITHOUT_FILE,
        varies=WIRES,
    )
    falloff = Choice(
        "none", "How the probability falls with distance.", of=["none", *FALLOFFS], when=_BY_PROBABILITY
    )
    radius = Real(
        REQUIRED, "The length of that fall, in the column's units.", above=0, when=_FALLS, varies=WIRES
    )
    wrapAround = Flag(False, "Opposite edges of the layers are neighbours.", when=_FALLS)
    inDegree = Integer(
        None, "Each post neuron has this many different sources.", at_least=0, when=WITHOUT_FILE
    )
    outDegree = Integer(
        None, "Each pre neuron has this many different targets.", at_least=0, when=WITHOUT_FILE
    )
    numSynapses = Integer(
        None,
        "This many, each between two random neurons. A pair may repeat.",
        at_least=0,
        at_most=_MOST,
        when=WITHOUT_FILE,
    )
    selfConnections = Flag(True, "Within one layer, a neuron may reach itself.", when=_BY_RULE)
    seed = Integer(
        None, "Seeds the wiring. Absent: randomSeed and the name do.", at_least=0, at_most=2**32 - 1
    )

    @cached_property
    def parameter(self) -> str:
        """The one that decides."""
        given = [name for name in ("synapseFile", "sources", *RULES) if getattr(self, name) not in (None, "")]
        if not given:
            raise self.mistake(
                f"it has no wiring. Give one of {', '.join(RULES)}, sources and targets, or synapseFile"
            )
        if len(given) > 1:
            raise self.mistake(f"give either {given[0]} or {given[1]}, not both", given[1])
        return given[0]

    @cached_property
    def rule(self) -> WiringRule | None:
        owner, name = self.owner, self.parameter
        if name not in RULES:
            return None
        sources, targets = owner.matrix_shape
        ends = sources, targets, owner.pre is owner.post and not self.selfConnections
        if name == "probability":
            return (
                ByProbability(*ends, self.probability) if self.falloff == "none" else self._by_distance(ends)
            )
        wanted, partners = getattr(self, name), (targets if name == "outDegree" else sources) - ends[2]
        if wanted > partners and (name != "numSynapses" or not partners):
            raise self.mistake(
                f"{name} is {wanted}, but a neuron has only {partners} possible partners", name
            )
        return {"inDegree": ByInDegree, "outDegree": ByOutDegree, "numSynapses": ByTotal}[name](*ends, wanted)

    def _by_distance(self, ends: tuple[int, int, bool]) -> ByDistance:
        pre, post, column = self.owner.pre, self.owner.post, self.context.settings
        if pre.size[:2] == post.size[:2] == (1, 1):
            raise self.mistake(
                "falloff needs neurons at different places, but both layers have one position. "
                "Spread them over nx and ny, in place of nf",
                "falloff",
            )
        y, x = (
            DistanceAxis(pre.size[n], post.size[n], (column.ny, column.nx)[n], self.wrapAround)
            for n in (0, 1)
        )
        return ByDistance(*ends, self.probability, self.falloff, self.radius, y, x)

    def link(self) -> None:
        _ = self.rule
        for name in ("sources", "targets"):
            if isinstance(getattr(self, name), Distribution):
                raise self.mistake(
                    f"{name} must be a list, an array or a file. For random ends use numSynapses", name
                )

    def attach(self) -> None:
        if not self.rule:
            _ = self.given_synapses

    @property
    def expected(self) -> float:
        """The number of synapses on all ranks, as far as it is known."""
        if self.rule:
            return self.rule.expected
        return len(self.given_synapses.sources) if "given_synapses" in vars(self) else 0

    @cached_property
    def given_synapses(self) -> SynapseList:
        """Without delays. Only those of a file have their weights."""
        if self.synapseFile:
            return self.matrix_in("synapseFile")
        sources, targets = map(
            self._neurons, ("sources", "targets"), (self.owner.pre, self.owner.post), self.owner.matrix_shape
        )
        if len(sources) != len(targets):
            raise self.mistake(
                f"sources has {len(sources)} values, but targets has {len(targets)}", "targets"
            )
        return SynapseList(sources, targets, np.zeros(()), NO_DELAY)

    def matrix_in(self, parameter: str) -> SynapseList:
        try:
            return read_matrix(
                self.context.document.find(getattr(self.owner, parameter)), self.owner.matrix_shape
            )
        except DataError as error:
            raise self.mistake(f"{parameter}: {error}", parameter) from None

    def _neurons(self, parameter: str, layer: Any, count: int) -> np.ndarray:
        numbers = numbers_of(self, parameter)
        for place in np.flatnonzero((numbers != np.rint(numbers)) | (numbers < 0) | (numbers >= count))[:1]:
            raise self.mistake(
                f"{parameter}[{place}] is {numbers[place]:.10g}, but the neurons of {layer.name} "
                f"have the numbers 0 to {count - 1}",
                parameter,
            )
        return numbers.astype(np.int32)

    def wiring(self, seed: int) -> Wiring:
        if self.rule:
            return partial(self._drawn, self.rule, seed)
        return wiring_of(self.owner.attributes.for_given(self.given_synapses, seed))

    def _drawn(self, rule: WiringRule, seed: int, wanted: range) -> Iterator[SynapseList]:
        attributes = self.owner.attributes
        for block, (sources, targets) in rule.blocks(seed, wanted):
            count = len(sources)
            yield SynapseList(
                sources, targets, attributes.weights(seed, block, count), attributes.steps(seed, block, count)
            ).onto(wanted)
