"""Which of a user's own files a module imports, read from the source without running it.

So an import inside a function counts before it has run, and what a process happens to have
imported already changes nothing. Subprocesses import this, so it loads no JAX.
"""

import ast
import functools
import importlib.machinery
import importlib.util
import os
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_BY_NAME = {"import_module", "__import__", "run_module", "resolve_name"}
_BY_PATH = {"spec_from_file_location", "SourceFileLoader", "run_path", "exec"}
_SUFFIXES = (*importlib.machinery.EXTENSION_SUFFIXES, ".py")
_INSTALLED = {"site-packages", "dist-packages"}
_NAMED = re.compile(r"[^\s:]+(:[^\s:]+)+")
_NEVER_IMPORTED = {"__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING"}


class _Imports(NamedTuple):
    names: list[str]
    """Dotted, with a leading dot for each level of a relative one."""
    texts: list[str]
    """The string literals, which may name modules."""
    computed: bool
    """Whether some import's target is known only when it runs."""


def own_files(roots: Iterable[Path], options: Iterable[object] = ()) -> list[Path]:
    """The user's files among `roots` and all that they import, in an order that the code sets.

    `options` are the values given to that code, which may name what it imports.
    """
    given = [value for value in options if isinstance(value, str)]
    found: dict[Path, None] = {}
    waiting = list(roots)
    while waiting:
        file = waiting.pop(0).resolve()
        if file not in found and os.path.isfile(file) and _is_own(file):
            found[file] = None
            waiting += _imported_by(file, given) if file.suffix == ".py" else []
    return list(found)


def module_files(name: str) -> list[Path]:
    """The files that `import name` runs: those of its packages, then its own."""
    return _located(name, Path.cwd())[0]


def _imported_by(file: Path, options: list[str]) -> Iterator[Path]:
    imports, folder = _imports(file.read_bytes()), file.parent
    for name in imports.names:
        yield from _located(name, folder)[0]
    for text in (*imports.texts, *options):
        # Entry points and environments are named as `module:thing`.
        for part in text.split(":") if imports.computed or _NAMED.fullmatch(text) else ():
            if part.endswith(".py") and part.isprintable():
                yield from (folder / part, Path(part))
            else:
                files, folders = _located(part.rstrip("./"), folder)
                yield from files
                for package in filter(_is_own, folders) if imports.computed else ():
                    yield from _modules_under(package)
    if imports.computed:
        yield from _modules_under(folder)


def _modules_under(folder: Path) -> Iterator[Path]:
    yield from sorted(folder.glob("*.py"))
    for marker in sorted(folder.glob("*/__init__.py")):
        if not marker.parent.is_symlink():
            yield from _modules_under(marker.parent)


def _located(name: str, folder: Path) -> tuple[list[Path], list[Path]]:
    """The files that importing `name` from `folder` runs, and its folders if it is a package."""
    level = len(name) - len(name.lstrip("."))
    parts = name[level:].split(".")
    if not all(part.isidentifier() or part == "*" for part in parts):
        return [], []
    if level:
        folders = [folder.joinpath(*[".."] * (level - 1))]
        files = [folders[0] / "__init__.py"]
    elif (top := _top_level(parts[0])) is not None:
        (files, folders), parts = top, parts[1:]
    else:
        # The code may put its own folder on the path just before it imports.
        files, folders = [], [folder]
    for part in parts:
        if part == "*":
            # A package's `__all__` may list its modules.
            return files + [file for own in folders for file in sorted(own.glob("*.py"))], []
        stems = [stem for own in folders for stem in (own / part / "__init__", own / part)]
        candidates = (Path(f"{stem}{suffix}") for stem in stems for suffix in _SUFFIXES)
        files += [file for file in candidates if os.path.isfile(file)][:1]
        folders = [own / part for own in folders if os.path.isdir(own / part)]
    return files, folders


def _top_level(name: str) -> tuple[list[Path], list[Path]] | None:
    """Finding a name without dots runs none of its code."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        # A script, or another module that was made by hand, has no spec.
        file = getattr(sys.modules.get(name), "__file__", None)
        return [Path(file)] if file else [], []
    if spec is None:
        return None
    files = [Path(spec.origin)] if spec.has_location and spec.origin else []
    return files, [*map(Path, spec.submodule_search_locations or ())]


def _is_own(path: Path) -> bool:
    """An editable install is the user's own, unless it is of this package."""
    others = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2]
    inside = any(path.resolve().is_relative_to(other.resolve()) for other in others)
    return not inside and not _INSTALLED & set(path.parts)


@functools.cache
def _imports(source: bytes) -> _Imports:
    try:
        # Python itself warns of what it must, when it runs the file.
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return _Imports([], [], False)
    nodes, names, texts, computed = list(_reachable(tree)), [], [], False
    aliases = {node.asname: node.name for node in nodes if isinstance(node, ast.alias)}
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (f"{node.module}." if node.module else "")
            names += [module + alias.name for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            texts.append(node.value)
        elif isinstance(node, ast.Call):
            called = getattr(node.func, "attr", getattr(node.func, "id", ""))
            called, literal = aliases.get(called, called), _only_literal(node)
            if called in _BY_NAME and literal is not None:
                names.append(literal)
            elif called in _BY_NAME | _BY_PATH:
                computed = True
    return _Imports(names, texts, computed)


def _only_literal(call: ast.Call) -> str | None:
    if len(call.args) != 1 or call.keywords or not isinstance(call.args[0], ast.Constant):
        return None
    return str(call.args[0].value)


def _reachable(tree: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, less the blocks that an import never runs."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        skipped = isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_IMPORTED
        waiting += node.orelse if skipped else ast.iter_child_nodes(node)  # type: ignore[attr-defined]
