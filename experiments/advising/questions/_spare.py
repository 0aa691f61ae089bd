"""What the cluster has to spare: nodes to retire, and room for more load."""

from dataclasses import replace
from itertools import chain, takewhile

from batchcast.experiments.advising import _verdicts
from batchcast.experiments.advising._findings import Finding
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Change, Trial
from batchcast.experiments.advising.planning.catalogue import Machine
from batchcast.experiments.advising.planning.futures import Future, Outlook
from batchcast.experiments.advising.questions._kinds import main_kinds, nodes_in_words
from batchcast.experiments.comparing.choice import Choice, choose
from batchcast.experiments.comparing.thresholds import HARMLESS_RISE, TOLERABLE_RISE
from batchcast.experiments.reporting.words.amounts import listed
from batchcast.experiments.reporting.words.verdicts import objections
from batchcast.workloads.units import counted, format_duration

_RETIRED_SHARES = (0.1, 0.25)  # of a kind's nodes
_GROWTHS = (0.1, 0.2, 0.35, 0.5, 1.0)


def try_retirements(study: Study, machine: Machine) -> list[Trial]:
    """Fewer nodes of each main kind, in growing steps."""
    ladders = [_retirements(machine, place) for place in main_kinds(machine)]
    return list(chain(*study.trials.climb(ladders, _copes)))


def _retirements(machine: Machine, place: int) -> list[Change]:
    count = machine.groups[place].count
    steps = dict.fromkeys(max(round(share * count), 1) for share in _RETIRED_SHARES)
    return [
        Change(f"Retire {nodes_in_words(machine, place, nodes)}", machine.settings({place: count - nodes}))
        for nodes in steps
        if nodes < count
    ]


def try_more_load(study: Study) -> list[Trial]:
    """More of the same users' work, in growing steps."""
    ladder = []
    for growth in _GROWTHS:
        settings = Outlook(growth=growth).settings(study.site.scenario, Future(year=1, draw=0))
        settings["workload.load_from"] = "same-users"
        ladder.append(Change(f"{growth:.0%} more work", settings, 100 * (1 + growth)))
    (tried,) = study.trials.climb([ladder], _copes)
    return tried


def _copes(trial: Trial) -> bool:
    """Whether all jobs still run, and the mean wait has at most doubled or grown by a few minutes."""
    if trial.over_capacity or trial.effect("jobs_rejected").rise > 0:
        return False
    return trial.wait_rises_at_most(TOLERABLE_RISE)


def _bearable(loaded: list[Trial]) -> list[Trial]:
    """The steps of more load, up to the first whose range reaches beyond what the cluster copes with."""
    return list(
        takewhile(lambda trial: _copes(trial) and trial.wait_surely_rises_at_most(TOLERABLE_RISE), loaded)
    )


def headroom(loaded: list[Trial], may_have_room: bool) -> str:
    """How much more work the cluster can take, or else what a little more does."""
    first = loaded[0]
    if first.over_capacity:
        jobs = listed(first.over_capacity[:3])
        return f"With {first.name}, the cluster is over capacity: the queue of {jobs} keeps growing."
    bearable = _bearable(loaded)
    if not (bearable and may_have_room):
        return f"With {first.name}, {_verdicts.wait_change(first)}."
    rule = f"the mean wait may both double and grow by {format_duration(TOLERABLE_RISE.amount)}"
    if bearable == loaded:
        text = f"The cluster can take at least {bearable[-1].name} before {rule}."
    elif loaded[len(bearable)].over_capacity:
        text = f"The cluster can take about {bearable[-1].name} before it is over capacity."
    else:
        text = f"The cluster can take about {bearable[-1].name} before {rule}."
    if broken := next((trial for trial in bearable if trial.breaches()), None):
        text += f" But the bounds are stricter: with {broken.name}, {next(objections(broken))}."
    return text


def choose_retirement(study: Study, tried: list[Trial], loaded: list[Trial]) -> Choice[Trial]:
    """The one that saves the most energy, of those that do no harm anywhere in their range."""
    # Of several kinds of node, one may be idle while another is short.
    if len(study.groups) == 1 and not _bearable(loaded):
        return choose([])
    harmless = [trial for trial in tried if trial.wait_surely_rises_at_most(HARMLESS_RISE)]
    return choose([replace(trial, rules=trial.rules.minimising(_verdicts.ENERGY)) for trial in harmless])


def finding(study: Study, trial: Trial, choice: Choice[Trial]) -> Finding:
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
