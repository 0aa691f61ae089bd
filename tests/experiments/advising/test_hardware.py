"""What `advise` says to buy, and how much more load it finds room for."""

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.advising.questions import hardware

HOUR = 3_600
DAY = 86_400
KINDS = [{"name": name, "count": 10, "cores": 4, "partitions": [name]} for name in "abc"]


def daily(hours=11, **counts):
    """So many jobs of a node in each partition, at the start of each of 29 days."""
    day = [partition for partition, count in counts.items() for _ in range(count)]
    jobs = pd.DataFrame({"submit": np.repeat(np.arange(29) * DAY, len(day)), "partition": day * 29})
    return jobs.assign(runtime=hours * HOUR, time_limit=hours * HOUR, cores=4)


@pytest.fixture
def ask(quick_advise):
    return lambda site, jobs: quick_advise(site, trace=jobs).answers[hardware.QUESTION]


def test_two_kinds_that_are_short_are_bought_together_and_an_idle_one_is_not(ask):
    site = {"cluster": {"nodes": KINDS}}
    jobs = daily(a=12, b=12, c=2)
    answer = ask(site, jobs)
    (purchase,) = answer.findings
    assert purchase.settings.keys() == {"cluster.nodes.a.count", "cluster.nodes.b.count"}
    assert sum(purchase.settings.values()) <= 20 + 30 / 4
    assert run(site, trace=jobs, settings=purchase.settings).metrics["wait_mean_s"] == 0
    assert len(answer.tables["Hardware"].rows) <= 1 + 3 * len(KINDS)
    assert "batchcast plan" in answer.sentences[-1]


def test_a_purchase_leaves_the_dates_of_the_groups_alone(ask):
    nodes = [{"name": "new", "count": 10, "cores": 4}, {"name": "old", "cores": 4, "retired": "1d"}]
    (purchase,) = ask({"cluster": {"nodes": nodes}}, daily(a=11)).findings
    assert purchase.settings == {"cluster.nodes.new.count": 11}


def test_memory_is_bought_where_it_keeps_jobs_waiting_and_has_its_price(ask):
    """Each job takes a core and all the memory of a node."""
    site = {
        "cluster": {"nodes": [{"count": 10, "cores": 4, "memory": "64G"}]},
        "advice": {"node_price": 10_000, "memory_price_per_gib": 5},
    }
    (purchase,) = ask(site, daily(a=20).assign(cores=1, memory_requested_mib=65_536)).findings
    assert purchase.settings == {"cluster.nodes.0.memory": 131_072}
    assert "Each hour saved costs" in purchase.gain


def test_a_queue_that_keeps_growing_is_given_no_mean_wait(ask):
    jobs = daily(hours=6, a=40).assign(user=np.arange(29 * 40) % 40)
    answer = ask({"cluster": {"nodes": [{"count": 10, "cores": 4}]}}, jobs)
    _, more = answer.tables["More load"].rows
    assert [cell.text for cell in more] == ["10% more work", "over capacity", "over capacity"]
    assert "With 10% more work, the cluster is over capacity" in " ".join(answer.sentences)
    assert not answer.pictures


def test_a_purchase_for_inferred_nodes_works_on_a_scenario_that_lists_none(ask):
    jobs = daily(a=12)
    jobs = jobs.assign(start=run({"cluster": {"nodes": KINDS[:1]}}, trace=jobs).jobs["start"])
    (purchase,) = ask({}, jobs).findings
    assert list(purchase.settings) == ["cluster.nodes"]
    after = run(trace=jobs, settings=purchase.settings).metrics["wait_mean_s"]
    assert after == pytest.approx(purchase.figures["wait_mean_s"], abs=0.1)
    assert after < purchase.figures["wait_mean_before_s"]
