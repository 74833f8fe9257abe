"""Choosing each variable's guess and contexts, on a sample of a block's rows."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.learned import estimates
from trajcode.codecs.learned.engine import ages, to_symbols
from trajcode.codecs.learned.plans import MAX_LAG, Plan, Tap, Transform, View
from trajcode.columns import Array

_RUNS = 8
_NEIGHBOURS = 8
_LOOKALIKE_REACH = 512
_LOOKALIKE_ROWS = 128
_GUESSING_ROWS = 1024
_DEPTH = 4
# Long lags are screened on so many rows, and the best must have this z-score.
_LAG_ROWS, _SURE_LAG = 2048, 4
_MOST_ODDS = 256
_SHORTLIST = 10
_COARSE_BITS = 4
# What it costs to name a tap and to learn its weights, in nats.
_TAP_COST = 14.0


class TapChain(NamedTuple):
    """Taps that each sharpen the context of those before, and what came close at each step."""

    transform: Transform
    taps: list[Tap]
    rivals: list[list[Tap]]
    #: Estimates for a row, with the taps and without.
    bits: float
    bare_bits: float
    #: How many of the last taps were added for their roles alone, and may do harm.
    untested: int = 0

    @property
    def saved_bits(self) -> float:
        return self.bare_bits - self.bits


def screen(bank: Array, places: Array, symbols: Array, keys: Array, chances: Array) -> Array:
    """For the values at each place in the bank, a z-score of whether they add to a context."""
    odds = np.minimum(1 / chances, _MOST_ODDS).astype(np.float32)
    slots, scores = np.zeros(2 << len(symbols).bit_length(), np.uint32), np.empty(len(places))
    estimates.screen_taps(bank, places, symbols, keys, odds, slots, scores)
    return scores


class Sample:
    """Runs of rows, spread over a block and joined as if they were one.

    Every variable tries the `role_variables` as taps. A search that `saves_time` asks more of a
    tap, and shuns contexts that are seldom met again.
    """

    def __init__(
        self, variables: Sequence[Array], rows: int, role_variables: Sequence[int], saves_time: bool
    ) -> None:
        total, run = len(variables[0]), rows // _RUNS
        self.whole = rows >= total
        self.rows = total if self.whole else run * _RUNS
        self.role_variables = role_variables
        self.toll, self.least_gain = (0.5, 0.025) if saves_time else (0.02, 0.003)
        # A sample would overstate the cost of learning, so its first quarter goes uncharged.
        self.warm_up = 0 if self.whole else self.rows // (4 * estimates.BATCH) * estimates.BATCH
        self.counts = np.zeros((4 << (self.rows - 1).bit_length()) + 1, np.int64)

        self.bank = np.zeros((len(View), len(variables), MAX_LAG + self.rows), np.int32)
        self.flat = self.bank.reshape(-1)
        self.values = self.bank[View.VALUE, :, MAX_LAG:]
        starts = [number * (total - run) // (_RUNS - 1) for number in range(_RUNS)]
        runs = [slice(None)] if self.whole else [slice(start, start + run) for start in starts]
        for line, variable in zip(self.values, variables, strict=True):
            np.concatenate([variable[picked] for picked in runs], out=line)
        head = min(self.rows, _LOOKALIKE_ROWS)
        # The first rows of each variable, as they are and one row late.
        self._heads = np.array(
            [self.bank[View.VALUE, :, MAX_LAG - lag :][:, :head] for lag in (0, 1)]
        )
        self.spans = (self.values.max(axis=1) - self.values.min(axis=1)).tolist()
        self.guesses = [Plan.default(variable) for variable in range(len(variables))]
        self.twins: dict[Tap, Tap] = {}
        self._followed: dict[Hashable, tuple[Array, Array, Array]] = {}

    def choose_guess(self, variable: int) -> Plan:
        """The reference and transform under which the variable is cheapest with no context."""
        if self.spans[variable] < 2:
            return Plan.default(variable)
        references = [Tap(variable, 1), Tap(variable, 2)] + [
            Tap(other, lag)
            for other in self._neighbours(variable)
            for lag in range(other > variable, 2)
            if other != variable and self.spans[other] > 1
        ]
        start = max(self.rows - _GUESSING_ROWS, 0) // 2
        values = self.values[variable, start : start + _GUESSING_ROWS]
        places = np.array([self._place(tap) + start for tap in references])
        rated = np.empty((len(places), 3))
        estimates.rate_references(self.flat, values, places, self.counts, rated)
        # On a tie, exceptions are better: contexts can explain values, but not differences.
        costs = rated[:, 1:] * (1.05, 1)
        costs[1:] += _TAP_COST / 2
        best, kind = divmod(int(costs.argmin()), 2)
        if costs[best, kind] > -0.97 * np.log(self._bare_chances(values)).sum():
            return Plan.default(variable)
        return Plan(references[best], int(rated[best, 0]), Transform(1 + kind))

    def adopt(self, guesses: list[Plan]) -> None:
        """Fill in the views that follow from every variable's guess."""
        self.guesses = guesses
        changes = self.bank[View.CHANGE, :, MAX_LAG:]
        for variable, (line, guess) in enumerate(zip(changes, guesses, strict=True)):
            line[:] = self.values[variable] - self.read(guess.reference) - guess.step
            if guess.reference.variable != variable and np.count_nonzero(line) < self.rows / 8:
                self.twins[Tap(variable)] = guess.reference
        self.bank[View.AGE, :, MAX_LAG:] = ages(changes)

    def choose_chain(self, variable: int) -> TapChain:
        """The best chain of taps, under the guess's transform or under none."""
        if not self.spans[variable]:
            return TapChain(Transform.VALUE, [], [], 0.0, 0.0)
        taps, transform = self._candidates(variable), self.guesses[variable].transform
        chain = self._grow(transform, self._symbols(variable, transform), taps)
        if transform != Transform.VALUE and chain.bits * self.rows > 2 * _TAP_COST:
            values = self._symbols(variable, Transform.VALUE)
            if self.bits(self.cost(self._bare_chances(values))) < max(4.0, 1.5 * chain.bare_bits):
                plain = self._grow(Transform.VALUE, values, taps)
                chain = min(chain, plain, key=lambda tried: tried.bits)
        wide = self.spans[variable] > 16 and chain.bits * self.rows > 4 * _TAP_COST
        if not wide or (chain.transform != Transform.EXCEPTION and chain.bits < 4):
            return chain
        rough = self._grow(chain.transform, self._rough_symbols(variable, chain.transform), taps)
        rough = rough._replace(bits=chain.bare_bits - rough.saved_bits, bare_bits=chain.bare_bits)
        best, other = sorted([chain, rough], key=lambda tried: tried.bits)
        return best._replace(rivals=[*best.rivals, other.taps])

    def revise_chain(self, variable: int, chain: TapChain) -> TapChain:
        """Choose again among the taps of a chain from a smaller sample and the row's own values."""
        taps = chain.taps + [tap._replace(shift=0) for tap in chain.taps]
        taps += [Tap(other) for other in self._neighbours(variable) if other < variable]
        symbols = self._symbols(variable, chain.transform)
        revised = self._grow(chain.transform, symbols, list(dict.fromkeys(taps)))
        if revised.saved_bits < chain.saved_bits and len(revised.taps) < len(chain.taps):
            return chain
        return revised._replace(rivals=revised.rivals + chain.rivals)

    def extend_chain(self, variable: int, chain: TapChain, sources: Sequence[int]) -> TapChain:
        """Choose again with taps at the long lag, if any, at which a source tells most."""
        taps = [Tap(source, lag) for source in sources for lag in range(2, MAX_LAG + 1)]
        symbols, keys, chances = self.follow(variable, chain)
        start = max(self.rows - _LAG_ROWS, 0)
        places = (np.array(list(map(self._place, taps[:: MAX_LAG - 1]))) + start)[:, None]
        places = (places - np.arange(MAX_LAG - 1)).reshape(-1)
        scores = screen(self.flat, places, symbols[start:], keys[start:], chances[start:])
        # A delay stands out at one lag. Under drift every lag tells something.
        usual = np.median(scores.reshape(len(sources), -1)[scores.argmax() // (MAX_LAG - 1)])
        if scores.max() < _SURE_LAG + 2 * max(usual, 0):
            return chain
        best = taps[int(scores.argmax())]
        candidates = [*chain.taps, *(Tap(source, best.lag) for source in sources)]
        extended = self._grow(chain.transform, symbols, list(dict.fromkeys(candidates)))
        gains = extended.bits < 0.95 * chain.bits and set(extended.taps) - set(chain.taps)
        return extended._replace(rivals=extended.rivals + chain.rivals) if gains else chain

    def rate(self, lines: Array, symbols: Array, keys: Array, chances: Array) -> Array:
        """The nats and the best prior with each line of values added to the context `keys`."""
        places, rated = np.zeros((len(lines), 2), np.int64), np.empty((len(lines), 2))
        places[:, 0] = np.arange(len(lines)) * self.rows
        flat = lines.reshape(-1)
        estimates.rate_taps(
            flat, places, symbols, keys, chances, self.warm_up, 0.0, self.counts, rated
        )
        return rated

    def follow(self, variable: int, chain: TapChain) -> tuple[Array, Array, Array]:
        """Each row's symbol, its context under a chain, and the chance that the chain gives it."""
        known = (variable, chain.transform, *chain.taps)
        if known not in self._followed:
            symbols = self._symbols(variable, chain.transform)
            keys, chances = np.zeros(self.rows, np.int64), self._bare_chances(symbols)
            # Bare chances sum to a little more than 1, which even a constant tap puts right.
            for values in [*map(self.read, chain.taps)] or [np.zeros(self.rows, np.int32)]:
                prior = self.rate(values[None], symbols, keys, chances)[0, 1]
                estimates.add_tap(values, symbols, keys, chances, prior, self.counts)
            self._followed[known] = symbols, keys, chances
        return self._followed[known]

    def _place(self, tap: Tap) -> int:
        _, variables, stride = self.bank.shape
        return (tap.view * variables + tap.variable) * stride + MAX_LAG - tap.lag

    def read(self, tap: Tap) -> Array:
        values = self.flat[self._place(tap) :][: self.rows]
        return values >> tap.shift if tap.shift else values

    def _symbols(self, variable: int, transform: Transform) -> Array:
        change = self.read(Tap(variable, 0, View.CHANGE))
        return to_symbols(self.values[variable], change, transform)[0]

    def _rough_symbols(self, variable: int, transform: Transform) -> Array:
        """Whether a guess fails, or how large a measurement is: a context may tell only that."""
        symbols = self._symbols(variable, transform)
        if transform == Transform.EXCEPTION:
            return np.minimum(symbols, 1)
        low, high = np.sort(symbols)[[self.rows // 8, -self.rows // 8]].tolist()
        return symbols >> (high - low >> 2).bit_length()

    def _neighbours(self, variable: int) -> list[int]:
        """The variables worth trying: those with roles, the nearest, and any that looks alike."""
        count = len(self.values)
        start = max(0, min(variable - _NEIGHBOURS * 2 // 3, count - _NEIGHBOURS))
        found = [variable, *self.role_variables, *range(start, min(start + _NEIGHBOURS, count))]
        if count > _NEIGHBOURS:
            start, own = max(0, variable - _LOOKALIKE_REACH), self._heads[0, variable]
            for lag, stop in ((0, variable), (1, variable + _LOOKALIKE_REACH)):
                others = self._heads[lag, start:stop]
                found += [start + estimates.most_alike(others, own)] if len(others) else []
        return [other for other in dict.fromkeys(found) if self.spans[other]]

    def _candidates(self, variable: int) -> list[Tap]:
        taps = []
        for other in self._neighbours(variable):
            lag, transform = int(other >= variable), self.guesses[other].transform
            own = other == variable
            taps += [Tap(other, back) for back in range(lag, 4 if own else 2)]
            if transform != Transform.VALUE:
                taps += [Tap(other, back, View.CHANGE) for back in range(lag, 3 if own else 2)]
            if own or transform == Transform.EXCEPTION:
                taps.append(Tap(other, lag, View.AGE))
            if (shift := self.spans[other].bit_length() - _COARSE_BITS) > 1:
                taps.append(Tap(other, lag, shift=shift))
        # Of two taps that mostly agree, such as a state and the next state before it, one will do.
        needless = {self.twins[tap] for tap in taps if tap in self.twins}
        taps = [tap for tap in taps if Tap(tap.variable, tap.lag, tap.view) not in needless]
        # The plainest come first, so that they win ties and cut the others' trials short.
        return sorted(taps, key=lambda tap: (tap.shift, tap.view, tap.lag))

    def _grow(self, transform: Transform, symbols: Array, candidates: list[Tap]) -> TapChain:
        """Add the tap that saves most, for as long as one saves enough."""
        keys, chances = np.zeros(self.rows, np.int64), self._bare_chances(symbols)
        bare = cost = self.cost(chances)
        taps: list[Tap] = []
        rivals: list[list[Tap]] = []
        while candidates and len(taps) < _DEPTH and cost > _TAP_COST:
            places = np.array([(self._place(tap), tap.shift) for tap in candidates])
            rated = np.empty((len(places), 2))
            estimates.rate_taps(
                self.flat,
                places,
                symbols,
                keys,
                chances,
                self.warm_up,
                self.toll,
                self.counts,
                rated,
            )
            order = rated[:, 0].argsort(kind="stable").tolist()
            ranked = [candidates[index] for index in order]
            best, prior = rated[order[0]].tolist()
            worthwhile = best < cost * (1 - self.least_gain) - _TAP_COST
            rivals += [[*taps, tap] for tap in ranked[worthwhile:][:2]]
            if not worthwhile:
                break
            taps.append(ranked[0])
            estimates.add_tap(self.read(taps[-1]), symbols, keys, chances, prior, self.counts)
            cost = best
            # A recent value may say nothing alone and much in company, as actions do.
            candidates = [
                tap
                for rank, tap in enumerate(ranked)
                if (rank <= _SHORTLIST or (tap.lag < 2 and not tap.view and not tap.shift))
                and taps[-1] not in (tap, Tap(tap.variable, tap.lag, tap.view))
            ]
        cost += _TAP_COST * len(taps)
        return TapChain(transform, taps, rivals, self.bits(cost), self.bits(bare))

    def _bare_chances(self, symbols: Array) -> Array:
        chances, few = np.empty(len(symbols)), sorted(symbols[:: len(symbols) // 16 + 1].tolist())
        estimates.bare_chances(symbols, few[len(few) // 2], self.counts, chances)
        return chances

    def cost(self, chances: Array) -> float:
        return -float(np.log(chances[self.warm_up :]).sum())

    def bits(self, cost: float) -> float:
        return max(cost, 0.0) / math.log(2) / (self.rows - self.warm_up)
