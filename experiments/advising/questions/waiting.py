"""Why do jobs wait, and which one change of a limit, a priority or a backfill setting cuts that most?"""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from batchcast.experiments.advising import _verdicts
from batchcast.experiments.advising._findings import Answer, Finding
from batchcast.experiments.advising._study import Study
from batchcast.experiments.advising._trials import Change, Trial
from batchcast.experiments.comparing.choice import Choice, choose
from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.comparing.thresholds import NOTABLE_WAIT
from batchcast.experiments.reporting.page import pictures
from batchcast.experiments.reporting.words.amounts import MAX_NAME, shortened
from batchcast.experiments.reporting.words.verdicts import threshold_in_words
from batchcast.experiments.runs import causes
from batchcast.experiments.scenarios.dotted import lineage, table_at
from batchcast.experiments.slurm.changes import amounts, changes_between, start_draft
from batchcast.experiments.slurm.changes.holders import is_left_out, job_qos
from batchcast.workloads.units import DAY, MINUTE, format_duration, format_size

QUESTION = "Why do jobs wait?"

Path = tuple[str, ...]  # the keys of a value in a scenario

_LEAST_SHARE = 0.03  # of the waiting, for a limit to be worth a trial
_MOST_LIMITS = 3
_LONGEST_WINDOW = 30 * DAY  # that Slurm's bf_window takes
_BUILT_IN = ("easy", "fcfs", "conservative", "slurm")
_COLUMNS = {"qos": "qos", "partitions": "partition", "users": "user", "accounts": "account"}
_HOLDERS = {"qos": "the QOS", "partitions": "the partition", "users": "the user", "accounts": "the account"}
_WEIGHTS = {
    "fair_share_weight": "fair share",
    "age_weight": "waiting time",
    "qos_weight": "the QOS",
    "partition_weight": "the partition",
    "assoc_weight": "the priority of accounts and users",
}
_STEP = 4  # the factor by which a weight is raised and lowered
_BACKFILL_COUNTS = {
    "bf_max_job_test": "looks at",
    "bf_max_job_start": "starts",
    "bf_max_job_user": "looks at for each user",
    "bf_max_job_part": "looks at in each partition",
    "bf_max_job_assoc": "looks at for each user and account",
    "bf_max_job_user_part": "looks at for each user and partition",
}


def answer(study: Study) -> Answer:
    """The causes, and the best of the changes that they suggest."""
    mean = study.result.metrics[WAIT] or 0
    answer = Answer(rests_on_waits=True)
    if not study.is_checked:
        answer.missing.append(
            "Start times, to learn the site's limits and priorities and to check the replay."
        )
    by_cause = causes.table(study.result)
    if by_cause is None:
        answer.sentences.append("In the replay, no job waits.")
        return answer
    split = causes.main_causes(study.result)
    answer.sentences.append(f"In the replay, a job waits {format_duration(mean)} on average: {split}.")
    for_timed_limits = by_cause["wait_s"][by_cause["limit"].str.startswith("events.", na=False)].sum()
    if for_timed_limits >= _LEAST_SHARE * by_cause["wait_s"].sum():
        answer.sentences.append("Some of the site's limits held only at certain hours or dates.")
    answer.pictures = pictures.SECTIONS["Why jobs wait"]
    if mean < NOTABLE_WAIT.amount:
        answer.sentences.append("That is too little to be worth a change.")
        return answer

    limits = _binding_limits(study)
    advisable = [path for path in limits if path[0] != "users" or study.site.states(*path)]
    if len(advisable) < len(limits):
        answer.sentences.append(
            "The log shows limits on single users. Those are left alone, since a user who runs jobs one "
            "after another looks just the same."
        )
    scheduler = study.result.summary["scenario"]["scheduler"]
    changes = [*_raised_limits(study, advisable[:_MOST_LIMITS]), *_limit_on_users(study), *_one_pool(study)]
    if scheduler["policy"].lower() in _BUILT_IN:
        changes += [*_backfill(study, scheduler), *_priorities(scheduler)]
    tried = study.trials.run(changes)
    study.free_trials += tried
    choice = choose(tried)
    best = choice.advised
    if tried:
        by_wait = sorted(tried, key=lambda trial: trial.effect(WAIT).after)
        answer.tables["Changes that were tried"] = _verdicts.waits_table(study.trials, by_wait, best)
    if best is None:
        answer.sentences.append(
            f"None of the {len(tried)} changes of settings that were tried cuts waiting clearly, by "
            f"{threshold_in_words(NOTABLE_WAIT)}, and within the bounds."
        )
        unproven = [trial for trial in tried if trial.gains_only_in_replay]
        if top := min(unproven, key=lambda trial: trial.effect(WAIT).after, default=None):
            answer.sentences.append(
                f"One may or may not help: {top.name}. With it, {_verdicts.wait_change(top)}."
            )
        return answer
    answer.sentences.append(
        f"The pick of those that keep the bounds: {best.name}. With it, {_verdicts.wait_change(best)}."
    )
    answer.tables |= _verdicts.groups_table(best)
    if study.can_judge_waits:
        worthwhile = [trial for trial in (best, choice.in_hindsight) if trial and trial.is_worthwhile]
        answer.findings = [_finding(study, choice, trial) for trial in dict.fromkeys(worthwhile)]
    return answer


def _finding(study: Study, choice: Choice[Trial], trial: Trial) -> Finding:
    is_known = study.site.states("slurm", "conf") or all(
        study.site.states(*key.split(".")) for key in trial.change.settings
    )
    doubts = []
    if not is_known:
        doubts.append(
            "Today's setting is inferred from the log, so check it against your own before you change it."
        )
    return _verdicts.finding(
        study,
        study.trials,
        trial,
        trial.name,
        _verdicts.wait_gain(study, trial),
        choice=choice,
        doubts=doubts,
    )


def _binding_limits(study: Study) -> list[Path]:
    """The limits that hold jobs up the most, in that order.

    A result says which kind of limit each user waited for. That waiting is shared among the user's jobs,
    and so among the QOS, accounts and partitions that they belong to.
    """
    table = study.result.wait_causes
    assert table is not None
    jobs = study.jobs
    users = jobs["user"].astype("str").fillna("")
    share_of_user = (jobs["wait"] / jobs["wait"].groupby(users).transform("sum")).fillna(0)
    least = _LEAST_SHARE * table["wait_s"].sum()
    waits: dict[Path, float] = {}
    for label, rows in table.groupby("limit"):
        if rows["wait_s"].sum() < least:
            continue
        by_user = rows["wait_s"].groupby(rows["user"].fillna("")).sum()
        held_up = share_of_user * users.map(by_user).fillna(0)
        kind, _, key = str(label).rpartition(".")
        for path, members in _holders(study, kind):
            if _value(study, (*path, key)):
                waits[(*path, key)] = held_up[members].sum()
    return [path for path in sorted(waits, key=lambda path: -waits[path]) if waits[path] >= least]


def _holders(study: Study, kind: str) -> Iterator[tuple[Path, pd.Series]]:
    """Each table of this kind that may have a limit, with the jobs that it covers."""
    jobs = study.jobs
    tables = study.result.summary["scenario"].get(kind, {})
    if kind == "scheduler":
        yield (kind,), pd.Series(True, jobs.index)
    if kind not in _COLUMNS:
        return
    column = jobs[_COLUMNS[kind]]
    for name, table in tables.items():
        names = [name]
        if kind == "accounts":
            names = [other for other in column.unique() if name in lineage(tables, other)]
        elif kind == "partitions":
            names = [listed for listed in column.cat.categories if name in listed.split(",")]
        members = column.isin(names)
        yield (kind, name), members
        for user in table.get("users", {}):
            yield (kind, name, "users", user), members & (jobs["user"] == user)


def _value(study: Study, path: Path) -> Any:
    return table_at(study.result.summary["scenario"], path[:-1]).get(path[-1])


def _raised_limits(study: Study, limits: list[Path]) -> Iterator[Change]:
    scenario = study.result.summary["scenario"]
    site = start_draft(scenario, scenario)

    def times(factor: float, path: Path) -> float:
        raised = math.ceil(factor * _value(study, path))
        return amounts.rounded_up(site, path[1], path[2], raised) if path[0] == "qos" else raised

    for path in limits:
        value = _value(study, path)
        factors = (1.5, 2, 4) if path == limits[0] else (2,)
        for raised in dict.fromkeys(times(factor, path) for factor in factors):
            spell = format_size if "memory" in path[-1] else "{:,.0f}".format
            label = f"Raise {_limit_name(path)} from {spell(value)} to {spell(raised)}"
            yield Change(label, study.site.setting(path, raised))

    # A job that gets past one limit may only meet the next.
    doubled = [study.site.setting(path, times(2, path)) for path in limits]
    together = {key: value for settings in doubled for key, value in settings.items()}
    if len(together) == len(limits) > 1:
        yield Change(f"Double {', and '.join(map(_limit_name, limits))}", together)


def _limit_name(path: Path) -> str:
    """Such as "the limit on jobs for each user in the QOS normal"."""
    resource = causes.limited(path[-1])
    names = [shortened(name, MAX_NAME) for name in path[1:-1:2]]
    if len(names) == 2:
        return f"the limit on {resource} of the user {names[1]} in the account {names[0]}"
    link = "in" if "_per_" in path[-1] else "of"
    return f"the limit on {resource}" + (f" {link} {_HOLDERS[path[0]]} {names[0]}" if names else "")


def _one_pool(study: Study) -> Iterator[Change]:
    """A partition's share may be a limit, or nodes that are kept apart. Either is free to give up."""
    if study.site.scenario.cluster.partition_shares:
        yield Change("Let every partition use all the nodes", {"cluster.partition_shares": {}})


def _limit_on_users(study: Study) -> Iterator[Change]:
    """Keep any one user from filling the cluster, if no job needs that."""
    cores = sum(group.count * group.cores for group in study.groups)
    most = math.ceil(cores / 2)
    is_unlimited = not _value(study, ("scheduler", "max_cores_per_user"))
    if not is_unlimited or study.jobs["user"].nunique() < 2 or study.result.jobs["cores"].max() > most:
        return
    key = "max_cores_per_user"
    scenario = study.result.summary["scenario"]
    limited = scenario | {"scheduler": scenario["scheduler"] | {key: most}}
    if changes_between(scenario, limited).is_actionable:
        yield Change(f"Limit each user to {most:,} cores", {f"scheduler.{key}": most})
        return

    # Slurm can't count this site's users over all QOS, so try what it can do.
    site = start_draft(scenario, scenario)
    names = [name for name in job_qos(site) if not is_left_out(site, ("qos", name), key)]
    limits = {name: amounts.rounded_up(site, name, key, most) for name in names}
    tighter = {
        name: cores
        for name, cores in limits.items()
        if cores < scenario["qos"].get(name, {}).get(key, math.inf)
    }
    settings: dict[str, Any] = {}
    for name, limit in tighter.items():
        settings |= study.site.setting(("qos", name, key), limit)
    if tighter and len(settings) == len(tighter):
        yield Change(f"Limit each user to {max(tighter.values()):,.0f} cores in each QOS", settings)


def _backfill(study: Study, scheduler: dict[str, Any]) -> Iterator[Change]:
    is_slurm = scheduler["policy"].lower() == "slurm"
    if scheduler["backfill"] in (False, "none"):
        yield Change("Turn on backfilling", {"scheduler.backfill": True if is_slurm else "easy"})
        return
    if not is_slurm:
        return
    # Slurm plans no job that would start beyond the window, so it should cover the longest time limit.
    longest = min(study.jobs["time_limit"].fillna(0).max(), _LONGEST_WINDOW)
    if longest > scheduler["bf_window"]:
        days = math.ceil(longest / DAY)
        yield Change(f"Let backfilling plan {days} d ahead", {"scheduler.bf_window": f"{days}d"})
    if scheduler["bf_interval"] > MINUTE:
        yield Change("Backfill every 30 s", {"scheduler.bf_interval": "30s"})
    deepest_queue = study.result.timeline["queued_jobs"].max()
    for key, does in _BACKFILL_COUNTS.items():
        if 0 < scheduler[key] < deepest_queue:
            raised = max(4 * scheduler[key], 20)
            label = f"Raise the number of jobs that backfilling {does} from {scheduler[key]:,} to {raised:,}"
            yield Change(label, {f"scheduler.{key}": raised})


def _priority_change(label: str, **keys: Any) -> Change:
    return Change(label, {f"scheduler.{key}": value for key, value in keys.items()})


def _priorities(scheduler: dict[str, Any]) -> Iterator[Change]:
    if scheduler["order"] == "multifactor":
        # Only the proportions of the weights order the queue, so several changes can be one and the same.
        known = {_proportions(scheduler)}
        for label, keys in _other_weights(scheduler):
            if (proportions := _proportions(scheduler | keys)) not in known:
                known.add(proportions)
                yield _priority_change(label, **keys)
        return
    if scheduler["order"] != "submission":
        yield _priority_change("Order the queue by submission", order="submission")
    ageing: dict[str, Any] = {"order": "multifactor", "age_weight": 10_000}
    yield _priority_change(
        "Order the queue by fair share and age", **ageing, size_weight=0, fair_share_weight=10_000
    )
    for label, weight in (("a little", 2_000), ("more", 10_000)):
        small = {"size_weight": weight, "favor_small": True, "fair_share_weight": 0}
        yield _priority_change(f"Give small jobs {label} priority", **ageing, **small)


def _other_weights(scheduler: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each factor of the priority with more weight, with less and with none."""
    age = round(scheduler["age_weight"]) or 1_000
    size = round(scheduler["size_weight"])
    favours_small = size < 0 or scheduler.get("favor_small")
    if size:
        favoured = "small" if favours_small else "large"
        yield f"Give {favoured} jobs less priority", {"size_weight": round(size / _STEP)}
        yield f"Stop giving {favoured} jobs priority", {"size_weight": 0}
    if size and not favours_small:
        yield "Give large jobs more priority", {"size_weight": _STEP * size}
    more = max(_STEP * abs(size) if favours_small else size, age)
    yield "Give small jobs more priority", {"size_weight": more, "favor_small": True}
    for key, factor in _WEIGHTS.items():
        if weight := round(scheduler[key]):
            yield f"Give {factor} more weight", {key: _STEP * weight}
            yield f"Give {factor} less weight", {key: round(weight / _STEP)}
            yield f"Give {factor} no weight", {key: 0}
        elif key in ("fair_share_weight", "age_weight"):  # the others need priorities of their own too
            yield f"Give {factor} some weight", {key: age}


def _proportions(scheduler: dict[str, Any]) -> tuple[float, ...]:
    """Each weight as a share of them all."""
    size = scheduler["size_weight"] * (-1 if scheduler.get("favor_small") else 1)
    weights = [size, scheduler["time_limit_weight"], *(scheduler[key] for key in _WEIGHTS)]
    weights += [*scheduler["tres_weights"].values(), *scheduler["partition_priority"].values()]
    total = sum(map(abs, weights)) or 1
    return tuple(round(weight / total, 3) for weight in weights)
