"""Users' own functions, named `MODULE:FUNCTION`. Subprocesses import this, so it loads no JAX."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxpoac.core.errors import InputError, unknown_name
from jaxpoac.envs.users.imports import module_files, own_files

_imported: dict[Path, bytes] = {}
"""What each of the user's files held when an environment that imports it was last loaded."""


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


def current_module(name: str) -> ModuleType:
    """As `find_module`, with the user's files as they are now, and not as Python remembers them.

    Otherwise a run would be named after the edited files, and made by the old code.
    """
    if name.endswith(".py"):
        roots = [Path(os.path.expanduser(name)).resolve()]
        _search_also(str(roots[0].parent))
    else:
        _search_also(os.getcwd())
        roots = module_files(name)
    _forget_edited(own_files(roots))
    module = find_module(name)
    # Running it may have put more folders on the path.
    _imported.update(
        {file: file.read_bytes() for file in own_files(roots) if file not in _imported}
    )
    return module


def source_digest(*things: Any, options: Iterable[object] = ()) -> str:
    """Of the files that define these modules, classes or functions, and of their `own_files`.

    `options` are the values that they are called with.
    """
    modules = [module for module in map(inspect.getmodule, things) if module]
    paths = (getattr(module, "__file__", None) for module in modules)
    files = [Path(path).resolve() for path in dict.fromkeys(paths) if path]
    packages = [file for module in modules for file in module_files(module.__package__ or "")]
    imported = (file for file in own_files(files + packages, options) if file not in files)
    # An empty `__init__.py` is no code, and renames no run.
    contents = [*map(Path.read_bytes, files), *filter(None, map(Path.read_bytes, imported))]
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
        plumbing = (str(Path(__file__).parents[2]), os.path.dirname(importlib.__file__), "<")
        theirs = [
            frame
            for frame in frames
            if not frame.filename.startswith(plumbing) and frame.filename != contextlib.__file__
        ]
        where = f" (at {theirs[0].filename}, line {theirs[0].lineno})" if theirs else ""
        raise InputError(f"{name} raised {type(error).__name__}{where}: {error}") from error


def _forget_edited(files: list[Path]) -> None:
    now = {file: file.read_bytes() for file in files}
    if any(_imported.get(file, source) != source for file, source in now.items()):
        # Any of the others may hold a value that came from the edited one.
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if file and name != "__main__" and Path(file).resolve() in _imported:
                del sys.modules[name]
        _imported.clear()
        _run_file.cache_clear()
        importlib.invalidate_caches()
    _imported.update(now)
    for file in files:
        # Bytecode knows its source's time only to the second, so it can miss a quick edit.
        with contextlib.suppress(OSError):
            bytecode = Path(importlib.util.cache_from_source(str(file)))
            if bytecode.stat().st_mtime_ns <= file.stat().st_mtime_ns:
                bytecode.unlink()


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
