"""Regression scenarios: compare a run's metrics with the scenario's `[expect]`, or rewrite that."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
import tomlkit
from pydantic import BeforeValidator, ConfigDict, model_validator

from batchcast.experiments.comparing.bounds import Bounds, Leeway, Margin, Number, read_table
from batchcast.experiments.runs.runner import run
from batchcast.experiments.scenarios.scenario import Scenario, load_scenario
from batchcast.experiments.scenarios.sections import Section
from batchcast.workloads.errors import InputError, RunError, suggest

# What `update` records for a scenario that expects nothing yet.
_FIRST_METRICS = (
    *("jobs", "jobs_finished", "jobs_failed", "jobs_rejected", "oom_kills", "wait_mean_s", "wait_p95_s"),
    *("boot_wait_mean_s", "bounded_slowdown_mean", "core_utilisation", "memory_utilisation"),
    *("memory_waste_gib_h", "lost_core_h", "energy_kwh", "boots"),
)
_COLUMNS = ["scenario", "metric", "actual", "expected", "low", "high", "passed", "updated", "error"]
_DIGITS = 7
ROUNDING = 10.0 ** (1 - _DIGITS)  # the share by which a value of so many digits may be off


class _Expected(Bounds):
    value: Number | None = None
    tolerance: Leeway | None = None

    @model_validator(mode="after")
    def _check_tolerance(self) -> Self:
        if self.tolerance is not None and self.value is None:
            raise ValueError("a tolerance needs a value; start from value = 0 and run --update")
        return self


def _as_table(expected: Any) -> Any:
    return expected if isinstance(expected, dict) else {"value": expected}


class _Expectations(Section):
    """Every key but `tolerance` is a metric."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[_Expected, BeforeValidator(_as_table)]]

    tolerance: Leeway | None = None

    def allowed(self, metric: str) -> tuple[float, float]:
        """Without a tolerance, a whole number must be met exactly, and any other to the digits written."""
        expected = self.__pydantic_extra__[metric]
        if expected.value is None:
            return expected.min, expected.max
        rounding = Margin(1e-9 if expected.value.is_integer() else ROUNDING, relative=True)
        tolerance = expected.tolerance or self.tolerance or rounding
        return expected.narrowed(expected.value, tolerance, tolerance)


def check(
    scenarios: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], *, update: bool = False
) -> pd.DataFrame:
    """Run regression scenarios, and compare their metrics with their `[expect]`.

    Args:
        scenarios: TOML files, or folders of them.
        update: Whether to write the actual values into the files. Comments, tolerances and bounds are
            kept, so a bound can still fail.

    Returns:
        A row for each expectation, with whether it `passed`. A run that fails gets one row, with its `error`.

    Examples:
        >>> _ = Path("guard.toml").write_text("workload.days = 1\\nexpect.jobs_rejected = 0")
        >>> check("guard.toml")[["metric", "actual", "passed"]].to_dict("records")
        [{'metric': 'jobs_rejected', 'actual': 0, 'passed': True}]
    """
    rows = [row for scenario in load_checks(scenarios, update) for row in _check(scenario, update)]
    return pd.DataFrame(rows, columns=_COLUMNS)


def load_checks(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], update: bool
) -> list[Scenario]:
    """Every scenario, validated before the first one runs."""
    scenarios: list[Scenario] = []
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    for path in map(Path, paths):
        files = sorted(path.glob("*.toml")) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no .toml scenario")
        scenarios += map(load_scenario, files)
    for scenario in scenarios:
        if not read_table(scenario, "expect", _Expectations).model_extra and not update:
            raise scenario.error("it has no [expect] to check; --update writes one from this run")
    return scenarios


def _check(scenario: Scenario, update: bool) -> list[dict[str, Any]]:
    file = Path(str(scenario.file))
    try:
        metrics = run(scenario).metrics
    except RunError as error:
        return [{"scenario": str(file), "passed": False, "updated": False, "error": str(error)}]
    before = read_table(scenario, "expect", _Expectations)
    for metric in sorted(before.__pydantic_extra__.keys() - metrics.keys()):
        raise scenario.error(f"expect.{metric}: this run has no such metric; {suggest(metric, metrics)}")
    now = before
    if update:
        _rewrite(file, metrics)
        now = read_table(load_scenario(file), "expect", _Expectations)
    rows = []
    for metric, expected in now.__pydantic_extra__.items():
        actual = metrics[metric]
        low, high = now.allowed(metric)
        former = getattr(before.__pydantic_extra__.get(metric), "value", None)
        passed = actual is not None and low <= actual <= high
        cells = (str(file), metric, actual, former, low, high, passed, expected.value != former, None)
        rows.append(dict(zip(_COLUMNS, cells, strict=True)))
    return rows


def _rewrite(file: Path, metrics: dict[str, Any]) -> None:
    document = tomlkit.parse(file.read_bytes().decode("utf-8-sig"))
    if not _key(document, "expect"):
        document["expect"] = tomlkit.table()
    table: Any = document[_key(document, "expect")]
    names = [name for name in table if name.lower() != "tolerance"] or _FIRST_METRICS
    for name in (name for name in names if metrics[name] is not None):
        if not isinstance(table.get(name), dict):
            table[name] = _rounded(metrics[name])
        elif key := _key(table[name], "value"):
            table[name][key] = _rounded(metrics[name])
    target = file.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        new = Path(scratch, target.name)
        new.write_bytes(tomlkit.dumps(document).encode())
        shutil.copymode(target, new)
        new.replace(target)


def _key(table: dict[str, Any], name: str) -> str:
    """A key in the letter case that the file uses, or "" if it has none."""
    return next((key for key in table if key.lower() == name), "")


def _rounded(value: float) -> float:
    """Fewer digits, unless that would make a whole number of it, which is compared exactly."""
    rounded = float(f"{value:.{_DIGITS}g}")
    return value if rounded.is_integer() else rounded
