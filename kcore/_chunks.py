"""Cutting work into pieces, to bound its memory."""

#: The usual size of a temporary array: enough to hide Python's overhead, and small beside any machine's memory.
VALUES_AT_ONCE = 1 << 21


def slices(total: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` items that cover `total` items."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def row_slices(n_rows: int, width: int, n_values: int = VALUES_AT_ONCE) -> list[slice]:
    """Slices of the rows that hold about `n_values` each, for rows of `width` values. Each has at least one row."""
    return slices(n_rows, max(1, n_values // max(1, width)))
