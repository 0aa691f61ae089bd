"""Could some jobs wait for cleaner or cheaper hours? It is asked only where the rates vary."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from batchcast.experiments.advising import _verdicts
from batchcast.experiments.advising._findings import Answer, Finding
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Change, Trial
from batchcast.experiments.comparing.choice import Choice, choose
from batchcast.experiments.comparing.cohorts import DEFERRABLE, UNDEFERRED
from batchcast.experiments.comparing.rules import STARVED, UNDEFERRED_WAIT, MetricLimit
from batchcast.experiments.comparing.thresholds import NOTABLE_CHANGE
from batchcast.experiments.comparing.work_done import WORK
from batchcast.experiments.reporting.words.amounts import (
    NO_CLEAR_DIFFERENCE,
    amount,
    count,
    signed,
    signed_duration,
    title,
    words,
)
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.reporting.words.verdicts import from_to
from batchcast.workloads.units import HOUR, format_duration

QUESTION = "Could jobs wait for cleaner or cheaper hours?"

_SHORTEST_LIMIT = 2 * HOUR  # shorter jobs draw little, and someone is often waiting for them
_LONGEST_LIMITS = (12 * HOUR, 24 * HOUR)  # a job that runs for over a day meets every hour anyway
_DELAYS = (4 * HOUR, 12 * HOUR, 24 * HOUR)
# The holds lengthen waits on purpose. So the bound is on the waits of the jobs that are not held.
_LIMITS = {
    UNDEFERRED_WAIT: MetricLimit.model_validate({"max_increase": "5%"}),
    STARVED: MetricLimit(min=0),
    WORK: MetricLimit(min=0),  # what is held past the window's end is in the cost and the CO2 already
}
_CONSENT = (
    "The log can't tell whose jobs could really wait, so a saving takes the consent of all their users."
)
_IN_SLURM = (
    "Slurm has no single setting for this. Users can submit with --begin, or a script of your own can hold "
    "and release the jobs of a QOS that they choose."
)


class _Rate(NamedTuple):
    key: str  # under [energy]
    follow: str  # under [deferral]
    metric: str


_RATES = (_Rate("co2_kg_per_kwh", "co2", "co2_kg"), _Rate("price_per_kwh", "price", "cost"))


def is_asked(study: Study) -> bool:
    """Whether the scenario has a series of rates."""
    return bool(_series(study))


def answer(study: Study) -> Answer:
    """For each series, the mildest deferral that saves about the most."""
    if study.site.scenario.deferral:
        return Answer(
            ["The scenario defers jobs already."], missing=["Other delays: sweep deferral.max_delay."]
        )
    classes = _classes(study)
    if not classes:
        span = f"{format_duration(_SHORTEST_LIMIT)} to {format_duration(_LONGEST_LIMITS[-1])}"
        return Answer([f"No job has a time limit of {span}, and others have little to gain by waiting."])

    answer = Answer(rests_on_waits=True)
    for rate in _series(study):
        tried = study.trials.run(_changes(classes, rate), rate.metric, _LIMITS)
        choice = choose(tried)
        if best := choice.advised:
            answer.findings.append(_finding(study, best, choice))
            answer.sentences.append(f"{best.name}: that saves {_saving(study, best)}. {_delays(study, best)}")
        elif tried:
            answer.sentences.append(_too_little(tried, rate.metric))
        answer.tables[f"Delays that were tried, for {words(rate.metric)}"] = _table(study, tried, rate, best)
    answer.sentences += [_CONSENT, _IN_SLURM]
    return answer


def _series(study: Study) -> list[_Rate]:
    return [rate for rate in _RATES if isinstance(getattr(study.site.scenario.energy, rate.key), str)]


def _classes(study: Study) -> list[float]:
    """The longest time limits of the jobs to hold. Each takes in more jobs than the one before."""
    by_count: dict[int, float] = {}
    for longest in _LONGEST_LIMITS:
        by_count.setdefault(int(study.jobs["time_limit"].between(_SHORTEST_LIMIT, longest).sum()), longest)
    return [longest for jobs, longest in by_count.items() if jobs]


def _changes(classes: Sequence[float], rate: _Rate) -> Iterator[Change]:
    """The shorter delays come first, so that they win a tie."""
    for delay in _DELAYS:
        for longest in classes:
            limits = {"min": _hours(_SHORTEST_LIMIT), "max": _hours(longest)}
            settings: dict[str, Any] = {
                "deferral": {
                    "match": {"time_limit": limits},
                    "max_delay": _hours(delay),
                    "follow": rate.follow,
                }
            }
            jobs = f"jobs that ask for {_SHORTEST_LIMIT / HOUR:g} to {longest / HOUR:g} h"
            yield Change(f"Hold {jobs} for up to {delay / HOUR:g} h", settings, delay)


def _hours(seconds: float) -> str:
    return f"{seconds / HOUR:g}h"


def _saving(study: Study, trial: Trial) -> str:
    """Such as "3.1% of the CO2, or 12.0 t a year (with assumed watts)"."""
    effect = trial.effect(trial.rules.goal)
    yearly = amount(effect.metric, study.per_year(-effect.rise), study.site.scenario.energy.currency)
    return f"{effect.cut:.1%} of the {words(effect.metric)}, or {yearly} a year{study.with_assumed}"


def _delays(study: Study, trial: Trial) -> str:
    """What it costs the jobs that may be held, and the others."""
    cohorts = trial.runs[0].cohorts
    sentences = []
    if held := cohorts.get(DEFERRABLE):
        jobs = f"{count(held.jobs, 'job')}, {held.jobs / len(study.jobs):.0%} of all"
        sentences.append(f"It concerns {jobs}, and their mean wait {from_to(held.wait)}.")
    if others := cohorts.get(UNDEFERRED):
        sentences.append(f"That of the other jobs {from_to(others.wait)}.")
    return " ".join(sentences)


def _too_little(tried: Sequence[Trial], metric: str) -> str:
    text = f"No delay saves {NOTABLE_CHANGE:.0%} of the {words(metric)} within the bounds."
    cut = max(trial.effect(metric).cut for trial in tried)
    return f"{text} The most that any saves is {cut:.1%}." if cut > 0 else text


def _finding(study: Study, trial: Trial, choice: Choice[Trial]) -> Finding:
    """It is never clear, since it takes the users' consent."""
    gain = _verdicts.sentence(f"it saves {_saving(study, trial)}")
    doubts = [_CONSENT]
    if study.doubt_about_waits:
        doubts.append(_verdicts.sentence(f"when jobs run is unsure, since {study.doubt_about_waits}"))
    found = _verdicts.finding(
        study, study.trials, trial, trial.name, gain, choice=choice, doubts=doubts, steps=[_IN_SLURM]
    )
    return replace(found, clear=False, is_free=False, cost=_delays(study, trial))


def _table(study: Study, tried: Sequence[Trial], rate: _Rate, best: Trial | None) -> Table:
    currency = study.site.scenario.energy.currency
    rows = []
    for trial in tried:
        effect = trial.effect(rate.metric)
        yearly = amount(rate.metric, study.per_year(abs(effect.rise)), currency)
        saving = Cell(signed(-effect.cut), f"{yearly} a year")
        waits = (_wait_cell(trial, name) for name in (DEFERRABLE, UNDEFERRED))
        rows.append([_verdicts.label_cell(trial), saving, *waits])
    head = ["Change", title(rate.metric), "Mean wait of those jobs", "Mean wait of the others"]
    note = (
        "A wait includes the hold, so only the other jobs' mean wait has a bound. Work that is held past the "
        "end of the log is no saving."
    )
    return Table(head, rows, note, marked=tried.index(best) if best else None)


def _wait_cell(trial: Trial, name: str) -> Cell:
    cohort = trial.runs[0].cohorts.get(name)
    if cohort is None:
        return Cell(amount(UNDEFERRED_WAIT, None))
    wait = cohort.wait
    detail = signed_duration(wait.rise) if wait.is_clear else NO_CLEAR_DIFFERENCE
    return Cell(format_duration(wait.after), detail, name == UNDEFERRED and trial.breaks(UNDEFERRED_WAIT))
