"""From applications to jobs: when each is run, in bursts of like jobs, and for how long."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.random import Generator

from batchcast.workloads.synthetic._profile import Profile, choose, round_up
from batchcast.workloads.units import DAY, HOUR, MINUTE, WEEK

_TIME_LIMITS = np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24, 48, 72, 120, 168]) * HOUR


def draw_bursts(rng: Generator, applications: pd.DataFrame, jobs: int, span: float) -> pd.DataFrame:
    """Runs of like jobs, `jobs` in all. Each has its own input, and so its own time and memory."""
    bursts = applications.iloc[choose(rng, applications["popularity"].to_numpy(), jobs // 2 + 1)]
    longest = np.clip(400 // bursts["cores"], 3, min(250, jobs // 25 + 2))
    ends = np.minimum(1 + 3 * rng.pareto(1.15, len(bursts)), longest).astype(int).cumsum().to_numpy()
    count = min(int(np.searchsorted(ends, jobs)) + 1, len(bursts))
    bursts = bursts.iloc[:count].reset_index(drop=True)
    bursts["size"] = np.diff(ends[: count - 1], prepend=0, append=jobs)
    progress = (bursts["born"] + rng.random(count) * bursts["lifetime"] / span) % 1
    bursts["submit"] = _calendar_time(rng, progress.to_numpy(), span)
    bursts["gap"] = np.where(rng.random(count) < 0.5, 0, rng.lognormal(np.log(3 * MINUTE), 1.3, count))
    bursts["input_time"] = rng.lognormal(0, bursts["runtime_spread"])
    bursts["input_memory"] = rng.lognormal(0, bursts["memory_spread"])
    return bursts


def _calendar_time(rng: Generator, progress: np.ndarray, span: float) -> np.ndarray:
    """The time by which this share of the bursts has come: most in office hours, some days busier."""
    edges = np.append(np.arange(0, span, HOUR), span)
    hours = edges[:-1]
    office = np.exp(-(((hours % DAY / HOUR - 14) / 5) ** 2))
    weekend = hours % WEEK >= 5 * DAY
    daily_factor = rng.lognormal(0, 0.15, int(span // DAY) + 1)[(hours // DAY).astype(int)]
    rate = (0.25 + office * np.where(weekend, 0.3, 1.3)) * daily_factor
    share = np.append(0, np.cumsum(rate * np.diff(edges)))
    return np.interp(progress, share / share[-1], edges)


def draw_jobs(rng: Generator, profile: Profile, bursts: pd.DataFrame, span: float) -> pd.DataFrame:
    """One row per job, in order of submission."""
    burst = np.repeat(np.arange(len(bursts)), bursts["size"])
    place = np.arange(len(burst)) - (bursts["size"].cumsum() - bursts["size"]).to_numpy()[burst]
    submit = np.floor((bursts["submit"].to_numpy()[burst] + place * bursts["gap"].to_numpy()[burst]) % span)
    order = np.argsort(submit, kind="stable")
    burst, submit = burst[order], submit[order]
    table = bursts[["cores", "user", "account", "name"]].iloc[burst].reset_index(drop=True)
    cores = table["cores"].to_numpy()
    failed = rng.random(len(burst)) < bursts["failure_rate"].to_numpy()[burst]
    runtime, limit = _times(rng, profile, bursts, burst, failed, submit, span)
    peak, request = profile.memory(rng, bursts, burst, runtime)
    state = np.where(failed, 1, np.where(runtime == limit, 2, 0))
    return table.assign(
        job_id=pd.array(pa.array(np.arange(1, len(burst) + 1)).cast(pa.string()), dtype="str"),
        submit=submit,
        start=np.nan,
        runtime=runtime,
        time_limit=limit,
        nodes=pd.Series(1, index=table.index, dtype="Int64").where(cores <= profile.one_node_cores),
        gpus=pd.Series(index=table.index, dtype="Int64"),
        memory_requested_mib=request,
        memory_peak_mib=np.ceil(peak),
        partition=pd.Categorical.from_codes(np.full(len(burst), -1), pd.Index([], dtype="str")),
        state=pd.Categorical.from_codes(state, ["completed", "failed", "timed_out"]),
    )


def _times(
    rng: Generator,
    profile: Profile,
    bursts: pd.DataFrame,
    burst: np.ndarray,
    failed: np.ndarray,
    submit: np.ndarray,
    span: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Run times and padded limits. Users adapt to the machine, so every week offers about the same work."""
    cores = bursts["cores"].to_numpy()[burst]
    booked = bursts[profile.scarce].to_numpy()[burst]
    usual = (bursts["runtime"] * bursts["input_time"]).to_numpy()[burst]
    padding = (bursts["time_padding"] / np.sqrt(bursts["input_time"])).clip(lower=1.2).to_numpy()[burst]
    noise = rng.lognormal(0, 0.6 * bursts["runtime_spread"].to_numpy()[burst])
    noise[failed] *= rng.random(failed.sum()) ** 5  # most failures come early
    longest = np.select([cores > 200, cores > 50], [DAY, 3 * DAY], WEEK)
    weeks = max(round(span / WEEK), 1)
    week = (submit / span * weeks).astype(int)
    wanted = rng.uniform(0.9, 1.1, weeks)
    wanted *= profile.booked * span / wanted.sum()
    for _ in range(5):  # limits cut some of each stretch, so it takes a few rounds
        work = np.bincount(
            week, booked * np.minimum(usual * noise, np.minimum(usual * padding, longest)), weeks
        )
        usual = usual * (wanted[week] / work[week])
    limit = np.minimum(round_up(usual * padding, _TIME_LIMITS), longest)
    return np.minimum(np.ceil(usual * noise), limit), limit
