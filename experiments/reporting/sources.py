"""Make a comparison of whatever a report is asked for: results, sweeps, or their folders."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from batchcast.experiments.comparing import noise
from batchcast.experiments.comparing.thresholds import NOTABLE_ENERGY
from batchcast.experiments.reporting import settings
from batchcast.experiments.reporting.comparison import Comparison, Variant
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.experiments.runs.sweep_result import SweepResult
from batchcast.experiments.scenarios.named import sees_the_future
from batchcast.workloads.errors import InputError
from batchcast.workloads.transforms import LOST_RUNS
from batchcast.workloads.units import format_duration

Folder = str | os.PathLike[str]
Item = Folder | ResultTables | SweepResult
Source = Item | Sequence[Item] | Mapping[str, Item] | Comparison
Summary = dict[str, Any]

# Keys that change what a sweep's variant measures, where it kept no summary that would show it.
_SCOPE = ("measure.", *(f"workload.{key}" for key in ("trace", "since", "until", "days", "jobs", "profile")))
# Variants that all set one of these keys are about that metric, and not about energy. The first that fits.
_TOPICS = (
    (("job_power",), "over_cap_share"),
    (("checkpoints",), "lost_core_h"),
    (settings.SPEED_KEYS, noise.TURNAROUND),
    (("cluster.power_cap_kw", "workload.route"), noise.WAIT),
)
_NEEDED = ("name", "scenario", "workload", "inputs", "versions", "window", "metrics", "assumptions", "notes")
_FOLLOWED = {"co2": "co2_kg", "price": "cost"}  # the metric behind each `deferral.follow`


def _items(source: Source) -> list[Any]:
    """The results, sweeps or folders in a source, as a list."""
    if isinstance(source, Mapping):
        return list(source.values())
    return list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]


def gather(source: Source) -> Comparison:
    """The first result is the baseline. The keys of a mapping name its results."""
    if isinstance(source, Comparison):
        return source
    found = [pair for item in _items(source) for pair in _open(item)]
    if not found:
        raise InputError("a report needs at least one result")
    for place, opened in found:
        if isinstance(opened, SweepResult) and len(found) == 1:
            return _of_sweep(opened)
        if isinstance(opened, SweepResult):
            raise InputError(f"{place or 'one of these'} is a sweep, which is reported on its own")
    results = [result for _, result in found if isinstance(result, ResultTables)]
    given_names = list(map(str, source)) if isinstance(source, Mapping) else []
    return _of_results(results, given_names, [place for place, _ in found if place])


def log_files(summary: Summary) -> dict[str, str]:
    """The hash of each file of a result's log, by path."""
    rates = summary["scenario"]["energy"].values()
    inputs = summary["inputs"].items()
    return {path: digest for path, digest in inputs if not path.endswith(".py") and path not in rates}


def log_identity(summary: Summary) -> object:
    """What tells a result's log from another, wherever its files lay."""
    scenario = summary["scenario"]
    workload = summary["workload"]
    if workload["synthetic"] and not log_files(summary):
        return scenario["seed"], *map(scenario["workload"].get, ("days", "jobs", "profile"))
    return set(log_files(summary).values()) or (workload["name"], workload["jobs"])


def _open(item: Item) -> Iterator[tuple[Path | None, ResultTables | SweepResult]]:
    """What an item holds, each with its folder if it has one."""
    if isinstance(item, ResultTables | SweepResult):
        yield None, item
        return
    folder = Path(item)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name a result, a sweep or a folder of results")
    inside = sorted(folder.glob("*/summary.json"))
    if SweepResult.is_sweep(folder):
        yield folder, SweepResult.load(folder)
    elif (folder / "summary.json").exists() or not inside:
        yield folder, _load(folder)
    else:
        pairs = [(file.parent, _load(file.parent)) for file in inside]
        yield from sorted(pairs, key=lambda pair: settings._novelty(pair[1].summary["scenario"]))


def _load(folder: Path) -> ResultTables:
    result = ResultTables.load(folder)
    for key in _NEEDED:
        if key not in result.summary:
            raise InputError(
                f"{folder / 'summary.json'}: cannot be read as part of a result: it has no {key!r}"
            )
    return result


def _of_results(results: list[ResultTables], given_names: list[str], folders: list[Path]) -> Comparison:
    # Where a value came from makes no difference to a run.
    scenarios = [settings.flatten(result.summary["scenario"] | {"inferred": {}}) for result in results]
    for result, keys in zip(results, scenarios, strict=True):
        if _release(result.summary) != _release(results[0].summary):
            for key in keys.keys() - scenarios[0].keys():  # it is new or gone, and no change of the user's
                del keys[key]
    differences = settings._differences(scenarios)
    namings = (  # the first that tells them all apart
        given_names,
        [result.name for result in results],
        [folder.resolve().name for folder in folders],
        [", ".join(keys.values()) or "baseline" for keys in differences],
        [f"{number}: {result.name}" for number, result in enumerate(results, 1)],
    )
    names = next(names for names in namings if len(set(names)) == len(names) == len(results))
    variants = [
        Variant(name, _known(result.metrics), keys, result)
        for name, result, keys in zip(names, results, differences, strict=True)
    ]
    for variant in variants[1:]:
        _set_against(variant, variants[0])
    for variant, result, keys in zip(variants, results, scenarios, strict=True):
        variant.oracle = sees_the_future(result.summary["scenario"], built_in_only=True)
        variant.plain_timeout = not variant.mismatch and settings.is_plain_timeout(keys, scenarios[0])
        variant.rivals_timeout = settings.rivals_a_timeout(keys, scenarios[0])
    return _compare(variants)


def _of_sweep(sweep: SweepResult) -> Comparison:
    rows = sweep.means().to_dict("index")
    variants = []
    for name in sorted(rows, key=lambda name: name != sweep.baseline):
        keys = _known({key: rows[name].pop(key) for key in sweep.keys})
        result = _load(sweep.results[name]) if name in sweep.results else None
        variants.append(
            Variant(name, _known(rows[name]), keys, result, is_sweep_baseline=name == sweep.baseline)
        )
    if not any(variant.result for variant in variants):
        raise InputError("no run of the sweep finished, so there is nothing to report")
    baseline = variants[0]
    for variant in variants[1:]:
        _set_against(variant, baseline)
    shared = settings.flatten(sweep.scenario)
    for variant in variants:
        variant.oracle = variant.name in sweep.oracles
        variant.plain_timeout = not variant.mismatch and variant.name in sweep.plain_timeouts
        variant.rivals_timeout = settings.rivals_a_timeout(
            shared | variant.settings, shared | baseline.settings
        )

    comparison = _compare(variants)
    comparison.sweep = sweep
    comparison.plain_replay = _load(sweep.plain_replay) if sweep.plain_replay else None
    named = {variant.name: variant for variant in variants}
    best = named.get(sweep.best or "")
    if sweep.advice and sweep.advice.withheld:
        comparison.subject = baseline
        comparison.timeout = None
    elif sweep.advice:
        comparison.subject = named.get(sweep.advice.variant or "", baseline)
        comparison.timeout = named.get(sweep.advice.best_timeout or "", comparison.timeout)
    elif (
        best and not comparison.topic and _moves_energy(best, baseline) and not best.does_less_work(baseline)
    ):
        comparison.subject = best
    return comparison


def _set_against(variant: Variant, baseline: Variant) -> None:
    """Find out whether a variant can be compared with the baseline."""
    if not (variant.result and baseline.result):
        changed = sorted(key for key, _ in variant.settings.items() ^ baseline.settings.items())
        scope = [key for key in changed if key.startswith(_SCOPE)]
        variant.mismatch = f"has a different {scope[0]}" if scope else ""
        return
    variant.mismatch = _mismatch(variant.result.summary, baseline.result.summary)
    variant.only_reseeded = noise.differ_only_in_seed(variant.sample.scenario, baseline.sample.scenario)


def _compare(variants: list[Variant]) -> Comparison:
    """Pick the variant that the page is about, and the timeout to set it against. Neither is advice."""
    baseline = variants[0]
    tried = [variant for variant in variants[1:] if not variant.mismatch] or [baseline]
    # The answer is about another seed, an oracle, or a variant that does less work, only for want of others.
    tried = [variant for variant in tried if not variant.only_reseeded] or tried
    tried = [variant for variant in tried if not variant.oracle] or tried
    tried = [variant for variant in tried if not variant.does_less_work(baseline)] or tried
    if any(variant.rivals_timeout for variant in tried):
        tried = [variant for variant in tried if not variant.plain_timeout] or tried
    tried = [variant for variant in tried if _uses_both_predictors(variant)] or tried
    topic = _topic(tried, baseline)
    if topic:
        subject = _least(tried, topic)
    elif any(_moves_energy(variant, baseline) for variant in tried):
        subject = _least(tried, "energy_kwh")
    else:
        subject = _least(tried, "wait_mean_s")
    timeout = _least([variant for variant in variants if variant.plain_timeout], "energy_kwh")
    return Comparison(variants, baseline, subject or tried[0], timeout, topic=topic)


def _topic(tried: list[Variant], baseline: Variant) -> str | None:
    """The metric that these variants are all about, if their keys show one."""
    if baseline in tried or any(variant.sets("power") for variant in tried):
        return None
    if all(variant.sets("deferral") for variant in tried):
        tables = (variant.result.summary["scenario"].get("deferral") for variant in tried if variant.result)
        return next((_FOLLOWED[table["follow"]] for table in tables if table), None)
    for keys, metric in _TOPICS:
        is_known = all(metric in variant.metrics for variant in (baseline, *tried))
        if is_known and all(variant.sets(*keys) for variant in tried):
            return metric
    return None


def _uses_both_predictors(variant: Variant) -> bool:
    """Beside such a variant, those with one predictor are there to explain it."""
    policies = (variant.settings.get(f"{section}.policy") for section in ("power", "memory"))
    return tuple(policies) == ("forecast", "predicted")


def _moves_energy(variant: Variant, baseline: Variant) -> bool:
    return not variant.only_reseeded and abs(variant.change("energy_kwh", baseline) or 0) >= NOTABLE_ENERGY


def _known(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if not pd.isna(value)}


def _least(variants: list[Variant], metric: str) -> Variant | None:
    measured = (variant for variant in variants if metric in variant.metrics)
    return min(measured, key=lambda variant: variant.metrics[metric], default=None)


def _mismatch(summary: Summary, baseline: Summary) -> str:
    """How a result differs from the baseline in what it measured, as the middle of a sentence."""
    if log_identity(summary) != log_identity(baseline):
        ours, theirs = (each["workload"]["name"] for each in (summary, baseline))
        return _contrast("replays a different log", ours, theirs)
    if _release(summary) != _release(baseline):  # the model, and even the jobs that are read, may differ
        return _contrast("is from another release", _release(summary)[0], _release(baseline)[0])
    if summary["window"] != baseline["window"]:
        ours, theirs = (" to ".join(map(format_duration, each["window"])) for each in (summary, baseline))
        return _contrast("is measured over a different window", ours, theirs)
    for key, reason in LOST_RUNS.values():
        if (reason in summary["workload"]["dropped"]) != (reason in baseline["workload"]["dropped"]):
            return f"differs in whether it joins the log's runs (set workload.{key} in both)"
    return ""


def _release(summary: Summary) -> tuple[str, int]:
    """The format counts too, since a checkout keeps its version between releases."""
    return summary["versions"]["batchcast"], summary["format"]


def _contrast(text: str, ours: str, theirs: str) -> str:
    return text if ours == theirs else f"{text} ({ours}, not {theirs})"
