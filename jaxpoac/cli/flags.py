"""Every command's flags. To add a command, list it in `parse` and write its module."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from jaxpoac.core.errors import InputError, unknown_name
from jaxpoac.core.settings import SETTINGS
from jaxpoac.formats.counts import parse_count

_LOG = "a .csv, .tsv, .txt or .parquet table, saved episodes, or minari:ID"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See '{self.prog} --help'.")

    @property
    def flags(self) -> list[str]:
        return [flag for action in self._actions for flag in action.option_strings]


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="jaxpoac", description="Optimistic actor-critic learning under partial observability."
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> _Parser:
        added = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        added.add_argument("--json", action="store_true", help="print one JSON object")
        return added

    learn = command("learn", "learn a policy from interaction, or from a log")
    _add_log(_add_learning(_add_env(learn, logs=True)))
    _add_out(learn, "write policy.npz and run.json here, or resume from here")
    learn.add_argument("--overwrite", action="store_true", help="write even if --out is not empty")
    summary = "measure the returned policy on so many, or 0 for none (until the error is small)"
    learn.add_argument("--episodes", type=count, metavar="N", help=summary)
    _add_cluster(learn)
    _add_solve(_add_env(command("solve", "compute the best value from the model")))
    _add_evaluate(command("evaluate", "compute a saved policy's value, or estimate it from a log"))
    _add_fit(command("fit", "fit a model to a log"))
    _add_env(command("inspect", "show a model's sizes, names and diagnostics"))
    _add_geometry(command("geometry", "show where policy gradient stops, and what values exist"))
    _add_sweep(command("sweep", "learn with many seeds and settings, on every device"))
    report = command("report", "draw a sweep's figures, and a page that holds them")
    report.add_argument("folder", metavar="DIR", help="the --out of a sweep")
    report.add_argument(
        "--target", type=float, metavar="V", help="the value that counts as a success"
    )
    summary = "a value to draw as a line among the curves; may be repeated"
    report.add_argument(
        "--reference", type=reference, action="append", metavar="[NAME=]V", help=summary
    )
    _add_profile(_add_learning(_add_env(command("profile", "show where a run's time goes"))))
    command("envs", "list the named tasks and their options")

    name, *rest = arguments or ["--help"]
    if name == "--version":
        from importlib.metadata import version  # slow to import, and rarely needed

        print(f"jaxpoac {version('jaxpoac')}")
        parser.exit()
    if name not in (*commands.choices, *parser.flags):
        raise unknown_name("command", name, [*commands.choices, "--help", "--version"])
    # Left to argparse, the value of a mistyped flag would be taken for ENV.
    for flag in (word.partition("=")[0] for word in rest if word.startswith("--")):
        if flag == "--":
            break
        if flag not in (known := commands.choices.get(name, parser).flags):
            raise unknown_name("flag", flag, known)
    return parser.parse_args([name, *rest])


def in_flags(message: str, flags: argparse.Namespace) -> str:
    """A refusal from the library, with its `argument` and `argument='value'` spelt as flags."""

    def spelt(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in vars(flags):
            return match[0]
        return f"--{name.replace('_', '-')} {value or ''}".rstrip()

    return re.sub(r"`(\w+)(?:='?([\w-]+)'?)?`", spelt, message)


def _add_env(parser: _Parser, logs: bool = False, **horizon: Any) -> _Parser:
    parser.add_argument(
        "env",
        metavar="ENV",
        help="a .POMDP, .pomdpx or .npz file, a task such as lock:noise=0.3, gymnax:ID, "
        "gymnasium:ID, SUITE:ID for brax, craftax, jumanji, navix, pgx or xminigrid, "
        "or python:MODULE:FUNCTION, which runs that code" + f"; or a LOG: {_LOG}" * logs,
    )
    usual: dict[str, Any] = {"type": count, "metavar": "H", "help": "steps in an episode"}
    parser.add_argument("--horizon", **usual | horizon)
    return parser


def _add_log(parser: _Parser) -> Any:
    add = parser.add_argument_group("logs").add_argument
    summary = "a table's own names, as in episode=id,observation=a+b"
    add("--columns", metavar="ROLE=NAME,...", help=summary)
    add("--discount", type=float, metavar="G", help="the weight of each later step's reward (1)")
    return add


def _add_fit(parser: _Parser) -> None:
    add = parser.add_argument
    add("log", metavar="LOG", help=_LOG)
    add("--out", metavar="MODEL", required=True, help="write the model: .npz or .POMDP")
    add("--overwrite", action="store_true", help="replace an existing --out file")
    add("--states", type=count, metavar="N", help="hidden states (chosen on held-out episodes)")
    add("--horizon", type=count, metavar="H", help="(the longest episode; with a discount, none)")
    add("--seed", type=count, metavar="S", default=0, help="the seed of the starts (0)")
    _add_log(parser)


def _add_learning(parser: _Parser) -> _Parser:
    add = parser.add_argument
    add(
        "--memory",
        type=memory,
        metavar="M",
        help="past steps that the policy sees; for actor-critic and ppo also traces, gru, lstm or "
        "bilinear",
    )
    add("--future", type=count, metavar="K", help="observations ahead that the critic sees (1)")
    add(
        "--steps",
        type=count,
        metavar="N",
        help="environment steps, as in 150k or 2e6 (1M). Padding that is masked is left out, so "
        "step is called more often: under grid, up to twice as often",
    )
    add("--seed", type=count, metavar="S", default=0, help="the learner's random seed (0)")
    add(
        "--method",
        metavar="NAME",
        help="actor-critic, provable, ppo, disprovable or ucbvi (one of the first two)",
    )
    _add_observe_reward(parser, "show the learner the last reward beside each observation")
    add("--search", metavar="NAME", help="linear (default), grid or chain")

    add = parser.add_argument_group("grid search").add_argument
    add("--candidates", metavar="DIR", help="build the classes from this folder of models")
    add(
        "--variants", type=count, metavar="N", help="or from N variants of ENV's model (64; LQG 16)"
    )
    add("--radius", type=radius, metavar="R", help="studentized (default), bernstein, theorem, 0.1")

    add = parser.add_argument_group("actor-critic and ppo, with the defaults of each").add_argument
    add("--init", metavar="POLICY", help="start from this policy file, or this folder from --out")
    add("--devices", type=count, metavar="N", help="share the run among so many devices (1)")
    for name, setting in SETTINGS.items():
        defaults = "; ".join(f"{x:g}" for x in setting.defaults.values() if x is not None)
        add(
            f"--{name.replace('_', '-')}",
            type=count if setting.kind is int else setting.kind,
            metavar={int: "N", float: "X", str: "NAME"}[setting.kind],
            help=setting.summary[0].lower()
            + setting.summary[1:]
            + f" ({defaults})" * bool(defaults),
        )

    add = parser.add_argument_group("fine control").add_argument
    add("--optimism", type=float, metavar="X", help="the exploration weight (1)")
    add("--bonus", type=float, metavar="X", help="ucbvi's exploration weight (1)")
    add("--delta", type=float, metavar="P", help="the chance allowed of a wrong bound (0.05)")
    for end, word in (("min", "least"), ("max", "greatest")):
        add(
            f"--{end}-reward",
            type=float,
            metavar="R",
            help=f"a step's {word} reward, for a proven interval",
        )
    add("--batch", type=count, metavar="N", help="episodes, or parallel environments, in a round")
    add("--rounds", type=count, metavar="N", help="rounds in all (follows from --steps)")
    add("--output", metavar="NAME", help="return the best policy (default) or the mixture")
    return parser


def _add_observe_reward(parser: _Parser, summary: str) -> None:
    parser.add_argument("--observe-reward", action="store_true", default=None, help=summary)


def _add_out(parser: _Parser, summary: str) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", help=summary)
    add("--checkpoint-seconds", type=seconds, metavar="T", default=5, help="between saves (5)")
    add("--callback", metavar="MODULE:FUNCTION", help="call this with each round's figures")


def reference(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    return name.strip() or "Reference", float(value)


def _add_solve(parser: _Parser) -> None:
    add = parser.add_argument
    add("--memory", type=count, metavar="M", help="the best policy with this memory, not with all")
    add(
        "--out", metavar="POLICY", help="write the policy: .npz, or with no horizon .alpha, .policy"
    )
    add("--overwrite", action="store_true", help="replace an existing --out file")

    add = parser.add_argument_group("bounds, for a discount below 1 and no horizon").add_argument
    add("--seconds", type=seconds, metavar="T", help="stop after this long, or at Ctrl-C (10)")
    add("--precision", type=float, metavar="E", help="or once the bounds are this close (0.001)")


def _add_evaluate(parser: _Parser) -> None:
    def horizon(text: str) -> int | str:
        return "none" if text.lower() == "none" else count(text)

    summary = "steps in an episode (the policy's), or none for the whole discounted sum"
    add = _add_env(parser, logs=True, type=horizon, help=summary).add_argument
    add(
        "policy", metavar="POLICY", help="a policy file, a folder from --out, or for a log, uniform"
    )
    _add_observe_reward(parser, "show the policy the last reward (if it learned so)")
    add("--save-episodes", metavar="FILE.npz", help="also play episodes, and write them here")
    add(
        "--episodes",
        type=count,
        metavar="N",
        help="how many to measure on, or 0; and to save (100)",
    )
    add("--overwrite", action="store_true", help="replace an existing --save-episodes file")
    add = _add_log(parser)
    add("--estimator", metavar="NAME", help="links, model or importance alone (all three)")
    add("--names", metavar="ENV", help="the policy's model, if its file lacks words or sizes")


def _add_sweep(parser: _Parser) -> None:
    add = parser.add_argument
    add("sweep", metavar="SWEEP.toml", help="env, seeds and the flags of learn; a list is an axis")
    _add_out(parser, "write the results here, or resume from here")
    add("--dry-run", action="store_true", help="show the runs, compilations and memory, and stop")
    add("--runs-per-batch", type=count, metavar="N", help="hold at most this many runs at once")
    _add_cluster(parser)


def _add_cluster(parser: _Parser) -> None:
    add = parser.add_argument_group("several processes, each given the same command").add_argument
    add("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    add("--processes", type=count, metavar="N", help="how many there are")
    add("--process-id", type=count, metavar="I", help="which one this is, from 0")


def _add_profile(parser: _Parser) -> None:
    add = parser.add_argument_group("profiling").add_argument
    add("--scale", metavar="KEY=A,B,...", help="time these too, as in memory=0,1 or runs=1,64")
    add("--trace", metavar="FILE.json.gz", help="write a trace that Perfetto opens")
    add("--overwrite", action="store_true", help="replace an existing --trace file")


def _add_geometry(parser: _Parser) -> None:
    add = parser.add_argument
    add("env", metavar="ENV", help="a model file, or a task such as tiger")
    add("--discount", type=float, metavar="G", help="below 1; replaces the model's own")
    add("--memory", type=count, metavar="M", default=0, help="past steps that the policy sees (0)")
    add("--runs", type=count, metavar="N", default=50, help="runs of policy gradient (50)")
    add("--seed", type=count, metavar="S", default=0, help="the seed of their first policies (0)")
    add("--gap", type=float, metavar="E", default=1e-3, help="the optimum's accuracy (0.001)")
    add("--max-cells", type=count, metavar="N", default=60_000, help="cells to prove it in (60k)")
    add("--between", nargs=2, metavar="STATE", help="vary the start between these two states")
    add("--plot", metavar="FILE", help="draw the value set as .png, .svg or .pdf")
    add("--overwrite", action="store_true", help="replace an existing --plot file")

    add = parser.add_argument_group("other questions, answered in place of those").add_argument
    add("--point", nargs="+", action="append", metavar="V", help="has any policy these values?")
    add("--polynomials", action="store_true", help="factor the boundary's polynomials")
    # Otherwise argparse takes -1,2 or -1/3 for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def count(text: str) -> int:
    if (number := parse_count(text)) is None:
        raise argparse.ArgumentTypeError(
            f"expected a whole number such as 20 or 150k, not {text!r}"
        )
    return number


def memory(text: str) -> int | str:
    return text if text.strip()[:1].isalpha() or "+" in text[1:] else count(text)


def seconds(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"expected 0 or more seconds, not {text!r}")
    return float(text)


def radius(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
