"""How rows are cut into pages, and pages into jobs."""

import numpy as np
import xxhash

from trajcode.codecs.checksum import CHECKSUM_BYTES
from trajcode.codecs.vectors.lanes import LANES, MOST_LANES
from trajcode.columns import Array

# A page's first row is not predicted, so short pages cost bytes. Long ones slow down short reads.
_PAGE_BYTES = 96_000
_LEAST_ROWS, _MOST_ROWS = 250, 2000
_FAST_PAGE_BYTES = 10_000
_LEAST_FAST_ROWS, _MOST_FAST_ROWS = 15, 63
_JOB_BYTES = 1 << 20


def choose_page_rows(rows: int, row_bytes: int, fast: bool) -> int:
    if fast:
        return min(max(_FAST_PAGE_BYTES // row_bytes, _LEAST_FAST_ROWS), _MOST_FAST_ROWS, rows)
    pages = -(-rows // min(max(_PAGE_BYTES // row_bytes, _LEAST_ROWS), _MOST_ROWS))
    if pages > MOST_LANES:
        pages = round(pages / MOST_LANES) * MOST_LANES
    return -(-rows // pages)


def pages_a_job(page_rows: int, row_bytes: int) -> int:
    """Enough to fill the lanes, and few enough that their rows stay in the cache."""
    return max(_JOB_BYTES // (page_rows * row_bytes * LANES), 1) * LANES


def page_checksums(table: Array, page_rows: int) -> bytes:
    data, size = table.view(np.uint8).data, page_rows * table.itemsize
    sums = [xxhash.xxh3_64_intdigest(data[at : at + size]) for at in range(0, len(data), size)]
    return np.array(sums, np.uint64).astype(f"<u{CHECKSUM_BYTES}").tobytes()
