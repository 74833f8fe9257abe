"""What all the codes promise."""

from fractions import Fraction
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest
from bitarray import bitarray
from brute_force import all_logs, as_columns, small_sources
from hypothesis import given, settings
from hypothesis import strategies as st

import trajcode as tc

CODES = {
    "huffman": lambda source, n: tc.HuffmanCode(source, n),
    "huffman-2": lambda source, n: tc.HuffmanCode(source, n, block=2),
    "arithmetic": lambda source, n: tc.ArithmeticCode(source, n),
    "ans": lambda source, n: tc.ANSCode(source, n),
    "typical": lambda source, n: tc.TypicalSetCode(source, n, 0.3),
    "one-to-one": lambda source, n: tc.OneToOneCode(source, n),
    "mixture": lambda source, n: tc.MixtureCode([source, source], [3, 1], n),
}
assert_same = partial(np.testing.assert_equal, strict=False)


@pytest.fixture(params=CODES, scope="module")
def build(request):
    if request.param in ("arithmetic", "mixture") and not find_spec("constriction"):
        pytest.skip("constriction is not installed")
    return CODES[request.param]


@pytest.fixture(scope="module")
def labelled():
    mdp = tc.MDP.from_arrays(
        initial=[1, 0],
        transitions=[[[0.5, 0.5], [0, 1]], [[1, 0], [0.2, 0.8]]],
        rewards=[[0, 0.1], [0, 2]],
        state_labels=["dry", "wet"],
        action_labels=[10, 20],
    )
    return tc.Source(mdp, [[0.3, 0.7], [0.5, 0.5]])


@settings(max_examples=20)
@given(source=small_sources(), n=st.integers(1, 3))
def test_every_codeword_against_brute_force(build, source, n):
    if len(law := all_logs(source, n)) > 200:
        law = all_logs(source, n := n - 1)
    code, words = build(source, n), []
    for rows in law:
        words.append(code.encode(as_columns(rows)))
        assert_same(code.decode(words[-1]), as_columns(rows))
    mean = sum(p * len(word) for p, word in zip(law.values(), words, strict=True))
    assert code.expected_length() == pytest.approx(mean)
    assert mean <= code.length_bound().bits + 1e-9
    assert code.kraft_sum() == sum(Fraction(1, 2 ** len(word)) for word in words)
    if code.prefix_free:
        assert tc.is_prefix_free(words)
        assert code.kraft_check()[:2] == (code.kraft_sum(), True)
        assert mean >= tc.entropy(source, n) - 1e-9


def test_prefix_codes_ignore_what_follows_and_notice_a_cut(build, case):
    n = 40
    code = build(case["source"], n if build is not CODES["one-to-one"] else 3)
    for seed in range(3):
        trajectory = case["source"].trajectory(code.n, seed)
        word = code.encode(trajectory)
        assert_same(code.decode(bitarray(word, endian="little")), trajectory)
        if code.prefix_free:
            for junk in ("0" * 99, "1" * 99, "101"):
                assert_same(code.decode(word + bitarray(junk)), trajectory)
            for size in range(0, len(word), 7):
                with pytest.raises(tc.CorruptError):
                    code.decode(word[: len(word) - size - 1])


@given(junk=st.lists(st.booleans(), max_size=100))
def test_any_bits_give_a_possible_trajectory_or_an_error(build, labelled, junk):
    try:
        trajectory = build(labelled, 4).decode(bitarray(junk))
    except tc.CorruptError:
        return
    assert len(trajectory["state"]) == 4
    assert tc.information(labelled, trajectory) < np.inf


def test_labels_and_usual_column_names(build, labelled):
    code = build(labelled, 2)
    word = code.encode({"Obs": ["dry", "wet"], "act": [20, 10], "r": np.float32([0.1, 0])})
    assert_same(
        code.decode(word), {"state": ["dry", "wet"], "action": [20, 10], "reward": [0.1, 0]}
    )


@pytest.mark.parametrize(
    ("state", "action", "reward", "step"),
    [
        (["wet", "dry"], [10, 10], [0, 0], 0),
        (["dry", "dry"], [20, 10], [0.1, 0], 1),
        (["dry", "damp"], [10, 10], [0, 0], 1),
        (["dry", "dry"], [10, 30], [0, 0], 1),
        (["dry", "dry"], [10, 10], [2, 0], 0),
    ],
)
def test_an_impossible_step_is_named(build, labelled, state, action, reward, step):
    with pytest.raises(tc.ImpossibleStepError, match=f"step {step}"):
        build(labelled, 2).encode({"state": state, "action": action, "reward": reward})


def test_bad_arguments_are_refused(build, labelled):
    code = build(labelled, 2)
    for mistake in (
        lambda: build(labelled.mdp, 2),
        lambda: build(labelled, 0),
        lambda: build(labelled, 2.5),
        lambda: build(labelled, 10**12),
        lambda: code.encode(labelled.trajectory(3, 0)),
        lambda: code.encode(labelled.trajectory(0, 0)),
        lambda: code.encode({"state": ["dry", "dry"], "action": [10, 10]}),
        lambda: code.decode("0101"),
    ):
        with pytest.raises(tc.InputError):
            mistake()


def test_steps_far_rarer_than_any_table_can_say(build):
    mdp = tc.MDP.from_arrays(initial=[1], transitions=[[[1], [1], [1]]], rewards=[[0, 1, 2]])
    code = build(tc.Source(mdp, [[1, 1e-12, 1e-200]]), 4)
    for action in ([2, 2, 2, 2], [0, 1, 2, 0], [0, 0, 0, 0]):
        trajectory = {"state": [0] * 4, "action": action, "reward": action}
        assert_same(code.decode(code.encode(trajectory)), trajectory)
