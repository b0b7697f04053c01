package.path = package.path .. ";" .. (os.getenv("PV_SOURCEDIR") or ".") .. "/parameterWrapper/?.lua"
local pv = require "PVModule"
NULL = function() end

local pvParameters = {
column = {
groupType = "HyPerCol";
    nx                                  = 4;
    ny                                  = 2;
    nbatch                              = 1;
    dt                                  = 0.5;
    exactTimes                          = true;
    stopTime                            = 20;
    randomSeed                          = 1;
    outputPath                          = "output";
    outputFormat                        = "pvp";
    savePictures                        = false;
    printParamsFilename                 = "pv.params";
    progressInterval                    = 1;
    writeProgressToErr                  = false;
    errorOnUnusedParam                  = false;
    errorOnNotANumber                   = true;
    verifyWrites                        = true;
    checkpointWrite                     = true;
    checkpointWriteDir                  = "saved";
    checkpointWriteTriggerMode          = "step";
    checkpointWriteStepInterval         = 20;
    checkpointIndexWidth                = -1;
    suppressNonplasticCheckpoints       = true;
    deleteOlderCheckpoints              = false;
    initializeFromCheckpointDir         = "";
};

Cells = {
groupType = "CurrentLIF";
    broadcastFlag                       = false;
    nxScale                             = 1;
    nyScale                             = 1;
    nf                                  = 3;
    phase                               = 0;
    mirrorBCflag                        = false;
    valueBC                             = 0;
    sparseLayer                         = true;
    writeStep                           = -1;
    initializeFromCheckpointFlag        = false;
    updateGpu                           = false;
    triggerLayerName                    = "";
    InitVType                           = "ConstantV";
    capacitance                         = 250;
    Vrest                               = -65;
    current                             = 0;
    poissonRate                         = 9000;
    poissonWeight                       = 150;
    synapseType                         = "exponential";
    tauE                                = 2;
    tauI                                = 2;
    Vreset                              = -65;
    Vth                                 = -50;
    refractoryPeriod                    = 2;
    tau                                 = 10;
};

Sum = {
groupType = "HyPerLayer";
    broadcastFlag                       = false;
    nxScale                             = 1;
    nyScale                             = 1;
    nf                                  = 2;
    phase                               = 1;
    mirrorBCflag                        = false;
    valueBC                             = 0;
    sparseLayer                         = false;
    writeStep                           = 0.5;
    initialWriteTime                    = 0;
    initializeFromCheckpointFlag        = false;
    updateGpu                           = false;
    triggerLayerName                    = "";
    InitVType                           = "ZeroV";
    valueV                              = 0;
};

Total = {
groupType = "SparseConn";
    preLayerName                        = "Cells";
    postLayerName                       = "Sum";
    channelCode                         = 0;
    delay                               = "{normal: [1.5, 1], min: 0, max: 3, redraw: true}";
    receiveGpu                          = false;
    initializeFromCheckpointFlag        = false;
    synapseFile                         = "";
    numSynapses                         = 90;
    selfConnections                     = true;
    weight                              = "{normal: [1, 0.3]}";
    weightSpread                        = 0;
    plasticityFlag                      = false;
};

Near = {
groupType = "SparseConn";
    preLayerName                        = "Cells";
    postLayerName                       = "Sum";
    channelCode                         = 1;
    delay                               = {0};
    receiveGpu                          = false;
    initializeFromCheckpointFlag        = false;
    synapseFile                         = "";
    probability                         = 0.8;
    falloff                             = "gaussian";
    radius                              = 1;
    wrapAround                          = false;
    selfConnections                     = true;
    weight                              = 0.3;
    weightSpread                        = 0;
    plasticityFlag                      = false;
};

Tiring = {
groupType = "DepressingConn";
    preLayerName                        = "Cells";
    postLayerName                       = "Sum";
    channelCode                         = 0;
    delay                               = {0, 2};
    receiveGpu                          = false;
    initializeFromCheckpointFlag        = false;
    synapseFile                         = "";
    inDegree                            = 4;
    selfConnections                     = true;
    weight                              = 1;
    weightSpread                        = 0;
    U                                   = 0.5;
    tauRecovery                         = 10;
};

Learning = {
groupType = "RewardSTDPConn";
    preLayerName                        = "Cells";
    postLayerName                       = "Sum";
    channelCode                         = 0;
    delay                               = {1};
    receiveGpu                          = false;
    initializeFromCheckpointFlag        = false;
    synapseFile                         = "";
    outDegree                           = 3;
    selfConnections                     = true;
    weight                              = 0.3;
    weightSpread                        = 0;
    plasticityFlag                      = true;
    minWeight                           = 0;
    maxWeight                           = 0.6;
    aPlus                               = 0.005;
    aMinus                              = 0.006;
    tauPlus                             = 20;
    tauMinus                            = 20;
    reward                              = 0.1;
    rewardLayerName                     = "";
    tauEligibility                      = 15;
};

} --End of pvParameters

setmetatable(pvParameters, { order = { "column", "Cells", "Sum", "Total", "Near", "Tiring", "Learning" } })
paramsFileString = pv.createParamsFileString(pvParameters)
io.write(paramsFileString)
