"""What `verify` says first: its answers, on one screen."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from trajcode.cli import console
from trajcode.cli.model_argument import model_file
from trajcode.cli.verify_tables import TextTable, claim_lines, number
from trajcode.mdp.planning import DEFAULT_DISCOUNT
from trajcode.mdp.policies import uniform
from trajcode.mdp.source import Source
from trajcode.studies.claims import Claim, Topic, Verdict
from trajcode.studies.code_claims import Measurement
from trajcode.studies.log_cost import LogCost
from trajcode.studies.verify import Verification
from trajcode.theory.goodness import GoodnessOfFit

#: A paragraph, as its lines, or a table.
Part = Sequence[str] | TextTable

_MEANINGS = {
    Topic.EQUIPARTITION: "Long trajectories are nearly all typical",
    Topic.SET_SIZE: "About 2^H trajectories are typical",
    Topic.CODE_LENGTH: "The typical-set code meets the bound",
    Topic.KRAFT: "A prefix code's Kraft sum is at most 1",
    Topic.ONE_TO_ONE: "A one-to-one code is not far below H",
    Topic.SHANNON: "No prefix code is below H on average",
    Topic.TYPES: "Long draws' counts are near the laws",
    Topic.TYPE_COST: "A draw's counts fix its probability",
    Topic.SHELLS: "About 2^H trajectories share counts",
    Topic.OWN: "Codes decode, and keep their own bounds",
}
_MOST_MISFITS, _MOST_LENGTHS = 4, 3


def subject(model: str, policy: str | None, discount: float, source: Source) -> str:
    """The model and its policy, in words."""
    if source.mdp.n_actions == 1:
        return f"{model}, which has one action"
    if policy is None:
        own = model_file(model) and not np.array_equal(source.policy, uniform(source.mdp))
        return f"{model} under {'the policy in that file' if own else 'the uniform policy'}"
    unusual = f" at discount {discount:g}" if discount != DEFAULT_DISCOUNT else ""
    return f"{model} under the policy {policy}{unusual}"


def summary(subject: str, result: Verification, every_n: bool) -> list[Part]:
    """The log's verdict, the codes, the theorems, any failures, and what the log costs."""
    parts: list[Part] = [_verdict(result.fit)] if result.fit else []
    parts.append(_introduction(subject, result))
    if result.measurements:
        parts.append(_codes(result.measurements, every_n))
    ending = _tally(result.claims) + (_log_cost(result.log) if result.log else [])
    return [*parts, _theorems(result.claims), ending]


def print_parts(parts: Iterable[Part]) -> None:
    """With a blank line before each but the first, and none between a table and its title."""
    after_table = None
    for part in parts:
        if after_table or (after_table is not None and not isinstance(part, TextTable)):
            console.print_line()
        after_table = isinstance(part, TextTable)
        if isinstance(part, TextTable):
            console.print_table(*part)
        else:
            for line in part:
                console.print_line(line)


def _verdict(fit: GoodnessOfFit) -> list[str]:
    return str(fit).splitlines()[: 1 + _MOST_MISFITS]


def _introduction(subject: str, result: Verification) -> list[str]:
    psi = result.complexity
    return [
        f"Source: {subject}." + (f" Entropy rate: {psi.total:.4f} bits a step." if psi else ""),
        "H is the entropy of n steps, and |𝒦| is states × actions × rewards. A trajectory is",
        f"typical if its −log₂ p is within nδ of H; δ = {result.delta:g}. Theorem 3.3's bound is",
        "H/n + δ(1 + log₂|𝒦|) + 2/n, if at most δ of all draws are atypical. In bits a step:",
    ]


def _codes(measurements: list[Measurement], every_n: bool) -> TextTable:
    """Each code at its longest n, with the Kraft sum of the longest n at which that is known."""
    summed = {m.code: m for m in measurements if m.kraft_sum is not None}
    rows = []
    for m in measurements if every_n else {m.code: m for m in measurements}.values():
        known = summed.get(m.code) if m.kraft_sum is None and not every_n else m
        kraft = number(known.kraft_sum) if known else ""
        kraft += f" (n = {known.n:,})" if known and known.n != m.n else ""
        length = number(m.measured, m.standard_error)
        rows.append(
            (m.code, f"{m.n:,}", f"{m.entropy:.4f}", length, f"{m.theorem_bound:.4f}", kraft)
        )
    headers = ("Code", "n", "H/n", "Measured length", "Theorem 3.3", "Kraft sum")
    return TextTable(headers, rows, "lrrrrl")


def _theorems(claims: list[Claim]) -> TextTable:
    rows = [
        (topic, meaning, _outcome(topic, [claim for claim in claims if claim.topic == topic]))
        for topic, meaning in _MEANINGS.items()
    ]
    return TextTable(("Author", "Statement", "Verdict"), rows, "lll")


def _outcome(topic: Topic, claims: list[Claim]) -> str:
    def lengths(verdict: Verdict) -> str:
        found = sorted({claim.n for claim in claims if claim.verdict == verdict and claim.n})
        if len(found) > _MOST_LENGTHS:
            return f"n = {found[0]}, …, {found[-1]}"
        return f"n = {', '.join(map(str, found))}"

    verdicts = {claim.verdict for claim in claims}
    if Verdict.FAILS in verdicts:
        return f"FAILS at {lengths(Verdict.FAILS)}"
    if Verdict.HOLDS in verdicts:
        return f"holds {'from' if topic == Topic.EQUIPARTITION else 'at'} {lengths(Verdict.HOLDS)}"
    if Verdict.PREMISE_NOT_MET in verdicts:
        return "premise not met" + (": try a larger -n" if topic == Topic.CODE_LENGTH else "")
    if Verdict.SHOWN in verdicts:
        return "a limit; no n can test it" if topic == Topic.SHELLS else "could not fail here"
    return "skipped: too large"


def _tally(claims: list[Claim]) -> list[str]:
    count = Counter(claim.verdict for claim in claims)
    failures = [claim for claim in claims if claim.verdict == Verdict.FAILS]
    return [
        *claim_lines(failures),
        f"Checks: {count[Verdict.HOLDS]} hold, {count[Verdict.FAILS]} fail, "
        f"{count[Verdict.PREMISE_NOT_MET]} with the premise not met, "
        f"{count[Verdict.SKIPPED]} skipped. --all lists them.",
    ]


def _log_cost(log: LogCost) -> list[str]:
    route = "with the model kept apart" if "action" in log.columns else "coded with no model"
    file = f"Its .trj file, {route}, takes {log.file_rate:.4f} bits a step"
    if log.impossible_steps:
        return ["The log's information under the model is infinite.", f"{file}."]
    excess = f": {log.file_rate / log.information - 1:+.2%}" if log.information > 0 else ""
    return [
        f"The log is {'' if log.typical else 'not '}weakly typical: its steps cost "
        f"{sum(log.terms):.4f} bits each, where {log.reference:.4f} is expected.",
        f"With all its columns, the log's information is {log.information:.4f} bits a step.",
        f"{file}{excess}.",
    ]
