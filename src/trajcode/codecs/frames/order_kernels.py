"""The loop that codes which frame is in each slot. docs/format-frames.md specifies it."""

from typing import Any

from trajcode.codecs.frames.answers import ask, at, stir
from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline

_OPTIONS = 6


@inline
def _spell(coder: Any, stream: Array, truth: int, count: int, before: int) -> int:
    """Code a frame's number bit by bit. It is below `count`."""
    value, bit = 0, 0
    while count - 1 >> bit > 0:
        bit += 1
    while bit > 0:
        bit -= 1
        middle = value | 1 << bit
        if middle < count:
            nearness = min(max(before - middle >> bit, -4), 4)
            contexts = stir(1, middle), stir(stir(2, middle), before), stir(3, bit), nearness
            value |= ask(coder, stream, truth >> bit & 1 == 1, _OPTIONS, contexts) << bit
    return value


@bare_kernel
def code_order(
    coders: Array, stream: Array, codes: Array, lags: Array, actions: Array, successors: Array
) -> None:
    """Write the codes or read them. `lags` has each slot's lag to its copy and to its reference."""
    coder, slots = coders[0], len(lags)
    count = history = 0
    for cell in range(len(codes)):
        slot, truth = cell % slots, codes[cell]
        copy_lag, lag = lags[slot, 0], lags[slot, 1]
        copy = codes[cell - copy_lag] if 0 < copy_lag <= cell else -1
        before = codes[cell - lag] if lag <= cell else -1
        action = actions[(cell - lag) // slots] if lag <= cell else 0
        exact = at(stir(stir(4, before), action) >> 40 & len(successors) - 1)
        loose = at(stir(5, before) >> 40 & len(successors) - 1)
        undone = codes[cell - lag - slots] if lag + slots <= cell else -1
        options = copy, successors[exact], count, before, undone, successors[loose]
        known = (options[1] >= 0) + 2 * (options[1] == before) + 4 * (before == count - 1)
        value, rank = -1, 0
        while rank < _OPTIONS:
            option = options[rank]
            fresh = option >= 0
            for earlier in range(rank):
                fresh &= options[earlier] != option
            if fresh:
                asked = stir(6, (slot * 8 + rank) * 8 + known)
                contexts = (
                    stir(asked, history & 7),
                    stir(stir(asked, action), 1),
                    stir(stir(asked, history), 2),
                    stir(stir(stir(7, rank), before), option),
                )
                if ask(coder, stream, option == truth, rank, contexts):
                    value = option
                    break
            rank += 1
        if value < 0:
            value = _spell(coder, stream, truth, count, before)
        if rank > 0:
            history = (history << 3 | rank) & 511
            successors[exact] = successors[loose] = value
        elif slot == 0:
            history = history << 3 & 511
        codes[cell] = value
        count += value == count
