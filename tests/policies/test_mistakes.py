"""A policy's mistake stops the run with one line that names it, the time and the job."""

import copy
import math
import pickle
import random
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.sim import PolicyError, Report
from batchcast.workloads.errors import RunError

# On two nodes of four cores, "a" runs from 0 to 1,000 s, and "b" waits for it from 100 s.
JOBS = pd.DataFrame({"job_id": ["a", "b"], "submit": [0, 100], "runtime": [1_000, 50], "cores": [6, 8]})
NODES = {"cluster": {"nodes": [{"count": 2, "cores": 4, "memory": "8GiB"}]}}


def replay(**settings):
    return run(NODES, trace=JOBS, settings={key.replace("__", "."): value for key, value in settings.items()})


def failure(**settings):
    with pytest.raises(PolicyError) as raised:
        replay(**settings)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@dataclass
class Careless:
    """First fit, with one mistake when job b arrives."""

    mistake: object

    def schedule(self, cluster):
        if cluster.now == 100:
            self.mistake(cluster, cluster.queue[0])
        for job in cluster.queue:
            cluster.try_start(job)


def wait_for_room(cluster, job):
    while not cluster.try_start(job):
        pass


def wait_to_fit(cluster, job):
    while not cluster.fits(job):
        pass


def creep(cluster, job=None):
    cluster.call_at(cluster.now + 1e-9, creep)


def multiply(cluster, job=None):
    for _ in range(2):
        cluster.call_at(cluster.now + 1e-3, multiply)


def complain(cluster, job):
    raise ValueError("two\nlines")


MISTAKES = {
    "tried to start job a, which has already started": lambda c, job: c.try_start(c.running[0].job),
    "tried to reserve for job a, which has already": lambda c, job: c.reserve(c.running[0].job),
    "try_backfill on job b before reserve": lambda c, job: c.try_backfill(job),
    "passed 1 in place of a job": lambda c, job: c.try_start(1),
    "passed 'b' in place of a job": lambda c, job: c.try_backfill("b"),
    "passed None in place of a job": lambda c, job: c.largest_reservation_mib(None),
    "passed Attempt(": lambda c, job: c.try_start(c.running[0]),
    "passed Job(index=1000000000,": lambda c, job: c.fits(replace(job, index=10**9)),
    "passed Job(index=-1,": lambda c, job: c.fits(replace(job, index=-1)),
    "switched off node 1, which holds job a": lambda c, job: c.switch_off(c.nodes[1]),
    "passed 0 in place of one of cluster.nodes": lambda c, job: c.switch_off(0),
    "passed [] in place of one of cluster.nodes": lambda c, job: c.switch_on([]),
    "set estimate of job b; jobs are read-only": lambda c, job: setattr(job, "estimate", 1),
    "set cores of job b": lambda c, job: setattr(job, "cores", 1),
    "set index of job b": lambda c, job: setattr(job, "index", 0),
    "set priority of job b": lambda c, job: setattr(job, "priority", 1),
    "no attribute 'pop' (job b; test_mistakes.py, line": lambda c, job: c.queue.pop(0),
    "ZeroDivisionError: division by zero (job b; test_mistakes.py": lambda c, job: job.cores / 0,
    "ValueError: two lines (job b; test_mistakes.py": complain,
    "keeps trying job b in a loop; time": wait_for_room,
    "keeps trying job b in a loop": wait_to_fit,
    "set idle_time to nan": lambda c, job: c.save_power(math.nan),
    "set idle_time to '5min'": lambda c, job: c.save_power("5min"),
    "set spare_nodes to -1": lambda c, job: c.save_power(60, -1),
    "set min_nodes to [1, 2, 3]": lambda c, job: c.save_power(60, 0, [1, 2, 3]),
    "excluded node 2; nodes are numbered 0 to 1": lambda c, job: c.start_power_saving([2]),
    "a rate of -1": lambda c, job: c.start_power_saving(resume_rate=-1),
    "a rate of 0.5": lambda c, job: c.start_power_saving(suspend_rate=0.5),
    "called at 100.0, which is not in the future": lambda c, job: c.call_at(c.now, creep),
    "called at nan": lambda c, job: c.call_at(math.nan, creep),
    "called at 1e+300, which is beyond any run": lambda c, job: c.call_at(1e300, creep),
    "every 0 s": lambda c, job: c.every(0, print),
    "every 1e-06 s": lambda c, job: c.every(1e-6, print),
    "passed None in place of a function": lambda c, job: c.every(60, None),
    "timers a second, so time hardly passes": creep,
    "timers a second": multiply,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_the_policy_the_time_and_the_cause(message):
    error = failure(scheduler__policy=Careless(MISTAKES[message]))
    assert error.startswith("policy Careless at 100 s: ")
    assert message in error


@pytest.mark.parametrize("timer", ["call_at", "every"])
@pytest.mark.parametrize("callback", [lambda: None, lambda cluster: 1 / 0])
def test_a_timer_is_blamed_on_the_policy_that_set_it(timer, callback):
    class Ticking:
        def setup(self, cluster):
            getattr(cluster, timer)(30, callback)

    assert failure(power__policy=Ticking()).startswith("policy Ticking at 30 s: ")


@pytest.mark.parametrize("tick_s", [None, 3_600])
def test_never_starting_anything_ends_the_run(tick_s):
    class Lazy:
        def setup(self, cluster):
            if tick_s:
                cluster.every(tick_s, lambda cluster: None)

        def schedule(self, cluster):
            pass

    error = failure(scheduler__policy=Lazy())
    assert error.startswith("policy Lazy at ") and "never started job a and 1 more" in error


def test_waiting_in_a_loop_for_a_node_ends_the_run():
    class Impatient:
        def setup(self, cluster):
            while cluster.nodes[0].power != "off":
                cluster.switch_off(cluster.nodes[0])

    assert "Impatient at 0 s: keeps trying node 0 in a loop" in failure(power__policy=Impatient())


def test_nodes_kept_from_an_earlier_run_are_refused():
    class Hoarder:
        node = None

        def manage(self, cluster):
            self.node = self.node or cluster.nodes[0]
            cluster.switch_on(self.node)

    policy = Hoarder()
    replay(power__policy=policy)
    assert "in place of one of cluster.nodes" in failure(power__policy=policy)


@pytest.mark.parametrize("mib", [math.nan, math.inf, -1, 0, "4GiB", [1, 2], np.ones(2)], ids=repr)
def test_a_reservation_must_be_a_positive_number(mib):
    class Stingy:
        def reserve(self, job, cluster):
            return mib

    assert failure(memory__policy=Stingy()).startswith("policy Stingy at 0 s: gave job a ")


def test_a_memory_policy_cannot_reserve_by_changing_the_job():
    class Meddler:
        def reserve(self, job, cluster):
            job.memory_mib = -5

    assert "Meddler at 0 s: set memory_mib of job a" in failure(memory__policy=Meddler())


@pytest.mark.parametrize("answer", [lambda: math.nan, lambda: -1, lambda: "1h", lambda: 1 / 0])
@pytest.mark.parametrize("section", ["runtime", "memory"])
def test_a_bad_prediction_names_the_predictor_and_the_job(section, answer):
    class Wild:
        def predict(self, job, requested):
            return answer()

        def observe(self, ended):
            pass

    policy = "predicted" if section == "memory" else "requested"
    error = failure(memory__policy=policy, **{f"{section}__predictor": Wild()})
    assert "Wild" in error and "job a" in error and "at 0 s" in error


@pytest.mark.parametrize("answer", [lambda: math.nan, lambda: None, lambda: 1 / 0])
def test_a_bad_forecast_names_the_predictor_and_the_time(answer):
    class Wild:
        def fit(self, history):
            pass

        def predict(self, history):
            return answer()

    with pytest.raises(RunError, match=r"Wild.* at [\d,]+ s"):
        run({"workload": {"days": 10, "jobs": 200}, "power": {"policy": "forecast", "predictor": Wild()}})


@pytest.mark.parametrize(
    "answer",
    [
        lambda: 1 / 0,
        lambda: {"starts": 2},
        lambda: Report({"starts": {1, 2}}),
        lambda: Report(notes="one note"),
        lambda: Report(series={"queue": ([1, 2], [1])}),
    ],
)
def test_a_bad_report_names_the_policy(answer):
    class Boastful(Careless):
        def report(self):
            return answer()

    assert failure(scheduler__policy=Boastful(lambda *_: None)).startswith("policy Boastful after the run: ")


def test_the_policys_own_exception_is_kept_for_debugging():
    with pytest.raises(PolicyError) as raised:
        replay(scheduler__policy=Careless(complain))
    assert isinstance(raised.value.__cause__, ValueError)


def test_an_oracle_cannot_change_the_log():
    class Vandal(Careless):
        def reveal(self, workload):
            workload.jobs.loc[:, "cores"] = 1
            workload.jobs["job_id"] = "z"

    jobs = replay(scheduler__policy=Vandal(lambda *_: None)).jobs
    assert jobs[["job_id", "cores", "start"]].to_numpy().tolist() == [["a", 6, 0], ["b", 8, 1_000]]


def test_a_job_can_be_copied():
    def copies(cluster, job):
        assert copy.deepcopy(job).cores == pickle.loads(pickle.dumps(job)).cores == 8

    assert replay(scheduler__policy=Careless(copies)).jobs["start"].tolist() == [0, 1_000]


def test_save_power_needs_no_other_call_and_takes_any_count():
    class Saver:
        def __init__(self, spare):
            self.spare = spare

        def setup(self, cluster):
            cluster.save_power(0, self.spare)

    off = [replay(power__policy=Saver(n), measure__to="1d").metrics["energy_off_kwh"] for n in (0, math.inf)]
    assert off[0] > 0 and off[1] == 0


def test_the_command_exits_with_1_and_leaves_no_result(batchcast, tmp_path):
    (tmp_path / "twice.py").write_text(
        "class Twice:\n"
        "    def schedule(self, cluster):\n"
        "        for job in cluster.queue[:1] * 2:\n"
        "            cluster.try_start(job)\n"
    )
    JOBS.to_csv(tmp_path / "jobs.csv", index=False)
    done = batchcast("run", "--trace", "jobs.csv", "--set", "scheduler.policy=twice.py:Twice", "--out", "out")
    assert done.returncode == 1
    assert done.stderr == "error: policy Twice at 0 s: tried to start job a, which has already started\n"
    assert not (tmp_path / "out").exists()


@dataclass
class Monkey:
    """Makes any legal call from any hook, in any order."""

    seed: int = 0

    def setup(self, cluster):
        self.random = random.Random(self.seed)
        cluster.every(500, self.manage)
        self.manage(cluster)

    def manage(self, cluster):
        pick = self.random.choice
        for _ in range(6):
            node = pick(cluster.nodes)
            pick([cluster.switch_on] + [cluster.switch_off] * (not node.in_use))(node)
            if cluster.queue:
                cluster.reserve(pick(cluster.queue))
            for operation in self.random.sample([cluster.try_backfill, cluster.try_start, cluster.fits], 2):
                if cluster.queue:
                    operation(pick(cluster.queue))
        cluster.start_power_saving([pick(cluster.nodes).index], pick([0, 1]), pick([0, 1]))
        cluster.save_power(pick([0, 100, math.inf]), pick([0, 1, 99]), pick([0, 2]))

    schedule = manage

    def attempt_ended(self, attempt, cluster):
        self.manage(cluster)

    def reserve(self, job, cluster):
        self.manage(cluster)
        return self.random.choice([None, 1, 500, 1e30])


@pytest.mark.parametrize("seed", range(6))
def test_no_order_of_legal_calls_corrupts_a_result(seed):
    rng = np.random.default_rng(seed)
    columns = {"submit": 20_000, "runtime": 900, "time_limit": 900, "cores": 12, "memory_peak_mib": 9_000}
    jobs = pd.DataFrame({name: rng.integers(1, most, 60) for name, most in columns.items()})
    monkey, boot_time = Monkey(seed), 100 * (seed % 3)
    nodes = [
        {"name": "a", "count": 3, "cores": 4, "memory": 4_096, "boot_time": boot_time},
        {"name": "b", "count": 2, "cores": 6, "memory": 9_000, "shutdown_time": 0, "exclusive": seed > 3},
    ]
    scenario = {name: {"policy": monkey} for name in ("scheduler", "power", "memory")}
    events = {"failures": {"mtbf": "6h", "repair_time": 600}, "maintenance": [{"from": "2h", "to": "3h"}]}
    result = run(scenario | {"cluster": {"nodes": nodes}, "events": events}, trace=jobs, detail=True)

    assert result.jobs["outcome"].notna().all()
    held = result.placements.merge(result.attempts[["job_id", "attempt", "start", "end"]]).query(
        "start < end"
    )
    for node, shares in held.groupby("node"):
        states, group = result.node_states[result.node_states["node"] == node], nodes[int(node >= 3)]
        start, end = shares["start"].to_numpy(), shares["end"].to_numpy()
        together = (start <= start[:, None]) & (start[:, None] < end)
        assert (together @ shares["cores"].to_numpy()).max() <= group["cores"]
        assert (together @ shares["memory_reserved_mib"].fillna(0).to_numpy()).max() <= group["memory"] + 1e-6
        assert (states["state"].iloc[states["time"].searchsorted(start, "right") - 1] == "on").all()
