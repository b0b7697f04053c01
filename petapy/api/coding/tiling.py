"""Where the features lie on an image."""

from typing import NamedTuple

Pair = tuple[int, int]


class Tiling(NamedTuple):
    """Each is (height, width), in pixels."""

    patch: Pair
    stride: Pair

    def grid(self, size: Pair) -> Pair:
        """The rows and columns of the code of an image of that height and width."""
        return -(-size[0] // self.stride[0]), -(-size[1] // self.stride[1])

    def covered(self, grid: Pair) -> Pair:
        """The largest image whose code has that many rows and columns."""
        return grid[0] * self.stride[0], grid[1] * self.stride[1]
