"""Every way to name a plug-in, and how its parameters are checked."""

import re
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
import pydantic
import pytest

from batchcast.experiments import load_scenario, run
from batchcast.experiments.scenarios.choices import Choices
from batchcast.policies import plugins
from batchcast.workloads.errors import InputError
from batchcast.workloads.units import Mebibytes

SHORTEST_FIRST = '''
from dataclasses import dataclass

from batchcast.sim import Cluster


@dataclass
class ShortestFirst:
    """Start the shortest waiting jobs that fit."""

    depth: int = 100

    def schedule(self, cluster: Cluster) -> None:
        for job in sorted(cluster.queue[: self.depth], key=lambda job: job.estimate):
            cluster.try_start(job)
'''

# One core. Three jobs queue behind the first, the longest in front.
JOBS = pd.DataFrame({"submit": [0, 1, 2, 3], "runtime": [10, 30, 20, 5], "cores": 1}).eval(
    "time_limit = runtime"
)
ONE_CORE = {"cluster": {"nodes": [{"cores": 1}]}}

PLUGIN = """
from dataclasses import dataclass

@dataclass
class Mine:
    level: float = 1

    def schedule(self, cluster): ...
    def rank(self, job, cluster): ...
    def scale(self, job, cores, frequency): ...
    def place(self, job, cluster): ...
    def hold(self, workload): ...
    def job_done(self, job, cluster): ...
    def manage(self, cluster): ...
    def reserve(self, job, cluster): ...
    def fit(self, history): ...
    def observe(self, ended): ...
    def predict(self, *arguments): ...
"""

# Each kind's key in a scenario, the keys that put it to use, and where it ends up.
PLACES = {
    "scheduler": ("scheduler.policy", {}, lambda built: built.scheduler),
    "queue_policy": ("queue.policy", {}, lambda built: built.queue),
    "placement": ("scheduler.placement", {}, lambda built: built.placement),
    "user_model": ("submissions.policy", {}, lambda built: built.users),
    "power_policy": ("power.policy", {}, lambda built: built.power),
    "memory_policy": ("memory.policy", {}, lambda built: built.memory),
    "load_predictor": ("power.predictor", {"power.policy": "forecast"}, lambda built: built.power.predictor),
    "memory_predictor": ("memory.predictor", {"memory.policy": "predicted"}, lambda b: b.memory.predictor),
    "runtime_predictor": ("runtime.predictor", {}, lambda built: built.estimator.predictor),
    "power_predictor": (
        "job_power.predictor",
        {"cluster.power_cap_kw": 100},
        lambda b: b.job_power.predictor,
    ),
    "scaling_model": ("scaling.model", {}, lambda built: built.scaling),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def install(folder, kind, entries):
    """Lay out a package's metadata as pip would."""
    metadata = folder / "lab-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[batchcast.{kind}]\n{entries}\n")


def built(settings):
    return Choices(load_scenario(None, settings)).build()


@pytest.mark.parametrize(("depth", "starts"), [(100, [0, 35, 15, 10]), (1, [0, 10, 40, 60])])
@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_shortest_first_from_a_file_beside_the_scenario(tmp_path, header, depth, starts):
    (tmp_path / "mine.py").write_text(header + SHORTEST_FIRST)
    scenario = tmp_path / "scenario.toml"
    scenario.write_text(
        f'[[cluster.nodes]]\ncores = 1\n[scheduler]\npolicy = "mine.py:ShortestFirst"\ndepth = {depth}\n'
    )
    result = run(scenario, trace=JOBS)
    assert result.jobs["start"].tolist() == starts
    assert result.summary["scenario"]["scheduler"]["depth"] == depth
    assert str(tmp_path / "mine.py") in result.summary["inputs"]


@pytest.mark.parametrize("way", ["object", "class", "file", "module", "entry point"])
@pytest.mark.parametrize("kind", plugins.KINDS)
def test_every_kind_can_be_given_in_every_way(folder, kind, way):
    module = f"lab_{kind}_{way[0]}"
    (folder / f"{module}.py").write_text(PLUGIN)
    install(folder, kind, f"mine = {module}:Mine")
    cls, (key, others, place) = plugins.find(kind, f"{module}:Mine"), PLACES[kind]
    names = {"class": cls, "file": f"{module}.py:Mine", "module": f"{module}:Mine", "entry point": "mine"}
    level = f"{key.partition('.')[0]}.level"
    settings = {key: cls(level=2.5)} if way == "object" else {key: names[way], level: "2.5"}
    plugin = place(built(others | settings))
    assert (type(plugin).__name__, plugin.level) == ("Mine", 2.5)


STYLES = {
    "dataclass": "@dataclass\nclass P(Base):\n    wait: Seconds = 60\n    other: Unknown = None",
    "frozen": "@dataclass(frozen=True, slots=True, kw_only=True)\nclass P(Base):\n    wait: Seconds = '1min'",
    "inherited": "@dataclass\nclass Q(Base):\n    wait: Seconds = 60\nclass P(Q): ...",
    "init": "class P(Base):\n    def __init__(self, wait: Seconds = 60, **rest):\n        self.wait = wait",
    "attributes": "class P(Base):\n    wait: Seconds = 60",
    "pydantic": "class P(BaseModel, Base):\n    wait: Seconds = 60",
}


@pytest.mark.parametrize("postponed", [False, True])
@pytest.mark.parametrize("style", STYLES)
def test_parameters_come_from_any_style_of_class(folder, style, postponed):
    (folder / "styled.py").write_text(
        ("from __future__ import annotations\n" if postponed else "Unknown = 'Unknown'\n")
        + "from dataclasses import dataclass\nfrom pydantic import BaseModel\n"
        + "from batchcast.workloads.units import Seconds\n"
        + f"class Base:\n    def schedule(self, cluster): ...\n{STYLES[style]}\n"
    )
    assert plugins.build("scheduler", "styled.py:P").wait == 60
    assert plugins.build("scheduler", "styled.py:P", {"wait": "5min"}).wait == 300
    with pytest.raises(InputError, match="wait: input should be greater than or equal to 0, not -1"):
        plugins.build("scheduler", "styled.py:P", {"wait": -1})
    with pytest.raises(InputError, match="wiat: not a parameter of P; did you mean 'wait'"):
        plugins.build("scheduler", "styled.py:P", {"wiat": 1})


@dataclass
class Tuned:
    size: Mebibytes
    rule: Literal["fast", "safe"] = "safe"
    maxJobs: pydantic.PositiveInt | None = None
    weights: list[float] = field(default_factory=list)
    seed: int = 0
    copy: bool = False

    def __post_init__(self):
        if self.rule == "fast" and self.copy:
            raise ValueError("copy: can't be fast")
        self.first = self.weights and 1 / self.weights[0]

    def schedule(self, cluster): ...


def test_values_are_converted_and_the_seed_is_the_scenarios():
    keys = {"policy": Tuned, "size": "2GiB", "rule": "Fast", "maxjobs": 3, "weights": [1, "2"]}
    policy = Choices(load_scenario({"seed": 7, "scheduler": keys})).build().scheduler
    assert policy == Tuned(2_048, "fast", 3, [1.0, 2.0], seed=7)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "scheduler.size: Tuned needs a value"),
        ({"size": "big"}, "scheduler.size: 'big' is not a size"),
        ({"size": 1, "rule": "slow"}, "scheduler.rule: input should be 'fast' or 'safe', not 'slow'"),
        ({"size": 1, "maxJobs": 0}, "scheduler.maxJobs: input should be greater than 0"),
        ({"size": 1, "weights": [1, "x"]}, "scheduler.weights.1: input should be a valid number"),
        ({"size": 1, "rule": "fast", "copy": True}, "scheduler.copy: can't be fast"),
        ({"size": 1, "weights": [0]}, "scheduler.policy: cannot make Tuned: ZeroDivisionError"),
        ({"size": 1, "rul": "fast"}, "scheduler.rul: unknown key; did you mean 'rule'?"),
        ({"policy": Tuned(1), "size": 2}, "scheduler.size: Tuned is already made"),
    ],
)
def test_a_bad_parameter_is_named(keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run({"scheduler": {"policy": Tuned} | keys})


def test_a_number_without_an_annotation_stays_a_number():
    class Bare:
        def __init__(self, depth=100):
            self.depth = depth

        def schedule(self, cluster): ...

    assert plugins.build("scheduler", Bare, {"depth": 2.5}).depth == 2.5
    with pytest.raises(InputError, match=r"^depth: input should be a valid"):
        plugins.build("scheduler", Bare, {"depth": "deep"})


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("eazy", "", "unknown scheduler 'eazy'; did you mean 'easy'?"),
        ("absent.py:P", "", "absent.py: No such file or directory"),
        ("mine.py", "", "name the class too, as in mine.py:MyClass"),
        ("absent:P", "", "No module named 'absent'; install it or put it on PYTHONPATH, or write FILE.py"),
        ("mine.py:P", "\nimport absent", "No module named 'absent' (line 2)"),
        ("mine.py:P", "class P\n", "SyntaxError: expected ':' (mine.py, line 1)"),
        ("mine.py:P", "raise SystemExit(0)", "SystemExit: 0 (line 1)"),
        ("mine.py:P", "from pathlib import Path\nclass Mine: ...", "has no class 'P'; choose from Mine"),
        ("mine.py:P", "class P: ...", "P is no scheduler; it needs a plain method schedule(self, cluster)"),
        ("mine.py:P", "class P:\n def schedule(self): ...", "P.schedule must be a plain method schedule("),
        ("mine.py:P", "class P:\n def schedule(self, c): yield", "P.schedule must be a plain method"),
        ("mine.py:P", "class P:\n schedule = print\n def setup(self): ...", "setup(self, cluster)"),
        ("batchcast.policies.power.timeout:Timeout", "", "Timeout is no scheduler"),
        (5, "", "5 is no scheduler"),
    ],
)
def test_a_plugin_that_cannot_be_used_is_refused_in_one_line(folder, name, source, message):
    (folder / "mine.py").write_text(source)
    with pytest.raises(InputError, match=rf"^scheduler\.policy: .*{re.escape(message)}"):
        run(settings={"scheduler.policy": name})


def test_a_class_of_no_use_is_never_made(folder):
    (folder / "mine.py").write_text("class P:\n def __init__(self): open('made', 'w')")
    with pytest.raises(InputError, match="is no power policy"):
        plugins.build("power_policy", "mine.py:P")
    assert not (folder / "made").exists()


def test_an_edited_file_is_read_again(folder):
    for depth in (100, 200):
        (folder / "mine.py").write_text(SHORTEST_FIRST.replace("100", str(depth)))
        assert plugins.build("scheduler", "mine.py:ShortestFirst").depth == depth


def test_an_entry_point_cannot_replace_a_built_in(folder):
    install(folder, "scheduler", "easy = pathlib:Path")
    assert plugins.find("scheduler", "easy").__name__ == "Easy"


@pytest.mark.parametrize("kind", [kind for kind in plugins.KINDS if kind.endswith("predictor")])
def test_a_scikit_learn_regressor_is_a_predictor(kind):
    key, others, place = PLACES[kind]
    predictor = place(built(others | {key: "sklearn.svm:SVR", f"{key.partition('.')[0]}.C": 3}))
    plugins._check_methods(kind, predictor)
    assert "SVR(C=3)" in repr(predictor)


def test_list_shows_parameters_within_80_columns(folder, batchcast, monkeypatch):
    (folder / "lab_list.py").write_text(SHORTEST_FIRST)
    install(folder, "scheduler", "sjf = lab_list:ShortestFirst\nbroken = absent:P")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    done = batchcast("list")
    assert done.returncode == 0 and max(map(len, done.stdout.splitlines())) <= 80
    names = set(re.findall(r"^  (\S+)", done.stdout, re.MULTILINE))
    assert names >= {"sjf", "broken", *(name for kind in plugins.KINDS for name in plugins.built_in(kind))}
    assert re.search(r"sjf +Start the shortest waiting jobs that fit\.\n +depth = 100 +integer", done.stdout)
    assert re.search(r'idle_time = "15min" +duration', done.stdout)
    assert "cannot load absent" in done.stdout


def test_list_shows_a_file_of_ones_own(folder):
    from batchcast.experiments.scenarios.listing import list_plugins

    (folder / "mine.py").write_text(SHORTEST_FIRST)
    (row,) = list_plugins("mine.py:ShortestFirst").itertuples()
    assert (row.kind, row.parameter, row.type, row.default) == ("scheduler", "depth", "integer", "100")
    predictors = {"load_predictor", "memory_predictor", "runtime_predictor", "power_predictor"}
    assert set(list_plugins("oracle")["kind"]) == predictors
    with pytest.raises(InputError, match="did you mean 'timeout'"):
        list_plugins("timout")
