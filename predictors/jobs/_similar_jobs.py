"""What the ended jobs that resemble a job needed, in a table that compiled code reads.

Each job belongs to five groups, from the same job run again to any job of its user. A group is one record,
which sums up its latest jobs. Values are base-2 logarithms, so a difference is a ratio.
"""

from collections.abc import Hashable
from math import isnan, log2
from typing import Any

import numpy as np

from batchcast.predictors.jobs.interface import Observation
from batchcast.workloads.compiled import compiled
from batchcast.workloads.table.applications import name_pattern
from batchcast.workloads.table.submission import Submission

# A job's groups, all within its user. SHARES holds the user's values as shares of their requests.
SAME_JOB, SAME_SHAPE, SAME_USER, SAME_REQUEST, SHARES = range(5)
Places = tuple[int, int, int, int, int]  # where those groups are in the table

KEPT_JOBS = 64
_RECENT_JOBS = 16
_SINKING = 0.3  # how fast the highest value sinks, beside the mean
_FADE = 0.9  # the weight that a job keeps each time that a similar job ends

_GROUP = np.dtype(
    [
        ("count", "i8"),
        ("when", "f8"),  # when the job that ended last became eligible
        ("last", "f8"),
        ("low", "f8"),  # of the recent jobs
        ("high", "f8"),  # of the recent jobs, or `top` if that is more
        ("top", "f8"),  # the highest value ever, which sinks as long jobs need less
        ("mean", "f8"),  # weighted by run time, like `variance`
        ("variance", "f8"),
        ("seconds", "f8"),  # the faded sum of the run times
        ("weight", "f8"),  # the faded count
        ("values", "f4", KEPT_JOBS),  # a ring, like `runtimes`
        ("runtimes", "f4", KEPT_JOBS),
    ]
)


class SimilarJobs:
    """The table of groups. At `most` groups it forgets the half that ran longest ago."""

    def __init__(self, most: int = 100_000) -> None:
        self.groups = np.zeros(min(most, 256), _GROUP)
        self._most = most
        self._place_of: dict[Hashable, int] = {}
        self._places_of: dict[Hashable, Places] = {}  # saves four look-ups for a job that is run again

    def places(self, job: Submission, requested: float | None) -> Places:
        """Where a job's groups are. It holds until the next call, which may also replace `groups`."""
        user, cores = job.user, job.cores
        same_job = user, name_pattern(job.name), cores, requested
        places = self._places_of.get(same_job)
        if places is None:
            # Their lengths and first items keep the five kinds of key apart.
            keys = same_job, (user, cores, requested), (user,), (user, requested or -cores), user
            self._make_room(len(keys))
            found: Any = tuple(self._place_of.setdefault(key, len(self._place_of)) for key in keys)
            places = self._places_of[same_job] = found
        return places

    def add(self, ended: Observation, value: float) -> None:
        """Count an ended attempt in each of its groups."""
        places = self.places(ended.job, ended.requested)
        request = log2(ended.requested) if ended.requested else np.nan
        _add(self.groups, places, log2(value), request, float(ended.runtime), float(ended.job.eligible))

    def _make_room(self, count: int) -> None:
        used = len(self._place_of)
        if used + count <= len(self.groups):
            return
        kept = np.arange(used)
        if used + count > self._most:
            kept = np.argsort(self.groups["when"][:used], kind="stable")[used // 2 :]
            keys = list(self._place_of)
            self._place_of = {keys[old]: new for new, old in enumerate(kept.tolist())}
            self._places_of.clear()
        groups = np.zeros(min(2 * len(self.groups), self._most), _GROUP)
        groups[: len(kept)] = self.groups[kept]
        self.groups = groups


@compiled
def _add(
    groups: np.ndarray, places: Places, value: float, request: float, runtime: float, when: float
) -> None:
    for kind in range(len(places)):
        if kind == SHARES and isnan(request):
            continue
        group = groups[places[kind]]
        added = value - request if kind == SHARES else value
        group["values"][group.count % KEPT_JOBS] = added
        group["runtimes"][group.count % KEPT_JOBS] = runtime
        group.count += 1
        group.when = when
        group.last = added

        # Weighting by run time keeps jobs that crashed at once from hiding what a whole run needs.
        group.seconds = group.seconds * _FADE + runtime
        group.weight = group.weight * _FADE + 1
        share = runtime / group.seconds
        step = added - group["mean"]
        group["mean"] += share * step
        group.variance = (1 - share) * (group.variance + share * step * step)
        sunk = group.top + _SINKING * share * (added - group.top)
        group.top = added if group.count == 1 else max(added, sunk)

        group.low = added
        group.high = group.top
        for number in range(max(group.count - _RECENT_JOBS, 0), group.count):
            group.low = min(group.low, group["values"][number % KEPT_JOBS])
            group.high = max(group.high, group["values"][number % KEPT_JOBS])
