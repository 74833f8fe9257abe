"""How well the states of some rows follow from those of others."""

import numpy as np

from trajcode.columns import Array, Frames, comparable, expand
from trajcode.episodes import chain_breaks
from trajcode.roles import Roles, paired_parts
from trajcode.streams import Table, id_numbers

_WIDEST_LABEL = 8  # More whole numbers than this are measurements, such as pixels.


def roughness(columns: Table, roles: Roles, earlier: Array, later: Array) -> float:
    """How ill the states of some rows follow from those of others. It serves only to compare."""
    if paired_parts(roles):
        return float(chain_breaks(columns, roles, earlier, later).sum())
    column = columns[roles["state"]]
    values = expand if isinstance(column, Frames) else comparable
    these, those = (values(column[rows]).reshape(len(rows), -1) for rows in (earlier, later))
    if these.dtype.kind == "f" or (these.dtype.kind in "biu" and these.shape[1] > _WIDEST_LABEL):
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(abs(these.astype("f4") - those), posinf=0).mean(dtype="f8"))
    values_of_pairs = [*these.T[:_WIDEST_LABEL], *those.T[:_WIDEST_LABEL]]
    return float(id_numbers(values_of_pairs).max() + 1) if values_of_pairs else 0.0
