"""The scenario that the questions start from: the given one, calibrated to its log."""

import json
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from batchcast.experiments.calibration import calibrate
from batchcast.experiments.calibration.rules import states
from batchcast.experiments.files.output import output_file
from batchcast.experiments.runs.runner import Progress
from batchcast.experiments.scenarios.dotted import Tables, table_at, with_value
from batchcast.experiments.scenarios.inferred import stated_tables
from batchcast.experiments.scenarios.resolved import as_json
from batchcast.experiments.scenarios.scenario import Scenario, load_scenario
from batchcast.experiments.sweeps.inputs import Inputs

_CALIBRATED = "# Calibrated to "  # how `calibrate` opens its files
_NOT_FITTED = ("advice", "plan")  # left out of the fit, so that a new price doesn't undo it


@dataclass(frozen=True)
class CalibratedSite:
    """The scenario, and which of it the user stated and which is inferred."""

    scenario: Scenario
    text: str  # the scenario as TOML
    stated: Tables  # what the user or a snapshot says
    rules: list[str]  # the evidence for each inferred rule that has no dates
    notes: list[str]  # how well the calibration fits
    kept_fit: Path | None = None  # the file that spares the next run the calibration

    def states(self, *path: str) -> bool:
        """Whether the value under these keys is known, and not just inferred from the log."""
        return states(self.stated, *path)

    @property
    def states_nodes(self) -> bool:
        return self.states("cluster", "nodes") or self.states("cluster", "preset")

    def as_recorded(self) -> Scenario:
        """The scenario that follows the log's own starts. Those hold the inferred events already."""
        events = self.stated.get("events", {}) | {"count_from": self.scenario.events.count_from}
        # The runs that were preempted kept nodes busy, and this scenario makes none of its own.
        settings = {"scheduler": {"policy": "recorded"}, "events": events, "workload.join_preempted": None}
        return self.scenario.with_settings(settings)

    def setting(self, path: Sequence[str], value: Any) -> dict[str, Any]:
        """The dotted key that sets a value. A name that can't be part of a key goes inside a table."""
        for place, name in enumerate(path):
            if not name.replace("-", "_").isidentifier() and not name.isalnum():
                table = table_at(_given(self.scenario), path[:place])
                return {".".join(path[:place]): with_value(table, path[place:], value)}
        return {".".join(path): value}


def calibrated_site(
    given: Scenario, inputs: Inputs, folder: Path, workers: int | None, dask: Any, progress: Progress
) -> CalibratedSite:
    """Calibrate a scenario whose inputs are added, unless `folder` holds that very calibration."""
    stated = stated_tables(given)
    log = inputs.log(given)
    if log is None:
        return CalibratedSite(given, as_toml(given), stated, [], [])
    if _is_calibrated(given):
        note = f"{given.file} is calibrated already, so it is used as it stands."
        if "inferred" not in stated and not given.slurm.conf:  # nothing says which of its rules are known
            stated = {name: stated.get(name, {}) for name in ("cluster", "events")}
        return CalibratedSite(given, as_toml(given), stated, [], [note])

    # Under deferral, the rates decide the schedule.
    not_fitted = _NOT_FITTED if given.deferral else ("energy", *_NOT_FITTED)
    bare = given.without(*not_fitted)
    kept_fit = folder / f"calibration-{inputs.key(bare)}.json"
    if not kept_fit.is_file():
        calibration = calibrate(bare, trace=log, workers=workers, dask=dask, progress=progress)
        rules = [rule.evidence for rule in calibration.rules if not rule.dated]
        with output_file(kept_fit, attached=True) as draft:
            fit: dict[str, Any] = {"text": calibration.text, "rules": rules, "notes": calibration.notes}
            draft.write_text(json.dumps(fit), "utf-8")
    fit = json.loads(kept_fit.read_text("utf-8"))
    rest = {name: stated[name] for name in not_fitted if stated.get(name)}
    text = f"{fit['text']}\n{tomlkit.dumps(as_json(rest))}" if rest else fit["text"]
    scenario = load_scenario(tomllib.loads(text))
    return CalibratedSite(scenario, text, stated, fit["rules"], fit["notes"], kept_fit)


def as_toml(scenario: Scenario) -> str:
    """The keys that a scenario sets."""
    return tomlkit.dumps({name: table for name, table in as_json(_given(scenario)).items() if table != {}})


def _given(scenario: Scenario) -> Tables:
    return scenario.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def _is_calibrated(scenario: Scenario) -> bool:
    """Whether `calibrate` wrote the scenario's file, and for the log that it now has."""
    with suppress(OSError):
        if scenario.file and scenario.file.read_text("utf-8-sig").startswith(_CALIBRATED):
            return load_scenario(scenario.file).workload.trace == scenario.workload.trace
    return False
