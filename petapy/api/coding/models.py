"""The models that a SparseCoder runs. One step encodes, learns from or decodes one batch."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from petapy.api.coding.groups import CoderLayer, MatchLayer, PlacedConn
from petapy.api.coding.planes import solid
from petapy.api.coding.tiling import Shape, Tiling
from petapy.api.model import Model
from petapy.layers.hyper import ConstantLayer, HyPerLayer
from petapy.layers.sparse_code import ResidualLayer
from petapy.modelfile.seeds import LEAST_SEED


@dataclass(frozen=True)
class SolverSettings:
    tiling: Tiling
    threshold: float
    positive: bool = True
    tol: float = 0.05
    max_steps: int = 5000
    backend: str = "auto"
    threads: int | None = None
    # If given, the threshold is hard, and the code settles as an LCA's with this time constant.
    tau: float | None = None
    device: int | None = None

    def cost(self, codes: np.ndarray) -> float:
        """What the codes add to the energy, beside half of the squared error."""
        if self.tau:
            return self.threshold**2 / 2 * np.count_nonzero(codes)
        return self.threshold * float(np.abs(codes).sum(dtype=np.float64))


@dataclass(frozen=True)
class CoderModel:
    """All that decides a column, so that one serves again for an equal description."""

    job: Literal["encode", "learn", "decode", "correlate"]
    settings: SolverSettings
    features: int
    # Of the data as the caller sees them, before they are laid out as planes.
    channels: int
    batch: int
    size: Shape
    is_masked: bool = False
    learning_rate: float = 0.0

    def build(self) -> Model:
        tiling = self.settings.tiling
        (windows, rows, columns), (frames, nyp, nxp) = solid(tiling.grid(self.size)), solid(tiling.patch)
        (_, height, width), stride, offsets = solid(self.size), solid(tiling.stride), solid(tiling.offsets)
        model = Model(
            ny=rows, nx=columns, nbatch=self.batch * windows, randomSeed=LEAST_SEED, errorOnNotANumber=False
        )
        image = {"nyScale": height / rows, "nxScale": width / columns, "nf": frames * self.channels}
        dictionary: dict[str, Any] = {"post": "Image", "plasticityFlag": False}
        if self.job == "decode":
            model.add(ConstantLayer, "Code", nf=self.features, sparseLayer=True, InitVType="ZeroV")
            model.add(HyPerLayer, "Image", phase=1, **image)
            dictionary["channelCode"] = 0
        else:
            model.add(ConstantLayer, "Image", **image)
            mask = model.add(ConstantLayer, "Mask", **image) if self.is_masked else ""
            self._add_code(model, mask, windows)
        if self.job == "learn":
            model.add(ResidualLayer, "Residual", phase=2, originalLayerName="Code", **image)
            dictionary = {"post": "Residual", "learningRate": self.learning_rate}
        model.add(
            PlacedConn,
            "Dictionary",
            pre="Code",
            nyp=nyp,
            nxp=nxp,
            yStride=stride[1],
            xStride=stride[2],
            yOffset=offsets[1] if tiling.axes > 1 else 0,
            xOffset=offsets[2],
            weightInitType="UniformWeight",
            normalizeMethod="none",
            **dictionary,
        )
        return model

    def _add_code(self, model: Model, mask: Any, windows: int) -> None:
        settings = self.settings
        frames, hop = solid(settings.tiling.patch)[0], solid(settings.tiling.stride)[0]
        model.add(
            MatchLayer if self.job == "correlate" else CoderLayer,
            "Code",
            phase=1,
            nf=self.features,
            inputLayerName="Image",
            maskLayerName=mask,
            dictionaryName="Dictionary",
            VThresh=settings.threshold,
            positive=settings.positive,
            tol=settings.tol,
            maxIterations=settings.max_steps,
            warnAtLimit=False,
            windows=windows,
            frames=frames,
            hop=hop,
            hardTau=settings.tau or 0,
        )
