"""Reading the many columns of a wide table together, where they are spelled alike.

Finding a column's style takes about as long as reading thousands of its cells. In a wide table the
columns are short, and most were printed in the same way.
"""

import numpy as np

from trajcode.columns import Array
from trajcode.formats.delimited.cells import cores_of
from trajcode.formats.delimited.decimals import INTEGER, OTHER, REAL, parse, spell
from trajcode.formats.delimited.fields import STRAY_FRACTIONS, read_field
from trajcode.formats.delimited.layout import LITERAL, Field
from trajcode.formats.delimited.styles import as_stored
from trajcode.formats.delimited.texts import Texts

_GROUP_CELLS, _FEWEST_COLUMNS = 1 << 18, 16
_MOST_LEADERS = 4
# Numbers of other lengths have another precision, which the same style would not make use of.
_LENGTH_DIFFERENCE = 1.5


def column_groups(columns: int, rows: int) -> list[range]:
    """Runs of columns to read together. Where that would not pay, each is alone."""
    size = _GROUP_CELLS // max(rows, 1)
    size = size if rows and min(size, columns // 2) >= _FEWEST_COLUMNS else 1
    return [range(start, min(start + size, columns)) for start in range(0, columns, size)]


def read_group(text: Array, bounds: Array, group: range, separator: int, marks: int) -> list[Field]:
    """The fields of these columns. Those that follow no earlier one's spelling are read alone."""
    fields: dict[int, Field] = {}
    leaders = 0
    for place in group:
        if place in fields:
            continue
        field = fields[place] = read_field(
            Texts(text, *bounds[place : place + 2]), separator, marks
        )
        if leaders < _MOST_LEADERS and place != group[-1] and _is_plain_numbers(field):
            left = np.array([other for other in group if other not in fields], np.int64)
            lengths = (bounds[left + 1] - bounds[left]).mean(axis=1)
            near = abs(lengths - (bounds[place + 1] - bounds[place]).mean()) <= _LENGTH_DIFFERENCE
            if near.any():
                cells = Texts(text, bounds[left[near]].ravel(), bounds[left[near] + 1].ravel())
                fields |= _followers(field, cells, left[near], separator, marks)
                leaders += 1
    return [fields[place] for place in group]


def _is_plain_numbers(field: Field) -> bool:
    column = field.column
    numbers = isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype != bool
    return numbers and len(field.spellings) == 1 and field.spellings[0].style.kind != LITERAL


def _followers(
    leader: Field, cells: Texts, places: Array, separator: int, marks: int
) -> dict[int, Field]:
    """The fields of those columns that the leader's type and spelling give exactly."""
    [spelling], shape = leader.spellings, (len(places), -1)
    kinds, integers, reals = parse(cores_of(cells, separator)[0], marks)
    whole = np.asarray(leader.column).dtype.kind == "i"
    values = integers if whole else as_stored(reals, spelling.style)
    fits = spell(values, [spelling], np.zeros(len(values), np.int32)).equals(cells)
    fits &= kinds == INTEGER if whole else kinds != OTHER
    following = fits.reshape(shape).all(axis=1)
    if not whole:
        following &= (kinds == REAL).reshape(shape).mean(axis=1) > STRAY_FRACTIONS
    found = zip(places[following].tolist(), values.reshape(shape)[following], strict=True)
    return {place: Field.plain(column, spelling) for place, column in found}
