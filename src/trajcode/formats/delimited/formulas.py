"""Keeping users' text from being run as a formula when a spreadsheet opens it."""

import logging
import re
from collections.abc import Iterable, Iterator

import numpy as np

from trajcode.columns import Array, Steps

# A lone sign and a plain number are harmless.
_FORMULA = re.compile(r"(?![-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\Z|[-+]\Z)(\s*[-+=@]|[\t\r])")


def as_plain_text(chunks: Iterable[Steps]) -> Iterator[Steps]:
    """The steps with an apostrophe before each such name and cell. A message counts them."""
    cells, names = 0, set()
    for chunk in chunks:
        safe = {}
        for name, column in chunk.items():
            if column.dtype.kind in "UTO" and column.ndim == 1:
                texts = column.tolist()
                if risky := _formulas(texts):
                    column = np.array([f"'{t}" if t in risky else t for t in texts], object)
                    cells += sum(text in risky for text in texts)
            if _FORMULA.match(name):
                names.add(name)
                while name in chunk:
                    name = f"'{name}"
            safe[name] = column
        yield safe
    if count := cells + len(names):
        logging.getLogger("trajcode").warning(
            f"A spreadsheet would run {count:,} of the cells as formulas, so each has an "
            "apostrophe before it; --verbatim (verbatim=True) writes them as they are."
        )


def without_apostrophes(column: Array) -> Array:
    """Undo `as_plain_text` for a column that has been read back."""
    if column.dtype.kind not in "UT":
        return column
    texts = column.tolist()
    marked = {f"'{text}" for text in _formulas([t[1:] for t in texts if t[:1] == "'"])}
    return (
        np.array([t[1:] if t in marked else t for t in texts], column.dtype) if marked else column
    )


def _formulas(cells: list[object]) -> set[object]:
    return {cell for cell in set(cells) if isinstance(cell, str) and _FORMULA.match(cell)}
