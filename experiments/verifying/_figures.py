"""Set the two replays beside the record, for the jobs that ran in all three."""

from dataclasses import replace

import numpy as np
import pandas as pd

from batchcast.experiments.comparing.noise import WAIT, Profile, Sample
from batchcast.experiments.comparing.ratio import WaitRatio
from batchcast.experiments.comparing.rules import AdviceTable
from batchcast.experiments.comparing.verdict import Verdict
from batchcast.experiments.runs import fidelity
from batchcast.experiments.runs.summary import cluster_size
from batchcast.experiments.verifying._replays import Side
from batchcast.experiments.verifying.resemblance import RECORDED, SIDES, WITH, WITHOUT
from batchcast.experiments.verifying.verification import Figures
from batchcast.sim.results.metrics import bounded_slowdowns, plain
from batchcast.workloads.errors import InputError
from batchcast.workloads.table.intervals import overlap
from batchcast.workloads.units import HOUR

_AGAINST_THE_LOG = ("recorded_", "slip", "moving_wait_error")  # a run's own comparison, which ours replaces


def compared_jobs(sides: dict[str, Side], warnings: list[str]) -> dict[str, pd.DataFrame]:
    """The same measured jobs, row by row, as each replay ran them and as the log did."""
    jobs = {side: sides[side].result.jobs for side in SIDES}
    logged = jobs[WITHOUT]
    window = sides[WITHOUT].result.summary["window"]
    compared = logged["submit"].between(*window) & logged["recorded_start"].notna()
    measured = int(compared.sum())
    for side in SIDES:
        if rejected := int((compared & jobs[side]["start"].isna()).sum()):
            causes = [note for note in sides[side].result.summary["notes"] if "are rejected" in note]
            warnings.append(
                f"The replay {side} the change rejects {rejected:,} of the {measured:,} jobs that ran, so "
                f"all the waits here leave them out. {' '.join(causes)}"
            )
    compared &= jobs[WITHOUT]["start"].notna() & jobs[WITH]["start"].notna()
    if not compared.any():
        raise InputError(f"no job is left to compare. {warnings[-1] if measured else ''}".strip())
    jobs[RECORDED] = logged.assign(
        start=logged["recorded_start"],
        end=logged["recorded_start"] + logged["runtime"],
        wait=fidelity.recorded_waits(logged),
        saved_s=0.0,
        lost_s=logged.get("recorded_lost_s", 0.0),
    )
    return {name: table[compared].reset_index(drop=True) for name, table in jobs.items()}


def wait_table(jobs: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each job, with its three waits."""
    described = jobs[RECORDED][["job_id", "submit", "user", "cores"]]
    return described.assign(**{name: table["wait"] for name, table in jobs.items()})


def metrics(sides: dict[str, Side], jobs: dict[str, pd.DataFrame]) -> dict[str, Figures]:
    """Each metric of the replays, and the log's own value where it has one."""
    values = {side: sides[side].result.metrics | _wait_metrics(jobs[side]) for side in SIDES}
    values[RECORDED] = _wait_metrics(jobs[RECORDED]) | _recorded_use(sides)
    names = [name for name in values[WITHOUT] | values[WITH] if not name.startswith(_AGAINST_THE_LOG)]
    return {name: {column: plain(each.get(name)) for column, each in values.items()} for name in names}


def _wait_metrics(jobs: pd.DataFrame) -> dict[str, float]:
    return {
        WAIT: float(jobs["wait"].mean()),
        "wait_p95_s": float(jobs["wait"].quantile(0.95)),
        "wait_max_s": float(jobs["wait"].max()),
        "bounded_slowdown_mean": float(bounded_slowdowns(jobs).mean()),
    }


def _recorded_use(sides: dict[str, Side]) -> dict[str, float | None]:
    """The log has no utilisation if the change alters the cores, since it doesn't say how many there were."""
    result = sides[WITHOUT].result
    jobs = result.jobs
    starts = jobs["recorded_start"]
    seconds = np.nan_to_num(overlap(starts, starts + jobs["runtime"], result.summary["window"]))
    has_same_cores = cluster_size(result)[1] == cluster_size(sides[WITH].result)[1]
    return {
        "jobs": result.metrics["jobs"],
        "work_core_h": jobs["cores"] @ seconds / HOUR,
        "core_utilisation": result.metrics["recorded_utilisation"] if has_same_cores else None,
    }


def ratio(sides: dict[str, Side], jobs: dict[str, pd.DataFrame], site_is: str | None) -> WaitRatio | None:
    """The judge's ratio of mean waits, for these jobs. `site_is` is the side that the site is known to be on.

    The range grows with the waiting that a replay leaves unexplained. The log is of the side that the site is
    on, so only that side's counts. If that is unknown, the worse of the two does.
    """
    shares = [sides[side].sample.unexplained_share or 0 for side in ([site_is] if site_is else SIDES)]

    def sample(side: str) -> Sample:
        own = sides[side].sample
        metrics = {**own.metrics, WAIT: float(jobs[side]["wait"].mean())}
        profile = Profile.of_jobs(jobs[side], sides[side].result.summary["window"])
        return replace(own, metrics=metrics, profile=profile, unexplained_share=max(shares))

    return Verdict(WITH, [sample(WITH)], [sample(WITHOUT)], AdviceTable()).wait_ratio
