"""The loops of the rANS coder.

They use unsigned integers and flat arrays throughout: numba then leaves out its handling of
negative indices and of strides.
"""

from numpy import uint64 as u64

from trajcode.coders.walks import CUT, EDGE_MASK, FRESH, NEVER, PRECISION, START, TOTAL
from trajcode.columns import Array
from trajcode.jit import bare_kernel, choose, inline, prefetch, rarely

#: A state stays from here up to 2**63. Each lane starts here when encoding, and so must end here.
LOWEST_STATE = 1 << 31
#: The length of the phrase that stands for every node without edges.
DEAD_END = 1 << 31
#: The decoder knows a node by its first bucket and, below that, the shift that finds a bucket.
SHIFT_BITS = 5

#: The decoder's entry for a phrase, and the size of one.
END, FREQUENCY, NEXT, LENGTH, ENTRY = (u64(k) for k in range(5))
#: A lane's registers. BOUND is the step of its next JUMP, or the end of the walk. While
#: decoding, NODE is the bucket of its next phrase, and GUESS the first phrase in that bucket.
STATE, NODE, STEP, DEADLINE, JUMP, BOUND, GUESS, LANE = (u64(k) for k in range(8))


@inline
def _extend(
    walk: Array,
    step: u64 | int,
    base: u64,
    count: u64,
    starts: Array,
    branches: Array,
    symbols: Array,
) -> tuple[u64, u64]:
    """Add a step to the open phrase, if `base` says that there is one, or begin another."""
    entry = u64(walk[step])
    edge, fresh = entry & u64(EDGE_MASK), u64(entry & u64(FRESH) != 0)
    if rarely(entry & u64(CUT) != 0) and base:
        count, base = count + u64(1), u64(0)
    symbols[count] = starts[edge * fresh]
    symbols[count + fresh] = base + edge
    base = u64(branches[base + edge]) if len(branches) else u64(0)
    return base, count + fresh + u64(base == 0)


@bare_kernel
def parse(walk: Array, middle: int, starts: Array, branches: Array, symbols: Array) -> int:
    """Cut a walk into phrases, ending one before each CUT. Gives their number.

    `branches[p]` plus an edge is the phrase that the edge makes of p, and is 0 if p is complete.
    Each lookup waits for the one before, so the halves on either side of `middle`, a step at which
    a phrase is known to begin, go side by side.
    """
    half, together = u64(middle), u64(min(middle, len(walk) - middle))
    base = count = late_base = u64(0)
    late_first = late_count = u64(2 * middle + 1)
    for step in range(together):
        base, count = _extend(walk, step, base, count, starts, branches, symbols)
        late_base, late_count = _extend(
            walk, half + step, late_base, late_count, starts, branches, symbols
        )
    for step in range(together, half):
        base, count = _extend(walk, step, base, count, starts, branches, symbols)
    for step in range(half + together, u64(len(walk))):
        late_base, late_count = _extend(
            walk, step, late_base, late_count, starts, branches, symbols
        )
    count += u64(base != 0)
    for late in range(late_first, late_count + u64(late_base != 0)):
        symbols[count] = symbols[late]
        count += u64(1)
    return int(count)


@bare_kernel
def encode(symbols: Array, span: int, ranges: Array, lanes: Array, words: Array) -> int:
    """Code `span` symbols in each lane, into the end of `words`. Gives the first word used.

    A range has a phrase's frequency, length and cumulative frequency, from the top byte down. Each
    lane's STEP receives the number of its steps.
    """
    free, n_lanes = u64(len(words) - 1), len(lanes) // int(LANE)
    for turn in range(span - 1, -1, -1):
        active = n_lanes - ((n_lanes - 1) * span + turn >= len(symbols))
        lane, place = u64(active) * LANE, u64(active * span + turn)
        while lane:
            lane, place = lane - LANE, place - u64(span)
            entry = ranges[symbols[place]]
            state, frequency = lanes[lane + STATE], entry >> u64(32)
            full = state >> u64(63 - PRECISION) >= frequency
            words[free] = state
            free -= u64(full)
            state = choose(full, state >> u64(32), state)
            state += state // frequency * (u64(TOTAL) - frequency)
            lanes[lane + STATE] = state + (entry & u64(TOTAL - 1))
            lanes[lane + STEP] += entry >> u64(PRECISION) & u64(255)
    return int(free) + 1


@bare_kernel
def describe_lanes(
    walk: Array, symbols: Array, span: int, time_limit: int, roots: Array, lanes: Array
) -> None:
    """Give each lane the NODE that it begins at and the steps to its DEADLINE, or 0."""
    step = 0
    for index in range(len(lanes) // int(LANE)):
        lane = u64(index) * LANE
        lanes[lane + NODE] = roots[symbols[index * span]]
        if lanes[lane + NODE] != START:
            for earlier in range(step, max(step - time_limit, -1), -1):
                if walk[earlier] & FRESH:
                    lanes[lane + DEADLINE] = earlier + time_limit - step
                    break
        step += int(lanes[lane + STEP])


@inline
def _set_bound(lanes: Array, lane: u64, jump_steps: Array, count: int) -> None:
    jump = lanes[lane + JUMP]
    lanes[lane + BOUND] = jump_steps[jump] if jump < u64(len(jump_steps)) else count


@inline
def _bucket(state: u64, node: u64) -> u64:
    shift = node & u64((1 << SHIFT_BITS) - 1)
    return (node >> u64(SHIFT_BITS)) + ((state & u64(TOTAL - 1)) >> shift)


@bare_kernel
def decode(
    words: Array,
    available: int,
    lanes: Array,
    span: int,
    count: int,
    jump_steps: Array,
    jump_nodes: Array,
    time_limit: int,
    nodes: Array,
    buckets: Array,
    entries: Array,
    parents: Array,
    symbols: Array,
    cuts: Array,
) -> tuple[int, int]:
    """Fill `symbols`, and list the steps that follow a cut. Each lane comes with its first four
    registers set.

    Gives the number of words read, or −1 if they are damaged, and the number of cuts.
    """
    limit, n_lanes = u64(time_limit if time_limit else NEVER), len(lanes) // int(LANE)
    jump = 0
    for index in range(n_lanes):
        lane = u64(index) * LANE
        while jump < len(jump_steps) and u64(jump_steps[jump]) <= lanes[lane + STEP]:
            jump += 1
        lanes[lane + NODE] = _bucket(lanes[lane + STATE], u64(nodes[lanes[lane + NODE]]))
        lanes[lane + JUMP] = jump
        _set_bound(lanes, lane, jump_steps, count)
    used, n_cuts = u64(0), 0
    for turn in range(span):
        active = u64(n_lanes - ((n_lanes - 1) * span + turn >= len(symbols))) * LANE
        # All lanes ask for their entries before any needs one, so that the waits overlap.
        lane = u64(0)
        while lane < active:
            lanes[lane + GUESS] = buckets[lanes[lane + NODE]]
            prefetch(entries, lanes[lane + GUESS] * ENTRY)
            lane += LANE
        lane, place = u64(0), u64(turn)
        while lane < active:
            state, phrase = lanes[lane + STATE], lanes[lane + GUESS]
            slot = state & u64(TOTAL - 1)
            while rarely(slot >= entries[phrase * ENTRY + END]):
                phrase += u64(1)
            length, node = u64(entries[phrase * ENTRY + LENGTH]), entries[phrase * ENTRY + NEXT]
            step = lanes[lane + STEP] + length
            deadline = choose(length == 0, step + limit, lanes[lane + DEADLINE])
            lanes[lane + DEADLINE] = deadline
            if rarely(step >= deadline) or rarely(step >= lanes[lane + BOUND]):
                # A break, or the walk's end, cuts the phrase short.
                stop = min(deadline, lanes[lane + BOUND])
                if step - stop >= length or length == DEAD_END or n_cuts == len(cuts):
                    return -1, 0
                while step > stop:
                    phrase, step = u64(parents[phrase]), step - u64(1)
                node, cut = entries[phrase * ENTRY + NEXT], step == deadline
                if cut:
                    lanes[lane + DEADLINE] = NEVER
                if step == lanes[lane + BOUND] and step < u64(count):
                    target = jump_nodes[lanes[lane + JUMP]]
                    node, cut = nodes[target], target == START
                    lanes[lane + JUMP] += u64(1)
                    _set_bound(lanes, lane, jump_steps, count)
                if cut and step < u64(count):
                    node, cuts[n_cuts] = nodes[START], step
                    n_cuts += 1
            state = u64(entries[phrase * ENTRY + FREQUENCY]) * ((state >> u64(PRECISION)) + u64(1))
            state += slot - u64(entries[phrase * ENTRY + END])
            low = state < u64(LOWEST_STATE)
            state = choose(low, state << u64(32) | u64(words[used]), state)
            used += u64(low)
            bucket = _bucket(state, u64(node))
            prefetch(buckets, bucket)
            lanes[lane + STATE], lanes[lane + NODE], lanes[lane + STEP] = state, bucket, step
            symbols[place] = phrase
            lane, place = lane + LANE, place + u64(span)
        if used > available:
            return -1, 0
    return int(used), n_cuts


@bare_kernel
def spell_edges(symbols: Array, first_step_edge: int, labels: Array, out: Array) -> None:
    """Write the label of each edge, those of START apart. `out` has one entry to spare."""
    step = u64(0)
    for index in range(len(symbols)):
        symbol = symbols[index]
        prefetch(labels, u64(symbols[min(index + 64, len(symbols) - 1)]))
        out[step] = labels[symbol]
        step += u64(symbol >= first_step_edge)


@bare_kernel
def spell_phrases(symbols: Array, lengths: Array, spelled: Array, out: Array) -> None:
    """Write the labels of each phrase. `out` has eight entries to spare."""
    step = u64(0)
    for symbol in symbols:
        row, to = spelled[symbol], out[step:]
        # Eight loads and then eight stores compile to one wide copy.
        a, b, c, d, e, f, g, h = row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7]
        to[0], to[1], to[2], to[3], to[4], to[5], to[6], to[7] = a, b, c, d, e, f, g, h
        step += u64(lengths[symbol])
