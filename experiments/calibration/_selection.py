"""Keep the rules that bring the replay nearer to the log, and no others."""

from collections.abc import Sequence

import numpy as np

from batchcast.experiments.calibration._schedule import Schedule
from batchcast.experiments.calibration.replays import _Distance, _local_distance, _Replays
from batchcast.experiments.calibration.rules import Rule, _Finding, merged
from batchcast.experiments.scenarios.dotted import Tables

_Chosen = dict[_Finding, Rule | None]

_PRICE = 0.005  # the share of the distance that an undated rule must remove, to be worth having
_CLEAR_GAIN = 0.05  # a smaller share may be the luck of one replay
_LOCAL_PRICE = 0.05  # the same for a rule that is judged by the few jobs that it concerns
_LEAST_GAIN = 0.0002  # and the share of all waiting that it must put right besides


class Selection:
    """The rule that is chosen so far for each finding, on top of the given scenario."""

    def __init__(self, given: Tables, schedule: Schedule, replays: _Replays) -> None:
        self.given = given
        self.chosen: _Chosen = {}
        self._schedule = schedule
        self._replays = replays
        self.fitted = _Distance(schedule, schedule.fitted)
        self.held_out = _Distance(schedule, schedule.held_out)
        self._overall = _Distance(schedule, schedule.measured)
        self._total_wait = schedule.wait[schedule.measured].sum()
        self.waits_before = self.waits()
        self._rejected = np.isnan(self.waits_before).sum()

    def tables(self, changes: _Chosen | None = None) -> Tables:
        return merged(self.given, (rule for rule in (self.chosen | (changes or {})).values() if rule))

    def waits(self, changes: _Chosen | None = None) -> np.ndarray:
        return self._replays.waits([self.tables(changes)])[0]

    def kept(self) -> list[_Finding]:
        return [finding for finding, rule in self.chosen.items() if rule]

    def assume(self, findings: Sequence[_Finding]) -> None:
        """Take each finding's likeliest rule, until it is judged. One that rejects jobs is left out."""
        changes: _Chosen = {finding: finding.rules[0] for finding in findings if finding.rules}
        if not changes or self._runs_all(self.waits(changes)):
            self.chosen |= changes
        elif len(findings) > 1:
            self.assume(findings[: len(findings) // 2])
            self.assume(findings[len(findings) // 2 :])

    def choose(self, options: Sequence[_Chosen], by_job: bool = False) -> bool:
        """Make the change that fits the fitted weeks best, if the held-out weeks bear it out.

        `by_job` leaves out the sums of waiting, which reward wrong rules while right ones are still missing.
        Returns whether anything changed.
        """
        options = [{}, *options]
        waits = self._replays.waits([self.tables(option) for option in options])
        rule_counts = np.array([sum(map(bool, (self.chosen | option).values())) for option in options])
        prices = (1 + _PRICE) ** (rule_counts - rule_counts[0])
        fitted, held_out = (
            prices * [(distance.by_job(each) if by_job else distance(each)) + 1e-4 for each in waits]
            for distance in (self.fitted, self.held_out)
        )
        gains = fitted[0] - fitted
        held_out_gains = held_out[0] - held_out
        # Replays are chaotic, so the held-out weeks may lose a little of what the others gain.
        borne_out = (gains > _PRICE * fitted[0]) & (held_out_gains > -gains / 4)
        # A rule goes if it costs the held-out weeks as much as it gains on the others.
        borne_out |= (rule_counts < rule_counts[0]) & (gains + held_out_gains > 0)
        for best in np.argsort(-gains, kind="stable"):
            if borne_out[best] and self._runs_all(waits[best]):
                self.chosen |= options[best]
                return True
        return False

    def judge(self, findings: Sequence[_Finding], others: bool = True) -> None:
        """Try doing without each undated finding and, with `others`, each of its other rules."""
        options: dict[_Finding, list[_Chosen]] = {
            finding: [{finding: rule} for rule in (None, *(finding.rules if others else ()))]
            for finding in findings
        }
        # One queue keeps the workers busy. After a change, what is left of it tries the wrong scenarios.
        self._replays.start([self.tables(option) for each in options.values() for option in each])
        for each in options.values():
            if self.choose(each):
                self._replays.withdraw()

    def keep_if_clear(self, finding: _Finding) -> None:
        """Drop a finding's rule, unless it clearly brings the held-out weeks nearer to the log."""
        distance = self.held_out(self.waits())
        if self.chosen.get(finding) and distance >= (1 - _CLEAR_GAIN) * self.held_out(
            self.waits({finding: None})
        ):
            self.chosen[finding] = None

    def judge_locally(
        self, findings: Sequence[_Finding], batches: int = 2, alternatives: bool = True
    ) -> None:
        """The same for findings that each concern few jobs, so that one replay can try many of them."""
        findings = [finding for finding in findings if self.chosen.get(finding)]
        findings.sort(key=lambda finding: 0 if finding.jobs is None else finding.jobs[0])
        # Neighbours in time go in different batches, so that none gets the credit for another.
        trials: list[_Chosen] = [dict.fromkeys(findings[first::batches]) for first in range(batches)]
        for place in range(max((len(finding.rules) for finding in findings), default=0)):
            others = [finding for finding in findings if place < len(finding.rules)] if alternatives else []
            trials.append({finding: finding.rules[place] for finding in others})
        trials.append({finding: self.chosen[finding] for finding in findings})
        waits = self._replays.waits([self.tables(trial) for trial in trials])
        before = dict(self.chosen)
        for finding in findings:
            outcomes = [
                (trial[finding], each) for trial, each in zip(trials, waits, strict=True) if finding in trial
            ]
            self.chosen[finding] = self._best_locally(finding, outcomes)
        # Two rules that cover for each other each seem needless, and yet one of them must stay.
        if self._overall(self.waits()) > (1 + _LOCAL_PRICE) * self._overall(waits[-1]) + _PRICE:
            self.chosen = before

    def _best_locally(self, finding: _Finding, outcomes: list[tuple[Rule | None, np.ndarray]]) -> Rule | None:
        """The first outcome is that of doing without."""
        assert finding.jobs is not None
        schedule = self._schedule

        def distances(jobs: np.ndarray) -> np.ndarray:
            return np.array([_local_distance(schedule.wait[jobs], waits[jobs]) for _, waits in outcomes])

        judged = distances(finding.jobs if finding.dated else finding.jobs[schedule.fitted[finding.jobs]])
        judged[0] -= _LOCAL_PRICE * judged[0] + _LEAST_GAIN * self._total_wait
        best = int(np.argmin(judged))
        if not finding.dated:
            held_out = distances(finding.jobs[schedule.held_out[finding.jobs]])
            if held_out[best] - held_out[0] > (judged[0] - judged[best]) / 4:
                return None
        return outcomes[best][0]

    def _runs_all(self, waits: np.ndarray) -> bool:
        """Whether a trial rejects no more jobs than the given scenario. They all ran, in the log."""
        rejected = np.isnan(waits)
        return bool(np.count_nonzero(rejected & self._schedule.ran) <= self._rejected and not rejected.all())
