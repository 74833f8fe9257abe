"""The default route on logs whose past matters, and on Markov logs whose past must not seem to."""

import functools
import lzma
import random

import agents
import numpy as np
import pytest
from archive.test_damage import mutate
from assertions import assert_same_steps

import trajcode as tc
from trajcode.codecs.learned.sections import decode_columns, encode_columns
from trajcode.columns import ColumnSpec, row_count
from trajcode.studies.arrangements import packed_rows

pyppmd = pytest.importorskip("pyppmd")
# Past the length at which a log with no memory gets a table.
SHORT, LONG = 6_000, 270_000
LONG_KINDS = (
    *(agents.win_stay_lose_shift, agents.sticky_actions, agents.replayed_episodes),
    *(agents.long_delayed_rewards, agents.memory_from_halfway, agents.a_script_at_the_end),
    *(agents.a_replay_buffer, agents.a_reward_on_a_schedule, agents.faint_memory_of_order_six),
)


def best_peer(steps):
    arrays = [array.tobytes() for array in packed_rows(steps)]
    peers = [functools.partial(pyppmd.compress, max_order=order) for order in (4, 6, 12)]
    return min(sum(len(peer(array)) for array in arrays) for peer in [*peers, lzma.compress])


def codec_of(data):
    return tc.info(data).columns[0].codecs


@pytest.mark.parametrize(
    ("kind", "count"),
    [*((kind, SHORT) for kind in agents.WITH_MEMORY), *((kind, LONG) for kind in LONG_KINDS)],
)
def test_the_default_is_as_small_as_ppmd_and_xz(kind, count):
    steps = kind(count, np.random.default_rng(1))
    data = tc.encode(steps)
    assert_same_steps(tc.decode(data), steps)
    assert len(data) <= best_peer(steps) + 200
    if "action" in steps:
        source = agents.memoryless_model(steps)
        for model in (source, source.mdp) if count == SHORT else (source,):
            assert len(tc.encode(steps, model)) <= len(data) + 10


def test_win_stay_lose_shift_costs_only_its_rewards():
    steps = agents.win_stay_lose_shift(100_000, np.random.default_rng(0))
    assert 8 * len(tc.encode(steps)) < 1.02 * 100_000


def test_replayed_episodes_cost_little_more_than_their_choice():
    assert len(tc.encode(agents.replayed_episodes(200_000, np.random.default_rng(0)))) < 3000


def test_a_delayed_reward_is_free():
    steps = agents.long_delayed_rewards(20_000, np.random.default_rng(0))
    assert 8 * len(tc.encode(steps)) < 2.06 * 20_000


@pytest.mark.parametrize("limit", [5, 20, None])
def test_a_time_limit_is_not_taken_for_memory(limit):
    moves = np.random.default_rng(0).dirichlet(np.ones(8), (8, 2))
    mdp = tc.MDP.from_arrays(
        initial=np.full(8, 1 / 8), transitions=moves, rewards=np.zeros((8, 2)), time_limit=limit
    )
    source = tc.Source(mdp, tc.uniform(mdp))
    steps = source.sample(LONG, seed=0)
    assert codec_of(tc.encode(steps)) == codec_of(tc.encode(steps, source)) == ["ans"]


def test_forged_histories_do_no_harm():
    columns = agents.a_replay_buffer(1200, np.random.default_rng(0))
    columns["reward"] = np.roll(columns["action"], 20) % 2
    specs = [ColumnSpec.of(name, column) for name, column in columns.items()]
    sections, chance, refused = encode_columns(columns, {}, {}), random.Random(0), 0
    for _ in range(300):
        # A section's plan is at its head.
        forged = [mutate(s[:30], chance) + s[30:] if chance.random() < 0.5 else s for s in sections]
        try:
            assert row_count(decode_columns(forged, specs, 1200, {})) == 1200
        except tc.CorruptError:
            refused += 1
    assert 0 < refused < 300
