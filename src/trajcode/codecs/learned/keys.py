"""The keys of the adaptive coder's contexts: from taps, from a history, and from earlier repeats.

`coder` is a record of the type `mixing.CODER`. docs/format-columns.md specifies all of this.
"""

from typing import Any

import numpy as np

from trajcode.codecs.learned.plans import MAX_CONTEXTS, MAX_LAG
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline

#: The tables of earlier rows by hash have so many bits: LZP's, and a match model's at most.
LZP_BITS, MATCH_BITS = 16, 20
#: A history is hashed as a polynomial in this number.
HISTORY_BASE = 0x5851F42D4C957F2D
_CHECK_BITS = 11
_MULTIPLIER = 0x2545F4914F6CDD1D
COUNT_GRADES = np.searchsorted([1, 2, 3, 5, 9, 24, 100], np.arange(512), "right").astype(np.int8)
_MISS_GRADES = np.array([min(misses.bit_count(), 3) for misses in range(256)], np.int8)


@inline
def pos(index: int) -> Any:
    """A position as an unsigned index, which spares numba the test for a negative one."""
    return np.uint64(index)


@inline
def stir(key: int, value: int) -> int:
    return (key + value + 1) * _MULTIPLIER


@inline
def context_key(coder: Any, cells: Array, context: int, row: int) -> int:
    key, tap = coder.first_keys[pos(context)], coder.first_taps[pos(context)]
    while coder.taps[pos(tap), 0] >= 0:
        key = stir(key, cells[pos(coder.taps[pos(tap), 0] + row)] >> coder.taps[pos(tap), 1])
        tap += 1
    return key


@inline
def follow_lzp(coder: Any, cells: Array, recent: Array, row: int) -> None:
    """Keep track of a repeat: `source` is the row that the one after `row` should equal."""
    symbol = cells[pos(coder.symbols + row)]
    coder.lzp_hash = (coder.lzp_hash << 2) + stir(0, symbol)
    key = stir(0, coder.lzp_hash)
    latest = pos(coder.recent + (key >> 48 & 2**LZP_BITS - 1))
    if coder.source and cells[pos(coder.symbols + coder.source)] == symbol:
        coder.source += 1
        coder.matched += 1
    elif coder.matched >= 2 * coder.lzp:
        coder.source += 1
        coder.matched = coder.lzp
    else:
        coder.source, coder.matched = recent[latest], 0
    # Replacing only some places lets a small table reach far back.
    if recent[latest] == 0 or key >> 44 & 15 == 0:
        recent[latest] = row + 1


@inline
def _window(coder: Any, row: int, index: int) -> int:
    """The hash of the history's last `orders[index]` rows."""
    before = coder.hashes[pos(row - coder.orders[pos(index)] & MAX_LAG)]
    return coder.hashes[pos(row & MAX_LAG)] - before * coder.powers[pos(index)]


@inline
def extend_history(coder: Any, cells: Array, recent: Array, row: int) -> None:
    """Add a row to the history, and set the keys of the contexts that read it."""
    before = coder.hashes[pos(row - 1 & MAX_LAG)]
    latest = context_key(coder, cells, MAX_CONTEXTS, row)
    coder.hashes[pos(row & MAX_LAG)] = before * HISTORY_BASE + latest
    for context in range(coder.contexts):
        coder.first_keys[pos(context)] = (context << 40) + _window(coder, row, context)
    if not coder.match_context:
        return
    if coder.match_row:
        right = cells[pos(coder.symbols + row - 1)] == coder.match_symbol
        coder.match_run = coder.match_run + 1 if right else 0
        coder.match_misses = coder.match_misses * 2 + (not right) & 255
        coder.match_row += 1
    order, key = coder.orders[MAX_CONTEXTS], stir(_window(coder, row, MAX_CONTEXTS), 0)
    slot, check = (
        pos(coder.matches + (key >> 44 & coder.match_mask)),
        key >> 33 & 2**_CHECK_BITS - 1,
    )
    found = (recent[slot] ^ check) % 2**_CHECK_BITS == 0 and recent[slot] >> _CHECK_BITS > 0
    # After a miss the old match is kept until there is a new one, since it may go on.
    if found and coder.match_run < order:
        coder.match_row, coder.match_run, coder.match_misses = recent[slot] >> _CHECK_BITS, order, 0
    recent[slot] = row << _CHECK_BITS | check
    if coder.match_row:
        coder.match_symbol = cells[pos(coder.symbols + coder.match_row)]
        run = COUNT_GRADES[pos(min(max(coder.match_run - order + 1, 0), 511))]
        trust = 1 + run * 4 + _MISS_GRADES[pos(coder.match_misses)]
        coder.first_keys[pos(coder.match_context)] += trust << 32


@bare_kernel
def count_lzp_hits(coders: Array, symbols: Array, recent: Array) -> int:
    """The rows that come after a repeat has held for twice as long as the coder asks."""
    coder, count = coders[0], 0
    for row in range(len(symbols)):
        follow_lzp(coder, symbols, recent, row)
        count += coder.matched >= 2 * coder.lzp
    return count
