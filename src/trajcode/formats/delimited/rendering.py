"""Values and spellings back to text. Each different cell of a column is spelled only once."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from trajcode.columns import Array, Categorical
from trajcode.errors import CorruptError
from trajcode.formats.delimited.decimals import frames_of, spell
from trajcode.formats.delimited.layout import (
    FLAG_WORDS,
    LITERAL,
    QUOTED,
    UNQUOTED,
    Field,
    SpelledTable,
    Style,
    check_size,
)
from trajcode.formats.delimited.texts import Texts, chain, distinct_pairs, join
from trajcode.parallel import ordered_map

# Text is made a few rows at a time, which saves memory and keeps the work in the cache.
_SLAB_VALUES, _FEWEST_ROWS = 1 << 18, 1 << 13


def render(table: SpelledTable, threads: int) -> Iterator[memoryview]:
    """The table's text in parts, before any change to UTF-16."""
    head, fields = table.head, list(table.fields.values())
    names = list(table.fields)[head.first : head.first + head.names]
    size = check_size(len(head.between) * len(names))
    header = head.between.join(name.encode("utf-8", "surrogatepass") for name in names)
    yield memoryview(head.before + header + head.after)
    if not fields:
        return
    step = max(_SLAB_VALUES // sum(field.which.shape[1] for field in fields), _FEWEST_ROWS)
    starts = range(0, len(fields[0].column), step)
    slabs = ([field[start : start + step] for field in fields] for start in starts)
    for part in ordered_map(partial(render_rows, separator=table.separator), slabs, threads):
        size = check_size(size + len(part))
        yield part


def render_rows(fields: list[Field], separator: int) -> memoryview:
    """The text of one or more rows."""
    spelled, size = [], 0
    for field in fields:
        spelled.append(spell_field(field, separator))
        size = check_size(size + len(spelled[-1][0].pool))
    lines = join(spelled)
    return lines.pool[: lines.ends[-1]].data


def spell_field(field: Field, separator: int) -> tuple[Texts, Array]:
    """The different cells or list items of a field, and which stands at each place."""
    column, shape = field.column, field.which.shape
    which = field.which.ravel() if len(field.spellings) > 1 else np.zeros(1, np.int32)
    textual = isinstance(column, Categorical) or column.dtype == bool
    values = column.codes if isinstance(column, Categorical) else column
    values = np.require(values, np.int64 if textual else values.dtype, ["C", "A", "W"]).ravel()
    firsts, codes = distinct_pairs(values.view(np.uint64), which, exact=textual)
    values, which = values[firsts], np.broadcast_to(which, len(values))[firsts]
    if textual:
        return _spell_words(field, values, which, separator), codes.reshape(shape)
    return spell(values, field.spellings, which), codes.reshape(shape)


def needs_quotes(cores: Texts, separator: int) -> Array:
    return cores.count(b'"\r\n%c' % separator) > 0


def _spell_words(field: Field, values: Array, which: Array, separator: int) -> Texts:
    column = field.column
    if isinstance(column, Categorical):
        used, values = np.unique(values, return_inverse=True)
        in_a_run = len(used) and used[-1] - used[0] < len(
            used
        )  # As ids are. Picking strings is slow.
        words = column.values[slice(used[0], used[-1] + 1) if in_a_run else used].astype(object)
        # NumPy miscounts the NULs at the end of a string, so Python measures them.
        lengths = np.fromiter(map(len, words), np.int64)
        check_size(lengths[values].sum())
    styles = {spelling.style: 0 for spelling in field.spellings}
    styles = {style: number for number, style in enumerate(styles)}
    chosen = np.array([styles[spelling.style] for spelling in field.spellings])[which]
    order = np.argsort(chosen, kind="stable")
    groups = np.split(values[order], np.searchsorted(chosen[order], range(1, len(styles))))
    cores: list[Texts] = []
    for style, group in zip(styles, groups, strict=True):
        if style.kind == LITERAL:
            cores.append(Texts.of([b""] * len(group)))
        elif isinstance(column, Categorical):
            cores.append(_encode(words[group].tolist(), lengths[group], style, separator))
        else:
            cores.append(Texts.of([FLAG_WORDS[style.flag_case][bool(flag)] for flag in group]))
    frames = frames_of(field.spellings)
    places, which = np.argsort(order).astype(np.int32)[:, None], which[:, None]
    return join([(frames, 2 * which), (chain(cores), places), (frames, 2 * which + 1)])


def _encode(words: list[str], lengths: Array, style: Style, separator: int) -> Texts:
    encoding = "latin-1" if style.latin else "utf-8"
    try:
        text = "".join(words).encode(encoding)
    except UnicodeError:
        raise CorruptError("the data is damaged: a text does not fit its spelling") from None
    if len(text) != lengths.sum():
        lengths = np.fromiter(map(len, map(str.encode, words)), np.int64)
    cores = Texts.cut(text, lengths)
    if style.quoting == UNQUOTED:
        return cores
    quoted = (
        np.ones(len(cores), bool) if style.quoting == QUOTED else needs_quotes(cores, separator)
    )
    marks = Texts.of([b"", b'"']), quoted.astype(np.int32)[:, None]
    doubled = Texts.cut(text.replace(b'"', b'""'), lengths + cores.count(b'"'))
    return join([marks, doubled.in_order(), marks])
