"""What a run records and returns."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.learn.counters import StepCount, WideCount


class RoundInfo(NamedTuple):
    """One round's record, or all of them on a leading axis. Absent figures are NaN.

    The figures from `policy_loss` on are None except for `actor_critic` and `ppo`. They describe
    the greedy head's steps, averaged over the round's gradient steps.

    A run of more than 100,000 learning rounds thins its history to about 10,000 rows. Each stands
    for a span of rounds, and has the latest of each figure in that span.
    """

    env_steps: StepCount
    """Steps used so far, this round included, in the form of `Result.env_steps`."""
    optimistic_value: Float[Array, "*rounds"]
    measured_return: Float[Array, "*rounds"]
    """The mean return of the policy that this round played."""
    standard_error: Float[Array, "*rounds"]
    survivors: Float[Array, "*rounds"]
    """Feasible pairs, for searches over finite classes."""
    policy_loss: Float[Array, "*rounds"] | None = None
    """PPO's clipped objective, negated."""
    value_loss: Float[Array, "*rounds"] | None = None
    """The squared error of the value, in the learner's own unit of reward."""
    entropy: Float[Array, "*rounds"] | None = None
    """Of the policy, in nats."""
    approx_kl: Float[Array, "*rounds"] | None = None
    """The mean of `ratio - 1 - log(ratio)`, which estimates how far the policy moved."""
    clip_fraction: Float[Array, "*rounds"] | None = None
    """The share of probability ratios beyond `clip_eps`."""
    explained_variance: Float[Array, "*rounds"] | None = None
    """How much of the variance of its targets the value explained before the update."""
    grad_norm: Float[Array, "*rounds"] | None = None
    """Of the whole gradient, before clipping."""
    episode_length: Float[Array, "*rounds"] | None = None
    """The mean length of the episodes in `measured_return`."""
    info: dict[str, Float[Array, "*rounds"]] | None = None
    """Each number in the environment's `info`: its mean at those episodes' last steps."""
    round: Int[Array, "*rounds"] | None = None
    """In a thinned history, the last round that a row stands for, counted from 0."""

    def figures(self) -> dict[str, Any]:
        """Those that this learner has, by name. The environment's are called `info/NAME`."""
        own = self._replace(info=None)._asdict()
        own |= {f"info/{name}": rows for name, rows in (self.info or {}).items()}
        if isinstance(self.env_steps, WideCount):
            own["env_steps"] = np.asarray(self.env_steps)
        return {name: rows for name, rows in own.items() if rows is not None}


@pytree_dataclass
class Result:
    """What a run returns."""

    policy: Any
    """The returned policy, with its `memory` and `act`."""
    status: Int[Array, ""]
    """A `Status` code."""
    estimate: Float[Array, ""]
    """The policy's value, from episodes that played no part in choosing it."""
    interval: Float[Array, " 2"]
    """A confidence interval for that value, at level 1 - delta."""
    interval_is_proven: Bool[Array, ""]
    """Whether bounds on the rewards stand behind the interval. If not, it is approximate."""
    standard_error: Float[Array, ""]
    """Of `estimate`. Unlike `interval`, it knows only the episodes that were measured."""
    return_range: Float[Array, ""]
    """How far apart any two returns of the run lay, those of training included."""
    env_steps: StepCount
    """The environment steps used. For a budget past 2³¹ - 1 they are held in two 32-bit words,
    which `int` and `numpy.asarray` join."""
    history: RoundInfo
    """Every round's record, thinned in a very long run."""
    _winner: Int[Array, ""]
    algorithm: str = static()
    """The search that ran."""
    _candidates: tuple[str, ...] = static()

    @property
    def finalist(self) -> Any:
        """The name of the candidate policy that was chosen, or an array of them for a batch."""
        names = np.array(self._candidates)[np.asarray(self._winner)]
        return names if names.ndim else str(names)

    def pick(self, *index: int | Int[Array, ""]) -> "Result":
        """One run out of a batch that `vmap` made, with an index for each batch axis.

        Args:
            index: One for each batch axis.

        Examples:
            >>> learner = jaxpoac.ucbvi(jaxpoac.load("lock:horizon=2"), batch=32, rounds=12)
            >>> results = jax.vmap(learner.run)(jax.random.split(jax.random.key(0), 3))
            >>> results.pick(results.estimate.argmax()).estimate.shape
            ()
        """
        shape = self.status.shape
        fits = len(index) <= len(shape) and all(
            isinstance(place, jax.core.Tracer) or -size <= place < size
            for place, size in zip(index, shape, strict=False)
        )
        if not fits:
            places = ", ".join(map(str, index))
            raise InputError(f"There is no run {places} in results of batch shape {shape}.")
        return jax.tree.map(lambda leaf: leaf[index], self)
