"""The actor-critic's rounds on Gymnasium, whose episodes live on in the simulators."""

from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.envs.gymnasium_copies import Copies


class SteppedStreams:
    """A simulator's state cannot be saved, so streams that resume begin new episodes."""

    def __init__(self, learner: Any, key: PRNGKeyArray) -> None:
        for_learner, self._key = jax.random.split(key)
        self.learner, self.first = learner, learner.init(for_learner)
        self._copies, self._round = Copies(learner.env, learner.batch), -1
        if self._copies.count < learner.batch:
            self.close()
            raise InputError(
                f"The vector environment has {self._copies.count} copies, but the learner has "
                f"{learner.batch} streams. Lower `batch`."
            )

    def step(self, state: Any) -> tuple[Any, Any]:
        return self.tell(state, self.collect(state))

    def collect(self, state: Any) -> tuple[Any, dict[str, Any]]:
        if int(state.round) != self._round:
            state = self.learner.restart(state)
        request, self._round = self.learner.ask(state), int(state.round) + 1
        wanted, cursor, ended = np.asarray(request.length) > 0, request.cursor, request.ended
        if request.restart:
            seeds = jax.random.bits(
                jax.random.fold_in(self._key, state.round), wanted.shape, np.uint32
            )
            self._observation = self._copies.reset(wanted, seeds.tolist())
        first, rows = self._observation, []
        for step in range(request.steps):
            cursor, *chosen = request.act(np.int32(step), cursor, self._observation, ended)
            action, stop = jax.tree.map(np.asarray, chosen)
            outcome = self._copies.step(action, wanted)
            ended = stop | outcome.terminated | outcome.truncated
            again = ended & wanted
            self._observation = self._copies.reset(again) if again.any() else outcome.observation
            rows.append((self._observation, (action, *outcome[1:])))
        seen, steps = zip(*rows, strict=True)
        observations, columns = (
            jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
            for trees in ((first, *seen), steps)
        )
        names = "actions", "rewards", "terminated", "truncated"
        return state, {"observations": observations, **dict(zip(names, columns, strict=True))}

    def tell(self, state: Any, played: tuple[Any, dict[str, Any]]) -> tuple[Any, Any]:
        return self.learner.tell(played[0], **played[1])

    def close(self) -> None:
        self._copies.close()
