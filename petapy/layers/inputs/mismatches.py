"""Inputs that run, but probably not as the user meant."""

from petapy.layers.inputs.settings import InputSettings


def changed_items(before: int, now: int) -> str:
    counts = f"there were {before:,} items, and now there are {now:,}"
    change = "its files have other names or another order" if before == now else counts
    return f"the input has changed since the checkpoint: {change}. The run goes on with the new items"


def length_mismatch(first: InputSettings, second: InputSettings, lengths: tuple[int, int]) -> str | None:
    """For two layers that move alike, as images and their labels do, but cannot stay together."""
    fewer, more = sorted(lengths)
    if fewer in (1, more) or first.period <= 0 or _movement(first) != _movement(second):
        return None
    counts = f"it has {lengths[1]:,} items, but {first.name} has {lengths[0]:,}"
    if first.batchMethod == "random":
        return (
            f"{counts}. Although the two are shuffled alike, they show different items. "
            "If they do not belong together, give one of them a randomSeed of its own"
        )
    # A short pattern that fits a whole number of times stays in step.
    return f"{counts}, so the two do not stay in step" if more % fewer else None


def _movement(layer: InputSettings) -> tuple[object, ...]:
    seed = layer.randomSeed if layer.batchMethod == "random" else None
    starts = layer.start_frame_index if any(layer.start_frame_index) else ()
    return layer.period, layer.batchMethod, seed, starts, layer.skip_frame_index
