"""The models that a SparseCoder runs. One step encodes, learns from or decodes one batch."""

from dataclasses import dataclass
from typing import Any, Literal

from petapy.api.coding.tiling import Pair, Tiling
from petapy.api.model import Model
from petapy.connections.dictionary import DictionaryConn
from petapy.layers.hyper import ConstantLayer, HyPerLayer
from petapy.layers.sparse_code import ResidualLayer, SparseCodeLayer
from petapy.modelfile.seeds import LEAST_SEED


@dataclass(frozen=True)
class SolverSettings:
    tiling: Tiling
    threshold: float
    positive: bool
    tol: float
    max_steps: int
    backend: str
    threads: int | None


@dataclass(frozen=True)
class CoderModel:
    """All that decides a column, so that one serves again for an equal description."""

    job: Literal["encode", "learn", "decode"]
    settings: SolverSettings
    features: int
    channels: int
    batch: int
    grid: Pair
    # Whether some images end within their last stride, or are smaller than others.
    is_masked: bool = False
    learning_rate: float = 0.0

    def build(self) -> Model:
        settings, (rows, columns) = self.settings, self.grid
        (nyp, nxp), (y_stride, x_stride) = settings.tiling
        model = Model(ny=rows, nx=columns, nbatch=self.batch, randomSeed=LEAST_SEED, errorOnNotANumber=False)
        image = {"nyScale": y_stride, "nxScale": x_stride, "nf": self.channels}
        dictionary: dict[str, Any] = {"post": "Image", "plasticityFlag": False}
        if self.job == "decode":
            model.add(ConstantLayer, "Code", nf=self.features, sparseLayer=True, InitVType="ZeroV")
            model.add(HyPerLayer, "Image", phase=1, **image)
            dictionary["channelCode"] = 0
        else:
            model.add(ConstantLayer, "Image", **image)
            model.add(
                SparseCodeLayer,
                "Code",
                phase=1,
                nf=self.features,
                inputLayerName="Image",
                maskLayerName=model.add(ConstantLayer, "Mask", **image) if self.is_masked else "",
                dictionaryName="Dictionary",
                VThresh=settings.threshold,
                positive=settings.positive,
                tol=settings.tol,
                maxIterations=settings.max_steps,
                warnAtLimit=False,
            )
        if self.job == "learn":
            model.add(ResidualLayer, "Residual", phase=2, originalLayerName="Code", **image)
            dictionary = {"post": "Residual", "learningRate": self.learning_rate}
        model.add(
            DictionaryConn,
            "Dictionary",
            pre="Code",
            nyp=nyp,
            nxp=nxp,
            weightInitType="UniformWeight",
            normalizeMethod="none",
            **dictionary,
        )
        return model
