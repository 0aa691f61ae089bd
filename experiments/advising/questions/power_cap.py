"""What would a cap on the nodes' power cost in waits? A cap gains nothing by itself, so it is no finding."""

from itertools import takewhile

from batchcast.experiments.advising import _verdicts
from batchcast.experiments.advising._curves import wait_curve
from batchcast.experiments.advising._findings import Answer
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Change
from batchcast.experiments.comparing.thresholds import HOPELESS_RISE
from batchcast.experiments.reporting.words.amounts import amount
from batchcast.experiments.reporting.words.verdicts import objections
from batchcast.workloads.units import HOUR

QUESTION = "What would a power cap cost?"

_SHARES = (0.95, 0.9, 0.85, 0.8, 0.7, 0.6)  # of today's peak


def answer(study: Study) -> Answer:
    """Waits under ever lower caps."""
    peak = study.result.metrics["peak_kw"]
    mean = study.result.metrics["energy_kwh"] / (study.span / HOUR)
    assumed = " (with assumed watts)" if study.watts_assumed else ""
    answer = Answer(rests_on_waits=True)
    answer.sentences.append(f"The nodes draw {_power(mean)} on average and {_power(peak)} at most{assumed}.")
    if study.doubt_about_demand:
        answer.sentences.append(study.doubt_about_demand)
    if study.watts_assumed:
        answer.missing.append(
            "The nodes' own watts, for a cap in kW. Until then, go by the share of the peak."
        )

    # Under the mean, the work would never get done.
    caps = {share: float(f"{share * peak:.3g}") for share in _SHARES if share * peak > mean}
    ladder = [
        Change(f"A cap of {_power(cap)}, {share:.0%} of the peak", {"cluster.power_cap_kw": cap}, 100 * share)
        for share, cap in caps.items()
    ]
    (tried,) = study.trials.climb([ladder], lambda trial: trial.wait_rises_at_most(HOPELESS_RISE))
    if not tried:
        answer.sentences.append("They run so near their peak that any cap would leave work undone.")
        return answer
    harmless = list(takewhile(lambda trial: not (trial.breaches() or trial.may_harm), tried))
    if harmless:
        lowest = harmless[-1]
        answer.sentences.append(
            f"{lowest.name}, keeps the limits in the replay: {_verdicts.wait_change(lowest)}."
        )
    for trial in tried[len(harmless) :][:1]:
        if trial.breaches():
            answer.sentences.append(f"{trial.name}, breaks the limits: {next(objections(trial))}.")
        else:
            answer.sentences.append(f"{trial.name}, may break the limits: {_verdicts.wait_change(trial)}.")
    answer.pictures = wait_curve("Waits against the cap", "cap, % of today's peak", 100, {"cap": tried})
    note = "Under a cap, no job starts that would take the nodes above it. Nodes are not slowed down."
    if any(trial.effect("jobs_rejected").rise > 0 for trial in tried):
        note += " The waits leave out the jobs that are too large to ever run."
    answer.tables["Caps that were tried"] = _verdicts.waits_table(study.trials, tried, note=note)
    return answer


def _power(kilowatts: float) -> str:
    return amount("peak_kw", kilowatts)
