"""A snapshot that has lost something, to a broken copy or to Slurm's purge, never passes for a whole one."""

import math
import tomllib

import pytest

from batchcast.experiments.slurm.collecting import collect
from batchcast.experiments.slurm.init import init
from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm.snapshot import Snapshot

DAY = 86_400


@pytest.fixture
def site(slurm, since):
    return collect("site", since).folder


@pytest.fixture
def older_site(site):
    """As an earlier release took it, with no list of contents."""
    (site / "contents.txt").unlink()
    return site


def keep_lines(file, count):
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:count]))


@pytest.mark.parametrize("pattern", ["config.txt", "nodes.txt", "qos.txt", "jobs/*", "conf/slurm.conf"])
def test_a_file_that_has_lost_lines_is_refused(site, pattern):
    file = min(site.glob(pattern))
    keep_lines(file, 2)
    with pytest.raises(InputError, match=f"{file.name} is cut short"):
        init(site)


def test_a_file_that_is_gone_is_named(site):
    min(site.glob("jobs/*")).unlink()
    assert "Left out of the snapshot: jobs/" in init(site)


def test_an_edit_or_other_line_ends_are_no_damage(site):
    config = site / "config.txt"
    config.write_text(config.read_text().replace("/opt/orion/off", "/off"))
    for file in (site / "nodes.txt", site / "contents.txt"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert Snapshot(site).left_out == []


@pytest.mark.parametrize("pattern", ["config.txt", "nodes.txt", "partitions.txt", "qos.txt", "jobs/*"])
def test_an_empty_file_is_refused(older_site, pattern):
    file = min(older_site.glob(pattern))
    file.write_text("")
    with pytest.raises(InputError, match=rf"{file.name} .*collect or copy the snapshot again"):
        init(older_site)


def test_a_line_that_is_no_node_is_refused_and_titles_may_have_spaces(older_site):
    (older_site / "qos.txt").write_text("Name|Max Wall\nnormal|10\n")
    assert Snapshot(older_site).table("qos") == [{"name": "normal", "maxwall": "10"}]
    (older_site / "nodes.txt").write_text("NodeName=lynx1 State=IDLE\nNode Name=lynx2 State=IDLE\n")
    with pytest.raises(InputError, match=r"nodes\.txt, line 2"):
        init(older_site)


def test_half_a_node_is_refused(older_site):
    nodes = older_site / "nodes.txt"
    nodes.write_text(nodes.read_text().rpartition("AvailableFeatures")[0])
    with pytest.raises(InputError, match=r"nodes\.txt is cut short"):
        init(older_site)


@pytest.mark.parametrize(
    ("name", "text", "sign"),
    [
        ("nodes.txt", "NodeName=lynx1 CPUTot=8\n", "nodes.txt lacks lynx[2-3]"),
        ("nodes.txt", "NodeName=lynx1 CPUTot=8 Partitions=batch,gpu\n", "partitions.txt lacks gpu"),
        ("qos.txt", "Name|Priority\n", "the rows of qos.txt"),
        ("config.txt", "ClusterName = orion\nPriorityWeightQOS = 1", "the end of config.txt"),
        ("config.txt", "Configuration data as of 1\nClusterName = orion\n", "the end of config.txt"),
    ],
)
def test_signs_of_a_cut_are_named(older_site, name, text, sign):
    (older_site / name).write_text(text)
    assert sign in init(older_site)


def usage_after_a_purge(folder, shares_now):
    """Of 90 days that were asked for, the last 28 are left. Ann has always kept 4 cores busy."""
    since = 1_700_000_000
    begin = since + 62 * DAY
    jobs = [
        f"{n}|{n}|ann|art|{t}|{t}|{t + DAY}|COMPLETED|4|cpu=4" for n in range(28) for t in [begin + n * DAY]
    ]
    texts = {
        "snapshot.txt": f"Format=1\nSince={since}\nUntil={since + 90 * DAY}",
        "jobs/all.txt": "\n".join(
            ["JobID|JobIDRaw|User|Account|Submit|Start|End|State|NCPUS|AllocTRES", *jobs]
        ).replace("|", "^|^"),
        "config.txt": "PriorityType = priority/multifactor\nPriorityWeightFairShare = 1\n"
        "PriorityDecayHalfLife = 7-0",
        "nodes.txt": "NodeName=n1 CPUEfctv=8",
        "partitions.txt": "PartitionName=main Nodes=n1 Default=YES",
        "associations.txt": "Account|User|Share\nart||1\nart|ann|1\nart|bob|1",
        "shares.txt": "Account|User|RawUsage\n"
        + "\n".join(f"art|{u}|{n:.0f}" for u, n in shares_now.items()),
        f"usage/{since - 14 * DAY}_{since}.txt": f"Accounts|Login|TresName|Used\nart|ann|cpu|{4 * 14 * DAY}",
    }
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text + "\n")
    text = init(folder)
    assert "PurgeJobAfter" in text
    return {
        user: keys.get("usage", 0) for user, keys in tomllib.loads(text)["accounts"]["art"]["users"].items()
    }


def test_usage_is_carried_over_the_days_that_slurm_purged(tmp_path):
    steady = 4 * 7 * DAY / math.log(2)
    usage = usage_after_a_purge(tmp_path, {"ann": steady, "bob": 1_000})
    assert usage["ann"] == pytest.approx(steady, rel=0.01)
    # Only today's usage shows that bob ran in those days, four half-lives ago.
    assert usage["bob"] == pytest.approx(16 * 1_000, rel=0.06)
