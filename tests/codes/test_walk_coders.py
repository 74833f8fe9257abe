"""What every coder of archives promises, and the exact bytes of three of them."""

import contextlib
import hashlib
import sys
from importlib.util import find_spec

import numpy as np
import plain_decoders
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trajcode as tc
from trajcode.coders.arithmetic_walk import ArithmeticWalkCoder
from trajcode.coders.huffman_walk import HuffmanWalkCoder
from trajcode.coders.policy_walk import MAX_ACTIONS, AdaptivePolicyCoder
from trajcode.coders.rans import RansCoder
from trajcode.coders.symbols import walk_symbols
from trajcode.coders.walks import EDGE_MASK, TOTAL, Breaks, WalkGraph, frequencies

NONE = np.zeros(0, np.int64)
UNBROKEN = Breaks(NONE, NONE, 0)
PLAIN = {
    HuffmanWalkCoder: plain_decoders.huffman,
    ArithmeticWalkCoder: plain_decoders.arithmetic,
    AdaptivePolicyCoder: plain_decoders.adaptive_policy,
}
needs_constriction = pytest.mark.skipif(not find_spec("constriction"), reason="no constriction")
ARITHMETIC = pytest.param(ArithmeticWalkCoder, marks=needs_constriction)
specified = pytest.mark.parametrize("kind", [HuffmanWalkCoder, ARITHMETIC, AdaptivePolicyCoder])
every = pytest.mark.parametrize(
    "kind", [RansCoder, HuffmanWalkCoder, ARITHMETIC, AdaptivePolicyCoder]
)


def graph_of(*nodes):
    """Each node is a list of (weight, target, action)."""
    offsets = np.cumsum([0, *map(len, nodes)])
    weight, target, action = np.array([edge for node in nodes for edge in node]).T.copy()
    return WalkGraph(offsets, frequencies(offsets, weight), target, action)


def loop(weights, actions):
    return graph_of([(1, 1, 0)], [(w, 1, a) for w, a in zip(weights, actions, strict=True)])


@st.composite
def walks(draw):
    """A graph whose last node has no edges; a walk with breaks, which may take rare edges often."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    live, widest = draw(st.integers(1, 5)), draw(st.sampled_from([1, 3, 100]))
    skew, count = draw(st.sampled_from([1, 4, 30])), draw(st.sampled_from([0, 1, 2, 30, 400, 4000]))

    def edges(targets):
        actions = np.sort(random.integers(-1, 3, len(targets)))
        return list(zip(2 ** random.integers(0, skew, len(targets)), targets, actions, strict=True))

    starts = 1 + random.permutation(live + 1)[: draw(st.integers(2, live + 1))]
    starts = starts[starts <= live] if draw(st.booleans()) else starts
    nodes = [edges(random.integers(0, live + 1, random.integers(widest) + 1)) for _ in range(live)]
    nodes[0] += edges([live + 1] * draw(st.integers(0, 1)))
    graph = graph_of(edges(starts), *nodes, [])
    steps = np.flatnonzero(random.random(count) < draw(st.sampled_from([0, 0.02, 0.5])))
    breaks = Breaks(steps, random.integers(0, live + 1, len(steps)), draw(st.integers(0, 6)))
    power = draw(st.sampled_from([0, 1]))

    def choose(node):
        options = np.array(plain_decoders.edges_of(graph, node))
        options = options[graph.target[options] <= live]
        totals = np.cumsum(graph.frequency[options] ** power)
        return options[np.searchsorted(totals, random.integers(totals[-1]), "right")]

    return graph, np.array(plain_decoders.follow(graph, count, breaks, choose), np.uint32), breaks


def decode_plainly(kind, graph, data, count, breaks):
    return plain_decoders.follow(graph, count, breaks, PLAIN[kind](graph, data))


@every
@settings(max_examples=60)
@given(walks())
def test_a_walk_comes_back(kind, case):
    graph, walk, breaks = case
    data = kind(graph).encode(walk, breaks)
    decoded = kind(graph).decode(memoryview(b"?" + data)[1:], len(walk), breaks)
    np.testing.assert_array_equal(decoded, walk, strict=True)
    if kind in PLAIN:
        assert decode_plainly(kind, graph, data, len(walk), breaks) == walk.tolist()


@every
@given(walks(), st.binary(max_size=40))
def test_any_bytes_give_a_walk_or_an_error(kind, case, junk):
    graph, walk, breaks = case
    coder = kind(graph)
    data = coder.encode(walk, breaks)
    flipped = [data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :] for at in range(len(data))[:20]]
    for damaged in (junk, junk * 4, b"", b"\xff" * 8, data[:-1], data[:-4], data + junk, *flipped):
        with contextlib.suppress(tc.CorruptError):
            decoded = coder.decode(damaged, len(walk), breaks)
            assert decoded.shape == walk.shape
            assert (decoded & EDGE_MASK < len(graph.target)).all()


@every
def test_a_node_with_no_edges_and_bytes_left_over_are_damage(kind):
    coder = kind(graph_of([(1, 1, 0)], [(1, 1, 0), (1, 2, 1)], []))
    data = coder.encode(np.array([1 << 31 | 1, 2], np.uint32), UNBROKEN)
    with pytest.raises(tc.CorruptError):
        coder.decode(data, 3, UNBROKEN)
    with pytest.raises(tc.CorruptError):
        coder.decode(data + bytes(12), 2, UNBROKEN)


@pytest.mark.parametrize("kind", [RansCoder, ARITHMETIC])
@given(walks())
def test_the_size_is_the_information(kind, case):
    graph, walk, breaks = case
    bits = np.log2(TOTAL / graph.frequency[walk_symbols(graph, walk)]).sum()
    assert bits - 8 <= 8 * len(kind(graph).encode(walk, breaks)) <= 1.005 * bits + 100


def test_huffman_spends_nothing_on_certain_steps():
    walk = np.array([1 << 31 | 1] + [1] * 999, np.uint32)
    assert HuffmanWalkCoder(loop([1], [0])).encode(walk, UNBROKEN) == b""


def test_the_longest_huffman_codewords():
    weights = [1, 1, 1, 3]
    while sum(weights) + weights[-1] + weights[-2] < TOTAL:
        weights.append(weights[-1] + weights[-2])
    weights[-1] += TOTAL - sum(weights)
    edges = len(weights) + 1
    ones = np.ones(edges, np.int64)
    graph = WalkGraph(np.array([0, 1, edges]), np.array([TOTAL, *weights]), ones, ones)
    assert max(plain_decoders.huffman_codewords(graph, 1))[0] > 32
    walk = np.array([1 << 31 | 1, *range(1, edges), *[1] * 70], np.uint32)
    coder = HuffmanWalkCoder(graph)
    np.testing.assert_array_equal(
        coder.decode(coder.encode(walk, UNBROKEN), len(walk), UNBROKEN), walk
    )


def fixed_walk(count):
    graph = graph_of(
        [(3, 1, 0), (1, 2, 0)],
        [(5, 1, 0), (2, 2, 0), (2, 0, 1), (1, 1, 2)],
        [(1, 1, 0), (10**8, 2, 1), (10**7, 0, 1)],
    )
    breaks = Breaks(np.array([7, 11]), np.array([2, 0]), 5)
    picks = iter(hashlib.shake_128(b"walk").digest(2 * count))

    def choose(node):
        options = plain_decoders.edges_of(graph, node)
        return options[next(picks) ** 2 * len(options) >> 16]

    return graph, np.array(plain_decoders.follow(graph, count, breaks, choose), np.uint32), breaks


#: The bytes of 16 steps, and the start of the SHA-256 of those of 20,000. They may never change.
GOLDEN = {
    HuffmanWalkCoder: ("c6a799fe60", "4d2b924170121e00"),
    ArithmeticWalkCoder: ("070000c00a03c0fed59f92a921248a39", "ad6837952e23bc2e"),
    AdaptivePolicyCoder: ("409b87c2b9a92e82", "5aa01af5ae42a541"),
}


@specified
def test_the_bytes_never_change(kind):
    graph, walk, breaks = fixed_walk(20_000)
    short, long = (kind(graph).encode(steps, breaks) for steps in (walk[:16], walk))
    assert decode_plainly(kind, graph, long, len(walk), breaks) == walk.tolist()
    assert (short.hex(), hashlib.sha256(long).hexdigest()[:16]) == GOLDEN[kind]


def test_without_constriction_the_error_says_why(monkeypatch):
    monkeypatch.setitem(sys.modules, "constriction", None)
    with pytest.raises(tc.MissingExtraError, match="Linux on ARM"):
        ArithmeticWalkCoder(loop([1], [0]))


def policy_bits(actions, size):
    """The bits a step that the adaptive coder spends on one node's actions."""
    coder, walk = AdaptivePolicyCoder(loop([1] * size, range(size))), actions.astype(np.uint32) + 1
    walk[0] |= 1 << 31
    data = coder.encode(walk, UNBROKEN)
    np.testing.assert_array_equal(coder.decode(data, len(walk), UNBROKEN), walk)
    return 8 * len(data) / len(walk)


@pytest.mark.parametrize(("turns", "excess"), [(1, 0.003), (200, 0.15)])
def test_a_policy_is_learned_and_followed(turns, excess):
    """Counts that never forgot would spend 2 bits a step on the turning policy: 0.84 too many."""
    law = np.array([0.7, 0.2, 0.1, 0])
    ranks = np.random.default_rng(0).choice(4, 100_000, p=law)
    actions = (ranks + np.arange(len(ranks)) * turns // len(ranks)) % 4
    assert policy_bits(actions, 4) < -np.log2(law[ranks]).mean() + excess


def test_only_a_node_with_too_many_actions_is_not_learned():
    same = np.full(2000, 7)
    assert policy_bits(same, MAX_ACTIONS) < 0.1
    assert policy_bits(same, MAX_ACTIONS + 1) == pytest.approx(10, abs=0.05)
