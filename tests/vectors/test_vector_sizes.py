"""What the vectors codec takes, what it leaves, and what it makes of each kind of structure."""

import numpy as np
import pytest
from golden.vectors_inputs import oddities, robot, steered, swing, uniform, wander

import trajcode as tc
from trajcode.codecs import vectors
from trajcode.columns import same_steps, take_rows

ROWS = 5000


def size(steps, **options):
    data = tc.encode(steps, **options)
    assert same_steps(tc.decode(data), steps)
    return len(data)


def bits_a_value(steps):
    data = tc.encode(steps)
    assert same_steps(tc.decode(data), steps)
    return {column.name: column.bits_per_value for column in tc.info(data).columns}


@pytest.fixture(scope="module")
def log():
    return swing(ROWS)


@pytest.fixture
def unpredicted(monkeypatch):
    def size_without_vectors(steps):
        with monkeypatch.context() as patch:
            patch.setattr(vectors, "offer", lambda _: None)
            return size(steps)

    return size_without_vectors


def test_only_the_noise_of_the_policy_is_dear(log, unpredicted):
    bits = bits_a_value(log)
    assert bits["observations"] < 1 and bits["rewards"] < 4 and bits["next_observations"] < 6
    assert size(log) < unpredicted(log) / 2.5


def test_names_and_shapes_only_seed_the_search(log):
    scalars = {
        f"c{k}": column.copy()
        for k, column in enumerate(np.column_stack([log[name] for name in list(log)[:4]]).T)
    }
    assert size(scalars) < 1.25 * size(log)


def test_a_reward_is_predicted_from_the_next_row():
    bits = bits_a_value(steered(ROWS))
    # Unpredicted, each takes 26 bits. The fit differs by a few bytes between kinds of processor.
    assert bits["obs"] < 3 and bits["reward"] < 1.1


def test_a_copy_with_exceptions_is_nearly_free():
    state = np.stack([wander(ROWS, seed) for seed in range(4)], axis=1).astype("f4")
    position, velocity = state[:, :2].copy(), state[:, 2:].copy()
    position[::500] = 9
    copies = {"infos/qpos": position, "infos/qvel": velocity, "last": np.roll(state, 1, axis=0)}
    assert size({"observations": state, **copies}) < size({"observations": state}) + 700


@pytest.mark.parametrize(
    ("name", "most"), [("ticks", 5), ("places", 5), ("digits", 13), ("widened", 21)]
)
def test_values_cost_only_the_digits_that_they_have(name, most, unpredicted):
    steps = {name: robot(ROWS)[name]}
    assert size(steps) < min(most * ROWS / 8, 0.9 * unpredicted(steps))


def test_odd_bits_cost_only_themselves():
    bits = bits_a_value(oddities(ROWS))
    assert bits["doubles"] < 52 and bits["singles"] < 11


@pytest.mark.parametrize(
    "column",
    [
        np.array([0.1, -0.7, 2.5])[(uniform(ROWS, 1) * 1.5 + 1.5).astype(int)],
        np.floor(uniform(ROWS, 2) * 5000),
        uniform(300, 3)[(uniform(ROWS, 4) * 150 + 150).astype(int)],
        np.tile(wander(100, 5), ROWS // 100),
        np.eye(40, dtype="f4")[np.arange(ROWS) * 7 % 40],
        wander(150, 6),
    ],
    ids=["few", "whole", "tabled", "repeated", "one-hot", "short"],
)
def test_discrete_floats_are_left_to_other_codecs(column):
    assert "vectors" not in tc.info(tc.encode({"x": column})).codecs


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_noise_does_not_grow(dtype, unpredicted):
    noise = np.random.default_rng(0).uniform(-1, 1, (ROWS, 3)).astype(dtype)
    for steps in ({"obs": noise}, {"obs": noise[:-1], "next_obs": noise[1:]}):
        assert size(steps) < 1.01 * unpredicted(steps)


def test_wide_rows_find_their_partners():
    half = np.random.default_rng(0).normal(size=(600, 60)).cumsum(axis=0).astype("f4")
    assert size({"obs": np.hstack([half, half[:, ::-1] * 3])}) < 1.25 * size({"obs": half})


def test_vector_environments_are_followed_stream_by_stream(log):
    together = {name: c.reshape(4, -1, *c.shape[1:]).swapaxes(0, 1) for name, c in log.items()}
    assert size(together) < 1.05 * size(log)


@pytest.mark.parametrize("fast", [False, True])
def test_threads_and_ways_of_reading_change_nothing(log, fast):
    steps = {name: np.concatenate([column] * 14) for name, column in log.items()}
    steps["drift"] = np.random.default_rng(0).normal(size=14 * ROWS).cumsum()
    steps["rewards"] = steps["rewards"] * steps["drift"]
    data = tc.encode(steps, fast=fast, threads=1)
    assert "vectors" in tc.info(data).codecs and tc.encode(steps, fast=fast, threads=3) == data
    reader = tc.Reader(data)
    for start, stop in [(5, 9), (9, 3000), (2500, 69_000), (69_990, 70_000), (0, 70_000)]:
        assert same_steps(reader.read(start, stop), take_rows(steps, slice(start, stop)))
    rows = np.append(np.random.default_rng(1).integers(0, 70_000, 900), [69_999, 0, 0])
    assert same_steps(tc.Reader(data).take(rows), take_rows(steps, rows))


def test_info_shows_the_bits_of_a_value(log, run, tmp_path):
    (tmp_path / "a.trj").write_bytes(tc.encode(log))
    [column] = [c for c in tc.info(tmp_path / "a.trj").columns if c.name == "next_observations"]
    assert column.bits_per_value == 8 * column.bytes / (3 * ROWS) > 0
    [line] = [n for n in run("info", "a.trj").output.splitlines() if n.startswith(column.name)]
    assert line.split()[-1] == f"{column.bits_per_value:.4f}"
