"""Creating the objects, links and attributes of an HDF5 file."""

import math
from typing import Any

import numpy as np

from trajcode.columns import MAX_BLOCK_BYTES, Array
from trajcode.errors import expect
from trajcode.formats.hdf5.datatypes import datatype, encoded, h5py
from trajcode.formats.hdf5.tree import KEPT_FILTERS, Kind, Node, Shape

h5a, h5d, h5g, h5p, h5s, h5z = (getattr(h5py, f"h5{part}") for part in "adgpsz")

#: The runs of rows of each attribute that has values, by its node's path and its name.
_AttributeRows = dict[tuple[str, str], list[Array]]


def build(file: Any, nodes: list[Node], attributes: _AttributeRows) -> None:
    """Create the nodes with their attributes. Datasets are left to be filled."""
    utf8 = h5p.create(h5p.LINK_CREATE)
    utf8.set_char_encoding(h5py.h5t.CSET_UTF8)
    groups: list[Any] = []
    for place, node in enumerate(nodes):
        kind, name = node.kind, encoded(node.path.rpartition("/")[2])
        del groups[kind.depth :]
        link = None if name.isascii() else utf8
        if not groups:
            item = h5g.open(file.id, b"/")
        elif kind.what == "group":
            item = h5g.create(groups[-1], name, link, group_settings(kind, h5p.GROUP_CREATE))
        elif kind.what == "dataset":
            item = _create_dataset(groups[-1], name, link, node)
        elif kind.what == "datatype":
            (item := datatype(kind.type).id.copy()).commit(groups[-1], name, lcpl=link)
        elif kind.what == "hard":
            target = nodes[node.rows]
            sound = node.rows < place and target.kind.what in ("group", "dataset", "datatype")
            expect(sound, "an HDF5 link leads nowhere")
            groups[-1].links.create_hard(name, file.id, encoded(target.path or "/"), lcpl=link)
            continue
        else:
            links = groups[-1].links
            create = {"soft": links.create_soft, "external": links.create_external}[kind.what]
            create(name, *map(encoded, kind.target), lcpl=link)
            continue
        _write_attributes(item, node, attributes)
        if kind.what == "group":
            groups.append(item)


def group_settings(kind: Kind, purpose: Any) -> Any:
    settings = h5p.create(purpose)
    settings.set_link_creation_order(kind.orders[0])
    settings.set_attr_creation_order(kind.orders[1])
    settings.set_obj_track_times(False)
    return settings


def _space(shape: Shape | None, most: Shape | None = None) -> Any:
    if shape is None:
        return h5s.create(h5s.NULL)
    return h5s.create_simple(tuple(shape), most) if shape else h5s.create(h5s.SCALAR)


def _write_attributes(item: Any, node: Node, attributes: _AttributeRows) -> None:
    for name, described, shape in node.kind.attributes:
        held, runs = datatype(described), attributes.get((node.path, name))
        attribute = h5a.create(item, encoded(name), held.id, _space(shape))
        if runs:
            attribute.write(held.to_store(np.concatenate(runs, dtype=held.dtype)), held.in_memory)


def _create_dataset(parent: Any, name: bytes, link: Any, node: Node) -> Any:
    def absolute(sizes: Shape) -> Shape:
        sizes = (node.rows, *sizes[1:]) if sizes and sizes[0] == 0 else sizes
        return tuple(h5s.UNLIMITED if size == -1 else size for size in sizes)

    held, storage = datatype(node.kind.type), node.kind.storage
    assert storage is not None
    settings = h5p.create(h5p.DATASET_CREATE)
    settings.set_attr_creation_order(node.kind.orders[1])
    settings.set_obj_track_times(False)
    if storage.chunk:
        settings.set_chunk(chunk := absolute(storage.chunk))
        expect(math.prod(chunk) * held.id.get_size() < 4 * MAX_BLOCK_BYTES, "a chunk is too large")
    elif not held.is_ragged:
        settings.set_fill_time(h5d.FILL_TIME_NEVER)  # Every value is about to be written.
    for code, flags, values in storage.filters:
        expect(code in KEPT_FILTERS, "an HDF5 filter is unknown")
        if code == h5z.FILTER_SZIP:
            method, pixels = values
            expect(pixels in range(2, 33, 2), "an SZIP setting is wrong")  # HDF5 divides by it.
            settings.set_szip(method & (h5z.SZIP_EC_OPTION_MASK | h5z.SZIP_NN_OPTION_MASK), pixels)
        else:
            settings.set_filter(code, flags, tuple(values) if code == h5z.FILTER_DEFLATE else ())
    if storage.fill is not None:
        expect(held.is_number, "a fill value is not a number")
        fill = np.frombuffer(bytes.fromhex(storage.fill), held.dtype)
        settings.set_fill_value(fill.reshape(1).view(held.empty((0,)).dtype))
    return h5d.create(
        parent, name, held.id, _space(node.shape, absolute(storage.most)), settings, link
    )
