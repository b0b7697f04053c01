"""The arrangement of ranks: batch groups, each of rows and columns or of shares of the neurons."""

from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    batch: int
    row: int
    column: int
    share: int = 0


@dataclass(frozen=True)
class Grid:
    batch_width: int = 1
    rows: int = 1
    columns: int = 1
    # If it is above 1, there is one row and one column.
    neuron_width: int = 1

    @property
    def size(self) -> int:
        return self.batch_width * self.rows * self.columns * self.neuron_width

    @property
    def splits_space(self) -> bool:
        return self.rows * self.columns > 1

    def place(self, rank: int) -> Place:
        block, share = divmod(rank, self.neuron_width)
        batch, within = divmod(block, self.rows * self.columns)
        return Place(batch, *divmod(within, self.columns), share)

    def rank(self, batch: int, row: int, column: int, share: int = 0) -> int:
        return ((batch * self.rows + row) * self.columns + column) * self.neuron_width + share

    def neurons(self, share: int, count: int) -> range:
        """One share of a layer's neurons, by their numbers in the order (y, x, feature)."""
        return range(share * count // self.neuron_width, (share + 1) * count // self.neuron_width)

    def __str__(self) -> str:
        by_space = f"-rows {self.rows} -columns {self.columns}"
        within = f"-neuronwidth {self.neuron_width}" if self.neuron_width > 1 else by_space
        return f"{within} -batchwidth {self.batch_width}"


def owned(index: int, parts: int, length: int, margin: int) -> range:
    """The cells that one of `parts` equal parts of `length` owns. The outer parts own the margin too."""
    return range(index * length - margin * (index == 0), (index + 1) * length + margin * (index == parts - 1))
