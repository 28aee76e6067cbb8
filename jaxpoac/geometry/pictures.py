"""The value set beside the fully observable one. Needs Matplotlib."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jaxpoac.core.extras import require
from jaxpoac.geometry.augment import fully_observable
from jaxpoac.geometry.bellman import in_float64, tables, values
from jaxpoac.geometry.maxima import Landscape, landscape
from jaxpoac.geometry.outline import Outline, outline, project
from jaxpoac.models.tabular import Tabular

_INK, _SET, _OBSERVABLE = "#22303c", "#cfe3f3", "#ececec"
_BASINS = ("#d55e00", "#009e73", "#8e44ad", "#b8860b", "#0072b2")
_PATHS_PER_MAXIMUM, _PATH_POINTS = 6, 80


@in_float64
def picture(model: Tabular, key: PRNGKeyArray, found: Landscape | None = None) -> Any:
    """A Matplotlib figure of both value sets, with the maxima and gradient paths of `found`.

    Two states are drawn as they are. More are projected: the objective runs across, and the
    direction in which the paths' values otherwise vary most runs up.

    A panel titled "sampled" shows part of the set, and its dents may be gaps in the sample.

    Args:
        model: A model whose tables or matrices are known.
        key: A JAX random key.
        found: From `landscape`.

    Examples:
        >>> figure = geometry.picture(model, jax.random.key(0))
        >>> figure.savefig("values.png")
    """
    figure = require("matplotlib.figure", "plots").Figure((9, 4.6), layout="constrained")
    for_runs, for_outline = jax.random.split(key)
    found = landscape(model, for_runs) if found is None else found
    seen = fully_observable(model)
    plane, labels = _plane(model, found)
    partial_set, full_set = (outline(tables(m), plane, for_outline) for m in (model, seen))
    if not full_set.complete:
        # Seeing the state loses no value, so each sample of the smaller set is one of the larger.
        full_set = full_set._replace(loops=full_set.loops + partial_set.loops)

    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    _fill(left, full_set, _OBSERVABLE, "#bbbbbb")
    for axes, title, shown, shape, runs, colour in (
        (left, "Partially observable", model, partial_set, found, _SET),
        (right, "Fully observable", seen, full_set, landscape(seen, for_runs), _OBSERVABLE),
    ):
        _fill(axes, shape, colour, _INK)
        axes.plot(
            *shape.deterministic.T, "o", color=_INK, markersize=3, label="deterministic policy"
        )
        _draw_runs(axes, shown, runs, plane)
        axes.set_title(title if shape.complete else f"{title} (sampled)")
        axes.set_xlabel(labels[0], parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(fontsize="small", frameon=False)
    left.set_ylabel(labels[1], parse_math=False)
    if model.states > 2:
        figure.suptitle(f"Values of {model.states} states, projected onto a plane")
    return figure


def _plane(model: Tabular, found: Landscape) -> tuple[Float[np.ndarray, "2 S"], list[str]]:
    if model.states <= 2:
        states = [0, model.states - 1]
        names = model.names.states or ("state 0", "state 1")
        return np.eye(model.states)[states], [f"value of {names[state]}" for state in states]
    cloud = np.asarray(values(*tables(model), found.paths[:, [0, -1]])).reshape(-1, model.states)
    # Regressing the objective out keeps the set from being drawn as a thin diagonal.
    cloud -= cloud.mean(axis=0)
    objective = cloud @ model.start
    trend = np.linalg.lstsq(objective[:, None], cloud)[0][0]
    component = np.linalg.svd(cloud - np.outer(objective, trend), full_matrices=False)[2][0]
    labels = ["objective J = start · V", "main component of V apart from J"]
    return np.stack([model.start, component - (component @ trend) * model.start]), labels


def _fill(axes: Any, shape: Outline, colour: str, rim: str) -> None:
    """Wide strokes go under the opaque fill, so only the outer boundary's remain in view."""
    polygons = require("matplotlib.collections", "plots").PolyCollection
    axes.add_collection(polygons(shape.loops, facecolors="none", edgecolors=rim, linewidths=2.8))
    axes.add_collection(polygons(shape.loops, facecolors=colour, edgecolors=colour, linewidths=0.8))


def _draw_runs(axes: Any, model: Tabular, found: Landscape, plane: np.ndarray) -> None:
    steps = found.paths.shape[1] - 1
    # Gradient paths move fastest at first. The last leg is drawn as a straight line of policies.
    kept = np.geomspace(1, steps, _PATH_POINTS).astype(int) - 1
    along = np.linspace(0, 1, 20)[:, None, None]
    last_leg = (1 - along) * found.paths[:, -2:-1] + along * found.paths[:, -1:]
    policies = np.concatenate([found.paths[:, kept], last_leg], axis=1)
    paths = project(tables(model), plane, policies)

    axes.plot([], [], color=_INK, linewidth=0.8, label="policy gradient path")
    for index, (maximum, colour) in enumerate(zip(found.maxima, _BASINS, strict=False)):
        shown = paths[found.basin == index][:_PATHS_PER_MAXIMUM]
        axes.plot(*shown.T, color=colour, linewidth=0.8)
        kind = "local maximum" if maximum.strict else "stationary point"
        label = f"{kind if index else 'best found'}, J = {maximum.objective:.4g}"
        axes.plot(*plane @ maximum.values, "*", color=colour, markersize=13, label=label, zorder=4)
    if others := [plane @ maximum.values for maximum in found.maxima[len(_BASINS) :]]:
        axes.plot(*np.transpose(others), "*", color=_INK, label=f"{len(others)} lower ones")
