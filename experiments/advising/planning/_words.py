"""A plan in sentences, for a director. They name no key of a scenario."""

from collections.abc import Iterator

from batchcast.experiments.advising._page import is_doubtful, reliability
from batchcast.experiments.advising._verdicts import sentence
from batchcast.experiments.advising.planning._proposal import Proposal
from batchcast.experiments.advising.planning._stress import Case
from batchcast.experiments.advising.planning.appraisals import Appraisal
from batchcast.experiments.advising.planning.catalogue import Catalogue, Mix
from batchcast.experiments.advising.planning.keys import Growth
from batchcast.experiments.comparing.capacity import ALL_JOBS
from batchcast.experiments.comparing.effect import RECORDED_WAIT, Effect
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.comparing.thresholds import SHORTEST_LOG
from batchcast.experiments.reporting.words import amounts
from batchcast.experiments.reporting.words.amounts import amount, listed, named, nodes_of, rounded, words
from batchcast.experiments.reporting.words.verdicts import objections, with_range
from batchcast.workloads.units import format_duration

_MUCH_WAITING = 0.25  # a cause that has this share is worth a caution
_OFF_THE_LOG = 0.25  # a replayed wait that differs from the recorded one by this share is set beside it
_MOST_POOLS = 4  # that a sentence names
_POWER_BINDS = 0.98  # of the limit


def money(proposal: Proposal, value: float, is_estimate: bool = False) -> str:
    return amounts.money(value, proposal.study.site.scenario.energy.currency, is_estimate)


def value(proposal: Proposal, number: float | None) -> str:
    """A value of the aim."""
    return amount(proposal.goal, number, proposal.study.site.scenario.energy.currency)


def purchase(catalogue: Catalogue, mix: Mix) -> str:
    """Such as "2 “gpu” nodes and 10 “cpu” nodes, in place of 8 “old” nodes", or "nothing"."""
    groups = catalogue.machine.groups
    is_only_kind = len(catalogue.lots) == len(groups) == 1 and isinstance(catalogue.lots[0].kind, int)
    lots = zip(catalogue.lots, mix, strict=True)
    bought = [nodes_of(lot.name, count * lot.nodes, is_only_kind) for lot, count in lots if count]
    replaced = catalogue.replaced(mix).items()
    gone = [nodes_of(groups[place].name, count, is_only_kind) for place, count in replaced]
    if gone:
        return f"{listed(bought)}, in place of {listed(gone)}"
    return listed(bought) or "nothing"


def headline(proposal: Proposal) -> str:
    """The recommendation."""
    choice = proposal.choice
    target = proposal.table.target
    text = purchase(proposal.catalogue, choice.mix)
    if proposal.buys:
        text += f", for {money(proposal, choice.price)}"
    if target is not None and not choice.keeps(target):
        return f"No purchase was found that keeps {_target(proposal)}; the nearest is {text}"
    if not proposal.is_clear:
        return f"Buy {text} (unsure)"
    if target is not None and _highest_wait(proposal) > target:
        return f"Buy {text} (with little to spare)"
    return f"Buy {text}"


def _target(proposal: Proposal) -> str:
    side = "above" if proposal.table.maximise else "within"
    return f"the {words(proposal.goal)} {side} {value(proposal, proposal.table.target)}"


def summary(proposal: Proposal) -> Iterator[str]:
    """What happens with the purchase and without it."""
    table = proposal.table
    gain_says_all = proposal.goal == WAIT and len(proposal.shared_years) == table.years
    if not proposal.buys:
        yield f"As it is, {_course(proposal, proposal.nothing)}."
    elif not gain_says_all:
        yield f"With the purchase, {_course(proposal, proposal.choice)}."
        yield f"Without it, {_course(proposal, proposal.nothing)}."
    if proposal.gain:
        yield _about_gain(proposal, proposal.gain)
    if proposal.value_today is not None and table.target is None:
        where = " in the replay" if proposal.study.is_checked else ""
        yield f"Today, the {words(proposal.goal)} is {value(proposal, proposal.value_today)}{where}."
    if table.target is not None:
        yield from _about_target(proposal, table.target)
    elif not proposal.buys:
        yield f"No purchase that was tried does clearly and notably better for the {words(proposal.goal)}."
    elif table.budget:
        yield from _about_money_left(proposal, table.budget)
    if objection := next(objections(proposal.choice), None):
        yield f"But no purchase that was tried keeps the bounds. With this one, {objection}."


def _about_gain(proposal: Proposal, gain: Effect) -> str:
    """Waits come with the ranges of the table of years, so that the two can't disagree."""
    if proposal.goal != WAIT:
        return f"In {_years(proposal.shared_years)}, the {words(proposal.goal)} {with_range(gain)}."
    year = proposal.shared_years[-1]

    def wait(option: Appraisal) -> str:
        text = value(proposal, option.value_in(year))
        ends = year_range(proposal, option, year)
        return text if ends == text else f"{text} ({ends})"

    return (
        f"In year {year}, the purchase takes the mean wait from {wait(proposal.nothing)} "
        f"to {wait(proposal.choice)}."
    )


def year_range(proposal: Proposal, option: Appraisal, year: int) -> str:
    """Such as "1 h to 3 h", or "" if the aim has no range."""
    ends = proposal.year_range(option, year) or ()
    return " to ".join(dict.fromkeys(value(proposal, end) for end in ends))


def _course(proposal: Proposal, option: Appraisal) -> str:
    """Such as "the mean wait is 2 h in year 2, and the cluster is over capacity from year 3"."""
    parts = []
    if within := option.years_within_capacity:
        last = within[-1]
        parts.append(f"the {words(proposal.goal)} is {value(proposal, option.value_in(last))} in year {last}")
    if over := option.over_capacity_from:
        pools = option.over_capacity(over)
        whose = "" if pools == [ALL_JOBS] else f" for {listed(pools[:_MOST_POOLS])}"
        parts.append(f"the cluster is over capacity from year {over}: the queue keeps growing{whose}")
    return ", and ".join(parts)


def _years(years: list[int]) -> str:
    if len(years) == 1:
        return f"year {years[0]}"
    return f"years {years[0]} {'and' if len(years) == 2 else 'to'} {years[-1]}"


def _about_target(proposal: Proposal, target: float) -> Iterator[str]:
    nothing = proposal.nothing
    today = proposal.value_today
    if today is None:
        yield "Today's machine is over capacity even now."
    elif nothing.as_loss(today) > nothing.as_loss(target):
        yield f"Today's machine doesn't keep {_target(proposal)} even now: it is {value(proposal, today)}."
    elif year := nothing.misses_from(target):
        yield f"Today's machine stops keeping {_target(proposal)} in year {year}."
    else:
        yield f"Today's machine keeps {_target(proposal)} in every year."
    choice = proposal.choice
    if not choice.keeps(target):
        yield f"Purchases of up to {money(proposal, proposal.decision.budget)} were tried."
        return
    if proposal.buys:
        yield "This is the cheapest purchase found that keeps it in every year."
    if (highest := _highest_wait(proposal)) > target:
        yield f"The target may still be missed, since the range reaches {value(proposal, highest)}."


def _highest_wait(proposal: Proposal) -> float:
    """The top of the choice's range in its worst year, or 0 if the aim has no range."""
    ranges = (proposal.year_range(proposal.choice, year) for year in proposal.choice.years)
    return max((ends[1] for ends in ranges if ends), default=0)


def _about_money_left(proposal: Proposal, budget: float) -> Iterator[str]:
    catalogue = proposal.catalogue
    left = budget - proposal.choice.price
    if left < catalogue.prices.min():
        return
    text = f"It leaves {money(proposal, left)} of the budget"
    kilowatts = catalogue.full_kw(proposal.choice.mix)
    one_more = min(
        kind.full_watts() * lot.nodes for lot, kind in zip(catalogue.lots, catalogue.kinds, strict=True)
    )
    if kilowatts + one_more / 1_000 > _POWER_BINDS * catalogue.max_kw:
        yield f"{text}, since the nodes draw {rounded(kilowatts)} of the {catalogue.max_kw:,g} kW allowed."
    else:
        yield f"{text}, since no dearer purchase that was tried does notably better."


def cautions(proposal: Proposal) -> list[str]:
    """What speaks against acting on the figures as they stand. What is wrong with the replay comes first."""
    doubts = list(_doubts(proposal))
    if not is_doubtful(proposal.study):
        return doubts
    trust = reliability(proposal.study)
    return [trust, *(doubt for doubt in doubts if doubt not in trust)]


def _doubts(proposal: Proposal) -> Iterator[str]:
    study = proposal.study
    metrics = study.result.metrics
    if study.result.summary["workload"]["synthetic"]:
        yield "The workload is synthetic, so this is a plan for no real site."
    if study.doubt_about_waits:
        yield sentence(f"the choice is unsure, since {study.doubt_about_waits}")
    if not proposal.gain_is_clear:
        yield "The gain is unsure, since its range takes in no gain at all."
    yield from filter(None, (study.doubt_about_demand, study.doubt_about_nodes))
    if study.span < SHORTEST_LOG:
        yield f"The log covers only {format_duration(study.span)}, which is too little to buy by."
    recorded = metrics.get(RECORDED_WAIT)
    if recorded and abs(metrics[WAIT] - recorded) > _OFF_THE_LOG * recorded:
        yield (
            f"Today's mean wait is {format_duration(recorded)} in the log, and "
            f"{format_duration(metrics[WAIT])} in the replay. All waits here are the replay's, so the real "
            "ones may be off by as much."
        )
    if (share := study.share_of_waiting("limit", "reservation")) >= _MUCH_WAITING:
        yield (
            f"Of today's waiting, {share:.0%} is for the site's own limits and reservations, which are taken "
            "to stay as they are. Changing those costs nothing."
        )
    if proposal.buys and (share := study.share_of_waiting("outage")) >= _MUCH_WAITING:
        yield f"Of today's waiting, {share:.0%} is for outages, which new nodes may not escape."


def growth(proposal: Proposal) -> str:
    """Such as "The load grows by 20% a year, and that of the jobs with partition gpu by 40%."."""
    table = proposal.table
    text = f"The load {_grows(table.growth)}"
    for entry in table.growth_of:
        text += f", and that of the jobs with {_conditions(entry)} {_grows(entry.growth)}"
    return f"{text}."


def _grows(rate: float) -> str:
    if not rate:
        return "stays as it is"
    return f"{'grows' if rate > 0 else 'shrinks'} by {100 * abs(rate):.3g}% a year"


def _conditions(entry: Growth) -> str:
    parts = []
    for column, wanted in entry.match.items():
        noun = column.removesuffix("_mib").replace("_", " ").replace("gpu", "GPU")
        if isinstance(wanted, dict):
            bounds = (f"at {'least' if bound == 'min' else 'most'} {size}" for bound, size in wanted.items())
            parts.append(f"{noun} of {' and '.join(bounds).replace('.0 ', ' ').removesuffix('.0')}")
        else:
            parts.append(f"the {noun} {' or '.join(named(str(each)) for each in wanted)}")
    return listed(parts)


def case_verdict(proposal: Proposal, case: Case) -> tuple[str, str]:
    """Whether the choice keeps the target in a case, or else is still the best buy; and the reason."""
    if (target := proposal.table.target) is not None:
        year = case.choice.misses_from(target)
        return ("No", f"It misses it from year {year}") if year else ("Yes", "")
    if case.better:
        better = purchase(proposal.catalogue, case.better.mix)
        return "No", f"Better: {better}, for {money(proposal, case.better.price)}"
    if not case.rivals:
        return "Not tested", "There is no other to set it against"
    text = f"No other that was tried ({case.rivals}) is clearly better"
    if case.cheaper:
        text += f", but one for {money(proposal, case.cheaper.price)} does about as well"
    return "Yes, but it isn't enough" if case.choice.over_capacity_from else "Yes", text
