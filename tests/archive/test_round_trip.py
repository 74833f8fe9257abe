import itertools

import gymnasium
import numpy as np
import pytest
from assertions import assert_same_steps
from brute_force import small_sources
from conftest import CODERS, exploring
from hypothesis import given, settings
from hypothesis import strategies as st

import trajcode as tc
from trajcode.roles import STEP_ROLES


def round_trip(steps, source=None, **options):
    data = tc.encode(steps, source, **options)
    assert_same_steps(tc.decode(data, source), steps)
    return data


@pytest.mark.parametrize("coder", CODERS)
@pytest.mark.parametrize("length", [0, 1, 2, 3, 4, 5000])
def test_every_coder_and_length(taxi, coder, length):
    steps = taxi.sample(length, seed=length)
    round_trip(steps, taxi, coder=coder, embed=False)
    round_trip(steps, coder=coder)
    assert_same_steps(tc.decode(tc.encode(steps, taxi, coder=coder)), steps)


def test_every_subset_of_the_roles(lake):
    steps = lake.sample(600, seed=0)
    for kept in itertools.product([False, True], repeat=6):
        round_trip(dict(itertools.compress(steps.items(), kept)), lake, embed=False)


@settings(max_examples=150)
@given(small_sources(), st.data())
def test_any_log_whatever_the_model_says(source, data):
    limit = data.draw(st.sampled_from([None, 1, 2, 5]))
    mdp = tc.MDP(
        **{**{f: getattr(source.mdp, f) for f in tc.MDP.__dataclass_fields__}, "time_limit": limit}
    )
    source = tc.Source(mdp, source.policy)
    steps = source.sample(data.draw(st.integers(1, 60)), seed=data.draw(st.integers(0, 9)))
    for _ in range(data.draw(st.integers(0, 12))):
        column = steps[data.draw(st.sampled_from(STEP_ROLES))]
        column[data.draw(st.integers(0, len(column) - 1))] = data.draw(st.integers(-1, 3))
    for role in data.draw(st.sets(st.sampled_from(STEP_ROLES[2:]))):
        del steps[role]
    model = data.draw(st.sampled_from([source, mdp, None]))
    round_trip(
        steps, model, coder=data.draw(st.sampled_from(CODERS)), embed=data.draw(st.booleans())
    )


@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "<u2", ">i2", "i4", "u8", ">i8", "f2", "f4", ">f8", "?"]
)
def test_role_columns_of_any_type(taxi, dtype):
    steps = {role: column.astype(dtype) for role, column in taxi.sample(500, seed=0).items()}
    round_trip(steps, taxi, embed=False)
    round_trip(steps, coder="ans")


def test_narrow_strided_and_shaped_columns_cost_the_same(taxi):
    steps = taxi.sample(20_000, seed=0)
    other = {
        "obs": steps["state"].astype(np.uint16),
        "Actions": steps["action"].astype(np.int8)[:, None],
        "r": np.repeat(steps["reward"].astype(np.float32), 2)[::2],
        "next_obs": np.frombuffer(b"x" + steps["next_state"].tobytes(), np.int64, offset=1),
        "done": steps["terminated"].astype(np.float32),
        "timeouts": steps["truncated"].astype(np.uint8),
    }
    assert len(round_trip(other, taxi, embed=False)) < len(tc.encode(steps, taxi, embed=False)) + 50


def test_other_columns_ride_along(taxi):
    random = np.random.default_rng(0)
    steps = {
        "picture": random.integers(256, size=(300, 2, 4, 4), dtype=np.uint8),
        **taxi.sample(300, seed=0),
        "odd": random.choice(np.uint64([1 << 63, 0x7FF8000000000123, 5]), 300).view(np.float64),
        "when": np.arange(300).astype("M8[s]"),
        "note": np.array(["é", "a,b"] * 150),
        "record": np.zeros(300, [("x", "<f4"), ("y", ">i2", (2,))]),
        "nothing": np.zeros((300, 0)),
    }
    for model in (taxi, taxi.mdp, None):
        round_trip(steps, model, embed=False)


@pytest.mark.parametrize("embed", [True, False])
def test_impossible_steps_are_kept_and_counted(taxi, embed):
    steps = taxi.sample(3000, seed=0)
    steps["state"][10], steps["reward"][500], steps["action"][900] = -7, np.nan, 2**40
    assert tc.info(round_trip(steps, taxi, embed=embed)).impossible_steps == 3


def test_shuffled_rows_are_kept_and_counted(taxi):
    order = np.random.default_rng(0).permutation(3000)
    steps = {role: column[order] for role, column in taxi.sample(3000, seed=0).items()}
    summary = tc.info(round_trip(steps, taxi, embed=False))
    assert summary.impossible_steps == 0
    assert summary.chain_breaks > 2500


def excess(steps, source):
    return 8 * len(round_trip(steps, source, embed=False)) / tc.information(source, steps) - 1


def test_a_million_steps_come_within_half_a_per_cent(taxi, lake):
    for source in (taxi, lake, exploring(tc.random_mdp(1000))):
        assert 0 < excess(source.sample(1_000_000, seed=1), source) < 0.005


def test_so_do_trajectories_and_frequent_time_limits(taxi, lake):
    hurried = exploring(tc.MDP.from_gymnasium("Taxi-v4", max_episode_steps=14))
    log = hurried.sample(400_000, seed=0)
    assert excess(log, hurried) < 0.005
    assert excess(log, taxi) < 0.005
    assert excess(lake.trajectory(400_000, seed=0), lake) < 0.005


def test_so_does_a_log_from_gymnasium_itself(lake):
    env, random, rows = (
        gymnasium.make("FrozenLake8x8-v1", max_episode_steps=200),
        np.random.default_rng(0),
        [],
    )
    state, _ = env.reset(seed=0)
    totals = lake.policy.cumsum(axis=1)
    for draw in random.random(150_000):
        action = int(totals[state].searchsorted(draw))
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((state, action, reward, following, terminated, truncated))
        state = env.reset()[0] if terminated or truncated else following
    steps = dict(zip(STEP_ROLES, map(np.array, zip(*rows, strict=True)), strict=True))
    assert steps["truncated"].any()
    assert excess(steps, lake) < 0.005


@pytest.mark.parametrize("length", [100, 30_000, 600_000])
def test_the_true_model_never_makes_the_default_file_larger(taxi, length):
    for source in (taxi, exploring(tc.random_mdp(300))):
        steps = source.sample(length, seed=0)
        unaided = len(round_trip(steps))
        assert len(round_trip(steps, source)) <= 1.01 * unaided
        assert len(round_trip(steps, source.mdp)) <= 1.01 * unaided


def test_a_wrong_policy_does_not_either(taxi):
    steps = taxi.sample(600_000, seed=0)
    assert len(tc.encode(steps, tc.Source(taxi.mdp, tc.uniform(taxi.mdp)))) <= 1.01 * len(
        tc.encode(steps)
    )


def test_only_a_steady_log_gets_a_fitted_table(lake):
    steady = lake.sample(1_000_000, seed=0)
    wander = tc.Source(lake.mdp, tc.uniform(lake.mdp)).sample(500_000, seed=0)
    drifting = {role: np.append(wander[role], column[:500_000]) for role, column in steady.items()}
    repeating = {role: np.tile(column[:100_000], 10) for role, column in steady.items()}
    assert set(tc.info(round_trip(steady)).codecs) == {"ans"}
    assert set(tc.info(round_trip(drifting)).codecs) == {"learned"}
    assert set(tc.info(round_trip(repeating)).codecs) == {"learned"}


@pytest.mark.parametrize("known", [True, False])
def test_the_bytes_do_not_depend_on_the_threads(taxi, known):
    steps = {**taxi.sample(1_200_000, seed=0), "t": np.arange(1_200_000)}
    assert len({tc.encode(steps, taxi if known else None, threads=n) for n in (1, 2, 5)}) == 1


def test_a_wrong_or_missing_model_is_refused(taxi, lake):
    data = tc.encode(taxi.sample(100, seed=0), taxi, embed=False)
    near = tc.Source(taxi.mdp, tc.epsilon_greedy(tc.optimal_q(taxi.mdp), 0.1001))
    for model, message in (
        (None, "detached"),
        (lake, "wrong"),
        (near, "wrong"),
        (taxi.mdp, "policy"),
    ):
        with pytest.raises(tc.ModelError, match=message):
            tc.decode(data, model)


def test_a_model_that_differs_in_its_last_digits_decodes(taxi):
    steps = taxi.sample(100, seed=0)
    rebuilt = tc.Source(taxi.mdp, np.nextafter(taxi.policy, 1))
    assert_same_steps(tc.decode(tc.encode(steps, taxi, embed=False), rebuilt), steps)


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ({"a": [1, 2], "b": [1]}, {}, "differ in length"),
        ({"a": 3}, {}, "single value"),
        ({"a": [[1], [1, 2]]}, {}, "different shapes"),
        ({"a": np.array([{}, {}])}, {}, "'a'"),
        ({1: [1]}, {}, "cannot name a column"),
        ([1, 2], {}, "list"),
        ({"a": [1]}, {"coder": "lzw"}, "not a coder"),
        ({"a": [2**63 + 1, -1]}, {}, "holds exactly"),
        ({"a": [1]}, {"roles": ["state"]}, "mapping"),
        ({"a": [1]}, {"threads": 0}, "threads"),
        ({"a": [1]}, {"source": "Taxi-v4"}, "Source or an MDP"),
        ({"a": [1]}, {"roles": {"state": "b"}}, "no column 'b'"),
    ],
)
def test_bad_input_is_named(steps, options, message):
    with pytest.raises(tc.InputError, match=message):
        tc.encode(steps, **options)


def test_states_that_a_narrow_float_confuses():
    source = exploring(tc.random_mdp(5000, 1, 2))
    steps = {role: column.astype(np.float16) for role, column in source.sample(3000, 0).items()}
    round_trip(steps, source, embed=False)
    round_trip({"state": np.array([0.0, -0.0, np.nan, 1, -0.0, 0.0] * 9)}, coder="ans")


@pytest.mark.parametrize("dropped", [(), ("truncated",), ("next_state", "terminated")])
@pytest.mark.parametrize("limit", [3, 11, 200])
def test_phrases_stop_at_every_kind_of_break(dropped, limit):
    source = exploring(tc.MDP.from_gymnasium("Taxi-v4", max_episode_steps=limit))
    steps, random = source.sample(150_000, seed=0), np.random.default_rng(0)
    for column in steps.values():
        column[random.integers(150_000, size=200)] = random.integers(2, size=200)
    round_trip({r: c for r, c in steps.items() if r not in dropped}, source, embed=False)


@pytest.mark.parametrize("coder", CODERS)
def test_a_named_coder_takes_any_columns(coder, caplog):
    assert set(tc.info(round_trip({"choice": np.arange(50) % 3}, coder=coder)).codecs) == {coder}
    assert not caplog.text
    round_trip({"obs": np.ones((5, 2)), "done": np.array([b"\xff", b"1"] * 3)[:5]}, coder=coder)
    assert "coder is not used" in caplog.text


def test_a_bandit_needs_no_state_column():
    source = tc.Source(tc.bandit(), [[0.1, 0.2, 0.7]])
    steps = source.sample(200_000, seed=0)
    assert excess({"choice": steps["action"], "reward": steps["reward"]}, source) < 0.005


def test_each_block_has_only_its_own_words():
    words = np.arange(2**20 + 10).astype("U7")
    round_trip({"state": words, "action": np.zeros(len(words), int)}, coder="ans")


def test_a_model_too_large_to_code_with_does_no_harm(taxi, monkeypatch):
    monkeypatch.setattr("trajcode.coders.walks.MAX_EDGES", 100)
    source = tc.Source(taxi.mdp, taxi.policy)
    round_trip(source.sample(100, seed=0), source)
    with pytest.raises(tc.LimitError, match="too large"):
        tc.encode(source.sample(100, seed=0), source, embed=False)
