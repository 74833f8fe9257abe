"""The plots of `verify --report`."""

from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from trajcode.cli.html_report import HtmlReport
from trajcode.codes.huffman import HuffmanCode
from trajcode.codes.paths import Draws, continuation_counts
from trajcode.columns import Array
from trajcode.errors import LimitError
from trajcode.mdp.source import Source
from trajcode.studies.code_claims import Measurement
from trajcode.studies.effort import QUICK, bounds_within
from trajcode.studies.verify import Verification
from trajcode.theory.bounds import LengthBounds
from trajcode.theory.entropy import moments

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_LABEL, RATE_LABEL = "n, the steps in a trajectory", "bits a step"

_NARROW = 0.1
_CURVE_POINTS, _LONGEST_CURVE = 10, 10**6
_HISTOGRAM_LENGTHS, _HISTOGRAM_DRAWS = (30, 300, 3000), 800
# Most blocks divide this many steps, and so are never cut short.
_HUFFMAN_STEPS, _LONGEST_BLOCK, _MOST_CODEWORDS = 840, 12, 2_000_000
# A table takes as long to build as this many codewords, however few it has.
_TABLE_OVERHEAD = 500


def draw_all(page: HtmlReport, source: Source, result: Verification, seed: int) -> None:
    delta, known = result.delta, {bounds.typical.n: bounds for bounds in result.bounds}
    longest = max([*known, 1000])
    if result.guaranteed_n and not any(bounds.premise_met for bounds in result.bounds):
        longest = max(longest, min(2 * result.guaranteed_n, _LONGEST_CURVE))
    grid = np.geomspace(min([*known, 10]), longest, _CURVE_POINTS).round().tolist()
    for n in {*map(int, grid)} - {*known}:
        with suppress(LimitError):
            known[n] = bounds_within(source, n, delta, QUICK)
    curve = [known[n] for n in sorted(known)]

    caption = (
        "Each code's mean length. It is exact where that is known; otherwise it is measured, with "
        "a bar of two standard errors. No prefix code's true mean is below H/n. Theorem 3.3 binds "
        "the typical-set code only once Pr A ≥ 1 − δ; the bound for any n always does."
    )
    with page.plot(caption, N_LABEL, RATE_LABEL) as axes:
        draw_lengths(axes, curve, result.measurements)
    caption = (
        f"The cost a step of {_HISTOGRAM_DRAWS} trajectories of each length. Where the AEP holds, "
        "it gathers at the entropy as n grows."
    )
    with page.plot(caption, "−(1/n) log₂ p, less H/n", "share of trajectories") as axes:
        _draw_concentration(axes, source, delta, np.random.default_rng(seed))
    caption = "The probability of the typical set. A bar shows where it is only bracketed."
    with page.plot(caption, N_LABEL, "Pr A") as axes:
        _draw_bracket(axes, curve, np.array([b.typical.probability for b in curve]), "Pr A")
        axes.axhline(1 - delta, color="black", linestyle="--", label="1 − δ, the premise")
        axes.set_ylim(-0.03, 1.03)
    caption = (
        "The size of the typical set, between the bounds of Theorem 3.2. Zero stands for 2^H "
        "trajectories. An empty set has no point."
    )
    with page.plot(caption, N_LABEL, "(1/n) log₂|A|, less H/n") as axes:
        _draw_size(axes, curve, delta)
    if rates := _huffman_rates(source):
        caption = f"The exact mean length of Huffman's code on {_HUFFMAN_STEPS} steps, by block."
        with page.plot(caption, "steps in a block", RATE_LABEL) as axes:
            axes.plot(list(rates), list(rates.values()), "o-", label="Huffman")
            limit = moments(source, _HUFFMAN_STEPS)[0] / _HUFFMAN_STEPS
            axes.plot([1, max(rates)], [limit] * 2, color="black", label="H/n")
            axes.set_xticks(list(rates))
    else:
        page.text("Huffman by block length is skipped: this model's tables are too large.")


def draw_lengths(axes: "Axes", curve: list[LengthBounds], measured: list[Measurement]) -> None:
    n = np.array([bounds.typical.n for bounds in curve])
    rate, theorem, always = (
        np.array([(b.typical.entropy, b.theorem, b.unconditional) for b in curve]).T / n
    )
    axes.plot(n, rate, color="black", label="H/n")
    axes.plot(n, theorem, color="black", linestyle="--", label="Theorem 3.3")
    known = np.array([_is_narrow(bounds) for bounds in curve], bool)
    axes.plot(n[known], always[known], color="grey", linestyle=":", label="bound for any n")
    for code, marker in zip(dict.fromkeys(m.code for m in measured), "os^Dv*", strict=False):
        points = [m for m in measured if m.code == code]
        means = [m.measured if m.expected is None else m.expected for m in points]
        errors = [2 * m.standard_error if m.expected is None else np.nan for m in points]
        layer = 4 if marker == "o" else 3  # The first code is the theorem's, so it stays in view.
        style: dict[str, Any] = {"markersize": 7, "elinewidth": 1.2, "capsize": 3, "zorder": layer}
        axes.errorbar([m.n for m in points], means, errors, fmt=marker, label=code, **style)
    axes.set(xscale="log", ylim=(0, 1.1 * max(np.quantile(always, 0.7), theorem[0])))


def _is_narrow(bounds: LengthBounds) -> bool:
    """Whether Pr A is known well enough for a curve to show the source, and not the method."""
    low, high = bounds.typical.probability
    return high - low <= _NARROW


def _draw_concentration(
    axes: "Axes", source: Source, delta: float, random: np.random.Generator
) -> None:
    gaps = {}
    for n in _HISTOGRAM_LENGTHS:
        with suppress(LimitError):
            entropy = moments(source, n, QUICK.entropy_work)[0]
            gaps[n] = (Draws.of(source, n, _HISTOGRAM_DRAWS, random).bits - entropy) / n
    reach = max([1.5 * delta, *(np.quantile(abs(gap), 0.98) * 1.1 for gap in gaps.values())])
    axes.axvspan(-delta, delta, color="grey", alpha=0.2, linewidth=0, label="typical, ±δ")
    for n, gap in gaps.items():
        counts, edges = np.histogram(gap, 51, (-reach, reach))
        axes.stairs(counts / len(gap), edges, baseline=None, linewidth=2.2, label=f"n = {n:,}")


def _draw_size(axes: "Axes", curve: list[LengthBounds], delta: float) -> None:
    sets = [bounds.typical for bounds in curve]
    gaps = np.array([(np.array(a.log2_size) - a.entropy) / a.n for a in sets])
    # A set that may or may not be empty gets a bar that runs off the plot.
    gaps[np.isinf(gaps[:, 0]) & np.isfinite(gaps[:, 1]), 0] = -5 * delta
    _draw_bracket(axes, curve, gaps, "the typical set")
    axes.axhline(delta, color="black", linestyle="--", label="δ, the upper bound")
    sets = [bounds.typical for bounds in curve if _is_narrow(bounds)]
    with np.errstate(divide="ignore"):
        least = [np.log2(a.probability.low) / a.n - delta for a in sets]
    axes.plot([a.n for a in sets], least, "k:", label="(1/n) log₂ Pr A − δ, the lower")
    axes.set_ylim(-4 * delta, 1.5 * delta)


def _draw_bracket(axes: "Axes", curve: list[LengthBounds], brackets: Array, label: str) -> None:
    """A bar for each bracket, and a line through the narrow ones."""
    n, narrow = np.array([b.typical.n for b in curve]), [_is_narrow(b) for b in curve]
    axes.vlines(n, *brackets.T, color="C0", alpha=0.3, linewidth=6)
    axes.plot(n[narrow], brackets[narrow].mean(axis=1), "o-", color="C0", markersize=4, label=label)
    axes.set_xscale("log")


def _huffman_rates(source: Source) -> dict[int, float]:
    """The bits a step of each block whose tables are quick to build."""
    rates = {}
    counts = continuation_counts(source.graph(), np.ones(source.mdp.n_states))
    for block, codewords in enumerate(islice(counts, _LONGEST_BLOCK + 1)):
        if (codewords[source.reachable] + _TABLE_OVERHEAD).sum() > _MOST_CODEWORDS:
            break
        if block and _HUFFMAN_STEPS % block == 0:
            code = HuffmanCode(source, _HUFFMAN_STEPS, block)
            rates[block] = code.expected_length() / _HUFFMAN_STEPS
    return rates
