"""The named constants of the format, as opposed to the encoder's tuning knobs.

Golden files show that the decoders have not changed, but no small file reaches a limit or the last
entry of a table. So the values are pinned as well, in digests.json.
"""

import hashlib
import importlib
import inspect
import re

import numpy as np

#: By module, the names of its format constants. None means all that it has.
NAMES = {
    "columns": "HIDDEN MAX_COLUMNS MAX_BLOCK_STEPS MAX_BLOCK_BYTES",
    "episodes": "_TRUE_WORDS",
    "optional_columns": None,
    "container.block": None,
    "container.groups": None,
    "container.ids": None,
    "container.parts": None,
    "container.records": "MAGIC BLOCK MODEL MEMBER INDEX MAX_RECORD_BYTES _MARKER",
    "container.schema": "_ROLE_IDS _STREAM_ROLE_IDS _TYPE_CODES _ROLE_MASK _NAMED_AS_ROLE "
    "_CATEGORICAL _SHAPED _WALKED _MAX_DIMENSIONS",
    "packing.compressors": "_STORED _ZSTD _CONSTANT _PCODEC",
    "packing.number_layouts": "_WHOLE _FEATURES _DIGITS _MIN_ROWS _MAX_FEATURES _MAX_DIGITS "
    "_MAX_POWER _NO_DECIMAL",
    "coders.adaptive_mdp": None,
    "coders.huffman_walk": "_LONGEST",
    "coders.phrases": None,
    "coders.policy_walk": "MAX_ACTIONS _SLOW_STEP _SLOW_VISITS _FAST_VISITS _FIRST_SHARE "
    "_LEAST_SHARE _MEMORY",
    "coders.rans": "MAX_LANES",
    "coders.rans_kernels": "LOWEST_STATE",
    "coders.steps": None,
    "coders.walks": "PRECISION START MAX_EDGES MAX_DEGREE",
    "codecs.checksum": None,
    "codecs.opened": "_MAX_DEPTH",
    "codecs.frames.answers": None,
    "codecs.frames.camera_kernels": None,
    "codecs.frames.drawn": "_MOST_GUESS_BITS _MOST_SHELF_BITS",
    "codecs.frames.family": "_MOST_CHANNELS _LEAST_SIDE _LEVELS",
    "codecs.frames.guesses": None,
    "codecs.frames.methods": "ZSTD DRAWN CAMERA",
    "codecs.frames.order": "_AGE _MOST_SUCCESSOR_BITS",
    "codecs.frames.order_kernels": None,
    "codecs.frames.pixel_kernels": None,
    "codecs.frames.raster": None,
    "codecs.learned.engine": "_CODE_BYTES _TRUSTED_COUNT _FIRST_RISK _FIRST_WEIGHTS _FIRST_KEYS",
    "codecs.learned.forms": None,
    "codecs.learned.keys": None,
    "codecs.learned.mixing": None,
    "codecs.learned.plans": None,
    "codecs.learned.sections": "_MAX_GIVEN",
    "codecs.learned.strings": "_TEXT _BYTES _MISSING _SEPARATOR _MODELLED_TEXT",
    "codecs.learned.text_model": "_MAX_TABLE_BITS _ORDERS",
    "codecs.packed.fixed_items": "_TEXT _BYTES _NONE",
    "codecs.packed.pages": "_ROWS _PLANES _PLANE_DIFFERENCES",
    "codecs.streams.payload": "CODEC_ID MAX_STEPS _MAX_AXES",
    "codecs.vectors.constants": None,
    "codecs.walk.notes": "_SHORT_LIST _MAX_TIME_LIMIT",
    "codecs.walk.ready_tables": "_ABSENT _INTEGERS _FLOATS",
    "codecs.walk.walk_table": "MAX_WEIGHT",
    "formats.delimited.layout": "MAX_TEXT_BYTES ENCODINGS SHORTEST LITERAL SHORTEST_SINGLE "
    "SIGNIFICANT PLACES UNQUOTED QUOTED QUOTED_IF_NEEDED FLAG_WORDS MOST _SETTING_BITS",
    "formats.hdf5.tree": "KEPT_FILTERS",
    "formats.jsonl.layout": "_COLUMNS _TEXT_OF_STEPS _TEXT_OF_BATCHES _TEMPLATE MOST_PLAIN_BYTES "
    "_LZMA",
}


def constants():
    """Each as text, by module and name. A table is its digest."""
    found = {}
    for path, names in NAMES.items():
        module = importlib.import_module(f"trajcode.{path}")
        own = " ".join(re.findall(r"(?m)^([A-Z_][A-Z_0-9, ]*) = ", inspect.getsource(module)))
        for name in (names or own.replace(",", " ")).split():
            value = getattr(module, name)
            if isinstance(value, np.ndarray):
                found[f"{path}.{name}"] = hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
            elif not isinstance(value, np.dtype):
                found[f"{path}.{name}"] = str(value)
    return found
