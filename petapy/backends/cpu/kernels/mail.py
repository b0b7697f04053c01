"""Lists of spikes between ranks. Each op is too short to share among threads."""

from petapy.backends.cpu.stages import Loop, Stage
from petapy.backends.registry import kernel
from petapy.ir.mail import PostSpikes, TakeSpikes


@kernel(PostSpikes, "cpu")
def post_spikes(op: PostSpikes) -> list[Stage]:
    return [Stage(Loop("mail", "post_spikes"), dict(vars(op)), work=50)]


@kernel(TakeSpikes, "cpu")
def take_spikes(op: TakeSpikes) -> list[Stage]:
    return [Stage(Loop("mail", "take_spikes"), dict(vars(op)), work=50 * op.ranks)]
