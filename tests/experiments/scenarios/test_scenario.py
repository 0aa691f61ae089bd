import tomllib
from dataclasses import replace

import pytest
import tomlkit
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from batchcast.experiments import Scenario, load_scenario, run
from batchcast.experiments.runs.runner import prepare
from batchcast.experiments.scenarios.settings import parse_settings
from batchcast.workloads.errors import InputError
from batchcast.workloads.synthetic import generate
from batchcast.workloads.units import parse_duration, parse_size

SMALL = generate(days=1, jobs=20)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("5min", 300), ("1h 30 Min", 5_400), ("1.5d", 129_600), ("1-00:01:02", 86_462)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "mib"), [("512", 512), ("2G", 2_048), ("2 gb", 2_048), ("1.5TiB", 1_572_864)]
)
def test_sizes_are_binary(text, mib):
    assert parse_size(text) == mib


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[powr]", "unknown key 'powr'; did you mean 'power'?"),
        (
            '[power]\npolicy = "timeout"\nidle_tme = 5',
            "power.idle_tme: unknown key; did you mean 'idle_time'?",
        ),
        ('[power]\npolicy = "timout"', "unknown power policy 'timout'; did you mean 'timeout'?"),
        (
            '[power]\npolicy = "timeout"\nidle_time = "5 parsecs"',
            "power.idle_time: '5 parsecs' is not a duration",
        ),
        ("[[cluster.nodes]]\ncors = 4", "cluster.nodes.0: unknown key 'cors'; did you mean 'cores'?"),
        ("[[cluster.nodes]]\ncores = 0", "cluster.nodes.0.cores: input should be greater than or equal to 1"),
        ("[[cluster.nodes]]\ncores = true", "cluster.nodes.0"),
        ("[[cluster.nodes]]\nidle_watts = 9\npeak_watts = 8", "peak_watts is below idle_watts"),
        ("[[cluster.nodes]]\ncount = 200000\ncores = 1000", "the limit is 50,000,000 cores"),
        ("[cluster.nodes]\ncount = 2", "[[cluster.nodes]]"),
        ("[memory]\nkill_at = 2", "memory.kill_at"),
        ('[measure]\nfrom = "2d"\nto = "1d"', "`from` must be before `to`"),
        ("[events.failures]\nmtbf = 1", "the limit is 2,000,000"),
        ("seed = ", "line 1"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_cause(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text + "\n")
    with pytest.raises(InputError) as caught:
        prepare(tmp_path / "mine.toml", trace=SMALL)
    assert "mine.toml: " in str(caught.value)
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def test_paths_are_relative_to_the_file_and_keys_may_be_in_any_case(tmp_path):
    (tmp_path / "a.toml").write_bytes(b'\xef\xbb\xbf[Workload]\r\nTrace = "logs/x.swf"\r\n')
    assert load_scenario(tmp_path / "a.toml").workload.trace == str(tmp_path / "logs/x.swf")


def test_settings_reach_groups_by_name_or_number_and_leave_the_original_alone():
    preset = load_scenario({"cluster": {"preset": "9000-core"}})
    keys = parse_settings(
        ["cluster.nodes.compute.count=10", "cluster.nodes.1.memory=1TiB", "cluster.boot_time=0:10:00"]
    )
    groups = prepare(preset, trace=SMALL, settings=keys).simulation.groups
    assert [(group.count, group.memory, group.boot_time) for group in groups] == [
        (10, 98_304, 600),
        (15, 2**20, 600),
    ]
    assert preset.cluster.preset == "9000-core"


def test_a_parameter_of_another_policy_is_noted():
    notes = run({"power": {"idle_time": "1h"}}, trace=SMALL).summary["notes"]
    assert any("power.idle_time has no effect" in note for note in notes)


def test_the_resolved_scenario_repeats_the_run():
    keys = {"workload.days": 2, "power.policy": "timeout", "scheduler.order": "multifactor", "seed": 3}
    first = run(settings=keys | {"events.maintenance": [{"from": "2024-01-02", "to": "30h"}]})
    again = run(tomllib.loads(tomlkit.dumps(first.summary["scenario"])))
    assert (again.metrics, again.summary["scenario"]) == (first.metrics, first.summary["scenario"])


def _keys(model, prefix=""):
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield key
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), f"{key}.")


PARAMETERS = (
    "power.idle_time power.exclude power.spare_nodes power.resume_rate scheduler.order scheduler.half_life"
)
NODE_KEYS = [
    f"cluster.nodes.0.{key}" for key in ("count", "cores", "gpus", "memory", "power_curve", "idle_watts")
]
KEYS = st.sampled_from([*_keys(Scenario), *PARAMETERS.split(), *NODE_KEYS])
WORDS = st.sampled_from(
    ["", "5min", "1e99", "inf", "-1", "96G", "2024-01-01", "9999-01-01", "x:y", "easy", "\0"]
)
SCALARS = st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=4) | st.dates()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner), max_leaves=3
)


@settings(max_examples=400, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(KEYS, VALUES, min_size=1, max_size=2))
def test_any_scenario_runs_or_gets_a_clear_error(keys):
    base = {"cluster": {"nodes": [{"count": 4}]}, "power": {"policy": "timeout"}}
    # Large loads are valid but slow.
    keys = {key: value for key, value in keys.items() if key not in ("workload.load", "workload.fill_cores")}
    try:
        result = run(base, trace=SMALL, settings=keys)
    except InputError as error:
        assert str(error)
    else:
        assert result.jobs["outcome"].notna().all()


@settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(content=st.binary(max_size=40) | st.text('[]=".ab1\n{},seed', max_size=20).map(str.encode))
def test_any_file_loads_or_gets_a_clear_error(tmp_path, content):
    (tmp_path / "a.toml").write_bytes(content)
    try:
        assert load_scenario(tmp_path / "a.toml").seed >= 0
    except InputError as error:
        assert "a.toml" in str(error)


def test_a_trait_set_for_the_cluster_overrides_the_groups_own():
    scenario = {"cluster": {"nodes": [{"boot_time": 1}]}}
    assert (
        prepare(scenario, trace=SMALL, settings={"cluster.boot_time": 9}).simulation.groups[0].boot_time == 9
    )


@pytest.mark.parametrize("key", ["workload.memory", "workload.timezone", "scheduler.max_jobs_per_user"])
def test_a_key_without_its_section_is_pointed_to_it(key):
    with pytest.raises(InputError, match=f"did you mean {key}"):
        load_scenario(settings={key.split(".")[1]: "x"})


def test_the_lead_in_before_a_logs_period_is_never_measured():
    late = replace(SMALL, period=(5_000.0, 80_000.0))
    assert run(trace=late, settings={"measure.from": 0}).summary["window"] == [5_000, 80_000]
    with pytest.raises(InputError, match="before the start"):
        run(trace=late, settings={"measure.from": 100})


def test_a_path_leads_up_from_the_folder_that_a_link_points_to(tmp_path):
    (tmp_path / "scratch/scenarios").mkdir(parents=True)
    (tmp_path / "link").symlink_to("scratch/scenarios")
    (tmp_path / "link/site.toml").write_text('[workload]\ntrace = "../jobs.csv"')
    trace = load_scenario(tmp_path / "link/site.toml").workload.trace
    assert trace == str(tmp_path.resolve() / "scratch/jobs.csv")
