"""How near the grid search comes to the machine's limit: `python -m benchmarks.grid_speed`."""

import dataclasses
import functools

import jax
import jax.numpy as jnp

import jaxpoac
from benchmarks.kernels import ACTIONS, SAMPLES, WINDOWS, random_grid
from benchmarks.timing import best_seconds, in_turns
from jaxpoac.core.arithmetic import matmul
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.learn.finite.grid import GridSearch
from jaxpoac.learn.losses import feasible
from jaxpoac.learn.losses.windows import WindowLoss


def share_of_product(size: int = 8192) -> float:
    """A whole round at H=1 with every pair alive: episodes, errors, radii, mask and argmax."""
    learner = random_grid(size, horizon=1, rounds=1, batch=SAMPLES)
    ours = best_seconds(functools.partial(learner.step, learner.init(jax.random.key(0))))
    inner = WINDOWS * ACTIONS
    left, right = jnp.ones((size, inner)), jnp.ones((inner, size))
    plain = best_seconds(functools.partial(jax.jit(matmul), left, right))
    # The round takes two such products: one for the errors, one for their variances.
    return 2 * plain / ours


@pytree_dataclass
class TestsEveryPair(WindowLoss):
    def eliminate(self, mask, pool, samples, rounds):
        everyone = feasible.full_mask(len(self.policies), len(self.critics))
        found = WindowLoss.eliminate(self, everyone, pool, samples, rounds)
        return found._replace(mask=found.mask & mask)


def dead_pairs(candidates: int) -> None:
    for task, memory in (("tiger", 1), ("random", 0), ("lock:horizon=12,noise=0.3", 0)):
        model = jaxpoac.load(task)
        classes = jaxpoac.exact.classes_from_models(
            jaxpoac.exact.model_variants(model, candidates), memory
        )
        learner = jaxpoac.provable(
            model, memory=memory, **classes._asdict(), steps=3_000_000, rounds=37
        )
        assert learner.budget.learning_rounds == 30
        plain = dataclasses.replace(
            learner, search=GridSearch(TestsEveryPair(**vars(learner.search.loss)))
        )
        runs = [functools.partial(each.run, jax.random.key(0)) for each in (learner, plain)]
        survivors = [int(run().history.survivors[29]) for run in runs]
        assert survivors[0] == survivors[1]
        ours, theirs = in_turns(*runs, turns=2)
        print(
            f"30 rounds, {task}, {candidates**3:,} pairs, {survivors[0] / candidates**3:.1%} left: "
            f"{ours:.2f} s; testing every pair {theirs:.2f} s; {theirs / ours:.1f}x"
        )


if __name__ == "__main__":
    print(f"grid step, P=G=8192: {share_of_product():.0%} of a plain product's FLOP/s")
    dead_pairs(128)
    dead_pairs(256)
