"""Logs of vector environments and of several agents: their coding, episodes and models."""

import contextlib

import numpy as np
import pytest
from assertions import assert_same_steps
from golden.layouts_inputs import in_memory
from second_streams import decode_streams

import trajcode as tc
from trajcode.codecs.opened import OpenColumns
from trajcode.codecs.seam import ModelAccess, Stored
from trajcode.codecs.streams import open_group
from trajcode.codecs.streams.payload import StreamsPayload, Turns
from trajcode.columns import ColumnSpec, expand, take_rows
from trajcode.container.catalog import Catalog
from trajcode.container.groups import Group, unpack_groups
from trajcode.container.schema import SchemaColumn
from trajcode.mdp.labels import role_columns
from trajcode.wire import Cursor

SOURCE = tc.Source(MDP := tc.gridworld(4), tc.epsilon_greedy(tc.optimal_q(MDP), 0.3))
LAYOUTS = ["time by env", "env by time", "in turn", "at random", "by episode ids"]


def arranged(logs, layout):
    by_env = {name: np.stack([log[name] for log in logs]) for name in logs[0]}
    envs, steps = by_env["action"].shape[:2]
    if layout == "env by time":
        return by_env
    if layout == "time by env":
        return {name: column.swapaxes(0, 1) for name, column in by_env.items()}
    flat = joined(logs)
    if layout == "by episode ids":
        starts = np.c_[np.ones(envs, bool), by_env["terminated"][:, :-1]]
        flat["episode"] = np.cumsum(starts)
    else:
        flat["agent"] = np.repeat([f"player {k}" for k in range(envs)], steps)
    gaps = np.random.default_rng(0).random((envs, steps)) if layout == "at random" else 1
    return take_rows(
        flat, np.argsort(np.cumsum(np.ones((envs, steps)) * gaps, 1).ravel(), stable=True)
    )


def joined(logs):
    return {name: np.concatenate([log[name] for log in logs]) for name in logs[0]}


def sampled(envs=3, steps=400, without=()):
    logs = [SOURCE.sample(steps, seed=k) for k in range(envs)]
    return [{n: c for n, c in log.items() if n not in (*without, "truncated")} for log in logs]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("trajcode.columns.MAX_BLOCK_STEPS", 170)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("source", [None, SOURCE])
def test_any_rows_come_back(layout, source, small_blocks):
    steps = arranged(sampled(), layout)
    data = tc.encode(steps, source, embed=source is None)
    assert "streams" in tc.info(data).codecs
    assert_same_steps(tc.decode(data, source), steps)
    for rows in np.array([2, 0, -1]), np.zeros(0, int), np.array([1]):
        assert_same_steps(tc.Reader(data, source).take(rows), take_rows(steps, rows))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_episode_is_of_one_stream(layout, small_blocks):
    logs = [log | {"serial": 400 * k + np.arange(400)} for k, log in enumerate(sampled())]
    cuts = [np.flatnonzero(log["terminated"][:-1]) + 1 for log in logs]
    true = [
        e.tolist() for log, c in zip(logs, cuts, strict=True) for e in np.split(log["serial"], c)
    ]
    reader = tc.Reader(tc.encode(arranged(logs, layout)))
    assert sorted(reader.episode(k)["serial"].tolist() for k in range(reader.n_episodes)) == true
    if reader.read(0, 1)["serial"].ndim == 1:
        both = joined([reader.episode(0), reader.episode(1)])
        assert_same_steps(reader.episodes(0, 2), both)
    with pytest.raises(tc.InputError, match="several environments or agents"):
        reader.episode_steps(0, 2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fit_and_information_follow_each_stream(layout):
    logs = sampled(without=["next_state"])
    steps, apart = arranged(logs, layout), joined(logs) | {"episode": np.arange(1200) // 400}
    assert tc.information(SOURCE, steps) == pytest.approx(tc.information(SOURCE, apart))
    assert tc.information(tc.fit(steps), apart) == pytest.approx(
        tc.information(tc.fit(apart), apart)
    )


def test_a_model_counts_what_it_did_not_expect():
    steps = arranged(sampled(), "time by env")
    steps["reward"][7, 1] = 0.125
    assert tc.info(tc.encode(steps, SOURCE, embed=False)).impossible_steps == 1


@pytest.mark.parametrize("layout", ["time by env", "in turn"])
@pytest.mark.parametrize("kind", ["floats", "images"])
def test_floats_and_images_cost_what_they_do_in_order(layout, kind):
    rng = np.random.default_rng(0)
    time = np.arange(500 if kind == "floats" else 40)

    def state():
        if kind == "floats":
            return np.sin(time[:, None] * rng.random(3) / 50 + 9 * rng.random(3)).astype("f4")
        frames = np.repeat(rng.integers(0, 256, (1, 32, 32), np.uint8), len(time), axis=0)
        frames[time, 5, time % 32] = 0
        return frames

    logs = [{"obs": state(), "action": time % 2, "done": time == 20} for _ in range(4)]
    data = tc.encode(steps := arranged(logs, layout))
    assert_same_steps(tc.decode(data), steps)
    assert len(data) < 1.05 * len(tc.encode(joined(logs))) + 100


@pytest.mark.parametrize("without", [(), ["next_state"]])
@pytest.mark.parametrize(("layout", "role"), [(LAYOUTS[0], "stream"), (LAYOUTS[1], "stream_row")])
def test_time_may_be_the_shorter_axis(layout, role, without, caplog):
    rng = np.random.default_rng(0)
    walks = np.cumsum(rng.normal(size=(60, 13)), axis=1) + 20 * rng.normal(size=(60, 1))
    logs = [
        {"state": w[:-1], "next_state": w[1:], "action": w[1:] > 0, "reward": w[1:]} for w in walks
    ]
    steps = {name: c for name, c in arranged(logs, layout).items() if name not in without}
    reader = tc.Reader(tc.encode(steps))
    assert (reader.roles[role], reader.n_episodes) == ("reward", 60)
    assert ("the other way round" in caplog.text) == bool(without)


def test_logs_with_one_step_after_another_have_no_streams():
    log = SOURCE.sample(300, seed=0)
    episode = np.cumsum(log["terminated"]) - log["terminated"]
    padded = np.arange(10) * (np.arange(10) < np.arange(3, 7)[:, None])
    for steps in [
        log | {"env": episode % 3, "episode": episode},  # Whole episodes, as a recording has them.
        log | {"agent": np.arange(300) % 2},  # Players who take turns.
        log | {"env": np.zeros(300, int)},
        log | {"reward": np.ones((300, 2))},  # Several objectives.
        {"state": padded.repeat(20, 0), "done": np.diff(padded, append=0).repeat(20, 0) < 0},
    ]:
        assert not {"stream", "stream_row"} & set(tc.Reader(tc.encode(steps)).roles)
    mixed = arranged(sampled(), "in turn")
    assert "stream" not in tc.Reader(tc.encode(mixed, roles={"stream": ""})).roles


def test_an_agents_position_is_no_id(caplog):
    log = sampled(1, without=["next_state"])[0]
    for agent in (log["state"], np.random.default_rng(0).integers(0, 4, 400)):
        assert (
            tc.Reader(tc.encode(log | {"agent": agent})).n_episodes
            == log["terminated"][:-1].sum() + 1
        )
    assert caplog.text.count("taken for one stream") == 2


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [*((d, ()) for d in ("i2,f4", "T", "O", "c8", "M8[s]")), (">i4", (0,)), ("U1", (20,))],
)
def test_states_of_any_type_come_back(dtype, shape):
    by_time = {"obs": np.zeros((9, 4, *shape), dtype), "done": np.eye(9, 4, dtype=bool)}
    if dtype == "O":
        by_time["obs"][:] = "text"
    rows = {name: c.reshape(36, *c.shape[2:]) for name, c in by_time.items()}
    for steps in (by_time, rows | {"agent": np.arange(36) % 4}):
        assert_same_steps(tc.decode(data := tc.encode(steps)), steps)
        assert tc.Reader(data).n_episodes == 8


@pytest.mark.parametrize(
    "roles",
    [
        {"stream": "none"},
        {"stream": ["id", "wide"]},
        {"stream_row": "id"},
        {"stream": "id", "stream_row": "wide"},
    ],
)
def test_stream_roles_that_make_no_sense_are_refused(roles):
    with pytest.raises(tc.InputError, match="stream"):
        tc.encode({"id": [0, 1], "wide": np.eye(2), "none": np.ones((2, 0))}, roles=roles)


def test_streams_may_keep_their_last_observations():
    done = np.arange(8).reshape(2, 4) == 1
    steps = {"obs": np.arange(10).reshape(2, 5), "action": np.ones((2, 4), int), "done": done}
    reader = tc.Reader(tc.encode(steps))
    assert [reader.episode(k)["obs"].tolist() for k in range(3)] == [[0, 1], [2, 3], [5, 6, 7, 8]]
    assert role_columns(steps)["state"].tolist() == [0, 1, 2, 3, 5, 6, 7, 8]
    assert_same_steps(reader.read(), steps)


def test_agents_may_share_a_state():
    done = np.array([[0, 0], [1, 0], [0, 0]], bool)
    steps = {"state": np.arange(3), "action": np.arange(6).reshape(3, 2), "done": done}
    episode = tc.Reader(tc.encode(steps)).episode(1)
    assert (episode["state"].tolist(), episode["action"].tolist()) == ([0, 1, 2], [1, 3, 5])


def test_an_episode_ends_where_the_next_environment_begins():
    steps = {"env": [0, 0, 0, 1, 1], "obs": [5, 6, 7, 8, 9], "done": [1, 0, 0, 0, 0]}
    assert tc.Reader(tc.encode(steps)).episodes(1, 2)["obs"].tolist() == [6, 7]


def test_a_writer_that_is_flushed_at_every_step_and_opened_again(tmp_path):
    for times in range(3), range(3, 5):
        with tc.Writer(tmp_path / "a.trj") as writer:
            for time in times:
                writer.append({"env": [0, 1], "obs": [time, 10 + time], "done": [time == 1, False]})
                writer.flush()
    reader = tc.Reader(tmp_path / "a.trj")
    episodes = [reader.episode(k)["obs"].tolist() for k in range(reader.n_episodes)]
    assert episodes == [[0, 1], [10, 11, 12, 13, 14], [2, 3, 4]]


def test_a_csv_file_with_agents_comes_back(tmp_path):
    steps = arranged(sampled(), "at random")
    lines = [list(steps), *zip(*(column.tolist() for column in steps.values()), strict=True)]
    (path := tmp_path / "a.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
    assert "streams" in tc.info(archive := tc.encode_file(path)).codecs
    assert tc.decode_file(archive, tmp_path / "b.csv").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("layout", LAYOUTS[:3])
def test_each_file_of_a_folder_begins_its_streams_anew(tmp_path, layout):
    steps = arranged(logs := sampled(steps=50), layout)
    (folder := tmp_path / "runs").mkdir()
    for k in range(3):
        np.savez(folder / f"{k}.npz", **steps)
    episodes = sum(1 + log["terminated"][:-1].sum() for log in logs)
    assert tc.Reader(tc.encode_file(folder)).n_episodes == 3 * episodes


def stored_streams(name):
    steps, options = in_memory()[name]
    catalog = Catalog(tc.encode(steps, **options))
    block = catalog.block(0)
    body, [group] = block.body, block.body.groups
    model = body.model and ModelAccess(
        body.model, None, lambda: catalog.model_record(body.model.fingerprint)
    )
    assert group.codec == 8
    return steps, Stored(
        "streams", group.payload, body.schema, block.extent.steps, (), None, model, 1
    )


GOLDEN = [name for name in in_memory() if name.startswith("streams")]


@pytest.mark.parametrize("name", GOLDEN)
def test_the_specification_is_enough_to_decode(name):
    steps, stored = stored_streams(name)

    def inner(fields, data, rows):
        schema = tuple(SchemaColumn(ColumnSpec(*spec), role) for *spec, role in fields)
        groups = unpack_groups(Cursor(data), len(schema))
        columns = OpenColumns(schema, groups, rows, stored.model, 1).read()
        return {name: expand(column) for name, column in columns.items()}

    fields = [(*column.spec, column.role) for column in stored.schema]
    assert_same_steps(decode_streams(stored.payload, fields, stored.rows, inner), steps)


def read_forged(stored, payload):
    names = [column.spec.name for column in stored.schema]
    return open_group(stored._replace(payload=payload)).read(slice(0, stored.rows), names, {})


@pytest.mark.parametrize("name", GOLDEN)
def test_a_forged_head_gives_an_error_or_the_same_shapes(name):
    steps, stored = stored_streams(name)
    data = bytes(stored.payload)
    for place in range(12):
        for byte in (0, 1, 2, 3, 127, 255):
            with contextlib.suppress(tc.TrajcodeError):
                columns = read_forged(stored, data[:place] + bytes([byte]) + data[place + 1 :])
                assert all(columns[name].shape == steps[name].shape for name in steps)
        with pytest.raises(tc.CorruptError):
            read_forged(stored, data[:place])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"axes": (1 << 26, 1 << 26)}, "too many"),
        ({"turns": Turns(1 << 40, 120)}, "number of streams"),
        ({"turns": Turns(3, 0)}, "out of order"),
        ({"runs": []}, "do not have the steps"),
        ({"staying": [Group(8, (0, 1), (), b"")]}, "streams within streams"),
    ],
)
def test_forged_fields_are_refused(change, message):
    _, stored = stored_streams("streams-by-time")
    payload = StreamsPayload.unpack(stored.payload, stored.schema, stored.rows)
    with pytest.raises(tc.CorruptError, match=message):
        read_forged(stored, payload._replace(**change).pack())
