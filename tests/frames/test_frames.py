"""Images come back exactly, and each distinct frame is paid for once."""

import io

import numpy as np
import pytest
import zstandard
from golden.frames_inputs import game, photographs, scrambled, stacked
from PIL import Image

import trajcode as tc
from trajcode import columns
from trajcode.archive import held_piece
from trajcode.codecs.frames import distinct, methods, open_pages
from trajcode.columns import same_steps

COLOUR, ACTION = game(200)
GREY = COLOUR[..., 0]
PHOTOGRAPHS = photographs(40, 32, 40)


def size_of(steps, **options):
    data = tc.encode(steps, **options)
    assert same_steps(tc.decode(data), steps)
    return len(data)


def channels_first(frames):
    return np.moveaxis(frames, -1, -3)


def with_axes_merged(steps, axis):
    return {
        name: column.reshape(*column.shape[:axis], -1, *column.shape[axis + 2 :])
        for name, column in steps.items()
    }


@pytest.mark.parametrize(
    ("frames", "steps"),
    [
        (GREY, stacked(GREY, 4, 1)),
        (GREY, stacked(GREY, 4, -1)),
        (GREY, {"state": stacked(GREY, 3, -1)["next_state"]}),
        (GREY, dict(reversed(stacked(GREY[..., None], 4, 1).items()))),
        (GREY, {"video": GREY[:200].reshape(4, 50, 20, 27)}),
        (COLOUR, stacked(COLOUR, 2, 1)),
        (COLOUR, with_axes_merged(stacked(COLOUR, 4, -2), 3)),
        (COLOUR, with_axes_merged(stacked(channels_first(COLOUR), 3, 1), 1)),
        (PHOTOGRAPHS, stacked(PHOTOGRAPHS, 3, 1)),
        (PHOTOGRAPHS, {"state": channels_first(PHOTOGRAPHS)}),
        (COLOUR, {"state": COLOUR.astype(np.float32)}),
        (COLOUR, {"state": COLOUR.astype(">i8")}),
        (COLOUR, {"state": COLOUR / 255}),
        (COLOUR, {"state": COLOUR.astype(np.float32) * np.float32(1 / 255)}),
        (COLOUR, {"state": COLOUR.astype(np.float32) / 127.5 - 1}),
        (COLOUR, {"state": (COLOUR / 255).astype(np.float16)}),
        (COLOUR, {"state": np.asfortranarray(COLOUR)}),
    ],
)
def test_frames_cost_the_same_however_they_are_held(frames, steps):
    levels = 2100 if steps[next(iter(steps))].dtype.kind == "f" else 0
    assert size_of(steps) <= 1.1 * size_of({"state": frames}) + 150 + levels


def test_both_kinds_of_frame_beat_a_general_compressor():
    for frames, share in (COLOUR, 0.7), (PHOTOGRAPHS, 0.75):
        assert size_of({"state": frames}) < share * len(zstandard.compress(frames.tobytes(), 19))


def test_cameras_are_predicted_each_from_its_own_frames():
    other = photographs(40, 32, 40)[::-1, ::-1] ^ 1
    apart = size_of({"left": PHOTOGRAPHS}) + size_of({"right": other})
    assert size_of({"left": PHOTOGRAPHS, "right": other}) <= apart
    assert size_of({"both": np.stack([PHOTOGRAPHS, other], 1)}) < 1.1 * apart


def test_holes_in_depth_cost_little_more_than_their_places():
    depth = photographs(20, 32, 40, 1, gain=2)[..., 0] + 3000
    holed = depth * (scrambled(*depth.shape, modulus=32) > 0).astype(np.uint16)
    assert size_of({"depth": holed}) < size_of({"depth": depth}) + depth.size * 0.4 / 8


@pytest.mark.parametrize("fast", [False, True])
def test_noise_costs_no_more_than_under_zstd(fast):
    noise = scrambled(30, 48, 48, 3, modulus=256).astype(np.uint8)
    assert size_of({"state": noise}, fast=fast) < len(zstandard.compress(noise.tobytes())) + 160


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("odd", [-0.0, np.nan, 0.5, -1, 256, 65536, np.inf])
def test_one_odd_value_comes_back(odd, fast):
    frames = GREY[:30].astype(np.float32)
    frames[17, 3, 3] = odd
    size_of({"state": frames[:-1], "next_state": frames[1:]}, fast=fast)


@pytest.mark.parametrize(
    "shape", [(0, 16, 16), (1, 16, 16), (2, 5, 16, 17, 7), (3, 1024), (2, 16, 16, 0)]
)
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">u2", "f2"])
def test_shape_is_only_a_hint(shape, dtype):
    for modulus in (1, 2, 50_000):
        size_of({"x": scrambled(*shape, modulus=modulus).astype(dtype)})


def test_images_that_are_already_compressed_stay_as_they_are():
    files = [io.BytesIO() for _ in range(5)]
    for file, frame in zip(files, PHOTOGRAPHS, strict=False):
        Image.fromarray(frame).save(file, "png")
    cells = np.array([file.getvalue() for file in files], object)
    assert size_of({"state": cells}) < sum(map(len, cells)) + 150


def test_frames_with_one_hash_are_told_apart(monkeypatch):
    expected = tc.encode(stacked(GREY[:30], 2, 1))
    monkeypatch.setattr(distinct, "xxhash", type("Same", (), {"xxh3_64_intdigest": len}))
    assert tc.encode(stacked(GREY[:30], 2, 1)) == expected


def test_the_bytes_do_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr(methods, "_CAMERA_PAGE_SAMPLES", 1)
    monkeypatch.setattr(methods, "_FAST_PAGE_BYTES", 8000)
    steps = {"camera": PHOTOGRAPHS, "screen": COLOUR[:40]}
    for fast in (False, True):
        data = tc.encode(steps, threads=1, fast=fast)
        assert tc.encode(steps, threads=3, fast=fast) == data
        assert same_steps(tc.decode(data, threads=3), steps)


@pytest.mark.parametrize("axes", [(3,), (4,), (2, 2)])
def test_the_frames_of_vector_environments_are_taken(axes):
    count = np.prod(axes)
    frames = np.stack([np.roll(GREY, 5 * k, axis=2)[k : k + 61] for k in range(count)], 1)
    frames, flags = frames.reshape(61, *axes, 20, 27), np.zeros((60, *axes), bool)
    flags[-1] = True
    steps = {"state": frames[:-1], "next_state": frames[1:], "terminated": flags}
    assert size_of(steps) < 1.2 * count * size_of({"state": GREY[:61]})


@pytest.fixture
def small_blocks(monkeypatch):
    """Pieces of 4 stacked steps, and blocks of about 37 distinct frames."""
    monkeypatch.setattr(columns, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(held_piece, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(held_piece, "_ENOUGH_FRAMES", 1)
    return {**stacked(GREY, 4, 1), "action": ACTION, "terminated": np.arange(200) % 70 == 69}


def test_a_block_is_bounded_by_its_distinct_frames(small_blocks, tmp_path):
    with tc.Writer(tmp_path / "log.trj") as writer:
        for start in range(0, 200, 7):
            writer.append(
                {name: column[start : start + 7] for name, column in small_blocks.items()}
            )
            assert writer.n_steps == min(start + 7, 200)
    np.savez(tmp_path / "log.npz", **small_blocks)
    assert tc.encode(small_blocks, threads=1) == tc.encode(small_blocks, threads=3)
    shares = []
    from_file = tc.encode_file(tmp_path / "log.npz", progress=shares.append)
    assert shares == sorted(shares) and len(shares) > 10 and shares[-1] == 1
    for archive in (tmp_path / "log.trj", from_file, tc.encode(small_blocks)):
        reader = tc.Reader(archive)
        assert 3 <= len(reader.catalog.blocks) <= 5
        assert same_steps(reader.read(), small_blocks)
        assert reader.n_episodes == 3


def test_flush_writes_the_frames_that_are_held(small_blocks, tmp_path):
    first = {name: column[:9] for name, column in small_blocks.items()}
    with tc.Writer(tmp_path / "log.trj") as writer:
        writer.append(first)
        writer.flush()
        assert same_steps(tc.Reader(tmp_path / "log.trj").read(), first)


def test_an_interrupted_block_loses_and_repeats_no_step(small_blocks, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with tc.Writer(tmp_path / "log.trj") as writer:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(methods, "smallest_pages", interrupt)
            writer.append(small_blocks)
        done = writer.n_steps
        writer.append({name: column[done:] for name, column in small_blocks.items()})
    assert 0 < done < 200
    assert same_steps(tc.decode(tmp_path / "log.trj"), small_blocks)


def test_frames_may_change_their_kind_on_the_way(small_blocks):
    frames = GREY.astype(np.float32)
    frames[50:100] /= 255
    frames[100:120] += 0.1
    size_of({"state": frames})


def test_a_fast_file_decodes_only_the_pages_that_are_read(monkeypatch):
    monkeypatch.setattr(methods, "_FAST_PAGE_BYTES", 4 * GREY[0].nbytes)
    steps, checked = {**stacked(GREY, 2, 1), "reward": ACTION / 2}, []
    reader, rows = tc.Reader(tc.encode(steps, fast=True)), np.array([150, 3, 150])
    monkeypatch.setattr(open_pages, "verify", lambda values, _: checked.append(values))
    assert same_steps(reader.read(columns=["reward"]), {"reward": steps["reward"]})
    assert not checked
    assert same_steps(reader.take(rows), {name: column[rows] for name, column in steps.items()})
    assert 2 <= len(checked) <= 6  # At most three pages a row.
    assert same_steps(reader.take(np.arange(1, 200)[::-1]), {n: c[:0:-1] for n, c in steps.items()})
    checked.clear()
    assert same_steps(reader.take(rows), {name: column[rows] for name, column in steps.items()})
    assert not checked  # Pages that were read together are kept.
