"""Variables to streams and back, by their plans."""

from collections.abc import Callable, Sequence

import numpy as np

from trajcode.codecs.learned import keys, mixing
from trajcode.codecs.learned.plans import (
    MAX_CONTEXTS,
    MAX_HISTORIES,
    MAX_LAG,
    MAX_LZP_VARIABLES,
    MAX_TABLE_LINES,
    MEMORIES,
    Plan,
    Tap,
    Transform,
    View,
)
from trajcode.columns import Array
from trajcode.errors import CorruptError
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.wire import Buffer

# The zeros before a variable's first row: as many as any tap looks back.
_MARGIN = MAX_LAG + 1
_CODE_BYTES = 5
_GROWTH_BITS = 2
_TRUSTED_COUNT = 30
_FIRST_RISK = 1 << 23
_FIRST_WEIGHTS = 3 << 15
_FIRST_KEYS = np.arange(MAX_CONTEXTS + 1) << 40


def ages(change: Array) -> Array:
    rows = np.arange(1, change.shape[-1] + 1, dtype=np.int32)
    return rows - np.maximum.accumulate(rows * (change != 0), axis=-1)


def count_lzp_hits(symbols: Array, lzp: int) -> int:
    """About how many symbols a plan with this `lzp` would find in long repeats."""
    coders = np.zeros(1, mixing.CODER)
    coders["lzp"] = 1 << lzp
    return keys.count_lzp_hits(coders, symbols, np.zeros(1 << keys.LZP_BITS, np.int32))


def to_symbols(values: Array, change: Array, transform: Transform) -> tuple[Array, int]:
    """The symbols, which count from 0, and the number that 0 stands for."""
    if transform == Transform.EXCEPTION:
        low = int(values.min()) - 1
        return (values - low) * (change != 0), low
    source = change if transform == Transform.DIFFERENCE else values
    low = int(source.min())
    return source - low, low


def encode_symbols(
    plan: Plan, symbols: Array, view: Callable[[Tap], Array], max_table_bits: int
) -> tuple[Plan, bytes]:
    """Code one variable, given each tap's view before its lag.

    The plan comes back with its table's size, or without contexts if they failed badly.
    """
    if not plan.contexts:
        return plan, pack_array(symbols.astype(_packed_type(plan.top)))
    rows, taps = len(symbols), plan.all_taps
    cells = np.zeros((1 + len(taps), rows + _MARGIN), np.int32)
    for line, values in zip(cells, [symbols, *map(view, taps)], strict=True):
        line[_MARGIN:] = values
    stream = np.empty(rows * (plan.top.bit_length() + 2) // 8 + 16, np.uint8)
    coders = np.zeros(1, mixing.CODER)
    coder = coders[0]
    _prepare(coder, plan, lambda tap: (1 + taps.index(tap)) * cells.shape[1] + _MARGIN)
    coder["symbols"], coder["end"] = _MARGIN, len(stream)

    table, recent = _zeroed_lines(0), _recent_rows(coders, rows)
    bits, done = plan.table_bits - _GROWTH_BITS, 0
    while done < rows:
        bits = min(bits + _GROWTH_BITS, max_table_bits)
        old, table = table, _zeroed_lines(1 << bits)
        coder["mask"], coder["claimed"] = (1 << bits) - 1, 0
        coder["may_grow"] = bits < max_table_bits
        mixing.move_lines(coders, old, table)
        done = mixing.code_rows(coders, cells.reshape(-1), table, recent, stream, done, rows, False)

    position = int(coder["position"])
    if position >= len(stream):
        return encode_symbols(plan._replace(contexts=(), history=None), symbols, view, 0)
    # The ends differ in their first byte, and the decoder reads zeros past the last one.
    stream[position] = -(-int(coder["low"]) >> 8 * (_CODE_BYTES - 1))
    return plan._replace(table_bits=bits), stream[: position + 1].tobytes().rstrip(b"\0")


def decode_variables(
    given: Sequence[Array], plans: Sequence[Plan], streams: Sequence[Buffer], rows: int
) -> list[Array]:
    """The values of the variables that follow the `given` ones."""
    plans = [*map(Plan.default, range(len(given))), *plans]
    streams = [*[b""] * len(given), *streams]
    places = _place_views(plans, rows)
    cells = np.zeros(max(places.values()) + rows, np.int32)
    values = [cells[places[index, View.VALUE] :][:rows] for index in range(len(plans))]
    active = [
        index
        for index, plan in enumerate(plans)
        if plan.contexts or plan.transform or (index, View.CHANGE) in places
    ]
    for index, plan in enumerate(plans):
        if index < len(given):
            values[index][:] = given[index]
        elif not plan.contexts:
            values[index][:] = unpack_array(streams[index], _packed_type(plan.top), (rows,))
            if index not in active:
                values[index] += plan.low

    coders = np.zeros(len(active), mixing.CODER)
    lines = position = 0
    for coder, index in zip(coders, active, strict=True):
        plan, stream = plans[index], streams[index]
        _prepare(coder, plan, lambda tap: places[tap.variable, tap.view])
        coder["transform"], coder["base"], coder["step"] = plan.transform, plan.low, plan.step
        coder["reference"] = places[plan.reference.variable, View.VALUE] - plan.reference.lag
        for field, view in zip(("values", "changes", "ages"), View, strict=True):
            coder[field] = places.get((index, view), 0)
        coder["symbols"] = places.get((index, None), coder["values"])
        coder["code"] = int.from_bytes(bytes(stream[:_CODE_BYTES]).ljust(_CODE_BYTES, b"\0"))
        coder["position"], coder["end"] = position + _CODE_BYTES, position + len(stream)
        coder["table"] = lines * mixing.LINE
        position += len(stream)
        lines += 1 << plan.table_bits if plan.contexts else 0
    lzp, histories = np.count_nonzero(coders["lzp"]), np.count_nonzero(coders["has_history"])
    if lines > MAX_TABLE_LINES or lzp > MAX_LZP_VARIABLES or histories > MAX_HISTORIES:
        raise CorruptError("the data is damaged: its tables are too large")
    joined = np.frombuffer(bytearray().join(streams[index] for index in active), np.uint8)
    mixing.code_rows(
        coders, cells, _zeroed_lines(lines), _recent_rows(coders, rows), joined, 0, rows, True
    )
    return values[len(given) :]


def _place_views(plans: Sequence[Plan], rows: int) -> dict[tuple[int, View | None], int]:
    """Where each view that is needed starts among the cells. None stands for the symbols."""
    needed: list[tuple[int, View | None]] = [(index, View.VALUE) for index in range(len(plans))]
    for index, plan in enumerate(plans):
        if plan.lzp or plan.history:
            needed.append((index, None))
        for tap in plan.all_taps:
            if tap.view != View.VALUE:
                needed += [(tap.variable, View.CHANGE), (tap.variable, View.AGE)]
    # The gap also keeps a row's cells out of each other's cache sets.
    stride = rows + 80
    return {view: _MARGIN + place * stride for place, view in enumerate(dict.fromkeys(needed))}


def _prepare(coder: np.void, plan: Plan, place: Callable[[Tap], int]) -> None:
    order, firsts = plan.taps, []
    taps: list[tuple[int, int]] = []
    for context in plan.contexts:
        firsts.append(len(taps))
        taps += [(place(tap) - tap.lag, tap.shift) for tap in order if tap in context]
        taps.append((-1, 0))
    coder["first_keys"] = _FIRST_KEYS
    if history := plan.history:
        firsts += [len(taps)] * (MAX_CONTEXTS + 1 - len(firsts))
        taps += [*((place(tap) - tap.lag, tap.shift) for tap in history.taps), (-1, 0)]
        orders = [*history.orders, *[0] * (MAX_CONTEXTS - len(history.orders)), history.match_order]
        coder["has_history"], coder["orders"] = True, orders
        coder["powers"] = np.int64(keys.HISTORY_BASE) ** np.array(orders)
        coder["match_context"] = len(plan.contexts) - 1 if history.match_order else 0
    if taps:
        coder["taps"][: len(taps)], coder["first_taps"][: len(firsts)] = taps, firsts
    coder["high"] = 256**_CODE_BYTES - 1
    coder["contexts"], coder["pages"] = len(plan.contexts), plan.pages
    coder["lzp"] = 1 << plan.lzp if plan.lzp else 0
    coder["trusted"] = min(_TRUSTED_COUNT, MEMORIES[plan.memory]) if plan.skips_mixing else 512
    coder["memory"], coder["mask"] = MEMORIES[plan.memory], (1 << plan.table_bits) - 1
    coder["top"], coder["width"] = plan.top, plan.top.bit_length()
    coder["risk"] = _FIRST_RISK
    coder["weights"] = _FIRST_WEIGHTS // (len(plan.contexts) + 1)


def _zeroed_lines(lines: int) -> Array:
    table = np.zeros((lines + 1) * mixing.LINE, np.int32)
    return table[-table.ctypes.data // table.itemsize % mixing.LINE :][: lines * mixing.LINE]


def _recent_rows(coders: Array, rows: int) -> Array:
    """The tables of earlier rows, for LZP and for match models. Each coder is told its places."""
    size, match_size = 0, 1 << min(rows.bit_length() + 1, keys.MATCH_BITS)
    for coder in coders:
        if coder["lzp"]:
            coder["recent"], size = size, size + (1 << keys.LZP_BITS)
        if coder["match_context"]:
            coder["matches"], coder["match_mask"], size = size, match_size - 1, size + match_size
    return np.zeros(size, np.int32)


def _packed_type(top: int) -> np.dtype[np.unsignedinteger]:
    return np.dtype("<u2" if top < 1 << 16 else "<u4")
