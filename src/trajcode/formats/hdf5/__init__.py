"""HDF5 files."""

from trajcode.formats.hdf5.datasets import read, restore, steps, write

__all__ = ["read", "restore", "steps", "write"]
