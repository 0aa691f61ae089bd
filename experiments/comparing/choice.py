"""The one rule for choosing among variants: pick on the earlier half of the log, and confirm on the later."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from batchcast.experiments.comparing.verdict import EARLIER, LATER, WHOLE, Verdict

Judged = TypeVar("Judged", bound=Verdict)


@dataclass(frozen=True)
class Choice(Generic[Judged]):
    """The best of some variants that have one baseline and one goal."""

    pick: Judged | None  # the best on the earlier half; None if none keeps the limits there
    confirmed: bool  # the pick holds up on the later half too, which had no part in choosing it
    in_hindsight: Judged | None  # the best over the whole log, unless a confirmed pick is nearly as good

    @property
    def however_small(self) -> Judged | None:
        """The best change, even if its gain is too small to be advised alone."""
        return self.pick if self.confirmed else self.in_hindsight

    @property
    def advised(self) -> Judged | None:
        """The change that is worth making, if any: a confirmed pick, or else the best in hindsight."""
        if self.pick and self.confirmed and self.pick.is_worthwhile:
            return self.pick
        if self.in_hindsight and self.in_hindsight.is_worthwhile:
            return self.in_hindsight
        return None


def choose(verdicts: Sequence[Judged]) -> Choice[Judged]:
    """Choose among variants, which are listed with the milder changes first."""
    pick = _best(verdicts, EARLIER)
    needs_change = any(verdict.is_baseline and verdict.breaches(LATER) for verdict in verdicts)
    confirmed = False
    if pick and not pick.breaches():
        confirmed = pick.holds_up or pick.is_baseline or needs_change

    in_hindsight = _best(verdicts, WHOLE)
    if in_hindsight and in_hindsight.gain() <= 0:
        in_hindsight = None
    if pick and confirmed and in_hindsight and pick.is_worthwhile == in_hindsight.is_worthwhile:
        within_limits = [verdict for verdict in verdicts if not verdict.breaches()]
        if pick in _nearly_best(within_limits, WHOLE):
            in_hindsight = None
    return Choice(pick, confirmed, in_hindsight)


def _best(verdicts: Sequence[Judged], part: str) -> Judged | None:
    """The one that gains most within the limits in a part of the log, or a milder one that is nearly as good.

    The mildest is the first that is listed. To save energy, it is the first of those with the fewest boots.
    """
    measured = [each for each in verdicts if not math.isnan(each.effect(each.rules.goal, part).after)]
    tied = _nearly_best([verdict for verdict in measured if not verdict.breaches(part)], part)
    if not tied:
        return None
    if tied[0].rules.saves_energy and tied[0].gain(part) > 0:
        return min(tied, key=lambda verdict: verdict.effect("boots", part).after)
    return tied[0]


def _nearly_best(verdicts: Sequence[Judged], part: str) -> list[Judged]:
    """Those whose gain falls short of the largest by no notable share."""
    gains = {verdict: verdict.gain(part) for verdict in verdicts}
    most = max(gains.values(), default=0)
    return [each for each in verdicts if most - gains[each] <= each.rules.notable_gain.share * abs(most)]


def nearest_to_limits(verdicts: Sequence[Judged], part: str) -> Judged:
    """The best of some variants, or else the one that breaks the limits by the least."""

    def excess(verdict: Judged) -> float:
        gaps = (abs(value - bound) / (abs(value) + abs(bound)) for *_, value, bound in verdict.breaches(part))
        return sum(1 if math.isnan(gap) else gap for gap in gaps)

    return _best(verdicts, part) or min(verdicts, key=excess)
