"""Combination locks: one wrong action in the whole episode forfeits the only reward."""

import numpy as np
from jaxtyping import Float, Int

from jaxpoac.core.env import MAX_HORIZON
from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.models.tabular import Names, Tabular, make_tabular

_ALIVE = 1


def lock(horizon: int = 10, noise: float = 0.1, actions: int = 4, seed: int = 0) -> Tabular:
    """One secret action per step; the observation is a noisy bit saying "still alive"."""
    secret = _secrets(horizon, actions, np.random.default_rng(check_count("seed", seed, 0)))
    transition, reward = _lock_tables(secret, actions)
    names = Names(states=("dead", "alive"), observations=("looks-dead", "looks-alive"))
    return make_tabular(transition, _flips(noise), reward, np.eye(2)[_ALIVE], names=names)


def cued_lock(horizon: int = 10, noise: float = 0.1, actions: int = 4, seed: int = 0) -> Tabular:
    """A lock whose secret action depends on the random cue shown one step earlier."""
    rng = np.random.default_rng(check_count("seed", seed, 0))
    secret = _secrets(horizon, actions, rng)
    other = (secret + rng.integers(1, actions, horizon)) % actions
    by_cue = [_lock_tables(code, actions) for code in (secret, other)]
    survival, payout = (np.stack(tables) for tables in zip(*by_cue, strict=True))

    # A state is (alive l, previous cue p, cue c); capitals are the next state's.
    same, fresh = np.eye(2), np.full(2, 0.5)
    transition = np.einsum("phlaL,cP,C->hlpcaLPC", survival, same, fresh)
    reward = np.einsum("phla,c->hlpca", payout, np.ones(2))
    emission = np.einsum("lL,p,cC->lpcLC", _flips(noise), np.ones(2), same)
    start = np.einsum("l,p,c->lpc", same[_ALIVE], same[0], fresh)
    lives, cues = ("dead", "alive"), "01"
    names = Names(
        states=tuple(f"{life}-was{p}-cue{c}" for life in lives for p in cues for c in cues),
        observations=tuple(f"looks-{life}-cue{c}" for life in lives for c in cues),
    )
    return make_tabular(
        transition.reshape(horizon, 8, actions, 8),
        emission.reshape(8, 4),
        reward.reshape(horizon, 8, actions),
        start.reshape(8),
        names=names,
    )


def _secrets(horizon: int, actions: int, rng: np.random.Generator) -> Int[np.ndarray, " H"]:
    check_count("horizon", horizon, maximum=MAX_HORIZON)
    check_count("actions", actions, 2)
    check_fits("This lock", 8 * 64 * horizon * actions, "Lower its horizon or actions.")
    return rng.integers(actions, size=horizon)


def _lock_tables(
    secret: Int[np.ndarray, " H"], actions: int
) -> tuple[Float[np.ndarray, "H 2 A 2"], Float[np.ndarray, "H 2 A"]]:
    survives = np.zeros((len(secret), 2, actions))
    survives[np.arange(len(secret)), _ALIVE, secret] = 1
    reward = np.zeros_like(survives)
    reward[-1] = survives[-1]
    return np.stack([1 - survives, survives], axis=-1), reward


def _flips(noise: float) -> Float[np.ndarray, "2 2"]:
    if not 0 <= noise <= 1:
        raise InputError(f"noise must be a probability from 0 to 1, not {noise}.")
    return np.array([[1 - noise, noise], [noise, 1 - noise]])
