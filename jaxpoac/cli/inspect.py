"""`jaxpoac inspect`"""

import argparse
import dataclasses
from typing import Any

import numpy as np

from jaxpoac.cli.output import Report, Rows, figure
from jaxpoac.envs.tabular import Tabular
from jaxpoac.errors import InputError
from jaxpoac.exact.effort import is_quick
from jaxpoac.exact.links import link_residual
from jaxpoac.exact.window_chain import require_tables
from jaxpoac.formats.loading import load

_NAMES_SHOWN = 12
_ROUNDING = 1e-6
"""A smaller share of the values is put down to rounding."""

Part = tuple[dict[str, Any], Rows]


def run(flags: argparse.Namespace) -> Report:
    model = require_tables(load(flags.env, horizon=flags.horizon))
    parts = [_sizes(model), _emission(model), _links(model)]
    facts = {key: fact for facts, _ in parts for key, fact in facts.items()}
    return Report(facts, {flags.env: [row for _, rows in parts for row in rows]})


def _sizes(model: Tabular) -> Part:
    names = dataclasses.asdict(model.names)
    rows = []
    for field, words in names.items():
        more = " ..." if len(words or ()) > _NAMES_SHOWN else ""
        listed = f": {' '.join(words[:_NAMES_SHOWN])}{more}" if words else ""
        rows.append((field.capitalize(), f"{getattr(model, field):,}{listed}"))
    varying = " (the tables vary with time)" if model.time_varying else ""
    rows += [
        ("Discount", figure(model.discount)),
        ("Horizon", f"{model.horizon or 'none'}{varying}"),
    ]
    facts = {key: getattr(model, key) for key in (*names, "discount", "horizon", "time_varying")}
    return facts | {"names": names}, rows


def _emission(model: Tabular) -> Part:
    """How well one observation reveals the state, after the action that reveals least."""
    strengths = np.linalg.svd(np.atleast_3d(model.emission.T).T, compute_uv=False)
    rank = int((strengths > _ROUNDING * strengths[:, :1]).sum(axis=1).min())
    smallest = float(strengths.min()) if rank == model.states else 0.0
    worst = ", after the least revealing action" if model.emission.ndim == 3 else ""
    text = f"rank {rank} of {model.states}, smallest singular value {figure(smallest)}{worst}"
    return {"emission_rank": rank, "smallest_singular_value": smallest}, [("Emission", text)]


def _links(model: Tabular) -> Part:
    links, rows = [], []
    for memory in (0, 1):
        try:
            if not is_quick(model, memory):
                raise InputError("That would be slow; a shorter --horizon may do.")
            residual = link_residual(model, memory)
            exists = residual < _ROUNDING
            text = f"{'exist' if exists else 'do not exist'} (residual {residual:.2g})"
        except InputError as error:
            residual, exists, text = None, None, f"not checked. {error}"
        links.append({"memory": memory, "exists": exists, "residual": residual})
        rows.append((f"Links, memory {memory}", text))
    return {"links": links}, rows
