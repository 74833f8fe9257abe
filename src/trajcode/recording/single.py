"""The wrapper of one environment."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from trajcode.errors import InputError
from trajcode.recording.tape import (
    FIELDS,
    Tape,
    form_of,
    shape_of,
    snapshot,
    snapshot_for,
    steps_within,
)


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Records each step with the flags that the environment gave. Make one with `record`."""

    def __init__(self, env: gymnasium.Env[Any, Any], tape: Tape) -> None:
        super().__init__(env)
        self._tape, self._known_forms = tape, tape.known_forms
        self._entries: list[Any] = []
        self._keep_state = snapshot_for("state", env.observation_space)
        self._keep_action = snapshot_for("action", env.action_space)
        self._action_shape = shape_of(env.action_space)
        self._ready_actions = frozenset() if self._action_shape else frozenset({int, np.int64})
        self._batch = len(FIELDS) * steps_within(1 << 20, env.observation_space)
        self._state: Any = None
        self._episode = -1
        tape.start(self, FIELDS, [self._entries])

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """Recording is no part of the task, so an environment made from this does not record."""
        return self.env.spec

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        self._state, self._episode = self._keep_state(result[0]), self._tape.new_episode()
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        taken = action if type(action) in self._ready_actions else self._checked_action(action)
        state, reward, terminated, truncated, _ = result = self.env.step(action)
        before, entries = self._state, self._entries
        # This is `form_of` for single numbers, which need no copy. A call would cost too much.
        form = (
            type(before),
            type(taken),
            type(reward),
            type(state),
            type(terminated),
            type(truncated),
            int,
        )
        if form in self._known_forms:
            self._state = state
            entries += (before, taken, reward, state, terminated, truncated, self._episode)
        else:
            self._state = state = self._keep_state(state)
            flags = snapshot("terminated", terminated), snapshot("truncated", truncated)
            step = before, taken, snapshot("reward", reward), state, *flags, self._episode
            if form_of(step) in self._known_forms:
                entries += step
            else:
                self._tape.add_new_form(entries, step)
        if len(entries) >= self._batch:
            self._tape.write(entries)
        return result

    def flush(self) -> None:
        """Put every step so far on the disk."""
        self._tape.flush()

    def close(self) -> None:
        try:
            self._tape.close()
        finally:
            super().close()

    def _checked_action(self, action: Any) -> Any:
        taken = self._keep_action(action)
        if getattr(taken, "shape", ()) != self._action_shape:
            raise InputError(
                f"the action {action!r} does not have the shape of {self.action_space}"
            )
        return taken
