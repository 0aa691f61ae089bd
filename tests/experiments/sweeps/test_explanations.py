"""Ranges from a log whose jobs really held their nodes for longer than it says."""

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run, sweep
from batchcast.experiments.sweeps.journal import Journal

NODES = {"cluster": {"nodes": [{"count": 100, "cores": 1}]}}
MORE = {"cluster.nodes.0.count": 125}


def jobs(partition="all"):
    rng = np.random.default_rng(0)
    columns = {
        "submit": np.sort(rng.integers(0, 500_000, 600)),
        "runtime": rng.integers(100, 3_000, 600) * 5,
        "cores": rng.choice([1, 4, 8, 16], 600),
        "user": rng.choice(["ann", "bob", "cy"], 600),
    }
    return pd.DataFrame(columns).assign(time_limit=20_000, partition=partition)


def swept(log, tmp_path, variants, **tables):
    log.to_csv(tmp_path / "jobs.csv", index=False)
    scenario = NODES | {"workload": {"trace": str(tmp_path / "jobs.csv")}, "sweep": {"variants": variants}}
    return sweep(scenario | tables, out=tmp_path / "sweep", workers=1)


def test_the_range_holds_the_truth_and_the_ratio_stays_the_replays(tmp_path):
    class FirstCome:  # a plug-in that is no file gets a new key for each task
        def schedule(self, cluster):
            for job in cluster.queue:
                cluster.try_start(job)

    slower = jobs().assign(runtime=lambda log: log["runtime"] * 6 // 5)
    real = run(NODES, trace=slower)
    true = run(NODES, trace=slower, settings=MORE).metrics["wait_mean_s"] / real.metrics["wait_mean_s"]
    variants = {"more": MORE, "own": {"scheduler.policy": FirstCome}}
    result = swept(jobs().assign(start=real.jobs["start"]), tmp_path, variants)
    assert list(result.runs["error"].dropna()) == []
    means = result.means()
    more = means.loc["more"]
    assert more["wait_ratio"] == pytest.approx(more["wait_mean_s"] / means.at["baseline", "wait_mean_s"])
    assert more["wait_ratio_low"] < true < more["wait_ratio_high"] < 0.7
    assert means.loc["own", "wait_ratio_low"] < means.loc["own", "wait_ratio_high"]


@pytest.mark.parametrize("name", ["long", "a.b"])
def test_an_inferred_share_may_be_a_limit_that_new_nodes_do_not_raise(name, tmp_path):
    log = jobs(name)
    limited = run(NODES | {"partitions": {name: {"max_cores": 57}}}, trace=log)
    tables = {
        "cluster": NODES["cluster"] | {"partition_shares": {name: 0.57}},
        "inferred": {"keys": ["cluster.partition_shares"]},
    }
    means = swept(log.assign(start=limited.jobs["start"]), tmp_path, {"more": MORE}, **tables).means()
    assert means.at["baseline", "wait_mean_s"] == limited.metrics["wait_mean_s"]
    assert means.at["more", "wait_ratio"] < 0.6 < 1 <= means.at["more", "wait_ratio_high"]


def test_a_variant_is_replayed_under_that_limit_only_if_the_limit_may_matter(tmp_path):
    log = jobs("long")
    log.loc[:9, ["partition", "cores"]] = "wide", 80
    limit = {"partitions.long.max_cores": 57}
    log["start"] = run(NODES, trace=log, settings=limit).jobs["start"]
    tables = {
        "cluster": NODES["cluster"] | {"partition_shares": {"long": 0.57}},
        "inferred": {"keys": ["cluster.partition_shares"]},
    }
    alike = {
        "fewer": {"cluster.nodes.0.count": 90},
        "busier": {"workload.load": 1.2},
        "asleep": {"power.policy": "timeout"},
    }
    unlike = {
        "more": MORE,
        "pooled": {"cluster.partition_shares": {}},
        "moved": {"workload.route": [{"match": {"partition": "wide"}, "partition": "long"}]},
    }
    result = swept(log, tmp_path, alike | unlike, **tables)
    assert len(Journal(result.folder).outcomes) == 1 + len(alike) + 2 * len(unlike)
    for name, settings in (alike | unlike).items():
        limited = run(NODES | tables, trace=tmp_path / "jobs.csv", settings=settings | limit)
        assert (limited.metrics["wait_mean_s"] == result.means().at[name, "wait_mean_s"]) == (name in alike)
