"""Purchases that are worked out on paper; see `mornings` in conftest.py."""

import html
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomlkit

from batchcast.experiments import plan, run
from batchcast.experiments.studies.made_up.buyers import buyer
from batchcast.experiments.studies.purchases import judge
from batchcast.workloads.errors import InputError

HOUR = 3_600


def mean_wait(cpu_hours, gpu_hours):
    return pytest.approx((8 * cpu_hours + 4 * gpu_hours) / 12 * HOUR)


def page_text(result):
    """What a reader sees without opening anything."""
    page = re.sub(r"<(style|details|svg).*?</\1>", "", result.report.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"</?span[^>]*>", "", page)).split())


def test_the_budget_goes_to_the_mix_with_the_least_wait(planned, two_pools, mornings):
    result = planned()
    best = result.options[0]
    assert (best["buy"], best["price"]) == ({"cpu": 3, "gpu": 1}, 50)
    assert best["by_year"] == [mean_wait(0.5, 0.5)]
    assert result.headline == "Buy 3 “cpu” nodes and 1 “gpu” node, for 50"
    assert json.loads((result.folder / "plan.json").read_text()) == result.options
    assert all(option["price"] <= 50 for option in result.options)
    assert result.options[-1]["by_year"] == [mean_wait(3.5, 1.5)]
    for scenario in (two_pools, result.folder / best["scenario"]):
        assert run(scenario, trace=mornings, settings=best["settings"]).metrics["wait_mean_s"] == 1_800


def test_the_last_years_waits_are_stated_once(planned):
    sentences = planned().sentences
    assert sentences[0].startswith("In year 1, the purchase takes the mean wait from 2.8 h")
    assert sum("30 min" in sentence for sentence in sentences) == 1


def test_the_terminal_says_what_is_wrong_with_the_replay_as_the_page_does(planned, mornings):
    days_late = np.random.default_rng(0).uniform(0, 3, len(mornings))
    result = planned(trace=mornings.assign(start=mornings["submit"] + days_late * 24 * HOUR))
    (caution,) = [sentence for sentence in result.sentences if "far from the log:" in sentence]
    assert caution in page_text(result)
    assert "clearly better than each" not in page_text(result)


def test_money_that_would_do_nothing_is_left(planned):
    result = planned({"plan.budget": 400})
    assert (result.options[0]["buy"], result.options[0]["price"]) == ({"cpu": 7, "gpu": 3}, 130)
    assert "It leaves 270 of the budget" in " ".join(result.sentences)


def test_nothing_is_bought_where_no_job_waits(planned):
    result = planned({"cluster.nodes.cpu.count": 8, "cluster.nodes.gpu.count": 4})
    assert (result.headline, result.options[0]["settings"]) == ("Buy nothing", {})


def test_power_binds_as_well_as_the_budget(planned):
    result = planned({"plan.budget": 100, "plan.max_kw": 2.4})  # 1.1 kW are spare
    assert (result.options[0]["buy"], result.options[0]["full_kw"]) == ({"cpu": 3, "gpu": 0}, 2.2)
    assert all(option["full_kw"] <= 2.4 for option in result.options)
    assert "2.4 kW allowed" in " ".join(result.sentences)


def test_racks_come_whole_and_no_more_than_there_are(planned):
    racks = {"plan.offers.cpu": {"price": 10, "count": 3, "most": 1}, "plan.budget": 40}
    best = planned(racks).options[0]
    assert (best["buy"], best["price"]) == ({"cpu": 1, "gpu": 1}, 30)
    assert best["settings"] == {"cluster.nodes.cpu.count": 4, "cluster.nodes.gpu.count": 2}


def test_a_faster_kind_may_replace_old_nodes(planned, two_pools, mornings):
    fast = {"price": 10, "like": "cpu", "speed": 4, "replaces": "cpu"}
    result = planned({"plan.offers": {"fast": fast}})
    best = result.options[0]
    assert (best["buy"], best["by_year"]) == ({"fast": 1}, [mean_wait(3.5 / 4, 1.5)])
    assert result.headline == "Buy 1 “fast” node, in place of 1 “cpu” node, for 10"
    assert (
        run(two_pools, trace=mornings, settings=best["settings"]).metrics["wait_mean_s"] == best["by_year"][0]
    )


def test_a_purchase_that_strands_jobs_is_not_chosen(planned):
    swap = {"price": 10, "like": "cpu", "count": 7, "replaces": {"gpu": 1}}
    result = planned({"plan.offers": {"swap": swap, "cpu": {"price": 50}}})
    assert result.options[0]["buy"] == {"swap": 0, "cpu": 1}
    assert not any(option["keeps_limits"] for option in result.options if option["buy"]["swap"])


def test_a_purchase_that_starves_a_group_is_not_chosen(planned, mornings):
    """Each swap cuts the mean wait, but the GPU jobs of 5 h, which start at once today, then queue."""
    cpu_jobs = mornings[mornings["partition"] == "cpu"]
    gpu_jobs = mornings[mornings["partition"] == "gpu"].assign(runtime=5 * HOUR, time_limit=5 * HOUR)
    log = pd.concat([*[cpu_jobs] * 8, gpu_jobs]).sort_values("submit", ignore_index=True)
    swap = {"price": 10, "like": "cpu", "count": 4, "replaces": {"gpu": 1}, "most": 3}
    settings = {"cluster.nodes.cpu.count": 4, "cluster.nodes.gpu.count": 4, "plan.years": 2}
    result = planned(settings | {"plan.offers": {"swap": swap}}, trace=log)
    assert result.headline == "Buy nothing"
    assert {option["keeps_limits"] for option in result.options[1:]} == {False}
    assert "it starves" in page_text(result)


def test_an_outage_of_the_last_nodes_stays_on_the_old_ones(planned):
    outage = {"events.outages": [{"from": 0, "to": "30d", "nodes": 1}], "cluster.nodes.gpu.count": 2}
    best = planned(outage | {"plan.offers": {"new": {"price": 50, "like": "cpu", "weight": 2}}}).options[0]
    assert best["by_year"] == [mean_wait(1.5, 1.5)]


def test_the_years_ahead_lack_retired_nodes(planned):
    nodes = [
        {"name": "cpu", "count": 1, "cores": 4, "partitions": ["cpu"], "added": "10d"},
        {"name": "old", "count": 5, "cores": 4, "partitions": ["cpu"], "retired": "11d"},
        {"name": "gpu", "count": 1, "cores": 4, "gpus": 1, "partitions": ["gpu"]},
    ]
    options = planned({"cluster.nodes": nodes}).options
    assert (options[0]["by_year"], options[-1]["by_year"]) == ([mean_wait(0.5, 0.5)], [mean_wait(3.5, 1.5)])


def test_another_aim_gives_another_choice(planned):
    """With three more CPU nodes and one for GPUs, no job waits over an hour."""
    best = planned({"plan.minimise": "wait_max_s", "plan.budget": 70}).options[0]
    assert (best["buy"], best["metric"], best["by_year"]) == ({"cpu": 3, "gpu": 1}, "wait_max_s", [HOUR])


def test_work_that_grows_faster_gets_the_money(planned):
    faster = {"plan.growth_of": [{"match": {"partition": "gpu"}, "growth": "300%"}], "plan.budget": 60}
    assert planned({"plan.budget": 60}).options[0]["buy"] == {"cpu": 4, "gpu": 1}
    assert planned(faster).options[0]["buy"] == {"cpu": 2, "gpu": 2}


def test_the_cheapest_purchase_that_keeps_a_wait(planned):
    """The mean wait is 170 min today, 90 with one more CPU node, 65 with two and 50 with three."""
    result = planned({"plan.budget": None, "plan.target": "55min"})
    best = result.options[0]
    assert (best["buy"], best["misses_target_from"]) == ({"cpu": 3, "gpu": 0}, None)
    assert "Today's machine doesn't keep the mean wait within 55 min even now" in " ".join(result.sentences)


def test_a_dearer_purchase_that_is_clearly_better_is_not_tied(planned):
    options = planned({"plan.budget": None, "plan.target": "95min"}).options
    tied = {tuple(option["buy"].values()): option["tied"] for option in options}
    assert options[0]["buy"] == {"cpu": 1, "gpu": 0}
    assert tied[3, 0] is False  # 50 min against 90


def test_a_target_is_kept_in_the_first_year_too_if_some_work_shrinks(planned, mornings):
    cpu_jobs = mornings[mornings["partition"] == "cpu"]
    log = pd.concat([mornings, cpu_jobs, cpu_jobs]).sort_values("submit", ignore_index=True)
    growth = {"plan.growth": "-30%", "plan.growth_of": [{"match": {"partition": "gpu"}, "growth": "10%"}]}
    target = {"plan.years": 4, "plan.budget": None, "plan.target": "20min"}
    best = planned(growth | target, trace=log).options[0]
    assert max(best["by_year"]) <= 1_200
    assert best["misses_target_from"] is None


def test_a_target_beyond_the_budget_is_said_to_be(planned):
    result = planned({"plan.budget": 20, "plan.target": "10min"})
    assert result.headline.startswith("No purchase was found that keeps the mean wait within 10 min")
    assert (result.options[0]["buy"], result.options[0]["misses_target_from"]) == ({"cpu": 2, "gpu": 0}, 1)


def test_a_queue_that_grows_has_no_mean_wait(planned):
    """One node gives 24 h a day. The CPU jobs need 16 h in year 1, and 32 h in year 2."""
    result = planned({"plan.growth": "100%", "plan.years": 3, "plan.budget": 100, "plan.target": "12h"})
    nothing = next(option for option in result.options if not option["price"])
    assert (nothing["over_capacity_from"], nothing["by_year"][1:]) == (2, [None, None])
    assert result.options[0]["over_capacity_from"] is None
    text = page_text(result)
    assert "over capacity from year 2" in text
    assert "stops keeping the mean wait within 12 h in year 2" in text


def test_nor_has_one_that_grows_today(planned, mornings):
    """The CPU jobs need 32 h a day of their one node."""
    result = planned(trace=mornings.assign(runtime=4 * HOUR, time_limit=4 * HOUR))
    (today,) = (row for row in re.findall(r"<tr.*?</tr>", page_text(result)) if "Today" in row)
    assert "over capacity" in today
    assert "mostly tell how long the log is" in page_text(result)


def test_the_cost_of_ownership_has_the_idle_energy_of_the_new_nodes(planned):
    """The work is the same, so four more nodes add 400 W of idling: 7,008 kWh in two years."""
    result = planned({"plan.years": 2, "energy.price_per_kwh": 0.5, "energy.currency": "EUR"})
    text = re.sub(r"<[^>]*>", "", page_text(result))
    added = {name: re.search(rf"{name} [^+]*\+([\d,.]+ \w+)", text)[1] for name in ("Electricity", "Energy")}
    assert float(added["Energy"].removesuffix(" MWh")) == pytest.approx(7.008, rel=0.02)
    assert float(added["Electricity"].removesuffix(" EUR").replace(",", "")) == pytest.approx(3_504, rel=0.02)


def test_the_page_says_whether_the_choice_holds(planned):
    """GPU work of 4 h a day grows to 16 h in two years. At twice the pace it is 36 h, too much for a node."""
    growth = {"plan.growth_of": [{"match": {"gpus": {"min": 1}}, "growth": "100%"}], "plan.years": 2}
    result = planned(growth | {"plan.offers": {"cpu": {"price": 10}}, "plan.rebound": "10%"})
    rows = re.findall(r"<tr>.*?</tr>", page_text(result))
    cases = {
        name: row for row in rows for name in ("half as fast", "twice as fast", "10% more") if name in row
    }
    assert ["over capacity" in row for row in cases.values()] == [False, True, False]
    assert "Yes<" not in cases["twice as fast"]


def test_the_page_says_what_becomes_of_the_choice_without_the_outages(planned):
    outage = {"events.outages": [{"from": 0, "to": "30d", "nodes": 1}], "cluster.nodes.gpu.count": 2}
    result = planned(outage | {"plan.offers": {"cpu": {"price": 50}}})
    (row,) = (row for row in re.findall(r"<tr>.*?</tr>", page_text(result)) if "don't recur" in row)
    assert "70 min" in row  # 1.5 h on two CPU nodes, and 0.5 h on two with GPUs


def test_a_load_that_shrinks_is_not_shrunk_to_nothing(planned):
    assert "twice as fast" not in page_text(planned({"plan.growth": "-45%", "plan.years": 4}))


def test_a_second_run_reuses_every_replay_and_progress_reaches_its_end(planned):
    seen = []
    first = planned(progress=lambda done, total: seen.append((done, total)))
    second = planned()
    assert second.options == first.options
    assert second.reused_runs == second.runs > first.reused_runs
    assert seen[-1][0] == seen[-1][1]
    assert [done for done, _ in seen] == sorted(done for done, _ in seen)


def test_workers_and_dask_give_the_same_plan(planned, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"plan.growth": "30%", "plan.draws": 2}
    alone = planned(settings).options
    assert planned(settings, workers=2, out=tmp_path / "two").options == alone
    options = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        assert planned(settings, workers=None, dask=cluster, out=tmp_path / "dask").options == alone


def test_the_choice_is_near_the_best_of_all_mixes():
    assert judge(None, seed=1, jobs=1_500)["plan"] >= 0.97


@pytest.mark.parametrize(
    ("offer", "reason"),
    [
        ({"price": 60, "like": "cpu"}, "costs 60, which is over the budget of 50"),
        ({"price": 5, "cores": 4, "partitions": ["cup"]}, "it is in none of the jobs' partitions"),
        ({"price": 5, "cores": 4, "partitions": ["gpu"]}, "cores, memory, GPUs or features suit none"),
        ({"price": 5, "like": "cpu", "peak_watts": 9_000}, "over the limit of 5 kW"),
        ({"price": 5, "like": "cpu", "replaces": {"cpu": 2}}, "needs more nodes than there are to replace"),
    ],
)
def test_an_offer_that_cannot_be_bought_or_used_is_named(planned, offer, reason):
    result = planned({"plan.offers.odd": offer, "plan.max_kw": 5})
    assert result.options[0]["buy"] == {"cpu": 3, "gpu": 1, "odd": 0}
    assert reason in result.notes[0]
    assert reason in page_text(result)
    with pytest.raises(InputError, match=f"nothing to buy. The offer “odd” .*{reason}"):
        planned({"plan.offers": {"odd": offer}, "plan.max_kw": 5})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"plan": {}}, "plan: give a budget"),
        ({"plan.offers": {}}, "plan: give an offer"),
        ({"plan.offers": {f"kind{n}": {"price": 1} for n in range(13)}}, "offers: .* at most 12 items$"),
        ({"plan.budget": -1}, "plan.budget"),
        ({"plan.growth": 20}, 'plan.growth.*write it as a percentage, like "20%"'),
        ({"plan.growth": "fast"}, "plan.growth.*not a percentage"),
        ({"plan.growth": "300%", "plan.years": 15}, "times the load"),
        ({"plan.growth_of": [{"match": {"partition": "gup"}, "growth": "5%"}]}, "plan.growth_of: no job"),
        ({"plan.offers.cup": {"price": 1}}, "plan.offers.cup.*did you mean 'cpu'"),
        ({"plan.offers.cpu.cores": 8}, 'plan.offers.cpu.*like = "cpu"'),
        ({"plan.offers.cpu.replaces": "old"}, "plan.offers.cpu: no group of nodes is named 'old'"),
        ({"plan.offers.cpu": {}}, "plan.offers.cpu.price"),
        ({"plan.offers.new": {"price": 1, "cores": 4, "speed": 0}}, "plan.offers.new.speed"),
        ({"plan.minimise": "wait"}, "plan.minimise: there is no metric 'wait'"),
        ({"plan.minimise": "cost"}, r"set its rate under \[energy\]"),
        ({"workload.until": "2d"}, "no purchase can be planned from this log"),
    ],
)
def test_a_bad_plan_is_refused_with_its_key(planned, settings, message):
    with pytest.raises(InputError, match=message):
        planned(settings)


def test_more_cores_are_refused_where_the_log_counts_nodes(planned, mornings):
    nodes = {"cluster.nodes": [{"name": "cpu", "count": 4, "cores": 1}]}
    jobs = mornings.assign(cores=2, nodes=2, gpus=0)
    with pytest.raises(InputError, match="this log counts whole nodes"):
        planned(nodes | {"plan.offers": {"big": {"price": 1, "cores": 128}}}, trace=jobs)


def test_a_new_kind_does_not_take_a_partition_from_nodes_that_list_none(planned):
    nodes = {"cluster.nodes": [{"count": 3, "cores": 4, "gpus": 1}]}
    best = planned(
        nodes | {"plan.offers": {"new": {"price": 50, "cores": 4, "partitions": ["cpu"]}}}
    ).options[0]
    assert best["by_year"][0] < 1.5 * HOUR  # the wait on the three alone


def test_the_command_writes_a_page_on_which_names_stay_text(tmp_path):
    tables, log = buyer(seed=3, jobs=900, days=21, offers=3)
    log.to_csv(tmp_path / "log.csv", index=False)
    name = "<script>$x^$</script>"
    tables["plan"] |= {
        "years": 2,
        "draws": 1,
        "offers": {name: {"like": "gpu", "speed": 2, "price": 9}},
        "budget": 20,
    }
    (tmp_path / "site.toml").write_text(tomlkit.dumps({"workload": {"trace": "log.csv"}} | tables))
    command = [Path(sys.executable).with_name("batchcast"), "plan", "site.toml", "--workers", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(f'Buy 2 "{name}" nodes, for 18.')
    page = (tmp_path / "results/site-plan/report.html").read_text()
    assert "<script" not in page
    assert page.count("<svg") >= 2


def test_no_key_of_a_scenario_is_in_sight(mornings, two_pools, tmp_path):
    recorded = run(two_pools, trace=mornings).jobs["start"]
    log = pd.concat([mornings, recorded], axis=1)
    result = plan(two_pools, trace=log, settings={"plan.growth": "10%"}, out=tmp_path / "out", workers=1)
    text = re.sub(r"<[^>]*>", " ", page_text(result))
    assert "Year by year" in text
    assert not re.findall(r"`|\b[a-z]+[._][a-z_]+\b", text)
