"""The cells of one column, taken apart into values and spellings."""

import re
from dataclasses import replace

import numpy as np

from trajcode.columns import Array, Categorical
from trajcode.formats.delimited.cells import cores_of
from trajcode.formats.delimited.decimals import INTEGER, OTHER, POINT, REAL, parse
from trajcode.formats.delimited.items import items_of
from trajcode.formats.delimited.layout import (
    FLAG_WORDS,
    LITERAL,
    QUOTED,
    QUOTED_IF_NEEDED,
    UNQUOTED,
    Field,
    Spelling,
    Style,
)
from trajcode.formats.delimited.rendering import needs_quotes
from trajcode.formats.delimited.styles import fit_styles, spread
from trajcode.formats.delimited.texts import Texts, distinct_pairs
from trajcode.formats.delimited.values import categorical, list_length, meaning, words_of

#: A column with no more than this share of fractions is stored as integers.
STRAY_FRACTIONS = 0.001

_SAMPLE = 128
_FEW_VALUES = 64
_FLAG_VALUES = 4  # A blank among flags must never repeat the flag above it, however few the rows.
_NUMBER = re.compile(rb"-?\d+")
# Text is taken apart if it has this many different values of this length, which labels seldom do.
_MANY_TEXTS, _LONG_TEXT = 256, 12


def read_field(cells: Texts, separator: int, marks: int) -> Field:
    """Work on the different cells only, and spread the results over the rows at the end."""
    firsts, codes = cells.distinct(exact=False)
    if len(firsts) < len(cells):
        cells = cells[firsts]
    cores, quoted = cores_of(cells, separator)
    sample = cores[codes[spread(len(codes), _SAMPLE)]]
    length = list_length(sample)
    kind = _type_of(items_of(sample, length)[0], POINT) if length else _type_of(sample, marks)
    if not length and kind is not str:
        return _flags(cells, cores, codes) if kind is bool else _numbers(cells, cores, codes, marks)
    in_text = kind is not float
    if in_text:
        length = _numbers_in_text(sample) if len(cells) > max(_MANY_TEXTS, len(codes) // 2) else 0
    # Lists that are nearly all absent would take far more memory than their text.
    if length and length * len(codes) <= 2 * (cells.ends - cells.starts)[codes].sum():
        return _lists(cells, cores, codes, length, in_text)
    return _texts(cells, cores, quoted, codes, separator)


def read_tokens(cells: Texts, shape: tuple[int, ...], textual: bool) -> Field:
    """As `read_field` for JSON's values, which have no padding and say what type they are.

    An empty cell is an absent value. A string is kept with its escapes.
    """
    firsts, codes = cells.distinct(exact=False)
    cells, codes = cells[firsts] if len(firsts) < len(cells) else cells, codes.reshape(shape)
    initials = np.where(cells.ends > cells.starts, cells.pool[cells.starts], 0)
    if textual:
        quoted = initials == ord('"')
        cores = Texts(cells.pool, cells.starts + quoted, cells.ends - quoted)
        words, latin = words_of(cores, np.zeros(len(cores), bool))
        styles, column = [Style(), Style(latin=1)], categorical(words)[codes]
        return _field(column, cells, cores, styles, latin.astype(np.int32), codes)
    if len(cells) <= 4 and {*b"tf"} & {*initials.tolist()} and {*initials.tolist()} <= {*b"tfn\0"}:
        return _flags(cells, cells, codes)
    return _numbers(cells, cells, codes, POINT)


def _type_of(sample: Texts, marks: int) -> type:
    """The type to store. It affects only the size: a cell that does not fit is kept as it is."""
    others = sample[parse(sample, marks).kinds == OTHER].tolist()
    values = [meaning(core, marks) for core in others]
    words = sum(v is None or (isinstance(v, int) and abs(v) >= 2**64) for v in values)
    flags = sum(isinstance(value, bool) for value in values)
    numbers = len(sample) - len(others)
    if words > min(max(len(sample) // 16, 1), numbers + flags):
        return str
    return bool if flags > numbers else float


def _numbers_in_text(sample: Texts) -> int:
    """How many numbers there are in texts that differ in little else, such as timestamps."""
    texts = sample.tolist()
    counts = items_of(sample, 1, in_text=True)[1]
    length = int(np.median(counts))
    forms = {_NUMBER.sub(b"", text) for text in texts}
    regular = len(forms) <= len(texts) // 8 and np.mean(counts == length) >= 0.9
    return length if regular and np.median(sample.ends - sample.starts) >= _LONG_TEXT else 0


def _lists(cells: Texts, cores: Texts, codes: Array, length: int, in_text: bool) -> Field:
    """Each item is a cell of its own, which holds whatever follows up to the next."""
    items = items_of(cores, length, in_text)[0]
    starts = items.starts.reshape(-1, length).copy()
    starts[:, 0] = cells.starts
    ends = np.column_stack([starts[:, 1:], cells.ends])
    places = codes[:, None] * length + np.arange(length, dtype=np.int32)
    own = Texts(cells.pool, starts.ravel(), ends.ravel())
    return replace(_numbers(own, items, places, POINT, length), in_text=in_text)


def _numbers(cells: Texts, cores: Texts, codes: Array, marks: int, lanes: int = 1) -> Field:
    """If the cells are the items of lists, list after list, `lanes` is a list's length."""
    kinds, integers, reals = parse(cores, marks)
    fractions = kinds == REAL
    # A stray fraction does not turn a column of ids into floats, which compress less well.
    whole = not fractions.any() or fractions[codes].sum() <= codes.size * STRAY_FRACTIONS
    values = integers if whole else reals
    cores = _with_padding(cells, cores)
    readable = kinds == INTEGER if whole else kinds != OTHER
    styles, chosen = fit_styles(cores, values, readable.reshape(-1, lanes))
    literal = chosen == 0
    if literal.any() and len(values) <= min(_FEW_VALUES, max(codes.size // 8, _FLAG_VALUES)):
        # With a value of its own, a literal is one more symbol, and its spelling follows from it.
        least = max(int(integers.min(initial=0)), 1 - 2**63)
        values[literal] = least - 1 if whole else np.nan
        literal[:] = False
    column = values[codes]
    if literal.any():
        _repeat_last(column, literal[codes])
    return _field(column, cells, cores, styles, chosen, codes)


def _with_padding(cells: Texts, cores: Texts) -> Texts:
    """Numbers that are right-aligned to one width own the spaces before them."""
    if np.array_equal(cells.starts, cores.starts):
        return cores
    widths = cores.ends - cells.starts
    aligned = (widths == np.median(widths)) & (cells.pool[cores.starts - 1] == ord(" "))
    if aligned.mean() < 0.5 or np.ptp((cores.starts - cells.starts)[aligned]) == 0:
        return cores
    padded = (cells.pool[cells.starts] == ord(" ")) & aligned
    return Texts(cores.pool, np.where(padded, cells.starts, cores.starts), cores.ends)


def _repeat_last(column: Array, absent: Array) -> None:
    """Stand the value above in for each literal, since a repeat costs least to store."""
    rows = np.arange(len(column)).reshape(-1, *[1] * (column.ndim - 1))
    sources = np.maximum.accumulate(np.where(absent, absent.argmin(axis=0), rows), axis=0)
    column[:] = np.take_along_axis(column, sources, axis=0)


def _flags(cells: Texts, cores: Texts, codes: Array) -> Field:
    styles = [Style(LITERAL), *(Style(flag_case=i) for i in sorted(FLAG_WORDS))]
    known = {
        word: (value, 1 + i) for i, words in FLAG_WORDS.items() for value, word in enumerate(words)
    }
    values, chosen = np.array([known.get(core, (0, 0)) for core in cores.tolist()], np.int32).T
    return _field(values.astype(bool)[codes], cells, cores, styles, chosen.copy(), codes)


def _texts(cells: Texts, cores: Texts, quoted: Array, codes: Array, separator: int) -> Field:
    quoting = np.where(quoted, QUOTED, UNQUOTED)
    if quoted.any() and not quoted.all():
        quoting[quoted == needs_quotes(cores, separator)] = QUOTED_IF_NEEDED
    words, latin = words_of(cores, quoted)
    column = categorical(words)[codes]
    styles = [Style(quoting=q, latin=flag) for q in range(3) for flag in (0, 1)]
    with_quotes = Texts(cores.pool, cores.starts - quoted, cores.ends + quoted)
    return _field(column, cells, with_quotes, styles, (2 * quoting + latin).astype(np.int32), codes)


def _field(
    column: Array | Categorical,
    cells: Texts,
    cores: Texts,
    styles: list[Style],
    chosen: Array,
    codes: Array,
) -> Field:
    """Gather the different ways in which a style and the text around a core go together."""
    literal = np.array([style.kind == LITERAL for style in styles])[chosen]
    prefixes = Texts(cells.pool, cells.starts, np.where(literal, cores.ends, cores.starts))
    suffixes = Texts(cells.pool, cores.ends, cells.ends)
    frames = prefixes.distinct()[1].astype(np.uint64) << 32 | suffixes.distinct()[1].view(np.uint32)
    firsts, which = distinct_pairs(frames, chosen, exact=True)
    used = [styles[number] for number in chosen[firsts].tolist()]
    spellings = list(map(Spelling, used, prefixes[firsts].tolist(), suffixes[firsts].tolist()))
    if len(spellings) < 2 and codes.ndim == 1:
        return Field.plain(column, spellings[0] if spellings else Spelling(Style(), b"", b""))
    return Field(column, spellings, which[codes].reshape(len(codes), -1))
