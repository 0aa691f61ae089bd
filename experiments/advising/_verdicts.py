"""Put a trial into words: what it gains, what it costs users, and how sure that is."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from batchcast.experiments.advising._findings import Finding
from batchcast.experiments.advising._study import YEAR, Study
from batchcast.experiments.advising._trials import Trial, Trials
from batchcast.experiments.advising.folder import RECORDED
from batchcast.experiments.comparing.choice import Choice
from batchcast.experiments.comparing.noise import LOST_TIME, WAIT
from batchcast.experiments.comparing.thresholds import NOTABLE_ENERGY
from batchcast.experiments.comparing.verdict import HALVES
from batchcast.experiments.files.text import printable
from batchcast.experiments.reporting.words.amounts import (
    CO2,
    MAX_NAME,
    NO_CLEAR_DIFFERENCE,
    amount,
    listed,
    rounded,
    shortened,
    signed,
    signed_duration,
    words,
)
from batchcast.experiments.reporting.words.groups import changes_table, clearest
from batchcast.experiments.reporting.words.ranges import RANGE_NOTE, cut_range, range_detail, where
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.reporting.words.verdicts import (
    objections,
    winners_and_losers,
    with_range,
)
from batchcast.experiments.runs.fidelity import NEAR_MEAN_WAIT, NEGLIGIBLE_WAIT_S, follows_log
from batchcast.experiments.runs.sweep_result import RATIO_COLUMNS
from batchcast.experiments.slurm.changes import SlurmChanges, changes_between
from batchcast.workloads.units import HOUR, WEEK, format_duration

ENERGY = "energy_kwh"
_TAIL = "wait_p95_s"

_GROUP_ROWS = 4  # of the losers, and as many of the gainers
_USUAL_SPAN = 4 * WEEK
_HINDSIGHT = "It is the best only in hindsight, with the whole log in view, so check it on a later one."
_YEARLY = {
    ENERGY: "saved_kwh_per_year",
    "facility_energy_kwh": "saved_facility_kwh_per_year",
    "cost": "saved_cost_per_year",
    "co2_kg": "saved_co2_kg_per_year",
}


class Estimate(NamedTuple):
    """A figure that follows from a cut in waits: in the replay, and at the ends of the cut's range."""

    value: float
    low: float
    high: float


def finding(
    study: Study,
    trials: Trials,
    trial: Trial,
    action: str,
    gain: str,
    *,
    choice: Choice[Trial] | None = None,
    doubts: Sequence[str] = (),
    steps: Sequence[str] = (),
    is_free: bool = True,
) -> Finding:
    """A finding from one of these trials, which a `choice` may have picked among several.

    `steps` says what to do, where that is no setting of Slurm.
    """
    goal = trial.rules.goal
    clear = trial.holds_up
    if choice and not (choice.confirmed and trial is choice.pick):
        clear = False
        doubts = [_HINDSIGHT, *doubts]
    if study.doubt_about_demand:
        clear = False
        doubts = [study.doubt_about_demand, *doubts]
    if goal == WAIT and study.doubt_about_waits:
        clear = False
        doubts = [sentence(f"it is unsure, since {study.doubt_about_waits}"), *doubts]
    if trial.may_harm:
        clear = False
        doubts = ["The range of the mean wait reaches far beyond its bound, so watch the waits.", *doubts]
    before = dict(trial.baseline[0].scenario)
    by_hand = SlurmChanges([], [], [], [printable(step) for step in steps])
    slurm = by_hand if steps else changes_between(before, dict(trial.runs[0].scenario))
    # Halving a wait of two minutes matters less than halving one of hours.
    weight = min(trial.effect(WAIT).before / HOUR, 1) if goal == WAIT else 1
    cut = trial.effect(goal).cut
    percent = "over 99%" if cut > 0.99 else f"{cut:.0%}"
    if goal == WAIT and trial.wait_ratio and trial.wait_ratio.is_gain:
        percent = cut_range(trial.wait_ratio)
    return Finding(
        action=action,
        effect=f"cut the mean wait by {percent}" if goal == WAIT else f"save {percent} of the {words(goal)}",
        settings=trial.change.settings,
        scenario=trials.file,
        clear=clear,
        gain=gain,
        cost=_cost_to_users(trial, goal),
        sureness=" ".join([*_sureness(study, trials, trial, goal), *doubts]),
        slurm=slurm,
        figures=_figures(study, trial, goal),
        worth=cut * weight,
        is_free=is_free,
    )


def _figures(study: Study, trial: Trial, goal: str) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    # A change in scheduling moves work across the window's end, which is no saving.
    if goal == ENERGY and trial.effect(ENERGY).cut >= NOTABLE_ENERGY:
        known = (metric for metric in _YEARLY if metric in trial.runs[0].metrics)
        figures = {_YEARLY[metric]: round(study.per_year(-trial.effect(metric).rise), 3) for metric in known}
        if study.site.scenario.energy.pue == 1:
            figures.pop(_YEARLY["facility_energy_kwh"])
        figures["saved_share"] = round(trial.effect(ENERGY).cut, 4)
        figures["watts_assumed"] = study.watts_assumed
        figures["boots_per_node_day"] = round(trial.effect("boots_per_node_day").after, 3)
    elif goal in ("cost", "co2_kg"):
        saving = trial.effect(goal)
        figures = {_YEARLY[goal]: round(study.per_year(-saving.rise), 3), "saved_share": round(saving.cut, 4)}
        figures["watts_assumed"] = study.watts_assumed
    waits = {"wait_mean_before_s": trial.effect(WAIT).before, "wait_mean_s": trial.effect(WAIT).after}
    return figures | {name: round(seconds, 1) for name, seconds in waits.items()} | ratio_figures(trial)


def ratio_figures(trial: Trial) -> dict[str, float | None]:
    """The ratio of mean waits and its range, for advice.json. They are null if no job waits today."""
    if trial.wait_ratio is None:
        return dict.fromkeys(RATIO_COLUMNS)
    return {name: round(value, 4) for name, value in zip(RATIO_COLUMNS, trial.wait_ratio, strict=True)}


def yearly_saving(study: Study, trial: Trial) -> str:
    """Such as "120 MWh a year (assumed watts), 24.0 k EUR and 36.0 t of CO2"."""
    energy = study.site.scenario.energy

    def saved(metric: str) -> str:
        return amount(metric, study.per_year(-trial.effect(metric).rise), energy.currency)

    text = f"{saved(ENERGY)} a year"
    if energy.pue != 1:
        text += f", or {saved('facility_energy_kwh')} with cooling and other overheads"
    nouns = {"cost": "in electricity", "co2_kg": f"of {CO2}"}
    others = [f"{saved(metric)} {noun}" for metric, noun in nouns.items() if metric in trial.runs[0].metrics]
    if others:
        text += f": {' and '.join(others)}"
    return text + study.with_assumed


def wait_change(trial: Trial, metric: str = WAIT) -> str:
    """Such as "the replayed mean wait falls by 40%, from 5 h to 3 h", with its range."""
    change = with_range(trial.effect(metric))
    if follows_log(trial.baseline[0].scenario):
        return f"the {words(metric)}, replayed from the recorded starts, {change}"
    return f"the replayed {words(metric)} {change}"


def wait_gain(study: Study, trial: Trial) -> str:
    """The cut in waits, for each job and in all."""
    hours = figure_with_range(trial, hours_saved(study, trial), rounded, " hours less a year")
    return f"{sentence(wait_change(trial))} In all, jobs wait {hours}."


def hours_saved(study: Study, trial: Trial) -> Estimate:
    """The hours of waiting that a clear cut saves in a year, summed over the jobs."""
    wait = trial.effect(WAIT)
    rise = -wait.cut * wait.at_site
    most, least = wait.rise_at_site or (rise, rise)
    jobs_a_year = study.per_year(len(study.jobs))
    return Estimate(*(-each * jobs_a_year / HOUR for each in (rise, least, most)))


def figure_with_range(trial: Trial, figure: Estimate, spell: Callable[[float], str], unit: str = "") -> str:
    """Such as "170 hours less a year (at the real site, between 90 and 210)"."""
    value, low, high = map(spell, figure)
    if low == value == high:
        return f"{value}{unit}"
    return f"{value}{unit} ({where(trial.effect(WAIT))}, between {low} and {high})"


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _cost_to_users(trial: Trial, goal: str) -> str:
    parts = []
    if trial.effect("boot_wait_share").rise > 0:
        share = trial.effect("boot_wait_share").after
        delay = format_duration(trial.effect("boot_wait_mean_s").after / share)
        parts.append(f"{amount('boot_wait_share', share)} of jobs wait for a boot, for {delay} on average")
    if goal != WAIT:
        parts.append(wait_change(trial))
    if trial.effect(LOST_TIME).rise > 0.5:  # a fraction of a second costs nobody anything
        parts.append(f"with attempts that are killed, {wait_change(trial, LOST_TIME)}")
    return " ".join([*map(sentence, parts), *winners_and_losers(trial.groups)])


def _sureness(study: Study, trials: Trials, trial: Trial, goal: str) -> Iterator[str]:
    earlier, later = (signed(-trial.effect(goal, half).cut) for half in HALVES)
    halves = f"{earlier} in the earlier half of the log and {later} in the later"
    yield f"In the replay, the {words(goal)} changes by {halves}."
    held_out = study.held_out
    if trials is study.recorded_trials:
        yield "It is measured on the log's own start times, so it doesn't rest on the replay's waits."
        slip = trial.effect("slip_mean_s").before
        if slip > max(NEAR_MEAN_WAIT * trial.effect("recorded_wait_mean_s").before, NEGLIGIBLE_WAIT_S):
            yield f"But those don't quite fit these nodes: a job starts {format_duration(slip)} late."
    elif not study.is_checked:
        yield "The log has no start times to check the replay by."
    elif goal == WAIT and held_out and held_out.is_poor(trial.effect(WAIT).at_site):
        yield f"On held-out weeks, the replay's waits are {held_out.error:,.0%} off."
    if study.span < _USUAL_SPAN:
        yield f"The log covers only {format_duration(study.span)}, which may not be typical."


def scaling_note(study: Study) -> str:
    """How yearly figures were made."""
    span = format_duration(study.span)
    if study.span < YEAR:
        return f"The log covers {span}. Yearly figures are scaled up from that to a whole year."
    return f"Yearly figures are the mean over the log's {span}."


def wait_cell(trial: Trial, metric: str = WAIT) -> Cell:
    """A wait, over its change from the baseline."""
    if trial.over_capacity:
        return _over_capacity_cell(trial.over_capacity, metric, trial.breaks(metric))
    effect = trial.effect(metric)
    if effect.ratio:
        detail = range_detail(effect, signed(-effect.cut))
    else:
        detail = signed_duration(effect.rise) if effect.is_clear else NO_CLEAR_DIFFERENCE
    return Cell(amount(metric, effect.after), detail, trial.breaks(metric))


def _over_capacity_cell(jobs: Sequence[str], metric: str, breaks_limit: bool = False) -> Cell:
    """One column of a row is enough to say whose queue grows."""
    detail = shortened(f"for {listed(list(jobs))}", 2 * MAX_NAME) if metric == WAIT else ""
    return Cell("over capacity", detail, breaks_limit)


def label_cell(trial: Trial) -> Cell:
    """A change, over what speaks against it."""
    return Cell(shortened(trial.name, 2 * MAX_NAME), next(objections(trial), ""))


def waits_table(
    baseline: Trials, tried: Sequence[Trial], marked: Trial | None = None, note: str = ""
) -> Table:
    """The waits under each change, below those of today."""
    today = [Cell(amount(metric, baseline.baseline.metrics[metric])) for metric in (WAIT, _TAIL)]
    if jobs := baseline.baseline.over_capacity:
        today = [_over_capacity_cell(jobs, metric) for metric in (WAIT, _TAIL)]
    rows = [[label_cell(trial), wait_cell(trial), wait_cell(trial, _TAIL)] for trial in tried]
    how = "from the recorded starts" if baseline.file == RECORDED else ""
    place = 1 + [trial.change for trial in tried].index(marked.change) if marked else None
    return Table(
        ["Change", "Mean wait", "95% wait"],
        [[Cell("As it is, in the replay", how), *today], *rows],
        f"{RANGE_NOTE} {note}".rstrip(),
        marked=place,
    )


def groups_table(trial: Trial) -> dict[str, Table]:
    """The table of who gains and who loses, under its title. It is empty if nobody clearly does."""
    clear = clearest(trial.groups, _GROUP_ROWS)
    note = f"The largest clear changes among the {len(trial.groups)} main groups of users and jobs."
    note += " Both waits are simulated, so they may differ from those in the log."
    return {"Who gains and who loses": changes_table(clear, note)} if clear else {}
