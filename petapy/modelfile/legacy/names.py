"""PetaVision's retired keywords and parameters, and what has become of them."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Only PetaVision's own keywords are translated: a newer one may give an old name a meaning of its own.
INPUT_LAYERS = _names("ImageLayer PvpLayer PvpListLayer")
LCA_LAYERS = _names("HyPerLCALayer MomentumLCALayer ISTALayer")
LAYERS = (INPUT_LAYERS | LCA_LAYERS) | _names(
    """HyPerLayer ANNLayer ANNErrorLayer ANNSquaredLayer PtwiseProductLayer PtwiseQuotientLayer
    LeakyIntegrator FirmThresholdCostLayer DependentFirmThresholdCostLayer MaskLayer DropoutLayer
    GaussianNoiseLayer ConstantLayer CloneVLayer SigmoidLayer RescaleLayer BackgroundLayer BinningLayer
    PoolingIndexLayer InputRegionLayer FilenameParsingLayer Retina LIF LIFGap GapLayer"""
)
LEARNING_CONNECTIONS = _names("HyPerConn MomentumConn")
CONNECTIONS = LEARNING_CONNECTIONS | _names(
    """CloneConn PlasticCloneConn CopyConn TransposeConn FeedbackConn IdentConn RescaleConn WTAConn
    PoolingConn TransposePoolingConn"""
)

NEW_KEYWORDS = {
    "Movie": "ImageLayer",
    "MoviePvp": "PvpLayer",
    "Image": "ImageLayer",
    "ImagePvp": "PvpLayer",
    "ANNNormalizedErrorLayer": "ANNErrorLayer",
    "ANNTriggerUpdateOnNewImageLayer": "ANNLayer",
    "FilenameParsingGroundTruthLayer": "FilenameParsingLayer",
    "KernelConn": "HyPerConn",
    "CloneKernelConn": "CloneConn",
    "GapConn": "HyPerConn",
    "QuotientColProbe": "QuotientProbe",
}

# Parameters that were renamed together with their keyword.
RENAMED_WITH_KEYWORD = {
    "ANNTriggerUpdateOnNewImageLayer": ("movieLayerName", "triggerLayerName"),
    "FilenameParsingGroundTruthLayer": ("movieLayerName", "inputLayerName"),
    "QuotientColProbe": ("valueDescription", "message"),
}

RENAMED_IN_LAYERS = {
    "VMin": "AMin",
    "VMax": "AMax",
    "VShift": "AShift",
    "writeSparseActivity": "sparseLayer",
    "imageListPath": "inputPath",
    "imagePath": "inputPath",
    "useImageBCflag": "useInputBCflag",
    "noiseOnFreq": "foregroundRate",
    "noiseOffFreq": "backgroundRate",
}

NEW_VALUES = {
    ("batchMethod", "byImage"): "byFile",
    ("batchMethod", "byMovie"): "byList",
    ("weightInitType", "InitGauss2DWeights"): "Gauss2DWeight",
}

# Bookkeeping, and what is now automatic.
WITHOUT_EFFECT = _names(
    """filenamesContainLayerNames filenamesContainConnectionNames selfFlag shrinkPatches echoFramePathnameFlag
    marginWidth keepKernelsSynchronized shmget_flag outputNamesOfLayersAndConns suppressLastOutput
    writeSparseValues numChannels no slopeErrorStd flipOnTimescaleError gpuGroupIdx numXLocal numYLocal
    numFLocal preDataLocal printTimescales dataType checkpointReadDir checkpointReadDirIndex"""
)

# Switches on which results depended: the value that means "off", and what to do if it is on.
REFUSED_WHEN_ON = {
    "restart": (0, "use initializeFromCheckpointDir"),
    "jitterFlag": (0, "use jitterChangeInterval with maxShiftX and maxShiftY"),
    "initFromLastFlag": (0, 'use weightInitType = "FileWeight"'),
    "randomMovie": (0, 'the nearest is batchMethod = "random"'),
    "symmetrizeWeights": (0, ""),
    "checkpointRead": (0, "remove it and name the checkpoint with -c"),
    "preActivityIsNotRate": (0, "scale the weights"),
    "convertRateToSpikeCount": (0, "scale the weights"),
    "startTime": (0, "time now starts at 0"),
    "normalize_zero_offset": (0, 'use normalizeMethod = "normalizeContrastZeroMean"'),
    "useWindowPost": (0, ""),
    "numWindowX": (1, ""),
    "numWindowY": (1, ""),
    "invert": (0, "use inverseFlag of an input layer"),
    "useListOfArborFiles": (0, "merge the files into one PVP file"),
    "combineWeightFiles": (0, "merge the files into one PVP file"),
    "useMask": (0, "a MaskLayer for the error comes nearest, but is not the same in general"),
    "stdpFlag": (0, "see STDPConn"),
    "dVThresh": (0, ""),
    "clearGSynInterval": (0, ""),
    "batchPeriod": (1, "use the column's nbatch"),
    "defaultInitializeFromCheckpointFlag": (
        0,
        "set initializeFromCheckpointFlag in each group that lacks it",
    ),
}

# The column's old adaptive step, and AdaptiveTimeScaleProbe's names for its parameters.
TIME_SCALE_PARAMETERS = {
    "dtAdaptController": "targetName",
    "dtScaleMax": "baseMax",
    "dtScaleMin": "baseMin",
    "dtChangeMax": "tauFactor",
    "dtChangeMin": "growthFactor",
    "dtAdaptTriggerLayerName": "triggerLayerName",
    "dtAdaptTriggerOffset": "triggerOffset",
}

OLD_STDP_PARAMETERS = ("ampLTP", "ampLTD", "tauLTP", "tauLTD", "stdpFlag")

_WRITE_THE_LAYER = "write the layer and pick the neuron from its file"
_RETIRED_HINTS = {
    "WTALayer": "WTAConn is not the same: it delivers the largest value, and WTALayer gave its feature",
    "PointProbe": _WRITE_THE_LAYER,
    "PointLIFProbe": _WRITE_THE_LAYER,
    "PointLCALIFProbe": _WRITE_THE_LAYER,
}
_RETIRED = _names(
    """CliqueLayer CliqueConn CliqueApplyConn SiblingConn ODDLayer ODDConn NoSelfKernelConn MLPForwardLayer
    MLPSigmoidLayer MLPOutputLayer MLPErrorLayer CIFARGTLayer BatchConn GradientCheckConn LabelLayer
    LabelErrorLayer OjaSTDPConn LCALIFLayer LCALIFLateralConn Patterns ImprintConn ImageFromMemoryBuffer
    LogLatWTAGenLayer SoundStream NewCochlearLayer GenColProbe"""
)


def retired_keyword_message(keyword: str) -> str | None:
    """What to tell the user about an unknown keyword, if PetaVision once had it."""
    if keyword in NEW_KEYWORDS:
        return f"{keyword} is retired from PetaVision; use {NEW_KEYWORDS[keyword]}"
    if keyword in _RETIRED_HINTS:
        return f"{keyword} is retired from PetaVision; {_RETIRED_HINTS[keyword]}"
    return f"{keyword} is retired from PetaVision and has no successor" if keyword in _RETIRED else None
