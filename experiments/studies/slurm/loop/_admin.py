"""Follow a finding's lines for Slurm from top to bottom, as an admin would.

Commands and the diff are pasted as they are. A comment that asks for something is done here by hand.
"""

import re
from itertools import groupby
from pathlib import Path
from typing import Any

from batchcast.experiments.studies.slurm import lab
from batchcast.experiments.studies.slurm.loop._clock import Clock, restart_controller
from batchcast.experiments.studies.slurm.loop.site import Site, node_lines
from batchcast.sim.spec import NodeGroup

_CONF = Path("/etc/slurm/slurm.conf")
_DIFF_LINE = re.compile(r"[-+@ ]")
_SLURMD_STARTS_IN_S = 0.1

# A node is off while it has no slurmd. `env -i` keeps slurmctld's clock from the programs that it starts.
_SUSPEND = """\
#!/usr/bin/env -S -i PATH=/usr/sbin:/usr/bin sh
for host in $(scontrol show hostnames "$1"); do kill "$(cat "/run/$host.pid")"; done
"""
_RESUME = """\
#!/usr/bin/env -S -i PATH=/usr/sbin:/usr/bin sh
sleep {seconds:.3f}
for host in $(scontrol show hostnames "$1"); do
    setsid --fork slurmd -D -b -N "$host" </dev/null >>"{home}/log/$host.out" 2>&1
done
"""


def follow(finding: dict[str, Any], site: Site, daemons: lab.Daemons, clock: Clock) -> None:
    """Make the change of an entry in advice.json. A command that fails raises `RuntimeError`."""
    for is_diff, lines in groupby(finding["slurm"], lambda line: bool(_DIFF_LINE.match(line))):
        if is_diff:
            lab.call("patch", "-p0", f"--directory={_CONF.parent}", typed="\n".join(lines) + "\n")
            continue
        for line in lines:
            if not line.startswith("#"):
                lab.call("sh", "-c", line, typed="y\n")  # sacctmgr asks before it commits
                continue
            if "set SuspendProgram and ResumeProgram" in line:
                _add_power_programs(site)
            if "change the NodeName and PartitionName lines" in line:
                _add_nodes(finding["settings"]["cluster.nodes.0.count"], site, daemons, clock)
            if "restart slurmctld" in line:
                restart_controller(daemons, clock)
            if "run `scontrol reconfigure`" in line:
                lab.call("scontrol", "reconfigure")


def _add_power_programs(site: Site) -> None:
    """A boot takes as long as batchcast assumes."""
    resume = _RESUME.format(home=lab.HOME, seconds=NodeGroup().boot_time / site.speed - _SLURMD_STARTS_IN_S)
    for key, script in {"SuspendProgram": _SUSPEND, "ResumeProgram": resume}.items():
        program = lab.HOME / key
        program.write_text(script)
        program.chmod(0o755)
        _CONF.write_text(f"{key}={program}\n{_CONF.read_text()}")


def _add_nodes(count: int, site: Site, daemons: lab.Daemons, clock: Clock) -> None:
    hosts = [f"n{number}" for number in range(1, count + 1)]
    with Path("/etc/hosts").open("a") as file:
        print("127.0.0.1", *hosts[site.nodes :], file=file)
    _CONF.write_text(_CONF.read_text().replace(node_lines(site.nodes), node_lines(count)))
    daemons.stop(*hosts[: site.nodes])
    restart_controller(daemons, clock)
    daemons.start_nodes(hosts)
