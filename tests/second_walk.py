"""A slow decoder of models and walks, written from docs/format.md and format-walk-coders.md.

It shares with the package only the decoding of packed arrays and of the learned codec's sections.
"""

import hashlib
import itertools
from types import SimpleNamespace

import adaptive_mdp_decoder
import numpy as np
import plain_decoders

from trajcode.codecs.learned.sections import decode_columns
from trajcode.columns import ColumnSpec, expand
from trajcode.packing.compressors import unpack_array

ROLES = ("state", "action", "reward", "next_state", "terminated", "truncated")
CODERS = {
    2: plain_decoders.huffman,
    3: plain_decoders.arithmetic,
    4: plain_decoders.adaptive_policy,
}
LISTED = {
    10: adaptive_mdp_decoder.decode,
    11: lambda *arguments: adaptive_mdp_decoder.decode_fixed_width(*arguments[:-1]),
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

    def rest(self):
        return self.take(len(self.data) - self.at)

    def array(self, count, dtype="i8"):
        return unpack_array(self.sized(), np.dtype(dtype), (count,))

    def list(self, count):
        return self.varints(count) if count <= 16 else self.array(count, "u4").tolist()

    def places(self):
        return [
            total - 1 for total in itertools.accumulate(g + 1 for g in self.list(self.varint()))
        ]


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
    action = np.zeros(len(targets), int)
    action[degrees[0] :] = rows["action"].view("i8") if "action" in rows else 0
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


def learned(sections, specs, rows, given):
    columns = decode_columns(sections, specs, rows, given)
    return {name: expand(column) for name, column in columns.items()}


def is_text(spec):
    return spec.categorical or spec.dtype.kind in "UST"


def decode_walk(codec, bits, notes, sections, schema, rows, find_model):
    """The columns, and their numbers in the order of their roles. `schema` has (spec, role)."""
    specs = {role: spec for spec, role in schema}
    types = {
        role: np.dtype(
            "i4" if is_text(spec) else "?" if role == "truncated" else spec.dtype.str[1:]
        )
        for role, spec in specs.items()
    }
    types = {r: types.get(r, np.dtype("u1")) for r in ROLES if r in types or r == "state"}
    if codec in LISTED:
        numbers = listed_numbers(LISTED[codec], bits, Fields(notes), types, rows)
    else:
        graph = find_model([role for role in ROLES[:5] if role in types])
        numbers = walked_numbers(codec, graph, bits, Fields(notes), types, rows)
    columns = {}
    for (spec, role), section in zip(schema, sections, strict=True):
        column = numbers[role]
        if is_text(spec):
            fields = Fields(section)
            count = fields.varint()
            places = {number: k for k, number in enumerate(fields.array(count, "i4").tolist())}
            [values] = learned([fields.rest()], [ColumnSpec("", spec.dtype)], count, {}).values()
            column = values[[places[number] for number in column.tolist()]]
        columns[spec.name] = column.astype(spec.dtype).reshape(rows, *spec.shape)
    return columns, {specs[role].name: numbers[role] for role in types if role in specs}


def walked_numbers(codec, graph, bits, notes, types, count):
    limit, places = notes.varint(), notes.places()
    jumps = dict(zip(places, notes.list(len(places)), strict=True))
    wrong_flags, impossible = notes.places(), notes.places()
    steps = count - len(impossible)
    edges = ans_edges(graph, Fields(bits), steps, jumps, limit) if codec == 1 and steps else None
    read = (lambda _: next(edges)) if codec == 1 else CODERS[codec](graph, bits)
    breaks = SimpleNamespace(
        steps=np.array(places), nodes=np.array([*jumps.values()]), time_limit=limit
    )
    walk = np.array(plain_decoders.follow(graph, steps, breaks, read), np.int64)
    values = {role: rows[walk % 2**30 - graph.offsets[1]] for role, rows in graph.rows.items()}
    values["truncated"] = np.append(walk[1:] & 2**30 > 0, False)[:steps] ^ np.isin(
        np.arange(steps), wrong_flags
    )
    columns = {role: np.zeros(count, dtype) for role, dtype in types.items()}
    specs = [ColumnSpec(role, dtype) for role, dtype in types.items()]
    kept = impossible and learned([notes.sized() for _ in specs], specs, len(impossible), {})
    for role, column in columns.items():
        column[~np.isin(np.arange(count), impossible)] = values[role]
        column[impossible] = kept[role] if impossible else 0
    return columns


def listed_numbers(decode, bits, notes, types, count):
    """Of a walk with no model, whose notes list the values of each role."""
    by_next_state = notes.varint()
    lists = {
        role: notes.array(notes.varint(), types[role]) if role in types else np.zeros(1)
        for role in ("state", "action", "reward", "terminated")
    }
    sizes = len(lists["state"]), len(lists["action"]), 2 * len(lists["reward"])
    state, action, following, result, truncated = np.array(
        decode(bits, count, *sizes, by_next_state)
    ).T
    return {
        "state": lists["state"][state],
        "action": lists["action"][action],
        "reward": lists["reward"][result // 2],
        "next_state": lists["state"][following],
        "terminated": lists["terminated"].take(result % 2, mode="clip"),
        "truncated": truncated > 0,
    }
