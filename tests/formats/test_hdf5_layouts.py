"""The steps, episodes and members of HDF5 files as other tools and people lay them out."""

import h5py
import numpy as np
import pytest
from binary_files import assert_same, restore_forged, shrink_blocks
from hdf5_files import kept

import trajcode as tc
from trajcode.formats.pools import whole_pool
from trajcode.roles import role_parts


@pytest.fixture
def saved(tmp_path):
    """Saves datasets by path, and attributes as `path@name`. Gives a reader once they come back."""

    def save(contents, **options):
        with h5py.File(path := tmp_path / "log.h5", "w", **options) as file:
            for name, value in contents.items():
                owner, is_attribute, attribute = name.partition("@")
                if is_attribute:
                    file[owner or "/"].attrs[attribute] = value
                else:
                    file[name] = value
        return kept(path)

    return save


def lengths(reader):
    return [len(reader.episode(k)["actions"]) for k in range(reader.n_episodes)]


@pytest.mark.parametrize("steps", [[4] * 12, [4], [2, 9, 3]])
def test_d3rlpy_2(saved, steps):
    contents = {"columns": ["observations", "actions"], "num_episodes": len(steps)}
    for k, n in enumerate(steps):
        contents |= {f"observations_{k}_{part}": np.full((n, 2 + part), k) for part in (0, 1)}
        contents |= {f"actions_{k}": np.full((n, 1), k), f"rewards_{k}": np.ones((n, 1))}
        contents[f"terminated_{k}"] = k % 2 == 0
    reader = saved(contents)
    assert lengths(reader) == steps
    assert role_parts(reader.roles, "state") == ["observations/0", "observations/1"]
    ends = np.cumsum(steps) - 1
    assert reader.read()["actions"][ends, 0].tolist() == list(range(len(steps)))
    assert np.flatnonzero(reader.read()["terminated"]).tolist() == ends[::2].tolist()


@pytest.mark.parametrize("mark", "_/")
def test_numbered_arrays_are_episodes_only_if_their_lengths_differ(saved, tmp_path, mark):
    def numbered(steps):
        return {
            f"{n}{mark}{k}": np.ones(c) for k, c in enumerate(steps) for n in ("obs", "actions")
        }

    assert lengths(saved(numbered([3, 5]))) == [3, 5]
    for path in tmp_path.iterdir():
        path.unlink()
    assert len(saved(numbered([5, 5]))) == 5


def test_groups_that_hold_the_parts_of_roles_are_no_episodes(saved):
    reader = saved({f"{role}/{part}": [1, 2, 3] for role in ("obs", "next_obs") for part in "xy"})
    assert list(reader.read()) == ["next_obs/x", "next_obs/y", "obs/x", "obs/y"]


def test_robomimic(saved):
    contents = {"mask/train": [b"demo_0"]}
    for k, n in enumerate([3, 5]):
        for name in ("states", "obs/eef", "obs/object", "next_obs/eef", "next_obs/object"):
            contents[f"data/demo_{k}/{name}"] = np.ones((n, 2))
        contents |= {f"data/demo_{k}/{name}": np.ones(n) for name in ("actions", "dones")}
    reader = saved(contents)
    assert lengths(reader) == [3, 5]
    assert role_parts(reader.roles, "state") == ["obs/eef", "obs/object"]


def test_a_flat_file_that_lists_its_episodes(saved, monkeypatch):
    shrink_blocks(monkeypatch, 32)
    contents = {"obs": np.arange(9), "actions": np.arange(9), "meta/episode_ends": [2, 7, 9]}
    assert lengths(saved(contents)) == [2, 5, 2]


@pytest.mark.parametrize("odd_one", [0, 2])
@pytest.mark.parametrize("name", ["actions", "rewards", "obs"])
@pytest.mark.parametrize("odd", [None, np.ones((5, 3)), np.ones(9), np.array([b"x"] * 5)])
def test_one_odd_group_changes_no_other(saved, caplog, odd_one, name, odd):
    usual = {"obs": np.arange(6), "actions": np.arange(5) % 2, "rewards": np.ones(5, "f4")}
    contents = {f"ep{k}/{n}": column for k in range(4) for n, column in usual.items()}
    contents[f"ep{odd_one}/{name}"] = odd
    reader = saved({path: value for path, value in contents.items() if value is not None})
    if name != "obs" and odd is not None and len(odd) == 9:
        assert reader.n_episodes == 4
    else:
        assert lengths(reader) == [5] * 4
        assert reader.episode(odd_one)[f"missing/{name}"].all()
        assert f"1 of 4 episodes, first in '/ep{odd_one}'" in caplog.text
    for column, values in usual.items():
        assert_same(reader.episode(3)[column], values[:5])


def test_filled_in_steps_are_not_fitted(saved):
    contents = {f"ep{k}/{n}": np.ones(4, int) for k in range(3) for n in ("obs", "actions", "r")}
    del contents["ep1/actions"]
    assert tc.fit(saved(contents).read()).mdp.action_labels.tolist() == [1]


@pytest.mark.parametrize("pattern", ["ep_{:03}", "{}", "traj{}_ok", "runs/{:02}"])
def test_episodes_and_their_members_are_in_the_order_of_their_numbers(saved, pattern):
    numbers, contents = [100, 9, 10, 1], {}
    for k in numbers:
        path = pattern.format(k)
        contents |= {f"{path}/actions": [k, k], f"{path}/goal": k, f"{path}@seed": k}
        contents[f"{path}/obs"] = np.full(3, k, "f4" if k % 2 else "i2")
    reader = saved(contents | {"@seed": -1, "goal": -1}, track_order=True)
    members = reader.members()
    assert reader.read()["actions"][::2].tolist() == sorted(numbers)
    for name in ("@seed", "goal", "last/obs"):
        assert members[name].tolist() == sorted(numbers)
    assert members["/@seed"] == members["/goal"] == -1


@pytest.mark.parametrize(
    ("seeds", "stored"),
    [
        ([np.int8(1), np.float32(0.5), True], [1, 0.5, 1]),
        ([np.int64(-1), np.uint64(2**63), 4], ["-1", str(2**63), "4"]),
        ([3, "None", 0.1], ["3", "None", "0.1"]),
    ],
)
def test_attributes_of_several_types_stay_in_order(saved, seeds, stored):
    contents = {f"ep{k}/actions": [1, 2] for k in range(4)}
    members = saved(contents | {f"ep{k + 1}@seed": s for k, s in enumerate(seeds)}).members()
    assert members["@seed"].tolist() == stored
    assert members["@seed (episodes)"].tolist() == [1, 2, 3]


def test_large_members_come_in_parts_with_printable_names(saved, monkeypatch):
    shrink_blocks(monkeypatch, 8192)
    contents = {"last/obs (part 2)": [1, 2]}
    for k in range(8):
        contents |= {f"ep{k}/actions": [1], f"ep{k}/obs": np.full((2, 200), k), f"ep{k}@seed": k}
    members = saved(contents).members()
    assert "last/obs (part 2)" in members
    assert all(name.isprintable() for name in members)
    assert whole_pool(members, "last/obs")[:, 0].tolist() == list(range(8))
    assert members["@seed"].tolist() == list(range(8))


@pytest.mark.parametrize(("stem", "episodes"), [("seed_", 4), ("group_", 2)])
def test_end_flags_within_numbered_groups(saved, caplog, stem, episodes):
    contents = {f"{stem}{k}/{n}": [0, 1, 0] for k in range(2) for n in ("actions", "terminals")}
    assert saved(contents).n_episodes == episodes
    assert ("each group is taken for one episode" in caplog.text) == (episodes == 2)


def test_forged_gaps_and_pool_types_are_refused(saved, tmp_path):
    contents = {"e0/actions": [1], "e0/obs": [1, 2], "e1/obs": [0.5, 1], "e1/actions": [2]}
    saved(contents | {"e2/actions": [3], "e0@seed": 1, "e1@seed": "x"})
    assert restore_forged(tmp_path / "log.h5", tmp_path) > 60
