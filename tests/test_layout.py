"""What each part of the package may import."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "jaxpoac"
ROWS = ["core", "memory", "policies", "networks", "models", "envs", "learn", "exact", "geometry"]
ROWS += ["logs", "formats", "runs", "report", "sweep", "cli"]
MAY_IMPORT = {folder: set(ROWS[:place]) for place, folder in enumerate(ROWS)}
# A learner must not reach a model, and nothing that holds one may reach a learner.
MAY_IMPORT["learn"] = {"core", "memory", "policies", "networks"}
for folder in ("exact", "geometry", "formats"):
    MAY_IMPORT[folder] -= {"learn"}

LEARNERS = {"actor_critic", "provable"}
SOURCES = {"tasks", "gymnasium", "gymnax", "suites"}
ENVS_MAY_IMPORT = {"base": set(), "wrappers": {"base"}, "users": {"base", "wrappers"}}
ENVS_MAY_IMPORT |= dict.fromkeys(SOURCES, frozenset({"base", "wrappers", "users"}))
ENVS_MAY_IMPORT["python"] = {"base", "users", "gymnasium", "gymnax"}

PATHS = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}
MODULES = {tuple(part for part in name if part != "__init__"): PATHS[name] for name in PATHS}


def imported_by(path):
    """The package's modules that a file imports, even inside a function."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for top, *rest in (name.split(".") for name in names):
            if top == "jaxpoac":
                yield tuple(rest) if tuple(rest) in MODULES else tuple(rest[:-1])


IMPORTS = {name: set(imported_by(path)) for name, path in MODULES.items() if name}


def edges_within(*folder):
    """Each part of a folder, and the other parts of it that this one imports."""
    depth, edges = len(folder), {}
    for name, others in IMPORTS.items():
        if name[:depth] == folder and name[depth:]:
            parts = {other[depth] for other in others if other[:depth] == folder and other[depth:]}
            edges.setdefault(name[depth], set()).update(parts - {name[depth]})
    return edges


@pytest.mark.parametrize(("folder", "rules"), [((), MAY_IMPORT), (("envs",), ENVS_MAY_IMPORT)])
def test_every_part_has_a_rule_and_keeps_it(folder, rules):
    edges = {part: used for part, used in edges_within(*folder).items() if part != "__main__"}
    assert edges.keys() == rules.keys()
    assert {part: used - rules[part] for part, used in edges.items() if used - rules[part]} == {}


def test_nothing_in_learn_imports_a_learner_but_that_learner():
    edges = edges_within("learn")
    assert {part for part in edges if ("learn", part, "builder") in MODULES} == LEARNERS
    assert {part: used & LEARNERS for part, used in edges.items() if used & LEARNERS} == {}


def test_no_modules_import_each_other():
    graphlib.TopologicalSorter(IMPORTS).prepare()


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
