"""The kept episodes, what the network is shown of them, and whether luck is copied."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpoac
from jaxpoac.learn.actor_critic.imitation import Imitation
from jaxpoac.learn.actor_critic.losses import Lessons, Minibatch
from jaxpoac.learn.actor_critic.replay import Replay
from jaxpoac.learn.actor_critic.rewards import Rewards
from jaxpoac.learn.collection.parallel_envs import Cursor
from tests.learn.actor_critic.rollouts import rollout, times

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY, ROUNDS, LENGTH, ENVS, GAMMA = jax.random.key(0), 12, 5, 4, 0.9


@pytest.fixture(scope="module")
def reader():
    env = jaxpoac.outside_env(horizon=12, actions=3, observations=(2,), can_end=True)
    search = jaxpoac.actor_critic(env, steps=10_000, batch=4, width=2, attention=False).search
    return search.policy(search.init(KEY)).memory


def uncentred(reward, time, ends):
    return reward


@pytest.fixture(scope="module")
def kept(reader):
    """Episodes of up to 12 steps, which span rounds of 5: the three best, and the replay."""
    rng = np.random.default_rng(0)
    lengths = ([12, 1, 7, 4, 9, 3, 11, 2, 6, 5] for _ in range(ENVS))
    time, ends = (
        np.stack(own, 1) for own in zip(*(times(rng.permutation(x)) for x in lengths), strict=True)
    )
    seen, action = np.float32(rng.normal(size=(61, ENVS, 2))), rng.integers(3, size=(60, ENVS))
    reward = np.float32(rng.normal(size=(60, ENVS)))

    @jax.jit
    def after(replay, key, *rows):
        played = rollout(*rows[:3], np.zeros(ENVS), *rows[3:])
        scores = replay.scores(replay.returns(uncentred, GAMMA))
        return replay.after(key, played, rows[0], scores, GAMMA)

    replay, bests = Replay.blank(reader, 12, ENVS, 3, 2), []
    for start in range(0, 60, LENGTH):
        rows, key = slice(start, start + LENGTH), jax.random.key(start)
        more = seen[start : start + LENGTH + 1], action[rows]
        replay = after(replay, key, reward[rows], time[rows], ends[rows], *more)
        places = [
            (slice(start + row - time[start + row, env], start + row + 1), env)
            for row, env in np.argwhere(ends[rows])
        ]
        ended = [(np.polyval(reward[at][::-1], GAMMA), seen[at], action[at]) for at in places]
        bests += sorted(ended, key=lambda episode: episode[0])[-1:]
    return sorted(bests, key=lambda episode: episode[0])[-3:], replay


def test_the_best_episodes_are_kept_whole_across_rounds(kept):
    wanted, replay = kept
    scores = replay.scores(replay.returns(uncentred, GAMMA))
    assert max(len(seen) for _, seen, _ in wanted) > LENGTH
    for place, (score, seen, action) in zip(np.argsort(scores), wanted, strict=True):
        assert scores[place] == pytest.approx(score, abs=1e-5) and replay.lengths[place] == len(
            seen
        )
        assert (replay.kept.observation[-len(seen) :, place] == seen).all()
        assert (replay.kept.action[-len(seen) :, place] == action).all()


def test_a_stream_shows_the_memory_that_acting_would_have(kept, reader):
    (wanted, replay), shown = kept, []
    play = jax.jit(lambda own, key: own.played(key, reader, own.returns(uncentred, GAMMA), LENGTH))
    for key in jax.random.split(KEY, 8):
        replay, (sequences, _, *rows) = play(replay, key)
        shown.append([own[:, 0] for own in (sequences.steps.begins, sequences.steps.scaled, *rows)])
    begins, scaled, actions, returns = map(np.concatenate, zip(*shown, strict=True))
    starts, advance = np.flatnonzero(begins), jax.jit(reader.advance)
    assert len(starts) > 3
    for start, stop in itertools.pairwise(starts):
        # The worst of the kept episodes has no lead, and is never drawn.
        score, seen, action = min(wanted[1:], key=lambda own: abs(own[0] - returns[start]))
        assert returns[start] == pytest.approx(score, abs=1e-5)
        assert actions[start:stop].tolist() == action.tolist()
        carry = reader.first(seen[0])
        for step in range(1, len(seen)):
            carry = advance(carry, action[step - 1], seen[step])
        np.testing.assert_allclose(scaled[stop - 1], reader.scaler.scale(carry.vector), atol=1e-5)


@pytest.mark.parametrize(
    ("envs", "noise", "freedom", "prize"),
    [
        *[(32, 1, 1e6, 0), (32, 1e-4, 1e6, 1), (32, 0, 1e6, 1e-6)],
        *[(32, 1, 3, 0), (32, 1e-4, 3, 1), (128, 1, 1.5, 0)],
    ],
)
def test_a_find_is_replayed_with_a_surplus_and_luck_with_next_to_none(
    reader, envs, noise, freedom, prize
):
    """Half of the environments are greedy, and its values are right. One explorer finds a prize.

    The noise is Student's, whose tails are heavy with few degrees of `freedom`. Without a
    variance, it takes a larger round to show them.
    """
    head = 2 * np.arange(envs) // envs
    time, ends = (np.tile(own[:, None], envs) for own in times([LENGTH]))
    seen, action = jnp.zeros((LENGTH + 1, envs, 2)), jnp.zeros((LENGTH, envs), int)
    carry, zeros = reader.first(seen), jnp.zeros((LENGTH, envs))
    lessons = Lessons(*[zeros[..., None]] * 5)
    batch = Minibatch(None, action, jnp.tile(head, (LENGTH, 1)), lessons, zeros > 0, *[zeros] * 4)
    unit = np.float32([max(noise, 1e-30) * LENGTH**0.5])

    def one_round(imitation, row):
        key, reward = row
        played = rollout(reward, time, ends, head, seen, action)
        steps = played.steps._replace(carry=carry)
        sequences = reader.sequences(Cursor(carry, None, None), steps, carry.vector).but_last()
        paid, values = (
            Rewards(reward, uncentred, None, unit, 0.1, None),
            jnp.zeros((LENGTH + 1, envs)),
        )
        given = reader, played, paid, values, 1.0, (sequences, batch), jaxpoac.Constants()
        imitation, (_, joined) = imitation.joined(jax.random.split(key), *given)
        return imitation, joined.best_return[:, envs:].clip(0).mean()

    rewards = np.float32(noise * np.random.default_rng(0).standard_t(freedom, (100, LENGTH, envs)))
    rewards[50, -1, -1] += prize
    first = Imitation(Replay.blank(reader, LENGTH, envs, 16, 2), jnp.float32(0))
    surplus = jax.lax.scan(one_round, first, (jax.random.split(KEY, 100), rewards))[1][52:].mean()
    assert (surplus > 2.9) if prize else (surplus < 0.05), surplus


@pytest.mark.parametrize("task", ["ending-t-maze", "battleship", "lqg"])
def test_a_round_needs_no_stream_of_replay(task):
    constants = jaxpoac.Constants(replayed_share=0)
    learner = jaxpoac.actor_critic(jaxpoac.load(task), steps=10**6, constants=constants)
    state = jax.eval_shape(lambda key: learner.step(learner.init(key))[0], KEY)
    assert state.search.exploration.imitation.replay.playing.shape == (0,)
