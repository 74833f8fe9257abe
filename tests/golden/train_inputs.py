"""Inputs that reach every branch of the packed codec's decoder."""

import numpy as np

from trajcode.columns import Categorical


def in_memory():
    step = np.arange(4500)
    scattered = step * step * 2654435761 % 2**32
    few = step[:40]
    pages = {
        "counter": step * 3,  # Two pages of differences.
        "planes": scattered >> 29,
        "repeats": np.array([1e300, -3e-7, 0.1, np.nan, 7e11])[step % 5],
        "wide": np.tile(step[:, None] // 100, 9).astype(">u2"),
    }
    types = {
        "stored": (scattered[100:140] >> 9).astype(np.uint8),
        "nothing": np.zeros((40, 0)),
        "fixed": np.array(["é", "ab", "", "😀"] * 10),
        "text": np.array([[f"note {k}", "é\0" * (k % 3)] for k in few], "T"),
        "objects": np.array(["a", b"\xff", None, "\ud800", b""] * 8, object),
        "labels": Categorical((few % 3 * 2).astype(np.int32), np.array(list("abcde"), "T")),
        "record": np.array([(k, k / 2) for k in few], [("k", "u1"), ("half", "<f4")]),
    }
    return {"packed_pages": (pages, {"fast": True}), "packed_types": (types, {"fast": True})}
