"""A scenario's `[plan]`: the budget, the offers, and how the load grows."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from batchcast.experiments.comparing.bounds import Number
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.comparing.rules import AdviceTable, Price
from batchcast.experiments.scenarios.sections import Kilowatts, Section
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.limits import MAX_NODES
from batchcast.workloads.transforms.filters import Conditions

MOST_OFFERS = 12

# They say which nodes the site has had, so new ones can't have them.
OF_PRESENT_NODES = frozenset({"name", "hosts", "recorded_speed", "recorded_count", "added", "retired"})


def _rate(value: Any) -> Any:
    """A share, written as "20%" or as 0.2."""
    if not isinstance(value, str | int | float):
        return value
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError(f'{value!r} is not a percentage like "20%"') from None
    if text.endswith("%"):
        return number / 100
    if number >= 1:
        raise ValueError(f'{value} could be a percentage or a factor; write it as a percentage, like "20%"')
    return number


Rate = Annotated[float, BeforeValidator(_rate), Field(gt=-0.5, le=3)]


class Offer(Section, NodeGroup):
    """[plan.offers.NAME]"""

    price: Price = Field(description="what one of it costs, with all its `count` nodes")
    count: int = Field(1, ge=1, le=MAX_NODES, description="the nodes that come together, as in a rack")
    most: PositiveInt | None = Field(None, description="no more than so many of it can be bought")
    like: str | None = Field(None, description="a present group, whose keys a new kind of node starts from")
    replaces: str | dict[str, PositiveInt] | None = Field(
        None, description="the group that loses a node for each new one; or `{ old = 4 }`, for each offer"
    )

    @model_validator(mode="after")
    def _check_new(self) -> Self:
        if keys := sorted(OF_PRESENT_NODES & self.model_fields_set):
            raise ValueError(f"an offer can't have the key {keys[0]}")
        return self

    @property
    def node_keys(self) -> dict[str, Any]:
        """What it says about its nodes."""
        keys = self.model_fields_set & NodeGroup.model_fields.keys() - {"count"}
        return self.model_dump(mode="json", include=keys, exclude_none=True)

    @property
    def replaced(self) -> dict[str, int]:
        """The nodes that one of it takes away, by group."""
        if isinstance(self.replaces, str):
            return {self.replaces: self.count}
        return self.replaces or {}


class Growth(Section):
    """[[plan.growth_of]]"""

    match: Conditions = Field(description="the conditions that a job must meet; the first match counts")
    growth: Rate = Field(description="the yearly growth of these jobs' load")


class PlanTable(Section):
    """The keys under `[plan]`."""

    budget: Price | None = Field(None, description="the most that the purchase may cost")
    target: Annotated[Number, Field(ge=0)] | None = Field(
        None,
        description='find the cheapest purchase that keeps the aim at this in every year, such as `"2h"`',
    )
    growth: Rate = Field(0.0, description='how much the load grows each year, such as `"20%"`')
    growth_of: tuple[Growth, ...] = ()
    years: int = Field(4, ge=1, le=15, description="how many years ahead to look")
    max_kw: Kilowatts | None = Field(None, description="the most that all nodes may draw when they are full")
    minimise: str = Field(WAIT, description="the aim: the metric to have the least of")
    maximise: str | None = Field(None, description="or the most of")
    draws: int = Field(3, ge=1, le=30, description="how many workloads are drawn for each year")
    rebound: Annotated[Rate, Field(ge=0)] = Field(
        0.1, description="how much more work users may submit once waits fall, for a check of the choice"
    )
    offers: dict[str, Offer] = Field({}, max_length=MOST_OFFERS)

    @model_validator(mode="after")
    def _check_question(self) -> Self:
        if self.budget is None and self.target is None:
            raise ValueError('give a budget, such as 400000, or a mean wait to keep, such as target = "2h"')
        if not self.offers:
            raise ValueError("give an offer, as a table [plan.offers.NAME] with a price")
        if self.maximise and "minimise" in self.model_fields_set:
            raise ValueError("give either minimise or maximise")
        return self

    @property
    def goal(self) -> str:
        return self.maximise or self.minimise

    @property
    def rates(self) -> list[float]:
        """Every rate of growth that it has."""
        return [self.growth, *(entry.growth for entry in self.growth_of)]

    def rules(self, advice: AdviceTable) -> AdviceTable:
        """The limits under `[advice]`, with this aim."""
        return advice.model_copy(update={"minimise": self.minimise, "maximise": self.maximise})
