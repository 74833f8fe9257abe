"""HDF5 datatypes as JSON, and their values as arrays."""

import functools
import json
from typing import Any

import numpy as np
from numpy.lib.format import drop_metadata

from trajcode.columns import MAX_BLOCK_BYTES, Array
from trajcode.errors import InputError, expect, import_extra

h5py = import_extra("h5py", "hdf5", "Working with HDF5")
h5t = h5py.h5t

_descriptions: dict[bytes, str] = {}


def text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def encoded(name: str) -> bytes:
    expect("\0" not in name, "a name holds a NUL")
    return name.encode("utf-8", "surrogateescape")


class Datatype:
    """Values of a fixed size move as they are stored; those of any length, as objects of bytes."""

    def __init__(self, description: Any) -> None:
        self.id = _build(description, outermost=True)
        self.is_text = description[0] == "string" and description[1] is None
        self.items = np.dtype(description[1]) if description[0] == "vlen" else None
        self.is_ragged = self.is_text or self.items is not None
        size = self.id.get_size()
        expect(size <= MAX_BLOCK_BYTES, "a datatype is too large")
        self._buffer = self.id.dtype
        if not self.is_ragged and (self._buffer.itemsize != size or self._buffer.hasobject):
            self._buffer = np.dtype(f"V{size}")
        self.in_memory = h5t.py_create(self._buffer) if self.is_ragged else self.id
        sample = self.empty((0,))
        self.dtype: np.dtype[Any] = drop_metadata(sample.dtype)
        self.shape: tuple[int, ...] = sample.shape[1:]  # Of one value.
        self.is_number = self.dtype.kind in "biufc" and not self.shape

    def empty(self, shape: tuple[int, ...]) -> Array:
        return np.zeros(shape, self._buffer)

    def loaded(self, buffer: Array) -> Array:
        """The values that HDF5 has read into an `empty` array."""
        if not self.is_ragged:
            return buffer.view(self.dtype)
        cells = buffer.flat if self.is_text else (cell.tobytes() for cell in buffer.flat)
        return np.fromiter(cells, object, buffer.size).reshape(buffer.shape)

    def to_store(self, values: Array) -> Array:
        if not self.is_ragged:
            return np.ascontiguousarray(values, self.dtype)
        buffer = self.empty((values.size,))
        for place, cell in enumerate(values.ravel().tolist()):
            data = cell.encode() if isinstance(cell, str) else cell
            expect(isinstance(data, bytes), "a value is missing")
            buffer[place] = data if self.is_text else np.frombuffer(data, self.items)
        return buffer.reshape(values.shape)


@functools.lru_cache(maxsize=1024)
def datatype(description: str) -> Datatype:
    return Datatype(json.loads(description))


def describe(type_id: Any, owner: str) -> str:
    """The argument of `datatype` that builds this type again."""
    key = type_id.encode()
    if key not in _descriptions:
        try:
            description = json.dumps(_describe(type_id, outermost=True), separators=(",", ":"))
            if not datatype(description).id.equal(type_id):
                raise TypeError("a datatype that NumPy does not have")
        except TypeError as error:
            raise InputError(f"{owner} cannot be given back: it has {error}") from error
        _descriptions[key] = description
    return _descriptions[key]


def _describe(type_id: Any, outermost: bool = False) -> list[Any]:
    kind = type_id.get_class()
    if kind in (h5t.INTEGER, h5t.FLOAT):
        return ["number", type_id.dtype.str]
    if kind == h5t.BITFIELD:
        return ["bits", type_id.get_size() * 8, "BE" if type_id.get_order() else "LE"]
    if kind == h5t.STRING and (outermost or not type_id.is_variable_str()):
        size = None if type_id.is_variable_str() else type_id.get_size()
        return ["string", size, type_id.get_cset(), type_id.get_strpad()]
    if kind == h5t.OPAQUE:
        return ["opaque", type_id.get_size(), text(type_id.get_tag())]
    if kind == h5t.ARRAY:
        return ["array", _describe(type_id.get_super()), type_id.get_array_dims()]
    if kind == h5t.VLEN and outermost:
        items = type_id.get_super()
        if items.dtype.kind in "biuf" and items.dtype.isnative:
            return ["vlen", items.dtype.str]
    if kind in (h5t.ENUM, h5t.COMPOUND):
        members = range(type_id.get_nmembers())
        names = [text(type_id.get_member_name(member)) for member in members]
        if kind == h5t.ENUM:
            values = [type_id.get_member_value(member) for member in members]
            return ["enum", _describe(type_id.get_super()), names, values]
        offsets = [type_id.get_member_offset(member) for member in members]
        types = [_describe(type_id.get_member_type(member)) for member in members]
        return ["compound", type_id.get_size(), names, offsets, types]
    if kind == h5t.REFERENCE:
        raise TypeError("references to other objects")
    nested = kind in (h5t.STRING, h5t.VLEN)
    raise TypeError("values of variable length within others" if nested else "an unknown datatype")


def _build(description: Any, outermost: bool = False) -> Any:
    match description:
        case ["number", str(code)] if np.dtype(code).kind in "iuf":
            return h5t.py_create(np.dtype(code)).copy()
        case ["bits", 8 | 16 | 32 | 64 as bits, "LE" | "BE" as order]:
            return getattr(h5t, f"STD_B{bits}{order}").copy()
        case ["string", size, int(charset), int(padding)] if outermost or size in range(1, 1 << 31):
            built = h5t.C_S1.copy()
            built.set_size(h5t.VARIABLE if size is None else size)
            built.set_cset(charset)
            built.set_strpad(padding)
        case ["opaque", int(size), str(tag)]:
            built = h5t.create(h5t.OPAQUE, size)
            built.set_tag(encoded(tag))
        case ["array", items, list(shape)]:
            return h5t.array_create(_build(items), tuple(shape))
        case ["vlen", str(code)] if outermost and np.dtype(code).kind in "biuf":
            return h5t.vlen_create(h5t.py_create(np.dtype(code)))
        case ["enum", base, list(names), list(values)]:
            built = h5t.enum_create(_build(base))
            for name, value in zip(names, values, strict=True):
                built.enum_insert(encoded(name), value)
        case ["compound", int(size), list(names), list(offsets), list(types)]:
            built = h5t.create(h5t.COMPOUND, size)
            for name, offset, member in zip(names, offsets, types, strict=True):
                built.insert(encoded(name), offset, _build(member))
        case _:
            raise ValueError("an unknown datatype")
    return built
