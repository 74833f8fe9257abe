"""The tables by which symbols are coded: which contexts get one, and its states of tabled ANS."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trajcode.codecs.vectors.constants import (
    AGES,
    GRADES,
    MAX_TABLES,
    REPEAT,
    RESTARTED,
    STATE_BITS,
    STATE_STRIDE,
    STATES,
    SYMBOLS,
)
from trajcode.codecs.vectors.lanes import Lanes, bit_count, where
from trajcode.columns import Array
from trajcode.errors import expect
from trajcode.jit import bare_kernel, inline

# Contexts without a table of their own share one: those of restarts, and all the others.
_FIRST_RESTART = RESTARTED * GRADES
_POOLS = 2
_BITS_A_TABLE, _BITS_A_SHARE = 40, 6


class SymbolTables(NamedTuple):
    masks: Array  # For each feature, the contexts that have a table of their own.
    firsts: Array  # And the first of its tables.
    #: To decode, a state's symbol and the way to the next state. To encode, the states by symbol.
    entries: Array
    shares: Array  # Each symbol's frequency, and the sum of those before it.
    #: The age from which a feature can only repeat its source. It is above any age if it need not.
    repeats_from: Array


def _bits_under(counts: Array, law: Array) -> Array:
    shares = np.maximum(law, 1e-9) / np.maximum(law.sum(axis=-1, keepdims=True), 1)
    return -(counts * np.log2(shares)).sum(axis=-1)


def choose_tables(counts: Array, features: int) -> tuple[int, Array, float]:
    """The mask, the tables' roots and the symbols' bits, for one of so many features."""
    used = np.flatnonzero(counts.any(axis=1))
    counts, pool = counts[used], (used >= _FIRST_RESTART).astype(int)
    pooled = np.array([counts[pool == number].sum(axis=0) for number in range(_POOLS)])
    price = _BITS_A_TABLE + _BITS_A_SHARE * np.count_nonzero(counts, axis=1)
    own = _bits_under(counts, pooled[pool]) - _bits_under(counts, counts) > price
    own &= own.cumsum() <= MAX_TABLES // features - _POOLS
    left = [counts[(pool == number) & ~own].sum(axis=0) for number in range(_POOLS)]
    tables = np.vstack([*left, counts[own]])
    totals = np.maximum(tables.sum(axis=1, keepdims=True), 1)
    # Few events tell the shares only roughly, and coarse roots pack better.
    fineness = np.clip(np.sqrt(totals / STATES), 0.3, 2)
    roots = np.rint(fineness * np.sqrt(np.maximum(STATES * tables / totals - 1, 0)))
    roots = np.where(tables > 0, np.maximum(roots, 1), 0).astype(np.uint8)
    roots[~roots.any(axis=1), REPEAT] = 1
    mask = sum(1 << int(context) for context in used[own])
    return mask, roots, float(_bits_under(tables, tables).sum())


def table_count(masks: Sequence[int]) -> int:
    return sum(_POOLS + mask.bit_count() for mask in masks)


def make_tables(coded: Array, masks: Sequence[int], roots: Array, decoding: bool) -> SymbolTables:
    """`coded` tells which features have a mask, and `roots` has a row for each of their tables."""
    expect(bool(roots.any(axis=1).all()), "a table has no symbols")
    present, squares = (roots > 0).cumsum(axis=1), np.square(roots, dtype=np.int64).cumsum(axis=1)
    ends = present + squares * (STATES - present[:, -1:]) // squares[:, -1:]
    frequencies = np.diff(ends, axis=1, prepend=0)
    shares = (frequencies << 16 | ends - frequencies).astype(np.int32)
    entries = np.empty((len(roots), STATES), np.int32)
    _fill_states(shares, decoding, entries, np.empty(STATES + SYMBOLS, np.int64))

    every_mask, firsts, repeats_from = np.zeros((3, len(coded)), np.int64)
    varied, first = (frequencies[:, REPEAT] < STATES).tolist(), 0
    for number, mask in zip(np.flatnonzero(coded), masks, strict=True):
        every_mask[number], firsts[number] = mask, first
        its = varied[first : first + _POOLS + mask.bit_count()]
        running = _POOLS + (mask % (1 << _FIRST_RESTART)).bit_count()
        repeats_from[number] = AGES if its[0] or any(its[_POOLS:running]) else any(its)
        first += len(its)
    return SymbolTables(every_mask, firsts, entries, shares, repeats_from)


@inline
def table_of(tables: Any, number: int, context: Lanes) -> Lanes:
    mask, pool = tables.masks[number], where(context < _FIRST_RESTART, 0, 1)
    own = bit_count(mask & ((1 << context) - 1)) + _POOLS
    return tables.firsts[number] + where((mask >> context) & 1 == 1, own, pool)


@bare_kernel
def _fill_states(shares: Array, decoding: bool, entries: Array, scratch: Array) -> None:
    symbols, seen = scratch[:STATES], scratch[STATES:]
    for table in range(len(shares)):
        for symbol in range(SYMBOLS):
            first, seen[symbol] = shares[table, symbol] & 0xFFFF, 0
            for place in range(first, first + (shares[table, symbol] >> 16)):
                symbols[place * STATE_STRIDE % STATES] = symbol
        for state in range(STATES):
            symbol = symbols[state]
            share, rank = shares[table, symbol], seen[symbol]
            seen[symbol] += 1
            if decoding:
                following, count = (share >> 16) + rank, 0
                while following >> STATE_BITS == 0:
                    following, count = following << 1, count + 1
                entries[table, state] = (following - STATES) << 16 | count << 8 | symbol
            else:
                entries[table, (share & 0xFFFF) + rank] = state
