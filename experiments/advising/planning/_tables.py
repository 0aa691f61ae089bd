"""The tables of a plan's page."""

from batchcast.experiments.advising.planning import _words
from batchcast.experiments.advising.planning._proposal import Proposal
from batchcast.experiments.advising.planning.appraisals import Appraisal
from batchcast.experiments.advising.planning.catalogue import Mix
from batchcast.experiments.reporting.words.amounts import (
    CO2,
    MINUS,
    UNKNOWN,
    amount,
    rounded,
    title,
    words,
)
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.reporting.words.verdicts import objections
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.units import counted, format_size

OVER_CAPACITY = "over capacity"


def years(proposal: Proposal) -> Table:
    """Each year's load and aim, with the purchase and without."""
    today = proposal.study.result.metrics
    options = {"Without": proposal.nothing, "With the purchase": proposal.choice}
    if not proposal.buys:
        options = {"As it is": proposal.nothing}
    in_use = f"{proposal.study.unit.title()}s in use"
    head = ["Year", "Jobs a year", *options, f"{in_use}, with it" if proposal.buys else in_use]
    jobs_today = rounded(proposal.study.per_year(today["jobs"]))
    values = [_today_cell(proposal), Cell(UNKNOWN)][: len(options)]
    rows = [[Cell("Today"), Cell(jobs_today), *values, Cell(f"{today['core_utilisation']:.0%}")]]
    choice = proposal.choice
    for year in choice.years:
        jobs = proposal.study.per_year(choice.value_in(year, "jobs"))
        values = [_year_cell(proposal, option, year) for option in options.values()]
        use = choice.value_in(year, "core_utilisation")
        rows.append([Cell(f"Year {year}"), Cell(rounded(jobs)), *values, Cell(f"{use:.0%}")])
    note = f"Under “{'” and “'.join(options)}” is the {words(proposal.goal)}"
    if any(cell.detail for row in rows for cell in row):
        note += ", with its range below it"
    return Table(head, rows, f"{note}. A queue that is over capacity keeps growing, so it has no mean wait.")


def _today_cell(proposal: Proposal) -> Cell:
    if proposal.value_today is None:
        return Cell(OVER_CAPACITY, alarming=True)
    return Cell(_words.value(proposal, proposal.value_today))


def _year_cell(proposal: Proposal, option: Appraisal, year: int) -> Cell:
    if year not in option.years_within_capacity:
        return Cell(OVER_CAPACITY, alarming=True)
    return Cell(_words.value(proposal, option.value_in(year)), _words.year_range(proposal, option, year))


def options(proposal: Proposal) -> Table:
    """Every purchase that was judged in all the years."""
    rows = []
    for option in proposal.decision.options:
        name = _words.purchase(proposal.catalogue, option.mix)
        over = option.over_capacity_from
        value = proposal.mean_value(option)
        rows.append(
            [
                Cell(name[0].upper() + name[1:], _standing(proposal, option)),
                Cell(_words.money(proposal, option.price)),
                Cell(UNKNOWN if value is None else _words.value(proposal, value)),
                Cell(f"from year {over}", alarming=True) if over else Cell("no"),
                Cell(amount("peak_kw", proposal.catalogue.full_kw(option.mix))),
            ]
        )
    head = ["Purchase", "Price", title(proposal.goal), "Over capacity", "Draw when full"]
    tried = counted(proposal.decision.tried, "purchase")
    note = f"The search replayed {tried}, and these in every year and draw."
    if proposal.horizon:
        note += f" The {words(proposal.goal)} is the mean up to year {proposal.horizon[-1]}."
    return Table(head, rows, note, marked=0)


def _standing(proposal: Proposal, option: Appraisal) -> str:
    target = proposal.table.target
    if option is proposal.decision.choice:
        return "the choice"
    if objection := next(objections(option), None):
        return objection
    if target is not None:
        year = option.misses_from(target)
        return f"misses the target from year {year}" if year else "keeps the target too"
    return "can't be told from the choice" if proposal.is_tied(option) else ""


def cases(proposal: Proposal) -> Table:
    """The choice under other loads."""
    rows = []
    for case in proposal.cases:
        over = case.choice.over_capacity_from
        if over:
            value = Cell(OVER_CAPACITY, f"from year {over}", alarming=True)
        else:
            value = Cell(_words.value(proposal, case.choice.value_in(proposal.table.years)))
        rows.append([Cell(case.name), Cell(*_words.case_verdict(proposal, case)), value])
    question = "Is it still the best buy?" if proposal.table.target is None else "Does it keep the target?"
    head = ["If", question, f"{title(proposal.goal)} in year {proposal.table.years}"]
    note = ""
    if proposal.table.target is None:
        note = (
            "The others move a third of the money to each offer in turn, or spend about half of it. They are "
            "replayed in the last year, or in the first that is over capacity."
        )
    return Table(head, rows, note, labels=2)


def ownership(proposal: Proposal) -> Table:
    """The price and the energy over all the years, with the purchase and without."""
    study = proposal.study
    both = (proposal.nothing, proposal.choice)

    def totals(metric: str) -> list[float]:
        return [sum(study.per_year(each.value_in(year, metric)) for year in each.years) for each in both]

    def row(name: str, metric: str, values: list[float]) -> list[Cell]:
        def spelled(value: float) -> str:
            if metric == "cost":
                return _words.money(proposal, value, is_estimate=True)
            return amount(metric, value).replace("core", study.unit)

        added = values[1] - values[0]
        sign = MINUS if added < 0 else "+"
        return [Cell(name), *(Cell(spelled(value)) for value in values), Cell(sign + spelled(abs(added)))]

    price = _words.money(proposal, proposal.choice.price)
    rows = [[Cell("Purchase"), Cell(UNKNOWN), Cell(price), Cell(f"+{price}")]]
    known = study.result.metrics
    if "cost" in known:
        electricity = totals("cost")
        rows.append(row("Electricity", "cost", electricity))
        rows.append(row("Together", "cost", [electricity[0], electricity[1] + proposal.choice.price]))
    has_overheads = study.site.scenario.energy.pue != 1
    energy = "facility_energy_kwh" if has_overheads else "energy_kwh"
    rows.append(row("Energy, with cooling" if has_overheads else "Energy", energy, totals(energy)))
    if "co2_kg" in known:
        rows.append(row(CO2, "co2_kg", totals("co2_kg")))
    rows.append(row("Work done", "work_core_h", totals("logged_work_core_h")))
    note = "Staff, space and service are not counted, and money is not discounted."
    if "cost" not in known:
        note += " No price of electricity was given, so its cost is left out."
    if study.assumed_basis:
        note += f" The energy rests on {study.assumed_basis}."
    head = [f"Over {counted(proposal.table.years, 'year')}", "Without", "With the purchase", "Difference"]
    return Table(head, rows, note, marked=2 if "cost" in known else None)


def offers(proposal: Proposal, mix: Mix) -> Table:
    """What was on offer, and how much of each is bought."""
    catalogue = proposal.catalogue
    rows = [
        [
            Cell(lot.name, _described(kind)),
            Cell(f"{lot.nodes:,}"),
            Cell(_words.money(proposal, lot.price)),
            Cell(f"{count:,}"),
            Cell(_words.money(proposal, count * lot.price)),
        ]
        for lot, kind, count in zip(catalogue.lots, catalogue.kinds, mix, strict=True)
    ]
    return Table(
        ["Offer", "Nodes in each", "Price of each", "Bought", "Spent"], rows, " ".join(proposal.left_out)
    )


def _described(kind: NodeGroup) -> str:
    facts = [] if kind.is_one_core_node else [counted(kind.cores, "core")]
    if kind.memory:
        facts.append(format_size(kind.memory))
    if kind.gpus:
        facts.append(counted(kind.gpus, "GPU"))
    if kind.speed != 1:
        facts.append(f"speed {kind.speed:g}")
    return ", ".join([*facts, f"{rounded(kind.full_watts())} W when full"])
