"""Digests of steps, and of users' files as their own libraries read them."""

import gzip
import hashlib
import zipfile

import numpy as np

from trajcode.columns import expand
from trajcode.streams import has_streams


def digest(arrays):
    summary = hashlib.sha256()
    for name, column in arrays.items():
        array = expand(column)
        summary.update(repr((name, array.dtype.kind, array.itemsize, array.shape)).encode())
        summary.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    return summary.hexdigest()


def file_digest(path):
    """Of a file or a folder as its own library reads it; of a text file, of its bytes."""
    if path.is_symlink():
        return str(path.readlink())
    if path.suffix == ".gz":
        return hashlib.sha256(gzip.decompress(path.read_bytes())).hexdigest()
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return digest({f.relative_to(path).as_posix(): np.array(file_digest(f)) for f in files})
    if path.suffix == ".npz":
        return digest({name: np.asarray(value) for name, value in np.load(path).items()})
    if path.suffix == ".parquet":
        from pyarrow import parquet

        table = parquet.read_table(path)
        return digest({"rows": np.array(repr(table.to_pylist()))})
    if path.suffix in (".h5", ".hdf5"):
        import h5py

        found = {}

        def visit(name, node):
            found.update({f"{name}@{key}": np.array(node.attrs[key]) for key in sorted(node.attrs)})
            found.update({name: np.array(node[()])} if isinstance(node, h5py.Dataset) else {})

        with h5py.File(path) as file:
            visit("", file)
            file.visititems(visit)
        return digest(found)
    return hashlib.sha256(path.read_bytes()).hexdigest()


def storage_digest(path):
    """Of what `file_digest` leaves out: types, links, filters, orders and metadata."""
    if path.is_dir():
        found = [(p.name, storage_digest(p)) for p in sorted(path.iterdir())]
    elif path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            entries = [(e.filename, e.compress_type, archive.read(e)) for e in archive.infolist()]
            found = archive.comment, entries
    elif path.suffix == ".parquet":
        from pyarrow import parquet

        file = parquet.ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        found = (
            [str(field.type) for field in file.schema_arrow],
            file.metadata.metadata.get(b"added"),
        )
        found += ([(group.num_rows, group.column(0).compression) for group in groups],)
    elif path.suffix in (".h5", ".hdf5"):
        import h5py

        with h5py.File(path) as file:
            found = path.read_bytes()[: file.userblock_size], _hdf5_storage(file)
    else:
        found = file_digest(path)
    return hashlib.sha256(repr(found).encode()).hexdigest()


def _hdf5_storage(group):
    import h5py

    found = []
    for name in group:
        link = group.get(name, getlink=True)
        if not isinstance(link, h5py.HardLink):
            found.append((name, link.path, getattr(link, "filename", None)))
        elif isinstance(node := group[name], h5py.Group):
            found.append((name, _hdf5_storage(node)))
        elif isinstance(node, h5py.Datatype):
            found.append((name, node.dtype.str))
        else:
            settings = ["maxshape", "chunks", "compression", "compression_opts"]
            settings += ["shuffle", "fletcher32"]
            fill = node.fillvalue.item() if node.dtype.kind in "if" else None
            links = h5py.h5o.get_info(node.id).rc
            found.append((name, node.dtype.str, fill, links, [getattr(node, s) for s in settings]))
    return found


def reading_digest(reader):
    """Of an archive's steps and episodes, as a user reads them."""
    if has_streams(reader.roles):
        return digest(
            {str(k): np.array(digest(reader.episode(k))) for k in range(reader.n_episodes)}
        )
    starts = [reader.episode_steps(k, k + 1)[0] for k in range(reader.n_episodes)]
    return digest({**reader.read(), "\0starts": np.array(starts)})
