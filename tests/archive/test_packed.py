import numpy as np
import pytest
import second_packed
from archive.test_damage import forge, fuzz, records_of
from assertions import assert_same_steps, rows_of
from golden.train_inputs import in_memory

import trajcode as tc
from trajcode.codecs.packed.pages import PagedArray, pack_pages
from trajcode.columns import as_steps
from trajcode.container.catalog import Catalog

PACKED = 9


@pytest.fixture(params=list(in_memory()))
def log(request):
    return in_memory()[request.param][0]


def test_any_rows_of_any_type_come_back(log):
    reader, steps = tc.Reader(tc.encode(log, fast=True)), as_steps(log)
    assert_same_steps(reader.read(), steps)
    for start, stop in ((0, 0), (1, 2), (30, 4200), (-7, None)):
        assert_same_steps(reader.read(start, stop), rows_of(steps, start, stop))
    picks = np.random.default_rng(0).integers(len(reader), size=60)
    assert_same_steps(reader.take(picks), {name: c[picks] for name, c in steps.items()})
    assert_same_steps(tc.decode(tc.encode(rows_of(log, 0, 0), fast=True)), rows_of(steps, 0, 0))


def test_the_second_decoder_agrees(log):
    block, steps = Catalog(tc.encode(log, fast=True)).block(0), as_steps(log)
    [group] = block.body.groups
    assert group.codec == PACKED
    specs = [column.spec for column in block.body.schema]
    assert_same_steps(second_packed.decode_group(group.payload, specs, block.extent.steps), steps)


def test_the_golden_inputs_have_every_order_of_bytes():
    assert {pack_pages(c)[0] for c in in_memory()["packed_pages"][0].values()} == {0, 1, 2}


def test_it_serves_fast_files_alone():
    assert PACKED not in [g.codec for g in Catalog(tc.encode({"x": [1]})).block(0).body.groups]


def test_a_row_decodes_only_its_page(monkeypatch):
    column = np.arange(100_000).reshape(-1, 5)
    array = PagedArray(pack_pages(column), column.dtype, column.shape)
    decoded, page = [], PagedArray._page
    monkeypatch.setattr(PagedArray, "_page", lambda self, k: decoded.append(k) or page(self, k))
    assert array.read(np.array([19_999, 1, 0]))[:, 0].tolist() == [99_995, 5, 0]
    assert len(decoded) == 2


def test_a_changed_value_fails_its_pages_checksum():
    [(kind, payload)] = records_of(tc.encode({"x": np.frombuffer(b"value", "u1")}, fast=True))
    with pytest.raises(tc.CorruptError, match="checksum"):
        tc.decode(forge([(kind, payload.replace(b"value", b"other"))]))


def test_other_objects_are_refused():
    with pytest.raises(tc.InputError, match="column 'x'"):
        tc.encode({"x": np.array([{}, "a"], object)}, fast=True)


def test_forged_pages_do_no_harm(log):
    def use(data):
        reader = tc.Reader(data)
        assert all(len(column.tolist()) == len(reader) for column in reader.read().values())
        reader.take([0, -1, 0])

    fuzz(tc.encode(rows_of(log, 0, 300), fast=True), use, 400)


def test_check_decodes_pages_and_holds_episodes_to_the_index():
    log = {"x": np.frombuffer(b"value", "u1"), "terminated": np.arange(5) == 1}
    [(kind, payload)] = records_of(data := tc.encode(log, fast=True))
    assert tc.check(data).ok
    [problem] = tc.check(forge([(kind, payload.replace(b"value", b"other"))])).problems
    assert "checksum" in problem
    assert payload[:4] == bytes([0, 5, 1, 1])  # Its first step, its steps and its episodes.
    [problem] = tc.check(forge([(kind, payload[:3] + b"\2" + payload[4:])])).problems
    assert "episodes" in problem
