"""Decoding pages, several in step."""

from typing import Any

from trajcode.codecs.vectors.constants import (
    AGES,
    BINARY,
    DISTANCE,
    DISTANCE_CODES,
    ESCAPE,
    FIRST_COMMON,
    LAGS,
    PACKED,
    REPEAT,
    SECOND_COMMON,
    STATE_BITS,
    STATES,
)
from trajcode.codecs.vectors.forecasts import (
    clear_history,
    forecast,
    grow_older,
    item_offsets,
    miss_of,
    note_coded,
    note_known,
    read_items,
)
from trajcode.codecs.vectors.grids import (
    at_least,
    binary_value,
    bits_lacking,
    draft_value,
    low_bits,
)
from trajcode.codecs.vectors.lanes import (
    LANES,
    Lanes,
    any_lane,
    bits_of_double,
    bits_of_single,
    every_lane,
    gather32,
    gather64,
    load,
    prefetch_lanes,
    scatter32,
    scatter64,
    where,
)
from trajcode.codecs.vectors.symbol_tables import table_of
from trajcode.jit import bare_kernel, inline, rarely

# So many bits of a word are sure to follow any position in its first byte.
_WINDOW = 56
# A gather waits for its slowest lane, and a processor cannot foresee so many streams by itself.
_FEATURES_A_PREFETCH, _CACHE_LINE = 16, 64


@inline
def _window(stream: Any, position: Lanes) -> Lanes:
    return gather64(stream, position >> 3) >> (position & 7)


@inline
def _field(stream: Any, position: Lanes, window: Lanes, skip: Lanes, count: Lanes) -> Lanes:
    """`count` bits that begin `skip` bits after the position at which the window was read."""
    bits = window >> skip
    if rarely(any_lane(skip + count > _WINDOW)):
        start = position + skip
        bits = (_window(stream, start) & 0xFFFFFFFF) | (_window(stream, start + 32) << 32)
    return low_bits(bits, count)


@bare_kernel
def decode_pages(
    program: Any,
    pages: Any,
    spans: Any,
    stream: Any,
    tables: Any,
    restarts: Any,
    history: Any,
    table: Any,
) -> None:
    """Fill in the coded items of a table of rows. `spans` has each page's first and last bit."""
    for first in range(0, pages.shape[1], LANES):
        starts, rows, lengths = load(pages[0], first), load(pages[1], first), load(pages[2], first)
        ahead, behind = load(spans[0], first), load(spans[1], first) - STATE_BITS
        state = _window(stream, behind) & (STATES - 1)
        age, held, held_from, symbols_held = every_lane(AGES - 1), behind, behind, 0
        clear_history(history)
        for step in range(pages[2, first]):
            phase, live = step % LAGS, lengths > step
            age, youngest = grow_older(age, restarts, rows + step, step)
            for number in range(len(program.features)):
                feature = program.features[number]
                offsets = item_offsets(feature, starts, lengths, step, program.row_bytes)
                if number % _FEATURES_A_PREFETCH == 0:
                    prefetch_lanes(stream, (ahead >> 3) + 2 * _CACHE_LINE)
                    prefetch_lanes(table, offsets + 2 * program.row_bytes)
                    if number == 0:
                        prefetch_lanes(stream, (behind >> 3) - _CACHE_LINE)
                if feature.kind >= PACKED:
                    note_known(feature, history, phase, read_items(feature, table, offsets))
                    continue
                bits = bits_of_double(load(history, feature.source[phase]))
                hit, miss = every_lane(REPEAT), every_lane(0.0)
                # Where the tables allow nothing but a repeat, there are no bits to read.
                if youngest < tables.repeats_from[number]:
                    window = _window(stream, ahead)
                    guess, place, spacing, even, expected, context = forecast(
                        program, history, phase, number, age, youngest
                    )
                    chosen = table_of(tables, number, context)
                    entry = gather32(tables.entries, ((chosen << STATE_BITS) + state) << 2)
                    symbol, count = entry & 255, (entry >> 8) & 255
                    if not symbols_held:
                        held_from = at_least(behind - _WINDOW, 0)
                        held, symbols_held = _window(stream, held_from), _WINDOW // STATE_BITS
                    behind, symbols_held = behind - count, symbols_held - 1
                    state = (entry >> 16) + low_bits(held >> (behind - held_from), count)

                    code = symbol + expected + (DISTANCE_CODES // 2 - DISTANCE)
                    code = code & (DISTANCE_CODES - 1)
                    moved, escaped = symbol >= DISTANCE, symbol == ESCAPE
                    below = at_least((code >> 1) - 1, 0)
                    count = where(moved, below + 1, where(escaped, 32, 0))
                    head = _field(stream, ahead, window, every_lane(0), count)
                    distance = (where(code < 2, code, (code & 1) | 2) << below) | (head >> 1)
                    distance = where((head & 1) == 0, distance, 0 - distance)
                    place = where(moved, place + distance, place)
                    hit = where(symbol <= SECOND_COMMON, symbol, 0)

                    lacking = every_lane(0)
                    if feature.kind == BINARY:
                        lacking = where(hit == 0, bits_lacking(place, feature.precision), 0)
                    lacking = where(escaped, 8 * feature.width - 32, lacking)
                    tail = _field(stream, ahead, window, count, lacking)
                    ahead = ahead + count + lacking
                    if feature.kind == BINARY:
                        value = binary_value(place, lacking, tail, even, feature.precision)
                    else:
                        value = draft_value(place, feature)
                    own = bits_of_single(value) if feature.width == 4 else bits_of_double(value)
                    bits = where(hit == REPEAT, bits, own)
                    if any_lane((symbol > REPEAT) & (symbol < DISTANCE)):
                        bits = where(escaped, head | (tail << 32), bits)
                        bits = where(hit == FIRST_COMMON, feature.common[0], bits)
                        bits = where(hit == SECOND_COMMON, feature.common[1], bits)
                    miss = miss_of(feature, bits, guess, spacing)
                note_coded(feature, history, phase, age, bits, hit, miss)
                if feature.width == 4:
                    scatter32(table, offsets, bits, live)
                elif feature.kind == BINARY:
                    scatter64(table, offsets, bits, live)
