import tomllib
from pathlib import Path

import pytest

from batchcast.experiments.checks.regression import check
from batchcast.policies import plugins
from batchcast.workloads.errors import InputError

# On one core, the second job waits 90 s: the mean wait is 45 s.
LOG = "job_id,submit,runtime,cores\n1,0,100,1\n2,10,100,1\n"
SCENARIO = '# Two jobs.\n[workload]\ntrace = "jobs.csv"\n\n[[cluster.nodes]]\ncores = 1\n'


@pytest.fixture
def scenario(tmp_path):
    def write(expect):
        (tmp_path / "jobs.csv").write_text(LOG)
        (tmp_path / "two.toml").write_text(SCENARIO + (f"\n[expect]\n{expect}\n" if expect else ""))
        return tmp_path / "two.toml"

    return write


@pytest.mark.parametrize(
    ("expect", "passes"),
    [
        ("wait_mean_s = 45", True),
        ("wait_mean_s = 45.01", False),
        ('wait_mean_s = { value = 43, tolerance = "5%" }', True),
        ('wait_mean_s = { value = 42, tolerance = "5%" }', False),
        ('wait_mean_s = { value = "1min", tolerance = "15s" }', True),
        ('tolerance = "5%"\nwait_mean_s = 43', True),
        ('tolerance = "5%"\nwait_mean_s = { value = 43, tolerance = 0 }', False),
        ('wait_mean_s = { max = "1min" }', True),
        ("wait_mean_s = { min = 46 }", False),
        ('core_utilisation = { min = "99%" }', True),
        ("memory_utilisation = { max = 1 }", False),
    ],
)
def test_values_tolerances_and_bounds(scenario, expect, passes):
    assert check(scenario(expect))["passed"].tolist() == [passes]


def test_the_command_says_what_moved_and_exits_with_1(scenario, batchcast):
    done = batchcast("check", scenario('jobs = 2\nwait_mean_s = { value = 50, tolerance = "2%" }').parent)
    assert done.returncode == 1
    assert "wait_mean_s: 50 -> 45 (-10%); must be at least 49 and at most 51" in done.stdout
    assert "jobs:" not in done.stdout


def test_an_exact_value_is_not_shown_as_a_range(scenario, batchcast):
    done = batchcast("check", scenario("wait_mean_s = 50.12345"))
    assert done.stdout.endswith("wait_mean_s: 50.12345 -> 45 (-10.2%)\n")


def test_update_keeps_comments_tolerances_and_bounds(scenario):
    expect = (
        '# Why.\njobs = {}  # all\nwait_mean_s = {{ value = {}, tolerance = "2%" }} # noisy\nboots.min = 1'
    )
    file = scenario(expect.format(7, 50.0))
    rows = check(file, update=True).set_index("metric")
    assert file.read_text() == f"{SCENARIO}\n[expect]\n{expect.format(2, 45.0)}\n"
    assert rows["updated"].tolist() == rows["passed"].tolist() == [True, True, False]


def test_update_writes_the_first_expectations(scenario):
    file = scenario(None)
    with pytest.raises(InputError, match="--update"):
        check(file)
    check(file, update=True)
    assert tomllib.loads(file.read_text())["expect"]["wait_mean_s"] == 45
    assert check(file)["passed"].all()


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ("wait_mean = 45", "expect.wait_mean: .*did you mean 'wait_mean_s'"),
        ("jobs = { maximum = 3 }", "expect.jobs: unknown key 'maximum'"),
        ("jobs = {}", "expect.jobs: give one of"),
        ('jobs = "many"', "expect.jobs.value: 'many' is not a number"),
    ],
)
def test_mistakes_are_named(scenario, expect, message):
    with pytest.raises(InputError, match=f"two.toml: {message}"):
        check(scenario(expect))


def test_the_shipped_scenarios_cover_every_built_in_plugin():
    folder = Path(__file__).parents[3] / "experiments" / "regression"
    scenarios = [tomllib.loads(file.read_text()) for file in folder.glob("*.toml")]
    places = {
        "scheduler": ("scheduler", "policy"),
        "queue_policy": ("queue", "policy"),
        "placement": ("scheduler", "placement"),
        "user_model": ("submissions", "policy"),
        "runtime_predictor": ("runtime", "predictor"),
        "power_policy": ("power", "policy"),
        "load_predictor": ("power", "predictor"),
        "memory_policy": ("memory", "policy"),
        "memory_predictor": ("memory", "predictor"),
        "power_predictor": ("job_power", "predictor"),
        "scaling_model": ("scaling", "model"),
    }
    for kind in plugins.KINDS:
        section, key = places[kind]
        assert {keys.get(section, {}).get(key) for keys in scenarios} >= plugins.built_in(kind).keys()
