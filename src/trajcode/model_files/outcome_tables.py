"""Models and policies as CSV tables, with one outcome a row."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trajcode import sparse
from trajcode.columns import Array, Steps, take_rows
from trajcode.errors import LimitError, ModelError, some_of
from trajcode.formats.delimited.formulas import without_apostrophes
from trajcode.formats.registry import read_steps, write_steps
from trajcode.mdp.checks import ROUNDING
from trajcode.mdp.model import MAX_PAIRS
from trajcode.roles import bare_name, find_roles

_ROLES = ("state", "action", "next_state", "reward", "terminated")
_OTHER_NAMES = {
    "probability": ("probability", "probabilities", "prob", "probs", "p", "transitionprobability"),
    "initial": ("initial", "initialprobability", "start", "startprobability", "p0"),
    "policy": ("policy", "pi"),
    "time_limit": ("timelimit",),
}
_MISSING = ("", "na", "n/a", "nan", "null", "none")
_FLAGS = {"true": "1", "yes": "1", "t": "1", "y": "1", "false": "0", "no": "0", "f": "0", "n": "0"}


def read_model(path: Path, select: Mapping[str, object]) -> dict[str, Any]:
    """The arguments of `MDP.from_outcomes`, and the policy."""
    table, others = _recognise(_selected(_read_rows(path), select))
    unknown = others.keys() - {bare_name(name) for name in select}
    # A plain Markov chain has no actions, but an unknown column might hold them.
    if "state" in table and not unknown:
        table.setdefault("action", np.zeros(len(table["state"]), np.int64))
    for role in ("state", "action", "next_state", "probability"):
        if role not in table:
            raise ModelError(
                f"no column holds the {role}: a model has state, action, next_state and probability"
            )
    if "reward" not in table and unknown:
        raise ModelError(f"no column holds the reward; is it one of {some_of(others)}?")
    return _model(table, others, path)


def read_policy(path: Path) -> Array | None:
    """The policy of a model's table, a list of state, action and probability, or a matrix."""
    columns = _read_rows(path)
    table, _ = _recognise(columns)
    if "next_state" in table:
        return read_model(path, {}).get("policy")
    chance = table.get("policy", table.get("probability"))
    if "state" in table and "action" in table and (chance is not None or len(columns) == 2):
        state, action = _places("state", table["state"]), _places("action", table["action"])
        shape = int(state.max()) + 1, int(action.max()) + 1
        chance = np.ones(len(state)) if chance is None else _numbers("probability", chance)
        return _policy(chance, state, action, shape)
    return _matrix(columns, table.get("state"))


def _places(name: str, column: Array) -> Array:
    """Indices if they count from 0, and otherwise the places of numbers in rising order."""
    labels, (places,) = _numbered(**{name: column})
    if labels.dtype.kind == "U":
        raise ModelError(
            f"its {name}s have names, whose order only the model knows: "
            "give the model's table a policy column instead"
        )
    return labels[places] if labels.dtype.kind in "iu" and labels[0] == 0 else places


def _matrix(columns: Steps, states: Array | None) -> Array:
    """A matrix, without the row and the column of labels that pandas writes around it."""
    first, *others = columns.values()
    if states is None and others:
        rest = np.sum([_numbers("probability", column) for column in others], axis=0)
        if _are_laws(rest) and _are_labels(_labels(first), rest):
            states = first
    cells = [_numbers("probability", column) for column in columns.values() if column is not states]
    matrix = np.stack(cells, axis=1)
    if states is not None:
        order = _numbered(state=states)[1][0]
        if len(np.unique(order)) < len(order):
            raise ModelError("a state has two rows, and no column holds the probability")
        return matrix[np.argsort(order)]
    counted = matrix.shape[1] > 2 and np.array_equal(matrix[0], np.arange(matrix.shape[1]))
    return matrix[1:] if counted else matrix


def _are_labels(first: Array, rest: Array) -> bool:
    """Whether a first column names or counts rows whose other cells have these sums."""
    return first.dtype.kind == "U" or (
        bool(np.all(np.diff(first) == 1)) and not _are_laws(rest + first)
    )


def _are_laws(totals: Array) -> bool:
    return bool(np.all((np.abs(totals - 1) <= ROUNDING) | (totals == 0)))


def write_model(path: Path, fields: Mapping[str, Array]) -> None:
    """Rows of probability zero name the states and actions that no outcome would put in order."""
    n_states, n_actions = len(fields["initial"]), int(fields["n_actions"])
    idle = np.setdiff1d(np.arange(n_states), fields["state"])
    unseen = np.setdiff1d(np.arange(n_actions), fields["action"][fields["state"] == 0])
    idle = idle[idle > 0]
    state = np.concatenate([np.zeros_like(unseen), idle])
    action = np.concatenate([unseen, np.zeros_like(idle)])
    blank = {"state": state, "action": action, "next_state": state}
    rows = {
        name: np.append(fields[name], blank.get(name, np.zeros(len(state), fields[name].dtype)))
        for name in (*_ROLES, "probability")
    }
    rows = take_rows(rows, np.lexsort((rows["action"], rows["state"])))
    rows["initial"] = fields["initial"][rows["state"]]
    if "policy" in fields:
        rows["policy"] = fields["policy"][rows["state"], rows["action"]]
    if "time_limit" in fields:
        rows["time_limit"] = np.full(len(rows["state"]), fields["time_limit"])
    for name in blank:
        if (labels := fields.get(f"{name.removeprefix('next_')}_labels")) is not None:
            rows[name] = labels[rows[name]]
    write_steps("csv", path, [rows], 1)


def _read_rows(path: Path) -> Steps:
    """The table without its empty rows and columns."""
    columns = {name: without_apostrophes(column) for name, column in read_steps(path).items()}
    filled = {name: ~_missing(column) for name, column in columns.items()}
    if not any(cells.any() for cells in filled.values()):
        raise ModelError("it has no rows")
    kept = {name: column for name, column in columns.items() if filled[name].any()}
    return take_rows(kept, np.any(list(filled.values()), axis=0))


def _selected(columns: Steps, select: Mapping[str, object]) -> Steps:
    names = {bare_name(name): name for name in columns}
    for key, value in select.items():
        if bare_name(key) not in names:
            raise ModelError(f"it has no column {key!r}; there are {some_of(map(repr, columns))}")
        column = _labels(columns[names[bare_name(key)]])
        wanted = _labels(np.array([str(value)]))[0]
        rows = column == (str(value) if column.dtype.kind == "U" else wanted)
        if not rows.any():
            raise ModelError(f"no row has {key} = {value}")
        columns = take_rows(columns, rows)
    return columns


def meanings(names: Collection[str]) -> dict[str, str]:
    """For each part of a model, the one among these names that usually stands for it."""
    found = {role: name for role, name in find_roles(names).items() if role in _ROLES}
    others = {bare_name(name): name for name in names if name not in found.values()}
    for meaning, usual in _OTHER_NAMES.items():
        if name := next((name for name in usual if name in others), None):
            found[meaning] = others[name]
    return found


def _recognise(columns: Steps) -> tuple[Steps, Steps]:
    """The columns that have a meaning, under its name; and the others, under plain names."""
    known = meanings(columns)
    others = {bare_name(name): c for name, c in columns.items() if name not in known.values()}
    return {meaning: columns[name] for meaning, name in known.items()}, others


def _model(table: Steps, others: Steps, path: Path) -> dict[str, Any]:
    states, (state, next_state) = _numbered(state=table["state"], next_state=table["next_state"])
    actions, (action,) = _numbered(action=table["action"])
    probability = _numbers("probability", table["probability"])
    _refuse_several(state * len(actions) + action, probability, others, path)
    fields = {
        "state": state,
        "action": action,
        "next_state": next_state,
        "probability": probability,
        "n_actions": len(actions),
        "state_labels": states,
        "action_labels": actions,
    }
    if "reward" in table:
        fields["reward"] = _numbers("reward", table["reward"])
    if "terminated" in table:
        fields["terminated"] = np.nan_to_num(_numbers("terminated", table["terminated"], True))
    if "initial" in table:
        fields["initial"] = _one_each("initial", table["initial"], state, len(states))
    else:
        acting = np.bincount(state, probability, len(states)) > 0
        fields["initial"] = acting / max(acting.sum(), 1)
    if "policy" in table:
        fields["policy"] = _policy(table["policy"], state, action, (len(states), len(actions)))
    if "time_limit" in table:
        limit = _one_each("time_limit", table["time_limit"], np.zeros_like(state), 1).item()
        fields["time_limit"] = int(limit) if limit.is_integer() else limit
    return fields


def _refuse_several(pair: Array, probability: Array, others: Steps, path: Path) -> None:
    """Name the column that tells several models apart, if one does."""

    def fits(*keys: Array) -> bool:
        return _are_laws(np.bincount(sparse.group_rows(keys)[1], probability))

    if not others or fits(pair):
        return
    for name, column in others.items():
        values, model = np.unique(_labels(column), return_inverse=True)
        if fits(model, pair):
            first = values[0].item()
            raise ModelError(
                f"{path} holds {len(values):,} models, told apart by {name}: pick one, as in "
                f"{path.name}:{name}={first} or select={{{name!r}: {first!r}}}"
            )


def _policy(column: Array, state: Array, action: Array, shape: tuple[int, int]) -> Array:
    if shape[0] * shape[1] > MAX_PAIRS:
        raise LimitError(f"a policy of shape {shape} is past the limit of {MAX_PAIRS:,} pairs")
    return _one_each("policy", column, state * shape[1] + action, shape[0] * shape[1]).reshape(
        shape
    )


def _one_each(name: str, column: Array, owner: Array, count: int) -> Array:
    """The value that each owner's rows agree on. Cells may be left empty."""
    values = _numbers(name, column, blanks=True)
    given = ~np.isnan(values)
    table = np.zeros(count)
    table[owner[given]] = values[given]
    if len(rows := np.flatnonzero(given & (table[owner] != values))):
        raise ModelError(
            f"{name} is {values[rows[0]]:g} in row {rows[0] + 1}, but "
            f"{table[owner[rows[0]]]:g} in a later row that must repeat it"
        )
    return table


def _numbered(**columns: Array) -> tuple[Array, list[Array]]:
    """The labels of these columns, and each cell's place among them.

    Numbers are put in rising order, and text in the order in which it first appears.
    """
    for name, column in columns.items():
        _refuse_blanks(name, column)
    parts = [_labels(column) for column in columns.values()]
    if any(part.dtype.kind == "U" for part in parts):
        parts = [_text(column) for column in columns.values()]
    labels, first, index = np.unique(np.concatenate(parts), return_index=True, return_inverse=True)
    if labels.dtype.kind == "U":
        order = np.argsort(first)
        labels, index = labels[order], np.argsort(order)[index]
    return labels, np.split(index, len(parts))


def _labels(column: Array) -> Array:
    """Integers if every cell is one; failing that, floats; failing that, text."""
    if column.dtype.kind in "biu":
        return column
    try:
        numbers = column.astype(np.float64)
    except (TypeError, ValueError):
        return _text(column)
    whole = np.all((np.abs(numbers) < 2**53) & (numbers == np.round(numbers)))
    return numbers.astype(np.int64) if whole else numbers


def _numbers(name: str, column: Array, blanks: bool = False) -> Array:
    """The column as floats, with NaN for empty cells if they are allowed."""
    if not blanks:
        _refuse_blanks(name, column)
    if column.dtype.kind in "biuf":
        return column.astype(np.float64)
    words, first, index = np.unique(_text(column), return_index=True, return_inverse=True)
    values = np.full(len(words), np.nan)
    for place in np.flatnonzero(~_missing(words)):
        word = str(words[place])
        fraction = re.sub(r"%$", "/100", _FLAGS.get(word.lower(), word))
        top, slash, bottom = fraction.partition("/")
        try:
            values[place] = float(top) / float(bottom) if slash else float(top)
        except (ValueError, ZeroDivisionError):
            raise ModelError(
                f"row {first[place] + 1}: the {name} {word!r} is not a number"
            ) from None
    return values[index]


def _refuse_blanks(name: str, column: Array) -> None:
    blank = _missing(column) if column.dtype.kind == "f" else _text(column) == ""
    if blank.any():
        raise ModelError(f"row {np.argmax(blank) + 1} has no {name}")


def _missing(column: Array) -> Array:
    if column.dtype.kind in "biuf":
        return np.isnan(column)
    return np.isin(np.strings.lower(_text(column)), _MISSING)


def _text(column: Array) -> Array:
    return np.strings.strip(np.array(column.tolist(), dtype=str))
