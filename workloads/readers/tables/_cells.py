"""Records from the cells of a CSV or Parquet table. A cell that can't be read is an error."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers.options import ReadOptions
from batchcast.workloads.readers.slurm import database, energy, requests
from batchcast.workloads.readers.tables import _checks, _scales
from batchcast.workloads.readers.tables._names import (
    DIVISIBLE,
    DURATIONS,
    METERS,
    SIZES,
    SLURM_ENERGY,
    TIMES,
    Column,
    describe,
    find_columns,
    title_key,
    unread_meters,
)
from batchcast.workloads.readers.tables._spelling import as_text, plain_numbers, present
from batchcast.workloads.readers.tables._states import read_states
from batchcast.workloads.readers.text.fields import extract
from batchcast.workloads.readers.text.times import EARLIEST_UNIX_TIME, TimeReader, unix_seconds
from batchcast.workloads.readers.text.values import durations, each, label, numbers, sizes, whole_job
from batchcast.workloads.records.facts import NEVER_RAN, UNFINISHED, Facts, Style
from batchcast.workloads.records.own_values import OWN
from batchcast.workloads.records.screening import most_strays
from batchcast.workloads.slurm.hostlist import expand
from batchcast.workloads.slurm.settings import NO_VALUE
from batchcast.workloads.table.own_columns import choose_own
from batchcast.workloads.table.stored import FORMAT_1_COLUMNS
from batchcast.workloads.table.workload import FLAG_COLUMNS, NAME_COLUMNS, STATES
from batchcast.workloads.units import MIB_IN, MINUTE, _check_timezone

_COUNTS = ("cores", "nodes", "gpus", "array_throttle", "nice", "twin")
_FLAGS = dict.fromkeys(["true", "yes", "1"], 1) | dict.fromkeys(["false", "no", "0"], 0)
_NO_GROUP = ["0", "-1", str(NO_VALUE)]  # the array or heterogeneous job of a job that is in none
_MOST_BARE_MIB = 2**26


class Cells:
    """Reads one table, a block of rows at a time. A block's columns are known by their `positions`.

    `lists` are the positions of columns whose cells hold several values, which are not kept.
    """

    def __init__(
        self,
        file: str,
        titles: Sequence[str],
        options: ReadOptions,
        facts: Facts,
        commas: bool = True,
        lists: Collection[int] = (),
    ) -> None:
        self.file = file
        self.titles = titles
        self.options = options
        self.facts = facts
        self.commas = commas  # stand between the cells, so that numbers have decimal points
        self.mapping = options.columns if isinstance(options.columns, dict) else {}
        self.columns = find_columns(file, titles, self.mapping)
        self.is_database = set(map(title_key, titles)) >= database.KEYS
        if self.is_database:
            self._add_database_columns()
            facts.logs_releases = True
        used = {column.position for column in self.columns.values()}
        others = {at: title for at, title in enumerate(titles) if at not in used and at not in lists}
        self.own = choose_own(file, others, options.other_columns)
        self.width = 1 + max(used)  # a row with fewer cells is unreadable
        self.positions = sorted(used | self.own.keys())
        self.time_reader = TimeReader(options, facts)
        self._is_first_block = True
        facts.epoch = None
        facts.coverage = "unknown"

    def records(self, block: pd.DataFrame) -> pd.DataFrame:
        """The records in a block, whose index has the rows' places."""
        is_ours = set(FORMAT_1_COLUMNS) <= set(self.titles)
        if self._is_first_block and not is_ours:
            self._cross_check(block)
        cells = self._named(block)
        job = {name: self._number(cells, name) for name in (*_COUNTS, *DURATIONS, *SIZES)}
        times = self._times(cells, job["runtime"])
        if self._is_first_block:
            self._tell_user(cells)
            self._is_first_block = False
        for name in DIVISIBLE:
            job[name] = job[name].round(6)  # 700 times 0.01 is a little over 7
            if (job[name] % 1 > 0).any():
                self.facts.assume(f"Jobs hold whole {name}, so their fractions are rounded up.")
        wait = job.pop("wait")
        suspended = job.pop("suspended").fillna(0)
        job["start"] = times["start"].fillna(times["submit"] + wait.where(wait >= 0))
        if not {"start", "wait"} & self.columns.keys():
            job["start"] = times["end"] - job["runtime"] - suspended
        job["runtime"] = job["runtime"].fillna(times["end"] - job["start"] - suspended)
        job |= self._names(cells)
        for name in cells.columns.intersection(FLAG_COLUMNS):
            job[name] = each(as_text(cells[name]).str.lower(), _FLAGS.get)
        if "nodes" not in cells and "hosts" in cells and self.columns["hosts"].remark:
            job["nodes"] = each(job["hosts"], _host_count)
        if "cores" not in cells:
            job["cores"] = job["nodes"] * self._number(cells, "cores_per_node")
        scope = self.options.memory_scope or "job"
        job["memory_requested_mib"] = whole_job(
            job["memory_requested_mib"], scope, job["cores"].fillna(job["nodes"]), job["nodes"]
        )
        if scope == "core":
            job["memory_per_core"] = pd.Series(1, cells.index)
        if (job["nodes"] > job["cores"]).where(job["cores"] > 0).mean() > 0.01:
            self.facts.assume(
                "Columns disagree: some jobs have more nodes than cores. They get one node a core."
            )

        job |= self._power(cells, job["runtime"], job["nodes"])
        states = self._states(job.get("state", pd.Series(None, cells.index, "str")))
        unstarted = job["start"].isna() & (job["runtime"] == 0) & job["start"].notna().any()
        self._read_calendar(cells, times["submit"])
        for position, name in self.own.items():
            job[OWN + name] = as_text(block[position]) if block[position].dtype == "str" else block[position]
        self.facts.styles.add(Style(self.commas, self.time_reader.day_first, self._unit("submit")))
        is_transformed = is_ours and not job["start"].count()
        self.facts.has_moved_jobs |= is_transformed or "recorded_start" in self.titles
        return pd.DataFrame(job).assign(
            submit=times["submit"],
            eligible=times["eligible"],
            state=states.where(states.isin(STATES)),
            skip=label({UNFINISHED: states == UNFINISHED, NEVER_RAN: (states == NEVER_RAN) | unstarted}),
        )

    def _power(self, cells: pd.DataFrame, runtime: pd.Series, nodes: pd.Series) -> dict[str, pd.Series]:
        """The jobs' own draw, or that of their whole nodes."""
        if "power_w" in cells:
            return {name: self._number(cells, name) for name in ("power_w", "metered_nodes")}
        if "node_power_w" in cells:
            if "nodes" not in cells and "hosts" not in cells:
                self.facts.assume("The table has power for each node, but no nodes, so no job is metered.")
            elif "nodes" not in cells:
                nodes = each(self._names(cells)["hosts"], _host_count)
            return {"nodes_power_w": self._number(cells, "node_power_w") * nodes}
        if "energy_j" not in cells:
            return {}
        watts = energy.metered(self._number(cells, "energy_j")) / runtime
        is_slurms = self.is_database or title_key(self.columns["energy_j"].title) in SLURM_ENERGY
        return {"nodes_power_w" if is_slurms else "power_w": watts}

    def _add_database_columns(self) -> None:
        known_units = {"time_limit": MINUTE, "memory_requested_mib": 1}
        for name in known_units.keys() & self.columns.keys():
            column = self.columns[name]
            self.columns[name] = replace(
                column, unit=column.unit or known_units[name], remark="as slurmdbd codes it"
            )
        for position, title in enumerate(self.titles):
            if title_key(title) == title_key(database.GIVEN):
                self.columns[database.GIVEN] = Column(position, title)

    def _named(self, block: pd.DataFrame) -> pd.DataFrame:
        cells = pd.DataFrame({name: block[column.position] for name, column in self.columns.items()})
        if not self.is_database:
            return cells
        for name in cells.columns.intersection(database.CODED):
            texts = cells[name].astype("str")
            plain = plain_numbers(texts, self.commas, True, partial(self._refuse, name, texts))
            cells[name] = plain.str.removesuffix(".0")
        return database.decode(cells)

    def _cross_check(self, block: pd.DataFrame) -> None:
        """Settle what each column is, and in which unit."""
        cells = self._named(block)
        times = self._times(cells, None)
        self.columns = _checks.check_roles(
            self.columns, lambda name: present(cells[name].astype("str")), times, self.mapping
        )
        cells = self._named(block)
        offsets = self._offsets(cells)
        times |= offsets
        spans = times["end"] - times["start"]
        if self._is_bare(cells, "runtime"):
            is_dated = self.facts.epoch is not None and not offsets
            self.columns = _checks.check_run_times(
                self.columns, self._number(cells, "runtime"), spans, is_dated
            )
        self._check_scales(cells, offsets, spans, times["submit"])
        self.facts.epoch = None  # in their own unit, large times may turn out to be no Unix times
        if self._is_bare(cells, "time_limit"):
            runtimes = self._number(cells, "runtime")
            if "runtime" not in self.columns:
                runtimes = spans * self._unit("end") if offsets else spans
            self.columns = _checks.check_limits(self.columns, self._number(cells, "time_limit"), runtimes)
        has_sure_requests = "memory_requested_mib" in self.columns and (
            self.columns["memory_requested_mib"].unit or not self._is_bare(cells, "memory_requested_mib")
        )
        if self._is_bare(cells, "memory_peak_mib") and has_sure_requests and not self.options.memory_unit:
            peaks = numbers(cells["memory_peak_mib"].astype("str"))
            self.columns = _checks.check_peaks(
                self.columns, peaks, self._number(cells, "memory_requested_mib")
            )

    def _offsets(self, cells: pd.DataFrame) -> dict[str, pd.Series]:
        """The times as they stand, if they have no unit and count from the log's start."""
        if not self._lacks_unit(cells, "submit") or self.options.date_format:
            return {}
        offsets = {name: self._figures(cells, name) for name in TIMES if self._lacks_unit(cells, name)}
        submit = offsets["submit"]
        early = submit.between(0, EARLIEST_UNIX_TIME, "right").sum()
        are_unix_times = submit.max() > EARLIEST_UNIX_TIME and early <= most_strays(len(submit))
        return {} if are_unix_times else offsets

    def _check_scales(
        self, cells: pd.DataFrame, offsets: dict[str, pd.Series], spans: pd.Series, submit: pd.Series
    ) -> None:
        """Check the figures that have no unit, and that no column with a unit vouches for."""
        figures = {name: values for name, values in offsets.items() if self._lacks_unit(cells, name)}
        if self._lacks_unit(cells, "runtime") and ("end" in figures or not (spans > 0).any()):
            figures["runtime"] = self._number(cells, "runtime")
        if self._lacks_unit(cells, "wait") and "start" not in self.columns:
            figures["wait"] = self._number(cells, "wait")
        limits = self._number(cells, "time_limit")
        if self._lacks_unit(cells, "time_limit"):
            limits = limits.iloc[:0]
        span_s = submit.max() - submit.min()
        self.columns = _scales.check_durations(
            self.file, self.titles, self.columns, figures, limits, self._has_fine_times(cells), span_s
        )
        if self._lacks_unit(cells, "cores"):
            _scales.check_cores(
                self.file, self.columns, self._number(cells, "cores"), self._number(cells, "nodes")
            )

    def _has_fine_times(self, cells: pd.DataFrame) -> bool:
        """Whether the submit times are numbers in a unit below a second."""
        if not self._is_bare(cells, "submit"):
            return False
        submit = self._figures(cells, "submit")
        return self._unit("submit") < 1 or bool((unix_seconds(submit) < submit).any())

    def _tell_user(self, cells: pd.DataFrame) -> None:
        for name, column in self.columns.items():
            if name in DIVISIBLE and column.unit:
                self.columns[name] = replace(column, shown_unit=column.unit)
            is_amount = name in (*DURATIONS, *SIZES, *METERS) or (name in TIMES and self.facts.epoch is None)
            if not (is_amount and self._is_bare(cells, name)):
                continue
            if name in SIZES and not column.unit and not self.options.memory_unit:
                self.columns[name] = replace(column, remark="assumed; memory_unit changes that")
            self.columns[name] = replace(self.columns[name], shown_unit=self._unit(name))
        for sentence in describe(self.columns, self.titles, self.own):
            self.facts.assume(sentence)
        if not METERS.keys() & self.columns.keys():
            for sentence in unread_meters(self.own.values()):
                self.facts.assume(sentence)

    def _is_bare(self, cells: pd.DataFrame, name: str) -> bool:
        """Whether a column holds numbers without a unit of their own."""
        if name not in self.columns:
            return False
        values = cells[name]
        if values.dtype.kind in "iuf":
            return bool(values.count())
        if values.dtype.kind == "M":
            return False
        return bool(values.astype("str").str.fullmatch("[^A-Za-z:]*[0-9][^A-Za-z:]*").any())

    def _lacks_unit(self, cells: pd.DataFrame, name: str) -> bool:
        return self._is_bare(cells, name) and not self.columns[name].unit

    def _unit(self, name: str) -> float:
        """The seconds, MiB, watts, joules or cores in a bare 1 of this column."""
        if name in self.columns and (unit := self.columns[name].unit):
            return unit
        if name in SIZES and self.options.memory_unit:
            return MIB_IN[self.options.memory_unit[0]]
        return 1

    def _names(self, cells: pd.DataFrame) -> dict[str, pd.Series]:
        names = {name: as_text(cells[name]) for name in cells.columns.intersection(["job_id", *NAME_COLUMNS])}
        for name in names.keys() & {"job_id", "user", "account", "het_job", "array_job"}:
            if names[name].dropna().str.fullmatch(r"-?\d+\.0").all():  # numbers that were saved as floats
                names[name] = names[name].str.removesuffix(".0")
        for name in names.keys() & {"het_job", "array_job"}:
            names[name] = present(names[name]).mask(names[name].isin(_NO_GROUP))
        if "hosts" in names:
            names["hosts"] = _host_lists(names["hosts"])
        if "depends_on" in names:
            names["depends_on"] = present(names["depends_on"])
        if "job_id" not in names:
            return names
        ids = names["job_id"]
        self._refuse(
            "job_id",
            ids,
            ids.str.endswith((".batch", ".extern")),
            "is a Slurm step; keep sacct's own column names",
        )
        in_ids = requests.from_ids(ids)
        return {name: in_ids[name] for name in ("het_job", "array_job")} | names

    def _number(self, cells: pd.DataFrame, name: str) -> pd.Series:
        if name not in cells:
            return pd.Series(np.nan, cells.index)
        values = present(cells[name])
        refuse = partial(self._refuse, name, values)
        if values.dtype.kind == "m":
            return values.dt.total_seconds()
        is_typed = values.dtype.kind in "iuf"
        if is_typed:
            bare = values.astype(float)
        else:
            texts = plain_numbers(values.astype("str"), self.commas, name in _COUNTS, refuse)
            bare = numbers(texts)
        parse: Callable[[pd.Series], pd.Series] = numbers
        if name in SIZES:
            parse = sizes
            is_assumed = name in self.columns and not (self.columns[name].unit or self.options.memory_unit)
            if is_assumed and (bare > 0).any() and bare[bare > 0].median() > _MOST_BARE_MIB:
                refuse(bare > _MOST_BARE_MIB, "is too large for MiB; set memory_unit")
        elif name in DURATIONS:
            parse = durations
        elif name in DIVISIBLE:
            parse = _thousandths
        elif name == "energy_j" and self._unit(name) == 1:
            parse = energy.joules
        if name in _COUNTS and self._unit(name) == 1:
            refuse(bare % 1 > 0, "is not a whole number")
        amounts = bare * self._unit(name)
        if is_typed:
            return amounts
        if name in DURATIONS:
            refuse(texts.str.fullmatch(r"\d+:\d\d"), "may be hours or minutes; add the seconds")
        amounts = amounts.fillna(parse(texts.where(bare.isna())))
        refuse(amounts.isna() & values.notna(), "can't be read")
        return amounts

    def _states(self, texts: pd.Series) -> pd.Series:
        if "state" not in self.columns:
            return texts
        title = self.columns["state"].title
        states = read_states(texts, title)
        unknown = present(texts[states.isna()]).dropna()
        if len(unknown) and not self.facts.has_unknown_states:
            self.facts.has_unknown_states = True
            self.facts.assume(
                f"Values of {title} such as {unknown.iloc[0][:30]!r} are not known states, "
                "so those jobs have none."
            )
        return states

    def _time_cells(self, cells: pd.DataFrame, name: str) -> pd.Series:
        values = present(cells[name]) if name in cells else pd.Series(np.nan, cells.index)
        if values.dtype.kind == "m":
            return values.dt.total_seconds() / self._unit(name)
        if values.dtype.kind == "O":
            return plain_numbers(values, self.commas, False, partial(self._refuse, name, values))
        return values

    def _figures(self, cells: pd.DataFrame, name: str) -> pd.Series:
        """The bare numbers in a column of times."""
        values = self._time_cells(cells, name)
        figures = numbers(values) if values.dtype.kind == "O" else values.astype(float)
        return figures.where(figures >= 0)

    def _times(self, cells: pd.DataFrame, runtime: pd.Series | None) -> dict[str, pd.Series]:
        texts = {name: self._time_cells(cells, name) for name in TIMES}
        self.time_reader.units = {name: self._unit(name) for name in TIMES}
        times = self.time_reader.read(texts, runtime)
        for name, values in texts.items():
            unread = times[name].isna() & values.notna() & ~values.isin([0, -1, "0", "-1", "0.0", "-1.0"])
            self._refuse(name, values, unread, "is not a time that can be read; date_format may help")
            if self.facts.epoch is None:
                times[name] = times[name].where(times[name] >= 0)
        return times

    def _read_calendar(self, cells: pd.DataFrame, submit: pd.Series) -> None:
        """Our own CSV gives times in seconds, with each submission's date and the zone beside them."""
        if self.facts.epoch is None and "submit_date" in cells and "timezone" in cells:
            dates = self.time_reader.read({"submit": present(cells["submit_date"].iloc[:1])})["submit"]
            epoch = dates.iloc[0] - submit.iloc[0]
            self.facts.epoch = None if np.isnan(epoch) else round(float(epoch), 3)
        if "timezone" in cells:
            with suppress(ValueError):
                self.facts.timezone = _check_timezone(str(cells["timezone"].iloc[0]).strip())

    def _refuse(self, name: str, values: pd.Series, wrong: pd.Series, cause: str) -> None:
        if wrong.any():
            place = wrong.idxmax()
            value = str(values[place])[:60]
            raise InputError(f"{self.facts.where(place)}: {self.columns[name].title} {value!r} {cause}")


def _thousandths(texts: pd.Series) -> pd.Series:
    """Kubernetes writes half a core as "500m"."""
    return numbers(extract(texts, r"^(?P<number>\d+)m$")) / 1_000


def _host_lists(texts: pd.Series) -> pd.Series:
    """Slurm's spelling also for a list that a program printed, such as "['n1', 'n2']" or "{n1,n2}"."""
    lists = present(texts).mask(texts.isin(["None assigned", "(null)"]))
    is_printed = lists.str.match(r"""[\[{]\s*['"A-Za-z\]}]""")
    if not is_printed.any():
        return lists
    names = lists.str.replace(r"""[\[\]{}'",\s]+""", ",", regex=True).str.strip(",")
    return lists.mask(is_printed, names)


def _host_count(hosts: str) -> int | None:
    with suppress(InputError):
        return len(set(expand(hosts)))
    return None
