"""A scenario as results record it and as changes are worked out from it: with every default spelled out."""

import math
from typing import Any

import numpy as np

from batchcast.experiments.scenarios.choices import Choices
from batchcast.experiments.scenarios.scenario import COMMAND_TABLES


def resolved_tables(choices: Choices, nodes: list[dict[str, Any]]) -> dict[str, Any]:
    """The tables of a scenario whose plug-ins are built, with these groups of nodes. They load again."""
    scenario = choices.scenario
    tables = scenario.model_dump(exclude={*COMMAND_TABLES, *choices.resolved})
    for name, chosen in choices.resolved.items():
        section = getattr(scenario, name)
        tables[name] = {key: getattr(section, key) for key in type(section).model_fields} | chosen
    tables["cluster"] = {"nodes": nodes, "power_cap_kw": scenario.cluster.power_cap_kw}
    tables["cluster"]["partition_shares"] = scenario.cluster.partition_shares or None
    tables["cluster"]["speeds"] = [entry.model_dump() for entry in scenario.cluster.speeds] or None
    return as_json(tables)


def as_json(value: Any) -> Any:
    """A value as JSON and TOML can hold it, without the keys that are None."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)
