"""What each folder may import."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "jaxpoac"
MAY_IMPORT = {
    "envs": set(),
    "classes": {"envs"},
    "learn": {"envs", "classes"},
    "exact": {"envs", "classes"},
    "geometry": {"envs", "exact"},
    "formats": {"envs", "classes"},
    "sweep": {"envs", "classes", "learn", "exact", "geometry", "formats"},
    "cli": {"envs", "classes", "learn", "exact", "geometry", "formats", "sweep"},
}
FOR_ALL = {"errors", "extras", "pytrees"}


def imports(folder):
    """Every dotted name that a folder imports from the package."""
    for path in (PACKAGE / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            else:
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            yield from (name for name in names if name.partition(".")[0] == "jaxpoac")


def test_every_folder_has_a_rule():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    allowed = MAY_IMPORT[folder] | FOR_ALL | {folder}
    assert [name for name in imports(folder) if f"{name}.".split(".")[1] not in allowed] == []


def test_learners_know_no_kind_of_model():
    neutral = ("base", "checks", "sampling", "functions", "gymnasium", "outside")
    from_envs = [name for name in imports("learn") if name.startswith("jaxpoac.envs.")]
    assert [name for name in from_envs if name.split(".")[2] not in neutral] == []
