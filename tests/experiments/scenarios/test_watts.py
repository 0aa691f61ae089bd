"""The nodes' watts: stated, fitted from a log's meters, or assumed."""

import tomllib

import pandas as pd
import pytest

from batchcast.experiments import calibrate, load_scenario, run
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
    assert [group.metered_watts for group in found] == [400, 900, 900 * 24 / 64]


def test_a_few_jobs_make_no_fit():
    result = replay(jobs(4, cores=8, nodes=1, power_w=400), nodes=[{"cores": 8}])
    assert result.summary["assumed_watts"] == ["idle", "busy"]
    assert "takes 5 jobs" in assumptions(result)


def test_hosts_tell_like_nodes_apart():
    frame = jobs(12, cores=8, nodes=1, hosts=["old1", "new2"] * 6, power_w=[500, 300] * 6)
    nodes = [{"cores": 8, "count": 2, "hosts": f"{name}[1-2]"} for name in ("old", "new", "unmetered")]
    assert [group.metered_watts for group in groups(frame, *nodes)] == [500, 300, 400]


@pytest.mark.parametrize("cores", [8, 16, 64])
def test_the_same_cores_in_nodes_of_another_size_use_the_same_energy(cores):
    """Eight nodes of 8 cores drew 120 W each."""
    frame = pd.DataFrame({"submit": [0] * 8, "runtime": HOUR, "cores": 8, "nodes": 1, "power_w": 120})
    site = {"cluster": {"nodes": [{"count": 64 // cores, "cores": cores}]}, "measure": {"to": "2h"}}
    result = run(site, trace=frame.assign(metered_nodes=1))
    assert result.metrics["energy_kwh"] == pytest.approx(8 * 0.120 * (1 + 114 / 367))
    assert ("scaled from the log's other nodes" in assumptions(result)) == (cores != 8)
    again = run(result.summary["scenario"], trace=frame.assign(metered_nodes=1))
    assert (again.metrics, assumptions(again)) == (result.metrics, assumptions(result))


def test_a_calibrated_scenario_leaves_the_fit_to_each_variant(tmp_path):
    frame = jobs(24 * 21, cores=32, nodes=1, power_w=600)
    frame.assign(start=frame["submit"]).to_csv(tmp_path / "jobs.csv", index=False)
    calibrated = calibrate(trace=tmp_path / "jobs.csv", workers=1).scenario
    (table,) = calibrated.cluster.nodes
    assert groups(frame, table.model_dump(exclude_unset=True) | {"cores": 64})[0].metered_watts == 1_200


def test_jobs_on_a_part_of_a_larger_host_make_no_fit_for_smaller_nodes():
    frame = jobs(12, cores=[32, 16] * 6, nodes=1, hosts="n1", power_w=[600, 400] * 6)
    assert [group.metered_watts for group in groups(frame, {"cores": 32}, {"cores": 16})] == [600, 300]


def test_new_gpu_nodes_get_the_fitted_scale_but_for_their_gpus():
    (group,) = groups(jobs(cores=32, nodes=1, power_w=734), {"cores": 64, "gpus": 4, "gpu_type": "a100"})
    assert group.full_watts() == pytest.approx(2 * 734 + 4 * 300)


def test_serial_jobs_that_had_a_node_each_show_nothing_of_a_full_one():
    (group,) = groups(jobs(cores=1, nodes=1, power_w=160), {"cores": 32})
    assert group.metered_watts is None


def test_a_fit_holds_for_gpus_that_are_said_to_draw_nothing():
    node = {"gpus": 4, "gpu_idle_watts": 0, "gpu_busy_watts": 0}
    (group,) = groups(jobs(cores=32, nodes=1, gpus=4, power_w=1_500), node)
    assert group.full_watts() == pytest.approx(1_500)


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


@pytest.mark.parametrize("fit", [{}, {"metered_watts": 2_000}])
def test_stating_the_idle_draw_that_was_assumed_changes_nothing(fit):
    assumed = NodeGroup(gpus=4, gpu_type="a100", **fit)
    stated = NodeGroup(gpus=4, gpu_type="a100", idle_watts=assumed.watts("idle"), **fit)
    for name in ("peak", "off", "boot", "shutdown"):
        assert stated.watts(name) == pytest.approx(assumed.watts(name))
    assert stated.busy_gpu_watts() == pytest.approx(assumed.busy_gpu_watts())


@pytest.mark.parametrize(
    ("stated", "full"),
    [
        ({"idle_watts": 228 + 4 * 46}, 734 + 4 * 300),
        ({"idle_watts": 149}, (367 + 4 * 46) / 2 + 4 * 254),  # half of the assumed idle draw
        ({"idle_watts": 114, "gpu_idle_watts": 50}, 367 + 4 * 300),
        ({"idle_watts": 114, "gpu_idle_watts": 0, "gpu_busy_watts": 0}, 367),
        ({"idle_watts": 900, "metered_watts": 1_000}, 1_000),
    ],
)
def test_an_idle_draw_alone_leaves_the_gpus_their_busy_watts(stated, full):
    assert NodeGroup(gpus=4, gpu_type="a100", **stated).full_watts() == pytest.approx(full)


@pytest.mark.parametrize(
    ("node", "note"),
    [
        (
            {"cores": 64},
            "228 W idle and 734 W at peak. Rely on percentages, or set idle_watts and peak_watts.",
        ),
        ({"idle_watts": 57}, "184 W at peak. Rely on percentages, or set peak_watts."),
        ({"peak_watts": 734}, "228 W idle. Rely on percentages, or set idle_watts."),
        ({"gpus": 4, "gpu_type": "a100"}, "298 W idle and 1,567 W at peak."),
    ],
)
def test_the_note_names_the_assumed_watts_that_the_run_used(node, note):
    assert f"Watts are assumed: a node draws {note}" in assumptions(replay(jobs(cores=8), nodes=[node]))


@pytest.mark.parametrize(
    ("node", "is_said"), [({"speed": 2}, True), ({}, False), ({"speed": 2, "use_meters": False}, False)]
)
def test_metered_watts_at_another_speed_are_said_to_be_assumed(node, is_said):
    shown, _ = main_notes(replay(jobs(cores=32, nodes=1, power_w=400), nodes=[node]))
    assert any("assumed to draw their metered watts all the same" in line for line in shown) == is_said


def test_gpus_can_be_stated_for_a_log_that_counts_only_nodes():
    frame = jobs(nodes=1)
    shown, _ = main_notes(replay(frame))
    assert any("set cluster.gpus" in line for line in shown)
    result = replay(frame, gpus=3, gpu_type="a100")
    assert result.metrics["peak_kw"] == pytest.approx((367 + 3 * 300) / 1_000)
    assert result.metrics["gpu_utilisation"] == 1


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
