"""`jaxpoac fit`"""

import argparse
import os
from pathlib import Path

import jax

from jaxpoac.cli.logs import described, discount_in
from jaxpoac.cli.output import Report, figure
from jaxpoac.cli.policy_view import horizon_words
from jaxpoac.cli.progress import waiting
from jaxpoac.core.errors import InputError, check_seed
from jaxpoac.formats.files import check_output_file
from jaxpoac.formats.logs.loading import load_log
from jaxpoac.formats.models.files import save_model
from jaxpoac.logs.models import SAW_STATE, as_tabular, fit_log, terms


def run(flags: argparse.Namespace) -> Report:
    check_output_file("--out", Path(flags.out), (".npz", ".pomdp"), flags.overwrite)
    if os.path.realpath(flags.out) == os.path.realpath(flags.log):
        raise InputError("--out would replace the log.")
    key = jax.random.key(check_seed("--seed", flags.seed))
    log = load_log(flags.log, columns=flags.columns)
    horizon, discount = terms(log, flags.horizon, discount_in(flags))
    if flags.out.lower().endswith(".pomdp") and log.observation.codes[log.starts].any():
        raise InputError(
            "A .POMDP file cannot hold an observation before the first action. End --out in .npz."
        )
    waiting("Fitting a model.")
    model = as_tabular(fit := fit_log(log, key, flags.states, frugal=True), horizon, discount)
    save_model(model, flags.out, overwrite=flags.overwrite)
    facts, rows = described(log, horizon, discount)
    facts |= {"states": model.states, "actions": model.actions, "observations": model.observations}
    facts |= {"hidden_states": fit.states, "logger_saw_state": fit.saw_state}
    rows = [
        *rows,
        (
            "Hidden states",
            f"{fit.states}" + f" ({model.states} in the file)" * (model.states > fit.states),
        ),
        (
            "Observations",
            f"{model.observations:,}" + " symbols for real ones" * log.observation.real,
        ),
        ("Log-likelihood", f"{figure(fit.held_out)} a step, on held-out episodes"),
        *[("Note", SAW_STATE)] * fit.saw_state,
        ("Saved", flags.out),
    ]
    title = f"{flags.log}: {horizon_words(horizon)}, discount {discount:g}"
    return Report(facts | {"log_likelihood": fit.held_out}, {title: rows})
