"""Policies that are tables over numbered windows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxpoac.core.errors import InputError
from jaxpoac.core.masks import only_legal
from jaxpoac.core.pytrees import pytree_dataclass, static, take
from jaxpoac.core.sampling import draw, thresholds, uniforms
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.base import WindowPolicy, log_chosen


@pytree_dataclass
class TablePolicy(WindowPolicy):
    """Action probabilities for each step and window. Steps past the last repeat it."""

    probs: Float[Array, "H W A"]
    windows: Windows = static()
    fallback: Float[Array, "H W A"] | None = None
    """Scores that rank the legal actions, where a mask forbids all that `probs` would take."""

    @jax.jit
    def act(
        self,
        key: PRNGKeyArray,
        step: Int[ArrayLike, ""],
        window: Int[ArrayLike, "*batch"],
        legal: Bool[Array, "*batch A"] | None = None,
    ) -> Int[Array, "*batch"]:
        rows, (table, fallback) = jnp.asarray(window, jnp.int32), self._at(step)
        if legal is None:
            return draw(thresholds(table), rows, uniforms(key, rows.shape))
        # Unlike rounded thresholds, a logit of minus infinity is never drawn.
        probs = among_legal(*take((table, fallback), rows), legal)
        return jax.random.categorical(key, jnp.log(probs)).astype(jnp.int32)

    @jax.jit
    def log_prob(
        self,
        step: Int[ArrayLike, ""],
        window: Int[ArrayLike, "*batch"],
        action: Int[ArrayLike, "*batch"],
        legal: Bool[Array, "*batch A"] | None = None,
    ) -> Float[Array, "*batch"]:
        probs, fallback = take(self._at(step), jnp.asarray(window, jnp.int32))
        return log_chosen(probs if legal is None else among_legal(probs, fallback, legal), action)

    def _at(self, step: Int[ArrayLike, ""]) -> tuple[Array, Array | None]:
        if self.probs.ndim != 3:
            raise InputError(
                f"probs has shape {self.probs.shape}, not [H,W,A]. From a batch of results, "
                "take one policy with results.pick(index).policy."
            )
        tables = self.probs, self.fallback
        return jax.tree.map(lambda leaf: jnp.asarray(leaf).at[step].get(mode="clip"), tables)


@pytree_dataclass
class StationaryPolicy(WindowPolicy):
    """One table for every step, so it has no horizon."""

    probs: Float[Array, "W A"]
    windows: Windows = static()

    def over(self, steps: int) -> TablePolicy:
        """The same policy, with a horizon."""
        return TablePolicy(self.probs[None].repeat(steps, axis=0), self.windows)

    def act(
        self, key: PRNGKeyArray, step: Int[ArrayLike, ""], window: Int[ArrayLike, "*batch"]
    ) -> Int[Array, "*batch"]:
        return self.over(1).act(key, 0, window)

    def log_prob(self, step: Int[ArrayLike, ""], window: ArrayLike, action: ArrayLike) -> Array:
        return self.over(1).log_prob(0, window, action)


def among_legal(
    probs: Float[Array, "*batch A"],
    fallback: Float[Array, "*batch A"] | None,
    legal: Bool[Array, "*batch A"],
) -> Float[Array, "*batch A"]:
    """`probs` given that the action is legal or, if it never is, the best legal ones evenly."""
    kept = jnp.where(legal, probs, 0)
    scores = only_legal(jnp.zeros_like(kept) if fallback is None else fallback, legal)
    best = legal & ~(scores < scores.max(axis=-1, keepdims=True))
    kept = jnp.where(kept.any(axis=-1, keepdims=True), kept, best.astype(kept.dtype))
    return kept / kept.sum(axis=-1, keepdims=True)


def uniform_policy(windows: Windows, horizon: int) -> TablePolicy:
    shape = (horizon, windows.count, windows.actions)
    return TablePolicy(jnp.full(shape, 1 / windows.actions, jnp.float32), windows)
