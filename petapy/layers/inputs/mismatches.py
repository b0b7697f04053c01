"""Inputs that run, but probably not as the user meant."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from petapy.layers.inputs.base import InputLayer


def changed_items(before: int, now: int) -> str:
    counts = f"there were {before:,} items, and now there are {now:,}"
    change = "its files have other names or another order" if before == now else counts
    return f"the input has changed since the checkpoint: {change}. The run goes on with the new items"


def length_mismatch(first: "InputLayer", second: "InputLayer") -> str | None:
    """For two layers that move alike, as images and their labels do, but cannot stay together."""
    if not (first.source and second.source) or first.source.is_stream or second.source.is_stream:
        return None
    fewer, more = sorted([first.source.count, second.source.count])
    if fewer in (1, more) or first.period <= 0 or _movement(first) != _movement(second):
        return None
    counts = f"it has {second.source.count:,} items, but {first.name} has {first.source.count:,}"
    if first.batchMethod == "random":
        return (
            f"{counts}. Although the two are shuffled alike, they show different items. "
            "If they do not belong together, give one of them a randomSeed of its own"
        )
    # A short pattern that fits a whole number of times stays in step.
    return f"{counts}, so the two do not stay in step" if more % fewer else None


def _movement(layer: "InputLayer") -> tuple[object, ...]:
    seed = layer.randomSeed if layer.batchMethod == "random" else None
    starts = layer.start_frame_index if any(layer.start_frame_index) else ()
    return layer.period, layer.batchMethod, seed, starts, layer.skip_frame_index
