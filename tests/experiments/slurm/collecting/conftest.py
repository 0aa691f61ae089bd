"""Stand-ins for Slurm's commands. Each prints a file from a folder, and notes how it was called.

Before that it runs NAME.sh, and fails with NAME.error, if the folder has them.
"""

import os
from datetime import UTC, datetime, timedelta

import pytest

from batchcast.workloads import privacy

START = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=2)
T = int(START.timestamp())

COMMAND = """\
#!/bin/sh
name=$(basename "$0")
echo "$name $*" >>"$SITE/calls"
case "$name $*" in
"sacct --helpformat") echo JobName SubmitLine; exit ;;
"sacct "*"-S $(cat "$SITE/broken-day" 2>/dev/null || echo none)"*) name=broken ;;
*" show "*) name=$name-$(echo "$*" | sed 's/.*show \\([a-z]*\\).*/\\1/') ;;
esac
[ ! -f "$SITE/$name.sh" ] || . "$SITE/$name.sh"
[ ! -f "$SITE/$name.error" ] || { cat "$SITE/$name.error" >&2; exit 1; }
[ ! -f "$SITE/$name" ] || cat "$SITE/$name"
"""
JOBS = f"""\
JobID|JobIDRaw|User|Account|Partition|QOS|Submit|Eligible|Start|End|ElapsedRaw|TimelimitRaw|State|\
NNodes|NCPUS|NTasks|ReqMem|ReqTRES|AllocTRES|MaxRSS|TRESUsageInTot|NodeList|Reservation|Priority|\
Flags|Constraints|JobName|SubmitLine
1|1|alice|physics|batch|urgent|{T + 10}|{T + 10}|{T + 20}|{T + 620}|600|60|CANCELLED by 4711|2|16||\
1G|cpu=16|cpu=16,license/ansys=1,node=2|||lynx[1-2]|course|5||skylake/ib*2|quasar
fit|sbatch -p batch,debug --export=KEY=hunter2 --nice=5 --reservation course --exclusive run.sh -p hunter2
1.batch|1.batch||physics|||{T + 20}|{T + 20}|{T + 20}|{T + 620}|600||COMPLETED|1|8|1|||cpu=8|1000|\
mem=1000|lynx1|||||batch|
2|2|bob|physics|batch|normal|{T + 30}|{T + 30}|{T + 30}|{T + 90}|60|60|COMPLETED|1|8||1G|\
cpu=8|cpu=8,node=1|||lynx3||5|||quasar|\
/usr/bin/sbatch -a1-9%2 --mem-per-cpu 1G : --gres=gpu:a100:1,ansys:1 --wrap echo
hunter2
""".replace("|", "^|^").replace("skylake/ib", "skylake|ib")


def fields(*values, width):
    return "|".join([*values, *[""] * (width - len(values))]) + "\n"


@pytest.fixture(autouse=True)
def as_a_new_process(monkeypatch):
    """No private file has been read yet, and new files are readable by all."""
    monkeypatch.setattr(privacy, "_reading_groups", set())
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """The folder that the commands print from."""
    site = tmp_path / "slurm"
    (site / "etc" / "parts").mkdir(parents=True)
    texts = {
        "etc/slurm.conf": "ClusterName=orion\nJobCompPass=hunter2\nInclude parts/%c.conf # the nodes\n",
        "etc/parts/orion.conf": "NodeName=lynx[1-3] CPUs=8\nPartitionName=batch Nodes=ALL\n",
        "sacct": JOBS,
        "scontrol-config": f"ClusterName = orion\nSLURM_CONF = {site}/etc/slurm.conf\n"
        "SlurmctldHost[0] = vega\nSlurmctldParameters = idle_on_node_suspend,log=/vega\n"
        "PriorityWeightQOS = 10\nSuspendExcNodes = lynx[1-2]:1\nSuspendProgram = /opt/orion/off\n",
        "scontrol-nodes": "".join(
            f"NodeName=lynx{n} CPUTot=8 AvailableFeatures=skylake,ib NodeAddr=10.1.2.3 Reason=ask alice\n"
            for n in (1, 2, 3)
        ),
        "scontrol-partitions": "PartitionName=batch AllowAccounts=physics QoS=N/A Nodes=lynx[1-3] State=UP\n",
        "sacctmgr-qos": fields("normal", "0", width=33) + fields("urgent", "9", "normal", width=33),
        "sacctmgr-associations": fields("orion", "2", "physics", "", "", "root", "3", width=24)
        + fields("orion", "3", "physics", "alice", "", "", "1", width=24),
        "sacctmgr-reservations": f"orion|course|{T}|{T + 900}||3|cpu=16|lynx[1-2]\n",
        "sacctmgr-events": f"orion|Node|lynx3|{T + 100}|{T + 200}|DOWN|\n",
        "sshare": " physics|alice||1|1.0|9600|1.0|0.5|1.0\n",
        "sreport": "physics|alice|cpu|100\n",
    }
    for name, text in texts.items():
        (site / name).write_text(text)
    (site / "bin").mkdir()
    for name in ("sacct", "sacctmgr", "scontrol", "sshare", "sprio", "sreport"):
        (site / "bin" / name).write_text(COMMAND)
        (site / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{site / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("SITE", str(site))
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.chdir(tmp_path)
    return site


@pytest.fixture
def since():
    """Midnight, two days ago."""
    return START.date()
