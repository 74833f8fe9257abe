"""Finding out whether the last rows, taken together, predict a variable, or long repeats do."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.learned import estimates
from trajcode.codecs.learned.context_search import Sample, TapChain, screen
from trajcode.codecs.learned.plans import (
    MAX_CONTEXTS,
    MAX_HISTORY_TAPS,
    MAX_LAG,
    Context,
    Plan,
    RowHistory,
    Tap,
)
from trajcode.columns import Array

# Every choice of taps is tried at a few orders, and the best at all. The few include the longest
# whose contexts recur in a sample, which carry about so many bits.
_FEW_ORDERS, _RECURRING_BITS = (1, 2, 4, 8), (16, 20)
_ORDERS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32)
_MOST_ORDERS = 4
# So many of the orders are rated, if the screen gives any of them this z-score.
_RATED_ORDERS, _SURE_HISTORY = 2, 3
# With this z-score it is worth a trial in a small block, whatever the rating.
_VERY_SURE = 5
# A history makes coding several times slower, so it must save this share, and this many nats.
# A block of one or two variables is quick all the same, and takes a smaller share.
_LEAST_GAIN, _LEAST_GAIN_OF_FEW, _LEAST_NATS = 0.02, 0.012, 20
_LEAST_ORDER_GAIN, _SURE_GAIN = 0.003, 0.1
# A repeat is a run that carries so many bits and has come before. This share of a block is enough.
_REPEAT_BITS, _REPEATED_SHARE = 56, 0.02
_ANCHOR_MASK = 15
_MULTIPLIER = 0x2545F491


class FoundHistory(NamedTuple):
    """A history, and how a plan should read it."""

    taps: Context
    orders: list[int]  # The most useful first.
    match_order: int
    #: Whether the contexts that read it also have the taps of the plan's first.
    refines: bool = False
    #: The estimate for a row if it gains only a little. Else it is 0.
    doubtful_bits: float = 0

    def added_to(self, plan: Plan) -> Plan:
        kept = [(context, 0) for context in plan.contexts[: MAX_CONTEXTS - len(self.orders) - 1]]
        added = [(plan.contexts[0] if self.refines else (), order) for order in self.orders]
        # The digits of a small symbol share one line of the table, and offers take one each.
        pages, pairs = plan.pages if plan.top >= 16 else 0, kept + added
        if plan.top >= 16 and not plan.pages and added and not self.doubtful_bits:
            # Where the plan's own contexts leave too many symbols to offer, the history leads.
            pages, pairs = 3, added + kept
        contexts, orders = zip(*pairs, ((), 0), strict=True)
        return plan._replace(
            contexts=contexts,
            history=RowHistory(self.taps, orders, self.match_order),
            pages=pages,
            lzp=0,
            skips_mixing=False,
        )


class _PromisingHistory(NamedTuple):
    score: float
    best_order: int
    taps: Context
    windows: Array  # Of the orders that did best.


class HistorySearch:
    """`row_bits` is what a row of the discrete variables costs with no history."""

    def __init__(
        self, sample: Sample, variables: Sequence[Array], roles: Mapping[str, int], row_bits: float
    ) -> None:
        self._sample, self._variables, self._row_bits = sample, variables, row_bits
        varying = [index for index, span in enumerate(sample.spans) if span]
        self._acts = [roles[r] for r in ("action", "reward") if roles.get(r) in varying]
        self._steps = self._acts + [roles[r] for r in ("state",) if roles.get(r) in varying]
        self._all = varying if len(varying) <= MAX_HISTORY_TAPS else []
        self._least_gain = _LEAST_GAIN if len(varying) > 2 else _LEAST_GAIN_OF_FEW
        self._repeating: dict[frozenset[int], bool] = {}

    def sources(self, variable: int, costly: Sequence[int]) -> list[int]:
        """The variables whose distant past may bear on this one."""
        return list(dict.fromkeys([variable, *self._steps, *costly]))[:4]

    def find(self, variable: int, chain: TapChain) -> FoundHistory | None:
        sample = self._sample
        symbols, keys, chances = sample.follow(variable, chain)
        contexts = {False: np.zeros_like(keys), True: keys}
        trials, narrow = [], [_since_last(variable, members) for members in ([], self._acts)]
        promising = list(self._promising(variable, chain))
        for _, _, taps, windows in promising:
            # A history that has the state in it is as narrow as the chain already.
            for refines in (False, True) if chain.taps and taps in narrow else (False,):
                cost = sample.rate(windows, symbols, contexts[refines], chances)[:, 0].min()
                trials.append((cost, taps, refines))
        # A match of this many rows seldom comes by chance.
        match_bits = math.log2(len(self._variables[0])) + 2
        if trials and min(trials)[0] < sample.cost(chances) * (1 - self._least_gain) - _LEAST_NATS:
            cost, taps, refines = min(trials)
            doubtful = sample.bits(cost) * (cost > sample.cost(chances) * (1 - _SURE_GAIN))
            orders = self._orders(taps, symbols, contexts[refines], chances.copy())
            row_bits = self._bits_of(taps, chain)
            return FoundHistory(taps, orders, _rows_for(match_bits, row_bits), refines, doubtful)
        members = self._steps or self._all
        if self._repeats(frozenset([variable, *members])):
            return FoundHistory(
                _since_last(variable, members), [], _rows_for(match_bits, self._row_bits)
            )
        if promising and (surest := max(promising, key=lambda each: each.score)).score > _VERY_SURE:
            # Ratings miss a slight tilt among many symbols, which the coder can use.
            match_order = _rows_for(match_bits, self._bits_of(surest.taps, chain))
            return FoundHistory(surest.taps, [surest.best_order], match_order, False, math.inf)
        return None

    def _promising(self, variable: int, chain: TapChain) -> Iterator[_PromisingHistory]:
        """The histories that pass a quick test.

        A history may be of the variable alone, of what the agent did and got, or of more.
        """
        symbols, keys, chances = self._sample.follow(variable, chain)
        choices = [[variable], self._acts, self._steps, self._all]
        for taps in dict.fromkeys(_since_last(variable, members) for members in choices):
            longest = [_rows_for(bits, self._bits_of(taps, chain)) for bits in _RECURRING_BITS]
            string = _joined([self._sample.read(tap) for tap in taps])
            for orders in ({*_FEW_ORDERS, *longest}, {*_ORDERS, *longest}):
                windows = _windows(string, sorted(orders))
                places = np.arange(len(windows)) * len(symbols)
                scores = screen(windows.reshape(-1), places, symbols, keys, chances)
                if scores.max() < _SURE_HISTORY:
                    break
            else:
                best = scores.argsort()[-_RATED_ORDERS:]
                yield _PromisingHistory(
                    scores[best[-1]], sorted(orders)[best[-1]], taps, windows[best]
                )

    def _bits_of(self, taps: Context, chain: TapChain) -> float:
        """About what a row of this history carries."""
        return self._row_bits if len(taps) > 1 else chain.bits

    def _orders(self, taps: Context, symbols: Array, keys: Array, chances: Array) -> list[int]:
        """The orders that add most to those below them."""
        sample, gains = self._sample, {}
        windows = _windows(_joined([sample.read(tap) for tap in taps]), _ORDERS)
        for order, window in zip(_ORDERS, windows, strict=True):
            [(cost, prior)] = sample.rate(window[None], symbols, keys, chances)
            if (gain := sample.cost(chances) - cost) > _LEAST_ORDER_GAIN * cost:
                gains[order] = gain
                estimates.add_tap(window, symbols, keys.copy(), chances, prior, sample.counts)
        ranked = sorted(gains, key=lambda order: -gains[order])
        # The highest has gained little on a sample, and will gain more on the block.
        ranked.insert(_MOST_ORDERS - 1, max(gains, default=1))
        return list(dict.fromkeys(ranked))[:_MOST_ORDERS]

    def _repeats(self, members: frozenset[int]) -> bool:
        """Whether much of the block repeats earlier rows, which a sample would seldom show."""
        if members not in self._repeating:
            values = _joined([self._variables[index] for index in sorted(members)])
            [windows] = _windows(values, [math.ceil(_REPEAT_BITS / self._row_bits)])
            anchors = np.sort(windows[windows & _ANCHOR_MASK == 0])
            repeated = int(np.count_nonzero(anchors[1:] == anchors[:-1]))
            self._repeating[members] = repeated > _REPEATED_SHARE * len(anchors) + 1
        return self._repeating[members]


def _since_last(variable: int, members: Sequence[int]) -> Context:
    """The latest value of each member, and of the variable itself, when the variable is coded."""
    return tuple(Tap(other, int(other >= variable)) for other in sorted({variable, *members}))


def _joined(lines: Sequence[Array]) -> Array:
    joined = lines[0].astype(np.int32)
    for line in lines[1:]:
        joined *= _MULTIPLIER
        joined += line
    return joined


def _windows(values: Array, orders: Sequence[int]) -> Array:
    windows = np.empty((len(orders), len(values)), np.int32)
    for order, line in zip(orders, windows, strict=True):
        estimates.hash_windows(values, order, line)
    return windows


def _rows_for(bits: float, row_bits: float) -> int:
    return min(max(round(bits / row_bits), 1), MAX_LAG)
