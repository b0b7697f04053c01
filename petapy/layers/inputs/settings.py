"""The parameters of the input layers, and the helpers that they configure."""

from dataclasses import replace

from petapy.core.schema import (
    INT32_MAX,
    Choice,
    Flag,
    Integer,
    NumberList,
    Real,
    TwoDefaults,
    When,
    equals,
    on,
)
from petapy.core.variation import SCHEDULES, fixed
from petapy.datasets.framing import Framing
from petapy.datasets.jitter import JitterStream
from petapy.datasets.playlist import Playlist
from petapy.datasets.preprocessing import FILTERS
from petapy.layers.activity import NO_MARGIN
from petapy.layers.inputs.staging import StagedLayer
from petapy.modelfile.document import Entry

_CHANGES = When("displayPeriod is positive", lambda layer: layer.period > 0)
_HAS_FRACTION = When("displayPeriod has a fraction", lambda layer: layer.displayPeriod % 1)
_JITTERS = When("jitterChangeInterval is positive", lambda layer: layer.jitterChangeInterval > 0)
_SPECIFIED = equals("batchMethod", "bySpecified")
_RESIZES = on("autoResizeFlag")
_INTERPOLATES = When(
    "autoResizeFlag is set and interpolationMethod is bicubic",
    lambda layer: layer.autoResizeFlag and layer.interpolationMethod == "bicubic",
)
_ANCHORS = [vertical + horizontal for vertical in "tcb" for horizontal in "lcr"]
_JITTER_PARAMETERS = ("maxShiftX", "maxShiftY", "xFlipEnabled", "yFlipEnabled", "xFlipToggle", "yFlipToggle")


class _Period(Real):
    """A whole number stays an integer, with which a program can count steps."""

    def convert(self, entry: Entry) -> float:
        value = super().convert(replace(entry, spelling=None))
        return value if value % 1 else Integer(0, "").convert(replace(entry, value=value))


class _ChoiceByStart(Choice):
    """Characters after the word are ignored."""

    def convert(self, entry: Entry) -> str:
        words = (word for word in self.choices if str(entry.value).lower().startswith(word.lower()))
        return next(words, None) or super().convert(entry)


class InputSettings(StagedLayer, abstract=True):
    frames = Integer(1, "How many consecutive frames an item stacks as its features.", at_least=1)
    nf = Integer(1, "Features: those of one frame, times frames.", at_least=1)
    displayPeriod = _Period(0, "Time between items. 0: keep the first for ever.", varies=SCHEDULES)
    cutDisplayPeriod = Flag(
        TwoDefaults(petapy=False, petavision=True), "Drop the fraction of displayPeriod.", when=_HAS_FRACTION
    )
    writeFrameToTimestamp = Flag(True, "List the items shown in timestamps/NAME.txt.", when=_CHANGES)
    batchMethod = Choice(
        "byFile",
        "How the items are shared among the batch elements.",
        of=["byFile", "byList", "bySpecified", "random"],
        aliases={"byImage": "byFile", "byMovie": "byList"},
    )
    start_frame_index = NumberList(
        (), "For each batch element: items to skip at first.", at_least=0, at_most=INT32_MAX
    )
    skip_frame_index = NumberList(
        (), "For each batch element: its stride.", at_most=INT32_MAX, when=_SPECIFIED
    )
    resetToStartOnLoop = Flag(False, "After the end, return to start_frame_index.", when=_SPECIFIED)
    randomSeed = Integer(123456789, "Seeds the jitter, and with the column's seed the shuffle.")
    offsetAnchor = Choice(
        "tl",
        "Where picture and layer are aligned: top, centre or bottom, then left, centre or right.",
        of=_ANCHORS,
        aliases={anchor[::-1]: anchor for anchor in _ANCHORS},
    )
    offsetX = Integer(0, "Moves the window to the right over the picture.")
    offsetY = Integer(0, "Moves the window down over the picture.")
    autoResizeFlag = Flag(False, "Scale the picture to the layer.")
    aspectRatioAdjustment = Choice(
        "crop", "Fill the layer, or fit inside it.", of=["crop", "pad"], when=_RESIZES
    )
    interpolationMethod = _ChoiceByStart(
        "bicubic", "How to resample.", of=["bicubic", "nearestNeighbor"], when=_RESIZES
    )
    antialiasFlag = Flag(
        TwoDefaults(petapy=True, petavision=False), "Filter a picture that shrinks.", when=_INTERPOLATES
    )
    preprocess = Choice("none", "A filter for each picture, before it is normalised.", of=["none", *FILTERS])
    normalizeLuminanceFlag = Flag(False, "Normalise each picture.")
    normalizeStdDev = Flag(True, "To mean 0 and deviation 1, not to 0..1.", when=on("normalizeLuminanceFlag"))
    inverseFlag = Flag(False, "Swap dark and light.")
    padValue = Real(
        0.0,
        "The value of cells that the picture does not cover.",
        varies=fixed("it decides how items are framed, and whether the margin is stored"),
    )
    useInputBCflag = Flag(False, "Fill the margin from the picture too.")
    jitterChangeInterval = Integer(0, "How often shifts and flips are redrawn. 0: no jitter.")
    jitterChangeIntervalUnit = Choice(
        "displayPeriod", "The unit of that interval.", of=["displayPeriod", "timestep"], when=_JITTERS
    )
    maxShiftX = Integer(
        0, "Largest random shift sideways, in cells.", at_least=0, at_most=2**30, when=_JITTERS
    )
    maxShiftY = Integer(0, "Largest random shift up or down.", at_least=0, at_most=2**30, when=_JITTERS)
    xFlipEnabled = Flag(False, "Mirror left and right at random.", when=_JITTERS)
    yFlipEnabled = Flag(False, "Mirror top and bottom at random.", when=_JITTERS)
    xFlipToggle = Flag(False, "The left-right flip alternates instead.", when=_JITTERS)
    yFlipToggle = Flag(False, "The top-bottom flip alternates instead.", when=_JITTERS)

    def link(self) -> None:
        nbatch, dt = self.context.settings.nbatch, self.context.dt
        for name in ("start_frame_index", "skip_frame_index"):
            numbers = getattr(self, name)
            if len(numbers) not in (0, nbatch) or any(number % 1 for number in numbers):
                self.report(f"{name} needs one whole number for each of the {nbatch} batch elements", name)
        if self.nf % self.frames:
            self.report(
                f"nf counts the features of all {self.frames} frames, so for {self.nf} in each, "
                f"set it to {self.nf * self.frames}",
                "nf",
            )
        if self.preprocess != "none" and self.size[:2] == (1, 1):
            self.report(
                "preprocess filters across positions, but the layer has only one position. Remove it",
                "preprocess",
            )
        if not self.given("jitterChangeInterval"):
            for name in filter(self.given, _JITTER_PARAMETERS):
                self.report(f"{name} needs jitterChangeInterval; set that, or remove {name}", name)
        if self.period != self.displayPeriod:
            self.warn(
                f"displayPeriod {self.displayPeriod:g} is cut off to {self.period}, as in PetaVision. "
                "To keep the fraction, set cutDisplayPeriod to false",
                "displayPeriod",
            )
        steps = self.period / dt
        if steps > 0 and abs(steps - round(steps)) > 1e-6:
            self.warn(
                f"dt = {dt:g} does not divide displayPeriod, so items are not shown for exactly that "
                "time. Make it a multiple of dt",
                "displayPeriod",
            )
        super().link()

    @property
    def frame_features(self) -> int:
        return self.nf // self.frames

    @property
    def period(self) -> float:
        """The time between items."""
        return int(self.displayPeriod) if self.cutDisplayPeriod else self.displayPeriod

    @property
    def window_margin(self) -> tuple[int, int]:
        """How far the picture reaches beyond the layer."""
        return self.published.margin if self.useInputBCflag else NO_MARGIN

    @property
    def first_shuffle_seed(self) -> int:
        return self.context.seeds.column_seed + self.randomSeed

    def make_framing(self) -> Framing:
        (ny, nx, nf), (my, mx) = self.size, self.window_margin
        normalization = "deviation" if self.normalizeStdDev else "range"
        return Framing(
            window=(ny + 2 * my, nx + 2 * mx, nf),
            anchor=self.offsetAnchor,
            offset=(self.offsetY, self.offsetX),
            resize=self.aspectRatioAdjustment if self.autoResizeFlag else None,
            bicubic=self.interpolationMethod == "bicubic",
            antialias=self.antialiasFlag and _INTERPOLATES.holds(self),
            preprocess=None if self.preprocess == "none" else self.preprocess,
            normalize=normalization if self.normalizeLuminanceFlag else None,
            invert=self.inverseFlag,
            pad_value=self.padValue,
        )

    def make_playlist(self, count: int) -> Playlist:
        zeros = [0] * self.context.settings.nbatch
        return Playlist(
            count,
            self.batchMethod,
            starts=[int(start) for start in self.start_frame_index or zeros],
            skips=[int(max(skip, 1)) for skip in self.skip_frame_index or zeros],
            return_to_start=self.resetToStartOnLoop,
            seed=self.first_shuffle_seed,
        )

    def make_jitter(self) -> JitterStream | None:
        counts_items = self.jitterChangeIntervalUnit == "displayPeriod"
        if self.jitterChangeInterval <= 0 or (counts_items and self.period <= 0):
            return None
        return JitterStream(
            self.context.settings.nbatch,
            self.randomSeed,
            max_shifts=(self.maxShiftX, self.maxShiftY),
            flips=(self.xFlipEnabled, self.yFlipEnabled),
            toggles=(self.xFlipToggle, self.yFlipToggle),
        )
