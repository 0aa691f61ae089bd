"""A simulation as tables. docs/reference/results.md defines each column."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from batchcast.sim.compiled.struct import dtype
from batchcast.sim.engine import Engine
from batchcast.sim.machine.records import BOOTING, BUSY, METERS, MIB, ON, POWER_STATES, PowerChange, Share
from batchcast.sim.running.state import FINISHED, OUT_OF_MEMORY, OUTCOMES
from batchcast.workloads.table.intervals import means

JOULES_PER_KWH = 3.6e6
_CHUNK = 2**18
_LOADS = (
    "running_jobs",
    "busy_cores",
    "queued_jobs",
    "queued_cores",
    "memory_requested_mib",
    "memory_reserved_mib",
    "memory_used_mib",
)


class Tables:
    """Makes a replay's tables. Where it can, a column is the engine's own array or the job table's."""

    def __init__(self, engine: Engine, log: pd.DataFrame) -> None:
        self.engine = engine
        if engine.successors:
            log = log.assign(eligible=engine.successors.eligible(log["eligible"].to_numpy()))
        self.log = log
        self.machine = engine.state.machine
        history = engine.state.history
        count = history.count
        self.rows = history.rows[:count]
        self.numbers = history.numbers[:count]
        self.starts = history.starts[:count]
        self.ends = history.ends[:count]
        self.reserved_mib = history.reserved_mib[:count]
        self.outcomes = history.outcomes[:count]
        self.cores = history.cores[:count]
        self.gpus = history.gpus[:count]
        self.frequencies = history.frequencies[:count]
        self.watts = history.watts[:count]
        self.metered_watts = history.metered_watts[:count]
        self.saved_s = history.saved_s[:count]
        self.checkpoint_s = history.checkpoint_s[:count]
        allocated = history.allocated[:count]
        # Zeros that are never written take no memory.
        self.boot_waits = (
            np.zeros(count) if np.array_equal(allocated, self.starts) else self.starts - allocated
        )
        self.job_outcomes = history.job_outcomes[: len(log)]
        if self.saved_s.any():  # what was saved of a job that never finished is lost after all
            is_of_use = self.job_outcomes[self.rows] == FINISHED
            self.saved_s = self.saved_s * is_of_use
            self.checkpoint_s = self.checkpoint_s * is_of_use

    def chunks(self) -> list[slice]:
        """The attempts in parts, for sums over millions of them in little memory."""
        return [slice(first, first + _CHUNK) for first in range(0, max(len(self.rows), 1), _CHUNK)]

    def of_attempts(self, column: str, attempts: slice | np.ndarray = slice(None)) -> np.ndarray:
        """A numeric column of the job table, with a value for each of these attempts."""
        return self.log[column].to_numpy()[self.rows[attempts]]

    def energy_kwh(self, attempts: slice | np.ndarray = slice(None)) -> np.ndarray:
        """What each of these attempts drew while it ran."""
        return (self.ends[attempts] - self.starts[attempts]) * self.watts[attempts] / JOULES_PER_KWH

    def of_last_attempts(self, values: np.ndarray) -> np.ndarray:
        """For each job, the value of its last attempt. NaN if it had none."""
        by_job = np.full(len(self.log), np.nan)
        by_job[self.rows] = values  # a job's later attempts overwrite its earlier ones
        return by_job

    @cached_property
    def requeued(self) -> np.ndarray:
        """The attempts after which their job ran again."""
        killed = np.flatnonzero(self.outcomes != FINISHED)
        if not len(killed):
            return killed
        attempts = np.bincount(self.rows)
        return killed[self.numbers[killed] < attempts[self.rows[killed]]]

    @cached_property
    def job_columns(self) -> dict[str, Any]:
        """What the replay made of each job."""
        jobs = len(self.log)
        start = self.of_last_attempts(self.starts)
        booted = self.boot_waits > 0

        rows = self.rows[self.requeued]
        ran = self.ends[self.requeued] - self.starts[self.requeued]
        saved = self.saved_s[self.requeued]
        wait = start - self.log["eligible"].to_numpy()
        np.subtract.at(wait, rows, ran)
        wait[rows] = wait[rows].clip(min=0)  # rounding can leave a little less than nothing
        return {
            "start": start,
            "end": self.of_last_attempts(self.ends),
            "wait": wait,
            "outcome": self.job_outcomes,
            "attempts": _sums(self.rows, 1, jobs),
            "boot_wait": _sums(self.rows[booted], self.boot_waits[booted], jobs),
            "oom_kills": _sums(self.rows[self.outcomes == OUT_OF_MEMORY], 1, jobs),
            "saved_s": _sums(rows, saved, jobs),
            "lost_s": _sums(rows, ran - saved, jobs),
        }

    def jobs(self) -> pd.DataFrame:
        """One row per job, in the order of the job table."""
        log = self.log
        columns = {
            "job_id": log["job_id"],
            "submit": log["submit"],
            **self.job_columns,
            "outcome": pd.Categorical.from_codes(self.job_outcomes, OUTCOMES),
            "energy_kwh": np.bincount(self.rows, self.energy_kwh(), len(log)),
            **{name: log[name] for name in log.columns.drop(["job_id", "submit", "start", "state"])},
            "recorded_start": log["start"],
            "recorded_state": log["state"],
        }
        return pd.DataFrame(columns, copy=False)

    def attempts(self, chosen: slice | np.ndarray = slice(None)) -> pd.DataFrame:
        """One row per attempt, in the order in which they were given nodes."""
        columns = {
            "job_id": self.log["job_id"].array.take(self.rows[chosen]),
            "attempt": self.numbers[chosen],
            "start": self.starts[chosen],
            "end": self.ends[chosen],
            "boot_wait": self.boot_waits[chosen],
            "cores": self.cores[chosen].astype(np.int64),
            "frequency": self.frequencies[chosen],
            "memory_reserved_mib": self.reserved_mib[chosen],
            "memory_peak_mib": self.of_attempts("memory_peak_mib", chosen),
            "outcome": pd.Categorical.from_codes(self.outcomes[chosen], OUTCOMES),
            "saved_s": self.saved_s[chosen],
            "checkpoint_s": self.checkpoint_s[chosen],
            "energy_kwh": self.energy_kwh(chosen),
        }
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def meter_columns(self) -> dict[str, np.ndarray]:
        """The columns of the timeline that the nodes' meters give."""
        edges = self.machine.marks[:]
        seconds = np.diff(edges)
        readings = self.machine.readings[:].reshape(len(edges), len(METERS))[1:]
        nodes = dict(zip(METERS, readings["node_s"].T / seconds, strict=True))
        kwh = dict(zip(METERS, readings["joules"].T / JOULES_PER_KWH, strict=True))
        return {
            "time": edges[:-1],
            "duration": seconds,
            "nodes_on": nodes[METERS[ON]] + nodes[METERS[BUSY]],
            **{f"nodes_{name}": counts for name, counts in nodes.items()},
            "boots": readings["boots"][:, BOOTING],
            "power_watts": readings["joules"].sum(axis=1) / seconds,
            "peak_watts": self.machine.peaks[1:] / 1e9,
            **{f"energy_{name}_kwh": energy for name, energy in kwh.items()},
        }

    def timeline(self) -> pd.DataFrame:
        """Means over the rows into which the measured window is cut."""
        meters = self.meter_columns
        queued_at = self._queued_at()
        loads = sum(self._loads(attempts, queued_at[attempts]) for attempts in self.chunks())
        first = {name: meters[name] for name in ("time", "duration")}
        return pd.DataFrame(first | dict(zip(_LOADS, np.asarray(loads), strict=True)) | meters)

    def _loads(self, attempts: slice, queued_at: np.ndarray) -> np.ndarray:
        """What some attempts add to each of the columns in _LOADS."""
        edges = self.machine.marks[:]
        starts = self.starts[attempts]
        cores = self.cores[attempts]
        requested = self.of_attempts("memory_requested_mib", attempts)
        reserved = self.reserved_mib[attempts]
        peaks = self.of_attempts("memory_peak_mib", attempts)
        confined = (self.outcomes[attempts] != FINISHED) & (reserved < peaks)
        memory = [
            np.where(mib > 0, mib, 0) for mib in (requested, reserved, np.where(confined, reserved, peaks))
        ]
        running = means(edges, starts, self.ends[attempts], 1, cores, *memory)
        queued = means(edges, queued_at, starts, 1, self.of_attempts("cores", attempts))
        return np.array([*running[:2], *queued, *running[2:]])

    def _queued_at(self) -> np.ndarray:
        """When each attempt's job entered the queue: when it was eligible, or when its last attempt ended."""
        queued = self.of_attempts("eligible")
        if self.numbers.max(initial=0) > 1:
            retried = np.flatnonzero(self.job_columns["attempts"][self.rows] > 1)
            retried = retried[np.argsort(self.rows[retried], kind="stable")]
            later = np.flatnonzero(self.numbers[retried] > 1)
            queued[retried[later]] = self.ends[retried[later - 1]]
        return queued

    def node_samples(self) -> pd.DataFrame:
        """The state of some nodes at some times: enough for a picture, whatever the size of the run."""
        machine = self.machine
        times = machine.marks[:: machine.marks_per_sample]
        nodes = machine.sampled_nodes[:]
        samples = machine.samples[: len(times) * len(nodes)]
        cores = machine.groups["cores"].repeat(machine.groups["count"])[nodes]
        return pd.DataFrame(
            {
                "time": times.repeat(len(nodes)),
                "node": np.tile(nodes, len(times)),
                "state": pd.Categorical.from_codes(samples["power"], POWER_STATES),
                "busy_share": samples["running_cores"] / np.tile(cores, len(times)),
            }
        )

    def placements(self) -> pd.DataFrame:
        """What each attempt had on each node. It needs a run with detail."""
        shares, nodes = _by_node(self.engine.placements, Share)
        attempts = shares["owner"]
        # As the nodes count it: in whole bytes a core.
        memory_cores = np.bincount(attempts, shares["memory_cores"])[attempts]
        per_core = np.floor(self.reserved_mib[attempts] * MIB / memory_cores) / MIB
        return pd.DataFrame(
            {
                "job_id": self.log["job_id"].array.take(self.rows[attempts]),
                "attempt": self.numbers[attempts].astype(np.int64),
                "node": nodes,
                "cores": shares["cores"].astype(np.int64),
                "memory_reserved_mib": per_core * shares["memory_cores"],
                "gpus": shares["gpus"].astype(np.int64),
            }
        )

    def node_states(self) -> pd.DataFrame:
        """Each change of a node's power state. It needs a run with detail."""
        changes, nodes = _by_node(self.engine.power_changes, PowerChange)
        count = len(self.machine.blocks)
        return pd.DataFrame(
            {
                "node": np.r_[np.arange(count), nodes],
                "time": np.r_[np.zeros(count), changes["time"]],
                "state": pd.Categorical.from_codes(np.r_[np.full(count, ON), changes["power"]], POWER_STATES),
            }
        )


def _sums(rows: np.ndarray, values: np.ndarray | int, length: int) -> np.ndarray:
    """The sum of the values for each row. Unlike `bincount`, it leaves the other rows' zeros unwritten."""
    sums = np.zeros(length, np.asarray(values).dtype)
    np.add.at(sums, rows, values)
    return sums


def _by_node(chunks: list[np.ndarray], record: type) -> tuple[np.ndarray, np.ndarray]:
    """A log of records for ranges of nodes, with a copy of each for every node, and those nodes."""
    records = np.concatenate([np.zeros(0, dtype(record)), *chunks])
    counts = records["count"].astype(np.int64)
    copies = records.repeat(counts)
    return copies, copies["first"] + np.arange(len(copies)) - (counts.cumsum() - counts).repeat(counts)
