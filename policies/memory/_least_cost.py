"""The reservation with the least expected cost, given what a job may need and what things are worth."""

from math import isfinite, isnan, nan

import numpy as np

from batchcast.workloads.compiled import compiled

# A job may outgrow any size that was predicted for it: often by a little, rarely by a lot. The chance of
# outgrowing it by a factor f is _SMALL_RISE / f**6 + _LARGE_RISE / f.
_SMALL_RISE = 0.02
_LARGE_RISE = 0.012
# If the prediction says nothing, the peak is anywhere below the request, or with this chance at or above it.
_NEEDS_ALL = 0.1


@compiled
def cheapest(
    values: np.ndarray,
    chances: np.ndarray,
    seconds: np.ndarray,
    doubt: float,
    untrimmed_mib: float,
    within_share: float,
    above_share: float,
    share_mib: float,
    kill_at: float,
    checkpoint: float,
    lost_second_price: float,
    kill_price: float,
) -> tuple[float, float, float, float]:
    """The reservation that gains most over `untrimmed_mib`, its kill chance and expected lost seconds, and
    the job's mean run time. That is NaN if the distribution holds a NaN.

    The first three arguments are a `Distribution`, and `doubt` is the chance that it says nothing of this
    job. The three after `untrimmed_mib` are a `Worth`. Gains are in MiB-seconds at full worth: a kill costs
    `kill_price`, and each second that it loses costs the reservation and `lost_second_price`.
    """
    mean_s = 0.0
    for bucket in range(len(values)):
        mean_s += seconds[bucket]
        if not isfinite(chances[bucket] * values[bucket]):
            mean_s = nan
    best = (untrimmed_mib, 0.0, 0.0, mean_s)
    if isnan(mean_s):
        return best
    lost_share = min(kill_at, checkpoint / 2 / mean_s)
    untrimmed_cost = _holding_cost(untrimmed_mib, within_share, above_share, share_mib)

    best_gain = chance_below = seconds_below = small_rises = large_rises = 0.0
    for bucket, mib in enumerate(values):
        if mib >= untrimmed_mib:
            break
        chance_below += chances[bucket]
        seconds_below += seconds[bucket]
        if not seconds_below:
            continue
        small_rises += _SMALL_RISE * seconds[bucket] * mib**6
        large_rises += _LARGE_RISE * seconds[bucket] * mib
        outgrown_s = small_rises / mib**6 + large_rises / mib
        kill_chance = 1 - chance_below + outgrown_s / mean_s

        # The mean run time, counting only the cases in which the job is killed.
        killed_s = mean_s - seconds_below + outgrown_s
        blind_killed_s = mean_s * (1 - (1 - _NEEDS_ALL) * mib / untrimmed_mib)
        killed_s += doubt * (blind_killed_s - killed_s)

        cost = _holding_cost(mib, within_share, above_share, share_mib)
        saved = (mean_s - killed_s) * (untrimmed_cost - cost)
        lost_s = lost_share * killed_s
        gain = saved - lost_s * (cost + lost_second_price) - kill_chance * kill_price
        if gain > best_gain:
            best = (mib, kill_chance, lost_s, mean_s)
            best_gain = gain
    return best


@compiled
def _holding_cost(mib: float, within_share: float, above_share: float, share_mib: float) -> float:
    return within_share * min(mib, share_mib) + above_share * max(mib - share_mib, 0.0)
