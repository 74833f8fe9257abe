"""A slow second decoder of the streams codec, written from docs/format-streams.md alone.

It undoes the reordering. The groups within are left to `inner(schema, data, rows)`.
"""

import math

import numpy as np

NUMBERS = "\0\0streams"


class _Bytes:
    def __init__(self, data):
        self.data = bytes(data)

    def varint(self):
        length = next(place for place, byte in enumerate(self.data) if byte < 128) + 1
        return sum((byte & 127) << 7 * place for place, byte in enumerate(self.take(length)))

    def take(self, count):
        taken, self.data = self.data[:count], self.data[count:]
        return taken

    def sized(self):
        return self.take(self.varint())


def decode_streams(payload, schema, rows, inner):
    """The columns of a group. `schema` lists (name, dtype, shape, categorical, role) for each."""
    data = _Bytes(payload)
    axes = tuple(data.varint() for _ in range(data.varint()))
    steps = rows * math.prod(axes)
    period = data.varint()
    span = data.varint() if period else None
    staying, moved = [] if period else [(NUMBERS, np.dtype("<i4"), (), False, None)], []
    for name, dtype, shape, categorical, role in schema:
        if shape[: len(axes)] == axes:
            moved.append((name, dtype, shape[len(axes) :], categorical, role))
        else:
            staying.append((name, dtype, shape, categorical, None))
    columns = inner(staying, data.sized(), rows)
    runs = []
    while data.data:
        length = data.varint()
        runs.append(inner(moved, data.sized(), length))

    if period:
        streams = [(step // span, step % span % period) for step in range(steps)]
    else:
        streams = columns.pop(NUMBERS).tolist()
    order = sorted(range(steps), key=lambda step: (streams[step], step))
    for name, _, shape, _, _ in moved:
        ordered = np.concatenate([run[name] for run in runs], dtype=runs[0][name].dtype)
        column = ordered.copy()
        for place, step in enumerate(order):
            column[step] = ordered[place]
        columns[name] = column.reshape(rows, *axes, *shape)
    return {name: columns[name] for name, *_ in schema}
