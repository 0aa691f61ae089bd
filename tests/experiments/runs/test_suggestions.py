import itertools

import pandas as pd
import pytest

from batchcast.experiments.advising import _messages
from batchcast.experiments.runs.suggestions import MEMORY, TIME, waste
from batchcast.workloads.records import from_frame

GIB = 1_024


def jobs(count=30, **columns):
    usual = {"user": "ann", "name": "x", "cores": 4, "nodes": 1, "runtime": 3_600, "state": "completed"}
    memory = {"memory_requested_mib": 64 * GIB, "memory_peak_mib": 3 * GIB, "memory_per_core": False}
    return pd.DataFrame(usual | memory | {"submit": range(count), "time_limit": 172_800} | columns)


def found(*frames, resource=MEMORY):
    table = from_frame(pd.concat(frames, ignore_index=True)).jobs
    return waste(table.rename(columns={"state": "recorded_state"}), resource, node_cores=16)


def options(*frames, resource=MEMORY):
    wasted = found(*frames, resource=resource)
    rows = wasted.suggestions.to_dict("records") if wasted else []
    return {_messages.which_jobs(row): _messages.option(row, resource, "suggested") for row in rows}


def test_widths_are_not_mixed_and_each_is_in_the_form_that_was_typed():
    wide = jobs(cores=64, nodes=4, memory_peak_mib=12 * GIB, memory_needed_mib=12 * GIB)
    by_core = jobs(cores=8, memory_per_core=True, memory_peak_mib=6 * GIB)
    assert options(jobs(), wide, by_core) == {
        "30 jobs on 4 cores": "--mem=4G",  # 3 GiB x 1.3
        "30 jobs on 64 cores over 4 nodes": "--mem=4G",
        "30 jobs on 8 cores": "--mem-per-cpu=1G",
    }


def test_a_user_with_many_small_applications_is_first_by_total():
    ann = jobs(name=[f"{a}{b}" for a in "abcdef" for b in "vwxyz"])
    users = found(ann, jobs(10, user="bob")).users
    assert users["unused"].to_dict() == {"ann": 30 * 61, "bob": 10 * 61}
    assert users["freed"]["ann"] == 30 * 60


def test_applications_are_told_apart_where_one_needs_its_request():
    light = jobs(name=[f"run{number}" for number in range(30)])
    assert options(light, jobs(memory_peak_mib=60 * GIB)) == {'30 jobs named "run#" on 4 cores': "--mem=4G"}


def test_a_few_large_jobs_are_named_as_exceptions():
    frames = (jobs(98), jobs(2, memory_peak_mib=60 * GIB))
    assert options(*frames) == {"95 of 100 jobs on 4 cores": "--mem=3840M"}
    assert "Keep --mem=64G" in _messages.messages([found(*frames)], 86_400)["messages/ann.txt"]


@pytest.mark.parametrize(
    ("frames", "resource"),
    [
        ([jobs(4)], MEMORY),
        ([jobs(state="failed", runtime=5)], MEMORY),
        ([jobs(10), jobs(1, state="out_of_memory")], MEMORY),
        ([jobs(memory_peak_mib=50 * GIB)], MEMORY),
        ([jobs(state="failed")], TIME),
        ([jobs(20), jobs(1, state="running", runtime=9_000)], TIME),
        ([jobs(10), jobs(1, state="cancelled", memory_peak_mib=9 * GIB)], MEMORY),
        ([jobs(100), jobs(1, state="timed_out")], TIME),
    ],
)
def test_there_is_no_suggestion_without_good_grounds(frames, resource):
    assert options(*frames, resource=resource) == {}


@pytest.mark.parametrize("resource", [MEMORY, TIME])
@pytest.mark.parametrize(
    "ending",
    [
        *({"state": state} for state in ("failed", "cancelled", "node_failed", "preempted", "running")),
        {"state": None, "runtime": 40},
    ],
)
def test_runs_that_were_cut_short_are_no_grounds_for_a_message(resource, ending):
    wasted = found(jobs(**ending), jobs(user="bob"), resource=resource)
    assert list(wasted.users.index) == ["bob"]
    assert list(_messages.messages([wasted], 86_400)) == ["messages/bob.txt"]


def test_running_out_of_one_resource_says_nothing_of_the_other():
    assert options(jobs(state="timed_out")) == options(jobs(state="out_of_memory"), resource=TIME) == {}


def test_runs_of_some_length_count_in_a_log_without_states():
    assert options(jobs(state=None), resource=TIME) == {"30 jobs on 4 cores": "--time=01:30:00"}


def test_crashes_narrow_no_margin_and_make_no_real_job_an_exception():
    crashes = jobs(200, state="failed", runtime=5, memory_peak_mib=1)
    assert list(options(jobs(6), crashes).values()) == list(options(jobs(6)).values()) == ["--mem=5632M"]
    assert options(jobs(9), jobs(1, memory_peak_mib=60 * GIB), crashes) == {}


def test_a_figure_for_a_node_covers_the_busiest_one():
    wide = {"cores": 64, "nodes": 4, "memory_requested_mib": 256 * GIB, "memory_peak_mib": 23 * GIB}
    wasted = found(jobs(**wide, memory_needed_mib=4 * 20 * GIB))
    text = _messages.messages([wasted], 86_400)["messages/ann.txt"]
    assert "used at most 20 GiB a node" in text and "please try --mem=26G" in text


@pytest.mark.parametrize(("nodes", "option"), [(4, "--mem=16G"), (None, "--mem-per-cpu=1G")])
def test_a_sum_over_nodes_may_all_have_been_on_one(nodes, option):
    wide = jobs(cores=64, nodes=nodes, memory_requested_mib=256 * GIB, memory_peak_mib=12 * GIB)
    assert list(options(wide).values()) == [option]


def test_suggestions_are_checked_on_jobs_that_they_were_not_made_from():
    checked = found(jobs(runtime=[600] * 27 + [7_200] * 3), resource=TIME)
    assert (checked.checked_jobs, checked.jobs_over) == (15, 3)
    assert _messages.option(checked.suggestions.iloc[0], TIME, "suggested") == "--time=03:00:00"


def test_names_that_differ_only_in_case_or_signs_get_files_of_their_own():
    texts = _messages.messages([found(*(jobs(user=user) for user in ["Ann", "ann", "a/b", "a_b", ".."]))], 60)
    assert len({name.lower() for name in texts}) == 5 and "messages/a_b.txt" in texts


@pytest.mark.parametrize("nodes", [1, 3, None])
def test_a_time_limit_covers_its_request_wherever_that_was_placed(nodes):
    frames = (jobs(32, nodes=2), jobs(1, nodes=nodes, runtime=36_000))
    assert options(*frames, resource=TIME) == {"33 jobs on 4 cores": "--time=16:00:00"}


def test_a_time_limit_covers_whole_nodes_of_another_size():
    frames = (jobs(exclusive=True), jobs(1, exclusive=True, cores=8, runtime=36_000))
    assert options(*frames, resource=TIME) == {"30 jobs on 4 cores": "--time=16:00:00"}


@pytest.mark.parametrize(
    ("nodes", "asked", "needed", "option"),
    [
        (1, 128, 20, "--mem=26G"),  # the same in all
        (1, 64, 20, "--mem=26G"),  # the same on each node
        (4, 256, 40, "--mem=26G"),
        (None, 192, 20, "--mem=26G"),  # it spread
        (1, 100, 20, "--mem=2G"),  # another request
        (1, 64, 60, None),
    ],
)
def test_memory_covers_its_request_wherever_that_was_placed(nodes, asked, needed, option):
    usual = jobs(nodes=2, memory_requested_mib=128 * GIB, memory_needed_mib=3 * GIB)
    other = jobs(1, nodes=nodes, memory_requested_mib=asked * GIB, memory_needed_mib=needed * GIB)
    assert options(usual, other).get("30 jobs on 4 cores over 2 nodes") == option


def test_running_out_of_memory_in_another_placement_rules_a_suggestion_out():
    assert options(jobs(), jobs(1, nodes=2, state="out_of_memory")) == {}


def test_memory_by_the_core_is_one_request_on_any_nodes():
    frames = (jobs(15, memory_per_core=True, nodes=nodes, memory_needed_mib=3 * GIB) for nodes in (1, 2))
    assert options(*frames) == {"30 jobs on 4 cores": "--mem-per-cpu=1G"}


def message(*frames):
    return " ".join(_messages.messages([found(*frames)], 86_400).get("messages/ann.txt", "").split())


def test_a_message_says_which_jobs_its_share_is_of():
    assert "Your 30 jobs left 95%" in message(jobs())
    text = message(jobs(7), jobs(16, state="failed"), jobs(2, memory_peak_mib=None))
    assert "For 7 of your 25 jobs" in text and "23 jobs on 4 cores" in text


def test_nobody_is_told_to_keep_a_request_that_was_too_small():
    text = message(jobs(98), jobs(2, state="out_of_memory"))
    assert "Keep" not in text and "2 jobs ran out of memory, and needed more than --mem=64G" in text


def test_a_user_who_often_runs_out_of_memory_is_not_asked_for_less():
    assert message(jobs(15), jobs(5, state="out_of_memory")) == ""
    text = message(jobs(cores=range(1, 31)), jobs(1, state="out_of_memory"))
    assert "ask for less where you can. But 1 job ran out of memory" in text


@pytest.mark.parametrize("resource", [MEMORY, TIME])
def test_hundreds_of_users_and_applications(resource):
    names = ["".join(letters) for letters in itertools.product("abcdefg", repeat=3)]
    others = jobs(len(names), user=names, name=names, state="failed")
    assert list(options(jobs(), others, resource=resource)) == ["30 jobs on 4 cores"]
