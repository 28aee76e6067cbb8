"""What each folder may import."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "jaxpoac"
ROWS = ["core", "memory", "policies", "models", "envs", "learn", "exact", "geometry", "formats"]
ROWS += ["runs", "report", "sweep", "cli"]
MAY_IMPORT = {folder: set(ROWS[:place]) for place, folder in enumerate(ROWS)}
# A learner must not reach a model, and nothing that holds one may reach a learner.
MAY_IMPORT["learn"] = {"core", "memory", "policies"}
for folder in ("exact", "geometry", "formats"):
    MAY_IMPORT[folder] -= {"learn"}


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
    allowed = MAY_IMPORT[folder] | {folder}
    assert [name for name in imports(folder) if f"{name}.".split(".")[1] not in allowed] == []


def test_no_code_asks_which_family_it_holds():
    asking = re.compile(r"isinstance\(.*\b(Tabular|LQG|PSR|Embedded|SignedTables)\b")
    found = {path for path in PACKAGE.rglob("*.py") if asking.search(path.read_text("utf-8"))}
    # The LQG's own code checks that what it is handed is one.
    assert found == {PACKAGE / "exact" / "lqg.py"}


def test_only_the_commands_speak_of_flags():
    for path in {*PACKAGE.rglob("*.py")} - {*PACKAGE.glob("cli/*.py")}:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not re.search(r"(?<![\w!(-])--[a-z]", node.value), path


def test_no_two_classes_share_a_name():
    sources = (path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    names = Counter(
        name for text in sources for name in re.findall(r"^class ([A-Z]\w*)", text, re.M)
    )
    assert [name for name, count in names.items() if count > 1] == []
