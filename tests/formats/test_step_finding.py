"""Finding the steps and episodes among named arrays, and saying what was assumed."""

import numpy as np
import pytest
from binary_files import round_trip
from golden import layouts_inputs

from trajcode.formats.step_finding import find_steps


def found(**arrays):
    arrays = {"data/obs": np.ones((10, 2)), "data/action": np.ones(10)} | arrays
    return find_steps({n: np.shape(a) for n, a in arrays.items()}, lambda n: np.array(arrays[n]))


@pytest.mark.parametrize(
    "table",
    [
        {"meta/episode_ends": [3, 7, 10]},
        {"episode_ends": [[3.0], [3.0], [7.0], [10.0]]},
        {"split_points": [0, 3, 7, 10]},
        {"episode_starts": [0, 3, 7]},
        {"episode_lengths": [3, 4, 3]},
    ],
)
def test_arrays_that_list_the_episodes(table):
    steps, starts, doubts = found(**table)
    assert (steps, starts.tolist(), doubts) == (10, [0, 3, 7], {})


@pytest.mark.parametrize(
    ("arrays", "starts", "assumed"),
    [
        ({"episode_ends": [2, 6, 9]}, [0, 3, 7], "list their last steps"),
        ({"episode_ends": [3, 7]}, [0, 3, 7], "one more episode"),
        ({"episode_ends": [7, 3, 10]}, None, "marks no episodes"),
        ({"episode_ends": [3, 11]}, None, "marks no episodes"),
        ({"episode_ends": ["a"]}, None, "marks no episodes"),
        ({"episode_lengths": [3, 4]}, None, "marks no episodes"),
        ({"rewards": np.ones(4)}, None, "has 4 rows, but there are taken to be 10 steps"),
    ],
)
def test_what_is_in_doubt_is_told(arrays, starts, assumed):
    steps = found(**arrays)
    assert (steps.starts if starts is None else steps.starts.tolist()) == starts
    assert assumed in steps.doubts[next(iter(arrays))]


@pytest.mark.parametrize(
    "arrays",
    [{"episode_ends": np.arange(10) == 9}, {"episode_starts": [0] * 10}, {"indices": [2, 5]}],
)
def test_flags_and_other_indices_list_no_episodes(arrays):
    assert found(**arrays) == (10, None, {})


def test_encoding_a_file_tells_what_it_assumed(tmp_path, caplog):
    np.savez(path := tmp_path / "a.npz", x=np.ones(20), y=np.ones(20), z=np.ones(30))
    assert len(round_trip(path)[1]) == 20
    assert "'z' has 30 rows, but there are taken to be 20 steps" in caplog.text


def test_the_golden_files_have_their_episodes(tmp_path):
    readers = [round_trip(path)[1] for path in layouts_inputs.write_files(tmp_path)]
    assert [(len(r), r.n_episodes) for r in readers] == [
        (38, 11),
        (20, 4),
        (12, 2),
        (12, 3),
        (9, 3),
    ]
