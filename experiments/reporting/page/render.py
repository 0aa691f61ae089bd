"""Fill the page's templates."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import tomlkit
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from batchcast.experiments.files.text import printable
from batchcast.experiments.reporting.comparison import Comparison
from batchcast.experiments.reporting.page import pictures
from batchcast.experiments.reporting.page._tiles import tiles
from batchcast.experiments.reporting.words import answer, fidelity, groups, tables
from batchcast.experiments.reporting.words.amounts import count, quoted
from batchcast.experiments.reporting.words.cautions import cautions, warnings
from batchcast.experiments.reporting.words.contributions import contributions
from batchcast.experiments.reporting.words.headline import headline
from batchcast.experiments.runs import doubts
from batchcast.experiments.runs.result_tables import ResultTables
from batchcast.experiments.runs.summary import cluster_size, describe_policies, figures
from batchcast.experiments.scenarios.resolved import as_json
from batchcast.workloads.units import format_duration

_MAX_SCENARIOS = 25


def page(comparison: Comparison) -> str:
    """The whole report."""
    several = len(comparison.variants) > 1
    summary = comparison.summary
    results = [variant.result for variant in comparison.variants if variant.result]
    sections = {title: pictures.all_drawn(listed, comparison) for title, listed in pictures.SECTIONS.items()}
    return _render(
        "page.html",
        comparison,
        sentences=answer.sentences(comparison),
        has_rates=any(metric in comparison.subject.metrics for metric in ("cost", "co2_kg")),
        advice=comparison.advice,
        evidence=tables.evidence_table(comparison),
        variants=tables.variants_table(comparison) if several else None,
        groups=groups.section(comparison),
        contributions=contributions(comparison),
        failures=tables.failures_table(comparison),
        figures=[] if several else list(figures(results[0])),
        sections={title: shown for title, shown in sections.items() if shown},
        memory_advice=tables.memory_table(comparison),
        assumptions=_remarks(comparison, "assumptions"),
        notes=_remarks(comparison, "notes") + (comparison.sweep.notes if comparison.sweep else []),
        scenarios=_scenarios(comparison),
        jobs_from_python=not (comparison.synthetic or summary["scenario"]["workload"].get("trace")),
        inputs={path: sha for result in results for path, sha in result.summary["inputs"].items()},
        versions=summary["versions"],
    )


def notebook(comparison: Comparison) -> str:
    """A fragment with the answer, the main figures and one plot."""
    several = len(comparison.variants) > 1
    result = comparison.baseline.result
    return _render(
        "notebook.html",
        comparison,
        variants=tables.variants_table(comparison) if several else None,
        figures=list(figures(result)) if result and not several else [],
        picture=pictures.LOAD,
        svgs=pictures.drawn(pictures.LOAD, comparison),
    )


def _render(template: str, comparison: Comparison, **values: Any) -> str:
    kind = "Sweep" if comparison.sweep else "Comparison" if len(comparison.variants) > 1 else "Run"
    return (
        _environment()
        .get_template(template)
        .render(
            comparison=comparison,
            kind=kind,
            synthetic=comparison.synthetic,
            headline=headline(comparison),
            setting=setting(next(iter(comparison.results.values())), with_policies=kind == "Run"),
            tiles=tiles(comparison),
            warnings=warnings(comparison),
            fidelity=fidelity.statement(comparison),
            is_doubtful=fidelity.is_warning(comparison),
            remedy=fidelity.remedy(comparison),
            cautions=cautions(comparison),
            **values,
        )
    )


@cache
def _environment() -> Environment:
    """The templates, set up so that all text from a log stays text."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["unbroken"] = _unbroken
    templates.filters["with_tabs"] = _with_tabs
    return templates


def template(file: Path) -> Template:
    """A page that lies in another folder, and is made of the report's own pieces and styles."""
    loader = FileSystemLoader([file.parent, Path(__file__).parent])
    return _environment().overlay(loader=loader).get_template(file.name)


def _with_tabs(text: str) -> Markup:
    """Text that keeps its tabs, as a diff must."""
    return Markup("\t").join(_visible(part) for part in text.split("\t"))


def _unbroken(text: str) -> Markup:
    """Text whose lines can't break between a number and its unit."""
    unit = r"\d[\d.,]* (?:[kM] )?(?:s|min|h|d|t|kg|[kMG]Wh?|GiB-h|core-h)\b"
    return Markup(re.sub(unit, r'<span class="unbroken">\g<0></span>', str(escape(_visible(text)))))


def _visible(value: Any) -> Any:
    """Text with its control characters spelled out, so that a name can't reorder what follows it."""
    if isinstance(value, Markup):
        return value
    return "\n".join(map(printable, str(value).split("\n")))


def setting(result: ResultTables, with_policies: bool) -> list[str]:
    """What was replayed, when and where."""
    workload = result.summary["workload"]
    start, end = result.summary["window"]
    span = format_duration(end - start)
    if workload["origin"] is not None and not workload["synthetic"]:
        first = pd.Timestamp(workload["origin"] + start, unit="s", tz=workload["timezone"])
        span += f" from {first.day} {first:%B %Y}"
    nodes, cores = cluster_size(result)
    facts = [workload["name"], count(result.metrics["jobs"], "job"), span]
    facts.append(f"{count(nodes, 'node')}, {count(cores, 'core')}")
    return [*facts, describe_policies(result.summary["scenario"])] if with_policies else facts


def notes(result: ResultTables) -> list[str]:
    """What the end of a page says about a run."""
    dropped = result.summary["workload"]["dropped"].items()
    left_out = [f"Left out of the log: {count(number, 'record')} ({why})." for why, number in dropped]
    return doubts.other_notes(result) + left_out


def _remarks(comparison: Comparison, key: str) -> list[str]:
    """The results' assumptions or notes, each once. One that is a single variant's own says whose."""
    owners: dict[str, list[str]] = {}
    for variant, result in comparison.results.items():
        lines = notes(result) if key == "notes" else result.summary[key]
        for line in lines:
            owners.setdefault(line, []).append(quoted(variant))
    several = len(comparison.results) > 1
    return [f"{names[0]}: {line}" if several and len(names) == 1 else line for line, names in owners.items()]


def _scenarios(comparison: Comparison) -> list[tuple[str, str, bool]]:
    """The name and TOML of each scenario, and whether it is shown at first."""
    if comparison.sweep:
        return [("The sweep", tomlkit.dumps(as_json(comparison.sweep.scenario)), True)]
    return [
        (variant.name, tomlkit.dumps(variant.result.summary["scenario"]), variant is comparison.subject)
        for variant in comparison.some(_MAX_SCENARIOS)
        if variant.result
    ]
