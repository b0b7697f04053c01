"""What PetaVision writes into its own pv.params for a connection draws no warning."""

import pytest

from petapy.engine.building import build_model
from petapy.errors import Findings
from petapy.modelfile.reading import read_model

EVERY = "initializeFromCheckpointFlag = false; channelCode = 0;"
FORWARD, BACK = 'preLayerName = "A"; postLayerName = "B";', 'preLayerName = "B"; postLayerName = "A";'
DELIVERY = """receiveGpu = false; pvpatchAccumulateType = "convolve"; updateGSynFromPostPerspective = false;
    delay = [0.000000];"""
WRITING = "writeStep = 1; initialWriteTime = 0; writeCompressedWeights = false;"
OWN = f"""{FORWARD} {DELIVERY} {WRITING} numAxonalArbors = 1; nxp = 1; nyp = 1; nfp = 1; sharedWeights = true;
    writeCompressedCheckpoints = false; weightInitType = "UniformWeight"; initWeightsFile = NULL; weightInit = 1;
    connectOnlySameFeatures = false; normalizeMethod = "none"; plasticityFlag = true; triggerLayerName = NULL;
    weightUpdatePeriod = 1; initialWeightUpdateTime = 0; immediateWeightUpdate = true; weightL1Decay = 0;
    weightL2Decay = 0; dWMax = 1; dWMaxDecayInterval = 0; dWMaxDecayFactor = 0; normalizeDw = true;
    combine_dW_with_W_flag = false;"""
RECORDS = {
    "HyPerConn": OWN,
    "MomentumConn": f'{OWN} momentumMethod = "simple"; timeConstantTau = 0.25; initPrev_dWFile = "";',
    "PoolingConn": f"""{FORWARD} receiveGpu = false; pvpatchAccumulateType = "sumpooling"; nxp = 1; nyp = 1; nfp = 1;
        updateGSynFromPostPerspective = false; needPostIndexLayer = false;""",
    "IdentConn": f"{FORWARD} delay = [0.000000];",
    "WTAConn": f"{FORWARD} delay = [0.000000];",
    "RescaleConn": f"{FORWARD} delay = [0.000000]; scale = 2;",
    "CloneConn": f'{FORWARD} {DELIVERY} originalConnName = "HyPerConn";',
    "PlasticCloneConn": f'{FORWARD} {DELIVERY} originalConnName = "HyPerConn";',
    "TransposeConn": f'{BACK} {DELIVERY} {WRITING} originalConnName = "HyPerConn";',
    "FeedbackConn": f'{DELIVERY} {WRITING} originalConnName = "HyPerConn";',
    "CopyConn": f"""{FORWARD} {DELIVERY} {WRITING} writeCompressedCheckpoints = false; normalizeMethod = "none";
        originalConnName = "HyPerConn";""",
    "TransposePoolingConn": f'{BACK} updateGSynFromPostPerspective = false; originalConnName = "PoolingConn";',
}


@pytest.mark.parametrize("flag", ["false", "true"])
def test_the_record_of_every_connection_is_read_in_silence(flag, tmp_path):
    groups = ['HyPerCol "column" = { nx = 4; ny = 4; stopTime = 1; errorOnUnusedParam = true; };']
    groups += [f'HyPerLayer "{name}" = {{ nf = 1; }};' for name in "AB"]
    groups += [
        f'{name} "{name}" = {{ {EVERY.replace("false", flag)} {text} }};' for name, text in RECORDS.items()
    ]
    (tmp_path / "pv.params").write_text("\n".join(groups))
    findings = Findings()
    model = build_model(read_model(tmp_path / "pv.params", findings), findings)
    assert findings.warnings == []
    assert {x.initializeFromCheckpointFlag for x in model.connections} == {flag == "true"}
