"""The page of advice. It is made of the report's own pieces and styles."""

from functools import partial
from pathlib import Path

from batchcast.experiments.advising import _keys, _verdicts
from batchcast.experiments.advising._description import describe
from batchcast.experiments.advising._findings import Answer, Finding
from batchcast.experiments.advising._messages import SLURM_TERMS
from batchcast.experiments.advising._study import Study
from batchcast.experiments.comparing.thresholds import STARVING
from batchcast.experiments.reporting.page import pictures, render
from batchcast.experiments.reporting.sources import gather
from batchcast.experiments.reporting.words.verdicts import limit_in_words
from batchcast.experiments.runs import doubts, fidelity
from batchcast.workloads.units import format_duration


def headline(study: Study, findings: list[Finding]) -> str:
    """What the best clear findings would do, or else why there are none."""
    best_effects: dict[str, str] = {}  # by their verb, so that each kind is named once
    for finding in findings:
        if finding.clear:
            best_effects.setdefault(finding.effect.split()[0], finding.effect)
    if best_effects:
        return f"This cluster could {', and '.join(best_effects.values())}"
    if findings:
        return "No change is sure to help, but some may"
    if study.obstacle:
        return "This log can't support advice"
    if study.doubt_about_waits or study.doubt_about_demand:
        return "No change can be advised from this log alone"
    return "No change that was tried is clearly worth making"


def reliability(study: Study) -> str:
    """How far the figures can be relied on, and what would help."""
    return f"{_keys.split(_reliability_of_replay(study)).plain} {study.doubt_about_demand}".rstrip()


def remedy(study: Study) -> str:
    """The keys or the command by which the administrator can give that help, or else ""."""
    return _keys.split(_reliability_of_replay(study)).technical


def _reliability_of_replay(study: Study) -> str:
    result = study.result
    if study.obstacle:
        return f"{study.obstacle.reason} What is missing: {study.obstacle.missing}"
    if result.summary["workload"]["synthetic"]:
        return "The workload is synthetic, so this is advice for no real site."
    held_out = study.held_out
    if result.replay is None:
        text = "The replay can't be checked, since the log has no start times or a transform dropped them."
        if held_out:
            text = f"{held_out.sentence()} With these jobs, it has no recorded starts to be checked by."
    else:
        text = fidelity.nearness(result.replay, result.metrics, held_out=held_out)
    if not study.can_judge_waits:
        return f"{text} So no finding rests on its waits."
    if not study.doubt_about_waits:
        return text
    text += " So any finding about waits is unsure."
    if study.site.states("slurm", "conf"):
        return text
    return (
        f"{text} It would help to know the site's own limits and priorities. "
        "State them in the scenario, or take a snapshot with `batchcast collect`."
    )


def is_doubtful(study: Study) -> bool:
    """Whether what `reliability` says is a warning."""
    result = study.result
    if result.replay is not None and not fidelity.is_near(result.replay, result.metrics, study.held_out):
        return True
    return bool(study.obstacle or study.doubt_about_waits or study.doubt_about_demand)


def page(study: Study, answers: dict[str, Answer], findings: list[Finding], notes: list[str]) -> str:
    """The whole page, which loads nothing from elsewhere."""
    comparison = gather(study.result)
    summary = study.result.summary
    drawn = partial(pictures.all_drawn, comparison=comparison)
    warnings = [] if study.obstacle else [_keys.split(text) for text in doubts.warnings(study.result)]
    remedies = [remedy(study), *(warning.technical for warning in warnings)]
    return render.template(Path(__file__).with_name("advice.html")).render(
        synthetic=comparison.synthetic,
        headline=headline(study, findings),
        setting=render.setting(study.result, with_policies=False),
        warnings=[warning.plain for warning in warnings if warning.plain],
        remedies=[text for text in remedies if text],
        with_code=_keys.with_code,
        split=_keys.split,
        trust=reliability(study),
        is_doubtful=is_doubtful(study),
        doubt_about_waits=study.doubt_about_waits,
        findings=findings,
        scaling=_verdicts.scaling_note(study),
        answers=[(question, answer, drawn(answer.pictures)) for question, answer in answers.items()],
        description="" if study.obstacle else describe(study, comparison),
        site=study.site,
        slurm_terms=SLURM_TERMS,
        bounds=[] if study.obstacle else _bounds(study),
        notes=[*summary["assumptions"], *render.notes(study.result), *notes],
        versions=summary["versions"],
    )


def _bounds(study: Study) -> list[str]:
    starving = (
        f"A group of users or jobs is starved if its mean wait rises by both {STARVING.share:.0%} and "
        f"{format_duration(STARVING.amount)}, beyond the rise for all jobs, and that is more than luck."
    )
    return [
        *(limit_in_words(metric, limit) for metric, limit in study.trials.rules.limits_in_force.items()),
        starving,
    ]
