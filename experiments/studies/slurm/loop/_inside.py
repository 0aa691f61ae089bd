"""What runs inside a lab's namespaces: `python -m ..._inside FOLDER SITE MONDAY SNAPSHOT [FINDING]`.

It follows the finding, if there is one. Then it plays the site's jobs from the date MONDAY, and collects.
"""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from batchcast.experiments.studies.slurm import lab
from batchcast.experiments.studies.slurm.loop import _admin
from batchcast.experiments.studies.slurm.loop._clock import (
    Clock,
    restart_controller,
    slow_down,
    spare_the_processor,
)
from batchcast.experiments.studies.slurm.loop.site import Job, Site
from batchcast.workloads.units import DAY, MINUTE

_TO_FOLLOW_ADVICE_S = 12  # real ones, before the first day
_MOST_STILL_WAITING = 0.005  # of the jobs; with over 1%, every finding would be unsure
_POLL_S = 0.2
_TO_REACH_DATABASE_S = 1
_LONGEST_QUEUE_S = 3 * DAY

# Jobs sleep in real time. Once the clock is slowed down, those that still run must go on running.
# At this speed, the record of a job's submission can overwrite that of its start. A new name sends it again.
_SLOWED_DOWN = Path("/run/slowed-down")
_JOB_SCRIPT = Path("/run/job")
_JOB = f"""\
#!/bin/sh
until sleep 0.4 && scontrol update JobId=$SLURM_JOB_ID JobName=work; do :; done &
sleep "$1"
[ ! -e {_SLOWED_DOWN} ] || exec sleep infinity
"""


def main(folder: str, name: str, monday: str, snapshot: str, finding: str | None = None) -> None:
    """Run one lab from start to end."""
    site = Site.named(name)
    first_day = datetime.fromisoformat(monday).replace(tzinfo=UTC).timestamp()
    _keep_priority()
    spare_the_processor()
    with lab.running(Path(folder), site.setup) as daemons:
        clock = Clock(first_day - _TO_FOLLOW_ADVICE_S * site.speed, site.speed)
        restart_controller(daemons, clock)
        if finding:
            _admin.follow(json.loads(Path(finding).read_text()), site, daemons, clock)
        _play(site.jobs(), clock, first_day)
        _SLOWED_DOWN.touch()
        _submit_one_that_waits()
        time.sleep(_TO_REACH_DATABASE_S)
        clock = slow_down(daemons, clock)
        collect = [str(Path(sys.executable).with_name("batchcast")), "collect", "--out", snapshot]
        subprocess.run(clock.applied_to("TZ=UTC", *collect, "--since", monday), check=True)


def _keep_priority() -> None:
    """Linux may share the processors by session. `nice` then counts only if a whole session has it."""
    os.setsid()
    session = Path("/proc/self/autogroup")
    if session.exists():
        session.write_text(str(os.nice(0)))


def _play(jobs: list[Job], clock: Clock, first_day: float) -> None:
    """Submit each job at its time, and return while the last few still wait."""
    _JOB_SCRIPT.write_text(_JOB)
    for job in jobs:
        clock.sleep_until(first_day + job.submit)
        size = [f"--nodes={job.nodes}", f"--ntasks={job.cores}", f"--time={job.time_limit // MINUTE}"]
        seconds = f"{job.runtime / clock.speed:.3f}"
        lab.call("sbatch", "--output=/dev/null", *size, str(_JOB_SCRIPT), seconds, user=job.user)
    give_up = clock.now() + _LONGEST_QUEUE_S
    while lab.call("squeue", "--noheader", "--states=pending").count("\n") > _MOST_STILL_WAITING * len(jobs):
        if clock.now() > give_up:
            raise RuntimeError("The queue does not get shorter.")
        time.sleep(_POLL_S)


def _submit_one_that_waits() -> None:
    """It needs every node, so that even a quiet site is collected with a queue."""
    nodes = lab.call("sinfo", "--noheader", "--format=%D").strip()
    options = ["--output=/dev/null", f"--nodes={nodes}", "--exclusive", "--time=60"]
    lab.call("sbatch", *options, str(_JOB_SCRIPT), "1", user=lab.USERS[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
