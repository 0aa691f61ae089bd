"""Do requests waste memory or time, whose, and what would it change if they asked for less?"""

from dataclasses import replace
from typing import Any

from batchcast.experiments.advising import _messages, _verdicts
from batchcast.experiments.advising._findings import Answer, Finding
from batchcast.experiments.advising._messages import Suggestion
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Change, Trial
from batchcast.experiments.comparing.thresholds import WORTH_ASKING_USERS
from batchcast.experiments.reporting.words.amounts import MAX_NAME, UNKNOWN, amount, share, shortened
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.runs.suggestions import MEMORY, TIME, Resource, Waste, waste
from batchcast.workloads.table.needs import shows_need
from batchcast.workloads.transforms.filters import matches
from batchcast.workloads.transforms.routing import Route
from batchcast.workloads.units import counted

QUESTION = "Do requests waste memory or time?"

_TOP_USERS = 5
_USER_ROWS = 8
_SUGGESTIONS_SHOWN = 2  # for each of the top users
_COPIED = 0.95  # with this share of peaks equal to their requests, nobody measured them
_WHERE_FROM = {
    "memory_requested_mib": "The jobs' memory requests (ReqMem or ReqTRES in sacct).",
    "memory_peak_mib": "The jobs' measured memory peaks (MaxRSS, from sacct's rows for steps).",
    "time_limit": "The jobs' time limits (Timelimit in sacct).",
}


def answer(study: Study) -> Answer:
    """Totals for each user, what to ask for, and a replay in which the top users do."""
    jobs = study.jobs
    answer = Answer(missing=[text for column, text in _WHERE_FROM.items() if jobs[column].isna().all()])
    resources = [MEMORY, TIME]
    measured = jobs[MEMORY.used].notna()
    if measured.any() and (jobs[MEMORY.used] == jobs[MEMORY.asked])[measured].mean() >= _COPIED:
        answer.missing.append("Measured memory peaks. Those in the log are copies of the requests.")
        resources.remove(MEMORY)
    if jobs["user"].isna().all():
        answer.missing.append("The jobs' users, to say who could ask for less.")
    node_cores = max(group.cores for group in study.groups)
    wastes = [found for resource in resources if (found := waste(jobs, resource, node_cores))]

    if not wastes and not shows_need(jobs).any():
        answer.sentences.append(
            "No job is known to have run to its natural end, so none shows what it needs."
        )

    followed = {found.resource: _if_followed(study, found) for found in wastes if len(found.suggestions)}
    tried = [] if study.obstacle else study.trials.run(followed.values())
    for found in wastes:
        trial = next((trial for trial in tried if trial.change is followed.get(found.resource)), None)
        freed = _freed_share(study, found)
        answer.sentences.append(_summary(study, found, freed, trial))
        answer.tables |= _tables(found)
        if trial and (finding := _finding(study, found, freed, trial)):
            answer.findings.append(finding)
    if tried:
        note = f"These are unsure: {study.doubt_about_waits}." if study.doubt_about_waits else ""
        answer.tables["If the top users followed this"] = _verdicts.waits_table(
            study.trials, tried, note=note
        )
    answer.files = _messages.messages(wastes, study.span, study.site.states("slurm", "conf"))
    if answer.files:
        count = counted(len(answer.files), "user")
        answer.sentences.append(
            f"The folder {_messages.FOLDER}/ has a message for each of {count}, ready to send."
        )
    return answer


def _top_suggestions(found: Waste) -> list[Suggestion]:
    """What the messages tell the users who could free the most."""
    told = found.suggestions.groupby("user", observed=True).head(_messages.MOST_SUGGESTIONS)
    top = told.groupby("user", observed=True)["freed"].sum().nlargest(_TOP_USERS).index
    return told[told["user"].isin(top)].to_dict("records")


def _top_users(found: Waste) -> str:
    return counted(len({row["user"] for row in _top_suggestions(found)}), "user")


def _freed_share(study: Study, found: Waste) -> float:
    """Of what all the jobs ask for, including those that show nothing of their need."""
    jobs = study.jobs
    weights = jobs["runtime"] if found.resource is MEMORY else jobs["cores"]
    freed = 0.0
    for row in _top_suggestions(found):
        own = jobs[jobs["user"] == row["user"]]
        chosen = own.index[matches(own, Route(**_route(row, found.resource)).match)]
        freed += (row["asked"] - row["suggested"]) * weights[chosen].sum()
    return freed / (jobs[found.resource.asked] * weights).sum()


def _if_followed(study: Study, found: Waste) -> Change:
    own_routes = [route.model_dump(exclude_unset=True) for route in study.site.scenario.workload.route]
    routes = [_route(row, found.resource) for row in _top_suggestions(found)]
    # From the smallest request up, so that no route meets the jobs that another has just changed.
    routes.sort(key=lambda route: route["match"][found.resource.asked])
    label = f"Less {found.resource.name} for {_top_users(found)}"
    return Change(label, {"workload.route": own_routes + routes})


def _route(row: Suggestion, resource: Resource) -> dict[str, Any]:
    match = {"user": row["user"], "cores": row["cores"], resource.asked: row["asked"]}
    if row["nodes"]:
        match["nodes"] = row["nodes"]
    if isinstance(row["application"], str):
        match["application"] = row["application"]
    if row["exceptions"]:
        match[resource.used] = {"max": row["suggested"]}
    return {"match": match, resource.route_key: row["suggested"]}


def _summary(study: Study, found: Waste, freed: float, trial: Trial | None) -> str:
    users = found.users
    unused = users["unused"].sum()
    of_requests = share(unused / users["requested"].sum())
    which = "Jobs" if users["jobs"].sum() == len(study.jobs) else "The jobs that show their need"
    text = f"{which} leave {of_requests} of the {found.resource.name} that they ask for unused."
    if unused and len(users) > 1:
        text += f" The user {_name(users.index[0])} alone has {users['unused'].iloc[0] / unused:.0%} of that."
    if found.suggestions.empty:
        return f"{text} No user has enough like jobs that surely need much less, so there is no suggestion."
    given_back = f"{share(freed)} of all that is asked"
    text += f" With the suggestions below, {_top_users(found)} would give back {given_back}."
    if trial and study.can_judge_waits:
        text += f" Then {_verdicts.wait_change(trial)}."
    return text


def _name(user: object) -> str:
    return shortened(str(user), MAX_NAME) or "(unknown)"


def _tables(found: Waste) -> dict[str, Table]:
    resource = found.resource
    unused = found.users["unused"].sum()
    top = found.users[found.users["unused"] > 0].head(_USER_ROWS)
    rows = [
        [
            Cell(_name(user)),
            Cell(f"{row['jobs']:,}", f"of {row['all_jobs']:,}" if row["all_jobs"] > row["jobs"] else ""),
            Cell(share(row["unused"] / unused), amount(resource.unit, row["unused"])),
            Cell(share(row["usual_share"])),
            Cell(amount(resource.unit, row["freed"]) if row["freed"] else UNKNOWN),
        ]
        for user, row in top.to_dict("index").items()
    ]
    head = [
        "User",
        "Jobs that show their need",
        "Their share of what such jobs leave unused",
        "A usual job uses",
        "Suggestions would free",
    ]
    note = (
        f"These are {len(top)} of {counted(len(found.users), 'user')}." if len(top) < len(found.users) else ""
    )
    tables = {f"Unused {resource.name}, by user": Table(head, rows, note)} if rows else {}

    best = found.suggestions.groupby("user", observed=True).head(_SUGGESTIONS_SHOWN).to_dict("records")
    told = {row["user"] for row in _top_suggestions(found)}
    rows = [
        [
            Cell(_name(user), _messages.which_jobs(row)),
            Cell(_messages.option(row, resource, "asked")),
            Cell(_messages.most_used(row, resource)),
            Cell(_messages.option(row, resource, "suggested")),
        ]
        for user in found.users.index
        for row in best
        if user in told and row["user"] == user
    ]
    head = ["User and jobs", "Asked for", "Used at most", "Could ask for"]
    return tables | ({f"What {resource.name} to ask for": Table(head, rows, _risk(found))} if rows else {})


def _risk(found: Waste) -> str:
    text = "Each suggestion covers the jobs that it names, with a margin."
    if not found.checked_jobs:
        return text
    return (
        f"{text} Made from the earlier half of the jobs alone, suggestions were too low for "
        f"{found.jobs_over:,} of {counted(found.checked_jobs, 'later job')}."
    )


def _finding(study: Study, found: Waste, freed: float, trial: Trial) -> Finding | None:
    """Unused time does no harm unless it lengthens waits. Unused memory is worth telling users of anyway."""
    resource = found.resource
    helps = trial.is_worthwhile and study.can_judge_waits
    frees_much = resource is MEMORY and freed >= WORTH_ASKING_USERS and not trial.breaches()
    if not (helps or frees_much):
        return None
    action = f"Ask {_top_users(found)} to request less {resource.name}"
    gain = f"It frees {freed:.0%} of all the {resource.name} that jobs ask for."
    users = dict.fromkeys(row["user"] for row in _top_suggestions(found))
    steps = [f"Send the messages in {_messages.FOLDER}/ to: {', '.join(map(_name, users))}"]
    if helps:
        gain = f"{_verdicts.wait_gain(study, trial)} {gain}"
    finding = _verdicts.finding(
        study, study.trials, trial, action, gain, doubts=[_risk(found)], steps=steps, is_free=False
    )
    figures = {"freed_share": round(float(freed), 4), "users": list(users)}
    if helps:
        return replace(finding, figures=finding.figures | figures)
    reason = study.doubt_about_waits or "the replay shows no clear and sizeable cut"
    sureness = f"The unused memory is measured in the log. Don't count on much shorter waits: {reason}."
    return replace(
        finding,
        effect=f"free {freed:.0%} of what jobs reserve",
        clear=False,
        cost="They edit their job scripts. A job that outgrows its new request is killed.",
        sureness=f"{sureness} {_risk(found)}",
        figures=figures | _verdicts.ratio_figures(trial),
        worth=freed,
    )
