"""Make a day pass in under a minute, with libfaketime.

Only slurmctld's clock runs fast. It stamps every time in the log, and keeps every timer of the scheduler.
"""

import time
from dataclasses import dataclass, field
from pathlib import Path

from batchcast.experiments.studies.slurm import lab

_LIBRARY = "/usr/$LIB/faketime/libfaketimeMT.so.1"  # the loader fills in $LIB
_TIMER_SLACK_NS = 500_000
_TO_SHUT_DOWN_S = 0.5  # on a fast clock, slurmctld may give up on its own threads, and then hang


@dataclass(frozen=True)
class Clock:
    """It shows the Unix time `start` when it is made, and then `speed` seconds pass in each real one."""

    start: float
    speed: int
    _made: float = field(default_factory=time.time)

    def now(self) -> float:
        return self.start + (time.time() - self._made) * self.speed

    def sleep_until(self, moment: float) -> None:
        time.sleep(max(0, moment - self.now()) / self.speed)

    def applied_to(self, *command: str) -> list[str]:
        """A command line that runs `command` by this clock, if it is started at once."""
        setting = f"{self.now() - time.time():+.0f} x{self.speed}"
        return ["env", f"LD_PRELOAD={_LIBRARY}", f"FAKETIME={setting}", *command]


def spare_the_processor() -> None:
    """Let the naps of later children overrun a little. On a fast clock, slurmctld's loops would spin."""
    Path("/proc/self/timerslack_ns").write_text(str(_TIMER_SLACK_NS))


def restart_controller(daemons: lab.Daemons, clock: Clock) -> None:
    """A process takes its clock when it starts."""
    daemons.stop("slurmctld", patience_s=_TO_SHUT_DOWN_S)
    daemons.start("slurmctld", *clock.applied_to("slurmctld", "-D"))
    lab.wait_for("sinfo")


def slow_down(daemons: lab.Daemons, clock: Clock) -> Clock:
    """Go on from the clock's time at the usual speed. slurmdbd now needs it too, for jobs that still run."""
    daemons.stop("slurmctld", patience_s=_TO_SHUT_DOWN_S)
    slow = Clock(clock.now(), 1)
    daemons.stop("slurmdbd")
    daemons.start("slurmdbd", *slow.applied_to("slurmdbd", "-D"))
    lab.wait_for("sacctmgr", "list", "cluster")
    daemons.start("slurmctld", *slow.applied_to("slurmctld", "-D"))
    lab.wait_for("sinfo")
    return slow
