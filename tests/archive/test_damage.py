import contextlib
import os
import random

import numpy as np
import pytest
from assertions import assert_same_steps, rows_of
from conftest import CODERS, exploring

import trajcode as tc
from trajcode.container.catalog import Catalog
from trajcode.container.index import Entry, Index
from trajcode.container.records import BLOCK, MODEL, SIGNATURE, Storage, frame
from trajcode.wire import varints

GRID = exploring(tc.gridworld(3))
#: FUZZ_ROUNDS=100000 makes the fuzzing a long run.
FUZZ_ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "700"))


@pytest.fixture(params=[*CODERS, "learned", "adaptive-policy", "fitted"])
def small_file(request):
    steps = GRID.sample(60, seed=0)
    steps["state"][20], steps["truncated"][40] = 77, True
    steps |= {"note": np.array(["x", "yz"] * 30), "value": np.linspace(0, 1, 60, dtype=np.float32)}
    options = {
        "learned": {},
        "adaptive-policy": {"source": GRID.mdp, "embed": False},
        "fitted": {"coder": "ans"},
    }.get(request.param, {"source": GRID, "coder": request.param})
    return tc.encode(steps, **options)


def test_every_cut_and_every_flip_is_refused(small_file):
    damaged = [small_file[:size] for size in range(len(small_file))]
    for position, byte in enumerate(small_file):
        damaged += [
            small_file[:position] + bytes([byte ^ 1 << bit]) + small_file[position + 1 :]
            for bit in range(8)
        ]
    for data in (*damaged, small_file + b"\0", small_file * 2):
        with pytest.raises(tc.TrajcodeError):
            tc.decode(data, GRID)
    assert not any(tc.check(data).ok for data in damaged[len(small_file) + 40 :: 13])


def forge(records):
    """A file of these (kind, payload) records, with right checksums and a matching index."""
    data = SIGNATURE + b"".join(frame(kind, payload) for kind, payload in records)
    return data + Index([Entry.of(record) for record in Storage(data).scan()]).pack(len(data))


def records_of(data):
    catalog = Catalog(data)
    return [(entry.kind, bytes(catalog.payload(entry))) for entry in catalog.index.entries]


def mutate(payload, chance):
    payload = bytearray(payload)
    for _ in range(chance.choice([1, 1, 1, 2, 5])):
        at = chance.randrange(len(payload))
        payload[at : at + chance.choice([1, 1, 1, 1, 0, 3])] = bytes(
            [
                chance.choice(
                    [
                        0,
                        1,
                        127,
                        128,
                        255,
                        payload[at] ^ 1 << chance.randrange(8),
                        chance.randrange(256),
                    ]
                )
            ]
        )
    return bytes(payload)


def fuzz(data, use, rounds=FUZZ_ROUNDS):
    records, chance, refused = records_of(data), random.Random(0), 0
    for _ in range(rounds):
        hit = chance.randrange(len(records))
        changed = [(k, mutate(p, chance) if n == hit else p) for n, (k, p) in enumerate(records)]
        try:
            use(forge(changed))
        except tc.TrajcodeError:
            refused += 1
    assert 0 < refused < rounds  # Some forgeries are caught, and some get through to the end.


def test_forged_files_reach_the_kernels_and_do_no_harm(small_file):
    def use(data):
        tc.info(data)
        reader = tc.Reader(data, GRID)
        assert all(len(column) == len(reader) for column in reader.read().values())
        reader.episodes(1, 3)

    fuzz(small_file, use)


@pytest.mark.parametrize("suffix", ["csv", "npz", "parquet", "h5"])
def test_forged_layouts_and_members_do_no_harm(tmp_path, suffix):
    (tmp_path / "a.trj").write_bytes(
        tc.encode({**GRID.sample(30, seed=0), "x": np.linspace(0, 1, 30)})
    )
    archive = tc.encode_file(tc.decode_file(tmp_path / "a.trj", tmp_path / f"log.{suffix}"))

    def use(data):
        archive.write_bytes(data)
        with contextlib.suppress(tc.TrajcodeError):
            tc.decode(data)
        tc.decode_file(archive, force=True)

    fuzz(archive.read_bytes(), use, FUZZ_ROUNDS // 4)


def test_unknown_versions_and_codecs_are_named():
    data = tc.encode({"x": [1]})
    with pytest.raises(tc.CorruptError, match="format version 9"):
        tc.decode(data[:4] + b"\x09" + data[5:])
    [(_, block)] = records_of(data)
    with pytest.raises(tc.CorruptError, match="kind 99"):
        tc.decode(forge([(BLOCK, block[:5] + b"\x63" + block[6:])]))


def test_sizes_are_held_to_limits_before_anything_is_allocated():
    [(_, block)] = records_of(tc.encode({"x": np.zeros((1, 5000))}))
    with pytest.raises(tc.CorruptError, match="limit"):
        tc.decode(forge([(BLOCK, varints(0, 1 << 40, 1, 0) + block[4:])]))
    with pytest.raises(tc.LimitError, match="block's limit"):
        tc.decode(forge([(BLOCK, varints(0, 1 << 20, 1, 0) + block[4:])]))
    with pytest.raises(tc.LimitError, match=r"blocks\(\)"):
        tc.decode(forge([(BLOCK, varints(k << 14, 1 << 14, 0, 0) + block[4:]) for k in range(99)]))
    with pytest.raises(tc.CorruptError, match="false records"):
        tc.decode(SIGNATURE + b"\xf7\x8dB\xff\xff\x07" * 100_000)


@pytest.fixture
def five_blocks(tmp_path):
    steps, path = GRID.sample(500, seed=0), tmp_path / "a.trj"
    with tc.Writer(path, GRID, coder="ans") as writer:
        for start in range(0, 500, 100):
            writer.append(rows_of(steps, start, start + 100))
            writer.flush()
    return steps, path, Catalog(path)


@pytest.mark.parametrize("replacement", [b"\xff\xff\xff", b"", b"inserted"])
@pytest.mark.parametrize(
    ("hit", "lost"), [([0], [(0, 100)]), ([1, 2, 4], [(100, 300), (400, 500)])]
)
def test_recovery_keeps_the_blocks_after_the_damage(five_blocks, replacement, hit, lost):
    steps, path, catalog = five_blocks
    data = bytearray(path.read_bytes())
    for number in reversed(hit):
        data[catalog.blocks[number].offset + 2 : catalog.blocks[number].offset + 5] = replacement
    path.write_bytes(data)
    named = [problem for problem in tc.check(path).problems if "block" in problem]
    assert named == [f"the block of steps {100 * k}:{100 * k + 100} is damaged" for k in hit]
    condition = tc.recover(path, path.with_name("b.trj"))
    assert (condition.lost_steps, condition.unknown_from) == (lost, None)
    kept = ~np.isin(np.arange(500) // 100, hit)
    assert_same_steps(tc.decode(path.with_name("b.trj")), {r: c[kept] for r, c in steps.items()})
    assert tc.info(path.with_name("b.trj")).partial
    assert path.read_bytes() == data
    with pytest.raises(tc.InputError, match="is an input"):
        tc.recover(path, path, force=True)


@pytest.mark.parametrize("position", [1, -3, -12])
def test_damage_to_the_frame_alone_loses_nothing(five_blocks, position):
    _, path, _ = five_blocks
    whole = path.read_bytes()
    data = bytearray(whole)
    data[position] ^= 4
    path.write_bytes(data)
    assert not tc.recover(path, path.with_name("b.trj")).ok
    assert path.with_name("b.trj").read_bytes() == whole


def test_a_cut_file_says_from_where_it_is_lost(five_blocks):
    _, path, catalog = five_blocks
    path.write_bytes(path.read_bytes()[: catalog.blocks[3].offset + 9])
    condition = tc.recover(path, path.with_name("b.trj"))
    assert (condition.intact_steps, condition.unknown_from) == (300, 300)


def test_blocks_without_their_model_are_lost(five_blocks):
    _, path, _ = five_blocks
    data = forge([record for record in records_of(path.read_bytes()) if record[0] != MODEL])
    assert tc.check(data).lost_steps == [(0, 500)]
    with pytest.raises(tc.CorruptError, match="lacks the model"):
        tc.decode(data)
