"""Damaged and forged archives of folders, JSON Lines, Zarr stores and single arrays."""

import random
import re
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from archive.test_damage import FUZZ_ROUNDS, forge, mutate, records_of
from golden import folders_inputs
from golden.digests import file_digest

import trajcode as tc
from trajcode.archive import encoder, members
from trajcode.formats import jsonl
from trajcode.formats.contents import Piece

NAMES = [
    "columns.jsonl", "text.jsonl", "text_of_batches.jsonl", "subjects", "episodes", "batches",
    "version_2.zarr", "version_3.zarr", "actions.npy", "records.npy",
]  # fmt: skip


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folders_inputs.write_files(folder := tmp_path_factory.mktemp("inputs"))
    return folder


def restored(data, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "a.trj").write_bytes(data)
    try:
        return tc.decode_file(folder / "a.trj", folder / "out")
    finally:
        assert {path.name for path in folder.iterdir()} <= {"a.trj", "out"}


def test_every_input_comes_back(inputs, tmp_path):
    for path in inputs.iterdir():
        archive = tc.encode_file(path, tmp_path)
        assert file_digest(tc.decode_file(archive)) == file_digest(path), path.name


@pytest.mark.parametrize("name", NAMES)
def test_cuts_and_flips_are_refused(inputs, tmp_path, name):
    data = tc.encode_file(inputs / name, tmp_path).read_bytes()
    for at in range(0, len(data), max(100 * len(data) // FUZZ_ROUNDS, 1)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]):
            with pytest.raises(tc.TrajcodeError):
                restored(damaged, tmp_path / "room")


def test_forged_archives_do_no_harm(inputs, tmp_path, monkeypatch):
    # Layouts are stored as they are, so that changes reach their decoders.
    for module in (encoder, members):
        monkeypatch.setattr(module, "pack_bytes", lambda data: b"\0" + data if data else b"")

    def read(data):
        reader = tc.Reader(data)
        assert all(len(column) == len(reader) for column in reader.read().values())

    chance, refused = random.Random(0), Counter()
    for name in NAMES:
        records = records_of(tc.encode_file(inputs / name, tmp_path).read_bytes())
        for _ in range(FUZZ_ROUNDS // 35):
            hit = chance.randrange(len(records))
            changed = [
                (k, mutate(p, chance) if n == hit else p) for n, (k, p) in enumerate(records)
            ]
            for use in (read, partial(restored, folder=tmp_path / "room")):
                try:
                    use(forge(changed))
                    refused[False] += 1
                except tc.TrajcodeError:
                    refused[True] += 1
    assert refused[True] and refused[False]  # Some forgeries get through to the end.


def test_the_example_in_the_specification():
    page = (Path(__file__).parents[2] / "docs/format-jsonl.md").read_text()
    layout = bytes.fromhex(" ".join(re.findall(r"^((?:[0-9a-f]{2} )+)", page, re.MULTILINE)))
    columns = {"s": np.array([3, 4]), "r": np.array([0.5, 0.5]), "\0line": np.int32([1, 2])}
    assert b"".join(jsonl.texts([Piece(columns, layout)], 1)) == b'{"s":3,"r":0.5}\n{"s":4}\n'
