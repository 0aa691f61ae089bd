import html
import re

import pandas as pd
import pytest

from batchcast.experiments import advise, run
from batchcast.experiments.advising import _keys
from batchcast.workloads.errors import InputError

HOUR = 3_600
DAY = 86_400
NODES = {"nodes": [{"count": 64, "cores": 1, "core_is_node": True}]}
KEY = re.compile(r"`|\[|\b[a-z]+_[a-z]+|\b[a-z]{3,}\.[a-z]{3,}|batchcast [a-z]+")


def jobs():
    """Each day, a job on 1 node waits 10 min and runs for 5, and one on 32 waits 90 h and runs for 12."""
    small = {"cores": 1, "runtime": 300, "partition": "debug", "wait": 600}
    wide = {"cores": 32, "runtime": 12 * HOUR, "partition": "large", "wait": 90 * HOUR}
    table = pd.DataFrame([job | {"submit": day * DAY} for day in range(21) for job in (small, wide)])
    return table.assign(start=table["submit"] + table.pop("wait"))


def text(page, without="style|svg"):
    page = re.sub(rf"<({without})\b.*?</\1>", "", page, flags=re.DOTALL)
    page = re.sub(r"</?span[^>]*>", "", page)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def first_section(advice):
    return re.search(r"<section>.*?</section>", advice.report.read_text(), re.DOTALL)[0]


def for_director(advice):
    """The page without its closed blocks, its lines for Slurm and its lists of what is missing."""
    page = re.sub(r'<ul class="prose missing">.*?</ul>', "", advice.report.read_text(), flags=re.DOTALL)
    return text(page, "style|svg|details|pre|footer|title")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return advise({"cluster": NODES}, trace=jobs(), out=tmp_path_factory.mktemp("recorded") / "out")


def test_the_page_says_who_waited_before_it_asks_any_question(recorded):
    said = text(first_section(recorded))
    assert said.startswith("What the log recorded")
    assert "widest jobs (17-64 nodes; 21 jobs) waited 3.8 d on average" in said
    assert "smallest (1 node; 21 jobs) 10 min" in said
    assert "longest jobs (6 to 24 h; 21 jobs) waited 3.8 d" in said
    assert "longest in large (3.8 d) and shortest in debug (10 min)" in said
    assert "mean wait is 45.1 h as recorded, and" in said
    assert re.search(r"far off for jobs of 17-64 nodes: [^:]* against 3.8 d recorded", said)


def test_each_plot_has_the_replay_beside_the_record(recorded):
    figures = re.findall(r"<figure.*?</figure>", first_section(recorded), re.DOTALL)
    assert len(figures) == 4
    assert all(">recorded<" in figure and ">replayed<" in figure for figure in figures)
    assert all(">3.8 d<" in figure and ">10 min<" in figure for figure in figures[1:])


def test_a_log_without_starts_shows_only_the_replay(advice):
    section = first_section(advice)
    assert "no recorded start times" in section and "waited 90 min on average" in text(section)
    assert ">replayed<" in section and ">recorded<" not in section


def test_inferred_outages_have_dates_and_sizes_and_stated_ones_are_left_out(quick_advise):
    outages = [{"from": "2024-03-05 08:00", "to": "2024-03-07 20:00", "nodes": nodes} for nodes in (3, 8)]
    log = jobs().drop(columns="start")
    log["submit"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(log["submit"], unit="s")
    scenario = {"cluster": NODES, "events": {"outages": outages}, "inferred": {"keys": ["events.outages.1"]}}
    said = text(first_section(quick_advise(scenario, trace=log)))
    assert "Outage 5 Mar 2024, 08:00 2.5 d 8 of 64" in said and "3 of 64" not in said


def test_a_director_reads_no_key_or_command(recorded, quick_advise):
    assert "<code>batchcast collect</code>" in recorded.report.read_text()
    assert "<code>energy.price_per_kwh</code>" in recorded.report.read_text()
    assert not KEY.findall(for_director(recorded) + recorded.trust)

    spills = quick_advise({"cluster": NODES}, trace=jobs().drop(columns="start").assign(runtime=20 * DAY))
    assert "of the work falls after the measured window" in for_director(spills)
    assert "<code>measure.to = " in spills.report.read_text()
    assert not KEY.findall(for_director(spills))


def test_without_advice_the_keys_are_kept_for_the_administrator(quick_advise):
    excerpt = quick_advise(trace=jobs().drop(columns="start").assign(runtime=60))
    assert not KEY.findall(for_director(excerpt) + excerpt.trust)
    assert "[[cluster.nodes]]" in excerpt.remedy
    assert "<code>[[cluster.nodes]]</code>" in excerpt.report.read_text()


def test_a_file_of_slurms_is_no_key():
    assert _keys.split("Edit slurm.conf. Set cluster.gpus.") == ("Edit slurm.conf.", "Set cluster.gpus.")


def test_text_around_code_stays_text():
    marked = _keys.with_code("<b> sets `<i>` or cluster.gpus.")
    assert marked == "&lt;b&gt; sets <code>&lt;i&gt;</code> or <code>cluster.gpus</code>."


def test_a_misspelt_partition_share_is_refused_unless_it_is_inferred():
    scenario = {"cluster": NODES | {"partition_shares": {"larg": 0.5}}}
    with pytest.raises(InputError, match=r"cluster.partition_shares: .*'larg'; did you mean 'large'"):
        run(scenario, trace=jobs())
    inferred = {"inferred": {"keys": ["cluster.partition_shares.larg"]}}
    assert run(scenario | inferred, trace=jobs()).metrics["jobs"] == 42


def test_a_partition_that_a_route_empties_may_keep_its_share():
    route = {"match": {"partition": "large"}, "partition": "debug"}
    scenario = {"cluster": NODES | {"partition_shares": {"large": 0.5}}, "workload": {"route": [route]}}
    assert set(run(scenario, trace=jobs()).jobs["partition"]) == {"debug"}
