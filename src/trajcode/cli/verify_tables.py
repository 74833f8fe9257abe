"""The details of `verify` as tables, for the terminal and the page alike."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from trajcode.mdp.source import Source
from trajcode.studies.claims import Claim
from trajcode.studies.code_claims import Measurement
from trajcode.studies.log_cost import LogCost
from trajcode.studies.verify import Verification
from trajcode.theory.bounds import LengthBounds
from trajcode.theory.goodness import GoodnessOfFit

CLAIMS_TITLE = "Every check, with lengths and divergences in bits a step"

_PREMISE = {True: "met", False: "not met", None: "undecided"}


class TextTable(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    align: str


def sections(source: Source, result: Verification) -> list[tuple[str, TextTable]]:
    found = [
        ("Source", _source(source, result)),
        (f"Typical set at δ = {result.delta:g}, in bits a step", _typical(result.bounds)),
        ("Codes, in bits a step", _codes(result.measurements)),
    ]
    if result.log and result.fit:
        found.append(("Log", _log(result.log, result.fit)))
    return [(title, table) for title, table in found if table.rows]


def _source(source: Source, result: Verification) -> TextTable:
    rows = [("log₂|𝒦|, the raw bits a step", number(math.log2(source.alphabet_size)))]
    if (rate := result.complexity) and (limits := result.equipartition):
        first = result.guaranteed_n
        rows += [
            ("Entropy rate ψ, in bits a step", _terms(rate.policy, rate.reward, rate.transition)),
            ("Varentropy rate, in bits² a step", number(limits.varentropy_rate)),
            ("AEP (Theorem 3.1)", "holds" if limits.holds else "does not hold for this source"),
            ("Pr A > 1 − δ is guaranteed", f"from n = {first:,}" if first else "at no n"),
        ]
    return TextTable(("Quantity", "Value"), rows, "ll")


def _typical(all_bounds: list[LengthBounds]) -> TextTable:
    headers = ("n", "H/n", "Pr A", "log₂|A|/n", "Method", "Theorem 3.3", "Premise", "Any-n bound")
    rows = []
    for bounds in all_bounds:
        typical, n = bounds.typical, bounds.typical.n
        rows.append(
            (
                f"{n:,}",
                number(typical.entropy / n),
                _bracket(*typical.probability),
                _bracket(*(bits / n for bits in typical.log2_size)),
                typical.method,
                number(bounds.theorem / n),
                _PREMISE[bounds.premise_met],
                number(bounds.unconditional / n),
            )
        )
    return TextTable(headers, rows, "rrrrlrlr")


def _codes(measurements: list[Measurement]) -> TextTable:
    headers = ("n", "Code", "Draws", "Measured", "Exact mean", "H/n", "Theorem 3.3", "Kraft sum")
    rows = [
        (
            f"{m.n:,}",
            m.code,
            m.draws,
            number(m.measured, m.standard_error),
            *map(number, (m.expected, m.entropy, m.theorem_bound, m.kraft_sum)),
        )
        for m in measurements
    ]
    return TextTable(headers, rows, "rlrrrrrr")


def claim_table(claims: list[Claim]) -> TextTable:
    rows = [
        (
            "" if claim.n is None else f"{claim.n:,}",
            claim.code or "",
            claim.statement,
            number(claim.measured, claim.standard_error),
            number(claim.bound),
            claim.verdict,
            claim.note,
        )
        for claim in claims
    ]
    return TextTable(("n", "Code", "Claim", "Value", "Bound", "Verdict", "Note"), rows, "rllrrll")


def claim_lines(claims: list[Claim]) -> Iterator[str]:
    """The claims for a terminal, which is too narrow for their table."""
    for (n, code), group in groupby(claims, lambda claim: (claim.n, claim.code)):
        yield ", ".join(filter(None, [n and f"n = {n:,}", code])) or "Any n"
        for claim in group:
            figures = number(claim.measured, claim.standard_error), number(claim.bound)
            details = "; ".join(filter(None, [" against ".join(filter(None, figures)), claim.note]))
            yield f"  {claim.verdict:<7}  {claim.statement}" + (f"  ({details})" if details else "")


def _log(log: LogCost, fit: GoodnessOfFit) -> TextTable:
    rows = [("Steps", f"{log.steps:,} of {', '.join(log.columns)}")]
    if log.impossible_steps < log.steps:
        rows += [
            ("Cost in bits a step", _terms(*log.terms)),
            ("Expected in the states visited", _terms(*log.expected_terms)),
        ]
    rows += [(f"p-value of the {part}", f"{p:.2g}") for part, p in fit.parts.items()]
    rows += [(f"At odds with the {misfit.part}", misfit.description) for misfit in fit.misfits]
    rows.append(("Size of the detached .trj file", f"{log.file_bytes:,} bytes"))
    return TextTable(("Quantity", "Value"), rows, "ll")


def _terms(policy: float, reward: float, transition: float) -> str:
    total = policy + reward + transition
    return f"{total:.4f} = {policy:.4f} policy + {reward:.4f} reward + {transition:.4f} transition"


def _bracket(low: float, high: float) -> str:
    if high == -math.inf:
        return "empty"
    if low == -math.inf:
        return f"at most {high:.4f}"
    ends = f"{low:.4f}", f"{high:.4f}"
    return ends[0] if ends[0] == ends[1] else " to ".join(ends)


def number(value: float | None, error: float | None = None) -> str:
    if value is None:
        return ""
    if error is not None:
        return f"{value:.4f} ± {error:.4f}"
    return f"{value:.4g}" if abs(value) < 1e-3 else f"{value:.4f}".removesuffix(".0000")
