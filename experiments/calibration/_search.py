"""The steps of a calibration: read rules off the schedule, search for the rest, and drop the useless."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from batchcast.experiments.calibration import _schedulers, machine
from batchcast.experiments.calibration._chains import find_chains
from batchcast.experiments.calibration._limits import find_limits
from batchcast.experiments.calibration._obedience import contradictions
from batchcast.experiments.calibration._outages import find_outages
from batchcast.experiments.calibration._priorities import find_priorities
from batchcast.experiments.calibration._repeats import repeating
from batchcast.experiments.calibration._schedule import Schedule
from batchcast.experiments.calibration._selection import Selection
from batchcast.experiments.calibration._stoppages import find_stoppages
from batchcast.experiments.calibration._waiting import Waiting, held
from batchcast.experiments.calibration._windows import find_windows
from batchcast.experiments.calibration.replays import _Replays
from batchcast.experiments.calibration.rules import Rule, _clashes, _Finding, merged
from batchcast.experiments.scenarios.assembly import node_groups
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.experiments.scenarios.scenario import load_scenario

_EXACT = 0.01  # a distance below this needs no more search
# A line each, so that a person can still read the scenario.
_MOST_STOPPAGES = 60
_MOST_OUTAGES = 20

# A stage's optional trials run only while so many replays remain, for it and the later stages.
_FOR_SCHEDULER = 25
_FOR_SECOND_LOOK = 10
_FOR_PAIRS = 60
_FOR_WEIGHTS = 20


class Search:
    """Finds the rules of one site. `run` does the work, and `selection` then holds the answer."""

    def __init__(
        self, given: Tables, schedule: Schedule, replays: _Replays, budget: int, infers_nodes: bool
    ) -> None:
        """Optional steps stop after `budget` replays. With `infers_nodes`, the node count may change."""
        self.selection = Selection(given, schedule, replays)
        self._given = given
        self.schedule = schedule
        self._replays = replays
        self._budget = budget
        self._infers_nodes = infers_nodes
        self._backfill = _Finding(_schedulers.backfill_rules(schedule, given))
        self._order = _Finding([])
        self._size = _Finding([])

    def run(self, finds_chains: bool) -> None:
        selection = self.selection
        self._fit_nodes()
        waiting = Waiting(self.schedule)
        if not len(waiting):
            return
        found = self._read_off(waiting, finds_chains)
        selection.assume(found)

        # What the schedule doesn't show outright.
        self._propose_orders(found)
        self._fit_scheduler()
        (memory,) = self._obeyed([_Finding(machine._node_memory(self.schedule))])
        if self._is_worth_running(_FOR_SCHEDULER):
            selection.judge([memory])
        selection.judge_locally(self._local())
        if self._has_budget(_FOR_SECOND_LOOK):
            selection.judge([*self._of_whole_log(), memory, self._order, self._backfill])
        self._try_pairs()
        self._tune_priorities()

        # A later rule may have made an earlier one needless.
        selection.judge_locally(self._local(), batches=3, alternatives=False)
        selection.judge(self._of_whole_log(), others=False)
        # These rest on replays alone, so a gain that is within their noise shows nothing.
        for finding in (self._backfill, self._order, memory):
            selection.keep_if_clear(finding)

    def _read_off(self, waiting: Waiting, finds_chains: bool) -> list[_Finding]:
        """The findings that need no replay. Each explains only the waiting that those before it leave."""
        schedule = self.schedule
        found: list[_Finding] = []

        def add(findings: Sequence[_Finding]) -> None:
            found.extend(self._obeyed(findings))
            waiting.explain(found)

        add(find_limits(waiting, self._given))
        if finds_chains:
            add([find_chains(schedule, found)])
        add(find_windows(waiting))
        add(self._stoppages(waiting, found))
        add(find_outages(waiting, _MOST_OUTAGES))
        add([_Finding(_schedulers.delays(schedule, self._given))])
        return found

    def _stoppages(self, waiting: Waiting, known: list[_Finding]) -> list[_Finding]:
        """One finding for each series that repeats, and one for each other stoppage."""
        stoppages = find_stoppages(waiting, known, _MOST_STOPPAGES)
        findings = {stoppage: stoppage.finding() for stoppage in stoppages}
        series = []
        for rule, members in repeating(self.schedule, stoppages):
            if all(member in findings for member in members) and self._obeys(rule):
                series.append(_Finding([rule], partial(held, [findings.pop(member) for member in members])))
        return [*series, *findings.values()]

    def _obeyed(self, findings: Sequence[_Finding]) -> list[_Finding]:
        """The findings without the rules that the log breaks. One that loses them all holds nothing."""
        obeyed = []
        for finding in findings:
            rules = list(filter(self._obeys, finding.rules))
            obeyed.append(replace(finding, rules=rules) if rules or not finding.rules else _Finding([]))
        return obeyed

    def _obeys(self, rule: Rule) -> bool:
        """It is checked on the nodes alone, so that it isn't blamed for a stated rule that the log breaks."""
        tables = self.selection.tables()
        clock = {key: value for key, value in tables.get("events", {}).items() if key == "count_from"}
        bare = {"cluster": tables["cluster"], "events": clock}
        broken = set(contradictions(self.schedule, merged(bare, [rule])))
        return not broken or broken <= set(contradictions(self.schedule, bare))

    def _propose_orders(self, found: list[_Finding]) -> None:
        if _schedulers.may_set_order(self._given):
            orders = (
                find_priorities(self.schedule, found, self._given.get("seed", 0)) + _schedulers.plain_orders()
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

    def _has_budget(self, replays: int) -> bool:
        return self._replays.spent + replays <= self._budget

    def _is_worth_running(self, replays: int) -> bool:
        """Whether so many replays are left, and there is something left to gain by them."""
        selection = self.selection
        return self._has_budget(replays) and selection.fitted(selection.waits()) > _EXACT

    def _fit_nodes(self) -> None:
        """Settle the nodes first, since every other finding depends on what was idle."""
        if self._infers_nodes:
            (self._size,) = self._obeyed([_Finding(machine._sizes(self.schedule))])
            self._adopt(self._size)
        self._adopt(*self._obeyed([_Finding(machine._whole_nodes(self.schedule))]))

    def _adopt(self, finding: _Finding) -> None:
        """Take a finding about the nodes, and see the schedule as on those."""
        selection = self.selection
        selection.assume([finding])
        if selection.chosen.get(finding):
            nodes = node_groups(load_scenario(selection.tables()), self.schedule.workload, fitted=False)
            self.schedule = self.schedule.on(nodes)

    def _fit_scheduler(self) -> None:
        """The order and the backfill rule in turn, since each can pass for the other."""
        selection = self.selection
        for turn, finding in enumerate([self._order, self._backfill] * 2):
            changed = selection.choose([{finding: rule} for rule in (None, *finding.rules)], by_job=True)
            if turn and not (changed and self._is_worth_running(_FOR_SCHEDULER)):
                break

    def _try_pairs(self) -> None:
        """Every order with every backfill rule, where replays are cheap enough."""
        pairs = list(product((None, *self._order.rules), (None, *self._backfill.rules)))
        if self._is_worth_running(_FOR_PAIRS + len(pairs)):
            self.selection.choose([{self._order: order, self._backfill: rule} for order, rule in pairs])

    def _tune_priorities(self) -> None:
        selection = self.selection
        for factor in (4, 2):
            while (rule := selection.chosen.get(self._order)) and self._is_worth_running(_FOR_WEIGHTS):
                options = [each for each in _schedulers.reweighted(rule, factor) if self._is_open(each)]
                if not selection.choose([{self._order: each} for each in options]):
                    break
