"""Roles from names, roles of several parts, and the episodes that follow from them."""

import numpy as np
import pytest

import trajcode as tc
from trajcode.roles import find_roles, role_parts


@pytest.mark.parametrize(
    ("names", "state", "next_state"),
    [
        (
            "state/a state/b/c next_state/a next_state/b/c",
            "state/a state/b/c",
            "next_state/a next_state/b/c",
        ),
        ("data/obs/x data/obs/y data/actions meta/state", "data/obs/x data/obs/y", ""),
        ("obs_0 obs_1 obs_2 next_obs_0 next_obs_1", "obs_0 obs_1 obs_2", "next_obs_0 next_obs_1"),
        ("observation/x next/observation/x next/reward", "observation/x", "next/observation/x"),
        ("observation.images.top observation.state", "observation.state", ""),
        ("observation/image observation/state", "observation/image observation/state", ""),
        (
            "state/observation state/action state/reward",
            "state/observation state/action state/reward",
            "",
        ),
        ("obs/x obs infos/next_obs", "obs", ""),
        ("info/state infos/obs info.s data/info/state action", "", ""),
        ("expert_obs expert_next_obs hidden_state", "expert_obs", "expert_next_obs"),
        ("state state_2", "state", "state_2"),
    ],
)
def test_states_are_found_with_all_their_parts(names, state, next_state):
    roles = find_roles(names.split())
    assert role_parts(roles, "state") == state.split()
    assert role_parts(roles, "next_state") == next_state.split()


@pytest.mark.parametrize("named", [["p/y", "p/x"], "p/x,p/y", "p"])
def test_a_user_names_several_parts(named):
    roles = find_roles(["p/x", "obs", "p/y"], {"state": named})
    assert roles == {"state": "p/x", "state#2": "p/y"} == find_roles(["p/x", "p/y"], roles)


def test_a_flag_has_no_parts():
    with pytest.raises(tc.InputError, match="terminated takes one column"):
        find_roles(["x", "y"], {"terminated": ["x", "y"]})


def test_the_chain_breaks_in_any_part_of_a_state():
    steps = {
        "state/x": [0, 1, 2, 3, 9, 5],
        "state/y": [0, 0, 7, 7, 7, 7],
        "next_state/y": [0, 0, 7, 7, 7, 7],
        "next_state/x": [1, 2, 3, 4, 5, 6],
    }
    reader = tc.Reader(tc.encode(steps))
    assert [reader.episode(k)["state/x"].tolist() for k in range(3)] == [[0, 1], [2, 3], [9, 5]]
    assert role_parts(reader.roles, "next_state") == ["next_state/y", "next_state/x"]


@pytest.mark.parametrize(
    "marks",
    [
        {"step_type": ["FIRST", "MID", "LAST", "StepType.FIRST", "LAST"]},
        {"step_type": np.array([0, 1, 2, 0, 2.0])},
        {"episode_terminals": [0, 0, 1, 0, 0], "terminals": [1, 0, 1, 0, 0]},
        {"is_last": [0, 0, 0, 0, 1], "episode": [4, 4, 4, 5, 5]},
    ],
)
def test_marks_of_episodes(marks):
    reader = tc.Reader(tc.encode(marks))
    assert (reader.n_episodes, reader.episode_steps(1)) == (2, (3, 5))


def test_a_state_of_several_discrete_parts_is_fitted_as_one():
    source = tc.Source(mdp := tc.gridworld(4), tc.epsilon_greedy(tc.optimal_q(mdp), 0.5))
    log = source.sample(3000, seed=0)
    parts = {name: log[name] for name in ("action", "reward", "terminated")}
    for role, order in (("state", 1), ("next_state", -1)):
        grid = np.repeat(log[role] // 8, 147).reshape(-1, 7, 7, 3).astype(np.uint8)
        split = {
            "grid": grid,
            "x": log[role] % 4 * 1.0,
            "y": np.array(["a", "b"])[log[role] // 4 % 2],
        }
        parts |= {f"{role}/{name}": split[name] for name in list(split)[::order]}
    whole, parted = tc.fit(log), tc.fit(parts)
    assert parted.mdp.n_states == len(np.union1d(log["state"], log["next_state"]))
    assert tc.information(parted, parts) == pytest.approx(tc.information(whole, log))
    with pytest.raises(tc.InputError, match="'state/x' holds values that are not discrete"):
        tc.fit(parts | {"state/x": parts["state/x"] + 0.5})
