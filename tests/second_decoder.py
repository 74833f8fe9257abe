"""A slow decoder of blocks whose columns are all walked numbers, written from docs/format.md.

It shares nothing with the package but the decoding of packed arrays and of sections, which
docs/format-columns.md specifies.
"""

import hashlib
import itertools
import zlib
from types import SimpleNamespace

import numpy as np
import plain_decoders

from trajcode.codecs.learned.sections import decode_columns
from trajcode.columns import ColumnSpec
from trajcode.packing.compressors import unpack_array

ROLES = ("state", "action", "reward", "next_state", "terminated", "truncated")
TYPES = [None, "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
CODERS = {
    2: plain_decoders.huffman,
    3: plain_decoders.arithmetic,
    4: plain_decoders.adaptive_policy,
}


class Fields:
    def __init__(self, data):
        self.data, self.at = bytes(data), 0

    def take(self, size):
        self.at += size
        return self.data[self.at - size : self.at]

    def varint(self):
        byte = self.take(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * self.varint()

    def varints(self, count):
        return [self.varint() for _ in range(count)]

    def sized(self):
        return self.take(self.varint())

    def array(self, count, dtype="i8"):
        return unpack_array(self.sized(), np.dtype(dtype), (count,))

    def list(self, count):
        return self.varints(count) if count <= 16 else self.array(count, "u4").tolist()

    def places(self):
        return [
            total - 1 for total in itertools.accumulate(g + 1 for g in self.list(self.varint()))
        ]


def records(data):
    assert data[:5] in (b"\x89TRJ\x01", b"\x89TRJ\x02")
    size = int.from_bytes(data[-8:-4], "little")
    yield from listed_records(data, len(data) - size, size)


def listed_records(data, offset, size):
    index = Fields(Fields(data[offset + 3 : offset + size]).sized())
    _, offset, size, count = index.varints(4)
    if size:
        yield from listed_records(data, offset, size)
    end = offset + size or 5
    for _ in range(count):
        kind, gap, size = index.varints(3)
        index.varints(3) if kind == ord("B") else index.take(8 * (kind == ord("M")))
        record, end = data[end + gap : end + gap + size], end + gap + size
        assert record[:3] == bytes([0xF7, 0x8D, kind])
        assert zlib.crc32(record[:-4]) == int.from_bytes(record[-4:], "little")
        yield chr(kind), Fields(Fields(record[3:]).sized())


def share(total, weights):
    parts = [1 + weight * (total - len(weights)) // sum(weights) for weight in weights]
    if parts:
        parts[weights.index(max(weights))] += total - sum(parts)
    return parts


def model(degrees, weights, targets, rows):
    """The fingerprint and the graph."""
    offsets = [0, *itertools.accumulate(degrees)]
    hashed = np.array([*offsets, *weights, *targets], "<i8").tobytes()
    hashed += b"".join(f"{r}:{v.dtype.kind}".encode() + v.tobytes() for r, v in rows.items())
    frequency = [f for a, b in itertools.pairwise(offsets) for f in share(2**24, weights[a:b])]
    action = np.append([0] * degrees[0], rows["action"].view("i8")).astype(int)
    graph = SimpleNamespace(
        offsets=offsets, frequency=np.array(frequency), target=targets, action=action, rows=rows
    )
    return hashlib.sha256(hashed).digest()[:8], graph


def stored_model(fields):
    fields.take(8)
    nodes, relative = fields.varints(2)
    degrees = fields.array(nodes).tolist()
    source = np.repeat(np.arange(nodes), degrees)
    weights, targets = fields.array(len(source)), fields.array(len(source)) + relative * source
    rows, first = {}, degrees[0]
    for role in ROLES[:5]:
        if kind := fields.varint():
            bits = fields.array(nodes if role == "state" else len(source) - first)
            if role == "state":
                states, bits = bits, bits[source[first:]]
            if role == "next_state":
                bits = bits + states[targets[first:]]
            rows[role] = bits.view("i8" if kind == 1 else "f8")
    return model(degrees, weights.tolist(), targets.tolist(), rows)


def derived_model(source, roles):
    mdp, groups = source.mdp, {}
    for k in range(len(mdp.state)):
        if mass := source.policy[mdp.state[k], mdp.action[k]] * mdp.probability[k]:
            moves = groups.setdefault(tuple(getattr(mdp, role)[k] for role in roles), {0: 0.0})
            target = 0 if mdp.terminated[k] else int(mdp.next_state[k]) + 1
            moves[target] = moves.get(target, 0.0) + mass
    starts = {state + 1: p for state, p in enumerate(mdp.initial) if p}
    edges = [(0, p, node, None) for node, p in starts.items()]
    for row, moves in sorted(groups.items()):
        restart = moves.pop(0)
        outside = max(1 - sum(starts.get(node, 0) for node in sorted(moves)), 0)
        if restart * outside and not starts.keys() <= moves.keys():
            edges.append((row[0] + 1, restart * outside, 0, row))
        edges += [
            (row[0] + 1, moves[n] + restart * starts.get(n, 0), n, row) for n in sorted(moves)
        ]
    nodes, masses, targets, rows = zip(*edges, strict=True)
    columns = zip(roles, zip(*rows[len(starts) :], strict=True), strict=True)
    return model(
        np.bincount(nodes, minlength=mdp.n_states + 1).tolist(),
        [max(round(mass * 2**24), 1) for mass in masses],
        targets,
        {role: np.array(values, "f8" if role == "reward" else "i8") for role, values in columns},
    )


def ans_edges(graph, bits, steps, jumps, limit):
    """Every edge that the walk reads, START's included."""
    symbols, level = divmod(bits.varint(), 8)
    span = symbols - bits.varint()
    lanes = [SimpleNamespace(state=bits.varint(), node=jumps.get(0, 0), step=0, deadline=None)]
    for _ in range((symbols - 1) // span):
        state, node, length, wait = bits.varints(4)
        step = lanes[-1].step + length
        lanes.append(
            SimpleNamespace(state=state, node=node, step=step, deadline=wait and step + wait)
        )
    edges = [[] for _ in lanes]
    for turn in range(span):
        for number, lane in enumerate(lanes[: (symbols - turn - 1) // span + 1]):
            slot, start, size = lane.state % 2**24, 0, 2**24
            for length in range(1, 9):
                options = plain_decoders.edges_of(graph, lane.node)
                parts = share(size, graph.frequency[options].tolist()) if length > 1 else None
                for place, edge in enumerate(options):
                    size = parts[place] if parts else int(graph.frequency[edge])
                    if slot < start + size:
                        break
                    start += size
                edges[number].append(edge)
                starting, lane.node = lane.node == 0, graph.target[edge]
                if starting:
                    lane.deadline = limit and lane.step + limit
                    break
                lane.step += 1
                if lane.step in (lane.deadline, steps) or lane.step in jumps:
                    lane.node = jumps.get(lane.step, 0)
                    break
                wide = len(plain_decoders.edges_of(graph, lane.node))
                if size <= 2**24 >> level or lane.node == 0 or not 1 <= wide <= 256:
                    break
            lane.state = size * (lane.state >> 24) + slot - start
            if lane.state < 2**31:
                lane.state = lane.state * 2**32 + int.from_bytes(bits.take(4), "little")
    assert {lane.state for lane in lanes} == {2**31}
    return itertools.chain(*edges)


def decode_block(fields, models, source):
    _, count, _, _, _, kind = fields.varints(6)
    assert kind & ~2 == 9
    schema, types = Fields(fields.sized()), {}
    while tag := schema.take(1):
        assert tag[0] >> 4 == 0b0001
        types[ROLES[(tag[0] & 15) - 1]] = np.dtype(TYPES[schema.varint()])
    detached, fingerprint = fields.varint() == 1, fields.take(8)
    if detached:
        models = dict([derived_model(source, [role for role in ROLES[:5] if role in types])])
    fields.varints(kind & 2)
    codec, graph, notes = fields.varint() >> 2, models[fingerprint], Fields(fields.sized())
    assert fields.varints(len(types)) == [0] * len(types)
    bits = fields.data[fields.at :]
    limit, places = notes.varint(), notes.places()
    jumps = dict(zip(places, notes.list(len(places)), strict=True))
    wrong_flags, strays = notes.places(), notes.places()
    steps = count - len(strays)
    edges = ans_edges(graph, Fields(bits), steps, jumps, limit) if codec == 1 else None
    read = (lambda _: next(edges)) if edges else CODERS[codec](graph, bits)
    breaks = SimpleNamespace(
        steps=np.array(places), nodes=np.array([*jumps.values()]), time_limit=limit
    )
    walk = np.array(plain_decoders.follow(graph, steps, breaks, read))
    values = {role: rows[walk % 2**30 - graph.offsets[1]] for role, rows in graph.rows.items()}
    values["truncated"] = np.append(walk[1:] & 2**30 > 0, False) ^ np.isin(
        np.arange(steps), wrong_flags
    )
    columns = {role: np.zeros(count, dtype) for role, dtype in types.items()}
    specs = [ColumnSpec(role, types[role]) for role in ROLES if role in types]
    kept = strays and decode_columns([notes.sized() for _ in specs], specs, len(strays), {})
    for role, column in columns.items():
        column[~np.isin(np.arange(count), strays)] = values[role]
        column[strays] = kept[role] if strays else 0
    return columns


def decode(data, source=None):
    models, blocks = {}, []
    for kind, fields in records(data):
        if kind == "M":
            models.update([stored_model(fields)])
        else:
            blocks.append(decode_block(fields, models, source))
    return {role: np.concatenate([block[role] for block in blocks]) for role in blocks[0]}
