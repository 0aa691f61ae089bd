"""Choose a purchase: search in a few futures, and then judge the best mixes in all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batchcast.experiments.advising.planning.appraisals import Appraisal, Appraiser
from batchcast.experiments.advising.planning.futures import Future, Outlook
from batchcast.experiments.advising.planning.search import Search, as_mixes
from batchcast.experiments.comparing.thresholds import NEARLY_ALL_GAIN

_TRIES_PER_LOT = 6
_FINALISTS = 5
_SMALLER_BUDGETS = (0.25, 0.5, 0.75)
_TRIES_FOR_SMALLER = 2
_JOBS_PER_MIX = 600_000  # of the log, in all the futures in which the search replays a mix
_OVERHEAD_JOBS = 45_000  # any replay takes as long as so many jobs more
_MOST_GROWTH = 20  # without a budget, no purchase is tried that multiplies the cores by more


@dataclass(frozen=True)
class Decision:
    """The purchases that were judged in every future."""

    options: list[Appraisal]  # the choice first, and then the others from the best
    nothing: Appraisal
    tried: int  # the mixes that the search replayed
    budget: float  # if none was given, the most that was tried

    @property
    def choice(self) -> Appraisal:
        return self.options[0]


def expected_runs(lots: int, outlook: Outlook, jobs: int) -> int:
    """About how many replays a decision takes."""
    searched = (_TRIES_PER_LOT + 2) * lots + _TRIES_FOR_SMALLER * len(_SMALLER_BUDGETS)
    judged = _FINALISTS + len(_SMALLER_BUDGETS) + 1
    return searched * len(_few_futures(outlook, jobs)) + judged * len(outlook.everything)


def best_for(appraiser: Appraiser, budget: float, jobs: int) -> Decision:
    """The purchase that does most for the aim within a budget, on a log of so many jobs."""
    lots = len(appraiser.catalogue.lots)
    search = Search(appraiser, _few_futures(appraiser.outlook, jobs))
    search.spread_out(budget)
    search.improve(budget, _TRIES_PER_LOT * lots)
    best = search.within(budget)[0]
    today = search.tried[appraiser.catalogue.nothing]
    search.economise(budget, best.value + best.as_loss(_leeway(best, today)), lots)

    ranked = search.within(budget)
    finalists = [*ranked[:_FINALISTS], _cheapest_as_good(ranked, today)]
    finalists += _best_for_less(search, budget)
    options, nothing = _judged(appraiser, finalists, budget)
    choice = _cheapest_as_good(options, nothing)
    if nothing in options and not options[0].beats(nothing):
        choice = nothing
    return Decision(
        [choice, *(each for each in options if each is not choice)], nothing, len(search.tried), budget
    )


def cheapest_for(appraiser: Appraiser, target: float, budget: float | None) -> Decision:
    """The cheapest purchase that keeps the aim at a target in every year, or else the nearest to that."""
    search = Search(appraiser, appraiser.outlook.hardest_years, by_worst_year=True)
    enough = _enough_money(search, target, budget)
    search.spread_out(enough)
    search.economise(enough, target, (_TRIES_PER_LOT + 2) * len(appraiser.catalogue.lots))

    ranked = search.within(enough)
    keepers = sorted((each for each in ranked if each.keeps(target)), key=_by_price)
    finalists = (keepers or ranked)[:_FINALISTS]
    finalists += _best_for_less(search, finalists[0].price)
    options, nothing = _judged(appraiser, finalists, enough)
    keepers = sorted((each for each in options if each.keeps(target)), key=_by_price)
    return Decision(
        [*keepers, *(each for each in options if each not in keepers)], nothing, len(search.tried), enough
    )


def _few_futures(outlook: Outlook, jobs: int) -> list[Future]:
    """Those in which the search replays each mix: as many as the size of the log allows."""
    affordable = _JOBS_PER_MIX // (jobs + _OVERHEAD_JOBS)
    if affordable >= len(outlook.everything):
        return outlook.everything
    return outlook.diagonal[: max(affordable, 1)]


def _enough_money(search: Search, target: float, budget: float | None) -> float:
    """Double what is spent, evenly on all lots, until that keeps the target or nothing more can be bought."""
    catalogue = search.catalogue
    shares = np.full((1, len(catalogue.lots)), 1 / len(catalogue.lots))
    cores = np.array(
        [lot.nodes * kind.cores for lot, kind in zip(catalogue.lots, catalogue.kinds, strict=True)]
    )
    today = sum(group.count * group.cores for group in catalogue.machine.groups)
    # It begins with one of each lot, or with about an eighth more cores.
    money = max(catalogue.prices.sum(), today / 8 / (shares[0] / catalogue.prices @ cores))
    last = None
    while budget is None or money < budget:
        (appraisal,) = search.try_mixes(as_mixes(catalogue.fullest(shares, money)))
        if appraisal.keeps(target) or appraisal.mix == last or cores @ appraisal.mix > _MOST_GROWTH * today:
            return money
        last = appraisal.mix
        money *= 2
    return budget


def _best_for_less(search: Search, budget: float) -> list[Appraisal]:
    """The best that is found for some shares of a budget."""
    found = []
    for share in _SMALLER_BUDGETS if budget else ():
        search.improve(share * budget, _TRIES_FOR_SMALLER)
        found += search.within(share * budget)[:1]
    return found


def _judged(
    appraiser: Appraiser, finalists: Sequence[Appraisal], budget: float
) -> tuple[list[Appraisal], Appraisal]:
    """The finalists in every future, the best first, and buying nothing. That is one too, if allowed."""
    catalogue = appraiser.catalogue
    mixes = [catalogue.nothing, *(each.mix for each in finalists)]
    options = appraiser.appraise(mixes, appraiser.outlook.everything)
    nothing = options[0]
    if not catalogue.allows(np.array([nothing.mix]), budget)[0]:
        options.remove(nothing)
    return sorted(options, key=lambda appraisal: appraisal.rank), nothing


def _cheapest_as_good(ranked: Sequence[Appraisal], nothing: Appraisal) -> Appraisal:
    """The cheapest of those that fall short of the first by nothing that matters."""
    best = ranked[0]
    most = best.loss + _leeway(best, nothing)
    return min((each for each in ranked if each.faults == best.faults and each.loss <= most), key=_by_price)


def _leeway(best: Appraisal, nothing: Appraisal) -> float:
    """How much worse than the best a cheaper purchase may be. Nobody would notice it, and little is lost."""
    gain = max(nothing.loss - best.loss, 0)
    return min((1 - NEARLY_ALL_GAIN) * gain, best.rules.notable_gain.of(best.value))


def _by_price(appraisal: Appraisal) -> tuple[float, float]:
    return appraisal.price, appraisal.loss
