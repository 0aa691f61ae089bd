"""The outages and other stops that calibration inferred, with their dates and sizes."""

from collections.abc import Iterator

import pandas as pd

from batchcast.experiments.advising._study import Study
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.runs.summary import cluster_size
from batchcast.experiments.scenarios.sections import AudienceSection, PeriodSection
from batchcast.workloads.units import format_duration

_KINDS = {
    "outages": "Outage",
    "maintenance": "Maintenance",
    "reservations": "Reservation",
    "pauses": "No job starts",
}


def table(study: Study) -> Table | None:
    """A row for each, in order of time. None if there are none."""
    nodes, _ = cluster_size(study.result)
    rows = []
    for kind, event in sorted(_inferred(study), key=lambda found: _seconds(study, found[1].start)):
        start, end = _seconds(study, event.start), _seconds(study, event.end)
        repeats = f"every {format_duration(event.every)}" if event.every else ""
        picks_jobs = event.model_fields_set & AudienceSection.model_fields.keys()
        closed = getattr(event, "nodes", None)
        rows.append(
            [
                Cell(_KINDS[kind], "except for some jobs" if picks_jobs else ""),
                Cell(_date(study, start), repeats),
                Cell(format_duration(end - start)),
                Cell("all" if closed is None else f"{closed} of {nodes:,}"),
            ]
        )
    note = (
        "The log doesn't state these. They are inferred from jobs that waited beside idle nodes, and the "
        "replay has them. Check them against your own records."
    )
    return Table(["What", "From", "For", "Nodes"], rows, note) if rows else None


def _inferred(study: Study) -> Iterator[tuple[str, PeriodSection]]:
    for kind in _KINDS:
        stated = study.site.stated.get("events", {}).get(kind, [])
        for event in getattr(study.site.scenario.events, kind):
            if event.model_dump(mode="json", exclude_unset=True, exclude_none=True) not in stated:
                yield kind, event


def _seconds(study: Study, moment: float | str) -> float:
    """A duration as it stands, or a date as seconds from the first submission."""
    if not isinstance(moment, str):
        return moment
    workload = study.result.summary["workload"]
    time = pd.Timestamp(moment)
    if time.tzinfo is None:
        time = time.tz_localize(workload["timezone"], ambiguous=True, nonexistent="shift_forward")
    return float(time.timestamp() - workload["origin"])


def _date(study: Study, seconds: float) -> str:
    workload = study.result.summary["workload"]
    if workload["origin"] is None:
        return f"{format_duration(seconds)} into the log"
    time = pd.Timestamp(workload["origin"] + seconds, unit="s", tz=workload["timezone"])
    return f"{time.day} {time:%b %Y, %H:%M}"
