"""The linear search for memory 0, as one would write it in NumPy. A rival to time against.

It is vectorised over episodes and starts. It leaves out the annealing and the race, so it does
less work than the package.
"""

import numpy as np

STARTS, PASSES = 16, 3


def learn_in_numpy(model, batch, rounds, seed):
    """The best policy played, as probs[H,O,A]."""
    rng = np.random.default_rng(seed)
    horizon, size, actions = model.horizon, model.observations, model.actions
    gram = np.tile(np.eye(size), (horizon, size, actions, 1, 1))
    moments = np.zeros((horizon, size, actions, size, size + 1))
    pooled = np.zeros((horizon, size, actions, size + 1))
    intended = best = np.full((horizon, size, actions), 1 / actions)
    best_return = -np.inf
    for _ in range(rounds):
        fresh = simulate(model, intended * (1 - 1 / horizon) + 1 / horizon / actions, batch, rng)
        if (total := fresh[..., -1].sum()) > best_return:
            best, best_return = intended, total
        visits = fresh[..., :-1].sum(axis=-1)
        mix = visits.sum(axis=-1) / batch
        gram += np.einsum("hoa,hi,hj->hoaij", visits / np.maximum(mix, 1e-9)[..., None], mix, mix)
        moments += np.einsum("hi,hoaj->hoaij", mix, fresh)
        pooled += fresh

        counts = pooled[..., :-1].sum(axis=-1, keepdims=True)
        means = np.where(counts > 0, pooled / np.maximum(counts, 1), [1 / size] * size + [0])
        inverse = np.linalg.inv(gram)
        operators = inverse @ (moments + np.einsum("oi,hoaj->hoaij", np.eye(size), means))
        typical = counts.sum(axis=(2, 3)) / counts[0].sum()
        mixes = np.stack([typical, mix] * (STARTS // 2), axis=-1)
        intended = search(operators, inverse, mixes, typical[0], rng)
    return best


def simulate(model, policy, batch, rng):
    """Per step, observation and action: counts of each next observation, then the reward."""

    def draw(rows):
        return (rows.cumsum(axis=1)[:, :-1] < rng.random((batch, 1))).sum(axis=1)

    totals = np.zeros((*policy.shape, model.observations + 1))
    state = draw(model.start[None])
    seen = draw(model.emission[state])
    for step in range(model.horizon):
        action = draw(policy[step, seen])
        np.add.at(totals[step], (seen, action, -1), model.reward_at(step)[state, action])
        state = draw(model.transition_at(step)[state, action])
        before, seen = seen, draw(model.emission[state])
        np.add.at(totals[step], (before, action, seen), 1)
    return totals


def search(operators, inverse, mixes, first, rng):
    horizon, size, actions = operators.shape[:3]
    flow, reward, root = operators[..., :-1], operators[..., -1], np.linalg.cholesky(inverse)
    pushes = rng.normal(size=mixes.shape)
    pushes /= np.linalg.norm(pushes, axis=1, keepdims=True)
    own, slope = np.eye(size)[:, None, :, None], 0
    chosen = np.zeros((horizon, size, actions, STARTS))
    for _ in range(PASSES):
        critic = np.zeros((size, STARTS))
        for step in reversed(range(horizon)):
            mix, share = mixes[step], mixes[step][:, None, None]
            gradient = inverse[step] @ mix
            leverage = (gradient * mix).sum(axis=2, keepdims=True)
            parts = reward[step, ..., None] + flow[step] @ critic
            parts += np.sqrt(share) * (root[step] @ pushes[step])
            parts += slope * (2 * share * gradient + leverage * (own - 2 * share))
            action = (parts * mix).sum(axis=2).argmax(axis=1)
            chosen[step] = np.arange(actions)[:, None] == action[:, None]
            critic = (parts * chosen[step][:, :, None]).sum(axis=(0, 1))

        mix, value, variance = np.tile(first[:, None], STARTS), 0, 0
        for step in range(horizon):
            mixes[step], mass = mix, chosen[step] * mix[:, None]
            value += (chosen[step] * (reward[step] @ mix)).sum(axis=(0, 1))
            variance += (mass * ((inverse[step] @ mix) * mix).sum(axis=2)).sum(axis=(0, 1))
            arrivals = np.maximum(flow[step].swapaxes(-1, -2) @ mix, 0) + 1e-12
            mix = (arrivals * (mass / arrivals.sum(axis=2))[:, :, None]).sum(axis=(0, 1))
        pushes, slope = 0 * pushes, 1 / (2 * np.sqrt(variance))
    return chosen[..., (value + np.sqrt(variance)).argmax()]
