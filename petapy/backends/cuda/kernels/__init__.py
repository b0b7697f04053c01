"""Each module here registers its kernels: lower(op, context) gives a list of launches."""

OPS_BY_MODULE = {
    "convolution": ["Deliver"],
    "gather": ["Deliver"],
    "gradients": ["Gradient", "PatchGradient"],
    "listed": ["DeliverListed", "ListSpikes"],
    "logs": ["LogSpikes", "LogValues", "PlaySpikes"],
    "mail": ["PostSpikes", "TakeSpikes"],
    "maps": ["Map"],
    "patches": ["DeliverPatches"],
    "pooling": ["MaxPool", "SumPool", "Unpool"],
    "reconstruction": ["Deliver"],
    "release": ["ReleaseBySource", "ReleaseByTarget"],
    "shifting": ["CopyShifted", "DeliverShifted"],
    "visiting": ["VisitSynapses"],
}
