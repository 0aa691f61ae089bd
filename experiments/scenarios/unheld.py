"""A scenario as it would be without holds, to find the work that they moved out of the measured window."""

from typing import Any

from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import PluginSection
from batchcast.policies import plugins
from batchcast.policies.parameters import parameters


def without_holds(scenario: Scenario) -> Scenario:
    """The scenario without `[deferral]`, and with defaults in place of the user's own plug-ins.

    Any of those might hold jobs, and none expects to be run twice.
    """
    sections = {name: _built_in_only(each) for name, each in scenario if isinstance(each, PluginSection)}
    return scenario.model_copy(update=sections | {"deferral": None})


def _built_in_only(section: PluginSection) -> PluginSection:
    keys = {key.lower(): value for key, value in section}
    kinds = {plugins.key_of(kind): kind for kind in section.kinds if kind}
    own = [role for role, kind in kinds.items() if role in keys and not _is_built_in(kind, keys[role])]
    if not own:
        return section
    kept = set(type(section).model_fields) & section.model_fields_set
    main = plugins.key_of(section.kinds[0])
    if main not in own:
        kept |= {key.lower() for key in parameters(plugins.find(section.kinds[0], keys[main]))}
    return type(section).model_validate({key: keys[key] for key in keys if key in kept and key not in own})


def _is_built_in(kind: str, choice: Any) -> bool:
    return isinstance(choice, str) and choice.strip().lower() in plugins.built_in(kind)
