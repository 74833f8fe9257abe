"""The walks that have no table, and which logs get them."""

import contextlib
import itertools
import random

import numpy as np
import pytest
from adaptive_mdp_decoder import decode as second_decode
from adaptive_mdp_decoder import decode_fixed_width
from archive.test_damage import forge, fuzz, mutate, records_of
from assertions import assert_same_steps

import trajcode as tc
from trajcode.codecs.walk import fixed_width, offers
from trajcode.coders import adaptive_mdp
from trajcode.coders.steps import Alphabets


@pytest.fixture(scope="module")
def thin():
    mdp = tc.random_mdp(400)
    return tc.Source(mdp, tc.epsilon_greedy(tc.optimal_q(mdp), 0.1))


@pytest.fixture
def soon(monkeypatch):
    """Logs count as long, and so may get the walk, after few steps."""
    monkeypatch.setattr(offers, "_LONG", 1 << 14)
    monkeypatch.setattr(offers, "_TRIAL_ROWS", 1 << 11)
    monkeypatch.setattr(offers, "_LEAST_FIXED_WIDTH_STEPS", 1 << 14)


def codec_of(steps, *model, **options):
    data = tc.encode(steps, *model, **options)
    assert_same_steps(tc.decode(data), steps)
    return tc.info(data).columns[0].codecs[0]


def test_a_thinly_sampled_model_is_learned_near_its_information(thin):
    steps = thin.sample(300_000, seed=0)
    assert codec_of(steps) == codec_of(steps, thin) == "adaptive-mdp"
    assert 8 * len(tc.encode(steps)) < 1.14 * tc.information(thin, steps)
    assert codec_of(steps, fast=True) == codec_of(steps, thin.mdp, fast=True) == "fixed-width"
    assert 8 * len(tc.encode(steps, fast=True)) < 15.1 * 300_000


@pytest.mark.parametrize(("fast", "codec"), [(False, "adaptive-mdp"), (True, "fixed-width")])
def test_any_roles_and_types_come_back(thin, soon, fast, codec):
    steps = thin.sample(20_000, seed=0)
    steps["terminated"] = steps["next_state"] % 40 == 0
    steps["truncated"][99::100] = True
    steps["state"][5::1000] = 3
    names = np.array([f"cell {number}" for number in range(400)])
    for dropped in ((), ("next_state",), ("reward", "truncated"), ("action", "terminated")):
        assert codec_of({r: c for r, c in steps.items() if r not in dropped}, fast=fast) == codec
    for change in (
        lambda state: (state - 200).astype(">i2"),
        lambda state: state.astype(np.uint64) * 10**16 + 2**63,
        lambda state: np.where(state == 7, np.nan, -state / 4).astype(np.float32),
        lambda state: names[state],
    ):
        changed = steps | {role: change(steps[role]) for role in ("state", "next_state")}
        changed |= {"action": changed["action"].astype(np.int8)[:, None] - 2}
        assert codec_of(changed, fast=fast) == codec


def test_a_fast_file_gets_a_table_only_if_it_is_small_and_has_states(lake):
    steps = lake.sample(100_000, seed=0)
    assert codec_of(steps, fast=True) == codec_of(steps, lake.mdp, fast=True) == "ans"
    assert codec_of(lake.sample(3000, seed=0), fast=True) == "packed"
    assert codec_of({role: steps[role] for role in ("action", "reward")}, fast=True) == "packed"


def test_other_structure_is_left_to_the_learned_codec(thin, soon):
    rng, steps = np.random.default_rng(0), thin.sample(20_000, seed=0)
    assert codec_of(steps | {"reward": rng.integers(9, size=20_000)}) == "learned"
    assert codec_of({"state": np.cumsum(rng.integers(-20, 21, size=20_000)) % 3000}) == "learned"
    assert codec_of({"state": rng.zipf(1.3, 20_000) % 3000}) == "learned"


def random_steps(count, alphabets, seed=0):
    rng = np.random.default_rng(seed)
    sizes = np.array([alphabets.states, alphabets.actions, alphabets.states, alphabets.results, 2])
    steps = (rng.random((5, count)) ** 4 * sizes[:, None]).astype(np.uint16)
    steps[0, 1:] = np.where(rng.random(count - 1) < 0.9, steps[2, :-1], steps[0, 1:])
    return steps


@pytest.mark.parametrize(
    ("count", "alphabets"),
    [
        (3000, Alphabets(9, 3, 6)),
        (3000, Alphabets(50, 1, 4, True)),
        (17_000, Alphabets(1, 1, 2)),  # Its counts are halved.
        (1500, Alphabets(4096, 256, 100)),  # Its lists are full at 16 symbols.
    ],
)
def test_a_decoder_written_from_the_docs_agrees(count, alphabets):
    steps = random_steps(count, alphabets)
    data = adaptive_mdp.encode(steps, alphabets)
    assert np.array_equal(adaptive_mdp.decode(data, count, alphabets), steps)
    assert second_decode(data, count, *alphabets) == steps.T.tolist()
    data = fixed_width.encode(steps, alphabets)
    assert decode_fixed_width(data, count, *alphabets[:3]) == steps.T.tolist()


def test_any_bytes_give_an_error_or_steps_within_the_alphabets():
    rng, alphabets = np.random.default_rng(0), Alphabets(9, 3, 6)
    data = adaptive_mdp.encode(random_steps(500, alphabets), alphabets)
    flipped = (data[:k] + bytes([data[k] ^ 16]) + data[k + 1 :] for k in range(len(data)))
    refused = 0
    for damaged in itertools.chain(flipped, [b"", b"\xff" * 400, rng.bytes(401), data[:-4]]):
        try:
            steps = adaptive_mdp.decode(damaged, 500, alphabets)
            assert (steps.max(axis=1) < [9, 3, 9, 6, 2]).all()
        except tc.CorruptError:
            refused += 1
    assert refused > len(data) // 2
    with pytest.raises(tc.CorruptError):
        adaptive_mdp.decode(data, 500, Alphabets(1 << 16, 256, 2))


def test_forged_files_do_no_harm(thin, soon):
    steps, chance = thin.sample(17_000, seed=0), random.Random(0)
    [(kind, payload)] = records_of(tc.encode(steps))
    for _ in range(200):
        # The notes are near the head.
        with contextlib.suppress(tc.TrajcodeError):
            back = tc.decode(forge([(kind, mutate(payload[:120], chance) + payload[120:])]))
            assert [c.tobytes() for c in back.values()] == [c.tobytes() for c in steps.values()]


def test_forged_bit_fields_do_no_harm(thin, soon):
    steps = thin.sample(40_000, seed=0)
    steps["state"][::50] = 3

    def use(data):
        assert all(len(column) == len(tc.Reader(data)) for column in tc.decode(data).values())

    fuzz(tc.encode(steps, fast=True), use, 200)
