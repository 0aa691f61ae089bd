"""Jobs that may have made the same request, though the log shows them apart.

A log gives the nodes that a job got, and its memory over all of them. So one job script can show up with
several numbers of nodes and several amounts of memory. With whole nodes, even its cores can differ.
"""

import numpy as np
import pandas as pd


def most_needed_elsewhere(uses: pd.DataFrame, keys: list[str], fewest_jobs: int) -> np.ndarray:
    """For each job, the most that its request needed where it was placed otherwise, or else NaN.

    Jobs with the same keys are one set. The figure is for a whole job. A set with under `fewest_jobs` gets
    none, since all pairs of sets would be too many for a user who asks for another amount each time.
    """
    by_set = uses.groupby(keys, observed=True)
    sets = by_set.agg(most=("needed", "max"), spread=("spread", "max"), whole_nodes=("whole_nodes", "max"))
    sets["is_wanted"] = by_set.size() >= fewest_jobs
    sets = sets.reset_index().reset_index(names="row")
    owner = [key for key in keys if key in ("user", "application")]
    exclusive = sets[sets["whole_nodes"] > 0]
    pairs = pd.concat(
        [_pairs(sets, [*owner, "cores"]), _pairs(exclusive, [*owner, "whole_nodes"])], ignore_index=True
    )
    pairs = pairs[_may_be_one_request(pairs)]
    # A figure for each node must hold what the other placement had on each of its fewer nodes.
    ratio = (pairs["nodes"] / pairs["nodes_other"].clip(lower=1)).clip(lower=1)
    most = (pairs["most_other"] * ratio).groupby(pairs["row"]).max()
    return most.reindex(by_set.ngroup()).to_numpy(float)


def _pairs(sets: pd.DataFrame, shared: list[str]) -> pd.DataFrame:
    """Every two sets that share these columns. Those that can't differ by placement alone aren't paired."""
    alike = sets.groupby(shared, observed=True)
    varies = (alike[["cores", "nodes", "per_core"]].transform("nunique") > 1).any(axis=1)
    sets = sets[varies | alike["spread"].transform("any")]
    pairs = sets[sets["is_wanted"]].merge(sets, on=shared, suffixes=("", "_other"))
    return pairs[pairs["row"] != pairs["row_other"]]


def _may_be_one_request(pairs: pd.DataFrame) -> pd.Series:
    asked = pairs["asked"]
    other = pairs["asked_other"]
    on_a_node = asked / pairs["nodes"].replace(0, np.nan)
    other_on_a_node = other / pairs["nodes_other"].replace(0, np.nan)
    # A job that spread had its figure on each of an unknown number of nodes.
    return (
        (asked == other)
        | (on_a_node == other_on_a_node)
        | (pairs["spread_other"] & (other % on_a_node == 0))
        | (pairs["spread"] & (asked % other_on_a_node == 0))
        | (pairs["spread"] & pairs["spread_other"])
    )
