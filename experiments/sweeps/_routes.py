"""The jobs that a run's routes change, so that they can be set against the same jobs in the baseline."""

from contextlib import suppress

import numpy as np
import pandas as pd

from batchcast.experiments.comparing.groups import FEWEST_JOBS, MOST_GROUPS, ROUTE, ROUTED_KINDS, cohort_name
from batchcast.experiments.runs.runner import Replay
from batchcast.experiments.scenarios.assembly import what_ifs
from batchcast.workloads.errors import InputError
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.transforms.routing import Route
from batchcast.workloads.units import format_duration, format_size

_REQUESTS = ["partition", "qos", "time_limit", "memory_requested_mib"]  # what a route can change
_MAIN_SHARE = 1 / 3  # of a route's jobs


def moved_jobs(replay: Replay, unrouted: Workload, jobs: pd.DataFrame) -> dict[str, np.ndarray]:
    """Which of a result's jobs each route changes. Routes that give the same request make one group."""
    scenario = replay.scenario
    stages = [unrouted]  # the workload before each route
    for route in scenario.workload.route[:-1]:
        stages.append(Transforms(route=[route]).apply(stages[-1]))
    later_transforms = what_ifs(scenario).model_copy(update={"route": []})
    ids = replay.workload.jobs["job_id"]
    after = _requests(replay.workload.jobs)
    moved: dict[str, np.ndarray] = {}
    # Later transforms may depend on a route, and then the jobs without it are others, or can't be made.
    with suppress(InputError):
        for route in reversed(scenario.workload.route):
            without = later_transforms.apply(stages.pop(), scenario.seed).jobs
            if not without["job_id"].equals(ids):
                break
            before = _requests(without)
            name = cohort_name(ROUTE, _request_in_words(route))
            moved[name] = moved.get(name, False) | jobs["job_id"].isin(ids[before != after]).to_numpy()
            after = before
    routes = dict(reversed(moved.items()))
    return routes | _of_main_users(routes, jobs)


def _of_main_users(routes: dict[str, np.ndarray], jobs: pd.DataFrame) -> dict[str, np.ndarray]:
    """The parts that single users have of those groups, where one may decide the mean of the whole."""
    parts = {}
    for name, members in routes.items():
        counts = jobs["user"][members].value_counts()
        is_main = counts.between(max(_MAIN_SHARE * members.sum(), FEWEST_JOBS), members.sum() - 1)
        for user in counts.index[is_main]:
            parts[f"{name} and belong to {user}"] = members & (jobs["user"] == user).to_numpy()
    return parts


def regrouped_jobs(routes: list[Route], jobs: pd.DataFrame) -> dict[str, np.ndarray]:
    """The jobs of each main partition or QOS, if routes give those other jobs than the log does."""
    members = {}
    for kind in ROUTED_KINDS:
        targets = [getattr(route, kind) for route in routes if getattr(route, kind)]
        if not targets:
            continue
        for name in dict.fromkeys([*jobs[kind].value_counts().index[:MOST_GROUPS], *targets]):
            members[cohort_name(kind, name)] = (jobs[kind] == name).to_numpy()
    return members


def _requests(jobs: pd.DataFrame) -> np.ndarray:
    """A hash of what each job asks for, so that two missing values are equal."""
    return pd.util.hash_pandas_object(jobs[_REQUESTS], index=False).to_numpy()


def _request_in_words(route: Route) -> str:
    """Such as "QOS debug and a time limit of 30 min"."""
    parts = []
    if route.partition:
        parts.append(f"partition {route.partition}")
    if route.qos:
        parts.append(f"QOS {route.qos}")
    if route.time_limit:
        parts.append(f"a time limit of {format_duration(route.time_limit)}")
    if route.max_time_limit:
        parts.append(f"a time limit of at most {format_duration(route.max_time_limit)}")
    if route.memory:
        parts.append(f"{format_size(route.memory)} of memory")
    return " and ".join(parts)
