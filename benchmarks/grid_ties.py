"""Three ways for `grid` to break ties in optimism: `python -m benchmarks.grid_ties`."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import jaxpoac
from jaxpoac import exact
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.learn.finite.grid import GridSearch
from jaxpoac.learn.finite.records import draw_lot

SEEDS = 100
TASKS = [
    ("lock:horizon=8,noise=0.3", 0, 32, 60_000),
    ("cued-lock:horizon=5", 1, 16, 15_000),
    ("tiger:horizon=5", 1, 16, 30_000),
    ("lqg:horizon=3", 1, 8, 30_000),
]


@pytree_dataclass
class Lots(GridSearch):
    def choose(self, key, values, playing):
        return draw_lot(key, values == values.max())


@pytree_dataclass
class First(GridSearch):
    def choose(self, key, values, playing):
        return values.argmax().astype(jnp.int32)


def compare(task: str, memory: int, candidates: int, steps: int) -> None:
    """Each seed lists the policies in an order of its own."""
    model = jaxpoac.load(task)
    classes = exact.classes_from_models(exact.model_variants(model, candidates), memory)
    learner = jaxpoac.provable(model, memory=memory, steps=steps, **classes._asdict())
    values, loss = exact.value(model, classes.policies), learner.search.loss
    for name, rule in (("incumbent", GridSearch), ("lots", Lots), ("first", First)):

        def run(key, rule=rule):
            policies = jax.random.permutation(jax.random.fold_in(key, 1), loss.policies)
            search = rule(dataclasses.replace(loss, policies=policies))
            return dataclasses.replace(learner, search=search).run(key).policy

        found = exact.value(model, jax.lax.map(run, jax.random.split(jax.random.key(0), SEEDS)))
        best = np.isclose(found, values.max(), rtol=1e-3).sum()
        print(f"{task}, {name}: best on {best} of {SEEDS}; mean {found.mean():.4f}", flush=True)


if __name__ == "__main__":
    for row in TASKS:
        compare(*row)
