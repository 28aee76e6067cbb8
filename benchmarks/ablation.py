"""What does the work in `linear`: `python -m benchmarks.ablation [--picture FILE.png]`.

Each part is turned off in turn, beside UCBVI with and without random actions. Values are exact.
"""

import argparse
import dataclasses
from pathlib import Path

import jax
import numpy as np

import jaxpoac
from jaxpoac import exact
from jaxpoac.core.pytrees import pytree_dataclass
from jaxpoac.learn.tabular.sketches import SketchedMix
from jaxpoac.learn.tabular.ucbvi import UCBVI
from jaxpoac.runs.curves import marks_of

TASKS = {
    "20-step lock, noise 0.3": ("lock:horizon=20,noise=0.3,seed={seed}", 0, 250_000),
    "Cued lock, memory 1": ("cued-lock:horizon=10,noise=0.3,seed={seed}", 1, 500_000),
    "Tiger, memory 1": ("tiger", 1, 200_000),
}
_BONUSES = (0.01, 0.1, 0.3, 1.0, 3.0)
_DRAWN = {"linear": "#0072b2", "no link regression": "#cc79a7", "UCBVI, straying": "#009e73"}


@pytree_dataclass
class StrayingUCBVI(UCBVI):
    """Each action is random with chance 1/H, and every step is kept."""

    def policy(self, state):
        table = super().policy(state)
        stray = (1 / self.windows.actions - table.probs) / self.horizon
        return dataclasses.replace(table, probs=table.probs + stray)


def variants(model, memory: int, steps: int) -> dict[str, list]:
    """Each variant's learners, of which the best counts."""
    linear = jaxpoac.provable(model, memory=memory, steps=steps)
    plain = [jaxpoac.ucbvi(model, memory=memory, steps=steps, bonus=bonus) for bonus in _BONUSES]

    def changed(**fields) -> list:
        return [dataclasses.replace(linear, search=dataclasses.replace(linear.search, **fields))]

    return {
        "linear": [linear],
        "no link regression": changed(sketch=SketchedMix(linear.search.windows, 1)),
        "no bonus": changed(optimism=0 * linear.search.optimism),
        "no annealing": changed(before_annealing=1.0),
        "UCBVI": plain,
        "UCBVI, straying": [
            dataclasses.replace(own, search=StrayingUCBVI(**vars(own.search))) for own in plain
        ],
    }


def follow(model, learner, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The steps and the value that would be returned, at each mark; and the finalists' values."""
    state, curve = learner.init(jax.random.key(seed)), []
    for count in np.diff([0, *marks_of(learner), learner.rounds]).tolist():
        state = learner.advance(state, count)
        curve.append([state.env_steps, exact.value(model, learner.result(state).policy)])
    return np.array(curve).T, exact.value(model, state.selection.kept)


def measure(env: str, memory: int, steps: int, seeds: int) -> tuple[dict, dict]:
    """Each variant's curves by seed, and the mean value of each of `linear`'s finalists."""
    runs: dict[str, list] = {}
    for seed in range(seeds):
        model = jaxpoac.load(env.format(seed=1000 + seed))
        for name, learners in (built := variants(model, memory, steps)).items():
            runs.setdefault(name, []).append([follow(model, own, seed) for own in learners])
    curves = {}
    for name, by_seed in runs.items():
        by_setting = np.array([[curve for curve, _ in row] for row in by_seed]).swapaxes(0, 1)
        curves[name] = by_setting[by_setting[:, :, 1, -1].mean(axis=1).argmax()]
    finalists = np.mean([row[0][1] for row in runs["linear"]], axis=0)
    return curves, dict(zip(built["linear"][0].search.finalist_names, finalists, strict=True))


def draw(curves: dict[str, dict], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(10, 3), layout="constrained")
    for axes, (title, own) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        for name, colour in reversed(_DRAWN.items()):
            steps, values = own[name][0, 0], own[name][:, 1]
            axes.plot(steps, values.mean(axis=0), color=colour, label=name)
            axes.fill_between(
                steps, *np.percentile(values, (25, 75), axis=0), color=colour, alpha=0.15, lw=0
            )
        best = own["linear"][:, 1].max()
        axes.set(title=title, xlabel="Steps", xlim=(0, None))
        axes.set_ylim(max(axes.get_ylim()[0], best - 3 * abs(best)), best + 0.1 * abs(best))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Value of the policy\nthat would be returned")
    lines = figure.axes[0].get_legend_handles_labels()
    figure.legend(*lines, loc="outside upper center", ncols=3, frameon=False, reverse=True)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--picture", type=Path)
    flags, curves = parser.parse_args(), {}
    for title, task in TASKS.items():
        curves[title], finalists = measure(*task, flags.seeds)
        values = {name: own[:, 1, -1].mean() for name, own in curves[title].items()}
        values |= {f"`{name}` alone": value for name, value in finalists.items()}
        print(f"{title}: {'; '.join(f'{k} {v:.2f}' for k, v in values.items())}", flush=True)
    if flags.picture:
        draw(curves, flags.picture)


if __name__ == "__main__":
    main()
