"""The page of a plan. It is made of the report's own pieces and styles."""

from pathlib import Path

from batchcast.experiments.advising._description import describe
from batchcast.experiments.advising._keys import with_code
from batchcast.experiments.advising._page import is_doubtful, reliability, remedy
from batchcast.experiments.advising.planning import _plots, _tables, _words
from batchcast.experiments.advising.planning._proposal import Proposal
from batchcast.experiments.files.toml_text import toml_value
from batchcast.experiments.reporting.page import pictures, render
from batchcast.experiments.reporting.sources import gather
from batchcast.experiments.reporting.words.amounts import words
from batchcast.workloads.units import counted, format_duration


def page(proposal: Proposal) -> str:
    """The whole page, which loads nothing from elsewhere."""
    study = proposal.study
    comparison = gather(study.result)
    summary = study.result.summary
    choice = proposal.choice
    settings = proposal.catalogue.settings(choice.mix)
    return render.template(Path(__file__).with_name("plan.html")).render(
        synthetic=comparison.synthetic,
        headline=_words.headline(proposal),
        setting=render.setting(study.result, with_policies=False),
        summary=[_words.growth(proposal), *_words.summary(proposal)],
        doubts=_words.cautions(proposal),
        pictures=pictures.all_drawn(_plots.pictures(proposal), comparison),
        description=describe(study, comparison),
        years=_tables.years(proposal),
        ownership=_tables.ownership(proposal) if proposal.buys else None,
        runners_up=_runners_up(proposal),
        options=_tables.options(proposal),
        cases=_tables.cases(proposal) if proposal.cases else None,
        offers=_tables.offers(proposal, choice.mix),
        method=_method(proposal),
        trust=reliability(study),
        is_doubtful=is_doubtful(study),
        remedy=with_code(remedy(study)),
        site=study.site,
        settings=[f"{key} = {toml_value(value)}" for key, value in settings.items()],
        notes=[*summary["assumptions"], *render.notes(study.result)],
        versions=summary["versions"],
    )


def _runners_up(proposal: Proposal) -> str:
    tied = sum(map(proposal.is_tied, proposal.decision.options))
    if proposal.table.target is not None or not proposal.buys:
        return ""
    if not tied and (is_doubtful(proposal.study) or not proposal.is_clear):
        return "The choice does better than each of the others below in the replay, which is in doubt."
    if not tied:
        return "The choice is clearly better than each of the others below."
    return (
        f"The evidence can't tell {counted(tied, 'other purchase')} below from the choice, or the difference "
        "is too small for users to notice. Among those, other reasons may decide."
    )


def _method(proposal: Proposal) -> list[str]:
    study = proposal.study
    table = proposal.table
    whose = "new users" if study.site.scenario.workload.load_from == "new-users" else "the same users"
    return [
        f"Each year is a replay of the log's {format_duration(study.span)} of jobs, on a model of the "
        f"cluster. Growth is added as copies of users' weeks, which belong to {whose}. Year 1 has had one "
        f"year's growth. Each year has {counted(table.draws, 'draw')} of the added jobs, and every purchase "
        "meets the same.",
        "The new nodes are there from the start. The jobs keep their sizes, and the site its limits, "
        "priorities and outages. Growth, prices and the speed of new nodes are as stated, and unchecked.",
        f"Purchases are ranked by how long they keep the cluster within capacity, and then by the "
        f"{words(table.goal)} over all the years. A year's range allows for which jobs are added, and for "
        "any waiting in the log that the model doesn't explain. The log's own jobs are in every draw, so a "
        "year of other jobs may well fall outside it.",
    ]
