"""Single arrays, gzipped text, standard input and file objects."""

import gzip
import io
import os
from pathlib import Path

import numpy as np
import pytest
from assertions import assert_same_steps
from click.testing import CliRunner

import trajcode as tc
from trajcode.cli.main import cli

LOG = b"state,action\r\n1,2\r\n3,4.50"
GRID = np.arange(12, dtype=">f4").reshape(4, 3)


@pytest.mark.parametrize(
    ("name", "array", "columns"),
    [
        ("run_3.npy", GRID, ["values"]),
        ("actions_3.npy", np.asfortranarray(GRID), ["actions"]),
        ("a.npy", np.array([(1, [2, 3])], [("s", "i1"), ("a", "f8", 2)]), ["s", "a"]),
        ("a.npy", np.zeros((0, 3)), ["values"]),
        ("a.npy", np.array(7), []),
        ("a.npy", np.zeros((3, 0)), []),
    ],
)
def test_an_array_comes_back(tmp_path, name, array, columns):
    np.save(tmp_path / name, array)
    archive = tc.encode_file(tmp_path / name)
    assert (
        tc.decode_file(archive, tmp_path / "b.npy").read_bytes() == (tmp_path / name).read_bytes()
    )
    assert list(steps := tc.decode(archive)) == columns
    assert len(columns) != 1 or np.array_equal(steps[columns[0]], array)


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(tc.InputError, match="pickled"):
        tc.encode_file(tmp_path / "a.npy")


def test_converting_to_one_array(tmp_path):
    (tmp_path / "a.trj").write_bytes(tc.encode(steps := {"s": GRID, "a": np.arange(4)}))
    assert_same_steps(tc.load_steps(tc.decode_file(tmp_path / "a.trj", tmp_path / "a.npy")), steps)


def test_gzipped_text(tmp_path):
    (path := tmp_path / "a.csv.gz").write_bytes(gzip.compress(LOG[:9]) + gzip.compress(LOG[9:]))
    archive = tc.encode_file(path)
    assert gzip.decompress(tc.decode_file(archive, force=True).read_bytes()) == LOG
    assert tc.decode_file(archive, tmp_path / "b.csv").read_bytes() == LOG
    assert tc.decode_file(archive, episodes=slice(0, 1)).name == "a.episodes-0-1.csv.gz"
    path.write_bytes(gzip.compress(LOG)[:-9])
    with pytest.raises(tc.InputError, match=r"a\.csv\.gz cannot be read"):
        tc.encode_file(path, force=True)


@pytest.mark.parametrize("piped", [LOG, gzip.compress(LOG)], ids=["plain", "gzip"])
def test_standard_input(run, piped):
    done = CliRunner().invoke(cli, "encode - --format csv -o -", input=piped)
    Path("a.trj").write_bytes(done.stdout_bytes)
    assert tc.decode_file("a.trj").read_bytes() == LOG
    assert "--format" in run("encode", "-", "-o", "b.trj", status=2).output


def test_a_named_format(run):
    Path("a.dat").write_bytes(LOG)
    run("encode", "a.dat", "--format", "csv")
    assert tc.decode("a.dat.trj")["action"].tolist() == [2, 4.5]


def test_file_objects(tmp_path):
    data = tc.encode(steps := {"x": np.arange(50)})
    (tmp_path / "a").write_bytes(b"skip" + data)
    outlet, inlet = os.pipe()
    os.write(inlet, data)
    os.close(inlet)
    with (tmp_path / "a").open("rb") as file, os.fdopen(outlet, "rb") as pipe:
        file.read(4)
        reader = tc.Reader(file)
        for source in (io.BytesIO(data), pipe, gzip.open(io.BytesIO(gzip.compress(data)))):  # noqa: SIM115
            assert_same_steps(tc.decode(source), steps)
        assert reader.read(3, 5)["x"].tolist() == [3, 4]
    with (tmp_path / "a").open() as text, pytest.raises(tc.InputError, match='"rb"'):
        tc.decode(text)
