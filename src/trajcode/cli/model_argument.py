"""The MODEL and --policy arguments."""

import functools
import json
import re
import time
from dataclasses import dataclass, field
from os.path import exists, isfile  # Unlike Path's, they take text too long to be a name.
from pathlib import Path

from trajcode.cli.console import say
from trajcode.columns import Array
from trajcode.errors import InputError, ModelError
from trajcode.mdp import policies
from trajcode.mdp.builtin import BUILT_IN, built_in
from trajcode.mdp.model import MDP
from trajcode.mdp.planning import DEFAULT_DISCOUNT, optimal_q
from trajcode.mdp.source import Source, mdp_of


def model_file(text: str) -> tuple[Path, dict[str, object]] | None:
    """The path and the options, if MODEL names a file."""
    if isfile(text):
        return Path(text), {}
    name, _, options = text.rpartition(":")
    return (Path(name), _parse_options(options)[1]) if isfile(name) else None


def input_files(*arguments: str | Path | None) -> list[Path]:
    """The files and folders among a command's FILE, MODEL and --policy arguments."""
    texts = [str(argument) for argument in arguments if argument]
    names = [name for text in texts for name in (text, text.rpartition(":")[0])]
    return [Path(name).absolute() for name in names if exists(name)]


def open_model(
    text: str, policy: str | None = None, discount: float = DEFAULT_DISCOUNT
) -> MDP | Source:
    """MODEL is a file, a built-in name or a Gymnasium id, each with options after a colon."""
    model = _open(text)
    if policy is None:
        return model
    mdp = mdp_of(model)
    return Source(mdp, _policy(mdp, policy, discount))


def open_source(text: str, policy: str | None = None, discount: float = DEFAULT_DISCOUNT) -> Source:
    """Like `open_model`, with the uniform policy where none is given."""
    model = open_model(text, policy, discount)
    if isinstance(model, Source):
        return model
    if model.n_actions > 1:
        say("No policy is given, so the uniform one is used.")
    return Source(model, policies.uniform(model))


@dataclass(frozen=True)
class ModelChoice:
    """A model by name, which a process opens once however many files it is used for."""

    text: str
    policy: str | None
    discount: float
    # Tells one command's choice from another's on a worker that outlives both.
    stamp: int = field(default_factory=time.time_ns)

    @classmethod
    def of(
        cls,
        text: str,
        policy: str | None = None,
        discount: float = DEFAULT_DISCOUNT,
    ) -> "ModelChoice":
        """With full paths, so that it means the same in another working folder."""
        if model_file(text):
            text = str(Path(text).absolute())
        if policy and isfile(policy):
            policy = str(Path(policy).absolute())
        choice = cls(text, policy, discount)
        choice.open()
        return choice

    @functools.lru_cache(maxsize=1)  # noqa: B019 (keeping the last one alive is the point)
    def open(self) -> MDP | Source:
        return open_model(self.text, self.policy, self.discount)


def _open(text: str) -> MDP | Source:
    if file := model_file(text):
        from trajcode.model_files.files import load_model

        return load_model(file[0], select=file[1])
    name, _, written = text.partition(":")
    arguments, options = _parse_options(written)
    if name.lower() in BUILT_IN:
        return built_in(name.lower(), arguments, options)
    if re.search(r"-v\d+$", name) and not arguments:
        return MDP.from_gymnasium(name, **options)
    raise ModelError(
        f"{text!r} is not a file, a built-in model ({', '.join(BUILT_IN)}) or a Gymnasium id "
        "such as Taxi-v4"
    )


def _parse_options(text: str) -> tuple[list[object], dict[str, object]]:
    """Read `8,slip=0.1` as arguments and keyword arguments."""
    parts = [part.rpartition("=") for part in text.split(",") if part]
    return (
        [_value(value) for key, _, value in parts if not key],
        {key: _value(value) for key, _, value in parts if key},
    )


def _value(text: str) -> object:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text


def _policy(mdp: MDP, text: str, discount: float) -> Array:
    kind, _, parameter = text.lower().replace("_", "-").partition(":")
    if kind == "uniform" and not parameter:
        return policies.uniform(mdp)
    if kind == "greedy" and not parameter:
        return policies.greedy(optimal_q(mdp, discount))
    if kind in ("epsilon-greedy", "softmax"):
        try:
            number = float(parameter)
        except ValueError:
            raise InputError(f"the policy {kind} needs a number, as in {kind}:0.1") from None
        family = policies.softmax if kind == "softmax" else policies.epsilon_greedy
        return family(optimal_q(mdp, discount), number)
    if isfile(text):
        from trajcode.model_files.files import load_policy

        return load_policy(Path(text))
    raise InputError(
        f"the policy {text!r} is not a file, uniform, greedy, epsilon-greedy:E or softmax:B"
    )
