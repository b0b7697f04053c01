"""A model for each family of keywords that petapy shares with PetaVision, as the text of a params file.

Each takes PetaVision 10 to 20 seconds on two cores, and writes its results in its last step.
"""

import json
from typing import NamedTuple

# Stands for the stop time.
END = "END"
WRITTEN = {"writeStep": END, "initialWriteTime": END}
SOFT_THRESHOLD = {"VThresh": 0.1, "AShift": 0.1, "AMin": 0}


class Family(NamedTuple):
    work: str
    groups: list
    size: int
    batch: int
    steps: int
    # How PetaVision uses the cores: a rank for each part of the "batch" or of the "rows", or "threads".
    # Ranks are faster, but each way to split changes some of its random draws.
    split: str = "batch"
    dt: float = 1
    # Of the difference's norm, as a share of the result's.
    tolerance: float = 1e-4
    # If the split changes PetaVision's numbers, those of a short run in one process are compared instead.
    split_changes_numbers: bool = False

    def params(self, fraction=1.0):
        """With a fraction of the steps."""
        stop = max(2, round(self.steps * fraction)) * self.dt
        column = {"nx": self.size, "ny": self.size, "nbatch": self.batch, "dt": self.dt, "stopTime": END}
        column |= {"progressInterval": END, "randomSeed": 1234567890, "outputPath": "output"}
        column |= {"checkpointWrite": False, "lastCheckpointDir": "output/Last"}
        lines = []
        for keyword, name, values in [("HyPerCol", "column", column), *self.groups]:
            lines.append(f'{keyword} "{name}" = {{')
            lines += [f"    {key} = {json.dumps(stop if x is END else x)};" for key, x in values.items()]
            lines.append("};")
        return "\n".join(lines) + "\n"


def photos(size=128, period=50, nf=3, **values):
    source = {"inputPath": f"data/photos{size}.txt", "displayPeriod": period, "batchMethod": "byFile"}
    return "ImageLayer", "Input", {"nf": nf, "phase": 0, "writeStep": -1, **source, **values}


def derived(keyword, name, phase, nf, scale=1, **values):
    shape = {"nxScale": scale, "nyScale": scale, "nf": nf}
    return keyword, name, {**shape, "phase": phase, "writeStep": -1, **values}


def layer(keyword, name, phase, nf, scale=1, **values):
    return derived(keyword, name, phase, nf, scale, **{"InitVType": "ZeroV", **values})


def link(keyword, pre, post, channel=0, **values):
    ends = {"preLayerName": pre, "postLayerName": post, "channelCode": channel}
    return keyword, f"{pre}To{post}", ends | values


def weighted(pre, post, patch, channel=0, keyword="HyPerConn", **values):
    start = {"weightInitType": "UniformRandomWeight", "wMinInit": -0.1, "wMaxInit": 0.1}
    usual = {"nxp": patch, "nyp": patch, "normalizeMethod": "none", "plasticityFlag": False, "writeStep": -1}
    return link(keyword, pre, post, channel, **start | usual | values)


def transpose(pre, post, original):
    return link("TransposeConn", pre, post, originalConnName=original, writeStep=-1)


def features(nf, **values):
    """A layer with many features that costs little: it follows the input only when that changes."""
    return [
        photos(),
        layer("ANNLayer", "Features", 1, nf, triggerLayerName="Input", **values),
        weighted("Input", "Features", 1, wMinInit=-1, wMaxInit=1),
    ]


def chain(source, nf, *stages):
    """Layers of which each gets the one before."""
    groups = []
    for phase, (keyword, values) in enumerate(stages, 2):
        name = keyword.removesuffix("Layer")
        groups += [layer(keyword, name, phase, nf, **values), link("IdentConn", source, name)]
        source = name
    return groups


def pointwise():
    return [
        *features(8),
        *chain(
            "Features",
            8,
            ("LeakyIntegrator", {"integrationTime": 5}),
            ("ANNErrorLayer", {"errScale": 0.2}),
            ("ANNLayer", {"verticesV": [-1, 0, 1], "verticesA": [-0.5, 0, 1]}),
            ("ANNSquaredLayer", {}),
            ("PtwiseProductLayer", {}),
            ("MaskLayer", {"maskMethod": "maskFeatures", "featureIdxs": [1, 5]}),
            ("FirmThresholdCostLayer", {"VThresh": 0.5, "VWidth": 0.5, **WRITTEN}),
        ),
        link("RescaleConn", "Features", "PtwiseProduct", 1, scale=0.5),
        derived("CloneVLayer", "Clone", 9, 8, originalLayerName="Mask", **WRITTEN),
        derived("SigmoidLayer", "Sigmoid", 9, 8, originalLayerName="ANN", Vrest=-1, VthRest=1, **WRITTEN),
    ]


def rescaling():
    """PetaVision sums whole layers in float32, which limits the agreement."""
    methods = ["maxmin", "meanstd", "l2", "pointmeanstd", "pointResponseNormalization", "softmax", "logreg"]
    return features(16) + [
        derived("RescaleLayer", method, 2, 16, originalLayerName="Features", rescaleMethod=method, **WRITTEN)
        for method in methods
    ]


def recoding():
    return [
        photos(nf=1),
        derived("BinningLayer", "Bins", 1, 16, originalLayerName="Input", **WRITTEN),
        derived("BinningLayer", "Smooth", 1, 16, originalLayerName="Input", binSigma=1.5, **WRITTEN),
        derived("BackgroundLayer", "Background", 2, 17, originalLayerName="Bins", **WRITTEN),
        layer("HyPerLayer", "Winner", 2, 1, **WRITTEN),
        link("WTAConn", "Smooth", "Winner"),
    ]


def noise():
    """PetaVision's Gaussian noise does not follow its seed, so that layer is not compared."""
    stages = ("DropoutLayer", {"probability": 30, **WRITTEN}), ("GaussianNoiseLayer", {"sigma": 0.1})
    return features(8) + chain("Features", 8, *stages)


def coding():
    """ISTA steps by the sign of each value, which magnifies rounding."""
    groups = [photos(32, 200)]
    for name, own in [("MomentumLCA", {"LCAMomentumRate": 0.5}), ("ISTA", {})]:
        error, values = (
            f"{name}Error",
            {"VThresh": 0.3, "AShift": 0.3, "AMin": 0, "timeConstantTau": 100, **own},
        )
        groups += [
            layer("HyPerLayer", error, 1, 3, **WRITTEN),
            layer(f"{name}Layer", name, 2, 64, 0.5, sparseLayer=True, **values),
            link("IdentConn", "Input", error),
            weighted(name, error, 8, 1, normalizeMethod="normalizeL2"),
            transpose(error, name, f"{name}To{error}"),
        ]
    return groups


def arbors():
    return [
        photos(period=4),
        layer("ANNLayer", "Motion", 1, 16, 0.5, **SOFT_THRESHOLD, **WRITTEN),
        layer("HyPerLayer", "Pooled", 2, 8, 0.5, **WRITTEN),
        weighted("Input", "Motion", 3, numAxonalArbors=8, delay=list(range(8))),
        weighted("Motion", "Pooled", 3, numAxonalArbors=4, delay=[0, 2, 4, 6]),
    ]


def local_fields(**values):
    return [
        photos(period=10),
        layer("ANNLayer", "Hidden", 1, 8, **SOFT_THRESHOLD),
        weighted("Input", "Hidden", 7, sharedWeights=False, **values),
    ]


def not_shared():
    return [
        *local_fields(),
        layer("HyPerLayer", "Back", 2, 3, **WRITTEN),
        transpose("Hidden", "Back", "InputToHidden"),
    ]


def learning_not_shared():
    learning = {"plasticityFlag": True, "dWMax": 1e-4, "weightUpdatePeriod": 1}
    return local_fields(normalizeMethod="normalizeL2", **learning, **WRITTEN)


def learning_shared():
    learning = {"plasticityFlag": True, "dWMax": 0.01, "weightUpdatePeriod": 1, "momentumMethod": "viscosity"}
    copy = {"originalConnName": "InputToHidden", "normalizeMethod": "normalizeMax", "writeStep": -1}
    return [
        photos(period=10),
        layer("ANNLayer", "Hidden", 1, 32, 0.5, **SOFT_THRESHOLD),
        layer("HyPerLayer", "Copy", 1, 32, 0.5, **WRITTEN),
        weighted(
            "Input", "Hidden", 5, 0, "MomentumConn", normalizeMethod="normalizeL2", **learning, **WRITTEN
        ),
        link("CopyConn", "Input", "Copy", **copy),
    ]


def stochastic(from_post):
    release = {"pvpatchAccumulateType": "stochastic", "updateGSynFromPostPerspective": from_post}
    return [
        photos(),
        layer("HyPerLayer", "Released", 1, 8, **WRITTEN),
        weighted("Input", "Released", 7, **release),
    ]


def pooling():
    groups = features(32)
    for name, patch in [("max", 1), ("avg", 3), ("sum", 1)]:
        how = {"nxp": patch, "nyp": patch, "pvpatchAccumulateType": f"{name}pooling"}
        groups += [
            layer("HyPerLayer", name, 2, 32, 0.5, **WRITTEN),
            link("PoolingConn", "Features", name, **how),
        ]
    return groups


def probes():
    def probe(keyword, name, **values):
        return keyword, name, {"probeOutputFile": f"{name}.txt", **values}

    term = {"targetLayer": "Leaky", "energyProbe": "Energy"}
    return [
        photos(32, 500),
        layer("LeakyIntegrator", "Leaky", 1, 3, integrationTime=20, **SOFT_THRESHOLD),
        link("IdentConn", "Input", "Leaky"),
        probe("StatsProbe", "Activity", targetLayer="Leaky"),
        probe("StatsProbe", "Potential", targetLayer="Leaky", buffer="V"),
        probe("ColumnEnergyProbe", "Energy"),
        probe("L0NormProbe", "L0", **term),
        probe("L1NormProbe", "L1", **term),
        probe("L2NormProbe", "L2", **term),
        probe("FirmThresholdCostFnProbe", "Firm", VThresh=0.5, VWidth=0.5, **term),
        probe("QuotientProbe", "Ratio", numerator="L1", denominator="L2", message="ratio"),
    ]


def spiking():
    """A relay keeps the retina free of a margin, with which PetaVision's ranks would change its draws."""
    positive = {"wMinInit": 0.2, "wMaxInit": 1, "normalizeMethod": "normalizeSum"}
    return [
        photos(period=100, nf=1),
        derived("Retina", "Retina", 1, 1, sparseLayer=True, foregroundRate=60, backgroundRate=5),
        layer("HyPerLayer", "Relay", 2, 1, sparseLayer=True),
        derived("LIFGap", "Cells", 3, 1, sparseLayer=True),
        derived("GapLayer", "Gap", 4, 1, originalLayerName="Cells", mirrorBCflag=True, **WRITTEN),
        link("IdentConn", "Input", "Retina"),
        link("IdentConn", "Retina", "Relay"),
        weighted("Relay", "Cells", 9, strength=4, **positive),
        weighted("Gap", "Cells", 3, 3, strength=0.5, **positive),
    ]


def images():
    resizing = {"autoResizeFlag": True, "aspectRatioAdjustment": "crop", "interpolationMethod": "bicubic"}
    return [photos(period=1, normalizeLuminanceFlag=True, normalizeStdDev=True, **resizing, **WRITTEN)]


FAMILIES = {
    "pointwise": Family("Nine kinds of pointwise layer, 128x128x8", pointwise(), 128, 2, 700),
    "rescaling": Family(
        "Seven methods of `RescaleLayer`, 128x128x16", rescaling(), 128, 2, 450, tolerance=1e-3
    ),
    "recoding": Family("Binning, background and winner, 128x128x16", recoding(), 128, 1, 5000, "rows"),
    "noise": Family("Dropout and Gaussian noise, 128x128x8", noise(), 128, 2, 3000),
    "coding": Family(
        "`MomentumLCALayer` and `ISTALayer`, 64 features of 8x8", coding(), 32, 16, 550, tolerance=5e-3
    ),
    "arbors": Family("8 and 4 arbors with delays, 128x128", arbors(), 128, 2, 700),
    "not_shared": Family("5.8 million weights, and their transpose", not_shared(), 64, 8, 300, "rows"),
    "learning_not_shared": Family(
        "The same, learning in each step",
        learning_not_shared(),
        64,
        8,
        450,
        "rows",
        split_changes_numbers=True,
    ),
    "learning_shared": Family("Momentum in each step, and a `CopyConn`", learning_shared(), 128, 2, 550),
    "stochastic": Family("Release from dense activity, 7x7x8", stochastic(False), 128, 2, 60, "threads"),
    "stochastic_post": Family("The same from the post side", stochastic(True), 128, 2, 40, "threads"),
    "pooling": Family("Maximum, mean and sum of 128x128x32", pooling(), 128, 2, 400),
    "probes": Family("Eight probes that print in each step, 32x32x3", probes(), 32, 8, 16000),
    "spiking": Family("`Retina` and `LIFGap`, 128x128", spiking(), 128, 1, 11000, "rows", 0.25),
    "images": Family("New images in each step, resized to 96x96", images(), 96, 8, 600),
}
