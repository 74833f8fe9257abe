"""The size of a piece, judged from the size of a few of its rows and columns."""

from collections.abc import Callable, Sequence

import numpy as np

from trajcode.codecs.seam import Request
from trajcode.columns import Array

# A sample is this share of the piece, held within these sizes.
_SHARE, _LEAST_BYTES, _MOST_BYTES = 1 / 16, 1 << 18, 1 << 21
_LEAST_ROWS = 128
_LEAST_RUN, _MOST_RUNS = 32, 8
# Each column takes its time however few its rows, so of very many only some runs are coded.
_MOST_COLUMNS, _COLUMN_RUNS, _COLUMN_RUN = 768, 16, 16


def sample_columns(names: Sequence[str]) -> Sequence[str]:
    """The columns to code for an estimate. Neighbours stay together, as they predict each other."""
    if len(names) <= _MOST_COLUMNS:
        return names
    starts = np.linspace(0, len(names) - _COLUMN_RUN, _COLUMN_RUNS).astype(int)
    return [name for start in starts for name in names[start : start + _COLUMN_RUN]]


def sample_rows(rows: int, row_bytes: int) -> int:
    """How many rows to code for an estimate. It is all of them, if a sample would save little."""
    size = min(max(rows * row_bytes * _SHARE, _LEAST_BYTES), _MOST_BYTES)
    count = max(int(size) // row_bytes, _LEAST_ROWS)
    return rows if 4 * count > rows else count


def estimate_bytes(request: Request, count: int, size_of: Callable[[Array], int]) -> float:
    """The bytes of the piece, given those of any `count` of its rows.

    Plans, dictionaries and learning are paid for once a block. So the rest of a block is charged
    only what the second halves of the sample's runs add to the first halves.
    """
    if count == request.rows:
        return size_of(np.arange(count))
    spans = request.sample(count, min(count // _LEAST_RUN, _MOST_RUNS))
    runs = np.array([np.arange(span.start, span.stop) for span in spans])
    halves = runs[:, : runs.shape[1] // 2]
    whole = size_of(runs.reshape(-1))
    rate = (whole - size_of(halves.reshape(-1))) / (runs.size - halves.size)
    rate = min(max(rate, 0), whole / runs.size)
    return len(request.blocks()) * (whole - rate * runs.size) + rate * request.rows
