"""The public names are a promise: each is listed here, resolves, and is in the manual."""

import dataclasses
import doctest
import inspect
import re
import tomllib
from pathlib import Path

import jax
import pytest

import jaxpoac
from jaxpoac.cli.main import main
from jaxpoac.learn.loop import Learner
from jaxpoac.learn.results import Result

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = {
    "jaxpoac": """
        Constants InputError Names Population Status Transitions actor_critic bellman_errors
        bellman_loss discriminator_losses disprovable draw_per_episode exact export_policy
        fit_model fourier_features from_gymnasium from_gymnax geometry load load_log load_policy
        make_env make_low_rank make_lqg make_psr make_tabular off_policy_value optimistic_value
        outside_env play ppo provable run_gymnasium save_model save_policy sweep to_gymnax traces
        ucbvi
    """,
    "exact": """
        best_memory_policy classes_from_models core_tests discriminators_from_models link_functions
        link_residual model_variants occupancy optimal_value simulated_value solve theorems
        to_psr uniform_value value
    """,
    "sweep": "join_processes load_sweep preview_sweep run_sweep write_report",
    "geometry": """
        Verdict best_anchors best_stationary_policy boundary_polynomials certify_optimum contains
        contains_exactly contains_fully_observable fully_observable landscape optimum_by_start
        parametric_system picture prepare tables value_line values zonotope
    """,
    "Learner": "advance ask batch budget init restart result rounds run step tell",
    "Result": """
        algorithm env_steps estimate finalist history interval interval_is_proven pick policy
        return_range standard_error status
    """,
}
PROMISED = tomllib.loads((ROOT / "tests" / "fixtures" / "interface.toml").read_text())
THEOREMS = """
    decodable_samples disprovable_guarantee embedding_samples finite_class_deviation
    finite_class_samples low_rank_global_samples low_rank_samples lqg_samples provable_guarantee
    smallest_batch suggested_memory tabular_global_samples tabular_samples
"""
MODULES = {"exact", "geometry", "sweep", "theorems"}
REFERENCE = "".join(path.read_text("utf-8") for path in sorted(ROOT.glob("docs/reference/*.md")))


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
    named = {*dir(kind), *(field.name for field in dataclasses.fields(kind))}
    members = sorted(name for name in named - parts if not name.startswith(("_", "tree_")))
    assert members == PUBLIC[kind.__name__].split()


def functions():
    """Every public function and method, by its name under `jaxpoac`."""
    homes = {"": jaxpoac, "Learner.": Learner, "Result.": Result}
    homes |= {f"{name}.": getattr(jaxpoac, name) for name in ("exact", "geometry", "sweep")}
    homes["exact.theorems."] = jaxpoac.exact.theorems
    for prefix, home in homes.items():
        for name in PUBLIC.get(prefix[:-1] or "jaxpoac", THEOREMS).split():
            if inspect.isfunction(inspect.unwrap(getattr(home, name, None))):
                yield prefix + name, getattr(home, name)


def arguments(function):
    """Those that may be given by position, in order; the keywords; and those that must be given."""
    found = inspect.signature(function).parameters.values()
    return (
        [item.name for item in found if item.kind != item.KEYWORD_ONLY],
        {item.name for item in found if item.kind == item.KEYWORD_ONLY},
        {item.name for item in found if item.default is item.empty},
    )


def test_every_promised_call_still_works():
    current = dict(functions())
    assert current.keys() == PROMISED["functions"].keys()
    for name, text in PROMISED["functions"].items():
        positional, keywords, required = arguments(current[name])
        by_place, _, by_name = (part.split() for part in text.replace("?", "").partition("*"))
        assert positional[: len(by_place)] == by_place, name
        assert set(by_name) <= keywords | set(positional), name
        assert required <= set(text.split()), name


@pytest.mark.parametrize("command", PROMISED["commands"])
def test_every_promised_flag_is_still_offered(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    offered = re.findall(r"--([\w-]+)", capsys.readouterr().out)
    assert set(PROMISED["commands"][command].split()) <= set(offered)


def documented():
    """Those and the public classes."""
    yield from functions()
    for name in ("Constants", "InputError", "Names", "Population", "Status", "Transitions"):
        yield name, getattr(jaxpoac, name)
    yield "geometry.Verdict", jaxpoac.geometry.Verdict


def test_the_reference_gives_each_name_with_its_arguments():
    for name, own in documented():
        home, _, member = name.partition(".")
        listed = (
            rf"{home}\n[^`]*?members: .*\b{member}\b" if home in ("Learner", "Result") else None
        )
        assert re.search(listed or rf"::: jaxpoac\.{name}\n", REFERENCE), name
        if not inspect.isclass(own):
            described = re.findall(r"^    (\w+): ", inspect.getdoc(own), re.MULTILINE)
            assert set(inspect.signature(own).parameters) - {"self"} == set(described), name


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize(("name", "own"), dict(documented()).items(), ids=dict(documented()))
def test_its_example_runs(name, own, tmp_path, monkeypatch):
    for extra in ("gymnax", "gymnasium"):
        if extra in name:
            pytest.importorskip(extra)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jax.distributed, "initialize", lambda **_: None)
    if name == "sweep.join_processes":
        monkeypatch.setattr(jax.config, "update", lambda *_: None)
    names = {}
    exec(REFERENCE.partition("```python")[2].partition("```")[0], names)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(own), names, name, None, 0)
    assert example.examples and doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("name", ["docs/paper.md", "CONTRIBUTING.md"])
def test_cited_files_and_tests_exist(name):
    cited = re.findall(
        r"`(?!tests/|scripts/)([\w/]+/\w+\.py)(?:::(\w+))?`", (ROOT / name).read_text("utf-8")
    )
    assert cited
    for path, test in cited:
        source = (ROOT / ("tests" if test else "jaxpoac") / path).read_text(encoding="utf-8")
        assert not test or f"def {test}(" in source, test
