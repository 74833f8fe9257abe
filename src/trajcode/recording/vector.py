"""The wrapper of a vector environment."""

import time
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from trajcode.columns import BLOCK_BYTES
from trajcode.errors import InputError
from trajcode.recording.tape import FIELDS, Tape, form_of, snapshot, snapshot_for, steps_within

_FIELDS = (*FIELDS, "env")


class VectorRecorder(VectorWrapper):
    """Holds each environment's steps until its episode ends, so that episodes are stored whole.

    An episode that outgrows the memory set aside, outlasts the time between flushes, or is under
    way at a call of `flush`, is stored in several runs with one id.
    """

    def __init__(self, env: VectorEnv, tape: Tape) -> None:
        super().__init__(env)
        self._tape = tape
        # Environments of one class share their metadata, so a later one may have changed it.
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self._mode = getattr(mode, "value", mode) or "NextStep"
        self._keep_state = snapshot_for("state", env.single_observation_space)
        self._keep_action = snapshot_for("action", env.single_action_space)
        self._longest = len(_FIELDS) * steps_within(
            4 * BLOCK_BYTES // env.num_envs, env.single_observation_space
        )
        self._held: list[list[Any]] = [[] for _ in range(env.num_envs)]
        self._states: list[Any] = [None] * env.num_envs
        self._episodes = [-1] * env.num_envs
        self._begun = [0.0] * env.num_envs
        self._resetting = np.zeros(env.num_envs, bool)
        held, begun = self._held, self._begun

        def overdue() -> list[list[Any]]:
            limit = time.monotonic() - tape.flush_seconds
            return [entries for entries, start in zip(held, begun, strict=True) if start <= limit]

        tape.start(self, _FIELDS, held, overdue)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        result = self.env.reset(seed=seed, options=options)
        # Other vector environments may ignore the mask, which then shows in their observations.
        heeds_mask = isinstance(self.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        for index, observation in enumerate(iterate(self.observation_space, result[0])):
            if chosen[index] or not (
                heeds_mask or np.array_equal(observation, self._states[index])
            ):
                self._begin(index, observation)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        taken = [self._keep_action(action) for action in iterate(self.action_space, actions)]
        observations, *outcomes, infos = result = self.env.step(actions)
        refusals = []
        for index, observation in enumerate(iterate(self.observation_space, observations)):
            try:
                self._add(index, taken[index], observation, [o[index] for o in outcomes], infos)
            except InputError as error:  # The other environments have stepped all the same.
                refusals.append(error)
        if refusals:
            raise refusals[0]
        return result

    def flush(self) -> None:
        """Put every step so far on the disk."""
        self._tape.flush()

    def close(self, **kwargs: Any) -> None:
        try:
            self._tape.close()
        finally:
            super().close(**kwargs)

    def _add(
        self, index: int, action: Any, observation: Any, outcome: list[Any], infos: Any
    ) -> None:
        if self._resetting[index]:  # This step only reset the environment.
            self._begin(index, observation)
            return
        reward, *flags = map(snapshot, ("reward", "terminated", "truncated"), outcome)
        ended, last = any(flags), observation
        if already_reset := ended and self._mode == "SameStep":
            last = (
                infos[index]["final_obs"] if isinstance(infos, list) else infos["final_obs"][index]
            )
        before, held = self._states[index], self._held[index]
        self._states[index] = state = self._keep_state(last)
        self._resetting[index] = ended and self._mode == "NextStep"
        step = before, action, reward, state, *flags, self._episodes[index], index
        try:
            if form_of(step) in self._tape.known_forms:
                held += step
            else:
                self._tape.add_new_form(held, step)
            if ended or len(held) >= self._longest:
                self._tape.write(held)
        finally:
            if already_reset:
                self._begin(index, observation)

    def _begin(self, index: int, observation: Any) -> None:
        self._states[index] = self._keep_state(observation)
        self._episodes[index] = self._tape.new_episode()
        self._resetting[index], self._begun[index] = False, time.monotonic()
        self._tape.write(self._held[index])
