"""The tables and plots of `explore`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from trajcode.cli.html_report import HtmlReport
from trajcode.studies.explore import LearningPoint, SweepPoint, Tradeoff
from trajcode.theory.frontier import FrontierPoint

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
        "ψ, its three terms, the log, the divergence and λₙ are in bits a step. ψ and the "
        "discounted return are those of the learner's policy at that step. The log is that "
        "stage's, as coded with only the dynamics known. The divergence is Iwata's equation 36: "
        "how far the learner's policy is from the same rule on Q*. Once it is within the radius "
        "λₙ, that rule's sequences are typical of the learner. The share is the typical set's "
        "part of all sequences (equation 28), which shrinks as ψ falls."
    )

    def columns(self) -> Columns:
        return {
            "step": [point.step for point in self.points],
            **_shared_columns(self.symbol, self.points),
            "divergence": _column(self.points, "divergence"),
            "λₙ": _column(self.points, "radius"),
            "log₂ share": _column(self.points, "log2_share"),
        }

    def plot(self, page: HtmlReport) -> None:
        columns = self.columns()
        with page.plot(
            "ψ and its terms, beside the cost of each stage's log.", "step", _BITS
        ) as axes:
            _draw_terms(axes, columns, "step")
        with page.plot("The expected return of the learner's policy.", "step", "return") as axes:
            axes.plot(columns["step"], columns["return"], "o-")
        caption = (
            "Iwata's equation 36 holds where the divergence is below λₙ. The typical set then "
            "holds the sequences of the same rule on Q*, and a lower ψ makes it smaller."
        )
        with page.plot(caption, "step", _BITS) as axes:
            for name, style in (("divergence", "o-"), ("λₙ", "--"), ("ψ", "k-")):
                axes.plot(columns["step"], columns[name], style, label=name.replace("ₙ", "$_n$"))
            axes.set_yscale("symlog", linthresh=1e-3)
            axes.set_ylim(bottom=0)
        _plot_return(page, columns, "step")


@dataclass(frozen=True)
class FrontierView:
    points: list[FrontierPoint]
    sweeps: dict[str, list[Tradeoff]]
    complete: bool

    @property
    def legend(self) -> str:
        return (
            "Each row is a deterministic policy that no other policy beats in both value and bits. "
            "The value is the discounted return from the start, and the bits are the discounted "
            "entropy of the actions and their outcomes. The value loss is the most that the policy "
            "loses in any one state. ψ is its entropy rate, in bits a step."
        ) + ("" if self.complete else " There may be more; these are the ones that matter most.")

    def columns(self) -> Columns:
        fields = {"value": "value", "bits": "entropy", "value loss": "value_loss", "ψ": "psi.total"}
        return {name: _column(self.points, field) for name, field in fields.items()}

    def plot(self, page: HtmlReport) -> None:
        caption = (
            "Bits against value. No policy lies below the frontier. The two sweeps explore around "
            "Q*, from the greedy policy to the uniform one."
        )
        with page.plot(caption, "value, the discounted return", "discounted bits") as axes:
            for name, label in (("epsilon", "ε-greedy"), ("beta", "softmax")):
                _, values, bits = zip(*self.sweeps[name], strict=True)
                axes.plot(values, bits, ".--", linewidth=1.5, markersize=8, label=label)
            columns = self.columns()
            axes.plot(columns["value"], columns["bits"], "ko-", markersize=5, label="frontier")


View = SweepView | LearningView | FrontierView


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
    if name in ("step", "log₂ share"):
        return f"{value:,.0f}"
    if name.endswith(("slope", "loss", "divergence", "λₙ")):  # Zero comes out as rounding noise.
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
