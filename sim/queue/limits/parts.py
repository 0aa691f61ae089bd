"""The parts of a heterogeneous job start together, so they meet each limit together."""

import numpy as np
import pandas as pd


def charge_parts_together(charges: pd.DataFrame, het_jobs: np.ndarray, fallbacks: np.ndarray) -> pd.DataFrame:
    """Have each part need room for all the parts, and wait for the limits of the others too.

    `charges` has the columns lane, limit, amount, needs and binds. The two arrays are by lane.
    """
    lanes = pd.DataFrame({"lane": range(len(het_jobs)), "job": het_jobs, "part": _first_choices(fallbacks)})
    lanes = lanes.dropna(subset="job")
    own = charges.merge(lanes)
    # A part with several partitions has a lane for each, but runs in only one.
    of_parts = own.groupby(["job", "limit", "part"])["amount"].max()
    totals = of_parts.groupby(["job", "limit"]).sum().rename("needs").reset_index()

    binding = own.loc[own["binds"] & (own["lane"] == own["part"]), ["job", "limit", "part"]]
    others = lanes.merge(binding, on="job", suffixes=("", "_bound")).query("part != part_bound")
    others = others.drop_duplicates(["lane", "limit"]).assign(amount=0, binds=True)
    together = pd.concat([own.drop(columns="needs"), others]).merge(totals, on=["job", "limit"])
    return pd.concat([charges[~charges["lane"].isin(lanes["lane"])], together[charges.columns]])


def _first_choices(fallbacks: np.ndarray) -> np.ndarray:
    """For each lane, that of its jobs' first partition."""
    first = np.arange(len(fallbacks))
    for lane in np.flatnonzero(fallbacks >= 0):
        first[fallbacks[lane]] = first[lane]
    return first
