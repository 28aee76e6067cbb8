"""The state of unfinished runs, as named arrays with one row per run."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxpoac.core.errors import InputError, if_in_reach
from jaxpoac.core.pytrees import first_difference, named_leaves
from jaxpoac.formats import archives
from jaxpoac.formats.files import FileError, OtherVersionError, naming
from jaxpoac.formats.migrations.format_1 import from_format_1
from jaxpoac.formats.migrations.format_2 import state_from_format_2
from jaxpoac.formats.migrations.format_3 import state_from_format_3

_INFO = "history/info/"
_STATE = "state/"


class Checkpoint(NamedTuple):
    """One run after `round` rounds."""

    round: int
    leaves: Sequence[np.ndarray]
    versions: str
    """Those of the algorithm that played these rounds, as in "2" or "1+2"."""
    values: np.ndarray | None = None
    """Its value curve so far."""


def versions_after(saved: Checkpoint | None, version: int) -> str:
    """The versions that will have played a run, once `version` has gone on with it."""
    earlier = saved.versions.split("+") if saved and saved.round else []
    return "+".join(dict.fromkeys([*earlier, str(version)]))


def save_checkpoint(
    path: Path,
    versions: Mapping[str, str],
    round: int,
    state: Any,
    values: np.ndarray | None = None,
) -> None:
    """`versions` has an entry for each run, in the order of the state's rows."""
    arrays = {"run": list(versions), "round": round, "algorithm_version": list(versions.values())}
    arrays |= {"policy_value": values}
    arrays |= {_STATE + name: leaf for name, leaf in named_leaves(state).items()}
    archives.write_arrays(path, arrays, overwrite=True, durable=True, compress=False)


def load_checkpoint(path: Path, templates: Mapping[str, Any]) -> dict[str, Checkpoint]:
    """The file's runs that are among `templates`, which are the shapes of their states.

    A damaged file is named and deleted, and holds no run. A whole one that does not fit is
    refused, and kept.
    """
    try:
        with naming(path):
            arrays, found = archives.read_arrays(path, any_size=True), {}
            archives.check_keys(arrays, ("run", "round"), list(arrays))
            runs = arrays["run"].tolist()
            versions = arrays.get("algorithm_version", np.full(len(runs), "1")).tolist()
            curves = arrays.get("policy_value", [None] * len(runs))
            columns = None
            for row, run in enumerate(runs):
                if run in templates:
                    # A file's runs share one shape.
                    columns = columns or _leaves(arrays, templates[run])
                    leaves = [leaf[row] for leaf in columns]
                    # A migration may have moved the state back.
                    state = jax.tree.unflatten(jax.tree.structure(templates[run]), leaves)
                    round = min(int(arrays["round"]), int(state.round))
                    found[run] = Checkpoint(round, leaves, versions[row], curves[row])
            return found
    except InputError as error:
        discard_damaged(path, error)
        return {}


def saved_batch(path: Path) -> int | None:
    """How many parallel environments the file's runs have, if they have any."""
    arrays = if_in_reach(lambda: archives.read_arrays(path, any_size=True)) or {}
    ended = arrays.get(f"{_STATE}collection/ended", arrays.get(f"{_STATE}ended"))
    return None if ended is None else ended.shape[-1]


def discard_damaged(path: Path, error: InputError) -> None:
    """Delete a file whose runs can be redone, unless the fault may lie outside the file."""
    if isinstance(error, FileError | OtherVersionError):
        raise error
    logging.getLogger("jaxpoac").warning("Damaged, so its runs are redone: %s", error)
    path.unlink()


def _leaves(arrays: archives.Arrays, state: Any) -> list[np.ndarray]:
    template = named_leaves(state)
    wanted = {
        name: ((len(arrays["run"]), *leaf.shape), leaf.dtype) for name, leaf in template.items()
    }
    if "leaf_0" in arrays:
        stored = from_format_1(arrays, wanted)
    else:
        stored = {key.removeprefix(_STATE): arrays[key] for key in arrays if key.startswith(_STATE)}
        # Format 3 was the first to keep the bounds with the choice of policy.
        stored = state_from_format_2(stored, wanted) if "return_bounds" in stored else stored

    stored = state_from_format_3(stored, wanted, state.selection)
    # The names in Gymnasium's `info` come from a trial episode, which need not repeat.
    stored = {name: stored[name] for name in stored if name in wanted or _INFO not in name}
    for name in (name for name in wanted.keys() - stored.keys() if _INFO in name):
        stored[name] = np.full(wanted[name][0], np.nan, wanted[name][1])
    found = {name: (leaf.shape, leaf.dtype) for name, leaf in stored.items()}
    if odd := first_difference(wanted, found):
        raise OtherVersionError(
            f"This checkpoint has another layout than this learner's state, at {odd}. Finish "
            "the run with the versions that began it, or delete the file to start it afresh."
        )
    return [stored[name] for name in wanted]
