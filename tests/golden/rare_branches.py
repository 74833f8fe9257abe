"""Inputs that lead the decoders down their less usual branches."""

import datetime
import decimal
import json
import os
import zipfile

import numpy as np


def layouts_of_numbers():
    """Blocks on both sides of each threshold in the layouts of plain numbers."""
    random = np.random.default_rng(0)

    def printed(count):
        values = random.normal(size=count) * 10.0 ** random.integers(-12, 20, count)
        values = np.array([float(f"{value:.5g}") for value in values])
        values[::29] = np.pi
        return values

    def unlike_features(rows, count):
        return (random.integers(3, size=(rows, count)) << np.arange(count) % 30 + 30).astype("<i8")

    def repeated_features(count):
        return np.arange(64, dtype=np.int16)[:, None] + np.zeros(count, np.int16)

    return {
        "digits": {"printed": printed(400), "pairs": printed(800).reshape(-1, 2)},
        "rows-63": {"x": printed(63), "wide": unlike_features(63, 3)},
        "rows-64": {"x": printed(64), "wide": unlike_features(64, 3)},
        "features-4096": {"wide": repeated_features(4096), "wider": repeated_features(4097)},
    }


def forms_of_columns():
    random, count = np.random.default_rng(1), 900
    values = random.random(12)
    price = np.round(random.normal(size=count).cumsum(), 2)
    price[[5, 70, 300, 301]] = np.nan, np.inf, np.pi, -0.0
    records = np.zeros(count, [("a", "u1"), ("b", ">f4")])
    records["a"] = random.integers(3, size=count)
    words = np.array(["north", "east", "south", "west", "stay", "jump", "duck"])
    return {
        "shared-dictionaries": {
            "first": values[random.integers(8, size=count)],
            "second": values[random.integers(2, 11, size=count)],
            "word": words[random.integers(5, size=count)],
            "other_word": words[random.integers(1, 7, size=count)],
        },
        "odd-decimals": {
            "price": price,
            "single": price.astype(np.float32),
            "fine": np.round(random.normal(size=count).cumsum() * 1e-11, 15),
        },
        "odd-types": {
            "records": records,
            "nothing": np.zeros((count, 0)),
            "nul": np.array([f"a\0{k}" for k in range(count)], object),
            "blobs": np.array([random.bytes(k % 5) for k in range(count)], object),
            "ids": np.array([random.bytes(70).hex() for _ in range(count)], "T")[:, None],
            "noise": random.integers(256, size=count, dtype=np.uint8),
            "spread": random.integers(1 << 24, size=count),
        },
    }


def drifting(period, count=20_000):
    """Laws that change every `period` steps, so that each length of memory is chosen."""
    random = np.random.default_rng(period)
    chance = np.repeat(random.random(count // period + 1), period)[:count]
    # Columns that cost nothing give the search time for more trials on the one that does.
    clocks = {f"clock{k}": np.arange(count) + k for k in range(4)}
    return {"coin": random.random(count) < chance, **clocks}


def replayed():
    """Long repeats, which the adaptive coder follows, and which sometimes break."""
    random = np.random.default_rng(4)
    action = random.integers(4, size=(5, 200))[random.integers(5, size=40)].ravel()
    action[::777] = 4
    return {"action": action}


def in_memory(source):
    """By name, the steps and the arguments of `encode`."""
    plain = layouts_of_numbers() | forms_of_columns()
    plain |= {f"drift-{period}": drifting(period) for period in (25, 60, 400)}
    plain["replayed"] = replayed()
    steps = source.sample(2000, seed=5)
    noisy = {name: column.copy() for name, column in steps.items()}
    noisy["state"][::50], noisy["truncated"][7::60] = 2, True
    odd_types = {
        "state": steps["state"].astype(">i2")[:, None],
        "action": steps["action"].astype(np.float32),
        "reward": steps["reward"].astype(np.float16),
        "truncated": steps["truncated"].astype(np.uint8),
        "bonus": steps["reward"] * 3 + steps["action"],
    }
    return {
        **{name: (columns, {}) for name, columns in plain.items()},
        "no-steps": ({name: column[:0] for name, column in steps.items()}, {}),
        "ans-many-notes": (noisy, {"source": source, "coder": "ans"}),
        "huffman-many-notes": (noisy, {"source": source, "coder": "huffman"}),
        "ans-odd-types": (odd_types, {"source": source, "coder": "ans"}),
        "ans-wide-values": (
            {"state": steps["state"] * 10**12, "action": steps["action"] * 0.1},
            {"coder": "ans"},
        ),
    }


def _write_csv_files(folder):
    random = np.random.default_rng(2)
    spellings = (
        "{:.2f}", "{:+.1f}", "{:.3E}", "{:9.4f}", "{:.17g}", "{:.20f}", "{!r}", "{:#.0f}",
        "{:08.2f}", "{:.18e}", "NA",
    )  # fmt: skip
    rows = [
        f"{k:+d},{spellings[random.integers(len(spellings))].format(x)},"
        f"{('true', 'FALSE', 'True', '?')[random.integers(4)]},{np.float32(x)!s},"
        f"2020-01-{1 + k // 24:02d} {k % 24:02d}:{random.integers(60):02d}:00"
        for k, x in enumerate(
            (random.normal(size=400) * 10.0 ** random.integers(-7, 9, 400)).tolist()
        )
    ]
    (folder / "spellings.csv").write_text("\n".join(["n,x,flag,single,when", *rows, ""]))
    words = ['"a,b"', '"say ""hi"""', "plain", '"two\nlines"', '"needless"', "caf\xe9", '""']
    rows = [
        f'{words[k * k % 11 % 7]},"{words[2]}{k % 3}",{"".join(random.choice(list("XO"), 9))},'
        f"{2**63 + k},{('TRUE', 'false')[k % 2]},{k if k != 9 else 'x'},"
        f'"[{k}, {k if k != 4 else "nan"}]",id{random.bytes(4).hex()}'
        for k in range(120)
    ]
    text = "\n".join(["say,always,board,big,flag,nearly,list,id", *rows])
    (folder / "quoted.csv").write_bytes(text.encode("latin-1"))
    (folder / "big-endian.tsv").write_bytes("\ufeffs\ta\n1\té\n2\tü\n".encode("utf-16-be"))
    boards = ["".join(cells) for cells in random.choice(list("XO"), (300, 12))]
    (folder / "boards.csv").write_text(
        "\n".join(["board,flipped", *(f"{b},{b[::-1]}" for b in boards)])
    )
    rows = [f"{k},{k},{k}.5,{k % 2 == 0}" for k in range(40)]
    rows[7] = f'"a ""word""",{10**20},{2**53 + 1},tRUE'
    (folder / "outliers.csv").write_text("\n".join(["word,huge,rounded,flag", *rows]))
    (folder / "headless.csv").write_text("1,2\n3,4\n" * 10)
    (folder / "empty.csv").write_text("")


def _write_npz_files(folder):
    random = np.random.default_rng(3)
    records = np.zeros(20, [("at", "f4", (2,)), ("in", [("id", "i2")])])
    records["at"] = random.random((20, 2))
    np.savez(
        folder / "fortran.npz",
        obs=np.asfortranarray(random.integers(9, size=(21, 3, 2))),
        actions=np.arange(20),
        records=records,
        weights=np.asfortranarray(random.random((3, 4))),
        none=np.zeros((0, 2)),
    )
    with zipfile.ZipFile(folder / "fortran.npz", "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("notes.txt", "not an array")
        archive.comment = b"a comment"


def _write_hdf5_file(folder):
    import h5py

    with h5py.File(folder / "links.h5", "w", userblock_size=512, track_order=True) as file:
        for k, n in enumerate((4, 9)):
            group = file.create_group(f"demo_{k}")
            group.create_dataset(
                "actions", data=np.arange(n), compression="gzip", compression_opts=7,
                shuffle=True, fletcher32=True, maxshape=(None,), chunks=(3,), fillvalue=-1,
            )  # fmt: skip
            group.create_dataset(
                "obs", data=np.arange(2.0 * n + 2).reshape(-1, 2), compression="lzf"
            )
            group["note"] = [f"é{t % 2}" for t in range(n)]
            group.attrs.update(seed=k, name="run", nothing=h5py.Empty("f4"))
        file.create_dataset("szip", data=np.arange(64, dtype="i4"), compression="szip")
        file["soft"], file["hard"] = h5py.SoftLink("/demo_0"), file["demo_1/actions"]
        file["outside"], file["type"] = h5py.ExternalLink("other.h5", "/x"), np.dtype(">i2")
        file["nothing"], file["größe"] = h5py.Empty("i1"), np.bytes_(b"fixed")
        file["record"] = np.array([(1, (2.0, 3.0))], [("a", "u1"), ("b", "f4", (2,))])
        file["opaque"] = np.void(b"\x01\x02")
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i2"))[1] = [1, 2, 3]
        space = h5py.h5s.create_simple((2,))
        h5py.h5d.create(file.id, b"bits", h5py.h5t.STD_B8LE, space)
        file.create_group("empty")
    with (folder / "links.h5").open("r+b") as stream:
        stream.write(b"a user block")


def _write_parquet_file(folder):
    import pyarrow as pa
    from pyarrow import parquet

    def gaps(values):
        return [None if k % 5 == 1 else value for k, value in enumerate(values)]

    steps = range(40)
    codes = pa.array(gaps([k % 2 for k in steps]), pa.int8())
    table = pa.table(
        {
            "action": gaps(steps),
            "label": pa.DictionaryArray.from_arrays(codes, ["z", "a", "unused"], ordered=True),
            "fixed": pa.array([[k, -k] for k in steps], pa.list_(pa.float32(), 2)),
            "pairs": gaps([[k, 1] for k in steps]),
            "words": [["a", str(k)] for k in steps],
            "record": gaps([{"x": k, "y": b"\xff"} for k in steps]),
            "episodes": [[[0.5, k]] * (k % 3) for k in steps],
            "ragged": [[k] * (k % 3) for k in steps],
            "money": gaps([decimal.Decimal(k) / 4 for k in steps]),
            "day": gaps([datetime.date(2020, 1, 1 + k % 9) for k in steps]),
            "at": pa.array(steps, pa.timestamp("ms", "UTC")),
            "nothing": pa.nulls(40),
            "record/x": steps,
            "strict": pa.array(
                gaps([{"x": k} for k in steps]), pa.struct([pa.field("x", pa.int8(), False)])
            ),
            "id": pa.array([bytes([k]) * 16 for k in steps], pa.uuid()),
        },
        metadata={"made": "for a test"},
    )
    with parquet.ParquetWriter(folder / "nested.parquet", table.schema, compression="gzip") as out:
        out.write_table(table, 25)
        out.add_key_value_metadata({"added": "later"})


def _write_minari_folder(folder):
    import gymnasium
    import minari
    from minari.data_collector import EpisodeBuffer

    os.environ["MINARI_DATASETS_PATH"] = str(folder)
    episodes = [
        EpisodeBuffer(
            observations=np.arange(n + 1),
            actions=np.arange(n) % 4,
            rewards=np.ones(n, float if n % 2 else int),
            terminations=np.arange(n) == n - 1,
            truncations=np.zeros(n, bool),
            infos={"lives": np.arange(n + 1)} if n == 4 else {},
        )
        for n in (1, 4, 7)
    ]
    space = gymnasium.spaces.Discrete(16)
    minari.create_dataset_from_buffers(
        "minari_arrow-v0",
        episodes,
        data_format="arrow",
        observation_space=space,
        action_space=space,
    )
    (folder / "minari_arrow-v0/empty").mkdir()
    (folder / "minari_arrow-v0/notes.json").write_text(json.dumps({"about": "nothing"}))


def write_files(folder):
    for write in (
        _write_csv_files,
        _write_npz_files,
        _write_hdf5_file,
        _write_parquet_file,
        _write_minari_folder,
    ):
        write(folder)
