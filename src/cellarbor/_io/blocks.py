"""Splitting rows into blocks, whose size depends only on the data."""

_FEWEST_BLOCK_ROWS = 4096
_MOST_BLOCK_ROWS = 131_072
_BLOCKS_AIMED_AT = 16


def block_rows_for(n_rows: int) -> int:
    """The rows in a block. It follows from the data alone, so resources never change a result."""
    return min(max(-(-n_rows // _BLOCKS_AIMED_AT), _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)


def row_blocks(n_rows: int, block_rows: int | None = None) -> list[slice]:
    size = block_rows or block_rows_for(n_rows)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
