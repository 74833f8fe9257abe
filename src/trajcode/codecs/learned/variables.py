"""Planning and coding all the variables of a block, with an effort suited to its size."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.learned import engine
from trajcode.codecs.learned.context_search import Sample, TapChain
from trajcode.codecs.learned.history_search import FoundHistory, HistorySearch
from trajcode.codecs.learned.plans import (
    MAX_CONTEXTS,
    MAX_LZP_VARIABLES,
    MAX_TABLE_LINES,
    MAX_TAPS,
    MIN_TABLE_BITS,
    Context,
    Plan,
    Tap,
    Transform,
    View,
    write_plan,
)
from trajcode.columns import Array
from trajcode.parallel import ordered_map
from trajcode.roles import ROLES
from trajcode.wire import sized

# Blocks of up to this many cells get the strongest model, and rival plans are tried on them.
_THOROUGH_CELLS = 1 << 19
# The trials of a block may ask about this many counters, or this many for each cell if fewer.
_TRIAL_WORK = 1 << 23
_TRIAL_WORK_PER_CELL = 24
_SAMPLE_ROWS = 1 << 13
_SECOND_LOOK_ROWS = 1 << 16
_SECOND_LOOKS = 8
# A block with more variables than this is wide, and each of them gets a shorter search.
_WIDE_VARIABLES = 64
_MAX_TABLE_BITS, _MAX_HISTORY_TABLE_BITS = 20, 22
# So many variables may get a history, if each costs this share of the block and this many bits.
_HISTORIES, _HISTORY_SHARE, _LEAST_HISTORY_BITS, _LEAST_HISTORY_ROWS = 4, 0.02, 400, 256
_MEASUREMENT_BITS = 10
# A history slows the decoder, so in a large block it must bring the size down to this.
_SLOW_SIZE = 0.99
# Below this, pcodec's framing is more than a hundredth of a stream.
_SHORT_BITS = 20_000

# What each role depends on in a Markov decision process.
_ENDED = (("terminated", 1, View.VALUE), ("truncated", 1, View.VALUE))
_ACTED = (("state", 0, View.VALUE), ("action", 0, View.VALUE))
_CAUSES = {
    "episode": _ENDED,
    "state": _ENDED,
    "action": _ACTED[:1],
    "next_state": _ACTED,
    "reward": (*_ACTED, ("next_state", 0, View.VALUE)),
    "truncated": (("state", 0, View.AGE),),
}


class _Coded(NamedTuple):
    size: int
    plan: Plan
    stream: bytes


def encode_variables(
    variables: Sequence[Array], given: int, roles: Mapping[str, int], threads: int, block_rows: int
) -> list[bytes]:
    """A plan and a stream for each variable but the first `given`, which the decoder has."""
    if len(variables) == given:
        return []
    block = _VariableCoder(variables, given, roles, block_rows)
    coded = list(ordered_map(block.encode, block.chains, threads))
    viewed = {tap.variable for _, plan, _ in coded for tap in plan.taps if tap.view != View.VALUE}
    parts = []
    for index, (_, plan, stream) in enumerate(coded, given):
        if plan.transform == Transform.VALUE and index not in viewed:
            plan = plan._replace(reference=Tap(index, 1), step=0)
        parts.append(write_plan(plan, index) + sized(stream))
    return parts


class _VariableCoder:
    def __init__(
        self, variables: Sequence[Array], given: int, roles: Mapping[str, int], block_rows: int
    ) -> None:
        wide = len(variables) > _WIDE_VARIABLES
        # Every variable tries all those with roles, so a wide block heeds each role's first part.
        self.roles = {key: index for key, index in roles.items() if key in ROLES or not wide}
        self.variables = variables
        self.rows = rows = len(variables[0])
        coded = range(given, len(variables))
        self.thorough = block_rows * len(coded) <= _THOROUGH_CELLS
        size = (
            2 * _SAMPLE_ROWS
            if self.thorough
            else min(max(min(block_rows // 16, rows // 4), 256), _SAMPLE_ROWS)
        )
        sample = self._sample(size)
        self.guesses = [*map(Plan.default, range(given)), *map(sample.choose_guess, coded)]
        sample.adopt(self.guesses)
        self.chains = {index: sample.choose_chain(index) for index in coded}
        if rows > 2 * size and not wide:
            sample = self._look_again()
        # Too few rows of a block would not show what a history is worth.
        enough = rows >= max(_LEAST_HISTORY_ROWS, block_rows // 64)
        self.histories = self._look_back(sample) if enough else {}
        if rows > size:
            self._heed_roles()
        self.total_bits = sum(chain.bits for chain in self.chains.values()) + 1e-9

    def encode(self, index: int) -> _Coded:
        chain, values = self.chains[index], self.variables[index]
        view = functools.cache(self._view)
        change = view(Tap(index, 0, View.CHANGE)) if chain.transform else values
        symbols, low = engine.to_symbols(values, change, chain.transform)
        top = int(symbols.max())
        bare = self.guesses[index]._replace(transform=chain.transform, low=low, top=top)
        share = chain.bits / self.total_bits
        lines = int((share + 1 / len(self.chains)) * MAX_TABLE_LINES / 3)
        table_bits = max(lines.bit_length() - 1, MIN_TABLE_BITS)

        def attempt(plan: Plan) -> _Coded:
            most = _MAX_HISTORY_TABLE_BITS if plan.history else _MAX_TABLE_BITS
            plan, stream = engine.encode_symbols(plan, symbols, view, min(table_bits, most))
            return _Coded(len(write_plan(plan, index)) + len(stream), plan, stream)

        if top == 0:
            return attempt(bare)
        plan = self._first_plan(bare, chain, symbols)
        short = chain.bits * self.rows < _SHORT_BITS
        worth_modelling = self.thorough or short or plan.lzp or _repays_time(chain, top)
        best = attempt(plan if worth_modelling else bare)
        for depth in range(1, chain.untested + 1):
            shallower = attempt(plan._replace(contexts=plan.contexts[depth:]))
            if shallower.size > best.size:
                break
            best = shallower
        if self.thorough and best.plan.contexts:
            work = share * min(_TRIAL_WORK, _TRIAL_WORK_PER_CELL * self.rows * len(self.chains))
            best = self._improve(best, chain, work, attempt)
        found = self.histories.get(index)
        # The search mistakes drift for memory, but the coder has followed it without a history.
        if found and (self.thorough or found.doubtful_bits * self.rows < 8 * best.size):
            tried = attempt(found.added_to(best.plan if best.plan.contexts else plan))
            best = tried if tried.size < best.size * (1 if self.thorough else _SLOW_SIZE) else best
        # pcodec may do as well on noise, and better on a smooth curve.
        if best.plan.contexts and 8 * (best.size - 32) > min(0.8 * chain.bare_bits, 2) * self.rows:
            best = min(best, attempt(bare), key=lambda coded: coded.size)
        return best

    def _sample(self, rows: int) -> Sample:
        return Sample(self.variables, rows, list(self.roles.values()), not self.thorough)

    def _look_again(self) -> Sample:
        """Revise the costliest chains on a larger sample, which shows more of many states."""
        costly = sorted(self.chains, key=lambda index: -self.chains[index].bits)[:_SECOND_LOOKS]
        sample = self._sample(_SECOND_LOOK_ROWS)
        sample.adopt(self.guesses)
        for index in costly:
            if self.chains[index].bits > 0.02:
                self.chains[index] = sample.revise_chain(index, self.chains[index])
        return sample

    def _look_back(self, sample: Sample) -> dict[int, FoundHistory]:
        """Search further into the past of the costliest variables that are not measurements."""
        bits = {index: chain.bits for index, chain in self.chains.items()}
        least = max(_HISTORY_SHARE * sum(bits.values()), _LEAST_HISTORY_BITS / self.rows)
        costly = [index for index in bits if least < bits[index] < _MEASUREMENT_BITS]
        costly = sorted(costly, key=lambda index: -bits[index])[:_HISTORIES]
        search = HistorySearch(
            sample, self.variables, self.roles, sum(bits[index] for index in costly)
        )
        histories = {}
        for index in costly:
            chain = sample.extend_chain(index, self.chains[index], search.sources(index, costly))
            self.chains[index] = chain
            if chain.bits > least and (found := search.find(index, chain)):
                histories[index] = found
        return histories

    def _heed_roles(self) -> None:
        """Complete the chains that a sample is too thin for: rare events, or very many states."""
        spread = 0
        if "state" in self.roles and self.rows > 2 * _SECOND_LOOK_ROWS:
            spread = len(np.unique(self.variables[self.roles["state"]][:_SAMPLE_ROWS]))
        for role, index in self.roles.items():
            causes = [
                Tap(self.roles[cause], lag, view)
                for cause, lag, view in _CAUSES.get(role, ())
                if cause in self.roles and (lag or self.roles[cause] < index)
            ]
            chain = self.chains.get(index)
            if chain and causes and set(chain.taps) < set(causes):
                rare = any(tap.lag or tap.view for tap in causes)
                thin = chain.bits > 0.3 and spread * 2**chain.bits > 1000
                if chain.bits < 1 if rare else thin:
                    taps = list(dict.fromkeys(chain.taps + causes))
                    untested = 0 if rare else len(taps) - len(chain.taps)
                    self.chains[index] = chain._replace(taps=taps, untested=untested)

    def _first_plan(self, bare: Plan, chain: TapChain, symbols: Array) -> Plan:
        width = bare.top.bit_length()
        # Offers take about 2^bits questions, and digits one each.
        few = chain.bits < min(4.5, 0.6 * width) or chain.bare_bits - chain.bits > 0.3 * width > 2
        pages = 0 if width == 1 or not few else 1 if bare.transform == Transform.EXCEPTION else 3
        lzp = 0
        if chain.bits > 0.05 and self.rows > 256 and len(self.chains) <= MAX_LZP_VARIABLES:
            # A repeat of this many rows seldom comes by chance.
            length = max(2, math.ceil(math.log2(32 / chain.bits)))
            lzp = length if engine.count_lzp_hits(symbols, length) > self.rows / 16 else 0
        return bare._replace(
            contexts=tuple(
                _context(chain.taps[:depth]) for depth in range(len(chain.taps), -1, -1)
            ),
            pages=pages,
            lzp=lzp,
            skips_mixing=not self.thorough or (chain.bits < 0.02 and self.rows > 4096),
        )

    def _improve(
        self, best: _Coded, chain: TapChain, work: float, attempt: Callable[[Plan], _Coded]
    ) -> _Coded:
        """Try changes to a plan, the likeliest first, and keep those that help."""
        changes: list[Callable[[Plan], Plan]] = [
            lambda plan: plan._replace(lzp=0),
            lambda plan: plan._replace(pages=0 if plan.pages else 3),
            lambda plan: plan._replace(memory=1),
            *(functools.partial(_with_context, _context(taps)) for taps in reversed(chain.rivals)),
            lambda plan: plan._replace(memory=max(plan.memory - 1, 0)),
        ]
        for change in changes[: best.size // 24]:
            plan = change(best.plan)
            questions = min(plan.top.bit_length(), 1 + chain.bits**2 if plan.pages else 32)
            cost = self.rows * questions * (len(plan.contexts) + 1)
            if plan != best.plan and cost < work:
                work -= cost
                best = min(best, attempt(plan), key=lambda coded: coded.size)
        return best

    def _view(self, tap: Tap) -> Array:
        values = self.variables[tap.variable]
        if tap.view == View.VALUE:
            return values
        guess = self.guesses[tap.variable]
        change = values - np.int32(guess.step)
        lag = guess.reference.lag
        change[lag:] -= self.variables[guess.reference.variable][: self.rows - lag]
        return change if tap.view == View.CHANGE else engine.ages(change)


def _repays_time(chain: TapChain, top: int) -> bool:
    """Whether contexts gain enough on a large block, where each bit takes time to model."""
    if chain.untested or chain.bits < 1.5:
        return True
    if chain.bits < (7 if top < 1 << 16 else 4):
        return chain.bits < (0.985 if top < 256 else 0.95) * chain.bare_bits
    # So many bits are a measurement, unless exact values narrow them down as states do.
    return (
        chain.saved_bits > 1.5
        and chain.transform == Transform.VALUE
        and not any(tap.shift for tap in chain.taps)
    )


def _context(taps: Sequence[Tap]) -> Context:
    """The taps without any that is a coarser form of another."""
    return tuple(tap for tap in taps if not tap.shift or tap._replace(shift=0) not in taps)


def _with_context(context: Context, plan: Plan) -> Plan:
    wider = plan._replace(contexts=(*plan.contexts, context))
    fits = len(wider.contexts) <= MAX_CONTEXTS and len(wider.taps) <= MAX_TAPS
    return wider if fits and context not in plan.contexts else plan
