import json

import h5py
import numpy as np
import pytest
from binary_files import assert_same, contents, restore_forged, shrink_blocks
from hdf5_files import kept

import trajcode as tc
from trajcode.formats import hdf5


def episodes_file(path, rewards):
    with h5py.File(path, "w") as file:
        for number, reward in enumerate(rewards):
            group, count = file.create_group(f"data/demo_{number}"), len(reward)
            group.attrs["num_samples"] = count
            group["obs/position"] = 10 * number + np.arange(count + 1)
            group["actions"], group["rewards"] = np.full(count, number), reward
            group["dones"] = np.arange(count) >= count - 2
        file["mask/train"] = [b"demo_0"]
    return path


@pytest.fixture(params=[False, True], ids=["one piece", "many pieces"])
def blocks(request, monkeypatch):
    if request.param:
        shrink_blocks(monkeypatch)


def test_d4rl_episodes_end_at_either_flag(tmp_path):
    terminals, timeouts = np.array([[0, 1, 0, 0, 1, 0], [0, 0, 0, 1, 1, 0]], bool)
    with h5py.File(path := tmp_path / "flat.hdf5", "w") as file:
        file.create_dataset("observations", data=np.arange(12.0).reshape(6, 2), compression="gzip")
        file["actions"], file["terminals"], file["timeouts"] = (
            np.arange(6),
            terminals[:, None],
            timeouts,
        )
        file["infos/qpos"], file["metadata/algorithm"] = np.ones((6, 3), "f4"), "SAC"
        for layer in range(2):
            file[f"metadata/policy/fc{layer}/weight"] = np.ones((16, 16))
    reader = kept(path)
    assert [reader.episode(k)["actions"].tolist() for k in range(4)] == [[0, 1], [2, 3], [4], [5]]
    assert_same(reader.read()["timeouts"], timeouts)
    assert reader.read()["infos/qpos"].shape == (6, 3)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("track_order", [False, True])
def test_every_kind_of_object_comes_back(tmp_path, track_order):
    path = tmp_path / "all.h5"
    with h5py.File(path, "w", track_order=track_order, userblock_size=512, libver="v108") as file:
        file.create_dataset(
            "reward", data=np.arange(4, dtype=">f4"), compression="lzf", shuffle=True, fillvalue=7
        )
        file.create_dataset(
            "action",
            data=np.arange(4),
            maxshape=(None,),
            chunks=(3,),
            compression=9,
            fletcher32=True,
        )
        file["vectors"], file["images"] = (
            np.ones((4, 3), "u1"),
            np.arange(128, dtype="u1").reshape(4, 2, 4, 4),
        )
        file["téxt"] = ["é", "", "a", "a"]
        file["not utf8"] = np.array([b"\xff", b"a", b"", b"b"], h5py.string_dtype("ascii"))
        file["fixed"] = np.array([b"ab"] * 4, h5py.string_dtype("utf-8", 2))
        file["enum"] = np.array([0, 5, 5, 0], h5py.enum_dtype({"on": 5, "off": 0}, "i2"))
        file["records"] = np.ones(
            4, np.dtype([("b", "?"), ("v", "f8", 2), ("z", "c8")], align=True)
        )
        file["other records"] = np.ones(2, np.dtype("?,f8", align=True))
        file["opaque"] = np.arange(4).astype("M8[s]").astype(h5py.opaque_dtype(np.dtype("M8[s]")))
        file.create_dataset("arrays", (4,), np.dtype(("i2", (2, 3))))[1] = np.ones((2, 3))
        for name, dtype in (("jpeg", "u1"), ("ragged", "f4")):
            ragged = file.create_dataset(name, (4,), h5py.vlen_dtype(dtype))
            ragged[0], ragged[2] = [1, 0], [3, 4, 5]
        file["scalar"], file["void"], file["null"] = 1.5, np.void(b"a\0"), h5py.Empty("f4")
        file["table"], file["no rows"] = np.arange(300).reshape(2, 150), np.zeros((0, 3))
        file.create_group("z/empty"), file.create_group("z/007")
        file["z/loop"], file["z/again"], file["type"] = file["/"], file["table"], np.dtype("i2")
        file["soft"], file["far"] = (
            h5py.SoftLink("/nowhere"),
            h5py.ExternalLink("../other.h5", "/x"),
        )
        for owner in (file, file["z"], file["scalar"], file["type"]):
            owner.attrs.update(
                z="text",
                y=np.bytes_(b"ab"),
                x=["a", "é"],
                w=True,
                v=h5py.Empty("i1"),
                u=np.zeros(0),
            )
        file.attrs["large"] = np.zeros(10_000)
        terminated = h5py.h5t.C_S1.copy()
        terminated.set_size(2)
        for name, kind in ((b"full", terminated), (b"bits", h5py.h5t.STD_B16LE)):
            attribute = h5py.h5a.create(file["z"].id, name, kind, h5py.h5s.create(h5py.h5s.SCALAR))
            attribute.write(np.array(b"ab"), kind)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB")
    steps = kept(path).read()
    assert steps["téxt"].tolist() == ["é", "", "a", "a"]
    assert steps["jpeg"].tolist() == [b"\1\0", b"", b"\3\4\5", b""]
    assert (tmp_path / "back-all.h5").read_bytes()[:6] == b"MATLAB"
    assert not (tmp_path.parent / "other.h5").exists()


@pytest.mark.usefixtures("blocks")
def test_groups_are_episodes_in_numeric_order(tmp_path):
    rewards = [np.ones(1 + 2 * k, "f4" if k % 2 else "i8") for k in range(12)]
    reader = kept(episodes_file(tmp_path / "demos.hdf5", [*rewards, np.ones(0)]))
    assert reader.n_episodes == 12
    for number, reward in enumerate(rewards):
        episode = reader.episode(number)
        assert_same(episode["obs/position"], 10 * number + np.arange(len(reward)))
        assert_same(episode["rewards"], reward.astype(float))


def test_members_do_not_grow_with_the_episodes(tmp_path):
    members = contents(episodes_file(tmp_path / "demos.hdf5", [[1.0, 2.0]] * 30))[1]
    assert len(members) == 5
    assert members["last/obs/position"].tolist() == list(range(2, 300, 10))
    assert members["@num_samples"].tolist() == [2] * 30


def test_dtypes_that_no_one_dtype_holds_stay_apart(tmp_path):
    reader = kept(episodes_file(tmp_path / "demos.hdf5", [[2**53 + 1], [0.5]]))
    assert "rewards" not in reader.read()
    assert reader.members()["rewards"].tolist() == [2**53 + 1]


def test_groups_without_numbers_may_hold_several_episodes(tmp_path):
    with h5py.File(path := tmp_path / "splits.h5", "w") as file:
        for split in ("test", "train"):
            file[f"{split}/actions"], file[f"{split}/terminals"] = [1, 2, 3], [True, False, False]
    assert kept(path).n_episodes == 4


def test_a_file_without_datasets(tmp_path):
    h5py.File(path := tmp_path / "empty.h5", "w").close()
    assert kept(path).n_steps == 0


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda f: f.create_dataset("odd", (1,), h5py.ref_dtype), "references"),
        (lambda f: f.attrs.create("odd", f.ref), "references"),
        (lambda f: f.create_dataset("odd", (1,), [("s", h5py.string_dtype())]), "variable length"),
        (lambda f: f.create_dataset("odd", (1,), "u1", external=[("raw", 0, 1)]), "other files"),
        (lambda f: f.create_virtual_dataset("odd", h5py.VirtualLayout((1,), "u1")), "other files"),
        (lambda f: f.create_dataset("odd", (2**50,), "u1", chunks=(9,)), "nearly none"),
    ],
)
def test_what_cannot_come_back_is_refused_by_name(tmp_path, make, cause):
    with h5py.File(path := tmp_path / "log.h5", "w") as file:
        make(file)
    with pytest.raises(tc.InputError, match=f"log.h5: .*odd.*{cause}"):
        tc.encode_file(path)


def test_a_damaged_file_is_refused_by_name(tmp_path):
    path = episodes_file(tmp_path / "bad.h5", [[1.0]])
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(tc.InputError, match=r"bad\.h5 cannot be read as HDF5"):
        tc.encode_file(path)


def test_forged_layouts_are_refused(tmp_path):
    with h5py.File(path := tmp_path / "log.h5", "w") as file:
        file.create_dataset("e0/actions", data=[1, 2], compression="gzip", fillvalue=3)
        file["e0/obs"], file["soft"], file["hard"] = (
            ["a", "b", "c"],
            h5py.SoftLink("/e0"),
            file["e0"],
        )
        file.attrs["gamma"] = [0.9]
    assert restore_forged(path, tmp_path) > 60


def test_a_filter_setting_that_would_crash_the_library_is_refused(tmp_path):
    with h5py.File(path := tmp_path / "log.h5", "w") as file:
        file.create_dataset("actions", data=np.arange(64), compression="gzip")
    pieces, members = contents(path)
    members["\0layout"] = members["\0layout"].replace(b"[1,1,[4]]", b"[4,1,[32,0]]")
    with pytest.raises(tc.CorruptError, match="SZIP"):
        hdf5.restore(tmp_path / "new.h5", pieces, members, 1)


@pytest.mark.parametrize("depth", [1, 2])
def test_no_write_goes_through_a_link(tmp_path, depth):
    h5py.File(victim := tmp_path / "victim.h5", "w").close()
    before = victim.read_bytes()
    with h5py.File(path := tmp_path / "log.h5", "w") as file:
        file["far"], file["x"] = h5py.ExternalLink(str(victim), "/"), [1]
    pieces, members = contents(path)
    layout = json.loads(members["\0layout"])
    layout[-1][-1][1:3] = depth, "far/x" if depth == 1 else "x"
    with pytest.raises(tc.CorruptError, match="out of place"):
        hdf5.restore(
            tmp_path / "new.h5", pieces, {**members, "\0layout": json.dumps(layout).encode()}, 1
        )
    assert victim.read_bytes() == before


def test_writing_plain_steps(tmp_path):
    steps = {
        "obs/x": np.ones((2, 3), "u1"),
        "done": np.array([True, False]),
        "a": np.array(["é", ""]),
    }
    hdf5.write(path := tmp_path / "new.h5", [steps, steps], 1)
    with h5py.File(path) as file:
        assert list(file) == ["obs", "done", "a"]
        assert_same(file["obs/x"][2:], steps["obs/x"])
        assert file["a"].asstr()[:].tolist() == ["é", ""] * 2


@pytest.mark.parametrize(
    "steps",
    [
        {"": [1]},
        {"t": np.zeros(1, "M8[s]")},
        {"t": ["a\0b"]},
        {"t": [None]},
        {"t": [1], "t/u": [1]},
    ],
)
def test_writing_refuses_by_name(tmp_path, steps):
    with pytest.raises(tc.InputError, match=f"column {list(steps)[-1]!r}"):
        hdf5.write(tmp_path / "new.h5", [{name: np.array(c) for name, c in steps.items()}], 1)
