"""What every question starts from: the site, its replay, and how far that can be trusted."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from batchcast.experiments.advising._site import CalibratedSite
from batchcast.experiments.advising._trials import Trial, Trials
from batchcast.experiments.comparing import trust
from batchcast.experiments.comparing.short_logs import too_short
from batchcast.experiments.runs import causes, doubts, energy, fidelity
from batchcast.experiments.runs.result import Result
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.records.facts import UNFINISHED
from batchcast.workloads.units import DAY, counted

YEAR = 365 * DAY

_USUAL_USE = 0.2
_MOST_GROWTH = 1.1
_BACKLOG = 0.01  # the jobs that still wait, as a share of the measured ones


class Obstacle(NamedTuple):
    """Why there is no advice, and the data that it would take."""

    reason: str
    missing: str


@dataclass
class Study:
    """A site with its baseline."""

    site: CalibratedSite
    trials: Trials
    recorded_trials: Trials  # under the log's own starts; they run only if they are needed
    result: Result  # of the baseline
    logged_cores: int  # the size of the cluster as the log suggests it, or 0
    # The changes of settings that were tried, which a purchase is then set against.
    free_trials: list[Trial] = field(default_factory=list)

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """The measured jobs that ran."""
        jobs = self.result.jobs
        return jobs[jobs["submit"].between(*self.result.summary["window"]) & jobs["start"].notna()]

    @cached_property
    def groups(self) -> list[NodeGroup]:
        return [NodeGroup(**group) for group in self.result.summary["scenario"]["cluster"]["nodes"]]

    @property
    def span(self) -> float:
        """The seconds that are measured."""
        begin, end = self.result.summary["window"]
        return end - begin

    def per_year(self, total: float) -> float:
        return total * YEAR / self.span

    @property
    def watts_assumed(self) -> bool:
        return self.result.summary["watts_assumed"]

    @property
    def assumed_basis(self) -> str:
        """Such as "assumed idle watts", or else ""."""
        return energy.assumed_basis([self.result.summary])

    @property
    def with_assumed(self) -> str:
        """That in brackets, to follow a figure."""
        return f" (with {self.assumed_basis})" if self.assumed_basis else ""

    @property
    def assumes_only_idle_watts(self) -> bool:
        """Whether the other watts are stated, or fitted to the jobs' meters."""
        return self.result.summary["assumed_watts"] == ["idle"]

    @property
    def unit(self) -> str:
        """What the log counts: "core", or "node"."""
        return "node" if all(group.is_one_core_node for group in self.groups) else "core"

    @property
    def missing_gpus(self) -> list[str]:
        """What to state where a log counts whole nodes, which may have GPUs that it doesn't show."""
        if any(group.may_hide_gpus for group in self.groups):
            return ["The nodes' GPUs, if any, which draw much more: set cluster.gpus and cluster.gpu_type."]
        return []

    @property
    def knows_nodes(self) -> bool:
        """Whether the nodes are given, and not inferred from the log."""
        return not doubts.nodes_are_inferred(self.result.summary)

    @property
    def is_checked(self) -> bool:
        """Whether the log has starts to set the replay against."""
        return self.result.replay is not None

    @property
    def is_far(self) -> bool:
        return self.result.replay is not None and fidelity.is_far(self.result.replay, self.result.metrics)

    @property
    def held_out(self) -> fidelity.HeldOut | None:
        return fidelity.HeldOut.of(self.result.summary["scenario"])

    @property
    def can_judge_waits(self) -> bool:
        """Whether anything ties the replay's waits to the site. If not, no finding rests on them."""
        return self.is_checked or self.knows_nodes

    @property
    def doubt_about_waits(self) -> str:
        """Why the replay's waits may be another cluster's, or else "". No finding on them is then clear."""
        if not self.can_judge_waits:
            return "the log has no start times to check the replay by"
        return trust.doubt_about_waits(self.result.summary["scenario"], self.is_far)

    @property
    def energy_trials(self) -> Trials:
        """Where a replay is far off, the recorded schedule still tells when nodes were idle."""
        return self.recorded_trials if self.is_far else self.trials

    @property
    def doubt_about_nodes(self) -> str:
        """Why inferred nodes may look idle though the real ones weren't, in a sentence, or else ""."""
        if self.knows_nodes:
            return ""
        use = self.result.metrics["core_utilisation"] or 0
        cores = sum(group.count * group.cores for group in self.groups)
        if cores > _MOST_GROWTH * self.logged_cores > 0:
            return (
                f"The log suggests {self.logged_cores:,} cores, but its jobs overlap so much that "
                f"calibration took {cores:,}. Many of the idle ones may not exist."
            )
        return f"Only {use:.0%} of the cores are used, so the log may lack jobs." if use < _USUAL_USE else ""

    @property
    def still_waiting(self) -> int:
        """The jobs that had not started when the log ends. They have no run time, so no replay has them."""
        return self.result.summary["workload"]["dropped"].get(UNFINISHED, 0)

    @property
    def doubt_about_demand(self) -> str:
        """That the log ends with a backlog, in a sentence, or else "". No finding is then clear."""
        if self.still_waiting <= _BACKLOG * self.result.metrics["jobs"]:
            return ""
        return (
            f"All figures leave out {counted(self.still_waiting, 'job')} that still waited when the log "
            "ends, so demand is higher than they show."
        )

    def share_of_waiting(self, *names: str) -> float:
        """That for these causes."""
        table = causes.table(self.result)
        if table is None:
            return 0.0
        # A job that waits for its own predecessor waits for nothing that the site could change.
        total = table["wait_s"][table["cause"] != "dependency"].sum()
        return table["wait_s"][table["cause"].isin(names)].sum() / total if total else 0.0

    @cached_property
    def obstacle(self) -> Obstacle | None:
        """What keeps any replay of this log from supporting advice."""
        metrics = self.result.metrics
        jobs = counted(metrics["jobs"], "job")
        whole_log = "A log of all the cluster's jobs over a week or more, and best over some months."
        if reason := too_short(self.result):
            return Obstacle(reason, whole_log)
        if fidelity.rejects_many(metrics):
            return Obstacle(
                f"{metrics['jobs_rejected']:,} of the {jobs} can never run on these nodes and limits.",
                "The right cores, GPUs and memory of the nodes. A size without a unit is in MiB.",
            )
        if reason := doubts.excerpt(self.result):
            return Obstacle(reason, f"{whole_log} Or {doubts.GIVE_THE_NODES}.")
        return None
