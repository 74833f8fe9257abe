"""Finding the few words that turn a column of numbers into one of text."""

from dataclasses import dataclass

import numpy as np

from trajcode.columns import Array, Categorical
from trajcode.formats.delimited.cells import cores_of
from trajcode.formats.delimited.decimals import OTHER, POINT, parse
from trajcode.formats.delimited.items import items_of
from trajcode.formats.delimited.layout import LITERAL, Field
from trajcode.formats.delimited.styles import spread
from trajcode.formats.delimited.texts import Texts
from trajcode.formats.delimited.values import meaning

_SAMPLE = 128
_LONGEST_QUOTED = 40


@dataclass
class WordCount:
    """The cells of one column that are neither numbers nor missing, over the pieces so far."""

    rows: int = 0
    words: int = 0
    first_line: int = 0
    first_word: str = ""

    def add(
        self, cells: Texts, field: Field, separator: int, marks: int, lines: Array | range
    ) -> None:
        self.rows += len(cells)
        if isinstance(field.column, Categorical) or field.in_text:
            sample = cores_of(cells[spread(len(cells), _SAMPLE)], separator)[0]
            if _are_words(sample, marks).all():
                self._note(np.arange(len(cells)), sample, lines)
                return
        elif all(spelling.style.kind != LITERAL for spelling in field.spellings):
            return
        firsts, codes = cells.distinct(exact=False)
        cores = cores_of(cells[firsts], separator)[0]
        if (length := field.which.shape[1]) > 1 or len(getattr(field.column, "shape", ())) > 1:
            words = _are_words(items_of(cores, length)[0], POINT).reshape(-1, length).max(axis=1)
        else:
            words = _are_words(cores, marks)
        rows = np.flatnonzero(words[codes])
        self._note(rows, cores[codes[rows[:1]]], lines)

    def _note(self, rows: Array, cores: Texts, lines: Array | range) -> None:
        if len(rows) and not self.words:
            self.first_line = int(lines[rows[0]])
            self.first_word = cores.tolist()[0].decode(errors="replace")[:_LONGEST_QUOTED]
        self.words += len(rows)

    def doubt(self, must_be_numbers: bool) -> str | None:
        """What to tell the user, if words are the exception or the column's role allows none."""
        if not self.words or (2 * self.words > self.rows and not must_be_numbers):
            return None
        others = f", nor are {self.words - 1:,} more cells" if self.words > 1 else ""
        first = f"{self.first_word!r} on line {self.first_line}"
        return f"is read as text: {first} is not a number{others}"


def _are_words(cores: Texts, marks: int) -> Array:
    words = parse(cores, marks).kinds == OTHER
    odd = np.flatnonzero(words)
    firsts, codes = cores[odd].distinct()
    found = [meaning(core, marks) is None for core in cores[odd[firsts]].tolist()]
    words[odd] = np.array(found, bool)[codes]
    return words
