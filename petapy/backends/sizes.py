"""Whole numbers of tiles, blocks and vectors."""


def ceil_divide(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_divide(count, size) * size
