"""What a job's steps show: the memory that Slurm measured in them, and whether they completed.

A step has these, with sizes in MiB and null for what the dump lacks:

    job               its job's position
    start, end
    helper            true for the batch script and the like, which mostly wait while the others work
    total, largest    the sum of its tasks' peaks, and the largest of them
    tasks, nodes
"""

import numpy as np
import pandas as pd

from batchcast.workloads.limits import MAX_MEMORY_MIB
from batchcast.workloads.readers.text.values import flag
from batchcast.workloads.table.intervals import most_at_once
from batchcast.workloads.table.needs import enough_memory
from batchcast.workloads.units import MIB_IN

_CUT_SHORT = ["failed", "cancelled", "timed_out", "out_of_memory", "node_failed", "preempted"]


def step_flags(steps: pd.DataFrame, jobs: int) -> dict[str, np.ndarray]:
    """Each job's flags, as 1 or NaN, from steps that have only a `job`, a `helper` and a `state`.

    Slurm calls a job completed if its script's last command succeeds, whatever became of the steps before.
    """
    flags = {
        "step_failed": steps["state"].isin(_CUT_SHORT) & ~steps["helper"].astype(bool),
        "step_out_of_memory": steps["state"] == "out_of_memory",
    }
    return {name: flag(_largest(steps, is_set, jobs) > 0) for name, is_set in flags.items()}


def job_memory(steps: pd.DataFrame, jobs: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each job's peak, and the memory that it needs because its request is split evenly over its nodes."""
    steps = steps[(steps["total"] > 0) | (steps["largest"] > 0)]
    owner = steps["job"].to_numpy(np.int64)
    job_cores = jobs["cores"].to_numpy(float)[owner]
    job_nodes = jobs["nodes"].to_numpy(float)[owner]
    largest = steps["largest"]
    peak = np.fmax(steps["total"].fillna(largest * steps["tasks"]), largest)

    # An `srun` step of unknown size may have had a task on each core.
    tasks = steps["tasks"].fillna(pd.Series(np.where(steps["helper"], 1, job_cores), steps.index))
    on_one_node = np.fmin(steps["total"], largest * _most_tasks_on_a_node(tasks, steps["nodes"]))
    most = on_one_node * job_nodes
    # A job that may spread can find its largest task alone on a node, with only that task's share.
    may_spread = (jobs["spreads"].to_numpy(float)[owner] == 1) | np.isnan(job_nodes)
    most = most.mask(may_spread, np.fmax(most, largest * tasks))

    peaks = _side_by_side(steps, peak, len(jobs))
    least = np.maximum(peaks, _largest(steps, largest * job_nodes, len(jobs)))
    # The batch script lasts as long as its job, so it may hold its peak on a node while a step holds its own.
    is_helper = steps["helper"].astype(bool)
    of_helpers = np.bincount(owner, most.where(is_helper).fillna(0), len(jobs))
    most_of_job = _side_by_side(steps, most.mask(is_helper), len(jobs)) + of_helpers
    needed = enough_memory(least, most_of_job, jobs["memory_requested_mib"])
    return {"memory_peak_mib": peaks, "memory_needed_mib": np.where(most_of_job > 0, needed, np.nan)}


def _most_tasks_on_a_node(tasks: pd.Series, nodes: pd.Series) -> pd.Series:
    """An equal share if the tasks divide evenly, and otherwise all but one for each other node."""
    nodes = nodes.where(nodes > 0, 1)
    return (tasks / nodes).where(tasks % nodes == 0, tasks - nodes + 1).clip(lower=1)


def _largest(steps: pd.DataFrame, sizes: pd.Series, jobs: int) -> np.ndarray:
    """For each job, the largest size of any of its steps."""
    largest = np.zeros(jobs)
    np.maximum.at(largest, steps["job"].to_numpy(np.int64), sizes.fillna(0).to_numpy(float))
    return largest


def _side_by_side(steps: pd.DataFrame, sizes: pd.Series, jobs: int) -> np.ndarray:
    """For each job, the size of its largest step, or of the numbered steps that ran side by side."""
    peaks = _largest(steps, sizes, jobs)
    is_timed = ~steps["helper"].astype(bool) & (steps["end"] > steps["start"]) & (sizes > 0)
    timed = steps.loc[is_timed, ["job", "start", "end"]].assign(size=sizes[is_timed])
    timed = timed[timed["job"].duplicated(keep=False)]
    in_bytes = (timed["size"].clip(upper=MAX_MEMORY_MIB) / MIB_IN["B"]).round().to_numpy(np.int64)
    most = most_at_once(timed["job"].to_numpy(np.int64), timed["start"], timed["end"], size=in_bytes)
    peaks[most.index] = np.maximum(peaks[most.index], most["size"] * MIB_IN["B"])
    return peaks
