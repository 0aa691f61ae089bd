"""`batchcast inspect` and `batchcast convert`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from batchcast.experiments.cli._app import app, note, printable
from batchcast.experiments.scenarios.settings import parse_settings
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import read

if TYPE_CHECKING:
    from batchcast.workloads.table.workload import Workload

Logs = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders, globs or archive:NAME.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="How to read the log, such as timezone=Europe/Berlin."),
]


@app.command()
def inspect(
    paths: Logs,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    settings: Settings = None,
) -> None:
    """Show what a log holds, what was dropped and why, and which what-ifs it supports."""
    from batchcast.workloads import inspection

    workload = _read(paths, settings)
    found = inspection.inspect(workload)
    if as_json:
        typer.echo(json.dumps(found, indent=2))
        return
    for heading, lines in _sections(found, workload).items():
        for position, line in enumerate(lines):
            typer.echo(f"{'' if position else heading:<12}{printable(line)}")


@app.command()
def convert(
    paths: Logs,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet, .csv or .swf file.")],
    anonymise: Annotated[bool, typer.Option("--anonymise", help="Replace names by pseudonyms.")] = False,
    settings: Settings = None,
) -> None:
    """Write a log's job table as Parquet, CSV or SWF."""
    from batchcast.experiments.files.output import output_file
    from batchcast.workloads import anonymise as pseudonyms
    from batchcast.workloads import writers

    writers.check_suffix(out)
    with output_file(out) as draft:
        workload = _read(paths, settings)
        if out.exists() and any(out.samefile(path) for path in workload.inputs):
            raise InputError(f"{out} is the log itself; choose another file")
        writers.write(pseudonyms.anonymise(workload) if anonymise else workload, draft)
    for sentence in workload.assumptions:
        note(sentence)
    note(f"Wrote {len(workload.jobs):,} jobs to {out}. Dropped: {_listed(workload.dropped) or 'none'}.")


def _read(paths: list[str], settings: list[str] | None) -> "Workload":
    """Read a log with options that are spelled as in a scenario, with or without "workload."."""
    options: dict[str, Any] = {}
    for dotted, value in parse_settings(settings or []).items():
        key, _, column = dotted.removeprefix("workload.").partition(".")
        options[key] = {**options.get(key, {}), column: value} if column else value
    return read(paths, **options)


def _sections(found: dict[str, Any], workload: "Workload") -> dict[str, list[str]]:
    from batchcast.workloads.records.machine import describe
    from batchcast.workloads.units import format_duration

    dates = f", {found['from'][:10]} to {found['to'][:10]} ({found['timezone']})" if found["from"] else ""
    if found["wait_mean_s"] is None:
        waits = "not recorded"
    else:
        waits = f"mean {format_duration(found['wait_mean_s'])}, p95 {format_duration(found['wait_p95_s'])}"
    return {
        "Log": [found["name"] + (" (synthetic)" if found["synthetic"] else "")],
        "Period": [format_duration(found["period"][1] - found["period"][0]) + dates],
        "Jobs": [_jobs(found)],
        "Ended as": [_listed(found["states"]) or "not recorded"],
        "Partitions": [_listed(found["partitions"]) or "not recorded"],
        "Cluster": [f"{found['cores']:,} cores: {describe(workload.machine)}"],
        "Load": [
            f"{found['utilisation'] or 0:.0%} of the cores, {found['core_hours']:,.0f} core-hours, "
            f"at most {found['peak_cores']:,} cores at once"
        ],
        "Run times": [
            f"median {format_duration(found['runtime_median_s'])}; "
            f"{found['share_with_time_limit']:.0%} of jobs have a time limit"
        ],
        "Waits": [waits],
        "Memory": _memory(found),
        "Power": [_power(found)],
        "Dropped": [f"{count:,} {reason}" for reason, count in found["dropped"].items()] or ["nothing"],
        "Assumed": found["assumptions"],
        "What-ifs": [
            f"yes  {study}" if what["supported"] else f"no   {study}: needs {' and '.join(what['needs'])}"
            for study, what in found["what_ifs"].items()
        ],
    }


def _jobs(found: dict[str, Any]) -> str:
    text = f"{found['jobs']:,}"
    if found["users"] > 1:
        text += f" from {found['users']:,} users"
    if found["jobs_with_dependencies"]:
        text += f"; {found['jobs_with_dependencies']:,} with dependencies"
    return text


def _memory(found: dict[str, Any]) -> list[str]:
    requested, measured = found["share_with_memory_request"], found["share_with_memory_peak"]
    lines = [f"requested by {requested:.0%} of jobs, measured for {measured:.0%}"]
    if found["peak_to_request_median"] is not None:
        lines.append(
            f"the median peak is {found['peak_to_request_median']:.0%} of the request; "
            f"{found['memory_unused_gib_h']:,.0f} GiB-hours went unused"
        )
    return lines


def _power(found: dict[str, Any]) -> str:
    if found["metered_kwh"] is None:
        return "not metered"
    kwh = found["metered_kwh"]
    return (
        f"metered for {found['share_with_power']:.0%} of jobs and {found['share_of_work_with_power']:.0%} "
        f"of core-hours, which used {kwh:,.{0 if kwh >= 100 else 2}f} kWh"
    )


def _listed(counts: dict[str, int]) -> str:
    from batchcast.workloads.units import some

    return some([f"{name} {count:,}" for name, count in counts.items()], 8)
