"""Calling other libraries' JAX environments: the settings they expect, and their failures."""

import contextlib
from collections.abc import Iterator

import jax

from jaxpoac.core.errors import InputError
from jaxpoac.envs.base.signatures import tracing_fault

_BAD_OPTION = (ArithmeticError, AssertionError, LookupError, OSError, TypeError, ValueError)


@contextlib.contextmanager
def default_settings() -> Iterator[None]:
    """Their environments rely on 32-bit defaults and on implicit promotion."""
    with (
        jax.enable_x64(False),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        yield


@contextlib.contextmanager
def building(library: str, text: str) -> Iterator[None]:
    """They check few of their options, so a bad one can surface as many kinds of error."""
    try:
        yield
    except InputError:
        raise
    except _BAD_OPTION as error:
        raise InputError(f"{library} could not build {text.strip()}: {error}") from error


@contextlib.contextmanager
def naming_trace(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:
        batched = " If it is already batched, pass the single one." * ("vmap" in str(error))
        raise InputError(f"{name} {tracing_fault(error)}.{batched}") from error
