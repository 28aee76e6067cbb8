"""The probe for K-step futures, PSR tests and DISPROVABLE, and its importance weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from jaxpoac.core.checks import check_distributions, check_shape, finite_array
from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import pytree_dataclass, static
from jaxpoac.core.sampling import draw, thresholds
from jaxpoac.core.trajectories import Samples, Trajectory
from jaxpoac.learn.collection.episodes import at_probe, probed_samples
from jaxpoac.learn.collection.probes import Strata
from jaxpoac.memory.windows import Windows
from jaxpoac.policies.futures import Scripts, action_chances


@pytree_dataclass
class ScriptedProbe:
    """To probe step h: the estimation policy from step `h - lead` to h, then one script.

    Every script has its own stratum at every step. Futures near the end run past the horizon,
    where rewards are ignored. If the probe `resumes`, the policy finishes each episode.
    """

    estimation: Float[Array, "W A"]
    scripts: Float[Array, "J K-1 O A"]
    horizon: int = static()
    lead: int = static(default=0)
    resumes: bool = static(default=False)

    @property
    def future(self) -> int:
        return self.scripts.shape[1] + 1

    def strata(self, horizon: int) -> Strata:
        step = np.arange(horizon + 1).repeat(len(self.scripts))
        probed = step < horizon
        return Strata(
            np.where(probed, np.maximum(step - self.lead, 0), horizon),
            np.where(probed & (not self.resumes), step + self.future, horizon),
        )

    def act(
        self, key: PRNGKeyArray, ahead: Int[Array, " N"], window: Int[Array, " N"], planned: Array
    ) -> Int[Array, " N"]:
        count, length, observations, actions = self.scripts.shape
        batch = len(ahead) // (count * (self.horizon + 1))
        step, script = jnp.divmod(jnp.arange(len(ahead), dtype=jnp.int32) // batch, count)
        since = -ahead - jnp.minimum(step, self.lead)
        scripted = (script * length + since - 1) * observations + window % observations
        table = jnp.concatenate([self.estimation, self.scripts.reshape(-1, actions)])
        row = jnp.where(since > 0, len(self.estimation) + scripted, window)
        drawn = draw(thresholds(table), row, jax.random.uniform(key, row.shape, jnp.float32))
        return jnp.where((ahead <= 0) & (since <= length), drawn, planned)

    def samples(self, episodes: Trajectory) -> Samples:
        """Each step's probed samples, from one critic input to the next, with that step's reward.

        The action is the future's last; the step's own is part of the input.
        """
        _, _, observations, actions = self.scripts.shape
        samples = probed_samples(episodes, self.horizon)

        def extended(window: Array, first: int) -> Array:
            for later in range(first, first + self.future - 1):
                window = window * actions + at_probe(episodes.action, self.horizon, later)
                seen = at_probe(episodes.carry, self.horizon, later + 1) % observations
                window = window * observations + seen
            return window

        return samples._replace(
            window=extended(samples.window, 0),
            action=at_probe(episodes.action, self.horizon, self.future - 1),
            next_window=extended(samples.next_window, 1),
        )


class Weights(NamedTuple):
    """Importance weights of a probed sample, by its window, action and next future."""

    action: Float[Array, "W A 1"]
    """Times π(a|w), this turns the probe's first action into π's."""
    future: Float[Array, "W A F"]
    """Turns the future from this step into the future policy's."""
    next_future: Float[Array, "W A F"]
    """Times π(a|w), this gives π's action and then the future policy's."""


def estimation_table(
    estimation_policy: Float[ArrayLike, "*W A"] | None, windows: Windows
) -> Float[np.ndarray, "W A"]:
    estimation = np.full(windows.actions, 1 / windows.actions)
    if estimation_policy is not None:
        estimation = finite_array("estimation_policy", estimation_policy)
        sizes = {"W": windows.count, "A": windows.actions}
        check_shape("estimation_policy", estimation, sizes, "A", "W A")
        check_distributions("estimation_policy", estimation)
        if not estimation.all():
            raise InputError("estimation_policy must give every action a positive probability.")
    return np.broadcast_to(estimation, (windows.count, windows.actions))


def make_probe(
    estimation: Float[np.ndarray, "W A"],
    scripts: Scripts,
    horizon: int,
    lead: int = 0,
    resumes: bool = False,
) -> ScriptedProbe:
    """A probe that covers the future policy's actions from this step and from the next."""
    # A suffix's last action is never scored. Repeating one lets a steady script be its own suffix.
    suffixes = np.concatenate([scripts[:, 1:], scripts[:, -1:]], axis=1)
    union = np.unique(np.concatenate([scripts, suffixes]), axis=0) if scripts.size else scripts
    tables = (jnp.asarray(table, jnp.float32) for table in (estimation, union))
    return ScriptedProbe(next(tables), next(tables), horizon, lead, resumes)


def importance_weights(probe: ScriptedProbe, scripts: Scripts) -> Weights:
    """The future policy's probabilities over the probe's true ones."""
    observations, actions = scripts.shape[2:]
    action = 1 / np.asarray(probe.estimation, np.float64)[..., None]
    played, wanted = np.asarray(probe.scripts, np.float64), action_chances(scripts)
    next_future = action * _ratio(wanted, action_chances(played))
    future = np.ones_like(next_future)
    if probe.future > 1:
        ratio = _ratio(wanted.reshape(observations, actions, -1), action_chances(played[:, :-1]))
        ratio = ratio.repeat(actions * observations, axis=-1)
        future = action * np.tile(ratio, (len(action) // observations, 1, 1))
    return Weights(*(jnp.asarray(table, jnp.float32) for table in (action, future, next_future)))


def _ratio(wanted: Float[np.ndarray, "... F"], played: Float[np.ndarray, " F"]) -> np.ndarray:
    return wanted / np.where(played > 0, played, 1)
