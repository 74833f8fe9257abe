"""The numbers that stand for things in a file. Once released, an id never changes its meaning.

The ids of roles and types are in `schema`, and those of records in `records`.
"""

from collections.abc import Mapping

from trajcode.errors import CorruptError

FINGERPRINT_BYTES = 8

#: What was encoded. "arrays" is a mapping in memory.
FORMAT_IDS = {
    "arrays": 0, "csv": 1, "tsv": 2, "npz": 3, "parquet": 4, "hdf5": 5, "minari": 6, "folder": 7,
    "jsonl": 8, "zarr": 9, "npy": 10,
}  # fmt: skip

#: A block's model is given and in the file, given and kept apart, or fitted to the steps.
ORIGIN_IDS = {"embedded": 0, "detached": 1, "fitted": 2}


def named(number: int, ids: Mapping[str, int], what: str) -> str:
    """The name that has this id. One that a later release added is refused by its number."""
    for name, known in ids.items():
        if known == number:
            return name
    raise CorruptError(
        f"a block has {what} {number}, and this release knows {', '.join(ids)}: upgrade trajcode"
    )
