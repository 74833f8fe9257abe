"""Coding pages, several in step: first their symbols and plain bits, then the symbols' bits."""

from typing import Any

from trajcode.codecs.vectors.constants import (
    AGES,
    BINARY,
    CONTEXTS,
    DISTANCE,
    DISTANCE_CODES,
    ESCAPE,
    EXACT,
    FIRST_COMMON,
    LAGS,
    PACKED,
    REPEAT,
    SECOND_COMMON,
    STATE_BITS,
    STATES,
    SYMBOLS,
)
from trajcode.codecs.vectors.forecasts import (
    SIZE_SLOT,
    SLOTS_A_FEATURE,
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
    FRACTION_BITS,
    at_least,
    binary_place,
    draft_place,
    draft_value,
    low_bits,
    value_of,
)
from trajcode.codecs.vectors.lanes import (
    LANES,
    Lanes,
    any_lane,
    bit_length,
    bits_of_double,
    every_lane,
    gather32,
    load,
    scatter64,
    store,
    where,
)
from trajcode.codecs.vectors.symbol_tables import table_of
from trajcode.jit import bare_kernel, inline

#: An event is a context and a symbol, as one number. This one stands where nothing is coded.
NO_EVENT = CONTEXTS * SYMBOLS
#: A trace has a feature's slots of the history, and then the size of its prediction.
TRACED_SIZE = SLOTS_A_FEATURE


@inline
def _put(out: Any, position: Lanes, word: Lanes, bits: Lanes, count: Lanes) -> tuple[Lanes, Lanes]:
    """Add up to 63 bits to the word that is being filled, and write it out if it is full."""
    used = position & 63
    word, full = word | (bits << used), used + count >= 64
    scatter64(out, (position >> 6) << 3, word, full)
    return position + count, where(full, bits >> (64 - used), word)


@bare_kernel
def find_events(
    program: Any,
    pages: Any,
    table: Any,
    restarts: Any,
    history: Any,
    events: Any,
    plain: Any,
    positions: Any,
    plain_bits: Any,
    trace: Any,
) -> None:
    """Write each page's plain bits from its position on, and count them for each feature."""
    at = 0
    for first in range(0, pages.shape[1], LANES):
        starts, rows, lengths = load(pages[0], first), load(pages[1], first), load(pages[2], first)
        position, word, age = load(positions, first), every_lane(0), every_lane(AGES - 1)
        clear_history(history)
        for step in range(program.page_rows):
            phase, live = step % LAGS, lengths > step
            age, youngest = grow_older(age, restarts, rows + step, step)
            for number in range(len(program.features)):
                feature, at = program.features[number], at + LANES
                offsets = item_offsets(feature, starts, lengths, step, program.row_bytes)
                bits = read_items(feature, table, offsets)
                if feature.kind >= PACKED:
                    note_known(feature, history, phase, bits)
                    store(events, at - LANES, every_lane(NO_EVENT))
                    continue
                guess, centre, spacing, even, expected, context = forecast(
                    program, history, phase, number, age, youngest
                )
                value = value_of(bits, feature.item_width)
                if feature.kind == BINARY:
                    place, lacking, tail = binary_place(value, even, feature.precision)
                    unused = bits_of_double(value) & ((1 << FRACTION_BITS - feature.precision) - 1)
                    escaped = (unused != 0) | ((place == 0) & (bits != 0))
                    lacking = where(place == 0, 0, lacking)
                else:
                    place, _ = draft_place(value, feature)
                    bits = bits_of_double(draft_value(place, feature))
                    lacking = tail = every_lane(0)
                    escaped = lacking != 0

                hit = every_lane(0)
                if feature.commons > 1:
                    hit = where(bits == feature.common[1], SECOND_COMMON, hit)
                if feature.commons > 0:
                    hit = where(bits == feature.common[0], FIRST_COMMON, hit)
                if feature.repeats:
                    source = bits_of_double(load(history, feature.source[phase]))
                    hit = where(bits == source, REPEAT, hit)

                distance = at_least(place - centre, centre - place)
                below = at_least(bit_length(distance) - 2, 0)
                code = (below << 1) + (distance >> below) - expected
                symbol = ((code + DISTANCE_CODES // 2) & (DISTANCE_CODES - 1)) + DISTANCE
                symbol = where(distance == 0, EXACT, symbol)
                symbol = where(hit != 0, hit, where(escaped, ESCAPE, symbol))
                store(events, at - LANES, where(live, context * SYMBOLS + symbol, NO_EVENT))

                written = live & (hit == 0)
                head = where(escaped, bits, (distance << 1) | where(place < centre, 1, 0))
                count = where(written, where(escaped, 32, where(distance == 0, 0, below + 1)), 0)
                tail = where(escaped, bits >> 32, tail)
                lacking = where(written, where(escaped, 8 * feature.width - 32, lacking), 0)
                head, tail, total = low_bits(head, count), low_bits(tail, lacking), count + lacking
                if any_lane(total > 63):
                    position, word = _put(plain, position, word, head, count)
                    position, word = _put(plain, position, word, tail, lacking)
                else:
                    position, word = _put(plain, position, word, head | (tail << count), total)
                store(plain_bits, number * LANES, load(plain_bits, number * LANES) + total)

                miss = miss_of(feature, bits, guess, spacing)
                note_coded(feature, history, phase, age, bits, hit, miss)
                if len(trace):
                    for slot in range(TRACED_SIZE + 1):
                        start = feature.now[phase] + slot * LANES
                        noted = load(history, start if slot < TRACED_SIZE else SIZE_SLOT * LANES)
                        store(trace[number, slot], step * LANES, noted)
        scatter64(plain, (position >> 6) << 3, word, lengths > 0)
        store(positions, first, position)


@bare_kernel
def count_events(events: Any, counts: Any) -> None:
    for step in range(len(events)):
        for feature in range(len(counts)):
            for lane in range(LANES):
                counts[feature, events[step, feature, lane]] += 1


@bare_kernel
def write_events(events: Any, tables: Any, out: Any, positions: Any) -> None:
    """Write each page's events as tabled ANS, last to first, from its position on."""
    features = len(tables.repeats_from)
    length = len(events) // len(positions)
    for first in range(0, len(positions), LANES):
        position, word, state = load(positions, first), every_lane(0), every_lane(STATES)
        at = (first + LANES) * length
        for _ in range(length // features):
            for number in range(features - 1, -1, -1):
                at -= LANES
                event = load(events, at)
                coded = event != NO_EVENT
                if not any_lane(coded):
                    continue
                context = event * ((1 << 22) // SYMBOLS + 1) >> 22  # The quotient by SYMBOLS.
                chosen = table_of(tables, number, context)
                share = gather32(tables.shares, ((chosen - context) * SYMBOLS + event) << 2)
                frequency = share >> 16
                count = STATE_BITS + 1 - bit_length(frequency)
                count = where(coded, where((state >> count) < frequency, count - 1, count), 0)
                position, word = _put(out, position, word, low_bits(state, count), count)
                rank = (share & 0xFFFF) + (state >> count) - frequency
                following = gather32(tables.entries, ((chosen << STATE_BITS) + rank) << 2)
                state = where(coded, following + STATES, state)
        position, word = _put(out, position, word, state - STATES, every_lane(STATE_BITS))
        scatter64(out, (position >> 6) << 3, word, state > 0)
        store(positions, first, position)
