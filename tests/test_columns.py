import numpy as np
import pytest

from trajcode.columns import concatenate
from trajcode.roles import find_roles


@pytest.mark.parametrize(
    ("parts", "joined"),
    [
        ([[1, 2], [0.5]], [1, 2, 0.5]),
        ([[2**60 + 1], [0.5]], [2**60 + 1, 0.5]),
        ([[1.5], ["late"]], [1.5, "late"]),
        ([[3], np.array(["a"], "T"), ["b"]], [3, "a", "b"]),
        ([np.array([None, b"\xff"]), ["a"]], [None, b"\xff", "a"]),
    ],
)
def test_runs_of_different_types_keep_their_values(parts, joined):
    assert concatenate([{"x": np.asarray(part)} for part in parts])["x"].tolist() == joined


@pytest.mark.parametrize(
    "names",
    [
        ["s", "a", "r", "s'", "d"],
        ["Obs", "ACTION", " Reward ", "Next Obs", "Done"],
        ["obs", "actions", "rewards", "new_obs", "dones"],
        ["observation.state", "action", "next.reward", "NextState", "next.done"],
    ],
)
def test_roles_are_found_from_their_usual_names(names):
    roles = ("state", "action", "reward", "next_state", "terminated")
    assert find_roles(["prev_actions", *reversed(names)]) == dict(zip(roles, names, strict=True))
