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

    @property
    def jitted(self) -> Any:
        algorithm = jax.config.values["jax_default_matmul_precision"] or ""
        return _jitted(self._function, algorithm.isupper())

    def __call__(self, *arguments: Any) -> Any:
        return self.jitted(*arguments)


@functools.cache
def _jitted(function: Callable[..., Any], names_algorithm: bool) -> Any:
    options = dict(_options())
    if names_algorithm:
        # The older emitters refuse a product whose algorithm is named, such as BF16_BF16_F32.
        options.pop("xla_cpu_use_fusion_emitters", None)
    return jax.jit(function, static_argnums=0, compiler_options=options)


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
