import pandas as pd
import pytest

from batchcast.experiments import plan

HOUR = 3_600
DAY = 86_400


@pytest.fixture(scope="session")
def mornings():
    """Each morning brings 8 CPU jobs and 4 GPU jobs, each of an hour on a whole node.

    On n nodes they run in rounds, so 8 jobs wait 3.5 h on average on 1 node, 1.5 h on 2, 0.875 h on 3,
    0.5 h on 4 and nothing on 8. And 4 jobs wait 1.5 h on 1, 0.5 h on 2, 0.25 h on 3 and nothing on 4.
    """
    rows = [
        {"submit": day * DAY, "partition": partition, "gpus": int(partition == "gpu"), "user": f"u{number}"}
        for day in range(21)
        for number, partition in enumerate(["cpu"] * 8 + ["gpu"] * 4)
    ]
    return pd.DataFrame(rows).assign(runtime=HOUR, time_limit=HOUR, cores=4)


@pytest.fixture
def two_pools():
    """A node of each kind, which draw 300 W and 1,000 W when they are full."""
    cpu = {"name": "cpu", "count": 1, "cores": 4, "partitions": ["cpu"], "peak_watts": 300}
    gpu = {"name": "gpu", "count": 1, "cores": 4, "gpus": 1, "partitions": ["gpu"], "peak_watts": 1_000}
    offers = {"cpu": {"price": 10}, "gpu": {"price": 20}}
    return {
        "cluster": {"nodes": [cpu, gpu], "idle_watts": 100},
        "plan": {"budget": 50, "years": 1, "draws": 1, "rebound": 0, "offers": offers},
    }


@pytest.fixture
def planned(two_pools, mornings, tmp_path, monkeypatch):
    """`plan` for that site with some settings, and a page that has no plots."""
    monkeypatch.setattr("batchcast.experiments.reporting.page.pictures.drawn", lambda *_: {})

    def planned(settings=None, **options):
        options = {"trace": mornings, "out": tmp_path / "out", "workers": 1} | options
        return plan(two_pools, settings=settings, **options)

    return planned
