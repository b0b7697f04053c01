"""Lists of spikes on their way between ranks: each rank posts its own to a message, and takes in everyone's.

A message is int32. Its first word counts those that follow, which are letters, one for each list with spikes.
A letter is the number of the layer, the place of the list, the count, then the neurons, then the bits of the values.
"""

from dataclasses import dataclass, replace

from petapy.ir.fields import View
from petapy.ir.listed import SpikeLists
from petapy.ir.ops import Op

LAYER, PLACE, COUNT, HEAD_WORDS = range(4)


def all_places(lists: SpikeLists) -> SpikeLists:
    """The whole rings, with every slot's batch elements one after another. These views hold only in step 0."""
    whole = (view.field.view() for view in lists)
    return SpikeLists(*(replace(x, shape=(x.field.slots * x.shape[0], *x.shape[1:])) for x in whole))


@dataclass(frozen=True, eq=False, kw_only=True)
class PostSpikes(Op):
    """Add a letter to the message for each batch element of `own`, and set the `counts` that await it to 0.

    `numbers` gives each own neuron its number in the whole layer, and `places` each batch element its place.
    """

    layer: int
    own: SpikeLists
    numbers: View
    places: View
    counts: View
    message: View

    def reads(self) -> list[View]:
        return [*self.own, self.numbers, self.places, self.message]

    def writes(self) -> list[View]:
        return [self.counts, self.message]


@dataclass(frozen=True, eq=False, kw_only=True)
class TakeSpikes(Op):
    """Merge the letters of one layer into the lists, which have a batch element for each place.

    The first word of the inbox is a distance. The ranks' messages follow it, that many words apart.
    """

    layer: int
    ranks: int
    inbox: View
    lists: SpikeLists

    def reads(self) -> list[View]:
        return [self.inbox, *self.lists]

    def writes(self) -> list[View]:
        return list(self.lists)
