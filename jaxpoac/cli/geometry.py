"""`jaxpoac geometry`"""

import argparse
import textwrap
from fractions import Fraction
from pathlib import Path
from typing import Any

import jax
import numpy as np
from rich.console import Console

from jaxpoac import geometry
from jaxpoac.cli.output import Report, Rows, figure
from jaxpoac.core.errors import InputError, check_count, check_seed, unknown_name
from jaxpoac.core.extras import require
from jaxpoac.envs.tasks.table import task_name
from jaxpoac.exact.families import family_of
from jaxpoac.formats.files import atomic_write, check_output_file
from jaxpoac.formats.loading import load
from jaxpoac.geometry.augment import emission_depends_on_action, labels
from jaxpoac.geometry.bellman import reward_scale
from jaxpoac.geometry.certify import Certificate, check_certifiable
from jaxpoac.geometry.maxima import Landscape
from jaxpoac.models.tabular import Tabular

Part = tuple[dict[str, Any], dict[str, Rows]]

_PICTURE_FORMATS = (".png", ".svg", ".pdf")
_MOST_LISTED, _LONGEST = 12, 100
_RARE = 0.005


def run(flags: argparse.Namespace) -> Report:
    if task_name(flags.env) == "gymnax":
        raise InputError("geometry needs a tabular model, and gymnax environments have none.")
    env = family_of(load(flags.env)).as_tabular()
    if env is None:
        raise InputError(f"Value sets need a model's tables, which {flags.env} lacks.")
    if flags.discount is None and env.discount == 1 and not env.time_varying:
        raise InputError(
            f"{flags.env} has discount 1, and value sets need one below 1. Add --discount, as in "
            "--discount 0.95."
        )
    model = geometry.prepare(env, discount=flags.discount, memory=flags.memory)
    key = jax.random.key(check_seed("--seed", flags.seed))
    between = _two_states(model, flags.between)
    if flags.plot:
        _check_plot(Path(flags.plot), flags.overwrite)

    parts = [_model(flags, env, model)]
    if flags.point:
        parts.append(_points(model, flags.point))
    if flags.polynomials:
        parts.append(_polynomials(model))
    if flags.plot or flags.between or not (flags.point or flags.polynomials):
        check_count("--max-cells", flags.max_cells)
        with Console(stderr=True).status("Running policy gradient") as status:
            found = geometry.landscape(model, key, check_count("--runs", flags.runs))
            status.update("Bounding the best policy")
            parts += [_maxima(model, found), _optimum(model, found, flags)]
            if between:
                status.update("Varying the start")
                parts.append(_by_start(model, key, *between))
            if flags.plot:
                status.update("Drawing")
                parts.append(_plot(geometry.picture(model, key, found), flags))
    return Report(
        {name: fact for facts, _ in parts for name, fact in facts.items()},
        {title: rows for _, sections in parts for title, rows in sections.items()},
    )


def _model(flags: argparse.Namespace, env: Tabular, model: Tabular) -> Part:
    augmented = None
    if flags.memory:
        augmented = f"each state is paired with its window, for memory {flags.memory}"
    elif emission_depends_on_action(env):
        augmented = "emissions depend on the action, so each state is paired with the last action"
    sizes = {field: getattr(model, field) for field in ("states", "actions", "observations")}
    rows = [("Sizes", ", ".join(f"{size} {field}" for field, size in sizes.items()))]
    if augmented:
        rows.append(("Augmented", f"from {env.states} states: {augmented}"))
    if env.emission.ndim == 3 and not emission_depends_on_action(env):
        rows.append(("First step", "the start state emits an observation, as later states do"))
    names = labels(model, "states")
    if len(names) <= _MOST_LISTED:
        rows.append(("States", ", ".join(names)))
    facts = sizes | {"discount": model.discount, "augmented": augmented, "state_names": names}
    return facts, {f"{flags.env}: discount {figure(model.discount)}, unbounded horizon": rows}


def _points(model: Tabular, typed: list[list[str]]) -> Part:
    points = [_point(" ".join(words), model.states) for words in typed]
    verdict = geometry.contains(*geometry.tables(model), np.array(points))
    facts, rows = [], []
    for index, point in enumerate(points):
        residual, margin = float(verdict.residual[index]), float(verdict.margin[index])
        fact: dict[str, Any] = {"verdict": "undecided"}
        detail = f"the residual, {figure(residual)}, is too near the tolerance"
        if verdict.member[index]:
            fact = {"verdict": "member", "policy": verdict.policy[index]}
            detail = f"the value of {_policy(model, fact['policy'])}"
        elif verdict.separated[index]:
            fact = {"verdict": "outside", "separator": verdict.separator[index], "margin": margin}
            near, far = margin / (1 + model.discount), residual / (1 - model.discount)
            detail = f"{near:.3g} to {far:.3g} from the set; separator {_vector(fact['separator'])}"
        facts.append({"point": point, "residual": residual} | fact)
        rows.append((_vector(point), f"{fact['verdict']}: {detail}"))
    return {"points": facts}, {"Points": rows}


def _point(text: str, states: int) -> np.ndarray:
    words = text.strip("[]() ").replace(",", " ").split()
    try:
        point = np.array([float(Fraction(word) if "/" in word else word) for word in words])
    except (ValueError, ArithmeticError):
        raise InputError(f"--point takes numbers such as 6.5 or 73/11, not {text!r}.") from None
    if len(point) != states:
        raise InputError(f"--point {text} has length {len(point)}; the model has {states} states.")
    return point


def _polynomials(model: Tabular) -> Part:
    minors = geometry.boundary_polynomials(*geometry.tables(model))
    facts = [
        minor._asdict()
        | {"polynomial": str(minor.polynomial), "factors": [*map(str, minor.factors)]}
        for minor in minors
    ]
    rows = dict.fromkeys((minor.kind, str(factor)) for minor in minors for factor in minor.factors)
    title = "Irreducible factors of the boundary polynomials (x0 is the first state's value)"
    return {"polynomials": facts}, {title: list(rows)}


def _maxima(model: Tabular, found: Landscape) -> Part:
    runs, unfinished = len(found.basin), int((found.basin < 0).sum())
    rows = [
        (
            _height(model, maximum.objective),
            f"{maximum.runs} of {runs} runs, {'strict maximum' if maximum.strict else 'stationary'}"
            f": {_policy(model, maximum.policy)}",
        )
        for maximum in found.maxima[:_MOST_LISTED]
    ]
    if len(found.maxima) > len(rows):
        rows.append(("...", f"{len(found.maxima) - len(rows)} lower ones; --json lists all"))
    if unfinished:
        rows.append(("Unfinished", f"{unfinished} of {runs} runs were still climbing"))
    facts = {
        "maxima": [maximum._asdict() for maximum in found.maxima],
        "unfinished_runs": unfinished,
        "spread": found.spread,
    }
    return facts, {"Where policy gradient stops": [*rows, ("Spread", _height(model, found.spread))]}


def _optimum(model: Tabular, found: Landscape, flags: argparse.Namespace) -> Part:
    policy = found.paths[found.objectives.argmax(), -1]
    try:
        check_certifiable(model)
    except InputError as too_large:
        best = Certificate(policy, float(found.objectives.max()), np.inf, cells=0)
        rows = [("Upper bound", f"none. {too_large}")]
    else:
        best = geometry.certify_optimum(
            model, gap=flags.gap, max_cells=flags.max_cells, policy=policy
        )
        status = "certified" if best.gap <= flags.gap else "open; raise --max-cells to narrow it"
        rows = [
            ("Upper bound", _height(model, best.upper)),
            ("Gap", f"{best.gap:.3g} after {best.cells:,} cells ({status})"),
        ]
    facts = best._asdict() | {"gap": best.gap, "certified": best.gap <= flags.gap}
    return {"optimum": facts}, {
        "The best policy": [("Objective", _height(model, best.objective)), *rows],
        "Its action on each observation": _choices(model, best.policy),
    }


def _two_states(model: Tabular, words: list[str] | None) -> tuple[int, ...]:
    if words is None:
        return (0, 1) if model.states == 2 else ()
    names = labels(model, "states")
    indices = {str(i): i for i in range(model.states)} | {name: i for i, name in enumerate(names)}
    for word in words:
        if word not in indices:
            raise unknown_name("--between state", word, names)
    return tuple(indices[word] for word in words)


def _by_start(model: Tabular, key: jax.Array, state: int, other: int) -> Part:
    pieces = geometry.optimum_by_start(model, key, *np.eye(model.states)[[other, state]])
    spans: list[list[Any]] = []
    for piece in pieces:
        text = _policy(model, piece.policy)
        # A stochastic optimum drifts, so neighbours that use the same actions are one line.
        used = (piece.policy > _RARE).tolist()
        if spans and spans[-1][0] == used:
            spans[-1][2], spans[-1][4] = piece.high, text
        else:
            spans.append([used, piece.low, piece.high, text, text])
    rows = [
        (f"{low:.4g} to {high:.4g}", first if first == last else f"from {first} to {last}")
        for _, low, high, first, last in spans
    ]
    names = labels(model, "states")
    title = f"The best found, by the chance of starting in {names[state]} and not {names[other]}"
    return {"by_start": [piece._asdict() for piece in pieces]}, {title: rows}


def _check_plot(path: Path, overwrite: bool) -> None:
    check_output_file("--plot", path, _PICTURE_FORMATS, overwrite)
    require("matplotlib", "plots")


def _plot(picture: Any, flags: argparse.Namespace) -> Part:
    with atomic_write(flags.plot, overwrite=flags.overwrite) as file:
        picture.savefig(file, format=Path(flags.plot).suffix[1:].lower(), dpi=120)
    return {"plot": flags.plot}, {"Picture": [("Written to", flags.plot)]}


def _choices(model: Tabular, policy: np.ndarray) -> Rows:
    actions = labels(model, "actions")

    def choice(row: np.ndarray) -> str:
        used = np.flatnonzero(row >= min(_RARE, row.max()))
        return " ".join(f"{row[a]:.0%} {actions[a]}" if len(used) > 1 else actions[a] for a in used)

    return list(zip(labels(model, "observations"), map(choice, policy), strict=True))


def _policy(model: Tabular, policy: np.ndarray) -> str:
    choices = _choices(model, policy)
    if len({chosen for _, chosen in choices}) == 1:
        return f"always {choices[0][1]}"
    text = "; ".join(f"{seen} -> {chosen}" for seen, chosen in choices)
    return textwrap.shorten(text, _LONGEST, placeholder=" ...")


def _vector(numbers: np.ndarray) -> str:
    return f"({textwrap.shorten(', '.join(map(figure, numbers)), _LONGEST, placeholder=' ...')})"


def _height(model: Tabular, objective: float) -> str:
    """Rounding error reads as zero."""
    unit = reward_scale(geometry.tables(model))
    if abs(objective) > 1e3 * unit:
        # Rewards far from zero leave the differences in the later digits.
        return f"{objective:.{min(int(np.log10(abs(objective) / unit)) + 5, 15)}g}"
    return figure(objective * (abs(objective) > 1e-7 * unit))
