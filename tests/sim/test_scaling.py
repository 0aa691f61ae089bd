"""A policy starts jobs at other widths and frequencies, on nodes that draw 100 W idle and 300 W busy."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from replays import job, random_cluster, random_jobs, replay, starts

from batchcast.sim import PolicyError

WATT_S = 1 / 3.6e6


@dataclass
class Fixed:
    """Starts every job in the same way, or else as it asked."""

    how: dict = field(default_factory=dict)

    def schedule(self, cluster):
        for waiting in cluster.queue:
            if not cluster.try_start(waiting, **self.how):
                cluster.try_start(waiting)


def scaled(jobs, nodes, scaling=None, sections=None, **how):
    sections = {"scheduler": {"policy": Fixed(how)}, "scaling": scaling or {}} | (sections or {})
    return replay(jobs, nodes, **sections)


@pytest.mark.parametrize(("cores", "length"), [(4, 1_000), (8, 600), (16, 400), (2, 1_800)])
def test_a_width_follows_amdahls_law(cores, length):
    window = {"measure": {"to": 2_000}}
    result = scaled([job(0, 1_000, 4)], {"count": 4}, {"serial_share": 0.2}, window, cores=cores)
    assert result.attempts[["cores", "end"]].to_numpy().tolist() == [[cores, pytest.approx(length)]]
    assert result.placements["cores"].sum() == cores
    assert result.jobs["cores"].tolist() == [4]
    assert result.metrics["work_core_h"] * 3_600 == pytest.approx(cores * length)


def test_a_lower_frequency_takes_longer_and_draws_less():
    result = scaled([job(0, 1_000, 4)], {}, sections={"measure": {"to": 1_500}}, frequency=0.5)
    assert result.attempts[["frequency", "end"]].to_numpy().tolist() == [[0.5, 1_500]]
    assert result.metrics["peak_kw"] == pytest.approx(0.150)
    assert result.jobs["energy_kwh"].tolist() == pytest.approx([150 * 1_500 * WATT_S])


def test_a_measured_draw_scales_as_the_model_does():
    result = scaled([job(0, 1_000, 4, power_w=400)], {"count": 2}, cores=8, frequency=0.5)
    assert result.metrics["peak_kw"] == pytest.approx(0.400)


def test_a_lower_frequency_fits_under_a_cap():
    cluster = {
        "nodes": [{"count": 2, "cores": 4, "idle_watts": 100, "peak_watts": 300}],
        "power_cap_kw": 0.45,
    }
    jobs = [job(0, 100, 4), job(0, 100, 4)]
    assert starts(scaled(jobs, [], sections={"cluster": cluster})) == [0, 100]
    result = scaled(jobs, [], sections={"cluster": cluster}, frequency=0.5)
    assert (starts(result), result.metrics["over_cap_share"]) == ([0, 0], 0)


def test_nodes_and_gpus_grow_with_the_cores_and_memory_does_not():
    jobs = [job(0, 100, 4, request=800, nodes=1, gpus=1)]
    placements = scaled(jobs, {"count": 2, "gpus": 1, "memory": 1_000}, cores=8).placements
    assert placements[["cores", "gpus", "memory_reserved_mib"]].to_numpy().tolist() == [[4, 1, 400]] * 2


def test_a_width_that_could_never_run_is_refused():
    jobs = [job(0, 100, 8, request=1_600, nodes=2)]
    assert scaled(jobs, {"count": 2, "memory": 1_000}, cores=4).attempts["cores"].tolist() == [8]
    limited = {"scheduler": {"policy": Fixed({"cores": 16}), "max_cores_per_job": 8}}
    assert scaled(jobs, {"count": 4}, sections=limited).attempts["cores"].tolist() == [8]


def test_a_requeued_job_keeps_its_work_and_asks_for_its_own_width_again():
    class WideAtFirst:
        def schedule(self, cluster):
            cluster.try_start(cluster.queue[0], cores=None if cluster.now else 8)

    events = {"outages": [{"from": 250, "to": 260, "kill": True}], "count_from": "first_submission"}
    sections = {"scheduler": {"policy": WideAtFirst}, "events": events, "checkpoints": {"interval": 100}}
    attempts = scaled([job(0, 1_000, 4)], {"count": 2}, {"serial_share": 0}, sections).attempts
    assert attempts[["cores", "start", "end"]].to_numpy().tolist() == [[8, 0, 250], [4, 260, 860]]


def test_a_narrower_job_backfills_beside_the_reservation():
    class Shrinking:
        def schedule(self, cluster):
            while cluster.queue and cluster.try_start(cluster.queue[0]):
                pass
            if cluster.queue:
                cluster.reserve(cluster.queue[0])
            for waiting in cluster.queue[1:]:
                assert cluster.fits(waiting, cores=2) == (cluster.free_cores >= 2)
                cluster.try_backfill(waiting, cores=2)

    jobs = [job(0, 100, 2), job(1, 100, 4), job(2, 10, 4, limit=200), job(3, 10, 4, limit=50)]
    assert starts(replay(jobs, {}, scheduler={"policy": Shrinking})) == [0, 100, 200, 3]


def test_a_model_of_ones_own_takes_the_place_of_the_built_in():
    class Free:
        def scale(self, job, cores, frequency):
            return 1, 0.5

    result = scaled([job(0, 100, 4)], {}, {"model": Free}, frequency=0.7)
    assert (result.jobs["end"].tolist(), result.metrics["peak_kw"]) == ([100], pytest.approx(0.2))


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"cores": 0}, "0 cores; give a positive whole number"),
        ({"cores": 2.5}, "2.5 cores"),
        ({"frequency": 0}, "the frequency 0; give a share"),
        ({"frequency": 2_400}, "the frequency 2400"),
    ],
)
def test_a_bad_width_or_frequency_is_named(how, message):
    with pytest.raises(PolicyError, match=f"Fixed.*gave job 1 {message}"):
        scaled([job(0, 100, 4)], {}, **how)


@pytest.mark.parametrize("how", [{"cores": 2}, {"frequency": 0.5}])
def test_one_part_of_a_job_cannot_be_scaled(how):
    with pytest.raises(PolicyError, match="scaled job 1, which is only one part"):
        scaled([job(0, 100, 1, het_job="h")] * 2, {}, **how)


def test_a_placement_sees_the_width_that_is_tried():
    class JustEnough:
        def place(self, job, cluster):
            return range(job.cores // 4)

    sections = {"scheduler": {"policy": Fixed({"cores": 8}), "placement": JustEnough}}
    assert scaled([job(0, 100, 4)], {"count": 2}, sections=sections).attempts["cores"].tolist() == [8]


def test_a_hold_of_an_instant_changes_no_co2_under_a_scheduler_of_ones_own():
    class Brief:
        def hold_until(self, job, cluster):
            return cluster.now + 1e-3 if job.index == 0 else None

    jobs = [job(0, 1_000, 4)] * 8
    sections = {"energy": {"co2_kg_per_kwh": 1}, "measure": {"to": 6_000}}
    plain = scaled(jobs, {}, sections=sections, frequency=0.5)
    held = scaled(jobs, {}, sections=sections | {"queue": {"policy": Brief}}, frequency=0.5)
    assert held.metrics["co2_kg"] == pytest.approx(plain.metrics["co2_kg"], rel=1e-5)


def test_a_models_bad_answer_is_named():
    class Instant:
        def scale(self, job, cores, frequency):
            return 0, 1

    with pytest.raises(PolicyError, match=r"Instant.*gave job 1 \(0, 1\) in place of positive factors"):
        scaled([job(0, 100, 4)], {}, {"model": Instant}, cores=2)


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_widths_speeds_splits_and_kills_does_each_jobs_work_once(seed):
    rng = np.random.default_rng(seed)

    class Erratic:
        def schedule(self, cluster):
            for waiting in cluster.queue[:10]:
                how = {"cores": int(rng.integers(1, 9)), "frequency": float(rng.choice([0.5, 1]))}
                if not cluster.try_start(waiting, **how):
                    cluster.try_start(waiting)

    groups = [group | {"speed": float(rng.choice([0.5, 1, 3]))} for group in random_cluster(rng)]
    result = replay(
        [each | {"power_w": rng.choice([np.nan, 90.0])} for each in random_jobs(rng, 80)],
        groups,
        scheduler={"policy": Erratic, "max_cores_per_user": 30},
        power={"policy": "timeout"},
        workload={"route": [{"max_time_limit": 300}]},
        checkpoints={"interval": 70, "write_time": 3, "restart_time": 4},
        events={"failures": {"mtbf": "3h", "repair_time": 100}},
        measure={"to": "20d"},
    )
    speeds = np.repeat([group["speed"] for group in groups], [group["count"] for group in groups])
    placed = result.placements.assign(speed=speeds[result.placements["node"]])
    placed = placed.groupby(["job_id", "attempt"]).agg(speed=("speed", "min"), placed=("cores", "sum"))
    jobs = result.jobs.set_index("job_id")
    attempts = result.attempts.join(placed, on=["job_id", "attempt"])
    asked = jobs.loc[attempts["job_id"]].reset_index()
    lengths = attempts["end"] - attempts["start"]
    kept = lengths.where(attempts["outcome"] == "finished", attempts["saved_s"]) - attempts["checkpoint_s"]
    slower = (0.05 + 0.95 * asked["cores"] / attempts["cores"]) * (0.5 + 0.5 / attempts["frequency"])
    work = (kept * attempts["speed"] / slower).groupby(attempts["job_id"]).sum()
    finished = jobs.index[jobs["outcome"] == "finished"]

    assert len(finished) > 20
    assert work[finished].tolist() == pytest.approx(jobs.loc[finished, "runtime"].tolist())
    assert attempts["placed"].tolist() == attempts["cores"].tolist()
    assert (lengths[asked["over_limit"].notna()] <= 300 + 1e-6).all()
    assert result.wait_causes["wait_s"].sum() == pytest.approx(jobs["wait"].sum())
    last = result.timeline.iloc[-1]
    assert (last["energy_busy_kwh"], last["busy_cores"]) == (0, pytest.approx(0, abs=1e-6))
