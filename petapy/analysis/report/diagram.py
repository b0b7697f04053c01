"""The network as SVG: layers from top to bottom by phase, forward connections right, and the others left."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from petapy.analysis.network import Link, Network
from petapy.analysis.report.markup import tag
from petapy.layers.sparse_code import CodeFollower, SparseCodeLayer

# In pixels. The font has a fixed width.
_CHARACTER, _LINE, _LANE, _GAP = 7.3, 18, 12, 14
_LONGEST_LABEL = 36
_STYLES = ("excites", "inhibits", "other")
LEGEND = "Blue adds to a layer's input and red subtracts. Grey delivers nothing, or uses a further channel."


class _Box(NamedTuple):
    top: float
    height: float
    # On the left and on the right: the ends of connections, as (link, whether it arrives), from the top.
    ports: tuple[list[tuple[Link, bool]], ...]


def _label(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _readings(network: Network) -> Iterator[Link]:
    """A solving layer and its followers read other layers directly. The reader stands for the connection."""
    for name, layer in network.layers.items():
        if layer.is_a(SparseCodeLayer) or layer.is_a(CodeFollower):
            sources = map(layer.get, ("inputLayerName", "maskLayerName", "originalLayerName"))
            yield from (Link(layer, source, name, 1) for source in sources if source in network.layers)


def _name(link: Link) -> str:
    return link.connection.name if link.connection.section == "connections" else ""


class _Diagram:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.links = [*network.links, *_readings(network)]
        order = sorted(network.layers, key=lambda name: network.layers[name].get("phase", 0))
        self.rows = {name: row for row, name in enumerate(order)}
        self.lanes = self._choose_lanes()
        self.boxes: dict[str, _Box] = {}
        self.height = 2.0
        for name in order:
            ports = tuple(self._ports(name, side) for side in (0, 1))
            self.boxes[name] = _Box(self.height, _LINE * (max(2, *map(len, ports)) + 0.5), ports)
            self.height += self.boxes[name].height + _GAP
        self.box_width = 20 + _CHARACTER * max(len(line) for name in order for line in self._lines(name))
        names = [len(_label(_name(link))) for link in self.links]
        self.label_width = 20 + _CHARACTER * max(names, default=0)
        self.left = self.label_width + _LANE * (max(self.lanes.values(), default=0) + 1)

    def _side(self, link: Link) -> int:
        return int(self.rows[link.post] > self.rows[link.pre])

    def _span(self, link: Link) -> range:
        first, last = sorted((self.rows[link.pre], self.rows[link.post]))
        return range(first, last + 1)

    def _choose_lanes(self) -> dict[Link, int]:
        """Short connections run nearest to the boxes."""
        lanes: dict[Link, int] = {}
        taken: set[tuple[int, int, int]] = set()
        for link in sorted(self.links, key=lambda link: len(self._span(link))):
            lane = 0
            while taken & (cells := {(self._side(link), lane, row) for row in self._span(link)}):
                lane += 1
            taken |= cells
            lanes[link] = lane
        return lanes

    def _ports(self, layer: str, side: int) -> list[tuple[Link, bool]]:
        """In the order that keeps lines from crossing: upward ones first, the innermost at the edge."""

        def place(port: tuple[Link, bool]) -> tuple[int, int]:
            link, arrives = port
            leads_down = self.rows[link.pre if arrives else link.post] > self.rows[layer]
            return leads_down, -self.lanes[link] if leads_down else self.lanes[link]

        links = [link for link in self.links if self._side(link) == side]
        leaving = [(link, False) for link in links if link.pre == layer]
        return sorted(leaving + [(link, True) for link in links if link.post == layer], key=place)

    def _lines(self, name: str) -> tuple[str, str]:
        layer = self.network.layers[name]
        ny, nx, nf = self.network.size(layer)
        return _label(name), f"{_label(layer.keyword)}, {nx} x {ny} x {nf}"

    def _layer(self, name: str) -> Element:
        box, (title, detail) = self.boxes[name], self._lines(name)
        x, y = self.left + self.box_width / 2, box.top + box.height / 2
        return tag(
            "g",
            tag("title", name),
            tag("rect", x=self.left, y=box.top, width=self.box_width, height=box.height, rx=6),
            tag("text", title, x=x, y=y - 4, text_anchor="middle", font_weight="bold"),
            tag("text", detail, x=x, y=y + 13, text_anchor="middle"),
        )

    def _connection(self, link: Link) -> Element:
        side, style = self._side(link), _STYLES[0 if link.sign > 0 else 1 if link.sign < 0 else 2]
        edge, outward = self.left + side * self.box_width, 2 * side - 1
        start, end = (
            box.top + _LINE * (box.ports[side].index((link, arrives)) + 0.9)
            for box, arrives in ((self.boxes[link.pre], False), (self.boxes[link.post], True))
        )
        lane = edge + outward * (self.label_width + _LANE * self.lanes[link])
        connection, anchor = link.connection, "start" if side else "end"
        channel = connection.get("channelCode")
        return tag(
            "g",
            tag(
                "title",
                f"{connection.name}: {connection.keyword}{'' if channel is None else f', channel {channel}'}",
            ),
            tag("path", d=f"M{edge},{start} H{lane} V{end} H{edge}", fill="none"),
            tag(
                "polygon",
                points=f"{edge},{end} {edge + 9 * outward},{end - 4} {edge + 9 * outward},{end + 4}",
            ),
            tag("text", _label(_name(link)), x=edge + 12 * outward, y=start - 4, text_anchor=anchor),
            class_=style,
        )

    def svg(self) -> Element:
        width = 2 * self.left + self.box_width
        parts = [*map(self._layer, self.boxes), *map(self._connection, self.links)]
        size = {"width": width, "viewBox": f"0 0 {width} {self.height}"}
        return tag("svg", *parts, role="img", aria_label="The layers and their connections", **size)


def diagram(network: Network) -> Element:
    """The network must have a layer."""
    return _Diagram(network).svg()
