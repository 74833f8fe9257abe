"""The adaptive coder's loops, which docs/format-columns.md specifies.

A symbol is spelled as answers to yes-or-no questions: first "is it this one?" for each symbol met
before in its first context, then its binary digits. Every context keeps a counter for each
question. Their log-odds are mixed by weights that are learned too, and the result drives a binary
arithmetic coder. One loop serves both directions, so they cannot drift apart.
"""

from typing import Any

import numpy as np

from trajcode.codecs.learned.keys import (
    COUNT_GRADES,
    context_key,
    extend_history,
    follow_lzp,
    pos,
    stir,
)
from trajcode.codecs.learned.plans import (
    MAX_CONTEXTS,
    MAX_HISTORY_TAPS,
    MAX_LAG,
    MAX_TAPS,
    Transform,
)
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline

#: A table's line is one cache line: a key, then 15 counters, or a length, 7 counters and the 7
#: symbols that they count.
LINE = 16
_LISTED = 7

# A counter is its probability less a half (20 bits), its count (9), whether it has seen both
# answers (1), and the last two answers (2). Zero is a new counter.
_HALF = 1 << 19
_BOTH = 4
_GRADES = 16
_STAGES = 6
_MAX_ODDS = 2047

#: A variable's plan as offsets into the shared arrays, and all that it has learned but counters.
CODER = np.dtype(
    [
        *((name, "i8") for name in ("low", "high", "code", "position", "end", "risk")),
        *((name, "i8") for name in ("contexts", "pages", "trusted", "memory", "top", "width")),
        *((name, "i8") for name in ("table", "mask", "claimed", "may_grow")),
        *((name, "i8") for name in ("transform", "base", "step", "reference")),
        *((name, "i8") for name in ("symbols", "values", "changes", "ages")),
        *((name, "i8") for name in ("lzp", "recent", "lzp_hash", "source", "matched")),
        *((name, "i8") for name in ("lzp_guesses", "lzp_misses")),
        *((name, "i8") for name in ("has_history", "match_context", "matches", "match_mask")),
        *((name, "i8") for name in ("match_row", "match_run", "match_misses", "match_symbol")),
        # One place more is for the taps of the history, and for the order of the match model.
        *((name, "i8", MAX_CONTEXTS + 1) for name in ("first_taps", "first_keys")),
        *((name, "i8", MAX_CONTEXTS + 1) for name in ("orders", "powers")),
        ("hashes", "i8", MAX_LAG + 1),  # Of the whole history, up to each of the last rows.
        *((name, "i8", MAX_CONTEXTS) for name in ("lines", "counters")),
        *((name, "i8", MAX_CONTEXTS) for name in ("odds", "chosen")),
        # The place and the shift of each tap, with a negative place after each context.
        ("taps", "i8", (MAX_CONTEXTS * (MAX_TAPS + 1) + MAX_HISTORY_TAPS + 1, 2)),
        ("weights", "i4", _STAGES * MAX_CONTEXTS * _GRADES),
        ("shared", "i4", _GRADES * MAX_CONTEXTS),
        ("biases", "i4", _GRADES * 4),
    ]
)


def _logistic_tables() -> tuple[Array, Array]:
    """Log-odds in 128ths of a bit to 16-bit probabilities, and 12-bit probabilities back."""
    against, upper = 1 << 32, []
    for _ in range(_MAX_ODDS + 1):
        upper.append(min((1 << 48) // ((1 << 32) + against), 65535))
        against = against * 4271771996 >> 32  # 2^(-1/128)
    squash = np.array([65536 - chance for chance in upper[:0:-1]] + upper, np.int32)
    stretch = np.searchsorted(upper, np.arange(32768, 65536, 16))
    return squash, np.concatenate([-stretch[::-1], stretch]).astype(np.int16)


_SQUASH, _STRETCH = _logistic_tables()
_RATES = ((1 << 17) // (2 * np.arange(512) + 3)).astype(np.int32)


@inline
def _find_line(coder: Any, table: Array, key: int) -> int:
    """The line that belongs to `key`, which is new if there was none."""
    check = key >> 32 | 1
    place = check >> 1 ^ check >> 12
    while True:
        line = coder.table + (place & coder.mask) * LINE
        if table[pos(line)] == check:
            return line
        if table[pos(line)] == 0:
            table[pos(line)] = check
            coder.claimed += 1
            return line
        place += 1


@inline
def _find_others(
    coder: Any, cells: Array, table: Array, row: int, question: int, expected: int
) -> None:
    """A match model is told what it has `expected` of the answers, in place of the question."""
    context = 1
    while context < coder.contexts:
        about = expected if context == coder.match_context else question
        key = stir(context_key(coder, cells, context, row), about)
        coder.lines[pos(context)] = _find_line(coder, table, key)
        context += 1


@inline
def _count(counter: int) -> int:
    return counter >> 3 & 511


@inline
def _grade(counter: int) -> int:
    """How far a counter may be believed: by its count, and by whether it was ever surprised."""
    return COUNT_GRADES[pos(_count(counter))] * 2 + (counter >> 2 & 1)


@inline
def _counted(counter: int, answer: int, memory: int) -> int:
    count, lean = _count(counter), counter >> 12
    gap = (-answer & 2 * _HALF - 1) - _HALF - lean
    lean += gap * _RATES[pos(count)] + (-answer & 65535) >> 16
    both = counter & _BOTH | ((counter ^ answer) & (count > 0)) << 2
    return lean << 12 | min(count + 1, memory) << 3 | both | (counter & 1) << 1 | answer


@inline
def _code(coder: Any, stream: Array, chance: int, answer: int, decoding: bool) -> int:
    """Write or read one answer, which is 1 with probability `chance` / 65536."""
    low, high = coder.low, coder.high
    middle = low + ((high - low) * chance >> 16)
    if decoding:
        answer = int(coder.code <= middle)
    high = middle if answer else high
    low = low if answer else middle + 1
    while (low ^ high) >> 32 == 0:
        inside = coder.position < coder.end
        if decoding:
            byte = stream[pos(coder.position)] if inside else 0
            coder.code = (coder.code & 0xFFFFFFFF) << 8 | byte
        elif inside:
            stream[pos(coder.position)] = low >> 32
        coder.position += 1
        low, high = (low & 0xFFFFFFFF) << 8, (high & 0xFFFFFFFF) << 8 | 255
    coder.low, coder.high = low, high
    return answer


@inline
def _ask_one(coder: Any, table: Array, stream: Array, at: int, answer: int, decoding: bool) -> int:
    """Code an answer by one counter. Those never yet surprised rest, and pool the risk of it."""
    counter: Any = np.int64(table[pos(at)])
    if counter & _BOTH:
        answer = _code(coder, stream, max((counter >> 16) + 32768, 1), answer, decoding)
    else:
        usual = counter & 1
        if _code(coder, stream, (coder.risk >> 16) + 1, answer ^ usual, decoding) == 0:
            coder.risk -= coder.risk >> 13
            return usual
        coder.risk = min(coder.risk + (1 << 19), 1 << 31)
        answer = usual ^ 1
    table[pos(at)] = _counted(counter, answer, coder.memory)
    return answer


@inline
def _ask_all(
    coder: Any, table: Array, stream: Array, slot: int, stage: int, answer: int, decoding: bool
) -> int:
    """Code an answer by the mixed counters at `slot` of every context's line."""
    first = table[pos(coder.lines[0] + slot)]
    lead, bias = _grade(first) * MAX_CONTEXTS, pos(_grade(first) * 4 + (first & 3))
    total = coder.biases[bias] * 128
    context = 0
    while context < coder.contexts:
        at = pos(context)
        counter: Any = np.int64(table[pos(coder.lines[at] + slot)])
        odds = _STRETCH[pos((counter >> 20) + 2048)]
        chosen = (stage * MAX_CONTEXTS + context) * _GRADES + _grade(counter)
        coder.counters[at], coder.odds[at], coder.chosen[at] = counter, odds, chosen
        total += odds * (coder.weights[pos(chosen)] + coder.shared[pos(lead + context)])
        context += 1
    chance = _SQUASH[pos(min(max(total >> 16, -_MAX_ODDS), _MAX_ODDS) + _MAX_ODDS)]
    answer = _code(coder, stream, chance, answer, decoding)
    error = (answer << 16) - chance
    coder.biases[bias] += error + 16 >> 5
    context = 0
    while context < coder.contexts:
        at = pos(context)
        push = error * coder.odds[at] + (1 << 14) >> 15
        coder.weights[pos(coder.chosen[at])] += push
        coder.shared[pos(lead + context)] += push
        table[pos(coder.lines[at] + slot)] = _counted(coder.counters[at], answer, coder.memory)
        context += 1
    return answer


@inline
def _code_symbol(
    coder: Any, cells: Array, table: Array, stream: Array, row: int, symbol: int, decoding: bool
) -> int:
    key = context_key(coder, cells, 0, row)
    listing, rank = 0, _LISTED
    if coder.pages:
        listing, rank, page = _find_line(coder, table, key), 0, 0
        while rank < table[pos(listing + 1)] & 7:
            slot = 2 + rank
            offer = table[pos(listing + slot + _LISTED)]
            answer = int(symbol == offer)
            if _count(table[pos(listing + slot)]) >= coder.trusted:
                answer = _ask_one(coder, table, stream, listing + slot, answer, decoding)
            else:
                coder.lines[0] = listing
                _find_others(coder, cells, table, row, -2 - offer, int(offer == coder.match_symbol))
                answer = _ask_all(coder, table, stream, slot, min(rank + page, 1), answer, decoding)
            if answer:
                return offer
            rank += 1
            if rank == _LISTED and page + 1 < coder.pages:
                page += 1
                listing, rank = _find_line(coder, table, stir(key, -1 - page)), 0

    prefix, slot, node, top_place, mixing = 0, LINE, 0, 0, False
    for place in range(coder.width - 1, -1, -1):
        if slot >= LINE:
            slot, node, top_place, mixing = 1, (prefix | 1 << 32) >> place, place, False
            coder.lines[0] = _find_line(coder, table, stir(key, node))
        answer = symbol >> place & 1
        if prefix | 1 << place > coder.top:
            answer = 0
        elif _count(table[pos(coder.lines[0] + slot)]) >= coder.trusted:
            answer = _ask_one(coder, table, stream, coder.lines[0] + slot, answer, decoding)
        else:
            if not mixing:
                digits = coder.match_symbol << 3 >> top_place
                expected = digits % 16 + 1 if digits >> 4 == prefix >> top_place + 1 else 0
                _find_others(coder, cells, table, row, node, 2 + expected + 32 * top_place)
            stage, mixing = 2 + min(place + 1 >> 1, 3), True
            answer = _ask_all(coder, table, stream, slot, stage, answer, decoding)
        prefix |= answer << place
        slot = 2 * slot + answer
    if rank < _LISTED:
        table[pos(listing + 1)] = rank + 1
        table[pos(listing + 2 + rank)] = _counted(0, 1, 1)
        table[pos(listing + 2 + rank + _LISTED)] = prefix
    return prefix


@inline
def _ask_lzp(coder: Any, stream: Array, wrong: int, decoding: bool) -> int:
    chance = (2 * coder.lzp_misses + 1) * 32767 // (coder.lzp_guesses + 1) + 1
    wrong = _code(coder, stream, chance, wrong, decoding)
    coder.lzp_guesses += 1
    coder.lzp_misses += wrong
    return wrong


@inline
def _restore(coder: Any, cells: Array, row: int, symbol: int) -> None:
    """Turn a decoded symbol into its value, and into the views that contexts read."""
    guess = cells[pos(coder.reference + row)] + coder.step
    value = symbol + coder.base
    if coder.transform == Transform.DIFFERENCE:
        value += guess
    elif coder.transform == Transform.EXCEPTION and symbol == 0:
        value = guess
    cells[pos(coder.values + row)] = value
    if coder.changes:
        change = np.int32(value - guess)
        cells[pos(coder.changes + row)] = change
        cells[pos(coder.ages + row)] = 0 if change else cells[pos(coder.ages + row - 1)] + 1


@bare_kernel
def code_rows(
    coders: Array,
    cells: Array,
    table: Array,
    recent: Array,
    stream: Array,
    start: int,
    rows: int,
    decoding: bool,
) -> int:
    """Code the variables row by row, since each may depend on any other's earlier rows.

    Returns the number of rows done, which is short when the encoder's table should grow.
    """
    for row in range(start, rows):
        for index in range(len(coders)):
            coder = coders[pos(index)]
            symbol: Any = np.int64(cells[pos(coder.symbols + row)])
            if coder.contexts:
                if 2 * coder.claimed > coder.mask:
                    if coder.may_grow:
                        return row
                    coder.claimed = 0
                    for at in range((coder.mask + 1) * LINE):
                        table[pos(coder.table + at)] = 0
                if coder.has_history:
                    extend_history(coder, cells, recent, row)
                guessed = False
                if coder.lzp and coder.matched >= coder.lzp:
                    offer = np.int64(cells[pos(coder.symbols + coder.source)])
                    guessed = _ask_lzp(coder, stream, int(symbol != offer), decoding) == 0
                    symbol = offer if guessed else symbol
                if not guessed:
                    symbol = _code_symbol(coder, cells, table, stream, row, symbol, decoding)
                cells[pos(coder.symbols + row)] = symbol
                if coder.lzp:
                    follow_lzp(coder, cells, recent, row)
            if decoding:
                _restore(coder, cells, row, symbol)
    return rows


@bare_kernel
def move_lines(coders: Array, old: Array, new: Array) -> None:
    for source in range(0, len(old), LINE):
        if old[source]:
            line = _find_line(coders[0], new, old[source] << 32)
            for slot in range(1, LINE):
                new[line + slot] = old[source + slot]
