import copy
from dataclasses import replace
from functools import cache
from html.parser import HTMLParser

import pandas as pd
import pytest

from batchcast.experiments import run

# Two one-core nodes that draw 100 W idle, 200 W busy and nothing when off or switching, for ten hours.
NODES = {"count": 2, "cores": 1, "memory": "4GiB", "idle_watts": 100, "peak_watts": 200, "off_watts": 0}
SCENARIO = {
    "cluster": {"nodes": [NODES | {"boot_time": 60, "boot_watts": 0, "shutdown_watts": 0}]},
    "measure": {"from": 0, "to": "10h"},
    "energy": {"price_per_kwh": 0.5, "currency": "EUR", "co2_kg_per_kwh": 0.25},
}


@pytest.fixture(scope="session")
def jobs():
    """Two jobs hold both nodes for five hours. A third waits for them, and runs for no time to speak of."""
    return pd.DataFrame(
        {
            "job_id": ["a", "b", "c"],
            "submit": [0, 0, 14_400],
            "runtime": [18_000, 18_000, 1],
            "cores": 1,
            "user": ["ann", "bob", "bob"],
        }
    )


@pytest.fixture(scope="session")
def replay(jobs):
    def call(name, settings=None, trace=jobs):
        return run(SCENARIO, trace=trace, settings={"name": name} | (settings or {}))

    return call


@pytest.fixture(scope="session")
def always_on(replay):
    """3 kWh: 2 busy and 1 idle."""
    return replay("on")


@pytest.fixture(scope="session")
def timeout(replay):
    """`timeout(hours)` uses 2 kWh, and 0.2 more for each hour."""
    return cache(
        lambda hours: replay(f"{hours}h", {"power.policy": "timeout", "power.idle_time": f"{hours}h"})
    )


@pytest.fixture
def altered():
    """A copy of a result under another name, with some metrics and sections of its scenario replaced."""

    def call(result, name, sections=None, **metrics):
        summary = copy.deepcopy(result.summary) | {"name": name}
        summary["metrics"] |= metrics
        summary["scenario"] |= sections or {}
        return replace(result, summary=summary)

    return call


class Page(HTMLParser):
    """What a browser would make of some HTML: its elements, its text, and the text in its plots."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.plot_texts, self.scenarios, self.text = [], [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        tag, attributes = self.elements[-1] if self.elements else ("", {})
        if tag == "text":
            self.plot_texts.append(data)
        elif attributes.get("class") == "scenario" and data.strip():
            self.scenarios.append(data)
        elif tag != "style":
            self.text += data


@pytest.fixture
def parse():
    return Page
