"""Lists of spikes between ranks. One warp does each op, since a letter's place follows from those before it."""

from petapy.backends.cuda.code import WARP, KernelCode, Launch
from petapy.backends.cuda.context import LoweringContext
from petapy.backends.registry import kernel
from petapy.ir.mail import PostSpikes, TakeSpikes


@kernel(PostSpikes, "cuda")
def post_spikes(op: PostSpikes, context: LoweringContext) -> list[Launch]:
    code = KernelCode("post_spikes", "mail.cuh")
    for name, view in {**op.own._asdict(), "numbers": op.numbers, "places": op.places}.items():
        code.view(name, view)
    code.output("counts", op.counts)
    code.output("message", op.message)
    code.sizes(layer=op.layer)
    return [
        code.launch(
            1, WARP, ["post_letters(layer, count, neurons, values, numbers, places, counts, message);"]
        )
    ]


@kernel(TakeSpikes, "cuda")
def take_spikes(op: TakeSpikes, context: LoweringContext) -> list[Launch]:
    code = KernelCode("take_spikes", "mail.cuh")
    code.view("inbox", op.inbox)
    for name, view in op.lists._asdict().items():
        code.output(name, view)
    code.sizes(layer=op.layer, ranks=op.ranks)
    return [code.launch(1, WARP, ["take_letters(layer, ranks, inbox, count, neurons, values);"])]
