"""Gymnasium's toy-text environments as lists of outcomes."""

import logging
import warnings
from collections.abc import Iterator
from typing import Any

from trajcode.errors import ModelError, import_extra

# Wrappers that take part in a step and leave it as the law says, but for a time limit.
_PASSIVE = (
    "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset", "RecordEpisodeStatistics",
    "RecordVideo", "RenderCollection", "HumanRendering", "Monitor", "DataCollector", "Recorder",
)  # fmt: skip


def toy_text_outcomes(env: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `MDP.from_outcomes` for an environment or its id."""
    if isinstance(env, str):
        env = _make(env, options)
    elif options:
        raise ModelError("options go with an environment's id, not with a ready environment")
    inner = getattr(env, "unwrapped", env)
    if not hasattr(inner, "P") or not hasattr(inner, "initial_state_distrib"):
        raise ModelError(
            f"{type(inner).__name__} does not publish its transition law (P and "
            "initial_state_distrib), as FrozenLake, Taxi and CliffWalking do"
        )
    for wrapper in _wrappers(env):
        name = type(wrapper).__name__
        if name not in _PASSIVE and not type(wrapper).step.__qualname__.startswith("Wrapper."):
            raise ModelError(
                f"the wrapper {name} may change the steps, and the published law does not show it: "
                "pass the environment without it, or record a log and fit that"
            )
    if getattr(inner, "fickle_passenger", False):
        logging.getLogger("trajcode").warning(
            "Taxi's published law leaves out the fickle passenger, so the model calls some real "
            "steps impossible."
        )
    rows = [
        (state, action, *outcome)
        for state, actions in inner.P.items()
        for action, outcomes in actions.items()
        for outcome in outcomes
    ]
    names = ("state", "action", "probability", "next_state", "reward", "terminated")
    return {
        **dict(zip(names, zip(*rows, strict=True), strict=True)),
        "initial": inner.initial_state_distrib,
        "time_limit": _time_limit(env),
    }


def _make(name: str, options: dict[str, Any]) -> Any:
    gymnasium = import_extra("gymnasium", "gym", f"Loading {name!r} from Gymnasium")
    # Gymnasium imports whatever module stands before a colon.
    if ":" in name:
        raise ModelError(f"{name!r} names a module: make the environment yourself and pass it")
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name, **options)
    except (gymnasium.error.Error, ImportError, TypeError, KeyError, ValueError) as error:
        raise ModelError(f"Gymnasium cannot make {name!r}: {error}") from error


def _time_limit(env: Any) -> int | None:
    """The tightest of the TimeLimit wrappers around the environment."""
    limits = (vars(wrapper).get("_max_episode_steps") for wrapper in _wrappers(env))
    return min(filter(None, limits), default=None)


def _wrappers(env: Any) -> Iterator[Any]:
    while "env" in vars(env):
        yield env
        env = env.env
