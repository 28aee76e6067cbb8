"""How the long programs are compiled."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax

# A round is hundreds of small kernels, whose compilation on a CPU takes far longer than most runs.
# These options more than halve it, and cost the kernels little.
_QUICK_ON_CPU = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 4,
}


class QuickProgram:
    """`jax.jit` with a static first argument. The backend is not touched before the first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def jitted(self) -> Any:
        return jax.jit(self._function, static_argnums=0, compiler_options=_options())

    def __call__(self, *arguments: Any) -> Any:
        return self.jitted(*arguments)


@functools.cache
def _options() -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    # What the user has chosen for XLA stands.
    flags = os.environ.get("XLA_FLAGS", "")
    return {
        name: value
        for name, value in _QUICK_ON_CPU.items()
        if f"--{name}" not in flags and _is_offered(name, value)
    }


def _is_offered(name: str, value: Any) -> bool:
    """XLA retires options without notice."""
    try:
        jax.jit(lambda: None).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True
