from dataclasses import replace

import pandas as pd
import pytest
from pydantic import ValidationError

from batchcast.workloads.errors import InputError
from batchcast.workloads.synthetic import generate
from batchcast.workloads.table.workload import COLUMNS, NodeShape, Workload
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.units import DAY, WEEK

CHANGES = [
    {"since": "3d", "until": "20d"},
    {"keep": {"cores": {"max": 24}}, "drop": {"user": "user00*"}},
    {"resample": True},
    {"load": 0.4},
    {"load": 2.5},
    {"loads": [{"match": {"cores": {"min": 24}}, "load": 1.5}]},
    {"load": 1.5, "load_from": "same-users"},
    {"route": {"qos": "low", "max_time_limit": "1h"}, "join_preempted": True},
    {"fill_cores": 20_000},
    {"fit_cores": 500},
    {"jitter": "10min"},
    {"since": "1d", "resample": True, "load": 1.3, "spread": True, "jitter": 60},
]


@pytest.fixture(scope="module")
def log():
    workload = generate(days=35, jobs=6_000)
    return replace(workload, jobs=workload.jobs.assign(start=workload.jobs.submit + 5))


@pytest.fixture
def small():
    jobs = pd.DataFrame(
        {
            "job_id": ["1", "2", "3[1]", "4"],
            "submit": [0, 100, DAY + 100, 3 * DAY],
            "runtime": [50, 2 * DAY, 600, 100],
            "cores": [1, 8, 4, 16],
            "nodes": [1, 1, None, 2],
            "memory_requested_mib": [None, 8_192, 1_024, 100],
            "user": ["ann", "bob", "anna", None],
        }
    )
    jobs = jobs.assign(eligible=jobs.submit, start=jobs.submit + 10).reindex(columns=list(COLUMNS))
    machine = (NodeShape("nodes", 2, 8),)
    return Workload(jobs.astype(COLUMNS), (0, 3 * DAY), origin=0.0, timezone="Europe/Berlin", machine=machine)


def apply(workload, seed=0, **keys):
    return Transforms(**keys).apply(workload, seed)


def work(workload):
    return (workload.jobs.cores * workload.jobs.runtime).sum()


def test_the_defaults_change_nothing(log):
    assert apply(log) is log


@pytest.mark.parametrize("keys", CHANGES)
def test_every_change_leaves_a_valid_table_and_counts_what_it_drops(log, keys):
    before = log.jobs.copy()
    changed = apply(log, **keys)
    jobs = changed.jobs
    marks = {"over_limit": "category"} if "time_limit" in str(keys.get("route")) else {}
    assert {column: str(kind) for column, kind in jobs.dtypes.items()} == COLUMNS | marks
    assert jobs.job_id.is_unique and jobs.index.equals(pd.RangeIndex(len(jobs)))
    assert jobs.submit.is_monotonic_increasing and jobs.submit.between(0, changed.period[1]).all()
    assert (jobs.eligible == jobs.submit).all() and (jobs.runtime >= 1).all() and (jobs.cores >= 1).all()
    assert jobs.job_id.isin(log.jobs.job_id).sum() + sum(changed.dropped.values()) == len(log.jobs)
    assert jobs.start.notna().any() == (keys in [*CHANGES[:2], {"jitter": "10min"}])
    pd.testing.assert_frame_equal(log.jobs, before)
    pd.testing.assert_frame_equal(apply(log, **keys).jobs, jobs)
    assert apply(log, 1, **keys).jobs.equals(jobs) != Transforms(**keys).random


@pytest.mark.parametrize(
    "window", [{"since": "1d", "until": "2d"}, {"since": "1970-01-02 01:00", "until": 2 * DAY}]
)
def test_a_window_keeps_the_job_that_runs_into_it(small, window):
    cut = apply(small, **window)
    assert cut.jobs.job_id.tolist() == ["2", "3[1]"]
    assert cut.jobs.submit.tolist() == [0, DAY] and cut.jobs.start.tolist() == [10, DAY + 10]
    assert cut.period == (DAY - 100, 2 * DAY - 100) and cut.origin == 100


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ({"keep": {"user": "ann"}}, ["1"]),
        ({"keep": {"user": ["ann*", "bob"]}}, ["1", "2", "3[1]"]),
        ({"keep": {"job_id": "3[*]"}}, ["3[1]"]),
        ({"keep": {"user": "ann*", "cores": {"min": 2}}}, ["3[1]"]),
        ({"keep": {"memory_requested_mib": {"max": "1GiB"}}}, ["3[1]", "4"]),
        ({"drop": {"runtime": {"max": "2min"}}}, ["2", "3[1]"]),
        ({"drop": {"nodes": 1}}, ["3[1]", "4"]),
    ],
)
def test_filters(small, keys, ids):
    assert apply(small, **keys).jobs.job_id.tolist() == ids


@pytest.mark.parametrize("load", [0.3, 1.3, 4])
def test_load_scales_the_work_and_keeps_the_jobs_as_they_are(log, load):
    scaled = apply(log, load=load)
    assert work(scaled) == pytest.approx(load * work(log), rel=0.01)
    source = log.jobs.set_index("job_id").loc[scaled.jobs.job_id.str.split("~").str[0]]
    assert (source.runtime.to_numpy() == scaled.jobs.runtime).all()
    weeks = (source.submit.to_numpy() - scaled.jobs.submit) / WEEK
    assert ((weeks - weeks.round()).abs() * WEEK).round().max() == pytest.approx(3_600 * (load > 1), rel=0.05)
    assert scaled.jobs.user.str.contains("~").equals(scaled.jobs.job_id.str.contains("~"))


def test_each_job_has_the_load_of_the_first_entry_that_matches_it(log):
    loads = [{"match": {"cores": {"max": 1}}, "load": 1}, {"match": {"cores": {"max": 24}}, "load": 2.5}]
    scaled = apply(log, load=0.5, loads=loads)

    def by_size(jobs):
        return (jobs.cores * jobs.runtime).groupby(pd.cut(jobs.cores, [0, 1, 24, 10**6])).sum()

    assert (by_size(scaled.jobs) / by_size(log.jobs)).tolist() == pytest.approx([1, 2.5, 0.5], rel=0.02)
    with pytest.raises(InputError, match=r"workload\.loads: no job .* matches on user"):
        apply(log, loads=[{"match": {"user": "nobody"}, "load": 2}])


def test_more_load_only_adds_jobs(log):
    smaller, larger = (apply(log, load=load).jobs.set_index("job_id").submit for load in (1.2, 1.4))
    assert larger[smaller.index].equals(smaller)


def test_resampling_moves_whole_weeks_of_a_user(log):
    drawn = apply(log, resample=True).jobs
    source = log.jobs.set_index("job_id")
    source["block"] = source.groupby([source.user, source.submit // WEEK]).ngroup()
    first = drawn[~drawn.job_id.str.contains("~")].set_index("job_id")
    moves = (first.submit - source.submit).groupby(source.block)
    assert (moves.nunique(dropna=False) == 1).all()
    assert set((moves.first().dropna() / WEEK).round()) == {-2, -1, 0, 1, 2}


def test_filling_a_cluster_grows_the_machine_with_the_work(log):
    filled = apply(log, fill_cores=18_000)
    assert [shape.count for shape in filled.machine] == [720, 30]
    assert work(filled) == 2 * work(log)


def test_fitting_keeps_the_load_even_where_a_job_cannot_narrow(small):
    fitted = apply(small, fit_cores=8)
    assert fitted.jobs.cores.tolist() == [1, 4, 2, 8]
    assert fitted.jobs.runtime.tolist() == [25, 2 * DAY, 600, 100]
    assert fitted.jobs.nodes.tolist() == [1, 1, pd.NA, 1]
    assert fitted.jobs.memory_requested_mib.tolist()[1:] == [4_096, 512, 50]
    assert fitted.machine == (NodeShape("nodes", 1, 8),)


def test_jitter_is_bounded_and_centred(log):
    moves = apply(log, jitter="5min").jobs.set_index("job_id").submit - log.jobs.set_index("job_id").submit
    assert 280 < moves.abs().max() <= 300 and abs(moves.mean()) < 10


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"keep": {"usr": "ann"}}, "did you mean 'user'"),
        ({"keep": {"cores": "__import__('os')"}}, "cannot read"),
        ({"keep": {"cores": {"above": 1}}}, "use min or max"),
        ({"since": "01/02/2024"}, "neither a duration"),
        ({"keep": {"user": "nobody"}}, "no job of jobs remains"),
        ({"since": "5d"}, "leave none"),
        ({"load": 1e12}, "limit"),
    ],
)
def test_mistakes_are_named(small, keys, message):
    with pytest.raises((InputError, ValidationError), match=message):
        apply(small, **keys)


def test_more_load_can_come_from_the_same_users(log):
    new, same = apply(log, load=2), apply(log, load=2, load_from="same-users")
    assert set(same.jobs.user) == set(log.jobs.user) < set(new.jobs.user)
    pd.testing.assert_frame_equal(same.jobs.drop(columns="user"), new.jobs.drop(columns="user"))
    assert "for the same users" in same.assumptions[-1] and "for new users" in new.assumptions[-1]


def test_copies_of_one_job_are_twins(log):
    jobs = apply(log, resample=True, load=1.3).jobs
    originals = jobs.job_id.str.split("~").str[0]
    assert jobs.twin[originals.duplicated(keep=False)].notna().all()
    assert originals.groupby(jobs.twin).nunique().max() == jobs.twin.groupby(originals).nunique().max() == 1


def test_the_parts_of_a_heterogeneous_job_move_together(log):
    pairs = log.jobs.iloc[log.jobs.index.repeat(2)].reset_index(drop=True)
    pairs = pairs.assign(het_job=pairs.job_id.astype("category"), job_id=pairs.index.astype("str"))
    moved = apply(replace(log, jobs=pairs), load=2, jitter="1h").jobs.groupby("het_job").submit
    assert set(moved.size()) == {2} and set(moved.nunique()) == {1}
