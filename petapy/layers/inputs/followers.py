"""Layers that describe the items of an input layer."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from petapy.core.schedules import Schedule
from petapy.core.schema import REQUIRED, Derived, Flag, InputPath, Real, Reference, TwoDefaults, unread
from petapy.core.variation import only_when_set
from petapy.datasets.labels import WholeNames
from petapy.datasets.lists import read_lines
from petapy.errors import DataError
from petapy.layers.activity import NO_MARGIN
from petapy.layers.inputs.base import Follower, InputLayer, Shown

_WITH_ITEM = only_when_set("the labels are made once for each item")


class InputRegionLayer(Follower):
    """1 where an input layer's picture is, and 0 where it is padded."""

    originalLayerName = Reference(REQUIRED, "An input layer of the same size.", to="layers")
    valueBC = unread(0.0)
    sparseLayer = unread(False)
    triggerLayerName = unread("")

    saves_activity = False
    saves_update_time = False

    @cached_property
    def original(self) -> InputLayer:
        return self.find("originalLayerName", InputLayer, "an input layer")

    @cached_property
    def schedule(self) -> Schedule:
        return self.original.schedule

    @property
    def phase(self) -> int:  # type: ignore[override]
        return self.original.phase

    @property
    def mirrorBCflag(self) -> bool:  # type: ignore[override]
        return self.original.mirrorBCflag

    @property
    def fills_margin(self) -> bool:  # type: ignore[override]
        return self.original.useInputBCflag

    def link(self) -> None:
        super().link()
        self.require_size(self.original, "originalLayerName")
        self.published.tie(self.original.published)
        self.original.followers.append(self)

    def describe(self, items: list[Shown]) -> np.ndarray:
        masks = np.zeros(self.staged.shape, np.float32)
        for mask, item in zip(masks, items, strict=True):
            _, here = self.overlap(item.covered, self.original.window_margin)
            mask[here] = 1
        return masks


class FilenameParsingLayer(Follower):
    """Labels: feature f says whether line f of a class list is named in the path of an input layer's item."""

    inputLayerName = Reference(REQUIRED, "An input layer of a later phase.", to="layers")
    classList = InputPath(
        Derived("outputPath/classes.txt", lambda layer: ""), "A text file with a line for each feature."
    )
    matchWholeNames = Flag(
        TwoDefaults(petapy=True, petavision=False),
        "A class is the name of a folder or a word of a file's name, not any part of the path.",
    )
    gtClassTrueValue = Real(1.0, "The value for a class that matches.", varies=_WITH_ITEM)
    gtClassFalseValue = Real(-1.0, "The value for one that does not.", varies=_WITH_ITEM)

    shows_at_once = False
    # With the paths that it was made for, since feeding the input layer changes them.
    _whole_names: tuple[Sequence[str], WholeNames] | None = None

    @cached_property
    def input(self) -> InputLayer:
        return self.find("inputLayerName", InputLayer, "an input layer")

    @cached_property
    def schedule(self) -> Schedule:
        return self.input.schedule

    def link(self) -> None:
        super().link()
        if not hasattr(self.input, "inputPath"):
            raise self.mistake(f"{self.input.subject} has no file names", "inputLayerName")
        if self.input.phase <= self.phase:
            raise self.mistake(
                f"its phase must be below {self.input.phase}, that of {self.input.name}", "phase"
            )
        self.input.followers.append(self)

    @property
    def _class_list(self) -> Path:
        return self.context.document.find(self.classList or f"{self.context.settings.outputPath}/classes.txt")

    def files_read(self) -> Iterable[Path]:
        return [self._class_list]

    @cached_property
    def classes(self) -> list[str]:
        path = self._class_list
        try:
            lines = read_lines(path)
        except DataError as error:
            raise self.mistake(str(error), "classList") from None
        if len(lines) != self.nf or self.matchWholeNames:
            # To PetaVision a blank line is a class that matches everything. Here only if the count needs it.
            lines = list(filter(None, lines))
        if len(lines) != self.nf:
            raise self.mistake(f"{path} has {len(lines)} classes, but nf is {self.nf}", "classList")
        if "" in lines:
            self.warn_in_run(
                f"line {lines.index('') + 1} of {path} is blank, so it matches every item", "classList"
            )
        return lines

    def _matches(self, item: int) -> list[bool]:
        assert self.input.source
        entries = self.input.source.entries
        paths = entries or (vars(self.input)["inputPath"],)
        path = paths[item if entries else 0]
        if not self.matchWholeNames:
            return [name in path for name in self.classes]
        if not self._whole_names or self._whole_names[0] is not entries:
            self._whole_names = (entries, WholeNames(self.classes, paths))
        return self._whole_names[1].matches(path)

    def initialized(self) -> None:
        super().initialized()
        if self._whole_names and (remark := self._whole_names[1].likely_mistake()):
            self.warn_in_run(remark, "classList")

    def describe(self, items: list[Shown]) -> np.ndarray:
        matches = np.array([self._matches(item.item) for item in items])
        labels = np.where(matches, self.gtClassTrueValue, self.gtClassFalseValue)
        values = np.zeros(self.staged.shape, np.float32)
        _, inside = self.overlap((slice(0, self.size[0]), slice(0, self.size[1])), NO_MARGIN)
        values[:, *inside] = labels[:, np.newaxis, np.newaxis]
        return values
