"""The plug-ins and files that a scenario names."""

from collections.abc import Iterator, Mapping
from typing import Any

from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import PluginSection
from batchcast.policies import plugins

_PLUGIN_KINDS = {name: section.kinds for name, section in Scenario() if isinstance(section, PluginSection)}


def _chosen_plugins(scenario: Scenario | Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """The dotted key, kind and value of each plug-in that a scenario chooses."""
    for name, kinds in _PLUGIN_KINDS.items():
        keys = {key.lower(): value for key, value in dict(dict(scenario).get(name, {})).items()}
        for kind in filter(None, kinds):
            if (role := plugins.key_of(kind)) in keys:
                yield f"{name}.{role}", kind, keys[role]


def users_plugins(scenario: Scenario) -> Iterator[tuple[str, Any]]:
    """The kind and value of each chosen plug-in that doesn't ship with batchcast."""
    for _, kind, choice in _chosen_plugins(scenario):
        if not isinstance(choice, str) or choice.strip().lower() not in plugins.built_in(kind):
            yield kind, choice


def sees_the_future(scenario: Scenario | Mapping[str, Any], built_in_only: bool = False) -> bool:
    """Whether it uses an oracle: a predictor, or a user's policy, that is handed the truth.

    `built_in_only` is for a saved result, since opening one must not run the code that it names.
    """
    for _, kind, choice in _chosen_plugins(scenario):
        if built_in_only and not (kind.endswith("predictor") and choice.lower() in plugins.built_in(kind)):
            continue
        plugin = plugins.find(kind, choice) if isinstance(choice, str) else choice
        passes_it_on = not kind.endswith("predictor") and plugin.__module__.startswith("batchcast.")
        if hasattr(plugin, "reveal") and not passes_it_on:
            return True
    return False


def named_files(scenario: Scenario) -> dict[str, str]:
    """The plug-in files and time series of a scenario, by the dotted key that names each."""
    files = {
        f"energy.{key}": rate
        for key, rate in scenario.energy
        if key.endswith("_per_kwh") and isinstance(rate, str)
    }
    names = {key: choice for key, _, choice in _chosen_plugins(scenario) if isinstance(choice, str)}
    return files | {key: name.rpartition(":")[0] for key, name in names.items() if ".py:" in name}
