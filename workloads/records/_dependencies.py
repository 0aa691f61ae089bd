"""Turn what a log says of dependencies into `depends_on`: plain ids, of jobs whose ends are waited for."""

import numpy as np
import pandas as pd

from batchcast.workloads.errors import InputError
from batchcast.workloads.records import _dependency_lists as lists
from batchcast.workloads.records._eligible_times import find_predecessors, set_lags
from batchcast.workloads.records.facts import Facts
from batchcast.workloads.table.dependencies import (
    Dependencies,
    NamedIds,
    has_dependencies,
    join_ids,
    latest_by_id,
    members,
    split_ids,
)
from batchcast.workloads.table.load import recorded_starts
from batchcast.workloads.table.workload import LOGGING_SLACK_S, RUN_NUMBER

_NO_JOB = ["0", "-1", "-1.0"]


def settle_dependencies(jobs: pd.DataFrame, is_deferred: np.ndarray, facts: Facts) -> None:
    """Fill in `depends_on` and `eligible_lag`. A deferred job asked to be held, or for a later begin."""
    says_nothing = jobs["depends_on"].isna().to_numpy()
    if has_dependencies(jobs) and not facts.stored:
        _read_lists(jobs, facts)
        _name_all_runs(jobs)
        _check_against_starts(jobs, facts)
    if facts.logs_releases:
        find_predecessors(jobs, says_nothing & ~is_deferred, facts)
    if not has_dependencies(jobs):
        return
    dependencies = Dependencies(jobs)
    dependencies.refuse_cycle(facts.name)
    if not facts.stored:
        set_lags(jobs, dependencies, is_deferred)
    for sentence in dependencies.notes():
        facts.assume(sentence)


def _read_lists(jobs: pd.DataFrame, facts: Facts) -> None:
    """Read each distinct list once. Only what differs from job to job is then worked out for each."""
    column = jobs["depends_on"].array
    _refuse_ids_with_commas(jobs, column.categories, facts)
    entries = _entries(jobs, column.categories)
    is_plain = entries["kind"] == lists.AFTER_END
    plain = join_ids(entries["id"][is_plain], len(column.categories))
    texts = pd.Series(plain.array.take(column.codes, allow_fill=True))

    rows = np.flatnonzero(np.isin(column.codes, entries.index[~is_plain]))
    others = pd.DataFrame(index=rows).assign(list=column.codes[rows].astype(np.int64))
    others = others.join(entries[~is_plain], on="list")

    def ids(kind: str) -> pd.Series:
        return others["id"][others["kind"] == kind]

    if len(others):
        found = [
            _same_tasks(jobs, ids(lists.AFTER_SAME_TASK)),
            _namesakes(jobs, ids(lists.AFTER_NAMESAKES).index),
            _reversed(jobs, ids(lists.BEFORE)),
            _one_alternative(jobs, ids(lists.AFTER_ANY_END)),
        ]
        more = join_ids(pd.concat(found), len(jobs))
        texts = (texts + "," + more).fillna(texts).fillna(more)
    jobs["depends_on"] = texts.astype("category")
    named = NamedIds(jobs["depends_on"])
    jobs["depends_on"] = named.column(named.ids)  # without an id that both of its jobs stated

    alternatives = ids(lists.AFTER_ANY_END).groupby(level=0).nunique()
    if count := (alternatives > 1).sum():
        facts.assume(
            f"Jobs that may start after any one of several others: {count:,}. "
            "Each waits for the one that it followed in the log."
        )
    if count := ids(lists.UNMODELLED).index.nunique():
        facts.assume(
            f"Jobs with a kind of dependency that is not replayed, such as on another's start: {count:,}. "
            "That dependency doesn't move them."
        )


def _refuse_ids_with_commas(jobs: pd.DataFrame, texts: pd.Index, facts: Facts) -> None:
    """A spreadsheet may write job 1234 as "1,234", which would be read as jobs 1 and 234."""
    several = pd.Series(texts[texts.str.contains(",", regex=False)])
    if len(ids := several[_is_known(jobs, several)]):
        raise InputError(
            f"{facts.name}: depends_on {ids.iloc[0][:40]!r} is one job's id, but commas separate ids there; "
            "write the ids without them"
        )


def _entries(jobs: pd.DataFrame, texts: pd.Index) -> pd.DataFrame:
    """The `kind` and `id` of each entry, indexed by the position of its list. Ids are spelt as the jobs'."""
    pieces = split_ids(texts)
    is_read = pd.Series(_is_known(jobs, pieces), pieces.index).groupby(level=0).transform("all")
    unread = pieces.index[~is_read].unique()
    found = [
        (position, *entry)
        for position, text in zip(unread.tolist(), texts[unread].tolist(), strict=True)
        for entry in lists.entries(text)
    ]
    entries = pd.DataFrame(found, columns=["list", "kind", "id"])
    entries = entries.astype({"list": np.int64, "kind": "str", "id": "str"}).set_index("list")
    entries["id"] = _as_spelt_by_jobs(jobs, entries["id"])
    entries = entries[_is_known(jobs, entries["id"]) | ~entries["id"].isin(_NO_JOB)]
    return pd.concat([pd.DataFrame({"kind": lists.AFTER_END, "id": pieces[is_read.to_numpy()]}), entries])


def _is_known(jobs: pd.DataFrame, ids: pd.Series) -> np.ndarray:
    return latest_by_id(jobs, ids, np.zeros(len(jobs))) == 0


def _as_spelt_by_jobs(jobs: pd.DataFrame, ids: pd.Series) -> pd.Series:
    is_odd = ~_is_known(jobs, ids) & (ids != "")
    if not is_odd.any():
        return ids
    groups = [pd.Series(jobs[column].cat.categories) for column in ("array_job", "het_job")]
    known = pd.concat([jobs["job_id"], *groups]).drop_duplicates()
    spellings = known.set_axis(lists.plain_ids(known))
    plain = lists.plain_ids(ids)
    spelt = plain.map(spellings[~spellings.index.duplicated(keep=False)]).fillna(plain)
    return ids.mask(is_odd, spelt.to_numpy())


def _same_tasks(jobs: pd.DataFrame, arrays: pd.Series) -> pd.Series:
    """For a task, the one with the same number in each of these arrays. Any other job waits for the id."""
    task = jobs["job_id"].iloc[arrays.index].str.extract(r"^\d+(_\d+)", expand=False).to_numpy()
    is_array = arrays.isin(jobs["array_job"].cat.categories)
    return arrays + pd.Series(task, arrays.index, "str").where(is_array).fillna("")


def _namesakes(jobs: pd.DataFrame, rows: pd.Index) -> pd.Series:
    """For each singleton, its user's jobs of its name, back to the last singleton among them."""
    if rows.empty:
        return pd.Series([], dtype="str")
    firsts = jobs.loc[~jobs["job_id"].str.contains(RUN_NUMBER), ["job_id", "user", "name"]]
    singletons = pd.Series(firsts.index, firsts.index).where(firsts.index.isin(rows))
    keys = [firsts["user"].cat.codes, firsts["name"]]
    following = singletons.groupby(keys).shift(-1).groupby(keys).bfill().dropna()
    return firsts["job_id"][following.index].set_axis(following.astype(np.int64))


def _reversed(jobs: pd.DataFrame, successors: pd.Series) -> pd.Series:
    """The ids of the jobs that name these successors, by the successors' rows."""
    numbers, ids = pd.factorize(successors)
    links = members(jobs, ids)
    naming = pd.DataFrame({"id": jobs["job_id"].array.take(successors.index), "number": numbers})
    pairs = naming.merge(pd.DataFrame({"number": links.after, "row": links.before}))
    return pairs.set_index("row")["id"]


def _one_alternative(jobs: pd.DataFrame, ids: pd.Series) -> pd.Series:
    """For each job, the last alternative to end before it was eligible, or else the first to end."""
    ends = latest_by_id(jobs, ids, recorded_starts(jobs) + jobs["runtime"].to_numpy())
    lateness = ends - jobs["eligible"].to_numpy()[ids.index]
    in_order = ids.iloc[np.lexsort((np.abs(lateness), lateness > 1, np.isinf(lateness)))]
    return in_order[~in_order.index.duplicated()]


def _name_all_runs(jobs: pd.DataFrame) -> None:
    """Let the id of a job that ran several times stand for all its runs.

    A run that came long after those before it had ended is another job, with a reused id. The id then means
    the last job that had it when the successor was submitted.
    """
    ids = [jobs[column].astype("str") for column in ("job_id", "het_job")]
    reruns = pd.concat([each[each.str.contains("#", regex=False)] for each in ids])
    if reruns.empty:
        return
    table = pd.DataFrame({"submit": jobs["submit"], "end": recorded_starts(jobs) + jobs["runtime"]})
    runs = pd.concat([table.assign(run=each) for each in ids])
    runs["id"] = runs["run"].str.replace(RUN_NUMBER, "", regex=True)
    runs = runs[runs["id"].isin(reruns.str.replace(RUN_NUMBER, "", regex=True))]
    runs = runs.sort_values("submit", kind="stable", ignore_index=True)
    ended = runs.groupby("id")["end"].cummax().groupby(runs["id"]).shift()
    is_new_job = ~(runs["submit"] <= ended + LOGGING_SLACK_S)
    runs["since"] = runs["submit"].where(ended.notna(), -np.inf).where(is_new_job).groupby(runs["id"]).ffill()

    named = NamedIds(jobs["depends_on"], jobs["submit"].to_numpy())
    asked = pd.DataFrame({"id": named.ids, "submit": jobs["submit"].to_numpy()[named.rows]})
    asked = asked.reset_index(names="list").sort_values("submit", kind="stable")
    holders = runs[["id", "since"]].drop_duplicates().sort_values("since")
    asked = pd.merge_asof(asked, holders, left_on="submit", right_on="since", by="id")
    asked = asked.merge(runs[["id", "since", "run"]], how="left").set_index("list")
    jobs["depends_on"] = named.column(asked["run"].fillna(asked["id"]))


def _check_against_starts(jobs: pd.DataFrame, facts: Facts) -> None:
    """A scheduler's log has the list as it was submitted. If a job didn't wait, it was changed later."""
    starts = jobs["start"].to_numpy()
    ends = starts + jobs["runtime"].to_numpy()
    is_early = starts < Dependencies(jobs).latest(ends) - LOGGING_SLACK_S
    if not is_early.any():
        return
    opening = f"Jobs that started in the log before a predecessor had ended: {is_early.sum():,}."
    if facts.coverage != "ended":
        facts.assume(f"{opening} In a replay they wait for it.")
        return
    named = NamedIds(jobs["depends_on"], np.where(is_early, starts, np.inf))
    is_broken = starts[named.rows] < latest_by_id(jobs, named.ids, ends) - LOGGING_SLACK_S
    jobs["depends_on"] = named.column(named.ids[~is_broken])
    facts.assume(f"{opening} That dependency is taken to have been lifted.")
