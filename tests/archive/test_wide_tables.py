"""Work grows in step with the number of columns. It is counted in calls, which no clock sways."""

import cProfile
import pstats

import numpy as np
import pytest

import trajcode as tc
from trajcode.codecs.learned import size_estimate
from trajcode.codecs.vectors import trial
from trajcode.columns import same_steps


def wide_log(width, rows=24):
    """Every column but two is a part of the state or of the next state."""
    walks = np.random.default_rng(0).integers(-1, 2, (width, rows + 1)).cumsum(axis=1)
    return {
        **{f"obs_{k}": walk[:-1] for k, walk in enumerate(walks)},
        **{f"next_obs_{k}": walk[1:] for k, walk in enumerate(walks)},
        "action": np.arange(rows) % 3,
        "reward": np.ones(rows),
    }


@pytest.mark.parametrize("job", ["encode", "select", "export"])
def test_four_times_the_columns_take_four_times_the_calls(job, run, tmp_path):
    def calls(width):
        steps = wide_log(width)
        (path := tmp_path / "a.trj").write_bytes(tc.encode(steps))
        work = {
            "encode": lambda: tc.encode(steps, threads=1),
            "select": lambda: tc.Reader(path, threads=1).read(columns=list(steps)[::2]),
            "export": lambda: run("decode", path, "--as", "d4rl", "-f", "-o", "a.npz"),
        }[job]
        work()  # Imports and compiling are not counted.
        with cProfile.Profile() as profile:
            work()
        return pstats.Stats(profile).total_calls

    assert calls(160) < 4.5 * calls(40)


def test_sampling_the_columns_of_a_wide_table_costs_no_bytes(monkeypatch):
    walks = np.random.default_rng(0).normal(size=(24, 400)).cumsum(axis=1)
    steps = {f"x{k}": (walks[k // 2] * (1.7 if k % 2 else 1)).round(3) for k in range(48)}
    whole = tc.encode(steps)
    assert "vectors" in tc.info(whole).codecs
    monkeypatch.setattr(size_estimate, "_MOST_COLUMNS", 16)
    monkeypatch.setattr(size_estimate, "_COLUMN_RUNS", 2)
    monkeypatch.setattr(trial, "_SAMPLED_ITEMS", 8)
    sampled = tc.encode(steps)
    assert same_steps(tc.decode(sampled), steps) and len(sampled) < 1.01 * len(whole)


def test_a_message_does_not_list_every_column():
    steps = wide_log(500)
    with pytest.raises(tc.InputError, match=r"there are 'obs_0', .*'obs_29' and 972 more$"):
        tc.encode(steps, roles={"state": "cell"})
    with pytest.raises(tc.InputError, match=r"length: 'reward' has 24, 'late' has 3$"):
        tc.encode(steps | {"late": np.zeros(3)})
