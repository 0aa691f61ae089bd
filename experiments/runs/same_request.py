"""Jobs that may have made the same request, though the log shows them apart.

A log gives the nodes that a job got, and its memory over all of them. So one job script can show up with
several numbers of nodes and several amounts of memory. With whole nodes, even its cores can differ.
"""

import numpy as np
import pandas as pd


def most_needed_elsewhere(sets: pd.DataFrame, owner: list[str], is_wanted: pd.Series) -> pd.Series:
    """For each wanted set of jobs, the most that its request needed where it was placed otherwise, or NaN.

    `owner` names the columns that say whose jobs they are. The figure is for a whole job.
    """
    sets = sets.assign(row=sets.index, is_wanted=is_wanted)
    pairs = _pairs(sets, [*owner, "cores"])
    if sets["whole_nodes"].any():
        on_whole_nodes = _pairs(sets[sets["whole_nodes"] > 0], [*owner, "whole_nodes"])
        pairs = pd.concat([pairs, on_whole_nodes], ignore_index=True)
    pairs = pairs[_may_be_one_request(pairs)]
    # A figure for each node must hold what the other placement had on each of its fewer nodes.
    ratio = (pairs["nodes"] / pairs["nodes_other"].clip(lower=1)).clip(lower=1)
    return (pairs["needed_other"] * ratio).groupby(pairs["row"]).max().reindex(sets.index)


def _pairs(sets: pd.DataFrame, shared: list[str]) -> pd.DataFrame:
    """Every two sets that share these columns. Those that can't differ by placement alone aren't paired."""
    alike = sets.groupby(shared, observed=True)
    shapes = alike[["cores", "nodes", "per_core"]]
    varies = (shapes.transform("max") != shapes.transform("min")).any(axis=1)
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
