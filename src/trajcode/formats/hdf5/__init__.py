"""HDF5 files."""

from trajcode.formats.hdf5.reading import read
from trajcode.formats.hdf5.writing import restore, write
from trajcode.formats.step_arrays import steps

__all__ = ["read", "restore", "steps", "write"]
