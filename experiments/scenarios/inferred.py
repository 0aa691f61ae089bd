"""Keep what was inferred or assumed apart from what the user stated, in every scenario that we write.

Such a scenario spells out values that nobody gave. Its `inferred.keys` names them, until the user deletes
those that they have checked.
"""

from typing import Any

from batchcast.experiments.scenarios.scenario import Scenario

NODES = "cluster.nodes"
BOOT_TIME = "cluster.boot_time"


def infers_nodes(scenario: Scenario) -> bool:
    """Whether the nodes are only the log's suggestion, written down or not."""
    if scenario.cluster.preset:
        return False
    return not scenario.cluster.nodes or NODES in scenario.inferred.keys


def stated_tables(scenario: Scenario) -> dict[str, Any]:
    """The tables that a scenario gives, without what it marks as inferred."""
    tables = scenario.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return _without(tables, set(scenario.inferred.keys), "")


def _without(value: Any, keys: set[str], prefix: str) -> Any:
    """A value without these dotted keys. The entries of a list go by their number, as for --set."""
    if not isinstance(value, dict | list):
        return value
    items = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {
        name: _without(item, keys, f"{prefix}{name}.")
        for name, item in items
        if f"{prefix}{name}" not in keys
    }
    return kept if isinstance(value, dict) else list(kept.values())
