"""Who is who in a run, from the record of its parameters.

The model is not built: a record must stay readable without its data and plugins.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from petapy.connections.identity import IdentConn
from petapy.core.distributions import Distribution
from petapy.core.forms import Course, ValuesFile, parse_form
from petapy.core.schema import Derived, Fixed, Param, TwoDefaults
from petapy.core.settings import ColumnSettings
from petapy.core.varying import with_file_read
from petapy.engine.keywords import built_in_keywords
from petapy.layers.inputs.base import InputLayer
from petapy.layers.lca import DescendingLayer
from petapy.layers.sparse_code import ReconstructionLayer, SparseCodeLayer
from petapy.layers.spiking.given import SpikeLayer
from petapy.layers.spiking.neuron import Neuron
from petapy.layers.spiking.retina import Retina
from petapy.modelfile.document import Document, Group
from petapy.modelfile.form_text import may_be_form
from petapy.storage.record import meant_keyword


@dataclass(frozen=True, eq=False)
class RecordedGroup:
    """The column, or one of its layers, connections or probes."""

    group: Group
    document: Document

    @property
    def name(self) -> str:
        return self.group.name

    @property
    def keyword(self) -> str:
        return self.group.keyword

    @cached_property
    def _class(self) -> type:
        keyword = meant_keyword(self.group)
        return ColumnSettings if keyword == "HyPerCol" else built_in_keywords().get(keyword, object)

    @property
    def is_built_in(self) -> bool:
        return self._class is not object

    def is_a(self, kind: type) -> bool:
        return issubclass(self._class, kind)

    def get(self, parameter: str, otherwise: Any = None) -> Any:
        """The recorded value, or else a plain default, or else `otherwise`. A form is a dictionary."""
        declared, entry = getattr(self._class, parameter, None), self.group.entries.get(parameter)
        if not isinstance(declared, Param):
            return otherwise if entry is None or entry.value is None else self._undeclared(entry.value)
        try:
            entry = entry and with_file_read(declared, entry, self.document)
        except ValueError:
            return self._undeclared(self.group.entries[parameter].value)
        try:
            value = declared.convert(entry) if entry and not isinstance(declared, Fixed) else declared.default
        except ValueError:
            value = declared.default
        if isinstance(value, Course | Distribution | ValuesFile):
            return value.pairs
        value = value.petavision if isinstance(value, TwoDefaults) else value
        return otherwise if value is None or isinstance(value, Derived) else value

    @staticmethod
    def _undeclared(value: Any) -> Any:
        """Of a variant or a plugin."""
        with suppress(ValueError):
            if may_be_form(value) and not isinstance(form := parse_form(value), str):
                return form.pairs
        return value

    @property
    def section(self) -> str:
        """A plugin's keyword is told by its parameters."""
        entries = self.group.entries
        guess = "connections" if "channelCode" in entries else "layers" if "phase" in entries else "probes"
        return getattr(self._class, "section", self.group.section or guess)

    @property
    def spikes(self) -> bool:
        return self.is_a(Neuron) or self.is_a(SpikeLayer) or (self.is_a(Retina) and self.get("spikingFlag"))

    @property
    def is_sparse_code(self) -> bool:
        return self.is_a(DescendingLayer) or self.is_a(SparseCodeLayer)

    @property
    def is_written(self) -> bool:
        return self.get("writeStep", 0) >= 0


class Link(NamedTuple):
    """A connection between two layers. `sign` is its channel's coefficient in the post layer's net input."""

    connection: RecordedGroup
    pre: str
    post: str
    sign: float


class Reconstruction(NamedTuple):
    """The names of a layer, and of the layer that a sparse code makes to look like it."""

    target: str
    copy: str


class Network:
    def __init__(self, document: Document, were_set: Collection[str] = ()) -> None:
        self._were_set = were_set
        self.column, *members = (RecordedGroup(group, document) for group in document.groups)
        self.members = {member.name: member for member in members}
        self.layers, self.connections, self.probes = (
            {member.name: member for member in members if member.section == section}
            for section in ("layers", "connections", "probes")
        )
        self.dt: float = self.column.get("dt")

    def size(self, layer: RecordedGroup) -> tuple[int, int, int]:
        """(ny, nx, nf)."""
        nf = int(layer.get("nf", 1))
        if layer.get("broadcastFlag"):
            return 1, 1, nf
        ny, nx = (round(layer.get(f"{n}Scale", 1) * self.column.get(n, 1)) for n in ("ny", "nx"))
        return ny, nx, nf

    def stacked_frames(self, member: RecordedGroup | None) -> int:
        """How many frames the features of a layer, or of a connection's post layer, are.

        A layer that has the size of such an input, as its error and its reconstruction do, is taken to be like it.
        """
        if member and member.name in self.connections:
            member = self.layers.get(self._ends(member)[1])
        if not member or member.name not in self.layers:
            return 1
        inputs = [x for x in self.layers.values() if x.is_a(InputLayer) and self.size(x) == self.size(member)]
        return member.get("frames") if member in inputs else max((x.get("frames") for x in inputs), default=1)

    def owner_of_array(self, array: str) -> RecordedGroup | None:
        """Whose output this is, or whose array in a checkpoint, such as `V1_A`."""
        owners = [name for name in self.members if f"{array}_".startswith(f"{name}_")]
        return self.members[max(owners, key=len)] if owners else None

    @property
    def display_period(self) -> float:
        """How long an input is shown. 0 if none ever changes."""
        periods = [(x.get("displayPeriod", 0), x.get("cutDisplayPeriod")) for x in self.layers.values()]
        return max([0, *(int(period) if is_cut else period for period, is_cut in periods)])

    @cached_property
    def links(self) -> list[Link]:
        links = []
        for connection in self.connections.values():
            pre, post = self._ends(connection)
            if pre in self.layers and post in self.layers:
                sign = _coefficients(self.layers[post]).get(connection.get("channelCode", -1), 0)
                links.append(Link(connection, pre, post, sign))
        return links

    def _ends(self, connection: RecordedGroup) -> tuple[str, str]:
        direction = 1
        for _ in self.connections:  # bounded, since a record may have been edited into a cycle
            original = self.connections.get(connection.get("originalConnName"))
            if connection.keyword != "FeedbackConn" or not original:
                break
            connection, direction = original, -direction
        pre, _, post = connection.name.partition("To")
        pre, post = connection.get("preLayerName", pre), connection.get("postLayerName", post)
        return (pre, post) if direction > 0 else (post, pre)

    def owner_of_weights(self, connection: RecordedGroup) -> RecordedGroup:
        for _ in self.connections:
            connection = self.connections.get(connection.get("originalConnName"), connection)
        return connection

    def _into(self, layer: str) -> list[Link]:
        return [link for link in self.links if link.post == layer and link.sign]

    def _upstream(self, layer: str) -> set[str]:
        found: set[str] = set()
        pending = [layer]
        while pending:
            new = {link.pre for link in self._into(pending.pop())} - found
            found |= new
            pending += new
        return found

    @cached_property
    def reconstructions(self) -> list[Reconstruction]:
        """An error layer takes the difference of a target and of what a code sends, and feeds that code."""
        found = []
        for error in self.layers:
            feeding, loop = self._into(error), [x for x in self.layers if error in self._upstream(x)]
            targets = [x.pre for x in feeding if x.sign > 0 and x.connection.is_a(IdentConn)]
            for subtracted in (link for link in feeding if link.sign < 0 and link.pre in loop):
                found += [
                    Reconstruction(target, copy) for target in targets for copy in self._copies(subtracted)
                ]
        for name, layer in self.layers.items():
            if layer.is_a(ReconstructionLayer) and (code := self.layers.get(layer.get("originalLayerName"))):
                found.append(Reconstruction(code.get("inputLayerName"), name))
        return list(dict.fromkeys(found))

    def _copies(self, subtracted: Link) -> Iterator[str]:
        """The layers that hold what a connection delivers."""
        if subtracted.connection.is_a(IdentConn):
            yield subtracted.pre
            return
        weights = self.owner_of_weights(subtracted.connection)
        for link in self.links:
            is_twin = link.pre == subtracted.pre and self.owner_of_weights(link.connection) is weights
            if is_twin and link.sign > 0 and self._into(link.post) == [link]:
                yield link.post

    @cached_property
    def dictionaries(self) -> list[RecordedGroup]:
        """The connections whose weights are worth a picture: those that learn, and those of a sparse code."""
        coding = {
            self.owner_of_weights(link.connection)
            for link in self.links
            if self.layers[link.pre].is_sparse_code
        }
        owners = (x for x in self.connections.values() if "weightInitType" in x.group.entries)
        return [x for x in owners if x in coding or self.learns(x)]

    def learns(self, connection: RecordedGroup) -> bool:
        """From the start, or since a program switched it on."""
        return bool(connection.get("plasticityFlag")) or f"{connection.name}.plasticityFlag" in self._were_set


def _coefficients(layer: RecordedGroup) -> dict[float, float]:
    channels, values = (np.ravel(layer.get(name, ())) for name in ("channelIndices", "channelCoefficients"))
    return {0: 1, 1: -1, **dict(zip(channels.tolist(), values.tolist(), strict=False))}
