"""The vectors format: its second decoder, other processors, and forged payloads."""

import os
import platform
import random
import subprocess
import sys

import numpy as np
import pytest
import second_vectors
from golden.vectors_inputs import in_memory

import trajcode as tc
from trajcode.codecs.seam import Stored
from trajcode.codecs.vectors import open_group, payload
from trajcode.codecs.vectors.row_layout import RowLayout
from trajcode.columns import same_steps, take_rows
from trajcode.container.catalog import Catalog

VECTORS = 6


@pytest.fixture(scope="module")
def archives():
    return {name: (steps, tc.encode(steps, **how)) for name, (steps, how) in in_memory().items()}


def stored_group(steps, data):
    body = Catalog(data).block(0).body
    [group] = [group for group in body.groups if group.codec == VECTORS]
    own, reads = (tuple(body.schema[k] for k in ks) for ks in (group.columns, group.reads))
    rows = len(next(iter(steps.values())))

    def read(some, names):
        return {name: steps[name][some] for name in names}

    return Stored("vectors", bytes(group.payload), own, rows, reads, read, None, 1)


def read_all(stored):
    names = [column.spec.name for column in stored.schema]
    return open_group(stored).read(slice(0, stored.rows), names, {})


def test_the_second_decoder_agrees_on_every_branch(archives):
    second_vectors.reached.clear()
    for steps, data in archives.values():
        stored = stored_group(steps, data)
        specs, given = [column.spec for column in stored.schema], stored.given().values()
        columns = second_vectors.decode_group(stored.payload, specs, stored.rows, given)
        assert same_steps(columns, {name: steps[name] for name in columns})
        assert same_steps(tc.decode(data), steps)
    branches = {f"{what} {k}" for what in ("kind", "symbol", "situation") for k in range(6)}
    branches |= {f"what 0, lag {lag}" for lag in range(3)} | {"what 1, lag 0", "what 2, lag 1"}
    branches |= {"delay 1", "square", "size", "text", "lacking", "long distance"}
    assert {*branches, "escape 4", "escape 8"} - set(+second_vectors.reached) == set()


_ELSEWHERE = """
import ctypes, ctypes.util, pathlib, sys, numpy as np, trajcode as tc

if sys.argv[2] == "flush":
    libm, environment = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    libm.fegetenv(environment)
    environment[7] |= 0x8040  # The bits of MXCSR that flush denormal results and operands.
    libm.fesetenv(environment)
    assert np.float32(1e-38) / np.float32(64) == 0
for path in pathlib.Path(sys.argv[1]).glob("*.trj"):
    steps = tc.decode(path.read_bytes(), threads=1)
    np.savez(path.with_suffix(".npz"), **steps)
    if sys.argv[2] == "flush":
        path.write_bytes(tc.encode(steps, threads=1))
"""


@pytest.mark.parametrize("manner", ["generic", "flush"])
def test_other_arithmetic_gives_the_same_data(archives, tmp_path, manner):
    if manner == "flush" and (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"):
        pytest.skip("it sets the processor's flags as glibc does on x86")
    # The other files need further kernels, which would have to be compiled afresh.
    names = archives if manner == "flush" else ["vectors_robot", "vectors_oddities"]
    for name in names:
        (tmp_path / f"{name}.trj").write_bytes(archives[name][1])
    environment = os.environ | ({"NUMBA_CPU_NAME": "generic"} if manner == "generic" else {})
    subprocess.run(
        [sys.executable, "-c", _ELSEWHERE, tmp_path, manner], env=environment, check=True
    )
    for name in names:
        assert same_steps(dict(np.load(tmp_path / f"{name}.npz")), archives[name][0])
        assert same_steps(tc.decode((tmp_path / f"{name}.trj").read_bytes()), archives[name][0])


@pytest.mark.parametrize("name", in_memory())
def test_a_forged_payload_gives_an_error_or_the_same_data(archives, name, monkeypatch):
    # The parameters are left uncompressed, so that changes reach the code that reads them.
    monkeypatch.setattr(payload, "pack_bytes", lambda data, _: b"\0" + data)
    steps, _ = archives[name]
    stored = stored_group(steps, tc.encode(steps, fast=True))
    layout = RowLayout(*([c.spec for c in part] for part in (stored.schema, stored.reads)))
    parts = payload.unpack_payload(stored.payload, layout, stored.rows)
    after_pages = (
        len(stored.payload) - len(parts.page_bytes) + int(((parts.page_bits + 7) // 8).sum())
    )
    right, chance, refused = read_all(stored), random.Random(0), 0
    for _ in range(60):
        forged = bytearray(stored.payload)
        low, high = chance.choice(
            [(0, 12), (0, len(forged)), *[(after_pages, after_pages + 400)] * 2]
        )
        at = chance.randrange(low, min(high, len(forged)))
        forged[at] = chance.choice([0, 1, 127, 255, forged[at] ^ 1 << chance.randrange(8)])
        try:
            assert same_steps(read_all(stored._replace(payload=bytes(forged))), right)
        except tc.CorruptError:
            refused += 1
    assert refused > 20


def test_a_damaged_page_spoils_only_its_own_rows(archives):
    steps, data = archives["vectors_steered"]
    stored = stored_group(steps, data)
    layout = RowLayout(*([c.spec for c in part] for part in (stored.schema, stored.reads)))
    parts, forged = (
        payload.unpack_payload(stored.payload, layout, stored.rows),
        bytearray(stored.payload),
    )
    forged[len(forged) - len(parts.page_bytes)] ^= 1
    group, rows = open_group(stored._replace(payload=bytes(forged))), np.array([899, 70, 500, 70])
    assert same_steps(group.read(rows, ["obs"], {}), take_rows({"obs": steps["obs"]}, rows))
    with pytest.raises(tc.CorruptError, match="checksum"):
        group.read(np.array([5]), ["obs"], {})
