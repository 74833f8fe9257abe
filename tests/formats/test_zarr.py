import json
import shutil
import zipfile

import numcodecs
import numpy as np
import pytest
import zarr
from assertions import assert_same_steps

import trajcode as tc
from trajcode.formats import zarr_store
from trajcode.formats.zarr_store import stores

RNG = np.random.default_rng(0)
pytestmark = pytest.mark.filterwarnings("ignore:.*(Zarr|zarr|Duplicate name)")


def replay_buffer(path, version):
    """Diffusion Policy's layout, with other things that a store may hold."""
    root = zarr.open_group(path, mode="w", zarr_format=version, attributes={"note": "é"})
    options = {"order": "F"} if version == 2 else {"shards": (14, 2)}
    root.create_array("data/state", data=RNG.random((30, 2)), chunks=(7, 2), **options)
    root.create_array("data/obs", data=RNG.random((33, 2)).astype(">f4"), chunks=(4, 1))
    root.create_array("data/action", data=np.arange(30) // 20, chunks=(10,), compressors=None)
    root.create_array("data/word", shape=(30,), dtype=str)[:] = ["a", "bé"] * 15
    root.create_array("meta/episode_ends", data=np.array([5, 20, 30]))
    root.create_array("meta/gamma", data=np.array(0.99)).attrs["unit"] = 1
    root.create_array("meta/none", shape=(0, 3), dtype="i1")
    root.create_group("empty")
    return path


def described(path):
    store = zarr.storage.ZipStore(path, mode="r") if path.is_file() else path
    root = zarr.open_group(store, mode="r")
    return root.attrs.asdict(), {
        name: (node.metadata.to_dict(), isinstance(node, zarr.Array) and node[...].tolist())
        for name, node in root.members(max_depth=None)
    }


@pytest.mark.parametrize(("version", "zipped"), [(2, False), (3, False), (2, True), (3, True)])
def test_a_store_comes_back(tmp_path, monkeypatch, version, zipped):
    monkeypatch.setattr(zarr_store, "rows_within_block", lambda _: 20 if zipped else 12)
    path = replay_buffer(tmp_path / "a.zarr", version)
    state, obs = (zarr.open_array(path / "data" / name)[:] for name in ("state", "obs"))
    if zipped:
        path = tmp_path / shutil.make_archive(path, "zip", path)
    archive = tc.encode_file(path)
    (tmp_path / "out").mkdir()
    again = tc.decode_file(archive, tmp_path / "out")
    assert again.name == path.name and again.is_file() == zipped
    assert described(again) == described(path)
    reader = tc.Reader(archive)
    assert (len(reader), reader.n_episodes, reader.roles["action"]) == (30, 3, "data/action")
    assert np.array_equal(reader.episode(1)["data/state"], state[5:20])
    assert np.array_equal(reader.episode(1)["data/obs"], obs[6:21])


def test_stores_in_a_folder_are_its_logs(tmp_path):
    for k in (1, 2):
        zarr.open_group(tmp_path / f"set/{k}.zarr").create_array("action", data=np.arange(k + 1))
    (tmp_path / "set/2.zarr/notes.md").write_text("kept")
    archive = tc.encode_file(tmp_path / "set")
    assert tc.decode(archive)["action"].tolist() == [0, 1, 0, 1, 2]
    again = tc.decode_file(archive, tmp_path / "again")
    assert described(again / "1.zarr") == described(tmp_path / "set/1.zarr")
    assert (again / "2.zarr/notes.md").read_text() == "kept"


@pytest.mark.parametrize(
    "codec", [{"id": "pickle"}, {"id": "bitround", "keepbits": 3}, {"id": "?"}]
)
def test_codecs_that_round_or_unpickle_are_never_run(tmp_path, monkeypatch, caplog, codec):
    root = zarr.open_group(path := tmp_path / "a.zarr", zarr_format=2)
    root.create_array("action", data=np.arange(3))
    root.create_array("infos", data=np.ones(3))
    metadata = json.loads((path / "infos/.zarray").read_text())
    (path / "infos/.zarray").write_text(json.dumps(metadata | {"filters": [codec]}))
    monkeypatch.setattr(numcodecs.Pickle, "decode", lambda *_: pytest.fail("unpickled"))
    archive = tc.encode_file(path)
    again = tc.decode_file(archive, tmp_path / "b.zarr")
    assert (again / "infos/0").read_bytes() == (path / "infos/0").read_bytes()
    assert list(tc.decode(archive)) == ["action"] and "'infos'" in caplog.text


def test_an_archive_cannot_ask_for_another_codec(tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "a.zarr", data=np.arange(3))
    archive = tc.encode_file(tmp_path / "a.zarr")
    assert tc.decode(archive)["values"].tolist() == [0, 1, 2]
    monkeypatch.setattr(stores, "_EXACT_CODECS", {"bytes"})
    with pytest.raises(tc.CorruptError, match="codec zstd"):
        tc.decode_file(archive, tmp_path / "b.zarr")


def test_names_that_lead_out_of_a_zip_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zarr.zip", "w") as archive:
        archive.writestr("../.zgroup", '{"zarr_format": 2}')
    with pytest.raises(tc.InputError, match="not a name within"):
        tc.encode_file(tmp_path / "a.zarr.zip")


@pytest.mark.parametrize("name", ["b.zarr", "b.zarr.zip"])
def test_converting(tmp_path, name):
    steps = {"action": np.array(["x", "yz"], "T"), "obs/x": RNG.random((2, 3))}
    (tmp_path / "a.trj").write_bytes(tc.encode(steps))
    assert_same_steps(tc.load_steps(tc.decode_file(tmp_path / "a.trj", tmp_path / name)), steps)
