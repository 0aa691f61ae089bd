"""Say which jobs could never run, and why."""

import numpy as np
import pandas as pd

from batchcast.sim.reasons import NO_GAP, OVER_CAP, OVER_LIMIT, RETIREMENT, TOO_LARGE
from batchcast.sim.simulation import Simulation
from batchcast.workloads.units import counted, format_duration, format_size

_CAUSES = {
    TOO_LARGE: "can never fit the nodes",
    OVER_LIMIT: "ask for more than a limit allows, or for a closed partition",
    NO_GAP: "are too long for every gap between the events that repeat",
    RETIREMENT: "come too late for a limit, or can't end before the only nodes that fit them are retired",
    OVER_CAP: "would break the power cap even alone",
}


def rejections(jobs: pd.DataFrame, simulation: Simulation) -> list[str]:
    """A note for each cause of rejection, with an example."""
    causes = simulation.state.history.rejected_for[: len(jobs)]
    rejected = (jobs["outcome"] == "rejected").to_numpy()
    notes = []
    for cause in np.unique(causes[rejected]).tolist():
        rows = np.flatnonzero(rejected & (causes == cause))
        note = f"{len(rows):,} of {len(jobs):,} jobs {_CAUSES[cause]}, and are rejected. "
        note += _example(jobs.iloc[rows[0]], cause)
        if cause == TOO_LARGE:  # a slip in the nodes is the usual reason
            note += f" The nodes are {_nodes(simulation)}."
        notes.append(note)
    return notes


def _example(job: pd.Series, cause: int) -> str:
    amounts = {"core": job["cores"], "node": job["nodes"], "GPU": job["gpus"]}
    needs = [counted(int(count), noun) for noun, count in amounts.items() if pd.notna(count) and count]
    if job["memory_requested_mib"] > 0:
        needs.append(format_size(job["memory_requested_mib"]))
    example = f"Job {job['job_id']} needs {', '.join(needs)}"
    if job["time_limit"] > 0 and cause in (OVER_LIMIT, NO_GAP, RETIREMENT):
        example += f" for {format_duration(job['time_limit'])}"
    if pd.notna(job["het_job"]) and cause == OVER_LIMIT:
        example += ", beside its other parts"
    return f"{example}."


def _nodes(simulation: Simulation) -> str:
    described = []
    for group in simulation.groups[:4]:
        words = f"{group.count:,} x {group.cores:,} cores"
        if group.memory:
            words += f" and {format_size(group.memory)}"
        if group.retired is not None:
            words += ", until they are retired"
        described.append(words)
    return "; ".join(described)
