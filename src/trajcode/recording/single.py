"""The wrapper of one environment."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from trajcode.errors import InputError
from trajcode.recording.spaces import snapshot
from trajcode.recording.tape import Tape

# Steps go to the writer once they take about this many bytes.
_BATCH_BYTES = 1 << 20


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Records each step with the flags that the environment gave. Make one with `record`."""

    def __init__(self, env: gymnasium.Env[Any, Any], tape: Tape) -> None:
        super().__init__(env)
        self._tape, columns = tape, tape.columns
        self._entries: list[Any] = []
        self._states, self._actions = columns.states, columns.actions
        self._ready_actions = {int, np.int64} if self._actions.is_single_value else set()
        self._plain_forms = set() if columns.infos.active else tape.known_forms
        self._batch = columns.width * max(_BATCH_BYTES // self._states.step_bytes, 1)
        self._state: Any = None
        self._episode = -1
        tape.start(self, [self._entries])

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """Recording is no part of the task, so an environment made from this does not record."""
        return self.env.spec

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        self._state, self._episode = self._states.copy(result[0]), self._tape.new_episode(seed)
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        taken = action if type(action) in self._ready_actions else self._checked_action(action)
        state, reward, terminated, truncated, info = result = self.env.step(action)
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
        if form in self._plain_forms:
            self._state = state
            entries += (before, taken, reward, state, terminated, truncated, self._episode)
        else:
            self._state = state = self._states.copy(state)
            flags = snapshot("terminated", terminated), snapshot("truncated", truncated)
            step = before, taken, snapshot("reward", reward), state, *flags, self._episode
            self._tape.add(entries, step, info)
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
        taken = self._actions.copy(action)
        if not self._actions.has_its_shapes(taken):
            raise InputError(
                f"the action {action!r} does not have the shape of {self.action_space}"
            )
        return taken
