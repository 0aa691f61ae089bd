"""Jobs that may have made the same request, though the log shows them apart.

A log gives the nodes that a job got, and its memory over all of them. So one job script can show up with
several numbers of nodes and several amounts of memory. With whole nodes, even its cores can differ.
"""

import numpy as np
import pandas as pd

from batchcast.experiments.runs._columns import Columns, Groups, take


def most_needed_elsewhere(sets: Columns, owners: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """For each wanted set of jobs, the most that its request needed where it was placed otherwise, or NaN.

    `owners` numbers the sets by whose jobs they are. The figure is for a whole job.
    """
    most = np.full(len(owners), np.nan)
    for width in ("cores", "whole_nodes"):
        comparable = np.flatnonzero(sets[width] > 0)
        alike = Groups(owners[comparable], sets[width][comparable])
        rows, other_rows = comparable[_pairs(take(sets, comparable), alike, is_wanted[comparable])]
        ours = take(sets, rows)
        other = take(sets, other_rows)
        # A figure for each node must hold what the other placement had on each of its fewer nodes.
        ratio = (ours["nodes"] / other["nodes"].clip(min=1)).clip(min=1)
        needed = np.where(_may_be_one_request(ours, other), other["needed"] * ratio, np.nan)
        np.fmax.at(most, rows, needed)
    return most


def _pairs(sets: Columns, alike: Groups, is_wanted: np.ndarray) -> np.ndarray:
    """The rows of wanted sets, and of the others in their groups, if those can differ by placement alone."""
    varies = alike.any(sets["spread"])
    for shape in ("cores", "nodes", "per_core"):
        varies |= alike.any(sets[shape] != sets[shape][alike.first_rows][alike.of_row])
    rows = np.flatnonzero(varies[alike.of_row])
    if len(rows) == 0:
        return np.empty((2, 0), np.int64)
    members = pd.DataFrame({"group": alike.of_row[rows], "row": rows})
    pairs = members[is_wanted[rows]].merge(members, on="group")[["row_x", "row_y"]].to_numpy().T
    return pairs[:, pairs[0] != pairs[1]]


def _may_be_one_request(ours: Columns, other: Columns) -> np.ndarray:
    on_a_node = ours["asked"] / np.where(ours["nodes"] > 0, ours["nodes"], np.nan)
    other_on_a_node = other["asked"] / np.where(other["nodes"] > 0, other["nodes"], np.nan)
    # A job that spread had its figure on each of an unknown number of nodes.
    return (
        (ours["asked"] == other["asked"])
        | (on_a_node == other_on_a_node)
        | (other["spread"] & (other["asked"] % on_a_node == 0))
        | (ours["spread"] & (ours["asked"] % other_on_a_node == 0))
        | (ours["spread"] & other["spread"])
    )
