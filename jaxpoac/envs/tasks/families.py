"""One named task for each of the paper's discrete model families."""

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxpoac.core.checks import check_shape, finite_array
from jaxpoac.core.env import MAX_HORIZON
from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.models.psr import PSR, make_psr
from jaxpoac.models.tabular import Names, Tabular, make_tabular


def overcomplete(horizon: int = 10, noise: float = 0.1, actions: int = 3, seed: int = 0) -> Tabular:
    """A lock with four states and two observations: only two steps together show who is alive.

    The observation is a bit, and the secret action depends on it. The bit tends to stay while
    the agent is alive and to flip once it is dead; `noise` is the chance of the opposite.
    """
    horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
    actions = check_count("actions", actions, 2)
    check_fits("This lock", 8 * 32 * horizon * actions, "Lower its horizon or actions.")
    _check_probability("noise", noise)
    rng = _generator(seed)
    secret = rng.integers(actions, size=horizon)
    secrets = np.stack([secret, (secret + rng.integers(1, actions, horizon)) % actions], axis=1)
    survives = np.stack([np.zeros((horizon, 2, actions)), np.eye(actions)[secrets]], axis=1)
    stays = np.array([[1 - noise, noise], [noise, 1 - noise]])

    # A state is (alive l, bit b); capitals are the next state's.
    life, bit = np.stack([1 - survives, survives], axis=-1), np.stack([1 - stays, stays])
    reward = np.zeros_like(survives)
    reward[-1] = survives[-1]
    return make_tabular(
        np.einsum("hlbaL,lbB->hlbaLB", life, bit).reshape(horizon, 4, actions, 4),
        np.tile(np.eye(2), (2, 1)),
        reward.reshape(horizon, 4, actions),
        np.array([0, 0, 0.5, 0.5]),
        names=Names(states=("dead-0", "dead-1", "alive-0", "alive-1")),
    )


def spin(horizon: int = 8, strength: float = 0.8, angle: float = 2.0) -> PSR:
    """A PSR with negative operators: keep a weakly measured spin up, by turning it.

    The state is (1, x, z). A measurement reads "up", which pays 1, with the chance
    `(1 + strength·z) / 2`, and disturbs the spin. The actions turn it by 0, `angle` or `-angle`.
    """
    _check_probability("strength", strength)
    turns = finite_array("angle", angle) * np.array([0, 1, -1])
    rotations = [
        [[1, 0, 0], [0, c, s], [0, -s, c]]
        for c, s in zip(np.cos(turns), np.sin(turns), strict=True)
    ]
    kept = np.sqrt(1 - strength**2)
    measured = np.array([[[1, 0, z], [0, kept, 0], [z, 0, 1]] for z in (strength, -strength)]) / 2
    return make_psr(
        operators=np.array(rotations)[None] @ measured[:, None],
        observe=measured[:, 0],
        reward=np.array([[1, 1, 1], [0, 0, 0]]),
        start=np.array([1, 0, 0]),
        horizon=horizon,
    )


def decodable(horizon: int = 6, delay: int = 2, observations: int = 20, seed: int = 0) -> Tabular:
    """Read a bit off one of many symbols, keep it through `delay` secret moves, and name it.

    The symbols in between are noise. A wrong move loses the bit; naming it pays 1, and a new one
    is shown. The last `delay` steps reveal which of the five states holds, and fewer do not.
    """
    horizon = check_count("horizon", horizon, maximum=MAX_HORIZON)
    delay, observations = check_count("delay", delay), check_count("observations", observations, 2)
    check_fits("This model", 8 * 16 * observations, "Lower its observations.")
    rng = _generator(seed)
    shown, held, lost = np.array([0, 1]), np.array([2, 3]), 4
    transition, reward = np.zeros((horizon, 5, 2, 5)), np.zeros((horizon, 5, 2))
    for step, secret in enumerate(rng.integers(2, size=horizon)):
        if step % (delay + 1) == delay:
            transition[step, :, :, :2] = 0.5
            reward[step, held, shown ^ secret] = 1
        else:
            transition[step, :, 1 - secret, lost] = transition[step, lost, secret, lost] = 1
            transition[step, shown, secret, held] = transition[step, held, secret, held] = 1
    meaning = rng.permutation(observations) % 2
    emission = np.vstack([meaning == 0, meaning == 1, np.ones((3, observations))])
    return make_tabular(
        transition,
        emission / emission.sum(axis=1, keepdims=True),
        reward,
        np.array([0.5, 0.5, 0, 0, 0]),
        names=Names(states=("shown-0", "shown-1", "held-0", "held-1", "lost")),
    )


def low_rank(
    states: int = 60,
    rank: int = 3,
    actions: int = 4,
    observations: int = 6,
    horizon: int = 6,
    seed: int = 0,
) -> Tabular:
    """Many states in a few clusters, with transitions that factor through the clusters.

    Each state has its own chances of each next cluster, its own emissions and its own rewards.
    They scatter around those of its cluster, where one action pays most.
    """
    rank, actions = check_count("rank", rank), check_count("actions", actions)
    states, observations = (
        check_count("states", states, rank),
        check_count("observations", observations),
    )
    size = 8 * states * (states * actions + observations)
    check_fits("This model", size, "Lower its states, actions or observations.")
    rng, cluster = _generator(seed), np.arange(states) % rank

    def scattered(typical: Float[np.ndarray, "d ... N"]) -> Float[np.ndarray, "S ... N"]:
        own = rng.dirichlet(np.full(typical.shape[-1], 0.5), (states, *typical.shape[1:-1]))
        return 0.7 * typical[cluster] + 0.3 * own

    members = np.eye(rank)[cluster].T * rng.uniform(0.5, 1, states)
    members /= members.sum(axis=1, keepdims=True)
    signs = np.arange(observations) % rank == np.arange(rank)[:, None] % observations
    # Every cluster moves alike, so no action gathers the states unless it depends on what is seen.
    shifts = rng.dirichlet(np.full(rank, 0.3), actions)
    return make_low_rank(
        features=scattered(np.stack([np.roll(shifts, by, axis=1) for by in range(rank)])),
        arrivals=members,
        emission=scattered(signs / signs.sum(axis=1, keepdims=True)),
        reward=scattered(np.eye(actions)[np.resize(rng.permutation(actions), rank)]),
        start=members.mean(axis=0),
        horizon=horizon,
    )


def make_low_rank(
    features: Float[ArrayLike, "*H S A d"],
    arrivals: Float[ArrayLike, "d S"],
    emission: Float[ArrayLike, "*A S O"],
    reward: Float[ArrayLike, "*H S A"],
    start: Float[ArrayLike, " S"],
    *,
    discount: float = 1.0,
    horizon: int | None = None,
) -> Tabular:
    """The model whose transition is `features @ arrivals`: the paper's φ and μ.

    Args:
        features: The weight of each factor, for each state and action.
        arrivals: Each factor's distribution of next states.
        emission: The chance of each observation in each state.
        reward: The reward of each state and action.
        start: The chance of each first state.
        discount: The weight of each step's reward against the last one's.
        horizon: The steps in an episode.

    Examples:
        >>> features, arrivals = np.ones((3, 2, 1)), [[0.2, 0.3, 0.5]]
        >>> model = jaxpoac.make_low_rank(features, arrivals, np.eye(3), np.ones((3, 2)), [1, 0, 0])
        >>> model.transition[0, 0].tolist()
        [0.2, 0.3, 0.5]
    """
    features, arrivals = finite_array("features", features), finite_array("arrivals", arrivals)
    sizes = check_shape("features", features, {}, "S A d", "H S A d")
    check_shape("arrivals", arrivals, sizes, "d S")
    size = 8 * features.size // sizes["d"] * sizes["S"]
    check_fits("features @ arrivals", size, "Use fewer states.")
    transition = features @ arrivals
    # Signed factors miss zero by rounding.
    transition[np.abs(transition) < 1e-14] = 0
    return make_tabular(transition, emission, reward, start, discount=discount, horizon=horizon)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(check_count("seed", seed, 0))


def _check_probability(field: str, number: float) -> None:
    if not 0 <= number <= 1:
        raise InputError(f"{field} must be a number from 0 to 1, not {number}.")
