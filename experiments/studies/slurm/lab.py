"""A private Slurm cluster: MariaDB, slurmdbd, slurmctld and one slurmd for each emulated node.

A lab lives in Linux namespaces of its own. It has no network but its own loopback, sees its own /etc/slurm,
/run and users, and its processes all end with it. So it can't disturb a Slurm on the same machine, and any
number of labs can run side by side. All that it writes is in one folder, from which it can be started again.

Nothing outside can reach a lab, so it does without munge, whose timeouts can't bear a fast clock.
"""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from batchcast.experiments.studies.slurm.site import LabSetup

HOME = Path("/run/lab")  # where the lab's folder appears inside it
SAMPLES = "sprio.jsonl"  # in that folder, and then in its snapshot
USERS = ("ada", "ben", "cai", "dev", "eva", "fay", "gus", "hal")

_PACKAGES = "slurmctld slurmd slurmdbd slurm-client mariadb-server iproute2 faketime patch"
_PROGRAMS = ("slurmctld", "slurmd", "slurmdbd", "sbatch", "mariadbd", "unshare", "ip")
_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "TZ": "UTC"}
_FIRST_UID = 5001
_FIRST_PROCESS = '"$@"; exit $?'  # the shell stays, to reap the processes that slurmd orphans
_PATIENCE_S = 180
_GPUS_PER_NODE = 8

_SLURM_CONF = f"""\
ClusterName=lab
SlurmctldHost=lab(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
StateSaveLocation={HOME}/state
SlurmctldLogFile={HOME}/log/slurmctld.log
SlurmdSpoolDir={HOME}/spool/%n
SlurmdLogFile={HOME}/log/%n.log
SlurmdPidFile=/run/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
MailProg=/bin/true
SelectType=select/cons_tres
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStorageEnforce=associations,limits,qos
"""
_SLURMDBD_CONF = f"""\
DbdHost=lab
AuthType=auth/none
SlurmUser=root
LogFile={HOME}/log/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
"""
_MARIADB_OPTIONS = (
    "--no-defaults",
    "--user=root",
    f"--datadir={HOME}/database",
    "--tmpdir=/run/mysqld",
    "--innodb-log-file-size=8M",
    "--innodb-flush-log-at-trx-commit=0",
    "--innodb-use-native-aio=0",
)


def require_programs(*others: str) -> None:
    """Exit with what to do, unless labs can run here, and the other programs too."""
    missing = [program for program in (*_PROGRAMS, *others) if not shutil.which(program)]
    if missing:
        raise SystemExit(f"The lab needs {', '.join(missing)}. On Debian: apt install {_PACKAGES}")
    if os.geteuid() != 0:
        raise SystemExit("The lab needs root, to make its namespaces and to run jobs as several users.")


def isolated(command: Sequence[str]) -> list[str]:
    """A command line that runs `command` in new namespaces, where it may call `running`."""
    namespaces = ["--mount", "--net", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
    return ["unshare", *namespaces, "sh", "-c", _FIRST_PROCESS, "sh", *command]


class Daemons:
    """The daemons of a lab, by name."""

    def __init__(self) -> None:
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *command: str) -> None:
        """Its output goes to log/NAME.out."""
        with (HOME / "log" / f"{name}.out").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=_ENVIRONMENT
            )

    def start_nodes(self, hosts: list[str]) -> None:
        """Start a slurmd for each, and wait until slurmctld has heard from all."""
        for host in hosts:
            self.start(host, "slurmd", "-D", "-N", host)
        while "unknown" in call("sinfo", "--noheader", "--format=%T"):
            time.sleep(1)

    def stop(self, *names: str, patience_s: float = _PATIENCE_S) -> None:
        """Without names, all of them, the youngest first. One that takes too long is killed."""
        for name in names or list(reversed(self._processes)):
            process = self._processes.pop(name)
            process.terminate()
            try:
                process.wait(patience_s)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextmanager
def running(folder: Path, site: LabSetup) -> Iterator[Daemons]:
    """Start the lab in `folder`, making it first if it is new. Slurm's commands then reach it."""
    if _FIRST_PROCESS not in Path("/proc/1/cmdline").read_text().split("\0"):
        raise SystemExit("A lab runs only in namespaces of its own. Start it with `make slurm-lab`.")
    is_new = not (folder / "database").exists()
    if is_new:
        _write_files(folder, site)
    _furnish_namespaces(folder)
    if is_new:
        call("mariadb-install-db", *_MARIADB_OPTIONS, "--skip-test-db")
    daemons = Daemons()
    try:
        daemons.start("mariadbd", "mariadbd", *_MARIADB_OPTIONS, "--skip-networking")
        wait_for("mariadb-admin", "--no-defaults", "ping")
        daemons.start("slurmdbd", "slurmdbd", "-D")
        wait_for("sacctmgr", "list", "cluster")
        # A partition's QOS must exist before slurmctld starts, and GPUs are known only once it has.
        changes = ["add cluster lab", *site.sacctmgr] if is_new else []
        _change_accounting(line for line in changes if "gres/" not in line)
        daemons.start("slurmctld", "slurmctld", "-D")
        wait_for("sinfo")
        _change_accounting(line for line in changes if "gres/" in line)
        daemons.start_nodes(site.hosts)
        yield daemons
    finally:
        daemons.stop()


def call(*command: str, user: str | None = None, typed: str = "") -> str:
    """The output of a command, run as root or as one of `USERS`. A failure raises `RuntimeError`."""
    uid = _FIRST_UID + USERS.index(user) if user else None
    done = subprocess.run(
        command, user=uid, group=uid, env=_ENVIRONMENT, cwd="/", input=typed, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}: {done.stdout}{done.stderr}")
    return done.stdout


def _write_files(folder: Path, site: LabSetup) -> None:
    for name in ("etc", "log", "state", "spool"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    people = list(enumerate(USERS, _FIRST_UID))
    files = {
        "etc/slurm.conf": _SLURM_CONF + site.slurm_conf,
        "etc/slurmdbd.conf": _SLURMDBD_CONF,
        "etc/gres.conf": site.gres_conf,
        "hosts": f"127.0.0.1 lab localhost {' '.join(site.hosts)}\n",
        "passwd": "root:x:0:0::/root:/bin/sh\n"
        + "".join(f"{user}:x:{uid}:{uid}::/:/bin/sh\n" for uid, user in people),
        "group": "root:x:0:\n" + "".join(f"{user}:x:{uid}:\n" for uid, user in people),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "etc/slurmdbd.conf").chmod(0o600)


def _furnish_namespaces(folder: Path) -> None:
    """Put the lab's files where Slurm looks by default. Nothing outside the lab sees these mounts."""
    socket.sethostname("lab")
    call("ip", "link", "set", "lo", "up")
    # Slurm resolves no IPv4 name on a host whose only address is 127.0.0.1.
    call("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    call("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
    for name in ("lab", "mysqld"):
        Path("/run", name).mkdir()
    for number in range(_GPUS_PER_NODE):
        Path(f"/run/gpu{number}").touch()  # slurmd wants a device file for each GPU
    call("mount", "--bind", str(folder.resolve()), str(HOME))
    call("mount", "--bind", f"{HOME}/etc", "/etc/slurm")
    call("mount", "-t", "tmpfs", "tmpfs", "/dev/shm")  # libfaketime leaves files there
    for name in ("hosts", "passwd", "group"):
        call("mount", "--bind", f"{HOME}/{name}", f"/etc/{name}")


def _change_accounting(lines: Iterable[str]) -> None:
    for line in lines:
        call("sacctmgr", "--immediate", *line.split())


def wait_for(*command: str) -> None:
    """Repeat a command until it succeeds."""
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            call(*command)
        except RuntimeError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
        else:
            return
