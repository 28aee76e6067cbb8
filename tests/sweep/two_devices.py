"""Prints how an actor-critic's round on two devices compares with the same on one."""

import json
import re

import jax
import numpy as np

import jaxpoac
from jaxpoac.core.pytrees import named_leaves
from jaxpoac.runs.profile import scoped

jax.config.update("jax_disable_most_optimizations", True)
ENV = jaxpoac.load("ending-t-maze:length=2,horizon=10")
# No other size in the program is a multiple of 7.
SIZES = {"batch": 56, "rollout_length": 6, "minibatches": 2, "epochs": 1, "width": 8}
# The bonus has a product only where it projects the observation.
SIZES["constants"] = jaxpoac.Constants(replayed_share=0.5, bonus_features=2)


def streams_in_products(text):
    """For each phase, how many numbers the products give that have a row for each stream."""
    phases, sizes = scoped.phases_by_operation(text), dict.fromkeys(scoped.PHASES, 0)
    for name, shape in re.findall(r"%(\S+) = f32\[([\d,]+)\]\S* dot\(", text):
        if name in phases and (size := int(np.prod(json.loads(f"[{shape}]")))) % 7 == 0:
            sizes[phases[name]] += size
    return sizes


def played(devices, first=None):
    learner = jaxpoac.actor_critic(ENV, steps=50_000, devices=devices, **SIZES)
    first = jax.device_get(learner.init(jax.random.PRNGKey(0))) if first is None else first
    program = jax.jit(lambda state: learner.advance(state, 3)).lower(first).compile()
    return first, program(first), streams_in_products(program.as_text())


first, alone, whole = played(1)
_, shared, halves = played(2, first)
leaves = [named_leaves(state) for state in (first, alone, shared)]
gaps = {}
for name, own in leaves[1].items():
    start, own, other = (
        np.nan_to_num(np.float64(x), posinf=0, neginf=0)
        for x in (leaves[0][name], own, leaves[2][name])
    )
    gaps[name] = np.linalg.norm(other - own) / (np.linalg.norm(own - start) + 1e-4)
divided = [name for name, leaf in leaves[2].items() if not leaf.is_fully_replicated]
print(json.dumps({"gaps": gaps, "products": [whole, halves], "divided": divided}))
