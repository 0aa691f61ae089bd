"""Build the policies and predictors that a scenario names."""

import dataclasses
from collections.abc import Collection
from typing import Any

from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import PluginSection
from batchcast.policies import plugins
from batchcast.policies.parameters import parameters
from batchcast.policies.scheduling.as_submitted import AsSubmitted
from batchcast.policies.scheduling.priority.parameters import implied_keys
from batchcast.sim.api.policy import Policies
from batchcast.workloads.errors import InputError, suggest

# `init` writes these for every site, so that they hold once a what-if turns power saving on.
_DESCRIBE_THE_SITE = {("power", key) for key in ("exclude", "min_nodes", "suspend_rate", "resume_rate")}


@dataclasses.dataclass
class Choices:
    """A scenario's plug-ins, each section's keys as they were resolved, and notes on keys without effect."""

    scenario: Scenario
    workers: int | None = None  # overrides that parameter of any plug-in
    resolved: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)

    def build(self) -> Policies:
        """Make the plug-ins. The default placement and model of users are the engine's own ways."""
        self.resolved.clear()
        placement, placement_keys = self._placement()
        scheduler = self._section("scheduler", placement_keys)
        policies = Policies(scheduler, self._section("power"), self._section("memory"))
        users = self._section("submissions")
        policies.users = users if hasattr(users, "hold") else None
        policies.placement = placement if hasattr(placement, "place") else None
        queue = self._section("queue")
        policies.queue = None if type(queue) is AsSubmitted else queue
        if self.scenario.deferral:
            from batchcast.policies.scheduling.deferral import Deferral

            policies.deferral = Deferral(**dict(self.scenario.deferral))  # type: ignore[assignment]
        if self.scenario.runtime.predictor != "limit" or self.scenario.runtime.model_extra:
            from batchcast.policies.scheduling.estimates import PredictedRuntime

            policies.estimator = PredictedRuntime(self._section("runtime"))
        policies.scaling = self._section("scaling")
        if self.scenario.job_power.predictor != "node-watts" or self.scenario.job_power.model_extra:
            policies.job_power = self._job_power()
        return policies

    def _job_power(self) -> Any:
        from batchcast.policies.power.job_power import PredictedPower

        predictor = self._section("job_power")
        if self.scenario.cluster.power_cap_kw:
            return PredictedPower(predictor)
        self.notes.append("job_power.predictor has no effect without cluster.power_cap_kw.")
        return None

    def _placement(self) -> tuple[Any, dict[str, Any]]:
        """The placement, and its parameters. A key that the scheduler has too goes to both."""
        section = self.scenario.scheduler
        self.resolved["scheduler"] = {}
        try:
            fields = self._fields("placement", section.placement, "placement")
            settings = _take(_extra_keys(section), fields)
            return self._make("scheduler", "placement", "placement", section.placement, settings), fields
        except InputError as error:
            raise self.scenario.error(f"scheduler.{error}") from error.__cause__

    def _section(self, name: str, others: Collection[str] = ()) -> Any:
        """A section's policy, with its predictor. `others` are the keys of another plug-in in the section."""
        section: PluginSection = getattr(self.scenario, name)
        kind = section.kinds[0]
        predictor_kind = None if name == "scheduler" else section.kinds[1]
        keys = _extra_keys(section)
        key = plugins.key_of(kind)
        choice = getattr(section, key)
        known = {*type(section).model_fields, *others}
        self.resolved.setdefault(name, {})
        try:
            fields = self._fields(kind, choice, key)
            own = _take(keys, fields)
            if "qos_weight" in fields and own.get("order", "multifactor") == "multifactor":
                own |= implied_keys(self.scenario, own)
            _take(keys, others)
            predictor = own.get("predictor", fields.get("predictor", (Any, None))[1])
            if predictor_kind and predictor is not None and predictor is not ...:
                predictor_fields = self._fields(predictor_kind, predictor, "predictor")
                settings = _take(keys, predictor_fields)
                own["predictor"] = self._make(name, "predictor", predictor_kind, predictor, settings)
                known |= predictor_fields.keys()
            for unused in keys:
                self._pass_over(name, unused, known | fields.keys(), [choice, own.get("predictor")])
            return self._make(name, key, kind, choice, own)
        except InputError as error:
            raise self.scenario.error(f"{name}.{error}") from error.__cause__

    def _fields(self, kind: str, choice: Any, key: str) -> dict[str, tuple[Any, Any]]:
        try:
            return parameters(plugins.find(kind, choice)) if isinstance(choice, str | type) else {}
        except InputError as error:
            raise InputError(f"{key}: {error}") from None

    def _make(self, section: str, key: str, kind: str, choice: Any, settings: dict[str, Any]) -> Any:
        named = isinstance(choice, str | type)
        fields = parameters(plugins.find(kind, choice) if named else type(choice))
        if named:
            override = {"workers": self.workers} if self.workers and "workers" in fields else {}
            plugin = plugins.build(kind, choice, settings | override, seed=self.scenario.seed)
        else:
            plugin = plugins.adapt(kind, choice)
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

    def _pass_over(self, name: str, key: str, known: set[str], choices: list[Any]) -> None:
        """Note a key that is for another built-in plug-in, since variants share sections. Refuse others."""
        for given in (choice for choice in choices if not isinstance(choice, str | type | None)):
            if key in map(str.lower, parameters(type(given))):
                raise InputError(f"{key}: {type(given).__name__} is already made; pass its class to set keys")
        for kind in filter(None, getattr(self.scenario, name).kinds):
            for other in plugins.built_in(kind):
                fields = parameters(plugins.find(kind, other))
                if key in fields and (name, key) in _DESCRIBE_THE_SITE:
                    return
                if key in fields:
                    self.notes.append(f"{name}.{key} has no effect here; it is a parameter of {other}.")
                    return
                known = known | fields.keys()
        raise InputError(f"{key}: unknown key; {suggest(key, sorted(known))}")


def _extra_keys(section: PluginSection) -> dict[str, Any]:
    return {key.lower(): value for key, value in (section.model_extra or {}).items()}


def _take(keys: dict[str, Any], fields: Collection[str]) -> dict[str, Any]:
    """Remove the keys that name these fields in any letter case, and return them as the fields spell them."""
    return {name: keys.pop(name.lower()) for name in fields if name.lower() in keys}
