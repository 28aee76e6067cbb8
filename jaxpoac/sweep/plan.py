"""Every run of a sweep, checked and grouped by shape before any of them starts."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxpoac.core.errors import InputError, check_count, check_fits
from jaxpoac.core.pytrees import tree_bytes
from jaxpoac.learn.history import HistoryRows
from jaxpoac.runs import costs
from jaxpoac.runs.engines.layout import Layout, on_host, shape_of
from jaxpoac.runs.engines.table import Engine, engine_for
from jaxpoac.runs.experiment import Experiment, Saved
from jaxpoac.runs.identity import digest, identity, run_name
from jaxpoac.runs.methods import prepare
from jaxpoac.runs.outcomes import pair_count
from jaxpoac.sweep.spec import Point, Spec, describe, has_fresh_task, settings_of


class Run(NamedTuple):
    point: str
    seed: int
    experiment: Experiment

    @property
    def name(self) -> str:
        return run_name(self.point, self.seed)


class Group(NamedTuple):
    """Runs that share one compilation."""

    runs: list[Run]
    engine: Engine
    layout: Layout
    state: Any
    """The shapes of one run's state."""


class Plan(NamedTuple):
    groups: list[Group]
    manifest: dict[str, Any]


def make_plan(
    spec: Spec,
    runs_per_batch: int | None,
    vectorize: bool | None,
    saved: Mapping[str, Any] | None = None,
) -> Plan:
    """`saved` has the batch of each point that the folder holds already, by its name."""
    if runs_per_batch is not None:
        runs_per_batch = check_count("`runs_per_batch`", runs_per_batch)
    points: dict[str, Any] = {}
    by_shape, held = defaultdict(list), 0
    # Work whose batch the sweep names is not offered to a point that leaves its own open.
    named = {
        index: _prepared(point, spec.seeds[0], spec, saved)
        for index, point in enumerate(spec.points)
        if saved and "batch" in point
    }
    taken = {_name(spec.points[index], own) for index, own in named.items()}
    unclaimed = {name: batch for name, batch in (saved or {}).items() if name not in taken}
    for index, point in enumerate(spec.points):
        fresh, offered = has_fresh_task(point), saved if index in named else unclaimed
        first = named.get(index) or _prepared(point, spec.seeds[0], spec, offered)
        known = identity(first, fresh)
        if (name := digest(known)) in points:
            raise InputError(f"The sweep asks twice for the same runs: {describe(point)}.")
        points[name] = _entry(point, first) | {"identity": known}

        held += tree_bytes(first.learner) * (len(spec.seeds) if fresh else 1)
        check_fits("This sweep's tasks and classes", held, "Divide it into several sweeps.")
        shape = shape_of(first.learner)
        for seed in spec.seeds:
            own = (
                _prepared(point, seed, spec, offered) if fresh and seed != spec.seeds[0] else first
            )
            by_shape[shape_of(own.learner) if fresh else shape].append(Run(name, seed, own))

    groups = []
    for runs in by_shape.values():
        learners = list({id(run.experiment): run.experiment.learner for run in runs}.values())
        engine = engine_for(learners[0])
        layout = engine.lay_out(learners, len(runs), runs_per_batch, vectorize)
        groups.append(Group(runs, engine, layout, costs.state_shapes(learners[0])))
    keys = list(dict.fromkeys(key for point in spec.points for key in point))
    return Plan(groups, {"keys": keys, "seeds": list(spec.seeds), "points": points})


def _name(point: Point, experiment: Experiment) -> str:
    return digest(identity(experiment, has_fresh_task(point)))


def _prepared(point: Point, seed: int, spec: Spec, saved: Mapping[str, Any] | None) -> Experiment:
    work = Saved(lambda own: _name(point, own) in saved, [*saved.values()]) if saved else None
    try:
        experiment = prepare(settings_of(point, seed, spec.folder), work)
    except InputError as error:
        raise InputError(f"With {describe(point)}: {error}") from None
    return dataclasses.replace(experiment, learner=on_host(experiment.learner))


def _entry(point: Point, experiment: Experiment) -> dict[str, Any]:
    used = {key: value for key, value in vars(experiment.settings).items() if value is not None}
    as_typed = {key: point[key] for key in ("env", "candidates", "init") if key in point}
    return {
        "settings": point | used | as_typed,
        "learning_rounds": experiment.learner.budget.learning_rounds,
        "learning_rows": HistoryRows.of(experiment.learner.budget).learning,
        "pairs": pair_count(experiment),
        "value_note": experiment.env.value_note,
    }
