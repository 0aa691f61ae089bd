"""Power saving that looks ahead.

At the end of each slot the predictor forecasts each group's demand for nodes, `headroom` decides how many
to have awake, and the cluster holds to that until the next. `budget` sets the price that the rule works with.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from batchcast.policies import plugins
from batchcast.policies.power._budget import Budget
from batchcast.policies.power._headroom import choose_headroom
from batchcast.policies.power.monitor import Monitor
from batchcast.policies.power.saving import PowerSaving, nodes_by_group
from batchcast.policies.power.scored import ScoredForecaster
from batchcast.predictors.load.demand.forecaster import DemandPredictor
from batchcast.predictors.load.demand.history import DEFAULT_SLOT_S, DemandRecorder, check_slot
from batchcast.predictors.load.series.forecaster import MIN_DAYS, LoadPredictor
from batchcast.sim import Cluster, Report
from batchcast.workloads.units import DAY, HOUR, WEEK, Seconds

PRICING_S = 2 * HOUR
QUIET_S = 2 * DAY  # without a start or an end, after which it rests until the next
RESTING_S = HOUR  # how often it then looks


@dataclass
class Forecast(PowerSaving):
    """Keep awake the nodes that jobs are likely to need, on no more energy than a timeout would use."""

    predictor: DemandPredictor | LoadPredictor | str = "lstm2d"
    slot: Seconds = DEFAULT_SLOT_S  # how far it looks ahead; about as long as a boot
    retrain: Annotated[Seconds, Field(ge=HOUR)] = WEEK
    quantile: Annotated[float, Field(gt=0, lt=1)] = 0.9  # of the upper bound that it reports

    def __post_init__(self) -> None:
        check_slot(self.slot)
        self._model = plugins.adapt("load_predictor", self.predictor)
        if hasattr(self._model, "reveal"):
            self.reveal = self._model.reveal

    def setup(self, cluster: Cluster) -> None:
        self.start_saving(cluster)
        groups = cluster.groups
        sizes = [group.count for group in groups]
        min_nodes = nodes_by_group(groups, self.min_nodes, "min_nodes")
        excluded = np.histogram(self.excluded_nodes(groups), np.cumsum([0, *sizes]))[0]
        self._budget = Budget(groups, self.group_idle_times(groups), np.maximum(min_nodes, excluded))
        self._monitor = Monitor(cluster, self.slot, min_nodes)
        self._recorder = DemandRecorder(sizes, [group.boot_time for group in groups], self.slot)
        self._forecaster = ScoredForecaster(
            self._model, cluster, self._recorder.levels, self.slot, self.retrain
        )
        self._active_at = 0.0
        self._priced_at = -math.inf
        cluster.call_at(self.slot, self._close_slot)

    def report(self) -> Report:
        report = self._forecaster.report(self.quantile)
        if self._priced_at < 0:
            report.notes.append(
                "The load predictor needs over a day of jobs, so power saving was a plain timeout."
            )
        elif not self._forecaster.fits:
            report.notes.append(f"The load predictor was not used: it needs over {MIN_DAYS} days of jobs.")
        return report

    def close(self) -> None:
        if hasattr(self._model, "close"):
            self._model.close()

    def _close_slot(self, cluster: Cluster) -> None:
        now = cluster.now
        changes = self._monitor.close_slot(now)
        if len(changes):
            self._active_at = now
        if now < self._active_at + QUIET_S:
            self._look_ahead(now, changes)
            cluster.call_at(now + self.slot, self._close_slot)
        else:
            self.start_saving(cluster)
            cluster.call_at(now + self.slot * math.ceil(RESTING_S / self.slot), self._close_slot)

    def _look_ahead(self, now: float, changes: np.ndarray) -> None:
        monitor = self._monitor
        self._budget.follow(changes)
        demand = self._recorder.add(now, changes, monitor.statuses)
        forecast = self._forecaster.forecast(demand, monitor.slot_end)
        if forecast is None:
            return
        if now >= self._priced_at + PRICING_S:
            unused, busy = monitor.joules(self._budget.off_watts)
            self._prices = self._budget.prices(unused, busy, demand.count * self.slot)
            self._priced_at = now
        choose_headroom(
            forecast, demand.levels, monitor.statuses, self._prices, float(self.slot), monitor.headroom
        )
        # Nodes that come free wait for the next forecast, unless a very short idle time can't pay for that.
        cannot_wait = self._budget.in_debt and self.idle_time < self.slot
        monitor.keep_awake(self.idle_time if cannot_wait else math.inf)
