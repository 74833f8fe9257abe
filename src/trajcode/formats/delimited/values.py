"""What cells mean to a user."""

import contextlib
import re
from collections import Counter

import numpy as np

from trajcode.columns import Array, Categorical, suits_fixed_width
from trajcode.formats.delimited.cells import cores_of
from trajcode.formats.delimited.decimals import COMMA, INTEGER, OTHER, POINT, parse
from trajcode.formats.delimited.items import items_of
from trajcode.formats.delimited.layout import LITERAL, SHORTEST_SINGLE, Field, SpelledTable
from trajcode.formats.delimited.rendering import spell_field
from trajcode.formats.delimited.texts import Texts, join

FLAGS = {b"false": False, b"true": True}

_MISSING = re.compile(
    rb"|[-.?]|n/?a|<na>|[-+]?nan|null|none|nil|missing|#(n/a|name\?|(div/0|value|ref|num|null)!)"
)
_INTEGER = re.compile(rb"[-+]?\d{1,400}")
_REAL = re.compile(rb"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf|infinity)")


def meaning(core: bytes, marks: int = POINT | COMMA) -> bool | int | float | None:
    """A core's value: NaN if it is missing, and None if it is text."""
    core = core.strip().lower().replace("−".encode(), b"-")
    if _INTEGER.fullmatch(core):
        return int(core)
    if _MISSING.fullmatch(core):
        return np.nan
    if _REAL.fullmatch(core) and not (POINT * (b"." in core) | COMMA * (b"," in core)) & ~marks:
        return float(core.replace(b",", b"."))
    return FLAGS.get(core)


def unescape(cores: list[bytes], quoted: Array) -> list[bytes]:
    """The cores, with the doubled quotes of quoted ones made single."""
    cores = cores.copy()
    for i in np.flatnonzero(quoted).tolist():
        cores[i] = cores[i].replace(b'""', b'"')
    return cores


def decode(cores: list[bytes]) -> tuple[list[str], Array]:
    """The cores as text, and which of them were taken for Latin-1, not being UTF-8."""
    words, latin = [], np.zeros(len(cores), bool)
    for i, core in enumerate(cores):
        try:
            words.append(core.decode())
        except UnicodeDecodeError:
            words.append(core.decode("latin-1"))
            latin[i] = True
    return words, latin


def words_of(cores: Texts, quoted: Array) -> tuple[list[str], Array]:
    """As `decode` after `unescape`, but in one call where the text is ordinary."""
    text = cores.terminated()
    if text.count(0) == len(cores) and not (quoted.any() and b'""' in text):
        with contextlib.suppress(UnicodeDecodeError):
            return text.decode().split("\0")[:-1], np.zeros(len(cores), bool)
    return decode(unescape(cores.tolist(), quoted))


def categorical(words: list[str]) -> Categorical:
    values = list(dict.fromkeys(words))
    codes = np.arange(len(values), dtype=np.int32)
    if len(values) < len(words):
        numbers = dict(zip(values, codes.tolist(), strict=True))
        codes = np.fromiter(map(numbers.__getitem__, words), np.int32, len(words))
    return Categorical(codes, np.array(values, "T"))


def list_length(cores: Texts) -> int:
    """The number of items in most of these cores, or 0 if they are not lists of one length."""
    lengths = items_of(cores, 1)[1].tolist()
    if not any(lengths):
        return 0
    present = Counter(
        # One number in round brackets may be a negative one, as accountants write it.
        0 if length == 1 and core.startswith(b"(") and b"," not in core else length
        for core, length in zip(cores.tolist(), lengths, strict=True)
        if length or not _MISSING.fullmatch(core.lower())
    )
    length, count = present.most_common(1)[0] if present else (0, 0)
    return length if count >= 0.9 * present.total() else 0


def true_values(field: Field, table: SpelledTable) -> Array:
    """The column as a user sees it. Where it holds stand-ins, its cells are read again."""
    column = field.column
    if isinstance(column, Categorical):
        return _strings(column.values.tolist(), column.codes)
    kinds = {spelling.style.kind for spelling in field.spellings}
    if not field.in_text and kinds.isdisjoint((LITERAL, SHORTEST_SINGLE)):
        return column
    cores, quoted, codes = _distinct_cores(field, table)
    if field.in_text:
        values = None
    elif column.ndim == 1:
        values = _numbers(cores, table.marks)
    else:
        values = _numbers(items_of(cores, column.shape[1])[0], POINT)
    if values is None:
        return _strings(words_of(cores, quoted)[0], codes)
    return values.reshape(-1, *column.shape[1:])[codes]


def cell_texts(field: Field, table: SpelledTable) -> Array:
    """The column as the text of its cells, whatever they hold."""
    cores, quoted, codes = _distinct_cores(field, table)
    return _strings(words_of(cores, quoted)[0], codes)


def _distinct_cores(field: Field, table: SpelledTable) -> tuple[Texts, Array, Array]:
    """The different cores, which of them were quoted, and which stands in each row."""
    cells = join([spell_field(field, table.separator)])
    firsts, codes = cells.distinct(exact=False)
    return *cores_of(cells[firsts], table.separator), codes


def _numbers(cores: Texts, marks: int) -> Array | None:
    """The cores in a numeric type that holds them all exactly, if there is one."""
    kinds, integers, reals = parse(cores, marks)
    odd = np.flatnonzero(kinds == OTHER)
    firsts, codes = cores[odd].distinct()
    meanings = [meaning(core, marks) for core in cores[odd[firsts]].tolist()]
    if None in meanings:
        return None
    if len(odd) == len(cores) and all(isinstance(value, bool) for value in meanings):
        return np.array(meanings, bool)[codes]
    whole = [value for value in meanings if isinstance(value, int)]
    if len(whole) == len(meanings) and len(odd) + np.sum(kinds == INTEGER) == len(cores):
        whole += [int(integers.min()), int(integers.max())]
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
                exact = integers.astype(dtype)
                exact[odd] = np.array(meanings, dtype)[codes]
                return exact
        return None
    whole += integers[np.abs(integers) >= 2**53].tolist()
    if any(abs(value) > 1e308 or float(value) != value for value in whole):
        return None
    reals[odd] = np.array(meanings, float)[codes]
    return reals


def _strings(texts: list[str], codes: Array) -> Array:
    width = max(map(len, texts), default=0)
    fits = suits_fixed_width(width, max(len(codes), len(texts)))
    # Fixed-width strings lose the NULs at their ends.
    fixed = fits and not any(text.endswith("\0") for text in texts)
    return np.array(texts, str if fixed else "T")[codes]
