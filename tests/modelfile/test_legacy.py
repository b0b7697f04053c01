import pytest

from petapy.modelfile.legacy.names import retired_keyword_message

COLUMN = 'HyPerCol "column" = { };\n'
FIXED = 'weightInitType = "UniformWeight"; normalizeMethod = "none"; plasticityFlag = false;'
OLD_DEFAULTS = 'weightInitType = "Gauss2DWeight"; sharedWeights = true;'
MOVIE = 'displayPeriod = 1; batchMethod = "bySpecified";'


@pytest.mark.parametrize(
    ("old_keyword", "old", "new_keyword", "new"),
    [
        (
            "ANNLayer",
            "VMin = 0; VMax = 1; AMax = 2; VShift = 3;",
            "ANNLayer",
            "AMin = 0; AMax = 2; AShift = 3;",
        ),
        ("ANNLayer", 'triggerFlag = false; triggerLayerName = "A"; restart = 0; no = 1;', "ANNLayer", ""),
        ("ANNLayer", 'triggerFlag = true; triggerLayerName = "A";', "ANNLayer", 'triggerLayerName = "A";'),
        ("ANNLayer", "writeNonspikingActivity = false; writeStep = 5;", "ANNLayer", "writeStep = -1;"),
        ("LIF", "writeNonspikingActivity = false; spikingFlag = true;", "LIF", "sparseLayer = true;"),
        ("Retina", "writeNonspikingActivity = 0; noiseOnFreq = 5;", "Retina", "foregroundRate = 5;"),
        (
            "Retina",
            "spikingFlag = 0; poissonBlankProb = 1;",
            "Retina",
            "spikingFlag = 0; backgroundRate = 1;",
        ),
        (
            "Movie",
            'imageListPath = "a.txt"; start_frame_index = 3;',
            "ImageLayer",
            f'inputPath = "a.txt"; start_frame_index = 2; {MOVIE}',
        ),
        (
            "Movie",
            "readPvpFile = true; start_frame_index = 3;",
            "PvpLayer",
            f"start_frame_index = 3; {MOVIE}",
        ),
        ("Image", 'imagePath = "a.png";', "ImageLayer", 'inputPath = "a.png"; displayPeriod = 0;'),
        ("ImagePvp", "pvpFrameIdx = 2;", "PvpLayer", "start_frame_index = 2; displayPeriod = 0;"),
        ("ANNTriggerUpdateOnNewImageLayer", 'movieLayerName = "A";', "ANNLayer", 'triggerLayerName = "A";'),
        ("QuotientColProbe", 'valueDescription = "gain";', "QuotientProbe", 'message = "gain";'),
        (
            "KernelConn",
            "nxp = 9; nxpShrunken = 5;",
            "HyPerConn",
            f'{OLD_DEFAULTS} nxp = 5; plasticityFlag = false; normalizeMethod = "normalizeSum";',
        ),
        (
            "KernelConn",
            "plasticityFlag = 1; normalize_max = 1;",
            "HyPerConn",
            f"{OLD_DEFAULTS} plasticityFlag = 1; dWMax = 1; weightUpdatePeriod = 1;"
            'normalizeMethod = "normalizeMax";',
        ),
        (
            "GapConn",
            f"{FIXED} stochasticReleaseFlag = true;",
            "HyPerConn",
            f'{FIXED} channelCode = 3; pvpatchAccumulateType = "stochastic";',
        ),
        (
            "TransposeConn",
            'pvpatchAccumulateType = "maxpooling"; useMask = true;',
            "TransposePoolingConn",
            'pvpatchAccumulateType = "maxpooling";',
        ),
    ],
)
def test_an_old_group_reads_like_its_new_form(read, old_keyword, old, new_keyword, new):
    translated = read(f'{COLUMN}{old_keyword} "G" = {{ {old} }};')
    modern = read(f'{COLUMN}{new_keyword} "G" = {{ {new} }};')
    assert (translated.errors, modern.errors, modern.warnings) == ([], [], [])
    assert (translated.keywords, translated.values) == (modern.keywords, modern.values)
    assert translated.warnings


def test_layers_come_from_the_connections_name(read):
    values = read(COLUMN + 'IdentConn "Left eye to V1" = { };').values["Left eye to V1"]
    assert values == {"preLayerName": "Left eye", "postLayerName": "V1"}


def test_steps_become_times_after_overrides(read):
    model = read('HyPerCol "c" = { numSteps = 10; progressStep = 4; };', overrides={"c.dt": "0.5"})
    assert model.values["c"] == {"dt": 0.5, "stopTime": 5, "progressInterval": 2}


def test_the_adaptive_step_becomes_a_probe(read):
    model = read(
        """HyPerCol "c" = { dtAdaptFlag = true; useAdaptMethodExp1stOrder = true; dtAdaptController = "E";
        dtAdaptTriggerLayerName = "In"; dtScaleMax = 1; dtScaleMin = 2; dtChangeMax = 3; dtChangeMin = 4;
        writeTimescales = false; }; HyPerLCALayer "V1" = { };"""
    )
    probe = model.values["V1"]["adaptiveTimeScaleProbe"]
    assert (model.values["c"], model.keywords[probe]) == ({}, "AdaptiveTimeScaleProbe")
    rates = {"baseMax": 1, "baseMin": 2, "tauFactor": 3, "growthFactor": 4}
    assert model.values[probe] == {
        "targetName": "E",
        "triggerLayerName": "In",
        "textOutputFlag": False,
        **rates,
    }


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ('HyPerCol "c" = { dtAdaptFlag = true; };', "dt stays fixed"),
        (COLUMN + 'KernelConn "K" = { }; HyPerConn "H" = { };', "H: sharedWeights is taken as true"),
        (
            COLUMN + 'Movie "In" = { }; HyPerConn "H" = { triggerLayerName = "In"; };',
            "needs triggerOffset = 1",
        ),
        (COLUMN + 'ANNLayer "A" = { VMin = 0; }; ANNLayer "B" = { VMin = 0; };', "VMin to AMin (2 groups)"),
    ],
)
def test_warnings_come_once(read, text, warning):
    assert sum(warning in each for each in read(text).warnings) == 1


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ('ANNLayer "G" = { restart = 1; };', "G: restart = 1 is retired"),
        ('MomentumConn "G" = { batchPeriod = 10; };', "nbatch"),
        ('HyPerConn "G" = { useMask = true; };', "useMask"),
        ('Retina "G" = { poissonEdgeProb = 0.5; };', "in Hz"),
        ('STDPConn "G" = { ampLTP = 1; };', "has other parameters"),
        ('ANNLayer "G" = { }; ParameterSweep "G":restart = { 0; 1; };', "restart = 1"),
    ],
)
def test_refusals(read, group, message):
    assert message in read(COLUMN + group).errors[0]


def test_sweeps_are_translated(read):
    model = read(
        'HyPerCol "c" = { numSteps = 10; }; ANNLayer "A" = { };'
        'ParameterSweep "A":VMin = { 0; 1; }; ParameterSweep "c":dt = { 1; 2; };'
    )
    assert model.sweeps == {"A.AMin": [0, 1], "c.dt": [1, 2], "c.stopTime": [10, 20]}


def test_yaml_and_new_keywords_are_left_alone(read):
    assert read("column: {numSteps: 1}", ".yaml").values["column"] == {"numSteps": 1}
    assert read(COLUMN + 'MyLayer "A" = { VMax = 1; };').values["A"] == {"VMax": 1}


def test_retired_keywords_have_a_message():
    assert "WTAConn is not the same" in retired_keyword_message("WTALayer")
    assert "use ImageLayer" in retired_keyword_message("Movie")
    assert retired_keyword_message("ANNLayr") is None


@pytest.mark.parametrize(
    ("entries", "starts"),
    [
        ('batchMethod = "byImage"; start_frame_index = 4;', (4, 4, 4)),
        ('batchMethod = "byMovie"; start_frame_index = [4];', (4, 4, 4)),
        ('batchMethod = "byImage"; start_frame_index = 4; imageListPath = "a.txt";', (3, 3, 3)),
        ('batchMethod = "byImage"; start_frame_index = [1, 2, 3];', (1, 2, 3)),
        ('batchMethod = "bySpecified"; start_frame_index = 4;', 4),
    ],
)
def test_a_movies_single_start_serves_the_whole_batch(read, entries, starts):
    model = read(f'HyPerCol "column" = {{ nbatch = 3; }}; Movie "M" = {{ {entries} }};')
    assert model.values["M"]["start_frame_index"] == starts


@pytest.mark.parametrize("flag", [True, False])
def test_a_checkpoint_that_an_old_model_switches_off_everywhere_is_dropped(read, flag):
    column = 'defaultInitializeFromCheckpointFlag = false; initializeFromCheckpointDir = "x";'
    layer = f"initializeFromCheckpointFlag = {int(flag)};"
    model = read(f'HyPerCol "column" = {{ {column} }}; ANNLayer "A" = {{ {layer} }};')
    assert ("initializeFromCheckpointDir" in model.values["column"]) == flag
