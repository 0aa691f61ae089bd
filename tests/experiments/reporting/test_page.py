import tomllib
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from batchcast.experiments import run
from batchcast.experiments.files.output import check_replaceable, output_folder
from batchcast.experiments.reporting import report
from batchcast.experiments.reporting.page import files
from batchcast.experiments.reporting.sources import gather
from batchcast.experiments.reporting.words.headline import headline
from batchcast.experiments.reporting.words.tables import Cell, Table, memory_table
from batchcast.experiments.runs.summary import figures
from batchcast.experiments.sweeps.runner import sweep
from batchcast.workloads.errors import InputError, RunError

HOSTILE = ["<script>", "$x^$", "=1+1", '"><img src=x>', "{{7*7}}", "名前"]


@pytest.fixture
def quick(monkeypatch):
    """A page without plots, for tests about where it goes."""
    monkeypatch.setattr("batchcast.experiments.reporting.page.pictures.SECTIONS", {})


def test_hostile_names_stay_text_and_nothing_is_loaded(jobs, replay, parse, tmp_path):
    log = jobs.loc[[0, 1, 2, 2, 2, 2]].assign(job_id=HOSTILE, user=HOSTILE, name=HOSTILE, partition=HOSTILE)
    log = log.assign(start=20_000, memory_requested_mib=1_024, memory_peak_mib=100)
    results = [replay(name, {"energy.currency": "<i>"}, log) for name in ("</title><b>\x1b\u202e", "$x^$")]
    html = report(results, tmp_path / "page.html").read_text("utf-8")
    page = parse(html)
    assert not {"script", "img", "i"} & {tag for tag, _ in page.elements}
    assert set(HOSTILE) <= set(page.plot_texts)
    assert "</title><b>\\x1b\\u202e" in page.text
    assert "\x1b" not in html
    links = [
        value for _, found in page.elements for key, value in found.items() if key.endswith(("href", "src"))
    ]
    assert links
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "http" not in html.replace("http-equiv", "")
    ids = [found["id"] for _, found in page.elements if "id" in found]
    assert len(ids) == len(set(ids))


def test_the_scenario_on_the_page_reproduces_the_run(parse, tmp_path, quick):
    result = run(
        settings={"workload.days": 2, "power.policy": "timeout", "seed": 3, "name": 'a "<b>" \u202e'}
    )
    page = parse(report(result, tmp_path / "page.html").read_text("utf-8"))
    assert "Synthetic workload" in page.text
    assert run(tomllib.loads(*page.scenarios)).metrics == result.metrics


@pytest.mark.parametrize(
    "settings",
    [
        {"measure.from": "8h"},
        {"cluster.nodes.0.idle_watts": 0, "cluster.nodes.0.peak_watts": 0},
        {"measure.to": 1},
    ],
    ids=["no jobs", "no energy", "one second"],
)
def test_degenerate_runs_give_a_page(replay, parse, tmp_path, settings):
    results = [replay("a", settings), replay("b", settings | {"power.policy": "timeout"})]
    for source in (results[0], results):
        text = parse(report(source, tmp_path / "page.html").read_text("utf-8")).text
        assert "Core utilisation" in text
        assert not {"nan", "nan%", "None", "inf"} & set(text.split())


def test_unused_memory_is_listed_by_user(jobs, replay, parse, tmp_path):
    result = replay(
        "memory", trace=jobs.assign(memory_requested_mib=4_096, memory_peak_mib=[1_024, 4_096, 4_096])
    )
    (row,) = memory_table(gather(result)).rows
    assert [cell.text for cell in row[:5]] == ["ann", "1", "100.0%", "4 GiB", "1 GiB"]
    assert "15.0 GiB-h" in parse(report(result, tmp_path / "page.html").read_text("utf-8")).text


def test_a_notebook_shows_the_figures_and_a_plot(always_on, parse):
    page = parse(always_on._repr_html_())
    assert "3.00 kWh" in page.text
    assert "nodes idle" in page.plot_texts
    assert not {"html", "body", "script"} & {tag for tag, _ in page.elements}


def test_a_sweep_gives_its_advice_intervals_and_failures(parse, tmp_path):
    (tmp_path / "broken.py").write_text("class Broken:\n    def schedule(self, cluster):\n        1 / 0\n")
    variants = {
        "nap": {"power.policy": "timeout"},
        "broken": {"scheduler.policy": f"{tmp_path}/broken.py:Broken"},
    }
    scenario = {
        "workload": {"days": 2, "jitter": "5min"},
        "sweep": {"repeats": 2, "variants": variants},
        "advice": {"minimise": "energy_kwh"},
    }
    result = sweep(scenario, out=tmp_path / "sweep", workers=1)
    page = parse((tmp_path / "sweep" / "report.html").read_text("utf-8"))
    energy = result.means()["energy_kwh"]
    saving = 1 - energy[result.advice.variant] / energy["baseline"]
    assert f"“{result.advice.variant}” uses {saving:.1%} less energy" in page.text
    for text in (*result.advice.sentences, *result.advice.slurm_conf):
        assert text in page.text
    for text in ("95% interval", "2 runs failed", "ZeroDivisionError"):
        assert text in page.text
    assert "plain timeouts" in page.plot_texts
    assert tomllib.loads(*page.scenarios)["sweep"] == scenario["sweep"]
    refuted = replace(result, advice=replace(result.advice, confirmed=False))
    assert headline(gather(refuted)).startswith("No change is confirmed")
    with pytest.raises(InputError, match="on its own"):
        report([tmp_path / "sweep", result.results["baseline"]])


def test_a_sweep_whose_baseline_rejects_many_jobs_claims_no_saving(parse, tmp_path, quick):
    scenario = {"workload": {"jobs": 50}, "cluster": {"preset": "9000-core", "memory": 512}, "advice": {}}
    result = sweep(scenario, out=tmp_path / "sweep", workers=1)
    text = parse((tmp_path / "sweep" / "report.html").read_text("utf-8")).text
    assert "No advice: the baseline rejects" in text
    assert "less energy than" not in text and not result.advice.slurm_conf


def test_the_page_goes_in_the_first_folder_which_stays_replaceable(always_on, timeout, tmp_path, quick):
    always_on.save(tmp_path / "a")
    timeout(1).save(tmp_path / "b")
    for _ in range(2):
        assert report([tmp_path / "a", tmp_path / "b"]) == tmp_path / "a" / "report.html"
    always_on.save(tmp_path / "a")
    assert not (tmp_path / "a" / "report.html").exists()


def test_a_folder_of_results_is_a_comparison_from_always_on(always_on, timeout, tmp_path, quick):
    with output_folder(tmp_path / "both", "demo") as folder:
        timeout(1).write(folder / "a")
        always_on.write(folder / "b")
    assert [variant.name for variant in gather(tmp_path / "both").variants] == ["on", "1h"]
    report(tmp_path / "both")
    report(tmp_path / "both" / "a")
    check_replaceable(tmp_path / "both", "demo")


def test_a_page_named_with_out_is_the_users_to_keep(always_on, tmp_path, quick):
    always_on.save(tmp_path / "a")
    report(tmp_path / "a", tmp_path / "a" / "for-the-board.html")
    with pytest.raises(InputError, match="for-the-board"):
        always_on.save(tmp_path / "a")


def test_a_result_in_memory_gets_a_new_folder(always_on, tmp_path, monkeypatch, quick):
    monkeypatch.chdir(tmp_path)
    assert [report(always_on).parent for _ in range(2)] == [Path("results/report"), Path("results/report-2")]


@pytest.mark.parametrize("out", [None, "report.html"])
def test_a_file_that_is_no_report_is_never_replaced(always_on, tmp_path, out):
    always_on.write(tmp_path)
    (tmp_path / "report.html").write_text("<html>mine</html>")
    with pytest.raises(InputError, match="no record of writing it"):
        report(tmp_path, out and tmp_path / out)
    assert (tmp_path / "report.html").read_text() == "<html>mine</html>"


def test_a_full_disk_leaves_the_earlier_page(always_on, timeout, tmp_path, monkeypatch, quick):
    earlier = report(always_on, tmp_path / "page.html").read_bytes()

    def write_half(path, text, encoding):
        path.write_bytes(text[:100].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(files.Path, "write_text", write_half)
    with pytest.raises(RunError, match="No space"):
        report(timeout(1), tmp_path / "page.html")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_the_command(always_on, batchcast, tmp_path):
    always_on.save(tmp_path / "a")
    done = batchcast("report", "a", "--out", "pages/a.html")
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, str(Path("pages/a.html")), "")
    assert "<svg" in (tmp_path / "pages" / "a.html").read_text("utf-8")
    done = batchcast("report", "pages")
    assert (done.returncode, done.stderr) == (
        2,
        "error: pages is not a batchcast result: it has no summary.json\n",
    )


@pytest.mark.parametrize("summary", ['{"format": 1}', "[]", "{"])
def test_a_damaged_summary_is_named(always_on, tmp_path, summary):
    always_on.write(tmp_path)
    (tmp_path / "summary.json").write_text(summary)
    with pytest.raises(InputError, match=r"summary\.json"):
        report(tmp_path)


def test_a_wide_table_is_cut_into_equal_parts():
    row = [Cell("name", "keys"), *map(Cell, "0123456789")]
    first, second = Table(["", *"abcdefghij"], [row], "note").parts()
    assert (first.head, first.rows, first.note) == (["", *"abcde"], [row[:6]], "")
    assert (second.head, second.rows, second.note) == (["", *"fghij"], [[Cell("name"), *row[6:]]], "note")


def test_why_jobs_wait_is_said_and_drawn(jobs, replay, parse, tmp_path):
    # Bob's second job waits an hour at his limit, and Cat's three hours for a core.
    log = pd.concat(
        [jobs, pd.DataFrame({"job_id": ["d"], "submit": 7_200, "runtime": 1, "cores": 1, "user": "cat"})]
    )
    result = replay("limited", {"scheduler.max_jobs_per_user": 1}, log)
    assert dict(figures(result))["Time waited"].startswith("75% for free cores, 25% for a limit")
    page = parse(report(result, tmp_path / "page.html").read_text("utf-8"))
    assert {"jobs waiting", "share of all waiting, by user", "a limit", "75.0%"} <= set(page.plot_texts)


def test_a_result_of_format_1_gets_a_page(parse, tmp_path):
    stored = Path(__file__).parents[1] / "runs/fixtures/result-format-1"
    for source in (stored, [stored, stored]):
        text = parse(report(source, tmp_path / "page.html").read_text("utf-8")).text
        assert "from the log" in text or "near the log" in text
        assert "Why jobs wait" not in text
