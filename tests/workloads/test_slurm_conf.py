import math
import subprocess

import pytest

from batchcast.workloads.errors import InputError
from batchcast.workloads.slurm import power
from batchcast.workloads.slurm.conf import read_slurm_conf
from batchcast.workloads.slurm.editing import Edit, diff
from batchcast.workloads.slurm.nodes import Hardware

CONF = """\
ClusterName=test  # NodeName=comment CPUs=1
suspendtime = 600
NodeName=login1 CPUs=8
NodeName=DEFAULT Sockets=2 CoresPerSocket=16 RealMemory=128000
NodeName=DEFAULT ThreadsPerCore=2
NodeName=c[001-003,010] State=UNKNOWN
NodeName=r[0-1]g[1-2] CPUs=32 MemSpecLimit=4000 Features=big,a100 Weight=7 \\
    Gres=gpu:t4:1,gpu:a100:2(S:0,1),mps:200
NodeSet=accelerated Feature=a100
PartitionName=DEFAULT MaxTime=1-0
PartitionName=empty Nodes= Default=NO
PartitionName=batch Nodes=c[001-003,010],accelerated Default=YES
PartitionName=gpu Nodes="accelerated" SuspendTime=INFINITE
"""


def read(folder, text, **others):
    for name, content in {"slurm.conf": text, **others}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode())
    return read_slurm_conf(folder / "slurm.conf")


@pytest.mark.parametrize("text", [CONF, "\ufeff" + CONF.replace("\n", "\r\n")])
def test_nodes_and_partitions_take_their_defaults(tmp_path, text):
    conf = read(tmp_path, text)
    assert conf.nodes["c010"].hardware == Hardware(64, 128_000)
    assert conf.nodes["r1g2"].hardware == Hardware(32, 124_000, (("a100", 2), ("t4", 1)), ("a100", "big"), 7)
    assert conf.members["empty"] == []
    assert conf.members["gpu"] == ["r0g1", "r0g2", "r1g1", "r1g2"]
    assert conf.partitions["gpu"].seconds("MaxTime") == 86_400
    times = power.host_values(conf, "SuspendTime")
    assert (times["c001"], times["r0g1"]) == (600, math.inf)


@pytest.mark.parametrize(
    ("keys", "cores"),
    [
        ("Boards=2 Sockets=6 CoresPerSocket=4", 24),  # Sockets counts those of all boards
        ("Boards=2 SocketsPerBoard=3 CoresPerSocket=4", 24),
        ("Boards=2 CoresPerSocket=4", 8),
        ("Sockets=8 SocketsPerBoard=2 CoresPerSocket=4", 8),
        ("CPUs=20 Sockets=2 CoresPerSocket=6 ThreadsPerCore=2", 24),  # 20 fits nothing, so Slurm resets it
        ("CPUs=12 Sockets=2 CoresPerSocket=6 ThreadsPerCore=2", 12),
        ("CPUs=2 Sockets=2 CoresPerSocket=6 ThreadsPerCore=2", 2),
        ("CPUs=48 CoresPerSocket=6 ThreadsPerCore=2", 48),
        ("Procs=7", 7),
        ("CoresPerSocket=8 ThreadsPerCore=2 CoreSpecCount=1", 14),
        ("CPUs=16 CoreSpecCount=4 CpuSpecList=0-1,8", 13),  # the list wins
    ],
)
def test_cpus_are_counted_as_slurm_counts_them(tmp_path, keys, cores):
    assert read(tmp_path, f"NodeName=n1 {keys}").nodes["n1"].hardware == Hardware(cores)


@pytest.mark.parametrize("line", ["SchedulerParameters=bf_window=9,x", "SchedulerParameters = bf_window=9"])
def test_a_value_may_hold_an_equals_sign(tmp_path, line):
    settings = read(tmp_path, f"NodeName=n1\n{line}").settings
    assert settings.options("SchedulerParameters").number("bf_window") == 9


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 5_400), ("1:30", 120), ("2:00:00", 7_200), ("1-2", 93_600), ("1-0:01", 86_460)],
)
def test_times_are_rounded_up_to_minutes(tmp_path, text, seconds):
    conf = read(tmp_path, f"NodeName=n1\nPartitionName=p MaxTime={text}")
    assert conf.partitions["p"].whole_minutes("MaxTime") == seconds


@pytest.mark.parametrize("name", ["d/nodes.conf", "/opt/etc/d/nodes.conf", "d/%c.conf", "/etc/top.conf"])
def test_included_files_are_found_in_a_copy_of_the_folder(tmp_path, name):
    files = {
        "d/nodes.conf": "NodeName=n[1-2]",
        "d/test.conf": "Include d/nodes.conf",  # from the main file's folder, not this one's
        "d/other.conf": "NodeName=other",
        "nodes.conf": "NodeName=namesake",
        "top.conf": "include /etc/d/test.conf",
    }
    assert list(read(tmp_path, f"ClusterName=Test\nInclude {name}", **files).nodes) == ["n1", "n2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no NodeName"),
        ("\nNodeName=n1 CPUs=many", "line 2: CPUs must be a whole number"),
        ("NodeName=n[1-2]\nNodeName=n2", "line 2: node n2 is defined twice"),
        ("NodeName=n[1-999999999]", "line 1: .*limit"),
        ("NodeName=n1\nPartitionName=p Nodes=n2", "line 2: Nodes: no NodeName line defines n2"),
        ("NodeName=n1 CPUs 32", "line 1: expected Key=Value, not 'CPUs 32'"),
        ("Include slurm.conf", "includes itself"),
        ("Include gone.conf", "line 1: cannot find"),
        ("1 0 -1 97225", "line 1: expected Key=Value"),
    ],
)
def test_mistakes_name_their_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text).members  # noqa: B018


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "edits", "after"),
    [
        ("A=1\nA = 2 # A=3\nB=4\n", [Edit("A", "9")], "A=1\nA = 9 # A=3\nB=4\n"),
        ("BA=1\ta=2 C=A=3\n", [Edit("A", "9")], "BA=1\ta=9 C=A=3\n"),
        ("#A=1\nB=2", [Edit("A", "9")], "#A=1\nB=2\nA=9\n"),
        ("A=x,\\\ny B=1\nC=1\n", [Edit("A", "z"), Edit("B", "2"), Edit("C", "3")], "A=z B=2\nC=3\n"),
        (
            "PartitionName=DEFAULT A=1\nPartitionName=p \\\n B=1 # why\n",
            [Edit("A", "9", "p"), Edit("B", "2", "p"), Edit("A", "3", "q"), Edit("B", "4", "q")],
            "PartitionName=DEFAULT A=1\nPartitionName=p \\\n B=2 A=9 # why\nPartitionName=q A=3 B=4\n",
        ),
    ],
)
def test_patch_applies_the_diff(tmp_path, before, edits, after, line_break):
    conf = read(tmp_path, f"NodeName=n1\n{before}".replace("\n", line_break))
    patch = "".join(f"{line}\n" for line in diff(conf.text, edits))
    subprocess.run(["patch", "-p0", "--binary"], input=patch.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "slurm.conf").read_bytes().decode() == f"NodeName=n1\n{after}".replace(
        "\n", line_break
    )


@pytest.mark.parametrize(
    "line",
    [
        "JobCompPass=hunter2",
        "JobCompLoc=https://search/slurm?k=hunter2",
        "JobCompParams=token=hunter2",
        'SuspendProgram="/opt/off hunter2"',
        "# ipmitool -P hunter2",
    ],
)
def test_a_diff_shows_no_password(tmp_path, line):
    conf = read(tmp_path, f"NodeName=n1\n{line}\nA=1\n")
    assert diff(conf.text, [Edit("A", "2")])[2:] == ["@@ -3 +3 @@", "-A=1", "+A=2"]
