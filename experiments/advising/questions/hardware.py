"""What should we buy or retire, and how much more load can the cluster take?"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any

from batchcast.experiments.advising import _verdicts
from batchcast.experiments.advising._curves import wait_curve
from batchcast.experiments.advising._findings import Answer, Finding
from batchcast.experiments.advising._study import YEAR, Study
from batchcast.experiments.advising._trials import Change, Trial
from batchcast.experiments.advising._verdicts import ENERGY, Estimate
from batchcast.experiments.calibration.machine import node_tables
from batchcast.experiments.comparing.choice import Choice, choose
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.comparing.thresholds import HARMLESS_RISE, TOLERABLE_RISE, WORTH_BUYING
from batchcast.experiments.reporting.words.amounts import MAX_NAME, UNKNOWN, amount, shortened
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.reporting.words.verdicts import objections, threshold_in_words
from batchcast.experiments.slurm.changes import RESTART_FOR_NODES
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.errors import suggest
from batchcast.workloads.units import GIB, WEEK, counted, format_duration

QUESTION = "What should we buy or retire?"

_STEPS = (0.1, 0.25)  # shares of a kind's nodes to add, and to take away
_LOADS = (1.1, 1.2, 1.35, 1.5, 2.0)
_MOST_KINDS = 3  # by cores; the one with the most GPUs is tried too
_SHORTEST_LOG = 2 * WEEK  # for a finding
_MANY_OUTAGES = 0.25  # of the waiting; in a replay, they close as many nodes as they did, and no more
_CLOSURES = ("outages", "maintenance", "reservations", "pauses")  # the events that keep nodes from jobs
_NO_PURCHASE = f"No purchase that was tried cuts the mean wait clearly, by {threshold_in_words(WORTH_BUYING)}"


@dataclass(frozen=True)
class _Option(Change):
    """A change of the hardware."""

    price: float | None = None  # of what it adds, if that is known
    bulk: float = 0.0  # what it adds, as a share of the cluster


def answer(study: Study) -> Answer:
    """Waits with more and fewer nodes of each main kind, with more memory, and under more load."""
    kinds = _kinds(study)
    ladders = [_resizings(study, number, sign) for number in kinds for sign in (-1, 1)]
    ladders += [_more_memory(study), _more_load(study)]
    *resized, with_memory, loaded = study.trials.climb(ladders, _copes)
    by_kind = {number: resized[2 * at][::-1] + resized[2 * at + 1] for at, number in enumerate(kinds)}
    tried = [trial for line in by_kind.values() for trial in line] + with_memory

    answer = Answer(missing=_missing(study), rests_on_waits=True)
    if study.span < _SHORTEST_LOG:
        answer.missing.append(f"A log of at least {format_duration(_SHORTEST_LOG)}, to buy or retire by.")
    is_sound = study.can_judge_waits and not study.doubt_about_nodes
    purchases = _choose_purchase(tried)
    retirements = _choose_retirement(study, tried, loaded)
    chosen = None
    if study.span < _SHORTEST_LOG or not is_sound:
        answer.sentences.append("These figures are too unsure to buy or retire by.")
    elif chosen := purchases.advised:
        answer.findings.append(_purchase_finding(study, chosen, purchases))
        answer.sentences.append(
            f"The purchase that helps most for its size: {chosen.name}. "
            f"With it, {_verdicts.wait_change(chosen)}."
        )
        if rival := _free_rival(study, chosen):
            answer.sentences.append(_about_rival(rival))
    elif blocked := [trial for trial in _helpful(tried) if trial.breaches()]:
        answer.sentences.append(
            f"Nothing yet. A purchase would cut the mean wait, but it breaks the limits. {blocked[0].name}, "
            f"and {next(objections(blocked[0]))}."
        )
    elif study.doubt_about_demand:
        answer.sentences.append("Retire nothing: the jobs that still wait may need the nodes that look idle.")
    elif study.doubt_about_waits:
        answer.sentences.append(f"Nothing yet. {_NO_PURCHASE}, and the waits are too unsure to retire by.")
    elif _rules_keep_nodes_idle(study):
        answer.sentences.append(
            f"Nothing yet. {_NO_PURCHASE}. Jobs wait mostly for the site's own rules, and idle nodes may be "
            "needed once those change."
        )
    elif chosen := retirements.advised:
        answer.findings.append(_retirement_finding(study, chosen, retirements))
        answer.sentences.append(
            f"Some nodes can be spared. {chosen.name}, and {_verdicts.wait_change(chosen)}."
        )
    else:
        answer.sentences.append(f"Nothing. {_NO_PURCHASE}, and no retirement is sure to save energy safely.")
    if study.doubt_about_demand:
        answer.sentences.append(study.doubt_about_demand)
    elif loaded:
        answer.sentences.append(_headroom(study, tried, loaded))

    lines = {study.groups[number].name: line for number, line in by_kind.items()}
    answer.pictures += wait_curve("Waits against nodes", "nodes of that kind, % of today's", 100, lines)
    answer.pictures += wait_curve("Waits against load", "work, % of today's", 100, {"load": loaded})
    answer.tables["Hardware"] = _hardware_table(study, tried, chosen)
    note = "The added jobs are copies of the same users' weeks, so limits on users cover them too."
    answer.tables["More load"] = _verdicts.waits_table(study.trials, loaded, note=note)
    return answer


def _rules_keep_nodes_idle(study: Study) -> bool:
    """Whether users notice their waits, and most of those are for a limit or a reservation."""
    is_noticed = (study.result.metrics[WAIT] or 0) >= TOLERABLE_RISE.amount
    return is_noticed and study.share_of_waiting("limit", "reservation") > 0.5


def _copes(trial: Trial) -> bool:
    """Whether all jobs still run, and the mean wait has at most doubled or grown by a few minutes."""
    return trial.effect("jobs_rejected").rise <= 0 and trial.wait_rises_at_most(TOLERABLE_RISE)


def _kinds(study: Study) -> list[int]:
    """The numbers of the groups that are worth trials."""
    groups = {number: group for number, group in enumerate(study.groups) if group.retired is None}
    by_cores = sorted(groups, key=lambda number: -groups[number].count * groups[number].cores)
    with_gpus = [number for number in groups if groups[number].gpus]
    by_gpus = sorted(with_gpus, key=lambda number: -groups[number].count * groups[number].gpus)
    return list(dict.fromkeys(by_cores[:_MOST_KINDS] + by_gpus[:1]))


def _node_settings(study: Study, key: str, values: dict[int, Any]) -> dict[str, Any]:
    """Give some groups a new value. Nodes that were only inferred are listed whole, for any scenario."""
    listed = study.site.scenario.cluster.nodes
    if study.site.states_nodes:
        places = [place for place, group in enumerate(listed) if group.count] or range(len(study.groups))
        return {f"cluster.nodes.{places[number]}.{key}": value for number, value in values.items()}
    needed = {"name", "count", "cores"}
    keys = (
        group.model_dump(exclude_defaults=True) | group.model_dump(include=needed) for group in study.groups
    )
    tables = node_tables([NodeGroup(**each) for each in keys])
    for number, table in enumerate(tables):
        table |= {name: list(value) for name, value in table.items() if isinstance(value, tuple)}
        table |= {key: values[number]} if number in values else {}
    return {"cluster.nodes": tables}


def _node_price(study: Study, group: NodeGroup) -> float | None:
    prices = study.trials.rules.node_price
    if not isinstance(prices, dict):
        return prices
    names = [each.name for each in study.groups]
    for name in (name for name in prices if name not in names):
        raise study.site.scenario.error(
            f"advice.node_price: no group is named {name!r}; {suggest(name, names)}"
        )
    return prices.get(group.name)


def _resizings(study: Study, number: int, sign: int) -> list[Change]:
    """More nodes of a kind, or with a negative sign fewer, in growing steps."""
    group = study.groups[number]
    # A group's name tells its nodes apart only if there are others, and if it says more than "nodes".
    is_named = len(study.groups) > 1 and group.name not in ("node", "nodes")
    noun = f'"{shortened(group.name, MAX_NAME)}" node' if is_named else "node"
    cores = sum(each.count * each.cores for each in study.groups)
    price = _node_price(study, group)
    options: list[Change] = []
    for nodes in dict.fromkeys(max(round(step * group.count), 1) for step in _STEPS):
        count = group.count + sign * nodes
        if count > 0:
            label = f"{'Add' if sign > 0 else 'Retire'} {counted(nodes, noun)}"
            settings = _node_settings(study, "count", {number: count})
            bulk = sign * nodes * group.cores / cores
            options.append(_Option(label, settings, 100 * count / group.count, price and price * nodes, bulk))
    return options


def _more_memory(study: Study) -> list[Change]:
    sizes = {number: group.memory for number, group in enumerate(study.groups) if group.memory}
    if not sizes or study.jobs["memory_requested_mib"].isna().all():
        return []
    settings = _node_settings(
        study, "memory", {number: math.ceil(2 * size) for number, size in sizes.items()}
    )
    added_gib = sum(study.groups[number].count * size for number, size in sizes.items()) / GIB
    price = study.trials.rules.memory_price_per_gib
    # Without prices, doubling the memory is taken to cost as much as a quarter more nodes.
    return [_Option("Double the nodes' memory", settings, price=price and price * added_gib, bulk=0.25)]


def _more_load(study: Study) -> list[Change]:
    today = study.site.scenario.workload.load
    return [
        Change(
            f"{load - 1:.0%} more work",
            {"workload.load": round(load * today, 6), "workload.load_from": "same-users"},
            100 * load,
        )
        for load in _LOADS
    ]


def _option(trial: Trial) -> _Option:
    assert isinstance(trial.change, _Option)
    return trial.change


def _helpful(tried: list[Trial]) -> list[Trial]:
    """The purchases that cut the mean wait by enough."""
    return [trial for trial in tried if _option(trial).bulk > 0 and trial.gains_at_least(WORTH_BUYING)]


def _choose_purchase(tried: list[Trial]) -> Choice[Trial]:
    """The one that cuts the most waiting for its price, or else for its size."""
    helpful = _helpful(tried)
    prices = {trial: price for trial in helpful if (price := _option(trial).price)}
    if len(prices) < len(helpful):
        prices = {trial: _option(trial).bulk for trial in helpful}
    return choose(helpful, prices.__getitem__)


def _choose_retirement(study: Study, tried: list[Trial], loaded: list[Trial]) -> Choice[Trial]:
    """The one that saves the most energy, of those that do no harm anywhere in their range."""
    # Of several kinds of node, one may be idle while another is short.
    if len(study.groups) == 1 and not _bearable(loaded):
        return choose([])
    fewer = [trial for trial in tried if _option(trial).bulk < 0]
    harmless = [trial for trial in fewer if trial.wait_surely_rises_at_most(HARMLESS_RISE)]
    return choose([replace(trial, rules=trial.rules.minimising(ENERGY)) for trial in harmless])


def _bearable(loaded: list[Trial]) -> list[Trial]:
    """The steps of more load, up to the first whose range reaches beyond what the cluster copes with."""
    return list(takewhile(lambda trial: trial.wait_surely_rises_at_most(TOLERABLE_RISE), loaded))


def _headroom(study: Study, tried: list[Trial], loaded: list[Trial]) -> str:
    """How much more work the cluster can take. One that is short of nodes today is not said to have room."""
    bearable = _bearable(loaded)
    if not bearable or _helpful(tried) or study.doubt_about_waits:
        return f"With {loaded[0].name}, {_verdicts.wait_change(loaded[0])}."
    most = f"{'at least' if len(bearable) == len(loaded) else 'about'} {bearable[-1].name}"
    rule = f"the mean wait may both double and grow by {format_duration(TOLERABLE_RISE.amount)}"
    text = f"The cluster can take {most} before {rule}."
    if broken := next((trial for trial in bearable if trial.breaches()), None):
        text += f" But the limits are stricter: with {broken.name}, {next(objections(broken))}."
    return text


def _missing(study: Study) -> list[str]:
    missing = []
    if study.trials.rules.node_price is None:
        missing.append("Prices, for the cost of an hour of waiting saved: set advice.node_price.")
    if not any(group.memory for group in study.groups):
        missing.append("The nodes' memory, to try more of it: set cluster.memory.")
    elif study.jobs["memory_requested_mib"].isna().all():
        missing.append("The jobs' memory requests, to try more memory.")
    if not study.knows_nodes:
        missing.append("The real nodes. These are inferred from the log; list yours under [[cluster.nodes]].")
    return missing


def _cost_of_an_hour(study: Study, trial: Trial) -> Estimate | None:
    """The price spread over the hardware's life, with its electricity, for each hour of waiting saved."""
    option = _option(trial)
    hours = _verdicts.hours_saved(study, trial)
    if option.price is None or option.bulk < 0 or trial.gain() <= 0 or hours.low <= 0:
        return None
    yearly = option.price * YEAR / study.trials.rules.hardware_life
    if "cost" in study.result.metrics:
        yearly += study.per_year(trial.effect("cost").rise)
    return Estimate(yearly / hours.value, *sorted([yearly / hours.low, yearly / hours.high]))


def _money(study: Study) -> Callable[[float], str]:
    return partial(amount, "cost", currency=study.site.scenario.energy.currency)


def _hardware_table(study: Study, tried: list[Trial], marked: Trial | None) -> Table:
    table = _verdicts.waits_table(study.trials, tried, marked)
    money = _money(study)
    costs = [_cost_of_an_hour(study, trial) for trial in tried]
    if any(_option(trial).price is not None for trial in tried):
        table.head.append("Cost of an hour of waiting saved")
        for row, cost in zip(table.rows, [None, *costs], strict=True):
            row.append(
                Cell(money(cost.value), f"{money(cost.low)} to {money(cost.high)}") if cost else Cell(UNKNOWN)
            )
        years = study.trials.rules.hardware_life / YEAR
        electricity = "with" if "cost" in study.result.metrics else "without"
        table.note += f" Prices are spread over {years:.2g} years, {electricity} the electricity."
    return table


def _free_rival(study: Study, purchase: Trial) -> Trial | None:
    """A change of settings that does about as much as a purchase: if possible, one that is advised."""
    rivals = [trial for trial in study.free_trials if trial.rivals(purchase)]
    choice = choose(study.free_trials)
    for advised in (choice.advised, choice.in_hindsight):
        if advised in rivals:
            return advised
    return max(rivals, key=lambda trial: (trial.is_worthwhile, trial.gain()), default=None)


def _about_rival(rival: Trial) -> str:
    text = f"{rival.name}. With that, {_verdicts.wait_change(rival)}."
    if rival.breaches():
        return f"A free change does about as much or more: {text} But {next(objections(rival))}."
    return f"First try a free change that does about as much or more: {text}"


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


def _purchase_finding(study: Study, trial: Trial, choice: Choice[Trial]) -> Finding:
    gain = _verdicts.wait_gain(study, trial)
    if cost := _cost_of_an_hour(study, trial):
        gain += f" Each hour saved costs {_verdicts.figure_with_range(trial, cost, _money(study))}."
    rival = _free_rival(study, trial)
    for_outages = _doubt_about_outages(study, trial)
    doubts = [
        _about_rival(rival) if rival else "",
        for_outages,
        "It takes the jobs as they were. Users often submit more once waits are shorter.",
    ]
    steps = [
        "Buy the hardware, then change the NodeName and PartitionName lines of slurm.conf to match.",
        RESTART_FOR_NODES,
    ]
    finding = _verdicts.finding(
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
    return replace(finding, clear=False) if for_outages or (rival and not rival.breaches()) else finding


def _retirement_finding(study: Study, trial: Trial, choice: Choice[Trial]) -> Finding:
    saving = _verdicts.yearly_saving(study, trial)
    gain = f"{saving}. That is idle energy, so it doesn't add to any saving from sleep."
    doubts = ["It takes the load as it was, and leaves less room for growth."]
    if study.still_waiting:
        jobs = counted(study.still_waiting, "job")
        doubts.append(f"It leaves out {jobs} that still waited, so check that none needs these nodes.")
    steps = [
        "Drain the nodes for some weeks first: scontrol update nodename=NAMES state=drain reason=retiring"
    ]
    return _verdicts.finding(
        study, study.trials, trial, trial.name, gain, choice=choice, doubts=doubts, steps=steps, is_free=False
    )
