"""What an archive holds and where its bytes go, told without decoding it."""

import math
from collections import Counter
from dataclasses import dataclass, field

from trajcode.codecs.checksum import CHECKSUM_BYTES
from trajcode.codecs.registry import codec_numbered
from trajcode.columns import HIDDEN
from trajcode.container.catalog import Archive, Catalog
from trajcode.container.groups import Group
from trajcode.container.records import MODEL
from trajcode.container.schema import Schema, roles_of
from trajcode.episodes import describe_boundaries
from trajcode.roles import STREAM_ROLES, role_of_key
from trajcode.streams import has_streams


@dataclass
class ColumnSummary:
    name: str
    dtype: str
    shape: tuple[int, ...]
    role: str | None
    hidden: bool  # It serves the file's layout.
    joint: bool = False  # Whether it also has a share in the bytes of several columns.
    bytes: int = 0
    codecs: list[str] = field(default_factory=list)
    values: int = 0  # A step has one for each item of the column's shape.
    bits_per_value: float | None = None  # Of its own bytes, and None if it has no values.


@dataclass
class Summary:
    """The file's bytes are those of the payload, the models and the framing."""

    version: int
    format: str
    closed: bool
    partial: bool
    steps: int
    episodes: int | None  # They are not counted where the rows mix several streams.
    episode_rule: str
    blocks: int
    codecs: dict[str, int]  # The number of blocks that use each.
    models: dict[str, str]  # By fingerprint: embedded, detached or fitted.
    impossible_steps: int
    chain_breaks: int
    file_bytes: int
    payload_bytes: int
    model_bytes: int
    framing_bytes: int
    bits_per_step: float | None
    joint_bytes: int
    layout_bytes: int
    columns: list[ColumnSummary]
    members: dict[str, int]  # The bytes of each.


def _share_out(group: Group, schema: Schema, columns: dict[str, ColumnSummary]) -> int:
    """Add a group's bytes to its columns, and give those that belong to no single one."""
    codec, own = codec_numbered(group.codec), tuple(schema[k] for k in group.columns)
    payload = group.payload[: -CHECKSUM_BYTES if codec.checksummed else None]
    sizes: dict[str, int] = getattr(codec.load(), "column_bytes", lambda *_: {})(payload, own)
    joint = len(payload) - sum(sizes.values())
    if len(own) == 1 and not sizes.get(own[0].spec.name):
        sizes, joint = {own[0].spec.name: len(payload)}, 0
    # What is left of a group whose columns have most of its bytes is only its framing.
    joint = joint if joint > sum(sizes.values()) // 8 + 2 * len(own) else 0
    for spec, _, _ in own:
        column = columns[spec.name]
        column.bytes += sizes.get(spec.name, 0)
        column.joint |= joint > 0
        column.codecs += [codec.name] * (codec.name not in column.codecs)
    return joint


def info(archive: Archive) -> Summary:
    """Describe a .trj file, or its bytes. The checksums of its blocks are checked on the way."""
    catalog = Catalog(archive)
    columns: dict[str, ColumnSummary] = {}
    codecs: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    members: Counter[str] = Counter()
    models, file_format, roles = {}, "arrays", {}
    for number in range(len(catalog.blocks)):
        body = catalog.block(number).body
        file_format, roles = body.format, roles_of(body.schema)
        totals.update(layout=len(body.layout))
        totals.update(impossible=body.mismatches.impossible, breaks=body.mismatches.broken_links)
        if body.model:
            models[body.model.fingerprint.hex()] = body.model.origin
        for spec, role, mark in body.schema:
            if spec.name not in columns:
                dtype = (
                    "text or bytes"
                    if spec.dtype == object
                    else "text"
                    if spec.categorical
                    else str(spec.dtype)
                )
                name, hidden = spec.name.lstrip(HIDDEN), spec.name[:1] == HIDDEN
                shown = role_of_key(role) if role else mark if mark in STREAM_ROLES else None
                columns[spec.name] = ColumnSummary(name, dtype, spec.shape, shown, hidden)
            columns[spec.name].values += catalog.blocks[number].extent.steps * math.prod(spec.shape)
        codecs.update({codec_numbered(group.codec).name: 1 for group in body.groups})
        for group in body.groups:
            totals.update(joint=_share_out(group, body.schema, columns))
    for part in catalog.member_parts():
        if part.name.startswith(HIDDEN):
            totals.update(layout=len(part.content))
        else:
            members[part.name] += len(part.content)
    for column in columns.values():
        column.bits_per_value = 8 * column.bytes / column.values if column.values else None
    episodes = sum(entry.extent.episodes for entry in catalog.blocks)
    size, steps = catalog.storage.size, sum(entry.extent.steps for entry in catalog.blocks)
    payload = totals["joint"] + totals["layout"] + members.total()
    payload += sum(column.bytes for column in columns.values())
    model = sum(len(catalog.payload(e)) for e in catalog.index.entries if e.kind == MODEL)
    return Summary(
        version=catalog.storage.version or 0,
        format=file_format,
        closed=catalog.closed,
        partial=catalog.index.partial,
        steps=steps,
        episodes=None if has_streams(roles) else episodes,
        episode_rule=describe_boundaries(roles),
        blocks=len(catalog.blocks),
        codecs=dict(codecs),
        models=models,
        impossible_steps=totals["impossible"],
        chain_breaks=totals["breaks"],
        file_bytes=size,
        payload_bytes=payload,
        model_bytes=model,
        framing_bytes=size - payload - model,
        bits_per_step=8 * size / steps if steps else None,
        joint_bytes=totals["joint"],
        layout_bytes=totals["layout"],
        columns=list(columns.values()),
        members=dict(members),
    )
