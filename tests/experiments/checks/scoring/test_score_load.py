from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments.checks.scoring.load import score_load
from batchcast.predictors.load import PREDICTORS
from batchcast.predictors.load.lstm2d import Lstm2d
from batchcast.predictors.load.paper import Lstm2dPaper
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.records import from_frame
from batchcast.workloads.table.workload import NodeShape

DAY = 86_400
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
    return score_load(workload, [*PREDICTORS, TREE], test_days=7)


def test_baselines_are_what_they_say(result):
    table = result.predictions
    assert table["time"].tolist() == list(range(28 * DAY, 35 * DAY, 3_600))
    assert table["persistence"][1:].tolist() == pytest.approx(table["actual"][:-1].tolist())
    assert table["oracle"].tolist() == pytest.approx(table["actual"].tolist())
    assert result.scores.loc["persistence", "vs_persistence"] == pytest.approx(1)
    assert result.scores.loc["ridge", "mae"] == pytest.approx((table["ridge"] - table["actual"]).abs().mean())


def test_trained_models_learn(result):
    mse = result.scores["mse"]
    assert mse[["lstm2d", "ridge", "boosted", "forest", "ensemble"]].max() < 0.5 * mse["current"]
    assert mse[["lstm", "lstm2d-paper", TREE]].max() < 0.5 * result.predictions["actual"].var()


def test_upper_bounds_are_calibrated(workload):
    for quantile in (0.7, 0.95):
        scores = score_load(workload, ["current", "ridge"], test_days=20, quantile=quantile).scores
        assert scores["coverage"].tolist() == pytest.approx([quantile] * 2, abs=0.03)


def test_the_future_changes_no_forecast(workload, result):
    cut, jobs = 31 * DAY, workload.jobs.copy()
    jobs.loc[jobs["start"] + jobs["runtime"] > cut, "runtime"] += 5_000
    jobs.loc[jobs["start"] > cut, "start"] += 900
    jobs.loc[jobs["submit"] > cut, "cores"] = 1
    models = ["lstm2d", "lstm2d-paper", "ridge", "seasonal"]
    changed = score_load(replace(workload, jobs=jobs), models, test_days=7).predictions
    before = changed["time"] <= cut
    assert changed[models][before].equals(result.predictions[models][before])
    assert not changed[models].equals(result.predictions[models])


def test_cutting_the_log_short_changes_no_earlier_forecast(workload):
    """The users who come late are first in the alphabet."""
    jobs = workload.jobs[["submit", "start", "runtime", "cores", "user"]].astype({"user": str})
    jobs.loc[jobs["submit"] > 33 * DAY, "user"] = "0" + jobs["user"]

    def predictions(jobs):
        log = replace(from_frame(jobs), machine=workload.machine)
        result = score_load(log, ["ridge", "lstm2d"], test_days=7)
        return result.predictions.merge(result.upper, on="time").set_index("time")

    whole, short = predictions(jobs), predictions(jobs[jobs["submit"] < 32.2 * DAY])
    assert short.tail(96).equals(whole.head(96))


@pytest.mark.parametrize(
    "meddle",
    [
        lambda history: history.load.fill(0),
        lambda history: history.features.fill(0),
        lambda history: history.snapshot.running["cores"].fill(0),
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

    table = score_load(workload, [Meddler(0.5), "ridge"], test_days=7).predictions
    assert table[["actual", "ridge"]].equals(result.predictions[["actual", "ridge"]])


def test_demand_forecasts_are_the_same_for_any_number_of_workers(workload):
    models = {"one": Lstm2d(workers=1), "two": Lstm2d(workers=2), "oracle": "oracle"}
    table = score_load(workload, models, days=10, test_days=2, target="demand").predictions
    assert len(table) == 2 * 288
    assert table["one"].equals(table["two"])
    assert table["oracle"].tolist() == pytest.approx(table["actual"].tolist())


def test_the_papers_model_also_trains_serially(workload):
    result = score_load(workload, [Lstm2dPaper(parallel=False)], test_days=7)
    assert result.scores["mse"].item() < 0.5 * result.predictions["actual"].var()


def test_a_log_without_waits_is_simulated(workload):
    small = replace(workload, jobs=workload.jobs.assign(start=np.nan), machine=(NodeShape("node", 16, 4),))
    result = score_load(small, ["current"], test_days=20)
    work = (small.jobs["cores"] * small.jobs["runtime"])[small.jobs["submit"] >= 15 * DAY].sum()
    assert "simulated" in result.notes[0]
    assert result.predictions["actual"].sum() * 64 * 3_600 == pytest.approx(work, rel=0.01)


@dataclass
class Constant:
    value: object

    def fit(self, history):
        pass

    def predict(self, history):
        return self.value


@pytest.mark.parametrize("value", [float("nan"), -0.1, None, "high"])
def test_a_bad_forecast_names_the_predictor_and_the_time(workload, value):
    with pytest.raises(RunError, match=rf"Constant at 1,213,200 s: it forecast {value!r}"):
        score_load(workload, [Constant(value)], test_days=8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": 9, "test_days": 2}, "too few"),
        ({"test_days": 0}, "at least 1"),
        ({"target": "peak"}, "load or demand"),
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


def test_lstm2d_halves_the_error_of_persistence_on_a_real_log(data):
    scores = score_load("archive:KTH-SP2", ["current", "lstm2d"], days=300, test_days=30).scores
    assert scores.loc["lstm2d", "vs_persistence"] < 0.5 < scores.loc["current", "vs_persistence"]
