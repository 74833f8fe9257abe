"""Text, a byte at a time, by the coder of variables with a fixed plan."""

import numpy as np

from trajcode.codecs.learned import engine
from trajcode.codecs.learned.plans import MIN_TABLE_BITS, Plan, Tap
from trajcode.columns import Array
from trajcode.wire import Buffer, Cursor, varints

_MAX_TABLE_BITS = 20
# Each context is this many of the bytes before.
_ORDERS = (2, 6, 4, 3, 1, 0)
_PLAN = Plan.default(0)._replace(
    top=255,
    contexts=tuple(tuple(Tap(0, lag) for lag in range(1, order + 1)) for order in _ORDERS),
    lzp=5,
    memory=2,
)


def pack_text(data: Buffer) -> bytes | None:
    """None if the bytes are too far from text for this to work."""
    symbols = np.frombuffer(data, np.uint8).astype(np.int32)
    plan, stream = engine.encode_symbols(_PLAN, symbols, lambda _: symbols, _MAX_TABLE_BITS)
    return varints(len(data), plan.table_bits - MIN_TABLE_BITS) + stream if plan.contexts else None


def unpack_text(cursor: Cursor, limit: int) -> Array:
    size = cursor.varint(limit, "the length of a text")
    bits = MIN_TABLE_BITS + cursor.varint(_MAX_TABLE_BITS - MIN_TABLE_BITS, "a table's size")
    [symbols] = engine.decode_variables(
        [], [_PLAN._replace(table_bits=bits)], [cursor.rest()], size
    )
    return symbols.astype(np.uint8)
