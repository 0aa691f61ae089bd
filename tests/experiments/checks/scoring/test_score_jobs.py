from dataclasses import replace

import pandas as pd
import pytest
from replays import job

from batchcast.experiments.checks.scoring.jobs import score_memory, score_runtime
from batchcast.workloads.errors import InputError
from batchcast.workloads.records import from_frame
from batchcast.workloads.synthetic import generate

CLUSTER = {"cluster.nodes": [{"count": 4, "cores": 4}], "measure.to": "1d"}


def table(jobs):
    return pd.DataFrame(jobs).assign(job_id=[str(number) for number in range(len(jobs))], user="ann")


PEAKS = table(
    [job(index * 7_200, 3_600, 1, None, 8_192, peak) for index, peak in enumerate([512, 2_048, 4_096, 512])]
)


def test_memory_scores_worked_out_by_hand():
    settings = CLUSTER | {"memory.rule": "paper"}
    result = score_memory(from_frame(PEAKS), ["recent-max", "oracle"], warm_up=0.25, settings=settings)
    assert result.predictions["recent-max"].tolist() == [512, 2_048, 4_096]
    columns = ["cr", "icr", "error_large", "waste_gib_h", "killed", "lost_work"]
    scores = result.scores[columns]
    assert scores.loc["requested"].tolist() == pytest.approx([1, 1, 2, 6 + 4 + 7.5, 0, 0])
    # Two jobs are killed half-way, holding 0.5 and 2 GiB, and run again with their requests.
    waste = 0.25 + 6 + 1 + 4 + 3.5
    assert scores.loc["recent-max"].tolist() == pytest.approx([0.5, 1, 0.625, waste, 2 / 3, 1 / 3])
    assert scores.loc["oracle"].tolist() == [1, 0, 0, 0, 0, 0]
    assert result.by_size["recent-max"].to_dict() == {
        "up to 1 GiB": 7,
        "up to 2 GiB": 0.75,
        "up to 4 GiB": 0.5,
    }


def test_run_times_are_predicted_from_ended_jobs_only():
    jobs = [job(0, 100, 1, 800), job(0, 300, 1, 800), job(200, 400, 1, 800), job(500, 100, 1, 800)]
    result = score_runtime(from_frame(table(jobs)), ["last-two"], warm_up=0.5, settings=CLUSTER)
    assert result.predictions["last-two"].tolist() == [800, 200]  # the limit, until two have ended
    assert result.scores["accuracy"].to_dict() == {"limit": (1 / 2 + 1 / 8) / 2, "last-two": 1 / 2}
    assert result.scores["mae_s"].to_dict() == {"limit": 550, "last-two": 250}


def test_a_model_that_scribbles_on_its_data_changes_no_other_score():
    class Vandal:
        def reveal(self, workload):
            peaks = workload.jobs["memory_peak_mib"].to_numpy()
            peaks.flags.writeable = True
            peaks[:] = 1

        def predict(self, job, requested):
            return None

        def observe(self, ended):
            pass

    alone, after = (
        score_memory(from_frame(PEAKS), models, settings=CLUSTER).scores.drop(columns="latency_us")
        for models in (["oracle"], [Vandal(), "oracle"])
    )
    pd.testing.assert_frame_equal(alone, after.loc[alone.index])


def test_cutting_a_log_short_changes_no_earlier_prediction():
    def predictions(until):
        settings = {"cluster.preset": "9000-core", "workload.until": until}
        models = ["past-peak", "recent-max", "two-stage", "two-stage-paper"]
        return score_memory(generate(days=4, jobs=1_200), models, warm_up=0, settings=settings).predictions

    cut = predictions("2d")
    pd.testing.assert_frame_equal(cut, predictions("4d")[: len(cut)])


def test_jobs_from_before_the_logs_period_are_never_scored():
    log = replace(from_frame(PEAKS), period=(10_000.0, 30_000.0))
    scores = score_memory(log, ["oracle"], warm_up=0.25, settings={"cluster.nodes": [{"cores": 4}]})
    assert scores.predictions["job_id"].tolist() == ["2", "3"]


def test_a_log_without_peaks_cannot_be_scored():
    with pytest.raises(InputError, match="no job has measured memory"):
        score_memory(from_frame(table([job(0, 100, 1)])))


def test_the_commands_print_and_save_their_scores(batchcast, tmp_path):
    PEAKS.to_csv(tmp_path / "jobs.csv", index=False)
    done = batchcast(
        "score", "memory", "--trace", "jobs.csv", "--model", "oracle", "recent-max", "--out", "out"
    )
    assert done.returncode == 0 and "(CR)" in done.stdout
    assert pd.read_csv(tmp_path / "out/scores.csv")["model"].tolist() == ["requested", "oracle", "recent-max"]
    done = batchcast("score", "runtime", "--trace", "jobs.csv", "--model", "last-too")
    assert done.returncode == 2 and "did you mean 'last-two'" in done.stderr
