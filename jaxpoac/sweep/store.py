"""Keeping a sweep's work on disk, and finding it again. Only the first process does this."""

import contextlib
import importlib.metadata
import logging
import math
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpoac.core.errors import InputError
from jaxpoac.core.pytrees import take
from jaxpoac.exact.families import family_of
from jaxpoac.formats.files import FileError, checksum, locked, remove_drafts, visible_files
from jaxpoac.formats.policies.files import save_policy
from jaxpoac.formats.runs import checkpoints
from jaxpoac.formats.runs import sweep_folders as folders
from jaxpoac.formats.runs.folders import algorithm_record, check_run_folder
from jaxpoac.formats.runs.sweep_folders import BATCHES, CHECKPOINTS, MANIFEST_FILE, POLICIES, Row
from jaxpoac.learn.results import Result
from jaxpoac.runs.curves import ValueCurves
from jaxpoac.runs.experiment import Experiment
from jaxpoac.runs.identity import differences
from jaxpoac.runs.outcomes import outcome, reference_values, unmeasured_outcome
from jaxpoac.sweep.plan import Plan, Run


class Store(contextlib.ExitStack):
    def __init__(self, folder: Path, plan: Plan) -> None:
        super().__init__()
        self.folder, self.plan = folder, plan
        self.rows: dict[str, Row] = {}
        self._saved: dict[str, checkpoints.Checkpoint] = {}
        """Without their leaves, which together may not fit on the host."""
        self._files: dict[str, Path] = {}
        self._waiting: dict[Path, set[str]] = {}
        """The unfinished runs that each checkpoint file holds."""
        self._references: dict[Any, dict[str, float | None]] = {}

    def earlier_manifest(self) -> dict[str, Any] | None:
        """Refuse a folder that is not this sweep's. A sweep may grow, but not drop a setting."""
        check_run_folder(self.folder, overwrite=True)
        if not (self.folder / MANIFEST_FILE).exists():
            if visible_files(self.folder):
                raise InputError(f"{self.folder}: `out` is not empty, and holds no sweep.")
            return None
        earlier, points = folders.read_manifest(self.folder), self.plan.manifest["points"]
        for name, point in earlier["points"].items():
            if name not in points:
                new = [points[other] for other in points if other not in earlier["points"]]
                changes = (
                    differences(point.get("identity", {}), other["identity"]) for other in new
                )
                cause = min(changes, key=len, default=["some of them are now left out"])
                raise InputError(
                    f"{self.folder}: This folder was made by different settings "
                    f"({'; '.join(cause)}). Choose another `out`."
                )
        return earlier

    def open(self) -> dict[str, int]:
        """Take the folder. Gives the round that each unfinished run starts from."""
        self.earlier_manifest()
        self.enter_context(locked(self.folder))
        # Another sweep may have come and gone before the lock was taken.
        launches = (self.earlier_manifest() or {}).get("launches", [])
        launches += [] if (launch := _launch()) in launches else [launch]
        folders.write_manifest(self.folder, self.plan.manifest | {"launches": launches})
        for name in ("", BATCHES, CHECKPOINTS, POLICIES):
            (self.folder / name).mkdir(exist_ok=True)
            remove_drafts(self.folder / name)

        self.rows = folders.intact_rows(self.folder, self.plan.manifest)
        self._table = folders.Table(self.folder, self.plan.manifest)
        self._table.add(self.rows.values())
        unfinished = {
            run.name: group.state
            for group in self.plan.groups
            for run in group.runs
            if run.name not in self.rows
        }
        for path in folders.batch_files(self.folder / CHECKPOINTS):
            found = checkpoints.load_checkpoint(path, unfinished)
            self._waiting[path] = set(found)
            for name, saved in found.items():
                if saved.round >= self._saved.get(name, saved).round:
                    self._saved[name], self._files[name] = saved._replace(leaves=()), path
        self._drop_checkpoints(())
        self._warn_of_other_versions()
        return {name: self._saved[name].round if name in self._saved else 0 for name in unfinished}

    def saved_leaves(self, runs: Sequence[Run], state: Any) -> list[np.ndarray]:
        """`state` has the shapes of one run's."""
        leaves: dict[str, list[np.ndarray]] = {}
        for path in {self._files[run.name] for run in runs}:
            wanted = {run.name: state for run in runs if self._files[run.name] == path}
            found = checkpoints.load_checkpoint(path, wanted)
            leaves |= {name: [*map(np.array, own.leaves)] for name, own in found.items()}
        return [np.stack(rows) for rows in zip(*(leaves[run.name] for run in runs), strict=True)]

    def value_curves(self, runs: Sequence[Run]) -> ValueCurves:
        envs, saved = (
            [run.experiment.env for run in runs],
            [self._saved.get(run.name) for run in runs],
        )
        return ValueCurves(envs, runs[0].experiment.learner, saved)

    def save_state(
        self, runs: Sequence[Run], curves: ValueCurves, part: slice, round: int, state: Any
    ) -> None:
        names = {run.name: self._versions(run) for run in runs[part]}
        path = self.folder / CHECKPOINTS / folders.batch_file(names)
        checkpoints.save_checkpoint(path, names, round, state, curves.values[part])
        self._waiting[path] = set(names)

    def save_results(self, runs: Sequence[Run], curves: ValueCurves, results: Result) -> None:
        """The policies come first, since measuring may fail or be killed.

        A run counts as finished once the batch file is there. Until then, its checkpoint stays.
        """
        each = [(run, take(results, index)) for index, run in enumerate(runs)]
        files = [self._save_policy(run, result) for run, result in each]
        rows = [self._row(*own) | file for own, file in zip(each, files, strict=True)]
        folders.write_batch(
            self.folder, rows, results.history.figures() | {"policy_value": curves.values}
        )
        self.rows |= {row["run"]: row for row in rows}
        self._table.add(rows)
        self._drop_checkpoints([run.name for run in runs])

    def _row(self, run: Run, result: Result) -> Row:
        references, learned = self._reference_values(run.experiment), unmeasured_outcome(result)
        facts = outcome(run.experiment, run.seed, result.policy, learned, references)
        facts |= algorithm_record(result, self._versions(run))
        facts["estimate_low"], facts["estimate_high"] = facts.pop("interval")
        facts = {key: math.nan if value is None else value for key, value in facts.items()}
        return facts | {"run": run.name, "point": run.point, "seed": run.seed}

    def _save_policy(self, run: Run, result: Result) -> Row:
        path = folders.policy_path(self.folder, run.name)
        try:
            names = family_of(run.experiment.env).names
            save_policy(result.policy, path, overwrite=True, names=names)
            size, digest = path.stat().st_size, checksum(path)
        except InputError as error:
            # A failed run may leave a policy of NaNs, which must not stop the others.
            if isinstance(error, FileError) or not int(result.status):
                raise
            size, digest = 0, ""
        return {"policy_bytes": size, "policy_checksum": digest}

    def _versions(self, run: Run) -> str:
        return checkpoints.versions_after(
            self._saved.get(run.name), run.experiment.learner.search.version
        )

    def _warn_of_other_versions(self) -> None:
        other = sum(
            (
                self.rows[run.name]["algorithm_version"]
                if run.name in self.rows
                else self._versions(run)
            )
            != str(run.experiment.learner.search.version)
            for group in self.plan.groups
            for run in group.runs
        )
        if other:
            logging.getLogger("jaxpoac").warning(
                "%d of this sweep's runs were made or begun by another version of their algorithm, "
                "and are kept. See algorithm_version in %s, or redo them in another folder.",
                other,
                self.folder / folders.TABLE_FILE,
            )

    def _reference_values(self, experiment: Experiment) -> dict[str, float | None]:
        # These can take seconds, and no tuning constant changes them.
        settings = experiment.settings
        key = (
            *(settings.env, settings.horizon, settings.memory, settings.future, settings.episodes),
            *(settings.method, settings.search, settings.candidates, settings.variants),
        )
        if key not in self._references:
            self._references[key] = reference_values(experiment)
        return self._references[key]

    def _drop_checkpoints(self, finished: Sequence[str]) -> None:
        for name in finished:
            self._saved.pop(name, None)
        for path, waiting in list(self._waiting.items()):
            waiting.difference_update(finished)
            if not waiting:
                path.unlink(missing_ok=True)
                del self._waiting[path]


def _launch() -> dict[str, Any]:
    packages = ("jaxpoac", "jax", "jaxlib", "numpy")
    versions = {name: importlib.metadata.version(name) for name in packages}
    return {
        "versions": versions | {"python": platform.python_version()},
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "processes": jax.process_count(),
    }
