"""The arrangement of ranks: batch groups of rows of columns."""

from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    batch: int
    row: int
    column: int


@dataclass(frozen=True)
class Grid:
    batch_width: int = 1
    rows: int = 1
    columns: int = 1

    @property
    def size(self) -> int:
        return self.batch_width * self.rows * self.columns

    @property
    def splits_space(self) -> bool:
        return self.rows * self.columns > 1

    def place(self, rank: int) -> Place:
        batch, within = divmod(rank, self.rows * self.columns)
        return Place(batch, *divmod(within, self.columns))

    def rank(self, batch: int, row: int, column: int) -> int:
        return (batch * self.rows + row) * self.columns + column

    def __str__(self) -> str:
        return f"-rows {self.rows} -columns {self.columns} -batchwidth {self.batch_width}"


def owned(index: int, parts: int, length: int, margin: int) -> range:
    """The cells that one of `parts` equal parts of `length` owns. The outer parts own the margin too."""
    return range(index * length - margin * (index == 0), (index + 1) * length + margin * (index == parts - 1))
