"""Bounds on metrics, as `[expect]` and `[advice]` write them."""

import math
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from pydantic import BaseModel, PlainValidator, ValidationError, model_validator

from batchcast.experiments.scenarios.scenario import Scenario
from batchcast.experiments.scenarios.sections import Section
from batchcast.policies.parameters import explain
from batchcast.workloads.units import parse_duration

Table = TypeVar("Table", bound=BaseModel)


class Margin(NamedTuple):
    """An amount in a metric's own unit, or a share of some other value."""

    size: float
    relative: bool

    def of(self, value: float) -> float:
        return self.size * abs(value) if self.relative else self.size


def _margin(value: Any) -> Margin:
    if isinstance(value, Margin):
        return value
    relative = isinstance(value, str) and value.strip().endswith("%")
    try:
        size = float(value.strip()[:-1]) / 100 if relative else float(parse_duration(value))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        size = math.nan
    if math.isnan(size) or isinstance(value, bool):
        raise ValueError(f'{value!r} is not a number, a percentage like "5%" or a duration like "10min"')
    return Margin(size, relative)


Leeway = Annotated[Margin, PlainValidator(_margin)]
Number = Annotated[float, PlainValidator(lambda value: _margin(value).size)]  # "1%" is 0.01


class Bounds(Section):
    min: Number = -math.inf
    max: Number = math.inf

    @model_validator(mode="after")
    def _check_given(self) -> Self:
        if not self.model_fields_set:
            raise ValueError(f"give one of {', '.join(type(self).model_fields)}")
        if self.min > self.max:
            raise ValueError("min is above max")
        return self

    def narrowed(self, value: float, below: Margin | None, above: Margin | None) -> tuple[float, float]:
        """The lowest and highest values allowed, given how far they may be from `value`."""
        low = self.min if below is None else max(self.min, value - below.of(value))
        return low, self.max if above is None else min(self.max, value + above.of(value))


def read_table(scenario: Scenario, name: str, model: type[Table]) -> Table:
    """One of the tables that a scenario leaves to its commands."""
    try:
        return model.model_validate(getattr(scenario, name))
    except ValidationError as error:
        raise scenario.error(f"{name}{'.' if error.errors()[0]['loc'] else ': '}{explain(error)}") from None
