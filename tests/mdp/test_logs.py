"""A log as its distinct steps and their order."""

import numpy as np
import pytest
from assertions import assert_same_steps
from hypothesis import given
from hypothesis import strategies as st

from trajcode.columns import concatenate, take_rows
from trajcode.mdp.labels import role_columns
from trajcode.mdp.logs import Log
from trajcode.mdp.pair_numbers import number_pairs


@given(st.lists(st.integers(0, 60), max_size=4))
def test_where_the_pieces_are_cut_makes_no_difference(cuts):
    random = np.random.default_rng(0)
    steps = {
        "obs": random.integers(-2, 2, size=(60, 2)),
        "act": random.choice(["up", "down"], 60),
        "r": random.choice([0.5, np.nan], 60),
        "episode": np.arange(60) // 7,
    }
    ends = [0, *sorted(cuts), 60]
    pieces = [take_rows(steps, slice(*ends[k : k + 2])) for k in range(len(ends) - 1)]
    assert_same_steps(concatenate(list(Log.of(pieces).pieces())), role_columns(steps))


def test_streams_are_followed_from_piece_to_piece():
    state = np.repeat(np.arange(40), 2) + np.tile([0, 300], 40)
    steps = {"env": np.arange(80) % 2, "state": state, "next_state": state + 1}
    log = Log.of(take_rows(steps, slice(start, start + 20)) for start in range(0, 80, 20))
    assert next(log.pieces())["state"].tolist() == sorted(state)


@pytest.mark.parametrize("span", [3, 2**31])
def test_pairs_are_numbered_as_a_dictionary_would(span):
    left, right = np.random.default_rng(0).integers(span, size=(2, 9000))
    known, pairs = {}, number_pairs(left, right)
    numbers = [known.setdefault(pair, len(known)) for pair in zip(left, right, strict=True)]
    assert pairs.number.tolist() == numbers
    assert list(zip(pairs.left, pairs.right, strict=True)) == list(known)
    assert pairs.times.tolist() == np.bincount(numbers).tolist()
