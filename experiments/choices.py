"""Build the policies and predictors that a scenario names."""

import dataclasses
from typing import Any

from batchcast.experiments.scenario import Scenario
from batchcast.experiments.sections import PluginSection
from batchcast.policies import plugins
from batchcast.sim.policy import Policies
from batchcast.workloads.errors import InputError, suggest

# A plug-in has at least one of the methods of its kind.
_METHODS = {
    "scheduler": ("schedule",),
    "power_policy": ("manage", "setup"),
    "memory_policy": ("reserve",),
    "load_predictor": ("predict",),
    "memory_predictor": ("predict",),
    "runtime_predictor": ("predict",),
}


@dataclasses.dataclass
class Choices:
    """A scenario's plug-ins, each section's keys as they were resolved, and notes on keys without effect."""

    scenario: Scenario
    workers: int | None = None  # overrides that parameter of any plug-in
    resolved: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def build(self) -> Policies:
        policies = Policies(*(self._section(name) for name in ("scheduler", "power", "memory")))
        if self.scenario.runtime.predictor != "limit" or self.scenario.runtime.model_extra:
            from batchcast.policies.scheduling.estimates import PredictedRuntime

            policies.estimator = PredictedRuntime(self._section("runtime"))
        return policies

    def _section(self, name: str) -> Any:
        section: PluginSection = getattr(self.scenario, name)
        (kind, predictor_kind), keys = (
            section.kinds,
            {key.lower(): value for key, value in (section.model_extra or {}).items()},
        )
        key = "predictor" if name == "runtime" else "policy"
        choice, self.resolved[name], known = getattr(section, key), {}, set(type(section).model_fields)
        try:
            fields = self._fields(kind, choice, key)
            own = {key: keys.pop(key) for key in list(keys) if key.lower() in fields}
            if predictor_kind and "predictor" in fields:
                predictor = own.get("predictor", fields["predictor"][1])
                predictor_fields = self._fields(predictor_kind, predictor, "predictor")
                settings = {key: keys.pop(key) for key in list(keys) if key in predictor_fields}
                own["predictor"] = self._make(name, "predictor", predictor_kind, predictor, settings)
                known |= predictor_fields.keys()
            for unused in keys:
                self._pass_over(name, unused, known | fields.keys())
            return self._make(name, key, kind, choice, own)
        except InputError as error:
            raise self.scenario.error(f"{name}.{error}") from None

    def _fields(self, kind: str, choice: Any, key: str) -> dict[str, tuple[Any, Any]]:
        try:
            return plugins.parameters(plugins.find(kind, choice)) if isinstance(choice, str | type) else {}
        except InputError as error:
            raise InputError(f"{key}: {error}") from None

    def _make(self, section: str, key: str, kind: str, choice: Any, settings: dict[str, Any]) -> Any:
        named = isinstance(choice, str | type)
        fields = plugins.parameters(plugins.find(kind, choice) if named else type(choice))
        if named:
            override = {"workers": self.workers} if self.workers and "workers" in fields else {}
            plugin = plugins.build(kind, choice, settings | override, seed=self.scenario.seed)
        else:
            plugin = plugins.adapt(kind, choice)
        if not _is_built_in(plugin) and not any(hasattr(plugin, method) for method in _METHODS[kind]):
            raise InputError(
                f"{key}: {choice!r} is no {kind.replace('_', ' ')}; it needs a method {_METHODS[kind][0]}()"
            )
        cls = choice if isinstance(choice, type) else type(choice)
        values = {
            name: getattr(plugin, name, settings.get(name))
            for name in fields
            if name not in ("seed", "predictor")
        }
        values |= {name: settings[name] for name in ("seed", "workers") if name in settings}
        name = choice if isinstance(choice, str) else f"{cls.__module__}:{cls.__name__}"
        self.resolved[section] = {key: name} | self.resolved[section] | values
        return plugin

    def _pass_over(self, name: str, key: str, known: set[str]) -> None:
        """Note a key that is for another built-in plug-in, since variants share sections. Refuse others."""
        section = getattr(self.scenario, name)
        for kind in filter(None, section.kinds):
            for other in plugins.built_in(kind):
                fields = plugins.parameters(plugins.find(kind, other))
                if key in fields:
                    self.notes.append(f"{name}.{key} has no effect here; it is a parameter of {other}.")
                    return
                known = known | fields.keys()
        raise InputError(f"{key}: unknown key; {suggest(key, sorted(known))}")


def _is_built_in(plugin: Any) -> bool:
    return type(plugin).__module__.startswith("batchcast.")
