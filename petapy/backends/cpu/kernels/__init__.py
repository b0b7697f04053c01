"""Each module here turns ops into stages. Runs with a warm cache import them too, so none may import Numba."""

OPS_BY_MODULE = {
    "delivery": ["Deliver"],
    "descent": ["SolveCode"],
    "drawing": ["DrawWords"],
    "equations": ["Map"],
    "gradients": ["Gradient"],
    "listed": ["DeliverListed", "ListSpikes"],
    "logs": ["LogSpikes", "LogValues", "PlaySpikes"],
    "mail": ["PostSpikes", "TakeSpikes"],
    "patch_learning": ["LearnPatches", "PatchGradient"],
    "patches": ["DeliverPatches"],
    "pooling": ["MaxPool", "SumPool", "Unpool"],
    "release": ["ReleaseBySource", "ReleaseByTarget"],
    "shifting": ["CopyShifted", "DeliverShifted"],
    "visiting": ["VisitSynapses"],
    "working_set": ["SolveCode", "WorkingSetRound", "WriteMembers"],
}
