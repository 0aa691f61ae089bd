from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.checks.scoring.load import score_load
from batchcast.experiments.runs.runner import prepare
from batchcast.predictors.load import PREDICTORS
from batchcast.predictors.load.lstm2d import Lstm2d
from batchcast.predictors.load.paper import Lstm2dPaper
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.records import from_frame
from batchcast.workloads.table.load import slot_loads
from batchcast.workloads.table.workload import NodeShape

DAY = 86_400
SLOT = 900
TREE = "sklearn.tree.DecisionTreeRegressor"


@pytest.fixture(scope="module")
def workload():
    """Five weeks with busy days and quiet nights, in which each user's jobs take about the same time."""
    rng = np.random.default_rng(0)
    submit = np.sort(np.r_[0, rng.integers(0, 35 * DAY + 3_600, 9_000), 35 * DAY + 3_600])
    submit = submit[(submit % DAY < DAY / 2) | (rng.random(len(submit)) < 0.2)]
    user = rng.integers(1, 7, len(submit))
    runtime = (1_500 * user * rng.uniform(0.9, 1.1, len(submit))).round()
    columns = {
        "submit": submit,
        "start": submit + 600,
        "runtime": runtime,
        "cores": 4,
        "user": user.astype(str),
    }
    return replace(from_frame(pd.DataFrame(columns)), machine=(NodeShape("node", 32, 4),))


@pytest.fixture(scope="module")
def result(workload):
    return score_load(workload, [*PREDICTORS, TREE], days=17, test_days=3, slot_s=SLOT)


def test_baselines_are_what_they_say(result):
    table = result.predictions
    assert table["time"].tolist() == list(range(14 * DAY, 17 * DAY, SLOT))
    assert table["persistence"][1:].tolist() == table["actual"][:-1].tolist()
    assert (table["current"] <= table["actual"]).all()
    assert result.scores.loc["persistence", "vs_persistence"] == pytest.approx(1)
    assert result.scores.loc["current", "vs_current"] == 1
    assert result.scores.loc["ridge", "mae"] == pytest.approx((table["ridge"] - table["actual"]).abs().mean())


def test_the_actual_peaks_are_those_of_a_replay_under_a_timeout(workload, result):
    attempts = run(trace=workload, settings={"power.policy": "timeout"}).attempts
    held_from = attempts["start"] - attempts["boot_wait"]
    # Half a second later, as what happens at a slot's last instant belongs to it.
    edges = np.arange(14 * DAY, 17 * DAY + 1, SLOT) + 0.5
    _, peaks = slot_loads(held_from.to_numpy(), attempts["end"].to_numpy(), attempts["cores"], 128, edges)
    assert result.predictions["actual"].tolist() == pytest.approx(peaks)


@pytest.mark.parametrize("model", ["lstm2d", "seasonal"])
def test_it_scores_the_forecasts_that_the_policy_gets(workload, model):
    """With no node switched off, both replays have the same schedule."""
    settings = {"power.min_nodes": 32}
    scored = score_load(workload, [model], days=17, test_days=3, slot_s=SLOT, settings=settings).predictions
    policy = {"power.policy": "forecast", "power.predictor": model, "power.slot": SLOT}
    replay = prepare(trace=workload, settings=settings | policy)
    replay.simulate()
    times, cores = replay.simulation.policies.power.report().series["forecast_cores"]
    assert cores[np.isin(times, scored["time"])] / 128 == pytest.approx(scored[model])


def test_trained_models_learn(result):
    scores = result.scores
    assert scores["vs_current"][["lstm2d", "ridge"]].max() < 0.95  # its jobs come at random
    assert scores["vs_current"]["oracle"] < 0.1
    assert scores["mse"][["boosted", "forest", "ensemble"]].max() < scores["mse"]["current"]
    assert scores["mse"][["lstm", "lstm2d-paper", TREE]].max() < 0.5 * result.predictions["actual"].var()


def test_upper_bounds_are_calibrated(workload):
    for quantile in (0.7, 0.95):
        scores = score_load(workload, ["ridge"], test_days=20, slot_s=SLOT, quantile=quantile).scores
        assert scores["coverage"].item() == pytest.approx(quantile, abs=0.03)


def test_the_future_changes_no_forecast(workload, result):
    cut, jobs = 15 * DAY, workload.jobs.copy()
    jobs.loc[jobs["submit"] + jobs["runtime"] > cut, "runtime"] += 5_000
    jobs.loc[jobs["submit"] > cut, "cores"] = 1
    models = ["lstm2d", "lstm2d-paper", "ridge", "seasonal"]
    changed = score_load(replace(workload, jobs=jobs), models, days=17, test_days=3, slot_s=SLOT).predictions
    before = changed["time"] <= cut
    assert changed[models][before].equals(result.predictions[models][before])
    assert not changed[models].equals(result.predictions[models])


def test_cutting_the_log_short_changes_no_earlier_forecast(workload, result):
    models = ["ridge", "lstm2d"]
    jobs = workload.jobs[["submit", "runtime", "cores"]].query("submit < 15.2 * 86_400")
    short = score_load(replace(from_frame(jobs), machine=workload.machine), models, test_days=1, slot_s=SLOT)
    assert short.predictions[models].equals(result.predictions[models].head(DAY // SLOT))
    assert short.upper[models].equals(result.upper[models].head(DAY // SLOT))


@pytest.mark.parametrize(
    "meddle",
    [
        lambda history: history.load.fill(0),
        lambda history: history.features.fill(0),
        lambda history: setattr(history, "current", 0),
    ],
)
def test_a_predictor_cannot_change_the_history(workload, meddle):
    meddler = Constant(0.5)
    meddler.fit = meddle
    with pytest.raises(RunError, match=r"Constant at .*(read-only|cannot assign)"):
        score_load(workload, [meddler], days=10, test_days=1)


def test_what_a_predictor_does_to_its_own_copies_changes_no_other_score(workload, result):
    class Meddler(Constant):
        def reveal(self, workload):
            workload.jobs["cores"] = 1

        def fit(self, history):
            for array in history.examples():
                array.fill(0)

    table = score_load(workload, [Meddler(0.5), "ridge"], days=17, test_days=3, slot_s=SLOT).predictions
    assert table[["actual", "ridge"]].equals(result.predictions[["actual", "ridge"]])


def test_demand_forecasts_are_the_same_for_any_number_of_workers(workload):
    models = {"one": Lstm2d(workers=1), "two": Lstm2d(workers=2)}
    table = score_load(workload, models, days=10, test_days=2).predictions
    assert len(table) == 2 * 288
    assert table["one"].equals(table["two"])


def test_the_papers_model_also_trains_serially(workload):
    result = score_load(workload, [Lstm2dPaper(parallel=False)], days=17, test_days=3, slot_s=SLOT)
    assert result.scores["mse"].item() < 0.5 * result.predictions["actual"].var()


def test_a_users_predictor_of_demand_is_scored(workload):
    class Even:
        def fit_demand(self, demand):
            pass

        def predict_demand(self, demand):
            return np.full(len(demand.levels), 0.5)

    roomy = replace(workload, machine=(NodeShape("node", 256, 4),))  # nine levels, all of them always open
    scores = score_load(roomy, [Even()], days=9, test_days=1).scores
    assert scores.loc["Even", "log_loss"] == pytest.approx(9 * np.log(2))


@dataclass
class Constant:
    value: object

    def fit(self, history):
        pass

    def predict(self, history):
        return self.value


@pytest.mark.parametrize("value", [float("nan"), -0.1, None, "high"])
def test_a_bad_forecast_names_the_predictor_and_the_time(workload, value):
    with pytest.raises(RunError, match=rf"Constant at 605,100 s: it forecast {value!r}"):
        score_load(workload, [Constant(value)], test_days=8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": 9, "test_days": 2}, "too few"),
        ({"test_days": 0}, "at least 1"),
        ({"slot_s": 700}, "divide a day"),
        ({"quantile": 90}, "between 0 and 1"),
        ({"models": ["lstm3d"]}, "did you mean 'lstm2d'"),
        ({"models": ["ridge", "ridge"]}, "twice"),
    ],
)
def test_bad_options_are_refused(workload, options, message):
    with pytest.raises(InputError, match=message):
        score_load(workload, **options)


def test_the_command_takes_a_users_predictor_and_writes_its_tables(batchcast, workload, tmp_path):
    workload.jobs[["submit", "start", "runtime", "cores", "user"]].to_csv(tmp_path / "jobs.csv", index=False)
    (tmp_path / "mine.py").write_text(
        "class Half:\n    def fit(self, history): pass\n    def predict(self, history): return 0.5\n"
    )
    done = batchcast(
        "score", "load", "--trace", "jobs.csv", "--model", "current", "mine.py:Half", "--out", "out"
    )
    assert done.returncode == 0, done.stderr
    table = pd.read_parquet(tmp_path / "out/predictions.parquet")
    assert list(table) == ["time", "actual", "current", "mine.py:Half"]
    assert (table["mine.py:Half"] == 0.5).all()
    assert (tmp_path / "out/forecasts.png").stat().st_size > 10_000


def test_lstm2d_beats_the_baselines_on_a_real_log(data):
    scores = score_load("archive:KTH-SP2", ["persistence", "lstm2d"], days=100, test_days=30).scores
    assert scores.loc["lstm2d", "vs_current"] < 0.9 < scores.loc["persistence", "vs_current"]
