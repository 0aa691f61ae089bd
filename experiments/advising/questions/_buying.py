"""What to buy at today's load: a short search by the planner, among more of the nodes that the site has."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from batchcast.experiments.advising import _verdicts
from batchcast.experiments.advising._findings import Finding
from batchcast.experiments.advising._study import YEAR, Study
from batchcast.experiments.advising._trials import Change, Trial
from batchcast.experiments.advising._verdicts import Estimate
from batchcast.experiments.advising.planning.appraisals import Appraiser
from batchcast.experiments.advising.planning.catalogue import Catalogue, Lot, Machine, Mix
from batchcast.experiments.advising.planning.futures import Outlook
from batchcast.experiments.advising.planning.search import Search, as_mixes
from batchcast.experiments.advising.questions._kinds import main_kinds, nodes_in_words
from batchcast.experiments.comparing.choice import Choice, choose
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.comparing.thresholds import NOTABLE_WAIT, WORTH_BUYING
from batchcast.experiments.reporting.words.amounts import UNKNOWN, amount, listed
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.reporting.words.verdicts import objections
from batchcast.experiments.slurm.changes import RESTART_FOR_NODES
from batchcast.workloads.errors import suggest
from batchcast.workloads.units import GIB

_BUDGET = 0.25  # as a share of what the main kinds of node would cost
_LOT = 0.05  # as a share of a kind's nodes
_MANY_OUTAGES = 0.25  # of the waiting; in a replay, they close as many nodes as they did, and no more
_CLOSURES = ("outages", "maintenance", "reservations", "pauses")  # the events that keep nodes from jobs


@dataclass(frozen=True)
class _Purchase(Change):
    """More hardware. Its size is its price in the catalogue, which may count cores and not money."""

    price: float | None = None  # in money, if that is known


def try_purchases(study: Study, machine: Machine) -> list[Trial]:
    """More of each main kind, mixes of those that help, and more memory. The smallest come first."""
    catalogue, budget = _catalogue(study, machine)
    purchases: list[Change] = [_purchase(study, catalogue, mix) for mix in _each_alone(catalogue, budget)]
    tried = study.trials.run(purchases)
    # So short a search couldn't rid its mixes of nodes that do no good.
    helping = [trial for trial in tried if trial.gain() > 0]
    if sum(trial.gain() for trial in helping) >= WORTH_BUYING.of(study.result.metrics[WAIT] or 0):
        lots = [catalogue.lots[purchases.index(trial.change)] for trial in helping]
        catalogue = replace(catalogue, lots=lots)
        tried += study.trials.run(
            _purchase(study, catalogue, mix) for mix in _search(study, catalogue, budget)
        )
    tried += study.trials.run(_more_memory(study, machine, budget))
    if all(map(_price, tried)):
        return sorted(tried, key=_price)
    return sorted(tried, key=lambda trial: trial.change.size)


def _catalogue(study: Study, machine: Machine) -> tuple[Catalogue, float]:
    """A lot of each main kind, and the budget. Unless each kind has a price, a node costs its cores."""
    groups = {place: machine.groups[place] for place in main_kinds(machine)}
    prices = _node_prices(study, machine)
    if not groups.keys() <= prices.keys():
        prices = {place: group.cores for place, group in groups.items()}
    lots = []
    for place, group in groups.items():
        nodes = max(round(_LOT * group.count), 1)
        # The budget could multiply a small kind many times over, so it is at most doubled.
        lots.append(Lot(group.name, nodes * prices[place], nodes, place, most=group.count // nodes))
    budget = _BUDGET * sum(group.count * prices[place] for place, group in groups.items())
    return Catalogue(machine, lots), max([budget, *(lot.price for lot in lots)])


def _node_prices(study: Study, machine: Machine) -> dict[int, float]:
    """Those that the scenario states, by the group's place."""
    prices = study.trials.rules.node_price or {}
    names = [group.name for group in machine.groups]
    if not isinstance(prices, dict):
        prices = dict.fromkeys(names, prices)
    for name in prices:
        if name not in names:
            raise study.site.scenario.error(
                f"advice.node_price: no group is named {name!r}; {suggest(name, names)}"
            )
    return {place: prices[name] for place, name in enumerate(names) if name in prices}


def _each_alone(catalogue: Catalogue, budget: float) -> list[Mix]:
    """For each lot, the most of it that can be bought."""
    most = [min(int(budget / lot.price), int(lot.most)) for lot in catalogue.lots]
    return as_mixes(np.diag(most))


def _search(study: Study, catalogue: Catalogue, budget: float) -> list[Mix]:
    """The further mixes that the planner tries: for the largest gain, then for nearly as much for less."""
    today = Outlook()
    appraiser = Appraiser(study.trials, catalogue, today, study.trials.rules.minimising(WAIT))
    search = Search(appraiser, today.everything)
    search.try_mixes(_each_alone(catalogue, budget))
    known = len(search.tried)
    lots = len(catalogue.lots)
    for money in (budget, budget / 2):
        search.try_mixes(as_mixes(catalogue.fullest(np.full((1, lots), 1 / lots), money)))
    search.improve(budget, tries=lots - 1)
    best = search.within(budget)[0].value
    gain = search.tried[catalogue.nothing].value - best
    search.economise(budget, best + NOTABLE_WAIT.share * gain, tries=2, trims=0)
    return list(search.tried)[known:]


def _purchase(study: Study, catalogue: Catalogue, mix: Mix) -> _Purchase:
    machine = catalogue.machine
    added = catalogue.added(mix)
    label = f"Add {listed([nodes_in_words(machine, place, nodes) for place, nodes in added.items()])}"
    prices = _node_prices(study, machine)
    price = None
    if added.keys() <= prices.keys():
        price = sum(nodes * prices[place] for place, nodes in added.items())
    return _Purchase(label, catalogue.settings(mix), catalogue.price(mix), price)


def _more_memory(study: Study, machine: Machine, budget: float) -> list[_Purchase]:
    """It changes the present nodes and adds none, so it is no lot."""
    sizes = {
        place: group.memory for place, group in enumerate(machine.groups) if group.memory and group.count
    }
    if not sizes or study.jobs["memory_requested_mib"].isna().all():
        return []
    settings = machine.settings({place: math.ceil(2 * size) for place, size in sizes.items()}, key="memory")
    price = None
    if per_gib := study.trials.rules.memory_price_per_gib:
        price = per_gib * sum(machine.groups[place].count * size for place, size in sizes.items()) / GIB
    # Without prices, it is taken to cost the whole budget.
    return [_Purchase("Double the nodes' memory", settings, budget, price)]


def _price(trial: Trial) -> float:
    """In money, or 0 if that is unknown or it buys nothing."""
    if isinstance(trial.change, _Purchase):
        return trial.change.price or 0
    return 0


def _cost_of_an_hour(study: Study, trial: Trial) -> Estimate | None:
    """The price spread over the hardware's life, with its electricity, for each hour of waiting saved."""
    hours = _verdicts.hours_saved(study, trial)
    if not _price(trial) or trial.over_capacity or trial.gain() <= 0 or hours.low <= 0:
        return None
    yearly = _price(trial) * YEAR / study.trials.rules.hardware_life
    if "cost" in study.result.metrics:
        yearly += study.per_year(trial.effect("cost").rise)
    return Estimate(yearly / hours.value, *sorted([yearly / hours.low, yearly / hours.high]))


def _money(study: Study) -> Callable[[float], str]:
    return partial(amount, "cost", currency=study.site.scenario.energy.currency)


def add_costs(study: Study, table: Table, tried: list[Trial]) -> None:
    """Give the table of these trials a column of costs, if any has a price."""
    if not any(map(_price, tried)):
        return
    money = _money(study)
    table.head.append("Cost of an hour of waiting saved")
    costs = [_cost_of_an_hour(study, trial) for trial in tried]
    for row, cost in zip(table.rows, [None, *costs], strict=True):
        row.append(
            Cell(money(cost.value), f"{money(cost.low)} to {money(cost.high)}") if cost else Cell(UNKNOWN)
        )
    years = study.trials.rules.hardware_life / YEAR
    electricity = "with" if "cost" in study.result.metrics else "without"
    table.note += f" Prices are spread over {years:.2g} years, {electricity} the electricity."


def free_rival(study: Study, purchase: Trial) -> Trial | None:
    """A change of settings that does about as much as a purchase: if possible, one that is advised."""
    rivals = [trial for trial in study.free_trials if trial.rivals(purchase)]
    choice = choose(study.free_trials)
    for advised in (choice.advised, choice.in_hindsight):
        if advised in rivals:
            return advised
    return max(rivals, key=lambda trial: (trial.is_worthwhile, trial.gain()), default=None)


def about_rival(rival: Trial) -> str:
    text = f"{rival.name}. With that, {_verdicts.wait_change(rival)}."
    if rival.breaches():
        return f"A free change does about as much or more: {text} But {next(objections(rival))}."
    return f"First try a free change that does about as much or more: {text}"


def about_capacity(study: Study, purchase: Trial) -> str:
    """That its gain is only that of a log of this length, in a sentence, or else ""."""
    if not study.trials.baseline.over_capacity:
        return ""
    if purchase.over_capacity:
        return "The cluster is over capacity even with it, so both waits would be longer in a longer log."
    return "Without it the cluster is over capacity, so today's wait would be longer in a longer log."


def _doubt_about_outages(study: Study, purchase: Trial) -> str:
    """How a purchase rests on outages, in a sentence, or else ""."""
    events = study.site.scenario.events
    stated = study.site.stated.get("events", {})
    inferred = [kind for kind in _CLOSURES if len(getattr(events, kind)) > len(stated.get(kind, []))]
    if inferred:
        without = {f"events.{kind}": stated.get(kind, []) for kind in inferred}
        changes = [
            Change("No inferred outages", without),
            Change(f"{purchase.name}, with no inferred outages", without | purchase.change.settings),
        ]
        tried = study.trials.run(changes)
        if len(tried) < len(changes) or not purchase.survives_in(replace(tried[1], baseline=tried[0].runs)):
            return "Its gain rests on outages that are only inferred from the log, so check those first."
    if (share := study.share_of_waiting("outage")) >= _MANY_OUTAGES:
        return f"But {share:.0%} of waiting is for outages, which new nodes may not escape."
    return ""


def finding(study: Study, trial: Trial, choice: Choice[Trial]) -> Finding:
    gain = _verdicts.wait_gain(study, trial)
    if cost := _cost_of_an_hour(study, trial):
        gain += f" Each hour saved costs {_verdicts.figure_with_range(trial, cost, _money(study))}."
    rival = free_rival(study, trial)
    for_outages = _doubt_about_outages(study, trial)
    doubts = [
        about_rival(rival) if rival else "",
        for_outages,
        about_capacity(study, trial),
        "It takes the jobs as they were. Users often submit more once waits are shorter.",
    ]
    steps = [
        "Buy the hardware, then change the NodeName and PartitionName lines of slurm.conf to match.",
        RESTART_FOR_NODES,
    ]
    found = _verdicts.finding(
        study,
        study.trials,
        trial,
        trial.name,
        gain,
        choice=choice,
        doubts=list(filter(None, doubts)),
        steps=steps,
        is_free=False,
    )
    # Being unsure also ranks it below the free change.
    if for_outages or (rival and not rival.breaches()):
        return replace(found, clear=False)
    return found
