"""The public names are a promise: each is listed here, resolves, and is in the manual."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import jaxpoac
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = {
    "jaxpoac": """
        InputError Population Status Transitions bellman_errors bellman_loss discriminator_losses
        disprovable exact fourier_features from_gymnasium from_gymnax geometry load load_policy
        make_env make_low_rank make_lqg make_psr make_tabular optimistic_value outside_env provable
        run_gymnasium save_model save_policy sweep to_gymnax ucbvi
    """,
    "exact": """
        best_memory_policy classes_from_models core_tests discriminators_from_models link_functions
        link_residual model_variants occupancy optimal_value simulated_value theorems to_psr
        uniform_value value
    """,
    "sweep": "join_processes load_sweep preview_sweep run_sweep write_report",
    "geometry": """
        Verdict best_anchors boundary_polynomials certify_optimum contains contains_exactly
        contains_fully_observable fully_observable landscape optimum_by_start parametric_system
        picture prepare tables value_line values zonotope
    """,
    "Learner": "advance ask batch init result rounds run step tell",
    "Result": "env_steps estimate history interval pick policy status",
}
MODULES = {"exact", "geometry", "sweep", "theorems"}
HEADINGS = {
    "jaxpoac": "`jaxpoac`",
    "exact": "`jaxpoac.exact`",
    "sweep": "`jaxpoac.sweep`",
    "Learner": "A learner",
    "Result": "A result",
}


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("home", ["jaxpoac", "exact", "sweep", "geometry"])
def test_a_package_exports_just_the_listed_names(home):
    package = jaxpoac if home == "jaxpoac" else getattr(jaxpoac, home)
    assert sorted(package.__all__) == PUBLIC[home].split()
    for name in package.__all__:
        # A submodule can shadow the function of the same name.
        assert (inspect.ismodule if name in MODULES else callable)(getattr(package, name)), name


@pytest.mark.parametrize("kind", [Learner, Result])
def test_a_class_has_just_the_listed_members(kind):
    parts = {field.name for field in dataclasses.fields(Learner)}
    members = sorted(name for name in vars(kind) if not name.startswith("_") and name not in parts)
    assert members == PUBLIC[kind.__name__].split()


@pytest.mark.parametrize("home", PUBLIC)
def test_the_manual_mentions_each_name(home):
    if home == "geometry":
        text = page("geometry.md")
    else:
        text = page("reference.md").partition(f"## {HEADINGS[home]}\n")[2].partition("\n## ")[0]
    mentioned = set(re.findall(r"(?:`|geometry\.)(\w+)[`(]", text))
    assert set(PUBLIC[home].split()) - mentioned == set()


@pytest.mark.parametrize("name", ["paper.md", "reference.md"])
def test_cited_files_and_tests_exist(name):
    cited = re.findall(r"`(\w+/\w+\.py)(?:::(\w+))?`", page(name))
    assert cited
    for path, test in cited:
        source = (ROOT / ("tests" if test else "jaxpoac") / path).read_text(encoding="utf-8")
        assert not test or f"def {test}(" in source, test
