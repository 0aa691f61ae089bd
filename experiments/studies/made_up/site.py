"""A made-up site: its log, what its admin states, and the truth about a larger or smaller machine."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from batchcast.experiments.studies.made_up.causes import CAUSES, Draft, are_compatible, draw_causes
from batchcast.experiments.studies.made_up.jobs import DAY, HOUR, Batch, draw_batches
from batchcast.experiments.studies.made_up.rules import Rules
from batchcast.experiments.studies.made_up.scheduler import Run, schedule

_NODE_COUNTS = (40, 60, 80, 100, 120, 160, 200, 240)  # whole numbers at 0.9 and 1.25 times, too
_SMALLEST_FACTOR = 0.85  # every job still fits on this share of the nodes
_LOADS = (0.3, 0.37, 0.44, 0.5, 0.56, 0.62, 0.68, 0.73, 0.78, 0.82, 0.86, 0.9)
_FIRST_LOAD = 0.62
_LONGEST_MEAN_WAIT = 12 * HOUR
_ACCOUNTS = 7


@dataclass(eq=False)
class Site:
    """Show a simulator only `log` and `scenario`. The rest is the answer."""

    causes: tuple[str, ...]
    nodes: int
    node_cores: int
    span: int
    batches: list[Batch]
    rules: Rules

    @property
    def scenario(self) -> dict[str, Any]:
        return {"cluster": {"nodes": [{"name": "compute", "count": self.nodes, "cores": self.node_cores}]}}

    @cached_property
    def runs(self) -> list[Run]:
        return schedule(self.batches, self.rules, self.nodes, self.span)

    @cached_property
    def log(self) -> pd.DataFrame:
        """The jobs in order of submission, with times from the first."""
        origin = self.runs[0].submit
        slot_cores = self.node_cores // self.rules.node_slots
        return pd.DataFrame(
            {
                "job_id": str(number),
                "submit": run.submit - origin,
                "start": run.start - origin,
                "runtime": run.job.runtime,
                "time_limit": run.job.time_limit,
                "cores": run.job.slots * slot_cores,
                "user": f"user{run.job.user}",
                "account": f"project{run.job.user % _ACCOUNTS}",
                "partition": run.job.partition,
            }
            for number, run in enumerate(self.runs, 1)
        )

    def mean_wait(self, node_factor: float = 1) -> float:
        """The true mean of start minus submit, in seconds, with this many times the nodes.

        `Rules` says what grows with the machine. Where users react, the jobs submitted differ too.
        """
        nodes = round(self.nodes * node_factor)
        runs = self.runs if nodes == self.nodes else schedule(self.batches, self.rules, nodes, self.span)
        return float(np.mean([run.start - run.submit for run in runs]))


def make_site(seed: int, days: int | None = None, causes: Sequence[str] | None = None) -> Site:
    """Make up a site, as busy as it takes for jobs to queue without a backlog that grows.

    Args:
        seed: Decides everything.
        days: How long users submit; by default 8 to 12 weeks.
        causes: Names from `CAUSES`, or `["none"]`; by default one to three are drawn.
    """
    rng = np.random.default_rng(seed)
    drawn_days = 7 * int(rng.integers(8, 13))
    wanted_wait = 0.5 * HOUR * 10 ** rng.random()
    names = draw_causes(seed, rng) if causes is None else tuple(causes) or ("none",)
    if names != ("none",) and not (set(names) <= set(CAUSES) and are_compatible(names)):
        raise ValueError(f"causes must be 'none', or compatible ones of {', '.join(CAUSES)}, not {names}")

    def site_at(step: int) -> Site:
        return _site_at_load(seed, days or drawn_days, names, _LOADS[step])

    step = _LOADS.index(_FIRST_LOAD)
    site = site_at(step)
    while step + 1 < len(_LOADS) and _time_in_queue(site).mean() < wanted_wait:
        busier = site_at(step + 1)
        if not _is_stable(busier):
            break
        site, step = busier, step + 1
    while step > 0 and not _is_stable(site):
        step -= 1
        site = site_at(step)
    return site


def _site_at_load(seed: int, days: int, causes: tuple[str, ...], load: float) -> Site:
    rng = np.random.default_rng([seed, 1])
    nodes = int(rng.choice(_NODE_COUNTS))
    node_cores = int(rng.choice([8, 16, 32]))
    shares_nodes = rng.random() < 0.5
    rules = Rules(node_slots=node_cores if shares_nodes else 1)
    draft = Draft(nodes, days * DAY, draw_batches(rng, days, nodes * rules.node_slots, load), rules)
    for name, cause in CAUSES.items():
        if name in causes:
            # A stream of its own, so that a cause is drawn alike whatever others the site has.
            cause(draft, np.random.default_rng([seed, zlib.crc32(name.encode())]))

    # Users know how large a job their pool takes.
    pools = rules.pool_nodes(round(_SMALLEST_FACTOR * nodes))
    for job in draft.jobs:
        job.slots = min(job.slots, len(pools[job.pool]) * rules.node_slots)
    return Site(causes, nodes, node_cores, draft.span, draft.batches, rules)


def _time_in_queue(site: Site) -> np.ndarray:
    return np.array([run.start - run.eligible for run in site.runs])


def _is_stable(site: Site) -> bool:
    """Whether waits are bearable, and those of the last jobs not far above those before."""
    waits = _time_in_queue(site)
    earlier, last = np.split(waits, [len(waits) * 5 // 6])
    return bool(waits.mean() <= _LONGEST_MEAN_WAIT and last.mean() <= 2 * earlier.mean() + HOUR)
