"""Measuring one code on real bits, and judging it by the bounds that apply to it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np
from bitarray import bitarray

from trajcode.codes.contract import Code
from trajcode.codes.huffman import HuffmanCode
from trajcode.codes.kraft import is_prefix_free
from trajcode.codes.one_to_one import OneToOneCode
from trajcode.codes.paths import Draws
from trajcode.codes.typical_set import TypicalSetCode
from trajcode.columns import Array
from trajcode.errors import LimitError, TrajcodeError
from trajcode.studies.claims import STANDARD_ERRORS, Claim, Topic, Verdict, judged, verdict_of
from trajcode.theory.bounds import LengthBounds

# A kind of trajectory that m draws all miss has probability below this over m, but for a chance
# as small as that of five standard errors.
_UNSEEN = 15
_FEWEST_TELLING_DRAWS = 30
_SAMPLED = "H, plus the measured excess over −log p"


@dataclass(frozen=True)
class Measurement:
    """One code at one n. Lengths are in bits a step; None stands for what is not known exactly."""

    n: int
    code: str
    draws: int
    measured: float
    standard_error: float
    expected: float | None
    entropy: float
    theorem_bound: float
    kraft_sum: float | None


class CodeTrial:
    """Encodes and decodes the draws, and every trajectory if they are `listed`."""

    def __init__(
        self, name: str, code: Code, draws: Draws, bounds: LengthBounds, listed: bool
    ) -> None:
        self._name, self._code, self._draws, self._bounds = name, code, draws, bounds
        self._judged = partial(judged, n=code.n, code=name)
        self._words = code.encode_paths([*draws.paths])
        self._lengths = np.array([len(word) for word in self._words]) / code.n
        self._entropy = bounds.typical.entropy / code.n
        self._listed = listed
        self._kraft_sum: Fraction | None = None
        self._expected: float | None = None
        self._has_formula = type(code).expected_length is not Code.expected_length
        with suppress(LimitError):
            if listed:  # Real codewords count for more than a code's own formula.
                self._kraft_sum = Code.kraft_sum(code)
            elif type(code).kraft_sum is not Code.kraft_sum:
                self._kraft_sum = code.kraft_sum()
        with suppress(LimitError):
            if listed or self._has_formula:
                self._expected = code.expected_length() / code.n

    @property
    def measurement(self) -> Measurement:
        n, total = self._code.n, self._kraft_sum
        return Measurement(
            n,
            self._name,
            len(self._lengths),
            float(self._lengths.mean()),
            _standard_error(self._lengths),
            self._expected,
            self._entropy,
            self._bounds.theorem / n,
            None if total is None else float(total),
        )

    def claims(self) -> Iterator[Claim]:
        code, bounds = self._code, self._bounds
        yield self._round_trips()
        yield self._kraft_claim()
        if code.prefix_free:
            yield self._prefix_claim()
        yield from self._agreement()
        if code.prefix_free:
            entropy = bounds.typical.entropy
            yield self._mean_length(
                Topic.SHANNON, "Source coding: mean length ≥ H/n", ">=", entropy
            )
        own = code.length_bound()
        yield self._mean_length(Topic.OWN, f"Mean length ≤ ({own.formula})/n", "<=", own.bits)
        theorem = "Theorem 3.3: mean length ≤ H/n + δ(1 + log|𝒦|) + 2/n"
        if isinstance(code, TypicalSetCode):
            atypical = 1 - code.probability
            note = f"Pr(raw) = {atypical:.3g}, and the premise is Pr(raw) ≤ δ"
            met = atypical <= code.delta
            yield self._mean_length(Topic.CODE_LENGTH, theorem, "<=", bounds.theorem, met, note)
            yield from self._size_claims(code)
        elif isinstance(code, HuffmanCode) and code.block == code.n:
            # The theorem's line in a summary speaks of the theorem's own code.
            yield self._mean_length(Topic.OWN, theorem, "<=", bounds.theorem)
        elif isinstance(code, OneToOneCode):
            statement = "Conjecture 1.1: mean length ≥ (H − log(H + 1) − log e)/n"
            yield self._mean_length(Topic.ONE_TO_ONE, statement, ">=", bounds.one_to_one.low)

    def _round_trips(self) -> Claim:
        """Every second word of a prefix code gets extra bits, which the decoder must ignore."""
        code, paths, words = self._code, self._draws.paths, list(self._words)
        if code.prefix_free:
            words[::2] = [word + bitarray([k % 2] * 64) for k, word in enumerate(words[::2])]
        try:
            pairs = zip(code.decode_paths(words), paths, strict=True)
            right, note = sum(np.array_equal(*pair) for pair in pairs), ""
        except TrajcodeError as error:
            right, note = 0, str(error)
        return self._judged("Every draw decodes to itself", right, "==", len(paths), note=note)

    def _kraft_claim(self) -> Claim:
        code, total, statement = self._code, self._kraft_sum, "Theorem 3.4: Kraft sum ≤ 1"
        claim = partial(Claim, n=code.n, code=self._name, topic=Topic.KRAFT)
        if total is None:
            note = "the codewords are too many to sum"
            return claim(statement, Verdict.SKIPPED, note=note)
        verdict, note = verdict_of(total <= 1), "exact"
        if isinstance(code, TypicalSetCode) and not (code.exact or self._listed):
            note = "exact, over used and unused words"
        if not code.prefix_free:
            statement, verdict = "Kraft sum, which only a prefix code must keep to 1", Verdict.SHOWN
        return claim(statement, verdict, measured=float(total), bound=1, note=note)

    def _prefix_claim(self) -> Claim:
        words = self._code.codewords() if self._listed else self._distinct_words()
        verdict = verdict_of(is_prefix_free(words)) if len(words) > 1 else Verdict.SHOWN
        note = f"{'all' if self._listed else 'only the drawn'} {len(words):,} were compared"
        return Claim("No codeword begins another", verdict, self._code.n, self._name, note=note)

    def _distinct_words(self) -> list[bitarray]:
        pairs = zip(self._draws.paths, self._words, strict=True)
        return list({path.tobytes(): word for path, word in pairs}.values())

    def _agreement(self) -> Iterator[Claim]:
        """Whether the exact expectation, which other claims rest on, is that of the real bits."""
        code, lengths, expected = self._code, self._lengths, self._expected
        if expected is None or not self._has_formula:
            return
        if self._listed:
            real = Code.expected_length(code) / code.n
            yield self._judged("Mean of all real codewords = expectation", real, "==", expected)
        elif len(lengths) >= _FEWEST_TELLING_DRAWS:
            mean, error = self._sampled_mean()
            statement = "Measured length ≤ expectation"
            yield self._judged(statement, mean, "<=", expected, standard_error=error, note=_SAMPLED)

    def _sampled_mean(self) -> tuple[float, float]:
        """With its error. The mean of −log₂ p is known, so only the excess over it is sampled."""
        n, draws = self._code.n, len(self._lengths)
        excess = self._lengths - self._draws.bits / n
        # A missed kind of probability q lacks the excess of the others, and by Kraft's inequality
        # beats −log₂ p by at most log₂(1/q) on average.
        missed = _UNSEEN / draws * (abs(excess.mean()) + math.log2(2 * draws) / n)
        return self._entropy + excess.mean(), _standard_error(excess) + missed / STANDARD_ERRORS

    def _mean_length(
        self,
        topic: Topic,
        statement: str,
        relation: str,
        bits: float,
        premise: bool = True,
        note: str = "",
    ) -> Claim:
        n, mean, error = self._code.n, self._expected, None
        if mean is None:
            (mean, error), note = self._sampled_mean(), _SAMPLED
        judge = partial(self._judged, topic=topic, premise=premise, within=(0, math.inf))
        return judge(statement, mean, relation, bits / n, standard_error=error, note=note)

    def _size_claims(self, code: TypicalSetCode) -> Iterator[Claim]:
        size, chance = (
            math.log2(v) / code.n if v else -math.inf for v in (code.size, code.probability)
        )
        note = "" if code.exact else "of the part of A that the code indexes"
        most, least = self._entropy + code.delta, chance + self._entropy - code.delta
        sizes = 0, math.log2(code.source.alphabet_size)
        judge = partial(self._judged, note=note, topic=Topic.SET_SIZE, within=sizes)
        yield judge("Theorem 3.2: log|A|/n ≤ H/n + δ", size, "<=", most)
        yield judge("Theorem 3.2: log|A|/n ≥ H/n − δ + log(Pr A)/n", size, ">=", least)


def _standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values)))
