import io
import json

import minari
import numpy as np
import pytest
from binary_files import assert_same, contents, restore_forged, round_trip, shrink_blocks
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from PIL import Image

import trajcode as tc
from trajcode.formats import minari as minari_format
from trajcode.roles import role_parts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NESTED = spaces.Dict(
    position=spaces.Box(0, 255, (3,), np.uint8),
    pair=spaces.Tuple([spaces.Discrete(5), spaces.Box(-1, 1, (2, 2))]),
    mission=spaces.Text(5),
    camera=spaces.Box(0, 255, (32, 32, 3), np.uint8),
)


def draw(space, count):
    if isinstance(space, spaces.Dict):
        return {name: draw(inner, count) for name, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(draw(inner, count) for inner in space)
    values = [space.sample() for _ in range(count)]
    return values if isinstance(space, spaces.Text) else np.array(values)


def usual_infos(number, rows):
    return {"prob": np.ones((rows, 2), "f4" if number % 3 else "i8")}


@pytest.fixture(params=["hdf5", "arrow", "parquet"])
def record(request, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def make(space, lengths, infos=usual_infos):
        space.seed(0)
        episodes = [
            EpisodeBuffer(
                id=number,
                seed=2**63 + number,
                options={"level": "hard"} if number == 1 else None,
                observations=draw(space, count + 1),
                actions=np.arange(count) % 3,
                rewards=[0.5 if number % 2 else 1] * count,
                terminations=[step == count - 1 and number % 2 == 0 for step in range(count)],
                truncations=[step == count - 1 and number % 4 < 2 for step in range(count)],
                infos=infos(number, count + 1),
            )
            for number, count in enumerate(lengths)
        ]
        minari.create_dataset_from_buffers(
            "log-v0",
            episodes,
            observation_space=space,
            action_space=spaces.Discrete(3),
            data_format=request.param,
        )
        return tmp_path / "log-v0", episodes

    return make


def assert_same_tree(new, old):
    assert type(new) is type(old)
    if isinstance(old, dict):
        assert list(new) == list(old)
        new, old = tuple(new.values()), tuple(old.values())
    if isinstance(old, tuple):
        for pair in zip(new, old, strict=True):
            assert_same_tree(*pair)
    else:
        assert_same(new, old)


def listing(folder):
    return {
        path.relative_to(folder): path.read_bytes() if path.suffix in (".json", ".md") else None
        for path in folder.rglob("*")
    }


def kept(path):
    back, reader = round_trip(path)
    assert listing(back) == listing(path)
    old, new = minari.load_dataset(path.name), minari.load_dataset(back.name)
    for these, those in zip(new, old, strict=True):
        assert_same_tree(vars(these), vars(those))
    numbers = range(len(old))
    for pair in zip(*(d.storage.get_episode_metadata(numbers) for d in (new, old)), strict=True):
        assert_same_tree(*pair)
    return reader


@pytest.mark.parametrize("small_blocks", [False, True])
def test_episodes_come_back_in_numeric_order(record, monkeypatch, small_blocks):
    if small_blocks:
        shrink_blocks(monkeypatch, 512)
    path, episodes = record(spaces.Discrete(16), [1, 30, *range(1, 11)])
    (path / "README.md").write_text("notes")
    (path / "plots").mkdir()
    reader = kept(path)
    assert reader.n_episodes == 12
    for number, episode in enumerate(episodes):
        steps = reader.episode(number)
        assert_same(steps["observations"], episode.observations[:-1])
        assert_same(steps["rewards"], np.array(episode.rewards, float))
        assert steps["terminations"].tolist() == episode.terminations
        assert steps["truncations"].tolist() == episode.truncations


def test_nested_spaces_text_and_images(record):
    path, episodes = record(NESTED, [3, 2])
    steps = kept(path).episode(1)
    assert_same(steps["observations/position"], episodes[1].observations["position"][:-1])
    assert steps["observations/mission"].tolist() == episodes[1].observations["mission"][:-1]


@pytest.mark.parametrize("shape", [(3,), (2, 64, 64)])
def test_bytes_that_are_no_pictures_come_back_as_they_were(record, shape):
    path, [episode] = record(spaces.Box(0, 255, shape, np.uint8), [10])
    steps = kept(path).read()["observations"]
    assert_same(steps.reshape(10, *shape), episode.observations[:-1])


def test_images_are_jpeg_files_whether_or_not_they_are_equally_long(record, monkeypatch):
    camera = spaces.Box(0, 255, (32, 32, 3), np.uint8)
    frames = [*[np.zeros(camera.shape, np.uint8)] * 3, *(camera.sample() for _ in range(9))]
    monkeypatch.setattr(spaces.Box, "sample", lambda _: frames.pop(0))
    reader = kept(record(camera, [2, 8])[0])
    images = [*reader.read()["observations"], *reader.members()["last/observations"]]
    assert [Image.open(io.BytesIO(image)).size for image in images] == [(32, 32)] * 12


def test_infos_take_no_role_and_do_not_set_the_steps(record):
    space = spaces.Dict(
        goal=spaces.Discrete(3), state=spaces.Tuple([spaces.Discrete(2), spaces.Discrete(4)])
    )
    names = ["state", "action", "reward", "done"]
    path, _ = record(space, [5] * 3, lambda _, rows: dict.fromkeys(names, [1.0] * rows))
    reader = kept(path)
    assert (len(reader), reader.n_episodes) == (15, 3)
    assert len(role_parts(reader.roles, "state")) == 3
    assert not any(name.startswith("infos") for name in reader.roles.values())
    assert tc.fit(reader.read()).mdp.state_labels[0].count(",") == 2


def test_infos_that_differ_between_episodes_leave_the_others_as_columns(record):
    def infos(number, rows):
        rare = {"rare": list(range(rows))} if number == 1 else {}
        return {
            "lives": [1.5 if number else 1] * rows,
            "more": {"t": list(range(rows)), **rare},
        }

    steps = kept(record(spaces.Discrete(2), [2, 1, 1], infos)[0]).read()
    assert steps["infos/lives"].tolist() == [1, 1, 1.5, 1.5]
    assert steps["infos/more/t"].tolist() == [0, 1, 0, 0]


def test_a_one_step_episode_gives_back_both_observations(record):
    path, [episode] = record(spaces.Box(-1, 1, (2,)), [1])
    reader = kept(path)
    both = [reader.read()["observations"], reader.members()["last/observations"]]
    assert_same(np.concatenate(both), episode.observations)


def test_a_dataset_without_episodes(record):
    assert kept(record(spaces.Discrete(2), [])[0]).n_steps == 0


def test_members_do_not_grow_with_the_episodes(record):
    assert len(contents(record(spaces.Discrete(2), [2] * 25)[0])[1]) < 20


def test_links_are_refused(record):
    path, _ = record(spaces.Discrete(2), [1])
    (path / "latest").symlink_to("data")
    with pytest.raises(tc.InputError, match="latest cannot be given back"):
        tc.encode_file(path)


@pytest.mark.parametrize("name", ["../escaped", "data/../../escaped", "{}/escaped", "data"])
def test_stored_names_stay_within_the_folder(record, tmp_path, name):
    pieces, members = contents(record(spaces.Discrete(2), [1])[0])
    layout = json.loads(members["\0folder"])
    layout[-1][-1][0] = name.format(tmp_path)
    with pytest.raises(tc.CorruptError, match="name within"):
        minari_format.restore(
            tmp_path / "new", pieces, {**members, "\0folder": json.dumps(layout).encode()}, 1
        )
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("record", ["parquet"], indirect=True)
def test_forged_layouts_are_refused(record, tmp_path):
    assert restore_forged(record(spaces.Discrete(2), [1, 2])[0], tmp_path) > 50
