"""What should we buy or retire, and how much more load can the cluster take?"""

from batchcast.experiments.advising import _verdicts
from batchcast.experiments.advising._curves import wait_curve
from batchcast.experiments.advising._findings import Answer
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Trial
from batchcast.experiments.advising.questions import _buying, _spare
from batchcast.experiments.advising.questions._kinds import logged_machine
from batchcast.experiments.comparing.choice import choose
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.comparing.thresholds import SHORTEST_LOG, TOLERABLE_RISE, WORTH_BUYING
from batchcast.experiments.reporting.words.verdicts import objections, threshold_in_words
from batchcast.workloads.units import format_duration

QUESTION = "What should we buy or retire?"

_NO_PURCHASE = f"No purchase that was tried cuts the mean wait clearly, by {threshold_in_words(WORTH_BUYING)}"


def answer(study: Study) -> Answer:
    """Waits with more hardware, or with less if more doesn't help, and under more load."""
    machine = logged_machine(study)
    purchases = _buying.try_purchases(study, machine)
    helpful = [trial for trial in purchases if trial.gains_at_least(WORTH_BUYING)]
    retirements = [] if helpful else _spare.try_retirements(study, machine)
    loaded = _spare.try_more_load(study)

    answer = Answer(missing=_missing(study), rests_on_waits=True)
    chosen = None
    if study.span < SHORTEST_LOG or not study.can_judge_waits or study.doubt_about_nodes:
        answer.sentences.append("These figures are too unsure to buy or retire by.")
    elif helpful:
        chosen = _advise_purchase(study, helpful, answer)
    elif reason := _reason_to_keep_nodes(study):
        answer.sentences.append(reason)
    else:
        chosen = _advise_retirement(study, retirements, loaded, answer)
    if study.doubt_about_demand:
        answer.sentences.append(study.doubt_about_demand)
    elif loaded:
        answer.sentences.append(
            _spare.headroom(loaded, may_have_room=not (helpful or study.doubt_about_waits))
        )
    answer.sentences.append("For a budget of your own and a load that grows, use `batchcast plan`.")

    answer.pictures = wait_curve("Waits against load", "work, % of today's", loaded)
    answer.tables["Hardware"] = _verdicts.waits_table(study.trials, purchases + retirements, chosen)
    _buying.add_costs(study, answer.tables["Hardware"], purchases + retirements)
    note = "The added jobs are copies of the same users' weeks, so limits on users cover them too."
    answer.tables["More load"] = _verdicts.waits_table(study.trials, loaded, note=note)
    return answer


def _advise_purchase(study: Study, helpful: list[Trial], answer: Answer) -> Trial | None:
    """The smallest that has nearly the largest gain, if any keeps the bounds."""
    choice = choose(helpful)
    chosen = choice.advised
    if not chosen:
        answer.sentences.append(
            f"Nothing yet. A purchase would cut the mean wait, but it breaks the bounds. {helpful[0].name}, "
            f"and {next(objections(helpful[0]))}."
        )
        return None
    answer.findings.append(_buying.finding(study, chosen, choice))
    answer.sentences.append(
        f"The purchase that helps about as much as any that was tried, at the least cost: {chosen.name}. "
        f"With it, {_verdicts.wait_change(chosen)}."
    )
    if doubt := _buying.about_capacity(study, chosen):
        answer.sentences.append(doubt)
    if rival := _buying.free_rival(study, chosen):
        answer.sentences.append(_buying.about_rival(rival))
    return chosen


def _advise_retirement(study: Study, tried: list[Trial], loaded: list[Trial], answer: Answer) -> Trial | None:
    choice = _spare.choose_retirement(study, tried, loaded)
    chosen = choice.advised
    if not chosen:
        answer.sentences.append(f"Nothing. {_NO_PURCHASE}, and no retirement is sure to save energy safely.")
        return None
    answer.findings.append(_spare.finding(study, chosen, choice))
    answer.sentences.append(f"Some nodes can be spared. {chosen.name}, and {_verdicts.wait_change(chosen)}.")
    return chosen


def _reason_to_keep_nodes(study: Study) -> str:
    """Why nodes that look idle may be needed, or else ""."""
    if study.doubt_about_demand:
        return "Retire nothing: the jobs that still wait may need the nodes that look idle."
    if study.doubt_about_waits:
        return f"Nothing yet. {_NO_PURCHASE}, and the waits are too unsure to retire by."
    waits_are_noticed = (study.result.metrics[WAIT] or 0) >= TOLERABLE_RISE.amount
    if waits_are_noticed and study.share_of_waiting("limit", "reservation") > 0.5:
        return (
            f"Nothing yet. {_NO_PURCHASE}. Jobs wait mostly for the site's own rules, and idle nodes may be "
            "needed once those change."
        )
    return ""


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
    if study.span < SHORTEST_LOG:
        missing.append(f"A log of at least {format_duration(SHORTEST_LOG)}, to buy or retire by.")
    return missing
