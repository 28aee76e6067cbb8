"""Users' own functions, named `MODULE:FUNCTION`. Subprocesses import this, so it loads no JAX."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxpoac.core.errors import InputError, unknown_name


@dataclasses.dataclass(frozen=True)
class UserCall:
    """A call by name. Equal ones share a compilation, and a subprocess can repeat one."""

    name: str
    options: tuple[tuple[str, Any], ...]

    def __call__(self) -> Any:
        function = find_function(self.name)
        with blaming(self.name):
            return function(**dict(self.options))


def split_name(text: str) -> tuple[str, str]:
    module, _, function = (part.strip() for part in text.rpartition(":"))
    if not module or not function.isidentifier():
        raise InputError(f"Expected MODULE:FUNCTION, as in my_file.py:make, not {text!r}.")
    return module, function


def find_function(text: str) -> Callable[..., Any]:
    """MODULE is importable, or a path that ends in `.py`. Its code is run."""
    module_name, name = split_name(text)
    module = find_module(module_name)
    if not hasattr(module, name):
        known = [key for key, item in vars(module).items() if callable(item) and key[0] != "_"]
        raise unknown_name(f"function of {module_name}", name, known)
    if not callable(function := getattr(module, name)):
        raise InputError(f"{text} must be a function, not a {type(function).__name__}.")
    return function


def find_module(name: str) -> ModuleType:
    if not name.endswith(".py"):
        # `python -m jaxpoac` looks in the working directory, so the `jaxpoac` script does too.
        _search_also(os.getcwd())
        with blaming(name):
            return importlib.import_module(name)
    path = Path(os.path.expanduser(name)).resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}.") from None
    with blaming(name):
        return _run_file(path, source)


def source_digest(*things: Any) -> str:
    """Of the files that define these modules, classes or functions, and not of their imports."""
    files = (getattr(inspect.getmodule(thing), "__file__", None) for thing in things)
    contents = [Path(file).read_bytes() for file in dict.fromkeys(files) if file]
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:12]


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn a failure in a user's code into a refusal that says where it happened."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        plumbing = (str(Path(__file__).parents[1]), os.path.dirname(importlib.__file__), "<")
        theirs = [
            frame
            for frame in frames
            if not frame.filename.startswith(plumbing) and frame.filename != contextlib.__file__
        ]
        where = f" (at {theirs[0].filename}, line {theirs[0].lineno})" if theirs else ""
        raise InputError(f"{name} raised {type(error).__name__}{where}: {error}") from error


@functools.cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    """Once for each content. Python's own bytecode cache can miss an edit made within a second."""
    _search_also(str(path.parent))
    module = ModuleType(f"_user_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}")
    module.__file__ = str(path)
    # Dataclasses look their module up while they are being defined.
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _search_also(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)
