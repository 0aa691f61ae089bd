"""Show what the two predictors do for a synthetic site whose memory requests bind, together and apart."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchcast.experiments.files.output import check_replaceable, output_folder

if TYPE_CHECKING:
    from batchcast.experiments.runs.result import Result

SCENARIO = {
    "workload": {"profile": "memory-bound"},
    "energy": {"price_per_kwh": 0.2, "currency": "EUR", "co2_kg_per_kwh": 0.3},
}

_TIMEOUT = {"power.policy": "timeout", "power.idle_time": "15min"}
_FORECAST = {"power.policy": "forecast", "power.predictor": "lstm2d"}
_TRIMMING = {"memory.policy": "predicted"}
VARIANTS: dict[str, dict[str, Any]] = {
    "always-on": {},
    "timeout-15min": _TIMEOUT,
    "predicted": _FORECAST | _TRIMMING | {"power.workers": 2},
    "load-only": _FORECAST | {"power.workers": 1},
    "load-oracle": _FORECAST | {"power.predictor": "oracle"},
    "memory-only": _TIMEOUT | _TRIMMING,
    "memory-recent-max": _TIMEOUT | _TRIMMING | {"memory.predictor": "recent-max"},
    "memory-past-peak": _TIMEOUT | _TRIMMING | {"memory.predictor": "past-peak"},
    "memory-oracle": _TIMEOUT | _TRIMMING | {"memory.predictor": "oracle"},
}


def demo(
    out: str | os.PathLike[str], progress: Callable[[int, int], None] = lambda done, total: None
) -> dict[str, "Result"]:
    """Replay a synthetic site under each of the demo's policies, and compare them on one page.

    Args:
        out: The folder for report.html, and for a result folder of each variant.
        progress: Called with the variants done, and the variants in all.

    Returns:
        The results, by the names of the variants.

    Examples:
        >>> results = demo("demo")
        >>> list(results)[:3]
        ['always-on', 'timeout-15min', 'predicted']
    """
    from batchcast.experiments.sweeps.workers import open_workers

    check_replaceable(Path(out), "demo")
    names = list(VARIANTS)
    results: dict[str, Result] = {}
    with open_workers(None, at_most=4, in_process=True) as pool, output_folder(Path(out), "demo") as folder:
        progress(0, len(names))
        # The two halves compile at once. Variants that started sooner would each compile both again.
        pool.map(_call, [_compile_engine, _compile_predictors])
        for number, result in pool.as_completed(_replay, names):
            if isinstance(result, BaseException):
                raise result
            result.write(folder / names[number])
            results[names[number]] = result
            progress(len(results), len(names))

        from batchcast.experiments.reporting import report

        results = {name: results[name] for name in names}
        report(results, folder / "report.html")
    return results


def _replay(_: None, name: str) -> "Result":
    from batchcast.experiments.runs.runner import run

    result = run(SCENARIO, settings={"name": name, **VARIANTS[name]})
    result.summary["example_rates"] = True
    result.summary["assumptions"].append("The price and the CO2 rate are examples, not any site's.")
    return result


def _call(_: None, function: Callable[[], None]) -> None:
    function()


def _compile_engine() -> None:
    """Fill the disk cache with the simulator's code, by a short replay."""
    from batchcast.experiments.runs.runner import run
    from batchcast.sim.compiled.allowance import allowance

    allowance.refuse()
    run(SCENARIO, settings={"workload.days": 1, "memory.predictor": "oracle"} | _TIMEOUT | _TRIMMING)


def _compile_predictors() -> None:
    """Fill the disk caches of both predictors' code, and of Matplotlib's fonts."""
    import matplotlib.font_manager  # noqa: F401

    from batchcast.policies.memory import compiling
    from batchcast.predictors.load import lstm2d

    lstm2d.compile_ahead()
    compiling.compile_ahead()
