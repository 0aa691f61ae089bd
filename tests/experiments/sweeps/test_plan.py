import pytest

from batchcast.experiments import load_scenario
from batchcast.experiments.scenarios.named import sees_the_future
from batchcast.experiments.sweeps._plan import plan
from batchcast.experiments.sweeps.inputs import Inputs
from batchcast.workloads.errors import InputError


def planned(sweep, with_timeouts=False, **tables):
    return plan(load_scenario({"sweep": sweep, **tables}), with_timeouts)


def test_variants_cross_the_grid_and_their_own():
    variants = {
        "fcfs": {"scheduler": {"policy": "fcfs"}, "workload.load": 2},
        "sleep": {"power.policy": "timeout", "grid": {"power": {"idle_time": ["5min", 60]}}},
    }
    found = {
        v.name: v.scenario
        for v in planned({"variants": variants, "grid": {"workload.load": [1, 1.5]}}).variants
    }
    assert list(found) == [
        "baseline",
        "fcfs",
        "sleep load=1, idle_time=5min",
        "sleep load=1, idle_time=60",
        "sleep load=1.5, idle_time=5min",
        "sleep load=1.5, idle_time=60",
    ]
    last = found["sleep load=1.5, idle_time=60"]
    assert (last.workload.load, last.power.policy, last.power.idle_time) == (1.5, "timeout", 60)
    assert found["baseline"].power.policy == "always-on"


def test_a_variant_can_be_the_baseline():
    variants = planned({"grid": {"workload.load": [1, 2]}, "baseline": "load=2"}).variants
    assert [variant.name for variant in variants] == ["load=2", "load=1"]


def test_plain_timeouts_are_added_once_and_keep_the_sites_exclusions():
    variants = {
        "mine": {"power.idle_time": 300},
        "spare": {"power.spare_nodes": 2},
        "least": {"power.min_nodes": 2, "power.idle_time": 60},
        "busy": {"workload.load": 2},
    }
    found = planned({"variants": variants}, True, power={"policy": "timeout", "exclude": [0]})
    added = [f"plain timeout {idle_time}" for idle_time in ("8h", "4h", "2h", "1h", "30min", "60")]
    assert found.plain_timeouts == ["baseline", "mine", *added]
    assert found.variants[-1].scenario.power.exclude == [0]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({}, "nothing to sweep"),
        ({"repeat": 3}, "did you mean 'repeats'"),
        ({"grid": {"power.idle_time": "5min"}}, "give a list"),
        (
            {"grid": {"power.idle_tim": [1]}},
            "variant 'idle_tim=1': power.idle_tim: .*did you mean 'idle_time'",
        ),
        ({"grid": {"seed": [1, 1]}}, "occurs twice"),
        ({"variants": {"a": {}}, "baseline": "b"}, "no variant is named 'b'"),
        ({"grid": {key: list(range(1_000)) for key in "abcdef"}}, "more than the limit"),
        ({"repeats": 10**9}, "more than the limit"),
    ],
)
def test_mistakes_stop_the_sweep_before_it_starts(sweep, message):
    with pytest.raises(InputError, match=message):
        planned(sweep)


def key(scenario, **options):
    inputs = Inputs(**options)
    inputs.add(scenario)
    return inputs.key(scenario)


def test_a_runs_hash_follows_its_keys_and_the_text_of_its_files(tmp_path):
    log, plugin = tmp_path / "jobs.csv", tmp_path / "mine.py"
    log.write_text("job_id,submit,runtime,cores\n1,0,100,1\n")
    plugin.write_text("")
    scenario = load_scenario({"workload": {"trace": str(log)}, "power": {"policy": f"{plugin}:Mine"}})
    hashes = [key(scenario)]
    assert key(scenario.with_settings({"name": "other"})) == hashes[0]
    hashes += [key(scenario.with_settings({"seed": 1})), key(scenario, code="later")]
    for file, line in ((log, "2,5,100,1\n"), (plugin, "# changed\n")):
        file.write_text(file.read_text() + line)
        hashes.append(key(scenario))
    assert len(set(hashes)) == 5


def test_oracles_are_recognised():
    assert sees_the_future(load_scenario({"runtime": {"predictor": "oracle"}}))
    assert not sees_the_future(load_scenario({"power": {"policy": "forecast", "predictor": "current"}}))


def test_a_saved_result_is_judged_without_running_the_code_that_it_names(tmp_path):
    (tmp_path / "seer.py").write_text("class Seer:\n    def reveal(self, workload): ...\n")
    scenario = load_scenario({"power": {"policy": f"{tmp_path}/seer.py:Seer"}})
    assert sees_the_future(scenario)
    assert not sees_the_future(scenario.model_dump(), built_in_only=True)


def test_a_forecast_meets_a_plain_timeout_with_its_own_idle_time():
    variants = {"quick": {"power.policy": "forecast", "grid.power.idle_time": ["5min", 300, "1h"]}}
    planned = plan(load_scenario({"sweep": {"variants": variants}}), with_timeouts=True)
    idle_times = [name.removeprefix("plain timeout ") for name in planned.plain_timeouts]
    assert idle_times == ["8h", "4h", "2h", "1h", "30min", "15min", "5min"]
