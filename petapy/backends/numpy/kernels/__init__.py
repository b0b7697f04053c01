"""The definition of each op."""

OPS_BY_MODULE = {
    "delivery": ["Deliver", "DeliverPatches", "Gradient", "PatchGradient"],
    "equations": ["Map"],
    "listed": ["DeliverListed", "ListSpikes"],
    "logs": ["LogSpikes", "LogValues", "PlaySpikes"],
    "mail": ["PostSpikes", "TakeSpikes"],
    "pooling": ["MaxPool", "SumPool", "Unpool"],
    "release": ["ReleaseBySource", "ReleaseByTarget"],
    "shifting": ["CopyShifted", "DeliverShifted"],
    "visiting": ["VisitSynapses"],
}
