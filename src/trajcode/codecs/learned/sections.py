"""One block of columns to one section for each column, and back.

Each column is reduced to a form: whole-numbered variables, and a payload for the rest. All the
variables of the block are then modelled together. docs/format-columns.md has the details.
"""

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.learned.forms import FORM_IDS, Form, Reduced, as_plain, variable_count
from trajcode.codecs.learned.plans import MAX_CELLS, MAX_VARIABLES, Plan, read_plan
from trajcode.codecs.learned.restore import Restorer, restore_plain
from trajcode.codecs.learned.strings import USUAL_ALLOWANCE, pack_values
from trajcode.columns import (
    MAX_BLOCK_BYTES,
    MAX_COLUMNS,
    Array,
    Categorical,
    Column,
    Columns,
    ColumnSpec,
    comparable,
    expand,
    row_count,
)
from trajcode.errors import CorruptError, InputError
from trajcode.packing.compressors import opaque
from trajcode.parallel import ordered_map
from trajcode.roles import Roles
from trajcode.wire import Buffer, Cursor, varint

# The order in which a step comes about.
_CAUSAL_ORDER = (
    *("episode_start", "episode", "state", "action"),
    *("next_state", "reward", "terminated", "truncated"),
)
_MIN_ROWS = 16
_MAX_GIVEN = 16
_HEAD_BYTES = 1 << 17
# Below this many rows, starting threads takes longer than the work.
_THREADED_ROWS = 1 << 12
# A block of up to this many rows can afford to model more text.
_SHORT_ROWS, _SHORT_ALLOWANCE = 1 << 16, 1 << 21


class _Budget(NamedTuple):
    block_rows: int
    text_allowance: int
    threads: int


def encode_columns(
    columns: Columns, roles: Roles, given: Columns, threads: int = 1, stands_for: int = 0
) -> list[bytes]:
    """One section for each column. `given` holds other columns that the decoder will have.

    A sample that `stands_for` more rows is coded with the effort that those would get.
    """
    rows, columns, given = row_count(columns), _opaque(columns), _opaque(given)
    allowance = _share_of_text(columns)
    if rows < _MIN_ROWS:
        return [_section(name, as_plain(columns[name]), 0, [], allowance) for name in columns]
    from trajcode.codecs.learned.reduce import (
        MAX_LETTER_CELLS,
        as_letters,
        reduce_column,
        word_length,
    )

    threads = threads if rows >= _THREADED_ROWS else 1
    forms = dict(zip(columns, ordered_map(reduce_column, columns.values(), threads), strict=True))
    budget = _Budget(max(rows, stands_for), allowance, threads)
    sections = _encode_forms(columns, forms, roles, given, budget)

    # A form is only a guess. Where another may do better, the block is coded again.
    margin = 8 + sum(map(len, sections.values())) // 100
    failed = {
        name: as_plain(column)
        for name, column in columns.items()
        if forms[name].variables and _packs_below(column, len(sections[name]) - margin, allowance)
    }
    lengths = {name: length for name in columns if (length := word_length(columns[name]))}
    lengths = lengths if rows * sum(lengths.values()) <= MAX_LETTER_CELLS else {}
    spelled = {name: as_letters(columns[name], length) for name, length in lengths.items()}
    for others in filter(None, (failed, spelled)):
        second = _encode_forms(columns, forms | others, roles, given, budget)
        sections = min(sections, second, key=lambda tried: sum(map(len, tried.values())))
    return list(sections.values())


def decode_columns(
    sections: Sequence[Buffer],
    specs: Sequence[ColumnSpec],
    rows: int,
    given: Columns,
    threads: int = 1,
) -> Columns:
    """Undo `encode_columns`."""
    if rows * sum(spec.row_bytes for spec in specs) > MAX_BLOCK_BYTES:
        raise CorruptError("the data is damaged: its columns are larger than a block")
    dtypes = {spec.name: spec.dtype for spec in specs if spec.dtype.names and not spec.categorical}
    specs = [spec._replace(dtype=opaque(spec.dtype)) for spec in specs]
    cursors = [Cursor(section) for section in sections]
    heads = [
        divmod(cursor.varint(FORM_IDS * MAX_COLUMNS, "a form"), FORM_IDS) for cursor in cursors
    ]
    forms = [Form(form) for _, form in heads]
    counts = list(map(variable_count, forms, specs, cursors))
    order = sorted(range(len(specs)), key=lambda index: heads[index][0])
    values = iter(_decode_variables([(cursors[i], counts[i]) for i in order], rows, given))
    variables = {index: [next(values) for _ in range(counts[index])] for index in order}

    plain = ordered_map(
        lambda index: restore_plain(cursors[index], specs[index], rows),
        [index for index, form in enumerate(forms) if form == Form.PLAIN],
        threads if rows >= _THREADED_ROWS else 1,
    )
    restorer = Restorer(list(_opaque(given).values()))
    for index, form in enumerate(forms):
        if form == Form.PLAIN:
            restorer.add_plain(next(plain))
        elif rows and counts[index]:
            restorer.add(form, cursors[index], specs[index], variables[index])
        else:
            raise CorruptError("the data is damaged: an empty column has a model")
    columns = dict(zip((spec.name for spec in specs), restorer.columns[len(given) :], strict=True))
    for column in columns.values():
        _check_characters(column.values if isinstance(column, Categorical) else column)
    return columns | {name: expand(columns[name]).view(dtype) for name, dtype in dtypes.items()}


def _share_of_text(columns: Columns) -> int:
    """The text that each column may model, so that time does not grow with their number."""
    texts = sum(ColumnSpec.of(name, column).dtype.hasobject for name, column in columns.items())
    whole = _SHORT_ALLOWANCE if row_count(columns) <= _SHORT_ROWS else USUAL_ALLOWANCE
    return whole // max(texts, 1)


def _encode_forms(
    columns: Columns, alone: dict[str, Reduced], roles: Roles, given: Columns, budget: _Budget
) -> dict[str, bytes]:
    from trajcode.codecs.learned.relate import relate
    from trajcode.codecs.learned.variables import encode_variables

    block_rows, allowance, threads = budget
    related = [*map(as_plain, given.values()), *alone.values()]
    room = min(MAX_VARIABLES, MAX_CELLS // row_count(columns))
    relate([*given.values(), *columns.values()], related, len(given), room)
    forms = dict(zip(columns, related[len(given) :], strict=True))

    known = _given_variables(given)
    places, variables = {name: place for place, name in enumerate(known)}, list(known.values())
    ranks = {name: rank for rank, name in enumerate(_coding_order(list(columns), roles))}
    for name in ranks:
        places[name] = len(variables)
        variables += forms[name].variables
    role_variables = {
        role: places[name]
        for role, name in roles.items()
        if name in known or (name in forms and len(forms[name].variables) == 1)
    }
    coded = encode_variables(variables, len(known), role_variables, threads, block_rows)

    def section(name: str) -> bytes:
        start = places[name] - len(known)
        streams = coded[start : start + len(forms[name].variables)]
        return _section(name, forms[name], ranks[name] if streams else 0, streams, allowance)

    return dict(zip(columns, ordered_map(section, columns, threads), strict=True))


def _section(name: str, column: Reduced, rank: int, streams: list[bytes], allowance: int) -> bytes:
    width = varint(len(streams)) if column.form == Form.LETTERS else b""
    try:
        payload = column.payload(lambda rows: pack_values(rows, allowance))
    except InputError as error:
        raise type(error)(f"column {name!r} cannot be stored: {error}") from None
    return b"".join([varint(rank * FORM_IDS + column.form), width, *streams, payload])


def _decode_variables(parts: list[tuple[Cursor, int]], rows: int, given: Columns) -> list[Array]:
    count = sum(count for _, count in parts)
    if count == 0:
        return []
    if count > MAX_VARIABLES or count * rows > MAX_CELLS:
        raise CorruptError("the data is damaged: it has too many variables")
    from trajcode.codecs.learned.engine import decode_variables

    known = list(_given_variables(given).values())
    plans: list[Plan] = []
    streams = []
    for cursor, own in parts:
        for _ in range(own):
            plans.append(read_plan(cursor, len(known) + len(plans), len(known) + count))
            streams.append(cursor.sized())
    return decode_variables(known, plans, streams, rows)


def _check_characters(values: Array) -> None:
    """NumPy holds any number as a character, and Python then fails on reading it."""
    if values.dtype.kind == "U" and values.size:
        points = np.ascontiguousarray(values).view(values.dtype.byteorder + "u4")
        if points.max() > sys.maxunicode:
            raise CorruptError("the data is damaged: its text is not Unicode")


def _opaque(columns: Columns) -> Columns:
    return {
        name: column.view(opaque(column.dtype))
        if isinstance(column, np.ndarray) and column.dtype.names
        else column
        for name, column in columns.items()
    }


def _coding_order(names: list[str], roles: Roles) -> list[str]:
    """The columns as they stand, but with those that have roles trading places to follow cause."""
    causal = [roles[role] for role in _CAUSAL_ORDER if roles.get(role) in names]
    waiting = iter(dict.fromkeys(causal))
    return [next(waiting) if name in causal else name for name in names]


def _given_variables(given: Columns) -> dict[str, Array]:
    """The given columns that hold one number a row, each cut or folded to a variable's range."""
    variables = {}
    for name, column in given.items():
        values = comparable(column)
        if values.size == len(values) and values.dtype.kind in "biuf" and values.itemsize <= 8:
            if values.dtype.kind == "f":
                bits = values.view(values.dtype.str.replace("f", "u")).astype(np.uint64, copy=False)
                values = bits ^ bits >> 32
            variables[name] = (values.reshape(-1).astype(np.int32) << 2) >> 2
        if len(variables) == _MAX_GIVEN:
            break
    return variables


def _packs_below(column: Column, size: int, allowance: int) -> bool:
    """Whether plain packing is smaller than `size`, judged first by the column's head."""
    if (
        size <= 0
        or isinstance(column, Categorical)
        or (column.ndim == 1 and column.dtype.kind in "biu")
    ):
        return False
    head = column[: max(64, _HEAD_BYTES * len(column) // column.nbytes)]
    if len(head) < len(column) and len(pack_values(head, allowance)) * len(
        column
    ) > 1.05 * size * len(head):
        return False
    return len(pack_values(column, allowance)) < size
