"""Carry a scenario over to a later log: keep the site, and leave behind what belongs to the earlier log."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from batchcast.experiments.calibration.machine import node_tables
from batchcast.experiments.scenarios import assembly
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.inferred import NODES
from batchcast.experiments.scenarios.scenario import COMMAND_TABLES, Scenario
from batchcast.experiments.verifying._logs import Logs
from batchcast.workloads.slurm.hostlist import compress, expand
from batchcast.workloads.table.moments import moment_seconds
from batchcast.workloads.units import counted

_EVENT_KINDS = ("maintenance", "reservations", "outages", "pauses", "limits")
_SLURM_RECORDS = ("reservations", "outages")
_MOMENTS = ("from", "to", "until", "announced")
_RATES = ("price_per_kwh", "co2_kg_per_kwh")


@dataclass
class Carried:
    """A scenario for the later log, and what the reader must know of it."""

    scenario: Scenario
    notes: list[str]
    warnings: list[str]


def carried(scenario: Scenario, logs: Logs) -> Carried:
    """The scenario as it holds in the later log."""
    carrier = _Carrier(scenario, logs)
    settings: dict[str, Any] = {name: {} for name in ("measure", *COMMAND_TABLES)}
    settings |= {"workload.since": None, "workload.until": None, **logs.reading}
    settings |= carrier.without_what_ifs()
    if not logs.is_own_log:
        settings |= carrier.events() | carrier.nodes() | carrier.lifetimes() | carrier.power_cap()
        settings |= carrier.usage() | carrier.without_rate_files()
    return Carried(scenario.with_settings(settings), carrier.notes, carrier.warnings)


@dataclass
class _Carrier:
    """Each public method gives the settings that carry one part of the scenario over."""

    scenario: Scenario
    logs: Logs
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def without_what_ifs(self) -> Tables:
        settings = {f"workload.{key}": value for key, value in self.scenario.workload.as_logged.items()}
        if self.scenario.submissions.policy != "as-logged":
            settings["submissions"] = {}
        if settings:
            self.notes.append(f"Left behind, so that the jobs are those that ran: {', '.join(settings)}.")
        return settings

    def events(self) -> Tables:
        settings: Tables = {"events.count_from": "period"}
        left_behind: Counter[str] = Counter()
        for kind in _EVENT_KINDS:
            kept = []
            for number, event in enumerate(getattr(self.scenario.events, kind)):
                table = event.model_dump(exclude_unset=True, exclude_none=True)
                if "every" in table:
                    moved = self._repeating(table, kind, number)
                elif "to" in table:
                    moved = self._dated(table, kind)
                else:
                    moved = self._open_ended(table)
                if moved:
                    kept.append(moved)
                elif "every" not in table:
                    left_behind[kind] += 1
            settings[f"events.{kind}"] = kept + self._recorded_by_slurm(kind)
        if left_behind:
            kinds = ", ".join(f"{count:,} in events.{kind}" for kind, count in left_behind.items())
            self.notes.append(f"Left behind: {counted(left_behind.total(), 'dated event')} ({kinds}).")
        return settings

    def _dated(self, event: Tables, kind: str) -> Tables | None:
        """An event that happens once stays only if its dates reach beyond the earlier log, into the later."""
        if kind in _SLURM_RECORDS and self.logs.snapshot_site:
            return None  # the later snapshot knows what came of it
        if not self._is_ahead(event["to"]) or not isinstance(event["from"], str):
            return None
        return event if self._seconds(event["from"]) < self.logs.later.period[1] else None

    def _open_ended(self, event: Tables) -> Tables:
        """One that has begun holds from the start of the later log."""
        if self._is_ahead(event["from"]):
            return event
        return {key: value for key, value in event.items() if key != "announced"} | {"from": 0}

    def _repeating(self, event: Tables, kind: str, number: int) -> Tables | None:
        """One that repeats keeps its hours and weekdays, which takes dates."""
        name = f"events.{kind}.{number}"
        if "until" in event and not self._is_ahead(self._as_date(event["until"])):
            self.notes.append(f"Left behind: {name}, which had stopped repeating.")
            return None
        dates = {key: self._as_date(event[key]) for key in _MOMENTS if key in event}
        if self.logs.later.origin is not None and all(isinstance(date, str) for date in dates.values()):
            return event | dates
        is_inferred = not {name, f"events.{kind}"}.isdisjoint(self.scenario.inferred.keys)
        if is_inferred or any(isinstance(event[key], str) for key in dates):
            self.warnings.append(
                f"{name} repeats, but is left behind: without dates in both logs, nothing says at which "
                "hours of the later one it falls."
            )
            return None
        self.warnings.append(
            f"{name} repeats, and now counts from the start of the later log, since the two logs don't both "
            "have dates. That is right only if they begin at the same time of the day and week."
        )
        return event

    def _recorded_by_slurm(self, kind: str) -> list[Tables]:
        """The later snapshot's own events, on those of their nodes that the scenario has."""
        if kind not in _SLURM_RECORDS or not self.logs.snapshot_site:
            return []
        known = {host for group in self.scenario.cluster.nodes for host in expand(group.hosts or "")}
        recorded = getattr(self.logs.snapshot_site.events, kind)
        events = []
        for event in recorded:
            if hosts := [host for host in expand(event.nodes) if host in known]:
                events.append(event.model_dump(exclude_unset=True) | {"nodes": compress(hosts)})
        if recorded:
            self.notes.append(
                f"Of the later snapshot's {kind}, {len(events):,} of {len(recorded):,} are on hosts that the "
                "scenario names, and are replayed."
            )
        return events

    def nodes(self) -> Tables:
        """Nodes that nobody stated are those that the earlier log suggests, since they may have changed."""
        if self.scenario.cluster.nodes or self.scenario.cluster.preset or self.logs.earlier is None:
            return {}
        groups = assembly.node_groups(self.scenario, self.logs.earlier)
        keys = list(dict.fromkeys([*self.scenario.inferred.keys, NODES]))
        return {"cluster.nodes": node_tables(groups), "inferred.keys": keys}

    def lifetimes(self) -> Tables:
        """Nodes that came or went in the earlier log are there, or gone, throughout the later one."""
        settings: Tables = {}
        for number, group in enumerate(self.scenario.cluster.nodes):
            key = f"cluster.nodes.{number}"
            for name, moment in (("added", group.added), ("retired", group.retired)):
                if moment is None:
                    continue
                date = self._as_date(moment)
                settings[f"{key}.{name}"] = date if self._is_ahead(date) else None
                if name == "retired" and not self._is_ahead(date):
                    settings[f"{key}.count"] = 0
        return settings

    def power_cap(self) -> Tables:
        """The last cap of the earlier log holds on."""
        steps = self.scenario.cluster.power_cap_kw
        if not isinstance(steps, list):
            return {}
        dated = [(self._as_date(moment), kw) for moment, kw in steps]
        ahead = [(moment, kw) for moment, kw in dated if self._is_ahead(moment)]
        past = [(moment, kw) for moment, kw in dated if not self._is_ahead(moment)]
        past.sort(key=lambda step: (isinstance(step[0], str), step[0]))
        return {"cluster.power_cap_kw": [(0, kw) for _, kw in past[-1:]] + ahead}

    def usage(self) -> Tables:
        """Fair share starts from the later snapshot's usage. Without one, the earlier is the best guess."""
        accounts = {
            name: table.model_dump(exclude_unset=True) for name, table in self.scenario.accounts.items()
        }
        holders = [each for table in accounts.values() for each in (table, *table.get("users", {}).values())]
        site = self.logs.snapshot_site
        if site is None or not (site.scheduler.model_extra or {}).get("fair_share_weight"):
            if any(holder.get("usage") for holder in holders):
                self.notes.append("Fair share starts from the usage that the earlier log began with.")
            return {}
        for holder in holders:
            holder.pop("usage", None)
        for name in accounts.keys() & site.accounts.keys():
            for user, association in site.accounts[name].users.items():
                if association.usage:
                    accounts[name].setdefault("users", {}).setdefault(user, {})["usage"] = association.usage
        self.notes.append("Fair share starts from the usage in the later snapshot.")
        return {"accounts": accounts}

    def without_rate_files(self) -> Tables:
        keys = [f"energy.{key}" for key in _RATES if isinstance(getattr(self.scenario.energy, key), str)]
        for key in keys:
            self.notes.append(f"Left behind: the file in {key}. For this log's rates, add --set {key}=FILE.")
        return dict.fromkeys(keys)

    def _as_date(self, moment: float | str) -> float | str:
        """A duration into the earlier log as a date, if that log can be read and has dates."""
        if isinstance(moment, str):
            return moment
        earlier = self.logs.earlier
        if earlier is None or earlier.origin is None:
            return moment
        zero = earlier.period[0] if self.scenario.events.count_from == "period" else 0.0
        return pd.Timestamp(earlier.origin + zero + moment, unit="s", tz=earlier.timezone).isoformat()

    def _is_ahead(self, moment: float | str) -> bool:
        """Whether it is a date after both the end of the earlier log and the start of the later one."""
        return self._seconds(moment) > max(self.logs.earlier_end, self.logs.later.period[0])

    def _seconds(self, moment: float | str) -> float:
        """A date on the later log's clock. What can't be placed there counts as long past."""
        if not isinstance(moment, str) or self.logs.later.origin is None:
            return -math.inf
        return moment_seconds(self.logs.later, moment, "events")
