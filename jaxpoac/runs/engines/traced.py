"""Traced programs, kept beside JAX's compiled ones, so that a warm run does not trace again."""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.export

from jaxpoac.core.errors import InputError
from jaxpoac.formats.files import FORMAT_VERSION, atomic_write

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")
_CHECKSUM_BYTES = 32


def kept_call(name: str, function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The leaves of `function(*arguments)`, within `jit`.

    `name` must settle all that the function does with arguments of these shapes, given the
    package's source. So no code of a user's may take part.
    """
    leaves, structure = jax.tree.flatten(arguments)
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not folder or not jax.config.values["jax_enable_compilation_cache"]:
        return jax.tree.leaves(function(*arguments))
    shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
    versions = [sys.modules[own].__version__ for own in _LIBRARIES if own in sys.modules]
    facts = name, shapes, versions, _sources(), jax.config.values, jax.devices()[0].device_kind
    text = re.sub(r" at 0x\w+", "", repr(facts))
    path = Path(folder, f"traced-{FORMAT_VERSION}-{hashlib.sha256(text.encode()).hexdigest()}")
    if (program := _read(path)) is None:

        @jax.jit
        def flat(*leaves: Any) -> list[Any]:
            return jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves)))

        program = bytes(jax.export.export(flat)(*shapes).serialize())
        # With a full or read-only cache, a command just traces each time.
        with contextlib.suppress(InputError, OSError), atomic_write(path, overwrite=True) as file:
            file.write(hashlib.sha256(program).digest() + program)
    # The first run goes through the same bytes, so that the next finds its compilation.
    return jax.export.deserialize(bytearray(program)).call(*leaves)


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(program := stored[_CHECKSUM_BYTES:]).digest() == stored[:_CHECKSUM_BYTES]:
            return program
    return None


@functools.cache
def _sources() -> str:
    paths = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
