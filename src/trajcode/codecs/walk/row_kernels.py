"""The loops that turn columns into walks and back.

A row is packed into one unsigned word, a bit field for each column, so that a step costs one lookup
and the rest is work that the processor does on many rows at once. Columns arrive as unsigned
integers of their own width.
"""

from numpy import uint64 as u64

from trajcode.coders.walks import CUT, EDGE_MASK, FRESH, NEVER
from trajcode.columns import Array
from trajcode.jit import bare_kernel, choose, inline, prefetch, rarely

#: In a hash table's column of values, marks a free slot.
EMPTY = (1 << 64) - 1
#: Set in an edge's link if its node can be reached from START.
STARTABLE = 1 << 31
#: What a link expects after an edge that ends the episode; one more is what no state matches.
RESTARTS = 1 << 30
# A hash table longer than this is asked for its slots this many rows before their use.
_CACHED, _AHEAD = 1 << 16, 24
_MIXER = 0x9E3779B97F4A7C15


@inline
def _home(shift: u64, key: u64) -> u64:
    return (key * u64(_MIXER) >> shift) * u64(2)


@inline
def _slot_of(table: Array, shift: u64, key: u64) -> u64:
    """Where the key is in a table of (key, value) pairs laid end to end, or where it would go."""
    slot = _home(shift, key)
    while rarely(table[slot] != key) and table[slot + u64(1)] != u64(EMPTY):
        slot = (slot + u64(2)) & u64(len(table) - 1)
    return slot


@bare_kernel
def insert(table: Array, shift: int, keys: Array, values: Array) -> None:
    """Of equal keys the first stays. Early keys get the slots that are found soonest."""
    for index in range(len(keys)):
        slot = _slot_of(table, u64(shift), keys[index])
        if table[slot + u64(1)] == u64(EMPTY):
            table[slot], table[slot + u64(1)] = keys[index], values[index]


@bare_kernel
def pack_range(column: Array, low: int, width: int, shift: int, words: Array) -> None:
    """Add `column − low` to each word. A value out of range sets the word's top bit."""
    cell, word = column.dtype.type, words.dtype.type
    invalid = word(u64(1) << u64(8 * words.itemsize - 1))
    highest = cell((1 << width) - 1)
    for row in range(len(words)):
        code = cell(column[row] - cell(low))
        words[row] |= (
            word(word(code) << (shift & 8 * words.itemsize - 1)) if code <= highest else invalid
        )


@bare_kernel
def pack_palette(column: Array, table: Array, table_shift: int, shift: int, words: Array) -> None:
    """Add each value's number in the hash table to its word, or set the top bit."""
    for row in range(len(words)):
        # EMPTY has every bit set, the top one included.
        words[row] |= table[_slot_of(table, u64(table_shift), u64(column[row])) + u64(1)] << u64(
            shift
        )


@bare_kernel
def unpack_range(words: Array, low: int, width: int, shift: int, column: Array) -> None:
    word = words.dtype.type
    mask, offset = word((1 << width) - 1), column.dtype.type(low)
    for row in range(len(words)):
        column[row] = (word(words[row] >> (shift & 8 * words.itemsize - 1)) & mask) + offset


@bare_kernel
def unpack_palette(words: Array, palette: Array, width: int, shift: int, column: Array) -> None:
    for row in range(len(words)):
        column[row] = palette[u64(words[row]) >> u64(shift) & u64((1 << width) - 1)]


@bare_kernel
def trace(
    words: Array,
    truncated: Array,
    time_limit: int,
    table: Array,
    table_shift: int,
    state_mask: int,
    ahead_shift: int,
    walk: Array,
    notes: Array,
) -> tuple[int, int, int, int, int]:
    """Find each row's edge, and note where the walk does not simply follow the graph.

    The table gives a word's link: its edge, with STARTABLE, and in the high half the field of the
    state that it leads to, or RESTARTS. Where rows do not show the next state, that of the
    following row joins the key at `ahead_shift`; otherwise this is negative. The rows of `notes`
    receive the jumps' steps, whether each is a cut, and the length of the episode at each; the
    steps whose flag does not match a following cut; and the rows that have no edge. Gives the
    numbers of steps, jumps, wrong flags, rows with no edge, and breaks in the chain.
    """
    flagged, rows = len(truncated) > 0, u64(len(words))
    mask, shift, limit = u64(state_mask), u64(table_shift), u64(time_limit if time_limit else NEVER)
    step = row = u64(0)
    jumps = wrong_flags = impossible = breaks = 0
    expected, deadline, was_truncated = u64(RESTARTS), u64(NEVER), False
    while row < rows:
        if ahead_shift < 0 and not was_truncated:
            # Nearly every step is plain, and goes through this loop alone.
            while row + u64(_AHEAD) < rows and step != deadline:
                if len(table) > _CACHED:
                    prefetch(table, _home(shift, u64(words[row + u64(_AHEAD)])))
                word = u64(words[row])
                link = table[_slot_of(table, shift, word) + u64(1)]
                fresh = expected == u64(RESTARTS)
                if choose(fresh, ~link & u64(STARTABLE), word & mask ^ expected) or link == u64(
                    EMPTY
                ):
                    break
                if flagged and truncated[row]:
                    break
                walk[step] = link & u64(EDGE_MASK) | u64(FRESH) * u64(fresh)
                deadline, expected = choose(fresh, step + limit, deadline), link >> u64(32)
                step, row = step + u64(1), row + u64(1)
        word, link, is_truncated = u64(words[row]), u64(EMPTY), flagged and truncated[row] != 0
        row += u64(1)
        if ahead_shift >= 0 and row < rows and not is_truncated:
            ahead = (u64(words[row]) & mask) + u64(1) << u64(ahead_shift)
            link = table[_slot_of(table, shift, word | ahead) + u64(1)]
        if link == u64(EMPTY):
            link = table[_slot_of(table, shift, word) + u64(1)]
        if link == u64(EMPTY):
            notes[4, impossible] = row - u64(1)
            impossible += 1
            continue
        startable, follows = link & u64(STARTABLE) != 0, word & mask == expected
        fresh, timed_out, cut = startable and expected == u64(RESTARTS), step == deadline, False
        if timed_out or was_truncated or not (follows or fresh):
            # The walk restarts if it can, unless the flags say that the episode goes on.
            cut = startable and (was_truncated or not follows or not flagged)
            if cut != timed_out or not (cut or follows):
                notes[0, jumps], notes[1, jumps] = step, cut
                notes[2, jumps] = min(step + limit - deadline, rows)
                jumps += 1
            if flagged and cut != was_truncated:
                notes[3, wrong_flags] = step - u64(1)
                wrong_flags += 1
            after_impossible = impossible > 0 and notes[4, impossible - 1] == int(row) - 2
            if step > 0 and not after_impossible and not fresh and (cut or not follows):
                breaks += 1
            fresh = cut
        walk[step] = link & u64(EDGE_MASK) | u64(FRESH * fresh | CUT * cut)
        deadline = step + limit if fresh else deadline
        expected, was_truncated, step = link >> u64(32), is_truncated, step + u64(1)
    if was_truncated:
        notes[3, wrong_flags] = step - u64(1)
        wrong_flags += 1
    return int(step), jumps, wrong_flags, impossible, breaks


@bare_kernel
def mix(column: Array, hashes: Array) -> None:
    """Fold a column into each row's hash."""
    for row in range(len(hashes)):
        mixed = (hashes[row] ^ u64(column[row])) * u64(_MIXER)
        hashes[row] = mixed ^ mixed >> u64(29)


@bare_kernel
def tally(
    hashes: Array,
    first_row: int,
    table: Array,
    table_shift: int,
    seen: int,
    examples: Array,
    counts: Array,
) -> int:
    """Number the distinct hashes as they come, count them, and keep a row of each.

    Gives the kinds now seen, or −1 if they outnumber `examples`.
    """
    for row in range(len(hashes)):
        slot = _slot_of(table, u64(table_shift), hashes[row])
        kind = table[slot + u64(1)]
        if kind == u64(EMPTY):
            if seen == len(examples):
                return -1
            kind = u64(seen)
            table[slot], table[slot + u64(1)], examples[kind] = hashes[row], kind, first_row + row
            seen += 1
        counts[kind] += 1
    return seen


@bare_kernel
def count_edges(walk: Array, counts: Array) -> None:
    """Count each edge in two places: the second is for FRESH steps."""
    for step in walk:
        counts[(u64(step) & u64(EDGE_MASK)) * u64(2) + u64(step >= FRESH)] += 1
