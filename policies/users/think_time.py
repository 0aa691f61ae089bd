"""Users who wait for a job to end, think, and then submit the next.

The log shows what a user may have been waiting for: their job that ended last before a submission. If it
ended after their previous submission, and not long before this one, this job follows its end by the same
pause as in the log. Any other job follows the user's previous submission by the same gap as in the log.
So a replay that gives every job its logged wait also gives it its logged submission.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from batchcast.sim import Cluster, Job, Report
from batchcast.workloads.table.dependencies import earliest_ends
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import HOUR, Seconds, format_duration


@dataclass
class ThinkTime:
    """Submit each user's next job as long after their last one ends as in the log."""

    # After a longer pause in which none of their jobs ends, a user returns at the logged time.
    max_think_time: Annotated[Seconds, Field(gt=0)] = 8 * HOUR

    def hold(self, workload: Workload) -> list[str]:
        """Work out what each job follows, and hold back those that follow another."""
        jobs = workload.jobs
        self._ids = jobs["job_id"].tolist()
        self._after_end: dict[int, list[tuple[int, float]]] = defaultdict(list)  # rows and pauses, by row
        self._after_submission: dict[int, tuple[int, float]] = {}
        links = _links(jobs, self.max_think_time)
        for row, earlier, pause, waits in links.itertuples():
            if waits:
                self._after_end[earlier].append((row, pause))
            else:
                self._after_submission[earlier] = (row, pause)
        self._logged = jobs["submit"].to_numpy()
        self._shifts: list[float] = []
        self._waiters = int(links["waits"].sum())
        self._has_starts = bool(jobs["start"].notna().any())
        return [self._ids[row] for row in links.index]

    def job_done(self, job: Job, cluster: Cluster) -> None:
        """Let the user think about a job that has ended for good, or was rejected."""
        for row, pause in self._after_end.pop(job.index, ()):
            self._submit_at(cluster.now + pause, row, cluster)

    def report(self) -> Report:
        """Say how many jobs moved, and how far."""
        if not self._shifts:
            return Report(notes=["No job follows the end of another by its user, so all come as logged."])
        shift_s = float(np.mean(self._shifts))
        direction = "later" if shift_s > 0 else "sooner"
        notes = [
            f"Users waited for a job to end before {self._waiters:,} submissions. Those and the ones that "
            f"followed them, {len(self._shifts):,} jobs, came {format_duration(abs(shift_s))} {direction} "
            "than in the log, on average."
        ]
        if not self._has_starts:
            notes.append("The log has no starts, so think times assume that its jobs never waited.")
        return Report({"submit_shift_mean_s": sum(self._shifts) / len(self._ids)}, notes)

    def _submit_at(self, time: float, row: int, cluster: Cluster) -> None:
        if time > cluster.now:
            cluster.call_at(time, partial(self._submit, row))
        else:
            self._submit(row, cluster)

    def _submit(self, row: int, cluster: Cluster) -> None:
        """Submit a job and those that come with it, and set the time for the one after."""
        pause = 0.0
        while cluster.now + pause == cluster.now:
            cluster.submit(job_id=self._ids[row])
            self._shifts.append(cluster.now - self._logged[row])
            if row not in self._after_submission:
                return
            row, pause = self._after_submission[row]
        self._submit_at(cluster.now + pause, row, cluster)


def _links(jobs: pd.DataFrame, max_think_time: float) -> pd.DataFrame:
    """For each job that can move, by row: the `earlier` row, the `pause`, and if it `waits` for an end."""
    known = jobs["user"].notna().to_numpy()
    # No job ends before its predecessors, or a user could be waiting for one that waits for them.
    end_times = earliest_ends(jobs, np.fmax(jobs["start"], jobs["eligible"]).to_numpy())
    table = pd.DataFrame(
        {
            "row": np.arange(len(jobs)),
            "user": jobs["user"].array.codes,
            "submit": jobs["submit"].to_numpy(),
            "end": end_times,
        }
    )[known].sort_values("submit", kind="stable")
    ends = (
        table[["user", "end", "row"]].rename(columns={"row": "ended_row"}).sort_values("end", kind="stable")
    )
    table = pd.merge_asof(table.drop(columns="end"), ends, left_on="submit", right_on="end", by="user")
    previous = table.groupby("user")[["row", "submit"]].shift()

    waits = table["end"] > previous["submit"]
    pause = table["submit"] - table["end"].where(waits, previous["submit"])
    linked = pause <= max_think_time
    # A job moves if it waits for an end, or comes in an unbroken line of submissions after one that does.
    begins_line = waits | ~linked
    moves = (waits & linked).astype(float).where(begins_line).groupby(table["user"]).ffill() > 0
    earlier = table["ended_row"].where(waits, previous["row"])
    links = pd.DataFrame({"earlier": earlier, "pause": pause, "waits": waits}).set_index(table["row"])
    return links[moves.to_numpy()].astype({"earlier": int})
