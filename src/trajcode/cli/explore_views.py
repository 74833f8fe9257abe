"""The tables and plots of `explore`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trajcode.cli.html_report import HtmlReport
from trajcode.studies.explore import LearningPoint, SweepPoint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Columns = dict[str, list[float]]

_TERMS = ("policy", "reward", "transition")
_BITS = "bits a step"


@dataclass(frozen=True)
class SweepView:
    symbol: str
    points: list[SweepPoint]

    legend = (
        "ψ, its three terms and the log are in bits a step. The log is a sampled one, as coded "
        "with the source known; it also records how episodes end, which ψ leaves out. The policy "
        "slope is that of the policy term with V frozen. The return is discounted, from the start."
    )

    def columns(self) -> Columns:
        return {
            **_shared_columns(self.symbol, self.points),
            "slope": _column(self.points, "slope.total"),
            "policy slope": _column(self.points, "slope.policy_term"),
        }

    def plot(self, page: HtmlReport) -> None:
        columns = self.columns()
        with page.plot(
            "ψ and its terms, beside the cost of a real log.", self.symbol, _BITS
        ) as axes:
            self._scale(axes)
            _draw_terms(axes, columns, self.symbol)
        caption = "The true slope of ψ, beside the part of it that the paper keeps."
        with page.plot(caption, self.symbol, f"dψ/d{self.symbol}") as axes:
            self._scale(axes)
            axes.axhline(0, color="grey", linewidth=1)
            axes.plot(columns[self.symbol], columns["slope"], "o-", label="true slope")
            axes.plot(
                columns[self.symbol], columns["policy slope"], "--", label="policy term, V frozen"
            )
        _plot_return(page, columns, self.symbol)

    def _scale(self, axes: "Axes") -> None:
        positive = [point.parameter for point in self.points if point.parameter > 0]
        if self.symbol == "β" and positive and max(positive) > 30 * min(positive):
            decade = 10 ** math.floor(math.log10(min(positive)))
            axes.set_xscale("symlog", linthresh=decade, linscale=0.5)


@dataclass(frozen=True)
class LearningView:
    symbol: str
    points: list[LearningPoint]

    legend = (
        "ψ, its three terms, the log and the divergence are in bits a step. ψ and the discounted "
        "return are those of the learner's policy at that step. The log is that stage's, as coded "
        "with only the dynamics known. The divergence is that of the run so far from the policy "
        "on Q* at the schedule's end."
    )

    def columns(self) -> Columns:
        return {
            "step": [point.step for point in self.points],
            **_shared_columns(self.symbol, self.points),
            "divergence": [point.divergence for point in self.points],
        }

    def plot(self, page: HtmlReport) -> None:
        columns = self.columns()
        with page.plot(
            "ψ and its terms, beside the cost of each stage's log.", "step", _BITS
        ) as axes:
            _draw_terms(axes, columns, "step")
        for name, unit, caption in (
            ("return", "return", "The expected return of the learner's policy."),
            (
                "divergence",
                f"divergence, {_BITS}",
                "The divergence of the run so far from the policy on Q*.",
            ),
        ):
            with page.plot(caption, "step", unit) as axes:
                axes.plot(columns["step"], columns[name], "o-")
        _plot_return(page, columns, "step")


View = SweepView | LearningView


def table(view: View) -> tuple[list[str], list[list[str]], str]:
    """The arguments of `print_table`."""
    columns = view.columns()
    cells = ([_cell(name, value) for value in column] for name, column in columns.items())
    return list(columns), [list(row) for row in zip(*cells, strict=True)], "r" * len(columns)


def _cell(name: str, value: float) -> str:
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if name == "step":
        return f"{value:,}"
    if name.endswith("slope"):  # A slope of zero comes out as rounding noise.
        return f"{round(value, 12) + 0:.4g}"
    return f"{value:.3f}" if name in ("ψ", "log", *_TERMS) else f"{value:.5g}"


def _shared_columns(symbol: str, points: Sequence[SweepPoint | LearningPoint]) -> Columns:
    return {
        symbol: _column(points, "parameter"),
        "ψ": _column(points, "psi.total"),
        **{term: _column(points, f"psi.{term}") for term in _TERMS},
        "log": _column(points, "log_bits"),
        "return": _column(points, "expected_return"),
    }


def _column(points: Sequence[object], field: str) -> list[float]:
    """A dotted field of each point. NaN, which plots leave out, stands for None."""
    for name in field.split("."):
        points = [None if point is None else getattr(point, name) for point in points]
    return [float(value) if isinstance(value, int | float) else math.nan for value in points]


def _draw_terms(axes: "Axes", columns: Columns, across: str) -> None:
    axes.stackplot(columns[across], [columns[term] for term in _TERMS], labels=_TERMS, alpha=0.45)
    axes.plot(columns[across], columns["ψ"], color="black", label="ψ")
    if not math.isnan(columns["log"][0]):
        axes.plot(
            columns[across], columns["log"], "o", color="black", fillstyle="none", label="coded log"
        )


def _plot_return(page: HtmlReport, columns: Columns, along: str) -> None:
    with page.plot("Return against bits.", f"ψ, {_BITS}", "return") as axes:
        axes.plot(columns["ψ"], columns["return"], "o-")
        axes.margins(0.15)
        ends = sorted(
            (columns["return"][end], columns["ψ"][end], columns[along][end]) for end in (0, -1)
        )
        for (value, bits, place), shift in zip(ends, (-20, 10), strict=True):
            label = f"{along} = {_cell(along, place)}"
            axes.annotate(label, (bits, value), (0, shift), textcoords="offset points", ha="center")
