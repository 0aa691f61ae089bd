"""The nodes' watts: stated, fitted from a log's meters, or assumed."""

import tomllib

import pandas as pd
import pytest

from batchcast.experiments import load_scenario, run
from batchcast.experiments.calibration.machine import node_tables
from batchcast.experiments.runs.doubts import main_notes
from batchcast.experiments.scenarios.assembly import node_groups, transform
from batchcast.experiments.slurm.init import init
from batchcast.sim.gpus import assumed_gpu_watts
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.errors import InputError
from batchcast.workloads.records import from_frame

HOUR = 3_600


def jobs(count=6, **columns):
    """Jobs of an hour, one after the other."""
    return pd.DataFrame({"submit": range(0, count * HOUR, HOUR), "runtime": HOUR, **columns})


def groups(frame, *nodes, **workload):
    scenario = load_scenario({"cluster": {"nodes": list(nodes)}, "workload": workload})
    return node_groups(scenario, transform(scenario, from_frame(frame)))


def replay(frame, **cluster):
    return run({"cluster": cluster, "measure": {"to": f"{len(frame)}h"}}, trace=frame)


def assumptions(result):
    return " ".join(result.summary["assumptions"])


def test_the_fit_gives_the_jobs_their_metered_energy():
    frame = jobs(cores=[8] * 5 + [16], nodes=[1] * 5 + [2], power_w=[400] * 5 + [1_400])
    frame.loc[5, "runtime"] = 2.5 * HOUR  # five node-hours at 400 W, and five at 700 W
    (group,) = groups(frame, {"cores": 8})
    assert group.watts("peak") == pytest.approx(550)
    assert group.watts("idle") == pytest.approx(550 * 114 / 367)


def test_only_metered_jobs_that_fill_such_nodes_count():
    whole = jobs(cores=8, nodes=1, power_w=400)
    others = [jobs(cores=2, nodes=1, power_w=300), jobs(cores=8, nodes=1, power_w=0), jobs(cores=8, nodes=1)]
    large = jobs(cores=64, nodes=1, power_w=900)
    found = groups(pd.concat([whole, *others, large]), {"cores": 8}, {"cores": 64}, {"cores": 24})
    assert [group.metered_watts for group in found] == [400, 900, None]


def test_a_few_jobs_make_no_fit():
    result = replay(jobs(4, cores=8, nodes=1, power_w=400), nodes=[{"cores": 8}])
    assert result.summary["assumed_watts"] == ["idle", "busy"]
    assert "takes 5 jobs" in assumptions(result)


def test_hosts_tell_like_nodes_apart():
    frame = jobs(12, cores=8, nodes=1, hosts=["old1", "new2"] * 6, power_w=[500, 300] * 6)
    nodes = [{"cores": 8, "count": 2, "hosts": f"{name}[1-2]"} for name in ("old", "new", "unmetered")]
    assert [group.metered_watts for group in groups(frame, *nodes)] == [500, 300, None]


def test_a_gpu_nodes_fit_includes_its_gpus():
    with_gpus = jobs(cores=32, nodes=1, gpus=4, power_w=1_500)
    frame = pd.concat([with_gpus, jobs(cores=32, nodes=1, gpus=0, power_w=350)])
    plain, gpu = groups(frame, {}, {"gpus": 4, "gpu_type": "h100"})
    assert (plain.full_watts(), gpu.full_watts()) == pytest.approx((350, 1_500))


def test_a_job_with_all_the_gpus_and_half_the_cores_would_draw_what_it_did():
    sharing = jobs(cores=4, nodes=1, gpus=4, power_w=150)
    (group,) = groups(pd.concat([jobs(cores=16, nodes=1, gpus=4, power_w=1_000), sharing]), {"gpus": 4})
    assert group.running_watts()[16] + 4 * group.busy_gpu_watts() == pytest.approx(1_000, rel=1e-3)


def test_inferred_nodes_that_all_get_gpus_are_fitted_to_the_jobs_without_them_too():
    frame = jobs(12, cores=32, nodes=1, gpus=[0] * 11 + [2], power_w=[734] * 11 + [1_634])
    (group,) = groups(frame)
    assert (group.watts("peak"), group.full_watts()) == pytest.approx((734, 1_634))


def test_whole_node_jobs_show_the_draw_of_gpus_that_the_log_does_not_count():
    (group,) = groups(jobs(nodes=1, power_w=1_000), {"cores": 1, "gpus": 3})
    assert group.running_watts()[1] == pytest.approx(1_000)


@pytest.mark.parametrize(
    ("stated", "idle", "peak"),
    [
        ({"idle_watts": 100, "peak_watts": 200}, 100, 200),
        ({"power_curve": [[0, 100], [1, 200]]}, 100, 200),
        ({"idle_watts": 100}, 100, 400),
        ({"idle_watts": 450}, 450, 450),
        ({"peak_watts": 367, "metered_watts": 900}, 114, 367),
    ],
)
def test_stated_watts_win(stated, idle, peak):
    (group,) = groups(jobs(cores=8, nodes=1, power_w=400), {"cores": 8} | stated)
    assert (group.watts("idle"), group.watts("peak")) == pytest.approx((idle, peak))


@pytest.mark.parametrize(
    "change",
    [{"load": 2}, {"load": 0.5}, {"spread": True}, {"fit_cores": 64}, {"until": "2d"}, {"resample": True}],
)
def test_no_transform_changes_the_fit(change):
    count = 24 * 21
    frame = jobs(count, nodes=2, user=["a", "b", "c"] * (count // 3), power_w=range(400, 400 + count))
    assert groups(frame, {"cores": 1}, **change) == groups(frame, {"cores": 1})


def test_no_other_group_or_rule_changes_the_fit():
    frame = jobs(cores=8, nodes=1, partition=["a", "b"] * 3, power_w=[400, 600] * 3)
    changed = {"cores": 8, "count": 9, "partitions": ["a"], "exclusive": True, "memory": "1GiB"}
    assert [group.metered_watts for group in groups(frame, changed, {"cores": 8})] == [500, 500]


def test_the_idle_draw_stays_assumed_until_it_is_stated():
    frame = jobs(cores=8, nodes=1, power_w=400)
    fitted = replay(frame, nodes=[{"cores": 8}])
    assert fitted.summary["assumed_watts"] == ["idle"] and fitted.summary["watts_assumed"]
    assert "400 W (from 6 jobs)" in assumptions(fitted) and "an idle one draws 124 W" in assumptions(fitted)
    assert "Watts are assumed" not in assumptions(fitted)
    again = run(fitted.summary["scenario"], trace=frame)
    assert again.summary["assumptions"] == fitted.summary["assumptions"]
    assert not replay(frame, nodes=[{"cores": 8}], idle_watts=90).summary["watts_assumed"]


def test_init_shows_the_fit_without_stating_it(tmp_path):
    jobs(cores=8, nodes=1, power_w=400).to_csv(tmp_path / "jobs.csv", index=False)
    text = init(tmp_path / "jobs.csv")
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "# peak_watts = 400 # fitted from the meters of 6 jobs" in lines
    assert "# idle_watts = 124 # assumed" in lines
    assert run(tomllib.loads(text)).summary["assumed_watts"] == ["idle"]


@pytest.mark.parametrize(
    ("columns", "peak"),
    [
        ({"nodes": 1}, 367),
        ({"cores": [1, 4] * 3, "nodes": [1, 4] * 3}, 367),
        ({"cores": [1, 4] * 3}, 367 / 32),  # a pool of processors, as in SWF
        ({"cores": 1, "nodes": 1}, 367 / 32),  # serial jobs show nothing
        ({"cores": [1, 4] * 3, "nodes": 1}, 367 / 32),
    ],
)
def test_a_core_is_a_node_only_if_the_log_counts_nodes(columns, peak):
    small, large = groups(jobs(**columns), {"cores": 1}, {"cores": 64})
    assert (small.watts("peak"), large.watts("peak")) == pytest.approx((peak, 734))


def test_a_scenario_may_say_whether_a_core_is_a_node():
    (pool,) = groups(jobs(nodes=1), {"cores": 1, "core_is_node": False})
    (server,) = groups(jobs(cores=1), {"cores": 1, "core_is_node": True})
    assert (pool.watts("idle"), server.watts("idle")) == (114 / 32, 114)


@pytest.mark.parametrize(
    ("gpu_type", "rated"),
    [
        ("a100", 400),
        ("nvidia_a100-pcie-40gb", 250),
        ("a10", 150),
        ("l40s", 350),
        ("tesla_t4", 70),
        ("a100_3g.20gb", 400 * 3 / 7),
        ("rtx_a4000", 300),  # no A40, but unknown
    ],
)
def test_a_gpus_watts_go_by_its_type(gpu_type, rated):
    assert assumed_gpu_watts({gpu_type}, "busy") == pytest.approx(0.75 * rated)


def test_gpus_draw_assumed_watts():
    result = replay(jobs(cores=32, gpus=1), nodes=[{"gpus": 4, "gpu_type": "A100"}])
    assert result.metrics["peak_kw"] == pytest.approx((367 + 300 + 3 * 46) / 1_000)
    assert "46 W idle and 300 W busy each (a100)" in assumptions(result)


@pytest.mark.parametrize(("gpu_watts", "peak"), [({}, 1_500), ({"gpu_busy_watts": 100}, 1_900)])
def test_stated_node_watts_get_no_assumed_gpus_on_top(gpu_watts, peak):
    node = {"gpus": 4, "idle_watts": 400, "peak_watts": 1_500} | gpu_watts
    assert replay(jobs(cores=32, gpus=4), nodes=[node]).metrics["peak_kw"] == pytest.approx(peak / 1_000)


def test_gpus_can_be_stated_for_a_log_that_counts_only_nodes():
    frame = jobs(nodes=1)
    shown, _ = main_notes(replay(frame))
    assert any("set cluster.gpus" in line for line in shown)
    result = replay(frame, gpus=3, gpu_type="a100")
    assert result.metrics["peak_kw"] == pytest.approx((367 + 3 * 300) / 1_000)


def test_gpus_that_no_job_asks_for_are_idle_and_said_to_be():
    result = replay(jobs(cores=32), nodes=[{"gpus": 2, "gpu_type": "a100"}])
    assert result.metrics["peak_kw"] == pytest.approx((367 + 2 * 46) / 1_000)
    assert "No job asks for a GPU" in assumptions(result)


def test_gpus_that_every_inferred_node_gets_for_a_few_jobs_add_nothing_while_idle():
    result = replay(jobs(cores=32, nodes=1, gpus=[0] * 5 + [2]))
    assert result.metrics["energy_kwh"] == pytest.approx((6 * 367 + 2 * 225) / 1_000)
    assert "doesn't show which nodes have them" in assumptions(result)


def test_written_nodes_keep_a_stated_zero():
    group = NodeGroup(gpus=2, gpu_idle_watts=0, core_is_node=False)
    assert NodeGroup(**node_tables([group])[0]) == group


def test_metered_watts_must_be_positive():
    with pytest.raises(InputError, match="metered_watts"):
        load_scenario({"cluster": {"metered_watts": 0}})
