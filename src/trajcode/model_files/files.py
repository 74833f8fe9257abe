"""Models and policies in .json, .npz and .csv files."""

import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from trajcode.atomic import atomic_output
from trajcode.columns import Array
from trajcode.errors import InputError, LimitError, ModelError
from trajcode.formats import npy
from trajcode.formats.failures import reading
from trajcode.mdp.checks import real_array
from trajcode.mdp.model import MDP
from trajcode.mdp.source import Source, mdp_of
from trajcode.model_files import outcome_tables
from trajcode.roles import bare_name

#: The most that one array of a model may take in memory, and the longest JSON file.
MAX_ARRAY_BYTES = 1 << 32
MAX_JSON_BYTES = 1 << 30

_DENSE = ("transitions", "rewards", "reward_values", "reward_probs", "terminal_states")
_OUTCOMES = ("state", "action", "probability", "next_state", "reward", "terminated")
_OPTIONS = ("time_limit", "state_labels", "action_labels")
_KEYS = ("initial", *_DENSE, *_OUTCOMES, "n_actions", *_OPTIONS, "policy")
_TOOLBOX = ("P", "R")
_TABLES = (".csv", ".tsv")
_MODEL_SUFFIXES = (".json", ".npz", *_TABLES)


def load_model(
    path: str | PathLike[str], select: Mapping[str, object] | None = None
) -> MDP | Source:
    """Read a model file: a Source if it has a policy, and otherwise an MDP.

    `path` names a .json, .npz, .csv or .tsv file.

    `select` picks one model out of a CSV file of several, by the values of its columns.
    """
    path = Path(path)
    suffix = _suffix(path, "model", _MODEL_SUFFIXES)
    with reading(path, "a model"):
        if suffix in _TABLES:
            return _build(outcome_tables.read_model(path, select or {}))
        if select:
            raise ModelError(f"only a CSV model takes options such as {next(iter(select))}")
        fields = _read_json(path) if suffix == ".json" else _read_npz(path, _is_model_key)
        if not isinstance(fields, dict):
            raise ModelError("a model is a JSON object, with keys such as initial and transitions")
        return _build(fields)


def save_model(
    model: MDP | Source, path: str | PathLike[str], force: bool = False, inputs: Sequence[Path] = ()
) -> None:
    """Write a model so that `load_model` gives back the same bits. The suffix picks the format.

    `path` ends in .json, .npz, .csv or .tsv. A file that exists is replaced only with `force`.

    The file never replaces one of the `inputs` that the model came from, and is as private.
    """
    path = Path(path)
    suffix = _suffix(path, "model", _MODEL_SUFFIXES)
    if not isinstance(model, MDP | Source):
        raise ModelError(f"a model is an MDP or a Source, not {type(model).__name__}")
    fields = _fields(model)
    with atomic_output(path, force, inputs) as scratch:
        if suffix == ".json":
            lines = (f'  "{key}": {json.dumps(value.tolist())}' for key, value in fields.items())
            scratch.write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())
        elif suffix == ".npz":
            with scratch.open("wb") as stream:
                np.savez_compressed(stream, allow_pickle=False, **fields)
        else:
            outcome_tables.write_model(scratch, fields)
            _confirm_labels(scratch, fields)


def load_policy(path: str | PathLike[str]) -> Array:
    """Read an [I, J] matrix: on its own, or under the key `policy`."""
    path = Path(path)
    suffix = _suffix(path, "policy", (".npy", *_MODEL_SUFFIXES))
    with reading(path, "a policy"):
        found: Any
        if suffix == ".npy":
            with path.open("rb") as stream:
                found = _read_array(stream, path.stat().st_size)
        elif suffix == ".npz":
            found = _read_npz(path, lambda key: key == "arr_0" or _meaning(key) == "policy")
        else:
            found = _read_json(path) if suffix == ".json" else outcome_tables.read_policy(path)
        if isinstance(found, dict):
            found = _by_meaning(found).get("policy", found.get("arr_0"))
        if found is None:
            raise ModelError("it has nothing under the name policy")
        return real_array("policy", found, 2)


def _suffix(path: Path, kind: str, known: tuple[str, ...]) -> str:
    if path.suffix.lower() not in known:
        raise InputError(f"{path}: the name of a {kind} file ends in one of {', '.join(known)}")
    return path.suffix.lower()


def _meaning(key: str) -> str | None:
    """The name that a key has here, whatever its letter case and punctuation."""
    own = next((known for known in _KEYS if bare_name(known) == bare_name(key)), None)
    return own or next(iter(outcome_tables.meanings([key])), None)


def _is_model_key(key: str) -> bool:
    return key in _TOOLBOX or _meaning(key) is not None


def _by_meaning(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The known keys under their own names. Of two with one meaning, the exact spelling wins."""
    dense = "transitions" in map(_meaning, fields)
    keys: dict[str, str] = {}
    for key in sorted(fields, key=lambda key: key not in _KEYS):
        meaning = _meaning(key)
        if meaning in ("reward", "rewards"):
            meaning = "rewards" if dense else "reward"
        # Beside dense arrays, these are usually lists of names or a copy of the law.
        if dense and meaning in _OUTCOMES[:4] and key not in _KEYS:
            continue
        if meaning is not None and fields[key] is not None:
            if meaning in keys and (keys[meaning] not in _KEYS or key in _KEYS):
                raise ModelError(f"it gives {meaning} twice, as {keys[meaning]} and as {key}")
            keys.setdefault(meaning, key)
    return {meaning: fields[key] for meaning, key in keys.items()}


def _build(fields: Mapping[str, Any]) -> MDP | Source:
    given = _by_meaning(fields)
    policy = given.pop("policy", None)
    if fields.keys() >= {*_TOOLBOX} and given.keys().isdisjoint({"transitions", "state"}):
        options = {key: given[key] for key in ("initial", *_OPTIONS) if key in given}
        mdp = MDP.from_mdptoolbox(*(fields[key] for key in _TOOLBOX), **options)
    else:
        mdp = _mdp(given)
    return mdp if policy is None else Source(mdp, policy)


def _mdp(given: dict[str, Any]) -> MDP:
    dense = "transitions" in given
    needed = ("initial",) if dense else ("initial", "state", "probability", "next_state")
    if missing := [key for key in needed if key not in given]:
        raise ModelError(
            f"it has no {', '.join(missing)}: a model has initial, and either transitions or "
            "state, action, probability and next_state"
        )
    # Passing over a key of the other form would give another model without a word.
    if stray := [key for key in (_OUTCOMES if dense else _DENSE) if key in given]:
        raise ModelError(f"{stray[0]} does not go with {'transitions' if dense else 'probability'}")
    if dense:
        given.pop("n_actions", None)
    return MDP.from_arrays(**given) if dense else MDP.from_outcomes(**given)


def _fields(model: MDP | Source) -> dict[str, Array]:
    mdp = mdp_of(model)
    fields = {key: getattr(mdp, key) for key in ("initial", "n_actions", *_OUTCOMES, *_OPTIONS)}
    fields["policy"] = model.policy if isinstance(model, Source) else None
    return {key: np.asarray(value) for key, value in fields.items() if value is not None}


def _confirm_labels(path: Path, fields: dict[str, Array]) -> None:
    """A table does not tell the label "7" from 7, and numbers in it are put in rising order."""
    try:
        back = _fields(load_model(path))
    except InputError:
        back = {}
    if back.keys() != fields.keys() or not all(np.array_equal(back[k], fields[k]) for k in back):
        raise ModelError(
            f"{path.name} would not keep this model's labels: save it as .json or .npz"
        )


def _read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise LimitError(f"it is past the limit of {MAX_JSON_BYTES:,} bytes for JSON; use .npz")
    return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields and _meaning(key):
            raise ModelError(f"it gives {key} twice")
        fields[key] = value
    return fields


def _read_npz(path: Path, is_wanted: Callable[[str], object]) -> dict[str, Any]:
    fields = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if is_wanted(key := entry.filename.removesuffix(".npy")):
                with archive.open(entry) as stream, reading(path / key, "an array"):
                    array = _read_array(stream, entry.file_size)
                fields[key] = array if array.ndim else array.item()
    return fields


def _read_array(stream: IO[bytes], size: int) -> Array:
    header = npy.read_header(stream, size)
    # A model's arrays are widened to 64 bits.
    if max(size, 8 * np.prod(header.shape, dtype=float)) > MAX_ARRAY_BYTES:
        raise LimitError(
            f"the shape {header.shape} is past the limit of {MAX_ARRAY_BYTES:,} bytes an array; "
            "list the model's outcomes instead"
        )
    return npy.read_body(stream, header)
