"""Checking that an HDF5 file comes back whole."""

import h5py
from binary_files import assert_same, round_trip

DATASET_SETTINGS = (
    "shape",
    "maxshape",
    "chunks",
    "compression",
    "compression_opts",
    "shuffle",
    "fletcher32",
    "fillvalue",
)


def assert_same_value(new, old):
    assert type(new) is type(old)
    assert new == old if isinstance(old, h5py.Empty) else assert_same(new, old) is None


def assert_same_object(new, old, seen):
    assert type(new) is type(old)
    if old.id in seen:
        assert new.id == seen[old.id]
        return
    seen[old.id] = new.id
    assert list(new.attrs) == list(old.attrs)
    for name in old.attrs:
        assert new.attrs.get_id(name).get_type() == old.attrs.get_id(name).get_type()
        assert_same_value(new.attrs[name], old.attrs[name])
    if isinstance(old, h5py.Dataset):
        assert new.id.get_type() == old.id.get_type()
        for setting in DATASET_SETTINGS:
            assert repr(getattr(new, setting)) == repr(getattr(old, setting)), (old.name, setting)
        assert_same_value(new[()], old[()])
    elif isinstance(old, h5py.Group):
        assert list(new) == list(old)
        for name in old:
            link = old.get(name, getlink=True)
            assert repr(new.get(name, getlink=True)) == repr(link) or isinstance(
                link, h5py.HardLink
            )
            if isinstance(link, h5py.HardLink):
                assert_same_object(new[name], old[name], seen)
    else:
        assert new.dtype == old.dtype


def kept(path):
    back, reader = round_trip(path)
    with h5py.File(path) as old, h5py.File(back) as new:
        assert_same_object(new["/"], old["/"], {})
    return reader
