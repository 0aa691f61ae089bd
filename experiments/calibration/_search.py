"""The steps of a calibration: read rules off the schedule, search for the rest, and drop the useless."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

import numpy as np

from batchcast.experiments.calibration import _schedulers, machine
from batchcast.experiments.calibration._limits import find_limits
from batchcast.experiments.calibration._outages import find_outages, find_shortfalls
from batchcast.experiments.calibration._priorities import find_priorities
from batchcast.experiments.calibration._schedule import Schedule
from batchcast.experiments.calibration._selection import Selection
from batchcast.experiments.calibration._stoppages import find_stoppages
from batchcast.experiments.calibration._throttles import find_throttles
from batchcast.experiments.calibration._waiting import Waiting
from batchcast.experiments.calibration._windows import find_windows
from batchcast.experiments.calibration.replays import _Replays
from batchcast.experiments.calibration.rules import Rule, _clashes, _Finding
from batchcast.experiments.scenarios.assembly import node_groups
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.scenario import load_scenario

_Finder = Callable[[Waiting, np.ndarray, int], list[_Finding]]

_EXACT = 0.01  # a distance below this needs no more search
_FEWEST_DATED = 8
_JOBS_PER_DATED = 40  # with more events than this allows, they would stand in for the jobs' starts
_OUTAGES_AMONG_EPISODES = Fraction(1, 4)  # the others are throttles
_MOST_DATED = 200  # a line each, so that a person can still read the scenario


@dataclass(frozen=True)
class _Stage:
    """What a stage of the search may take of its two budgets: the replays, and the dated events."""

    replays_left: int = 0  # its optional trials run only while so many remain, for it and later stages
    share_of_events: Fraction = Fraction(1)
    extra_events: int = 0  # so that even the smallest log gets a few

    def events(self, budget: int) -> int:
        return int(budget * self.share_of_events) + self.extra_events


# These are read off the schedule, and each has a share of its own.
_STOPPAGES = _Stage(share_of_events=Fraction(1, 3), extra_events=2)
_OUTAGES = _Stage(share_of_events=Fraction(1, 8), extra_events=2)
_THROTTLES = _Stage(share_of_events=Fraction(1, 3))
# These follow, by replays. A share includes the events kept so far, and leaves the rest to later stages.
_SCHEDULER = _Stage(replays_left=40)
_NODE_MEMORY = _Stage(replays_left=40)
_FIRST_EPISODES = _Stage(share_of_events=Fraction(3, 4))
_SECOND_LOOK = _Stage(replays_left=20)
_PAIRS = _Stage(replays_left=90)
_WEIGHTS = _Stage(replays_left=35)
_SECOND_EPISODES = _Stage(share_of_events=Fraction(7, 8))
_SHORTFALLS = _Stage(replays_left=20)
_LAST_EPISODES = _Stage(replays_left=15)


class Search:
    """Finds the rules of one site. `run` does the work, and `selection` then holds the answer."""

    def __init__(
        self, given: Tables, schedule: Schedule, replays: _Replays, budget: int, infers_nodes: bool
    ) -> None:
        """Optional steps stop after `budget` replays. With `infers_nodes`, the node count may change."""
        self.selection = Selection(given, schedule, replays)
        self._given = given
        self._schedule = schedule
        self._replays = replays
        self._budget = budget
        self._infers_nodes = infers_nodes
        self._most_dated = int(np.clip(len(schedule.jobs) // _JOBS_PER_DATED, _FEWEST_DATED, _MOST_DATED))
        self._backfill = _Finding(_schedulers.backfill_rules(schedule, given))
        self._order = _Finding([])
        self._size = _Finding([])

    def run(self) -> None:
        selection = self.selection
        self._fit_nodes()
        waiting = Waiting(self._schedule)
        if not len(waiting):
            return
        found = self._read_off(waiting)
        selection.assume(found)

        # What the schedule doesn't show outright.
        self._propose_orders(found)
        self._fit_scheduler()
        memory = _Finding(machine._node_memory(self._schedule))
        if self._is_worth_running(_NODE_MEMORY):
            selection.judge([memory])
        selection.judge_locally(self._local())

        # Undated rules and dated events in turn, since the fit of each depends on the other.
        stated = [finding for finding in found if not finding.rules]
        self._add(_FIRST_EPISODES, _find_episodes, waiting, stated)
        if self._has_budget(_SECOND_LOOK):
            selection.judge([*self._of_whole_log(), memory, self._order, self._backfill])
        self._try_pairs()
        self._tune_priorities()
        self._add(_SECOND_EPISODES, _find_episodes, waiting, stated)
        if self._add(_SHORTFALLS, find_shortfalls, waiting, stated) and self._is_worth_running(_SHORTFALLS):
            selection.judge_locally(self._local())
        while self._is_worth_running(_LAST_EPISODES):
            if not self._add(_LAST_EPISODES, _find_episodes, waiting, stated):
                break

        # A later rule may have made an earlier one needless.
        selection.judge_locally(self._local(), batches=3, alternatives=False)
        selection.judge(self._of_whole_log(), others=False)

    def _read_off(self, waiting: Waiting) -> list[_Finding]:
        """The findings that need no replay. Limits come first, so that no outage is invented for them."""
        most = self._most_dated
        found = find_limits(waiting, self._given)
        found += find_windows(waiting)
        found += find_stoppages(waiting, found, _STOPPAGES.events(most))
        uncontended = waiting.uncontended()
        weights = waiting.importance * waiting.open
        found += find_outages(waiting, weights * (uncontended | waiting.harmless), _OUTAGES.events(most))
        found += find_throttles(waiting, weights * (uncontended & waiting.open), _THROTTLES.events(most))
        return [*found, _Finding(_schedulers.delays(self._schedule, self._given))]

    def _propose_orders(self, found: list[_Finding]) -> None:
        if _schedulers.may_set_order(self._given):
            orders = (
                find_priorities(self._schedule, found, self._given.get("seed", 0))
                + _schedulers.plain_orders()
            )
            self._order = _Finding([rule for rule in orders if self._is_open(rule)])

    def rules(self) -> list[Rule]:
        """The chosen rules. Each that concerns the whole log also says what it is worth."""
        selection = self.selection
        findings = self._of_whole_log()
        without = self._replays.waits([selection.tables({finding: None}) for finding in findings])
        distance = selection.held_out(selection.waits())
        worth = {
            finding: f" Distance from the log on held-out weeks: {distance:.2f}, "
            f"or {selection.held_out(waits):.2f} without this rule."
            for finding, waits in zip(findings, without, strict=True)
        }
        return [
            replace(rule, evidence=rule.evidence + worth.get(finding, ""))
            for finding, rule in selection.chosen.items()
            if rule
        ]

    def _of_whole_log(self) -> list[_Finding]:
        """The kept findings that concern the whole log, but for the size, on which the outages rest."""
        return [
            finding for finding in self.selection.kept() if finding.jobs is None and finding is not self._size
        ]

    def _local(self) -> list[_Finding]:
        return [finding for finding in self.selection.kept() if finding.jobs is not None]

    def _is_open(self, rule: Rule) -> bool:
        """Whether the given scenario leaves all of a rule's keys unstated."""
        return not _clashes(rule.settings, self._given)

    def _has_budget(self, stage: _Stage, trials: int = 0) -> bool:
        """Whether enough replays are left for a stage, once it has run so many trials."""
        return self._replays.spent + trials + stage.replays_left <= self._budget

    def _is_worth_running(self, stage: _Stage, trials: int = 0) -> bool:
        """Whether there is both a budget for a stage, and something left to gain by it."""
        selection = self.selection
        return self._has_budget(stage, trials) and selection.fitted(selection.waits()) > _EXACT

    def _fit_nodes(self) -> None:
        """Settle the nodes first, since every other finding depends on what was idle."""
        if self._infers_nodes:
            self._size = _Finding(machine._sizes(self._schedule))
            self._adopt(self._size)
        self._adopt(_Finding(machine._whole_nodes(self._schedule)))

    def _adopt(self, finding: _Finding) -> None:
        """Take a finding about the nodes, and see the schedule as on those."""
        selection = self.selection
        selection.assume([finding])
        if len(finding.rules) > 1:
            selection.judge([finding])
        if selection.chosen.get(finding):
            nodes = node_groups(load_scenario(selection.tables()), self._schedule.workload)
            self._schedule = self._schedule.on(nodes)

    def _fit_scheduler(self) -> None:
        """The order and the backfill rule in turn, since each can pass for the other."""
        selection = self.selection
        for turn, finding in enumerate([self._order, self._backfill] * 2):
            changed = selection.choose([{finding: rule} for rule in (None, *finding.rules)], by_job=True)
            if turn and not (changed and self._is_worth_running(_SCHEDULER)):
                break

    def _try_pairs(self) -> None:
        """Every order with every backfill rule, where replays are cheap enough."""
        pairs = list(product((None, *self._order.rules), (None, *self._backfill.rules)))
        if self._is_worth_running(_PAIRS, len(pairs)):
            self.selection.choose([{self._order: order, self._backfill: rule} for order, rule in pairs])

    def _tune_priorities(self) -> None:
        selection = self.selection
        for factor in (4, 2):
            while (rule := selection.chosen.get(self._order)) and self._is_worth_running(_WEIGHTS):
                options = [each for each in _schedulers.reweighted(rule, factor) if self._is_open(each)]
                if not selection.choose([{self._order: each} for each in options]):
                    break

    def _add(self, stage: _Stage, find: _Finder, waiting: Waiting, stated: list[_Finding]) -> bool:
        """Look for dated events in the waiting that the replay lacks. Returns whether any was kept."""
        selection = self.selection
        waiting.forget()
        waiting.explain([*selection.kept(), *stated])
        needless = waiting.uncontended()
        if selection.tables().get("scheduler", {}).get("backfill") not in ("none", False):
            needless |= waiting.harmless
        replayed_starts = self._schedule.eligible + selection.waits()
        missing = waiting.times > replayed_starts[waiting.jobs]
        room = stage.events(self._most_dated) - sum(finding.dated for finding in selection.kept())
        new = find(waiting, waiting.importance * (waiting.open & needless & missing), max(room, 0))
        selection.assume(new)
        selection.judge_locally(new, batches=1)
        return any(selection.chosen.get(finding) for finding in new)


def _find_episodes(waiting: Waiting, weights: np.ndarray, most: int) -> list[_Finding]:
    """Outages, and then throttles in what they leave."""
    outages = find_outages(waiting, weights, int(most * _OUTAGES_AMONG_EPISODES))
    return outages + find_throttles(waiting, weights * waiting.open, most - len(outages))
