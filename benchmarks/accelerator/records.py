"""What is checked, the verdicts, and the manual's table. This imports no JAX."""

import math
import statistics

_GRID = {"variants": 4, "steps": 20_000}
LEARNERS = {
    "link-regression": {"env": "lock:horizon=6", "steps": 20_000},
    "pooled-windows": {"env": "random:observations=700,horizon=3,actions=2", "steps": 5_000},
    "future-regression": {"env": "overcomplete:horizon=2", "steps": 20_000},
    "ucbvi": {"env": "lock:horizon=3", "method": "ucbvi", "steps": 5_000},
    "decodable": {"env": "decodable:horizon=2,delay=1,observations=2", "steps": 20_000},
    "features": {"env": "rich-lock:horizon=2,actions=2,dimensions=3,noise=0.1", "steps": 5_000},
    "quadratic": {"env": "lqg:horizon=3", "steps": 20_000},
    "actor-critic": {
        "env": "ending-t-maze:length=2,horizon=10",
        "method": "actor-critic",
        "steps": 50_000,
    },
    "actor-critic/board": {"env": "battleship:size=5", "method": "actor-critic", "steps": 50_000},
    "ppo": {"env": "ending-t-maze:length=2,horizon=10", "method": "ppo", "steps": 50_000},
    "window-grid": {"env": "lock:horizon=2", **_GRID},
    "probed-grid": {"env": "overcomplete:horizon=2", **_GRID},
    "discriminator-grid": {"env": "lock:horizon=2", "method": "disprovable", **_GRID},
    "quadratic-grid": {"env": "lqg:horizon=2,states=1,actions=1,observations=1", **_GRID},
    "chain": {"env": "lock:horizon=2", "search": "chain", **_GRID},
}
SCALED, SEEDS = {"env": "lock:horizon=6", "steps": 20_000}, (1, 64, 4096)
PRECISIONS = {"float32": "highest", "TF32": "tensorfloat32", "bfloat16": "BF16_BF16_F32"}
"""For `jax.default_matmul_precision`. To a GPU, the name "bfloat16" would mean TF32."""
_ROUNDING = 0.01


def learner_agrees(own: dict, cpu: dict) -> bool:
    """The first round has the same draws. Later, rounding can tip a tie as another seed would."""
    if "error" in own or "error" in cpu or own["statuses"] != cpu["statuses"]:
        return False
    firsts = zip(own["first_returns"], cpu["first_returns"], strict=True)
    if statistics.median(abs(a - b) / (1 + abs(b)) for a, b in firsts) > 1e-4:
        return False
    ours, theirs = own["estimates"], cpu["estimates"]
    if not all(map(math.isfinite, ours + theirs)):
        return False
    error = ((statistics.variance(ours) + statistics.variance(theirs)) / len(ours)) ** 0.5
    usual = statistics.mean(theirs)
    return abs(statistics.mean(ours) - usual) <= 4 * error + 0.02 * abs(usual) + 1e-6


def solver_agrees(own: dict, cpu: dict) -> bool:
    """Both pairs of bounds hold, so they overlap. Both should also be about as tight."""
    if "error" in own or "error" in cpu:
        return False
    overlap = own["lower"] <= cpu["upper"] and cpu["lower"] <= own["upper"]
    return overlap and own["upper"] - own["lower"] <= 5 * (cpu["upper"] - cpu["lower"]) + 0.01


def faults(record: dict) -> list[str]:
    """Of the parts that the record has."""
    wrong = [name for name, own in record.get("agreement", {}).items() if not own["agrees"]]
    jobs = {name: record[name] for name in ("grid", "sharing", "long", "phases") if name in record}
    jobs |= {f"{seeds} seeds": own for seeds, own in record.get("scale", {}).items()}
    jobs |= {f"speed of {name}": own for name, own in record.get("speed", {}).items()}
    sound = {
        "sharing": lambda own: own["gap"] < _ROUNDING,
        "long": lambda own: own["counted"] == own["expected"],
        "phases": lambda own: own["other"] < 0.5 and min(own.values()) > 0,
    }
    failed = (
        name for name, own in jobs.items() if "error" in own or not sound.get(name, bool)(own)
    )
    return [*wrong, *failed]


def table(record: dict) -> str:
    rows = _agreement_rows(record) if "agreement" in record else {}
    forms = {
        "grid": ("The grid's share of a plain product's speed", "{share_of_product:.0%}"),
        "sharing": ("An update on two devices differs by", "{gap:.1e} of its size, on {device}"),
        "long": ("A run of 10¹⁰ steps", "batch {batch:,}; {steps_per_second:,.0f} steps/s"),
    }
    rows |= {name: _said(record[key], form) for key, (name, form) in forms.items() if key in record}
    if "phases" in record:
        form = ", ".join(f"{name} {{{name}:.0%}}" for name in record["phases"])
        rows["An actor-critic's round"] = _said(record["phases"], form)
    for seeds, own in record.get("scale", {}).items():
        sizes = {key: own.get(f"{key}_bytes", 0) / 1e6 for key in ("predicted", "measured")}
        form = (
            "{runs_per_second:,.0f} runs/s; {predicted:,.1f} MB predicted, {measured:,.1f} measured"
        )
        rows[f"{int(seeds):,} at once"] = _said(own | sizes, form)
    for name, own in record.get("speed", {}).items():
        form = "; ".join(f"{{{label}:,.0f}} in {label}" for label in PRECISIONS)
        rows[f"Steps per second of {name}"] = _said(own, form)
    rows["Seconds for the whole check"] = f"{record['seconds']:.0f}"
    head = f"| Check | {record['device']}, JAX {record['jax']} |\n|---|---|\n"
    return head + "".join(f"| {name} | {found} |\n" for name, found in rows.items())


def _agreement_rows(record: dict) -> dict[str, str]:
    checks = record["agreement"]
    learners = [own["device"] for name, own in checks.items() if name != "solver"]
    return {
        "Learners and the solver that agree with a CPU": (
            f"{sum(own['agrees'] for own in checks.values())} of {len(checks)}"
        ),
        "Learners that repeat bit for bit in one process": (
            f"{sum(own.get('repeats', False) for own in learners)} of {len(learners)}"
        ),
        "`linear` repeats bit for bit in a new process": "yes" if record["repeats"] else "no",
    }


def _said(found: dict, form: str) -> str:
    return "failed" if "error" in found else form.format(**found)
