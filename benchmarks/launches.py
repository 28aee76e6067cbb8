"""What a round asks of an accelerator in sequence: `python -m benchmarks.launches [ENV ...]`.

The counts come from the traced program, as it would be lowered for CUDA, so they need no device.
"""

import sys
from collections import Counter

import jax
from jax.extend.core import jaxprs_in_params

import jaxpoac

KINDS = ("loop turns", "loop steps", "cholesky", "eigh", "open loops", "branches")
TASKS = ("lock:horizon=20", "lqg:horizon=10", "hse", "rocksample")


def count(program) -> Counter:
    """A branch counts its dearest arm. An open loop, of unknown length, counts one turn."""
    total = Counter()
    for equation in program.eqns:
        name, params = equation.primitive.name, equation.params
        inner = [count(each) for each in jaxprs_in_params(params)]
        if name == "scan":
            steps, per_turn = params["length"], params["unroll"]
            total += Counter({kind: steps * number for kind, number in inner[0].items()})
            total["loop turns"] += steps // per_turn if 0 < per_turn < steps else 0
            total["loop steps"] += steps
        elif name == "cond" and (platforms := params.get("branches_platforms")):
            total += next(c for c, p in zip(inner, platforms, strict=True) if not p or "cuda" in p)
        elif name == "cond":
            total += max(inner, key=Counter.total) + Counter(branches=1)
        else:
            total += sum(inner, Counter({"open loops" if name == "while" else name: 1}))
    return Counter({kind: total[kind] for kind in KINDS})


def of_round(learner) -> Counter:
    return count(
        jax.make_jaxpr(learner.step)(jax.eval_shape(learner.init, jax.random.key(0))).jaxpr
    )


if __name__ == "__main__":
    print(f"| Task | {' | '.join(KINDS)} |\n{'|---' * (len(KINDS) + 1)}|")
    for task in sys.argv[1:] or TASKS:
        env = jaxpoac.load(task)
        found = of_round((jaxpoac.actor_critic if env.horizon > 100 else jaxpoac.provable)(env))
        print(f"| `{task}` | {' | '.join(str(found[kind]) for kind in KINDS)} |")
