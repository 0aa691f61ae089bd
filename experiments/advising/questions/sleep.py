"""Should idle nodes sleep, and after how long in each partition?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batchcast.experiments.advising import _verdicts
from batchcast.experiments.advising._findings import Answer, Finding
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Change, Trial
from batchcast.experiments.advising._verdicts import ENERGY
from batchcast.experiments.comparing.choice import Choice, choose
from batchcast.experiments.comparing.rules import BOOTS
from batchcast.experiments.comparing.thresholds import IDLE_TIMEOUTS, NOTABLE_CHANGE
from batchcast.experiments.reporting.words.amounts import CO2, MAX_NAME, amount, shortened, signed
from batchcast.experiments.reporting.words.ranges import RANGE_NOTE
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.scenarios.assembly import transform
from batchcast.experiments.scenarios.events import site_rules
from batchcast.policies.power.saving import PowerSaving
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.table.intervals import overlap
from batchcast.workloads.table.load import slot_loads
from batchcast.workloads.units import DAY, HOUR, counted, format_duration, parse_duration

QUESTION = "Should idle nodes sleep?"

_POOL_TIMEOUTS = IDLE_TIMEOUTS[1::2]  # fewer, since each takes a replay for each pool
_NEVER = "inf"
_MUCH_IDLE_TIME = 0.1  # a share of it that, if it is in doubt, makes a saving unsure
_MOST_POOLS = 4  # the smaller ones take the timeout that suits the whole cluster


@dataclass(frozen=True)
class _Pool:
    """Nodes that are in the same partitions. Slurm can't give them different timeouts."""

    partitions: tuple[str, ...]
    groups: tuple[NodeGroup, ...]

    @property
    def nodes(self) -> int:
        return sum(group.count for group in self.groups)

    @property
    def name(self) -> str:
        return shortened(", ".join(self.partitions) or "no partition", MAX_NAME)


def answer(study: Study) -> Answer:
    """The best timeout for the whole cluster, or for each partition if that is better."""
    trials = study.energy_trials
    metrics = trials.baseline.metrics
    idle = (metrics["energy_idle_kwh"] or 0) / (metrics[ENERGY] or 1)
    answer = Answer([f"Idle nodes take {idle:.0%} of the nodes' energy."], list(_missing(study)))
    tried = trials.run((_one_timeout(study, timeout) for timeout in IDLE_TIMEOUTS), ENERGY)
    choice = choose(tried)

    pools = _pools(study)
    if len(pools) > 1:
        uniform = choice.advised
        default = uniform.change.settings["power.idle_time"] if uniform else _NEVER
        alone = {pool: _alone(study, pool, default) for pool in pools[:_MOST_POOLS]}
        # Any saving will do, since a small pool's is a small share of the whole cluster's energy.
        chosen = {pool: choose(each).however_small for pool, each in alone.items()}
        timeouts = {pool: _timeout_of(trial) if trial else _NEVER for pool, trial in chosen.items()}
        combined = trials.run([_by_pool(study, "A timeout for each partition", timeouts, default)], ENERGY)
        tried += combined
        with_default = {
            pool: trial for pool in alone for trial in alone[pool] if _timeout_of(trial) == default
        }
        mixed = choose(combined)
        saves_more = mixed.advised and uniform and mixed.advised.outgains(uniform)
        if len(with_default) < len(alone) or saves_more:
            choice = mixed
        else:
            chosen = dict(with_default)
        if choice.advised:
            answer.tables["By partition"] = _pools_table(study, chosen, len(pools))

    if best := choice.advised:
        answer.findings.append(_finding(study, best, choice))
        answer.sentences.append(f"{best.name} saves {_verdicts.yearly_saving(study, best)}.")
        answer.tables |= _verdicts.groups_table(best)
    else:
        answer.sentences.append(
            f"No timeout saves {NOTABLE_CHANGE:.0%} of today's energy within the bounds, once its boots are "
            "paid for, so leave it as it is."
        )
    answer.tables = {"Timeouts that were tried": _timeouts_table(study, tried, best)} | answer.tables
    return answer


def _missing(study: Study) -> list[str]:
    energy = study.site.scenario.energy
    watts = "The nodes' own watts: set cluster.idle_watts and cluster.peak_watts."
    if study.assumes_only_idle_watts:
        watts = "An idle node's watts, which jobs' meters don't show: set cluster.idle_watts."
    wanted = {
        watts: study.watts_assumed,
        "A price, for money: set energy.price_per_kwh.": energy.price_per_kwh is None,
        f"A rate, for {CO2}: set energy.co2_kg_per_kwh.": energy.co2_kg_per_kwh is None,
    }
    return [text for text, is_missing in wanted.items() if is_missing] + study.missing_gpus


def _power(study: Study) -> dict[str, Any]:
    return study.result.summary["scenario"]["power"]


def _timeout_policy(study: Study, idle_time: str) -> dict[str, Any]:
    """The settings of a plain timeout. The nodes that the site keeps on, and its rates, stay."""
    power = _power(study)
    if power["policy"].lower() in ("always-on", "timeout"):
        own_times: dict[str, Any] = {"power.idle_times": {}} if power.get("idle_times") else {}
        return {"power.policy": "timeout", "power.idle_time": idle_time} | own_times
    kept = {key: power[key] for key in PowerSaving.__dataclass_fields__ if key in power}
    return {"power": kept | {"policy": "timeout", "idle_times": {}}, "power.idle_time": idle_time}


def _one_timeout(study: Study, timeout: str) -> Change:
    seconds = _seconds(timeout)
    return Change(f"A timeout of {_spelled(timeout)}", _timeout_policy(study, timeout), seconds)


def _pools(study: Study) -> list[_Pool]:
    """The largest first. There is one, unless the groups' names tell the partitions apart."""
    members: dict[tuple[str, ...], list[NodeGroup]] = {}
    for group in study.groups:
        members.setdefault(tuple(sorted(group.partitions)), []).append(group)
    if len({group.name for group in study.groups}) < len(study.groups):
        return [_Pool((), tuple(study.groups))]
    pools = [_Pool(partitions, tuple(groups)) for partitions, groups in members.items()]
    return sorted(pools, key=lambda pool: -sum(group.count * group.watts("idle") for group in pool.groups))


def _by_pool(study: Study, label: str, timeouts: dict[_Pool, str], default: str, size: float = 0) -> Change:
    """Every group is named, since a name may also be that of a partition, and would then reach others."""
    times = {group.name: default for group in study.groups}
    times |= {group.name: timeout for pool, timeout in timeouts.items() for group in pool.groups}
    usual = default if default != _NEVER else max(times.values(), key=_seconds)
    settings = _timeout_policy(study, usual)
    if all(name.replace("-", "_").isidentifier() for name in times):
        return Change(label, settings | {f"power.idle_times.{name}": times[name] for name in times}, size)
    return Change(label, settings | {"power.idle_times": times}, size)


def _alone(study: Study, pool: _Pool, default: str) -> list[Trial]:
    """Trials in which no other nodes sleep, so that all boots and savings are this pool's.

    Those in which it boots too often are left out: the mean over all nodes would hide a small pool's boots.
    """
    timeouts = [timeout for timeout in IDLE_TIMEOUTS if timeout in (*_POOL_TIMEOUTS, default)]
    changes = [_by_pool(study, timeout, {pool: timeout}, _NEVER) for timeout in timeouts]
    trials = study.energy_trials
    tried = trials.run(changes, ENERGY)
    if _power(study)["policy"].lower() != "always-on":
        no_sleep = trials.run([_by_pool(study, "No sleep", {}, _NEVER)])
        tried = [replace(trial, baseline=awake.runs) for awake in no_sleep for trial in tried]
    return [
        replace(trial, sleeping_nodes=pool.groups)
        for trial in tried
        if _pool_boots(study, pool, trial) <= trial.rules.most_boots
    ]


def _timeout_of(trial: Trial) -> str:
    """That of a trial from `_alone`."""
    return trial.name


def _pool_boots(study: Study, pool: _Pool, trial: Trial) -> float:
    return trial.effect("boots").after / pool.nodes / (study.span / DAY)


def _finding(study: Study, trial: Trial, choice: Choice[Trial]) -> Finding:
    when = f"after {_spelled(trial.change.settings['power.idle_time'])}"
    if not trial.change.size:
        when = "after a timeout for each partition"
    action = f"Switch idle nodes off {when}"
    saving = _verdicts.yearly_saving(study, trial)
    gain = f"{saving}. A node boots {trial.effect(BOOTS).after:.2g} times a day on average."
    doubts = []
    if study.doubt_about_nodes:
        doubts.append(study.doubt_about_nodes)
        action = f"If the nodes are as inferred, switch idle ones off {when}"
    elif not study.knows_nodes:
        doubts.append("The nodes are inferred from the log, and larger ones would be idle less often.")
    of_idle_time = list(_doubts_about_idle_time(study))
    doubts += of_idle_time
    finding = _verdicts.finding(study, study.energy_trials, trial, action, gain, choice=choice, doubts=doubts)
    return replace(finding, clear=False) if study.doubt_about_nodes or of_idle_time else finding


def _doubts_about_idle_time(study: Study) -> Iterator[str]:
    """Why much of the time in which nodes look idle may not have been."""
    in_outages = _share_in_inferred_outages(study)
    if in_outages >= _MUCH_IDLE_TIME:
        yield (
            f"{in_outages:.0%} of the idle time is in outages that are inferred from the log. If those nodes "
            "were off or not there, they have nothing to save."
        )
    lacking, full_at = _share_lacking_at_first(study)
    if lacking >= _MUCH_IDLE_TIME:
        yield (
            f"{lacking:.0%} of the idle time may not have been: the log begins on an emptier cluster than "
            "usual, as where the jobs that were already running are missing. To judge by the later time "
            f'alone, set scheduler.policy = "recorded" and measure.from = "{math.ceil(full_at / HOUR)}h".'
        )


def _share_lacking_at_first(study: Study) -> tuple[float, float]:
    """The work that a log lacks while its cluster fills, over the idle core-time; and when it is full.

    It goes by the recorded starts, since a replay fills the gap with waiting jobs, and is idle later instead.
    """
    begin, end = study.result.summary["window"]
    jobs = study.result.jobs.dropna(subset="start")
    runtimes = jobs["runtime"].to_numpy()
    widths = jobs["cores"].to_numpy()
    recorded = jobs["recorded_start"].fillna(jobs["start"]).to_numpy()
    replayed = recorded if study.is_far else jobs["start"].to_numpy()
    cores = sum(group.count * group.cores for group in study.groups)
    first = recorded.min()
    edges = np.arange(first, end + HOUR, HOUR)
    loads, _ = slot_loads(recorded, recorded + runtimes, widths, cores, edges)
    usual = np.median(loads[edges[1:] > begin])
    # A job from before the log is taken to run for no longer than the longest in it.
    full_at = min(edges[np.argmax(loads >= usual)], first + runtimes.max())

    def lacking(starts: np.ndarray, until: float) -> float:
        return usual * cores * (until - first) - widths @ overlap(starts, starts + runtimes, (first, until))

    before_window = lacking(replayed, np.clip(begin, first, full_at))
    idle = (1 - study.result.metrics["core_utilisation"]) * cores * study.span
    share = (lacking(recorded, full_at) - before_window) / idle if idle else 0.0
    return min(share, 1), full_at


def _share_in_inferred_outages(study: Study) -> float:
    """That of the idle core-time. A replay keeps such nodes on, and so counts their sleep as a saving."""
    scenario = study.site.scenario
    stated = len(study.site.stated.get("events", {}).get("outages", []))
    inferred = [event.model_dump(exclude_unset=True) for event in scenario.events.outages[stated:]]
    inputs = study.trials.runs.inputs
    log = inputs.log(scenario)
    if not (inferred and log):
        return 0.0
    scenario = scenario.with_settings(
        {"events": {"count_from": scenario.events.count_from, "outages": inferred}}
    )
    cores = np.repeat([group.cores for group in study.groups], [group.count for group in study.groups])
    closed = 0.0
    for closure in site_rules(scenario, transform(scenario, log, inputs.selector), study.groups).closures:
        if closure.periods and not closure.announced:
            begins, ends = np.transpose(closure.periods)
            seconds = overlap(begins, ends, study.result.summary["window"]).sum()
            closed += seconds * sum(cores[nodes].sum() for nodes in closure.nodes)
    idle = (1 - study.result.metrics["core_utilisation"]) * cores.sum() * study.span
    return min(closed / idle, 1) if idle else 0.0


def _yearly_cells(study: Study, trial: Trial) -> dict[str, Cell]:
    """What a trial saves in a year, by the title of its column."""
    titles = {ENERGY: "Saved a year", "cost": "Money a year", "co2_kg": f"{CO2} a year"}
    currency = study.site.scenario.energy.currency
    return {
        title: Cell(amount(metric, study.per_year(-trial.effect(metric).rise), currency))
        for metric, title in titles.items()
        if metric in trial.runs[0].metrics
    }


def _timeouts_table(study: Study, tried: list[Trial], best: Trial | None) -> Table:
    rows = [
        {
            "Change": _verdicts.label_cell(trial),
            "Energy": Cell(signed(-trial.effect(ENERGY).cut)),
            **_yearly_cells(study, trial),
            "Boots a node a day": Cell(f"{trial.effect(BOOTS).after:.2f}", "", trial.breaks(BOOTS)),
            "Jobs that wait for a boot": Cell(
                amount("boot_wait_share", trial.effect("boot_wait_share").after)
            ),
            "Mean wait": _verdicts.wait_cell(trial),
        }
        for trial in tried
    ]
    cost = format_duration(study.trials.rules.boot_cost)
    note = f"The choice counts each boot as {cost} of idling, for wear and for boots that fail."
    if study.is_far:
        note += " The waits are replayed from the recorded starts."
    note += f" {RANGE_NOTE}"
    if study.assumes_only_idle_watts:
        note += " The idle watts are assumed, and the saving is in proportion to them."
    elif study.watts_assumed:
        note += " The watts are assumed, so rely on the percentages."
    return Table(
        list(rows[0]) if rows else [],
        [list(row.values()) for row in rows],
        note,
        marked=tried.index(best) if best else None,
    )


def _pools_table(study: Study, chosen: dict[_Pool, Trial | None], pools: int) -> Table:
    sleeping = [trial for trial in chosen.values() if trial]
    savings = list(_yearly_cells(study, sleeping[0])) if sleeping else []
    rows = []
    for pool, trial in chosen.items():
        row = [Cell(pool.name, counted(pool.nodes, "node")), Cell("stay on")]
        if trial:
            row[1] = Cell(_spelled(_timeout_of(trial)))
            row += [*_yearly_cells(study, trial).values(), Cell(f"{_pool_boots(study, pool, trial):.2f}")]
            row.append(Cell(f"{trial.effect('boot_wait_share').after * len(study.jobs):,.0f}"))
        rows.append(row + [Cell("")] * (len(savings) + 4 - len(row)))
    note = "Each row is from a replay in which only these nodes sleep, against one in which none do."
    if pools > len(chosen):
        note += f" The other {pools - len(chosen)} sets of nodes are smaller, and take the common timeout."
    head = ["Nodes of", "Timeout", *savings, "Boots a node a day", "Jobs that wait for a boot"]
    return Table(head, rows, note)


def _seconds(timeout: str) -> float:
    return float(parse_duration(timeout))  # type: ignore[arg-type]


def _spelled(timeout: str) -> str:
    """Such as "30 min" for "30min"."""
    return "never" if math.isinf(_seconds(timeout)) else timeout.replace("min", " min").replace("h", " h")
