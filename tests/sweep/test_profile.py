import gzip
import json

import jax
import jax.numpy as jnp
import pytest

from jaxpoac.core import scopes
from jaxpoac.learn.loop import Learner
from jaxpoac.runs import costs
from jaxpoac.runs.experiment import Settings
from jaxpoac.runs.methods import prepare
from jaxpoac.runs.profile import phases, scoped

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_a_profile_holds_its_figures_and_a_trace(say, tmp_path):
    trace = tmp_path / "trace.json.gz"
    run = ("profile", "lock:horizon=3", "--method", "ucbvi", "--steps", "3k", "--trace", trace)
    status, out, err = say(*run, "--scale", "runs=2", "--json")
    assert status == 0, err
    facts = json.loads(out)
    assert list(facts["phase_seconds"]) == ["collect", "statistics", "search"]
    assert facts["phase_seconds"]["collect"] > 0 and facts["compile_seconds"] > 0
    assert facts["steps_per_second"] * facts["run_seconds"] == pytest.approx(facts["env_steps"])
    repeats = facts["repeats"]
    assert len(repeats["round_seconds"]) == 3 and min(repeats["env_steps_per_second"]) > 0
    assert sum(facts["phase_seconds"].values()) == pytest.approx(facts["round_seconds"])
    assert facts["flops_per_second"] > 0 and facts["pairs_per_second"] is None
    assert facts["peak_host_bytes"] > 10**7 > facts["state_bytes"] > 0
    (row,) = facts["scaling"]
    assert row["steps_per_second"] * row["run_seconds"] == pytest.approx(2 * facts["env_steps"])
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    assert any("dur" in event for event in events)
    assert "Pass --overwrite" in say(*run)[2]


@pytest.mark.parametrize("options", [{}, {"variants": 4}])
def test_each_stage_of_a_search_does_more_than_the_last(options):
    learner = prepare(Settings("lock:horizon=3", steps=20_000, **options)).learner
    state = costs.state_shapes(learner)
    played = jax.eval_shape(phases._collect, learner, state)
    stages = jax.eval_shape(phases._stages, learner, state, *played)
    programs = [phases._until.lower(count, learner, state, *played) for count in (1, 2)]
    programs.append(Learner.step.lower(learner, state))
    statistics, loss, whole = (len(program.as_text().splitlines()) for program in programs)
    assert list(stages) == ["statistics", "loss"] and statistics < loss < whole


def test_an_operation_belongs_to_the_innermost_label_around_it():
    def labelled(x):
        with jax.named_scope(scopes.GRADIENTS):
            x = jnp.sort(x)
            with jax.named_scope(scopes.OPTIMISER):
                return jax.jit(jnp.matmul)(x, x)

    square = jnp.ones((64, 64))
    program = jax.jit(labelled).lower(square).compile()
    found = scoped.phases_by_operation(program.as_text())
    assert {own for name, own in found.items() if name.startswith("sort")} == {"gradients"}
    assert {own for name, own in found.items() if name.startswith("dot")} == {"optimiser"}
    shares = scoped.traced_shares(found, [lambda: program(square).block_until_ready()])
    assert {name for name, share in shares.items() if share} - {"other"} == {
        "gradients",
        "optimiser",
    }


def test_a_phase_lasts_until_the_next_begins_or_the_call_ends():
    marks = [(50, "acting"), (0, "acting"), (1, "memory"), (4, None), (54, None)]
    assert scoped.shares(marks) == dict.fromkeys(scoped.PHASES, 0) | {
        "acting": 5 / 8,
        "memory": 3 / 8,
    }


def test_arithmetic_is_counted_for_every_turn_of_a_scan():
    def powers(left, right):
        return jax.lax.scan(lambda x, _: (x @ right + 1, None), left, length=7)[0].sum()

    program = jax.make_jaxpr(powers)(jnp.ones((3, 5)), jnp.ones((5, 5))).jaxpr
    assert costs.flops(program) == 7 * (2 * 3 * 5 * 5 + 15) + 15


def test_memory_counts_only_the_arrays_alive_together():
    program = jax.make_jaxpr(lambda x: jnp.sin(jnp.cos(jnp.exp(x))))(jnp.ones(100, jnp.float32))
    assert costs.peak_bytes(program.jaxpr) == 2 * 400
