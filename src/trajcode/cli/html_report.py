"""Reports as one self-contained HTML page."""

import base64
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from trajcode.atomic import atomic_output, refuse_output
from trajcode.cli.console import printable
from trajcode.errors import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CSS = """
body { font: 18px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1, h2 { line-height: 1.2; overflow-wrap: anywhere; }
h2 { margin-top: 2.5rem; }
figure { margin: 2rem 0; break-inside: avoid; }
figcaption { color: #555; }
img { width: 100%; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-size: 0.85em; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25em 0.7em; border-bottom: 1px solid #ddd; vertical-align: top; }
th { border-bottom: 2px solid #1a1a1a; }
.l { text-align: left; }
.r { text-align: right; }
"""

# Large type, and Okabe and Ito's colours, which colour-blind readers can tell apart.
PLOT_STYLE = {
    "figure.figsize": (9, 5),
    "figure.constrained_layout.use": True,
    "font.size": 14,
    "lines.linewidth": 2.2,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": "cycler(color=['#0072B2', '#D55E00', '#009E73', '#CC79A7', '#E69F00', "
    "'#56B4E9', '#000000', '#999999'])",
    "legend.frameon": False,
    "legend.fontsize": 12,
    "svg.hashsalt": "trajcode",
}


class HtmlReport:
    """Make it before the work that it reports, so that a taken path or a missing extra shows."""

    def __init__(
        self, title: str, path: Path, force: bool = False, inputs: Sequence[Path] = ()
    ) -> None:
        refuse_output(path, force, inputs)
        self._inputs = inputs
        self._matplotlib = import_extra("matplotlib", "plot", "A report")
        self._title, self._path, self._force = title, path, force
        self._parts = [_element("h1", title)]

    def heading(self, text: str) -> None:
        self._parts.append(_element("h2", text))

    def text(self, text: str) -> None:
        self._parts.append(_element("p", text))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]], align: str) -> None:
        """Takes the arguments of `console.print_table`."""

        def line(tag: str, cells: Sequence[object]) -> str:
            pairs = zip(cells, align, strict=True)
            return f"<tr>{''.join(_element(tag, cell, side) for cell, side in pairs)}</tr>"

        lines = "\n".join([line("th", headers), *(line("td", row) for row in rows)])
        self._parts.append(f'<div class="table"><table>\n{lines}\n</table></div>')

    @contextmanager
    def plot(self, caption: str, x_label: str, y_label: str) -> Iterator["Axes"]:
        """Yield axes to draw on. Whatever is drawn with a label gets a legend."""
        from matplotlib.figure import Figure

        image = io.BytesIO()
        with self._matplotlib.rc_context(PLOT_STYLE):
            figure = Figure()
            axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
            yield axes
            if axes.get_legend_handles_labels()[0] and not axes.get_legend():
                figure.legend(loc="outside upper center", ncols=3)
            figure.savefig(image, format="svg", metadata={"Date": None})
        data = base64.b64encode(image.getvalue()).decode()
        self._parts.append(
            f'<figure><img alt="{escape(printable(f"{y_label} against {x_label}"))}" '
            f'src="data:image/svg+xml;base64,{data}">{_element("figcaption", caption)}</figure>'
        )

    def write(self) -> None:
        lines = [
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            _element("title", self._title),
            f"<style>{_CSS}</style>",
            *self._parts,
            "</html>\n",
        ]
        with atomic_output(self._path, self._force, self._inputs) as scratch:
            scratch.write_text("\n".join(lines), encoding="utf-8")


def _element(tag: str, text: object, style: str = "") -> str:
    opening = f'{tag} class="{style}"' if style else tag
    return f"<{opening}>{escape(printable(text))}</{tag}>"
