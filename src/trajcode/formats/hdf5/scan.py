"""Listing the objects, links and attributes of an HDF5 file.

h5py's low-level interface keeps types exact, follows no link, and is several times faster on files
with a group for every episode.
"""

import math
from typing import Any

from trajcode.columns import Array
from trajcode.errors import InputError, LimitError
from trajcode.formats.hdf5.datatypes import Datatype, datatype, describe, h5py, text
from trajcode.formats.hdf5.tree import KEPT_FILTERS, DatasetStorage, Kind, Node, Shape, split_name

h5a, h5d, h5g, h5l, h5p, h5s, h5z = (getattr(h5py, f"h5{part}") for part in "adglpsz")

#: The most that a file's datasets may declare beyond what its bytes could expand to.
MAX_UNWRITTEN_BYTES = 1 << 34
_BEST_RATIO = 2000

#: The values of attributes, by their node's path and their name.
Attributes = dict[tuple[str, str], Array]


def scan(file: Any) -> tuple[list[Node], Attributes]:
    """The nodes, each before its children, and those of their attributes that have values."""
    nodes: list[Node] = []
    attributes: Attributes = {}
    kinds: dict[Kind, Kind] = {}
    places = {h5py.h5o.get_info(file.id).addr: 0}

    def visit(parent: Any, name: bytes, link: int, address: int, path: str, depth: int) -> None:
        stem, number = split_name(path.rpartition("/")[2])
        place, rows, item = (depth, stem, number >= 0), 0, None
        if link == h5l.TYPE_SOFT:
            kind = Kind("soft", *place, (text(parent.links.get_val(name)),))
        elif link == h5l.TYPE_EXTERNAL:
            kind = Kind("external", *place, tuple(map(text, parent.links.get_val(name))))
        elif link != h5l.TYPE_HARD:
            raise InputError(f"{path} is a link of an unknown class")
        elif depth and (rows := places.setdefault(address, len(nodes))) < len(nodes):
            kind = Kind("hard", *place)
        else:
            item = h5py.h5o.open(parent, name)
            kind, rows, values = _inspect(item, path or "/", place)
            attributes.update({(path, attribute): value for attribute, value in values})
        nodes.append(Node(path, kinds.setdefault(kind, kind), rows))
        if kind.what == "group":
            for child in _links(item, kind.orders[0]):
                visit(item, *child, f"{path}/{text(child[0])}", depth + 1)

    visit(file.id, b"/", h5l.TYPE_HARD, 0, "", 0)
    _check_sizes([node for node in nodes if node.shape], file.id.get_filesize())
    return nodes, attributes


def _check_sizes(datasets: list[Node], file_bytes: int) -> None:
    def size(node: Node) -> int:
        return math.prod(node.shape or ()) * datatype(node.kind.type).id.get_size()

    if (declared := sum(map(size, datasets))) > MAX_UNWRITTEN_BYTES + _BEST_RATIO * file_bytes:
        largest = max(datasets, key=size)
        raise LimitError(
            f"it declares {declared:,} bytes, {largest.path} with the shape {largest.shape}, but "
            "nearly none of it was written"
        )


def _index(tracked: int) -> int:
    return h5py.h5.INDEX_CRT_ORDER if tracked else h5py.h5.INDEX_NAME


def _links(group: Any, tracked: int) -> list[tuple[bytes, int, int]]:
    links: list[tuple[bytes, int, int]] = []
    group.links.iterate(
        lambda name, info: links.append((name, info.type, info.u)),
        info=True,
        idx_type=_index(tracked),
    )
    return links if tracked else sorted(links, key=lambda link: split_name(text(link[0])))


def _inspect(
    item: Any, path: str, place: tuple[int, str, bool]
) -> tuple[Kind, int, list[tuple[str, Array]]]:
    """An object's kind, its rows, and the values of its attributes."""
    settings = item.get_create_plist()
    is_group = isinstance(item, h5g.GroupID)
    orders = (
        settings.get_link_creation_order() if is_group else 0,
        settings.get_attr_creation_order(),
    )
    names: list[bytes] = []
    h5a.iterate(item, names.append, index_type=_index(orders[1]))
    attributes, values = [], []
    for name in names:
        attribute = h5a.open(item, name)
        described = describe(attribute.get_type(), f"the attribute {text(name)!r} of {path}")
        attributes.append((text(name), described, shape := attribute.shape))
        if shape is not None and 0 not in shape:
            held = datatype(described)
            attribute.read(buffer := held.empty(shape), held.in_memory)
            values.append((text(name), held.loaded(buffer)))
    common = *place, (), orders, tuple(attributes)
    if is_group:
        return Kind("group", *common), 0, values
    if not isinstance(item, h5d.DatasetID):
        return Kind("datatype", *common, describe(item, path)), 0, values
    described = describe(item.get_type(), path)
    rows, storage = _storage(item, path, settings, datatype(described))
    return Kind("dataset", *common, described, storage), rows, values


def _storage(dataset: Any, path: str, settings: Any, held: Datatype) -> tuple[int, DatasetStorage]:
    layout, space = settings.get_layout(), dataset.get_space()
    if layout == h5d.VIRTUAL or settings.get_external_count():
        raise InputError(f"{path} cannot be given back: its values lie in other files")
    if (shape := space.shape) is None:
        return 0, DatasetStorage(None, (), None, (), None)
    rows = shape[0] if shape else 0

    def relative(sizes: Shape) -> Shape:
        sizes = tuple(-1 if size == h5s.UNLIMITED else size for size in sizes)
        return (0, *sizes[1:]) if sizes[:1] == (rows,) else sizes

    filters = []
    for place in range(settings.get_nfilters()):
        code, flags, values, name = settings.get_filter(place)
        if not h5z.filter_avail(code):
            raise InputError(f"{path} is compressed with the plug-in {text(name) or code}")
        if code in KEPT_FILTERS:
            # HDF5 derives the other parameters from the dataset.
            given = {h5z.FILTER_DEFLATE: 1, h5z.FILTER_SZIP: 2}.get(code, 0)
            filters.append((code, flags, values[:given]))
    fill = None
    if held.is_number and settings.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED:
        settings.get_fill_value(value := held.empty((1,)))
        fill = value.tobytes().hex()
    chunk = relative(settings.get_chunk()) if layout == h5d.CHUNKED else None
    most = relative(space.get_simple_extent_dims(maxdims=True))
    return rows, DatasetStorage(relative(shape), most, chunk, tuple(filters), fill)
