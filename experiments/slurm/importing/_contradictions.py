"""Say which of today's limits the log's jobs ran beyond, and take out those that would reject such a job.

A snapshot has today's limits and the last months' jobs. An account that has since been closed with GrpJobs=0,
or a job that an admin gave more time, would be rejected in the replay, although it is known to have run.
"""

import math

import pandas as pd

from batchcast.experiments.files.toml_text import exact_duration, exact_size
from batchcast.experiments.scenarios.breaches import Breach, find_breaches
from batchcast.experiments.scenarios.dotted import table_at
from batchcast.experiments.scenarios.scenario import load_scenario
from batchcast.experiments.slurm.importing.source import Gap, Source, Table
from batchcast.sim.queue.limits.scopes import resource_of
from batchcast.sim.site import Site
from batchcast.workloads.errors import InputError

_KINDS = {"partitions": "partition", "qos": "QOS", "accounts": "account"}
_MAX_LINES = 10
_RAN_BEYOND = "today's limit is left out, since jobs in the log ran beyond it"
_COUNTED_IN_FULL = "left out, since the log goes beyond it if jobs count with their whole time limit, as here"


def check_limits(source: Source, tables: Table) -> list[str]:
    """A line for each limit that stays in the tables although the log breaks it, the latest first."""
    jobs = _with_hosts(source)
    while True:
        breaches = find_breaches(_site(source, tables), jobs)
        unfit = [breach for breach in breaches if _reason_to_drop(source, breach)]
        if not unfit:
            break
        # The limits that these overrode now bind, so look again.
        for breach in unfit:
            value = table_at(tables, breach.place).pop(breach.key)
            source.gaps.append(Gap(breach.key, str(value), _owner(breach), _reason_to_drop(source, breach)))
    breaches.sort(key=lambda breach: -breach.last)
    lines = [_described(source, tables, breach) for breach in breaches[:_MAX_LINES]]
    if len(breaches) > _MAX_LINES:
        lines.append(f"and {len(breaches) - _MAX_LINES:,} more")
    return lines


def _reason_to_drop(source: Source, breach: Breach) -> str:
    if not source.log_is_recorded:
        return ""
    if breach.by_one_job:
        return _RAN_BEYOND
    # Slurm counts only the time that a job has left, so it may well have kept to the limit.
    if resource_of(breach.key) == "core_hours":
        return _COUNTED_IN_FULL
    return ""


def _site(source: Source, tables: Table) -> Site:
    try:
        keys = load_scenario({name: tables[name] for name in _KINDS})
        return Site(qos={**keys.qos}, accounts={**keys.accounts}, partitions={**keys.partitions})
    except InputError as error:
        raise InputError(f"{source.conf.source}: a scenario can't hold this: {error}") from None


def _with_hosts(source: Source) -> pd.DataFrame:
    """The job table, with the hosts and the one partition that the snapshot records for each job."""
    jobs = source.workload.jobs
    if not source.log_is_recorded:
        return jobs
    runs = source.runs.drop_duplicates(["jobid", "start"]).set_index(["jobid", "start"])
    ids = jobs["job_id"].str.replace(r"#\d+$", "", regex=True)
    runs = runs.reindex(pd.MultiIndex.from_arrays([ids, jobs["start"] + source.workload.origin]))
    runs.index = jobs.index
    return jobs.assign(
        hosts=runs["nodelist"],
        partition=runs["partition"].fillna(jobs["partition"].astype("str")),
    )


def _owner(breach: Breach) -> str:
    table, name, *user = breach.place
    owner = f"{_KINDS[table]} {name}"
    return f"user {user[-1]} in {owner}" if user else owner


def _described(source: Source, tables: Table, breach: Breach) -> str:
    spell = {"time": exact_duration, "memory": exact_size}.get(resource_of(breach.key), "{:,.10g}".format)
    text = f"{breach.key}={table_at(tables, breach.place)[breach.key]} ({_owner(breach)}): "
    text += f"the log reaches {spell(breach.reached)}"
    if source.workload.origin is not None and not math.isnan(breach.last):
        text += f", and is last beyond it on {source.date(source.workload.origin + breach.last)[:10]}"
    if breach.by_one_job:
        text += "; the replay rejects such jobs"
    return text
