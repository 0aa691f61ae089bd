"""What would a cap on the nodes' power cost in waits? A cap gains nothing by itself, so it is no finding."""

from itertools import takewhile

from batchcast.experiments.advising import _verdicts
from batchcast.experiments.advising._curves import wait_curve
from batchcast.experiments.advising._findings import Answer
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Change, Trial
from batchcast.experiments.comparing.thresholds import HOPELESS_RISE
from batchcast.experiments.reporting.words.amounts import UNKNOWN, amount
from batchcast.experiments.reporting.words.tables import Cell
from batchcast.experiments.reporting.words.verdicts import objections
from batchcast.workloads.units import HOUR

QUESTION = "What would a power cap cost?"

_OVER_CAP = "over_cap_share"
_SHARES = (0.95, 0.9, 0.85, 0.8, 0.7, 0.6)  # of today's peak


def start(study: Study) -> None:
    """Start the replays. They are the slowest of all, so other questions' can run beside the last of them."""
    study.trials.start_climbing([_ladder(study)], _is_not_hopeless)


def answer(study: Study) -> Answer:
    """Waits under ever lower caps."""
    mean, peak = _draw(study)
    assumed = study.with_assumed
    answer = Answer(rests_on_waits=True)
    answer.sentences.append(f"The nodes draw {_power(mean)} on average and {_power(peak)} at most{assumed}.")
    if study.doubt_about_demand:
        answer.sentences.append(study.doubt_about_demand)
    if study.watts_assumed and not study.assumes_only_idle_watts:
        answer.missing.append(
            "The nodes' own watts, for a cap in kW. Until then, go by the share of the peak."
        )
    answer.missing += study.missing_gpus

    (tried,) = study.trials.climb([_ladder(study)], _is_not_hopeless)
    if not tried:
        answer.sentences.append("They run so near their peak that any cap would leave work undone.")
        return answer
    is_passed = any(trial.effect(_OVER_CAP).after for trial in tried)
    harmless = list(takewhile(lambda trial: not (trial.breaches() or trial.may_harm), tried))
    if harmless:
        lowest = harmless[-1]
        bounds = "the bounds on waits" if is_passed else "the bounds"
        answer.sentences.append(f"{lowest.name}, keeps {bounds}: {_verdicts.wait_change(lowest)}.")
    for trial in tried[len(harmless) :][:1]:
        if trial.breaches():
            answer.sentences.append(f"{trial.name}, breaks the bounds: {next(objections(trial))}.")
        else:
            answer.sentences.append(f"{trial.name}, may break the bounds: {_verdicts.wait_change(trial)}.")
    is_metered = bool(study.result.metrics["energy_metered_kwh"])
    if is_metered or is_passed:
        answer.sentences.append(_how_often_passed(harmless[-1] if harmless else tried[0]))
    answer.pictures = wait_curve("Waits against the cap", "cap, % of today's peak", tried)
    verb = "is expected to" if is_metered else "would"
    note = f"Under a cap, no job starts that {verb} take the nodes above it. Nodes are not slowed down."
    if any(trial.effect("jobs_rejected").rise > 0 for trial in tried):
        note += " The waits leave out the jobs that are too large to ever run."
    table = _verdicts.waits_table(study.trials, tried, note=note)
    if is_metered or is_passed:
        table.head.append("Time over the cap")
        for row, cell in zip(table.rows, [Cell(UNKNOWN), *map(_over_cap_cell, tried)], strict=True):
            row.append(cell)
    answer.tables["Caps that were tried"] = table
    return answer


def _draw(study: Study) -> tuple[float, float]:
    """Today's mean and peak, in kW."""
    return study.result.metrics["energy_kwh"] / (study.span / HOUR), study.result.metrics["peak_kw"]


def _ladder(study: Study) -> list[Change]:
    mean, peak = _draw(study)
    # Under the mean, the work would never get done.
    caps = {share: float(f"{share * peak:.3g}") for share in _SHARES if share * peak > mean}
    return [
        Change(f"A cap of {_power(cap)}, {share:.0%} of the peak", {"cluster.power_cap_kw": cap}, 100 * share)
        for share, cap in caps.items()
    ]


def _is_not_hopeless(trial: Trial) -> bool:
    return trial.wait_rises_at_most(HOPELESS_RISE)


def _how_often_passed(trial: Trial) -> str:
    cap = _power(trial.change.settings["cluster.power_cap_kw"])
    passed = "is never passed in the replay"
    if share := trial.effect(_OVER_CAP).after:
        most = _power(trial.effect("over_cap_kw").after)
        passed = f"is passed for {amount(_OVER_CAP, share)} of the time, by up to {most}"
    return (
        f"The cap of {cap} {passed}. A job's draw isn't known before it starts, so holding jobs back can't "
        "guarantee a cap. That takes a cap on the nodes themselves."
    )


def _over_cap_cell(trial: Trial) -> Cell:
    share = trial.effect(_OVER_CAP).after
    if not share:
        return Cell("never")
    return Cell(amount(_OVER_CAP, share), f"by up to {_power(trial.effect('over_cap_kw').after)}")


def _power(kilowatts: float) -> str:
    return amount("peak_kw", kilowatts)
