"""Arithmetic and memory, counted from a traced program.

XLA's own analyses need a compilation, and count a scan's body only once.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Var, jaxprs_in_params

from jaxpoac.core.pytrees import tree_bytes
from jaxpoac.learn.loop import Learner

_ELEMENTWISE = {"add", "sub", "mul", "div", "max", "min", "pow", "integer_pow", "square", "abs"}
_ELEMENTWISE |= {"sqrt", "rsqrt", "exp", "log", "log1p", "tanh", "logistic", "sin", "cos"}
_REDUCTIONS = {"reduce_sum", "reduce_max", "reduce_min", "argmax", "argmin", "cumsum"}


def state_shapes(learner: Learner) -> Any:
    return jax.eval_shape(lambda learner: learner.init(jax.random.PRNGKey(0)), learner)


def held_bytes(learner: Learner) -> int:
    """The learner, and a run's state before and after a chunk of rounds."""
    return tree_bytes(learner) + 2 * tree_bytes(state_shapes(learner))


def round_program(learner: Learner) -> Jaxpr:
    return jax.make_jaxpr(type(learner).step)(learner, state_shapes(learner)).jaxpr


def peak_bytes(program: Jaxpr) -> int:
    """The most that the intermediate arrays take at once, were none of them fused away."""
    last_use = {
        variable: index
        for index, equation in enumerate(program.eqns)
        for variable in equation.invars
        if isinstance(variable, Var)
    } | {variable: len(program.eqns) for variable in program.outvars if isinstance(variable, Var)}
    freed = [0] * (len(program.eqns) + 1)
    live = peak = 0
    for index, equation in enumerate(program.eqns):
        for variable in equation.outvars:
            live += tree_bytes(variable.aval)
            freed[last_use.get(variable, index)] += tree_bytes(variable.aval)
        inner = max(map(peak_bytes, jaxprs_in_params(equation.params)), default=0)
        peak = max(peak, live + inner)
        live -= freed[index]
    return peak


def flops(program: Jaxpr) -> int:
    """Floating-point operations. A branch counts its dearest arm, and a while loop one turn."""
    return sum(map(_flops, program.eqns))


def _flops(equation: JaxprEqn) -> int:
    name = equation.primitive.name
    if inner := [flops(program) for program in jaxprs_in_params(equation.params)]:
        if name == "scan":
            return equation.params["length"] * sum(inner)
        return max(inner) if name == "cond" else sum(inner)
    if name not in {"dot_general", *_ELEMENTWISE, *_REDUCTIONS}:
        return 0
    first: Any = equation.invars[0].aval
    result: Any = equation.outvars[0].aval
    if not jnp.issubdtype(first.dtype, jnp.floating):
        return 0
    if name == "dot_general":
        (contracted, _), _ = equation.params["dimension_numbers"]
        return 2 * result.size * math.prod(first.shape[axis] for axis in contracted)
    return first.size if name in _REDUCTIONS else result.size
