"""A sweep and `advise` say the same of the same variants."""

import numpy as np
import pandas as pd
import pytest

from batchcast.experiments import sweep
from batchcast.experiments.advising.questions import sleep, waiting

HOUR = 3_600
DAY = 86_400


def test_both_raise_the_same_limit_and_name_the_same_winners(site, quick_advise, tmp_path):
    (finding,) = quick_advise(site).answers[waiting.QUESTION].findings
    keys = {"sweep": {"grid": {"scheduler.max_jobs_per_user": [2, 4]}}, "advice": {"minimise": "wait_mean_s"}}
    swept = sweep(site | keys, out=tmp_path / "sweep", workers=1).advice
    assert swept.variant == f"max_jobs_per_user={finding.settings['scheduler.max_jobs_per_user']}"
    assert swept.confirmed and finding.clear
    assert finding.cost == " ".join(swept.sentences[-2:])


@pytest.mark.parametrize("busier_later", [False, True])
def test_both_choose_the_same_timeout(quick_advise, tmp_path, busier_later):
    """One job a day. With a second after a gap of 3 h, a shorter timeout boots too often."""
    submit = np.arange(40) * DAY
    if busier_later:
        submit = np.append(submit, submit[21:] + 4 * HOUR)
    pd.DataFrame({"submit": submit, "runtime": HOUR, "cores": 4}).to_csv(tmp_path / "log.csv", index=False)
    site = {"workload": {"trace": str(tmp_path / "log.csv")}, "cluster": {"nodes": [{"cores": 4}]}}

    (finding,) = quick_advise(site).answers[sleep.QUESTION].findings
    swept = sweep(site | {"advice": {}}, out=tmp_path / "sweep", workers=1).advice
    name = f"plain timeout {finding.settings['power.idle_time']}"
    assert swept.confirmed == finding.clear == ("hindsight" not in finding.sureness) == (not busier_later)
    if busier_later:
        assert name == "plain timeout 4h" and f'"{name}" does best' in " ".join(swept.sentences)
    else:
        assert name == swept.variant == "plain timeout 30min"  # 15 min saves only 1% more


def test_fewer_boots_are_no_saving_of_energy(quick_advise):
    """Today's short timeout boots for each job, and any longer one uses more energy."""
    jobs = pd.DataFrame({"submit": np.arange(400) * 1_920.0, "runtime": 900, "cores": 4})
    site = {
        "cluster": {"nodes": [{"cores": 4}], "boot_time": "1min"},
        "power": {"policy": "timeout", "idle_time": "1min"},
    }
    assert quick_advise(site, trace=jobs).answers[sleep.QUESTION].findings == []


@pytest.mark.parametrize(("jobs", "gap"), [(29, DAY), (40, HOUR / 2)])
def test_neither_goes_by_a_short_log(quick_advise, tmp_path, jobs, gap):
    log = pd.DataFrame({"submit": np.arange(jobs) * gap, "runtime": 60, "cores": 4})
    log.to_csv(tmp_path / "log.csv", index=False)
    site = {"workload": {"trace": str(tmp_path / "log.csv")}, "cluster": {"nodes": [{"cores": 4}]}}

    advised = quick_advise(site)
    swept = sweep(site | {"advice": {}}, out=tmp_path / "sweep", workers=1).advice
    assert not advised.findings and swept.withheld
    assert "too little to go by" in advised.trust and "too little to go by" in swept.sentences[0]
