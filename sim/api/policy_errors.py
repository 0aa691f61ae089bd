"""Trace an error to the plug-in that caused it, from the stack, so that calls to policies stay cheap."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from sysconfig import get_path
from traceback import walk_tb
from types import FrameType
from typing import Any

import simpy

from batchcast.sim.api.policy import Policies, PolicyError
from batchcast.workloads.errors import InputError, RunError
from batchcast.workloads.table.submission import Submission


@dataclass
class _Timer:
    """A callback, and the policy that answers for it."""

    callback: Callable[[Any], None]
    policy: Any

    def __call__(self, cluster: Any) -> None:
        self.callback(cluster)


@dataclass
class _Owned:
    """A SimPy process's generator, and the policy that answers for it."""

    generator: Generator[Any, Any, Any]
    policy: Any

    def run(self, env: simpy.Environment) -> Generator[Any, Any, Any]:
        """The same steps, checked, and in a frame that an error can be traced to."""
        resume: Callable[[Any], Any] = self.generator.send
        value = None
        while True:
            try:
                event = resume(value)
            except StopIteration as stop:
                return stop.value
            if not (isinstance(event, simpy.Event) and event.env is env):
                raise PolicyError(f"yielded {event!r:.40} in place of an event of cluster.env")
            try:
                value = yield event
                resume = self.generator.send
            except Exception as error:  # an interrupt, or an event that failed
                value = error
                resume = self.generator.throw


def acting(policies: Policies, frames: Iterable[tuple[FrameType, int]]) -> Any:
    """The policy or predictor whose method or timer runs in the first of these frames to run one."""
    plugins = list(vars(policies).values())
    plugins += [getattr(policy, "predictor", None) for policy in plugins]
    for frame, _ in frames:
        code = frame.f_code
        first_argument = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        closed_over = [frame.f_locals.get(name) for name in code.co_freevars]
        for value in (first_argument, *closed_over):
            owner = value.policy if isinstance(value, _Timer | _Owned) else value
            if owner is not None and any(owner is plugin for plugin in plugins):
                return owner
    return None


def traced(error: BaseException, policies: Policies, now: float | None) -> BaseException:
    """An error that names the plug-in that raised this one, the time and the job, or this one if none did."""
    copied = type(error.__cause__) is type(error) and error.__cause__.args == error.args  # by SimPy
    if copied and error.__cause__:
        return traced(error.__cause__, policies, now)
    frames = list(walk_tb(error.__traceback__))[::-1]
    named = error.policy if isinstance(error, PolicyError) else None
    culprit = acting(policies, frames) if named is None else named
    if culprit is None or isinstance(error, InputError):
        return error
    role = "policy" if any(culprit is policy for policy in vars(policies).values()) else "predictor"
    when = "after the run" if now is None else f"at {now:,.0f} s"
    cause = str(error)
    if not isinstance(error, RunError):
        cause = f"{type(error).__name__}: {' '.join(cause.split())}".rstrip(": ") + _whereabouts(frames)
    return PolicyError(f"{role} {type(culprit).__name__} {when}: {cause}")


def _whereabouts(frames: list[tuple[FrameType, int]]) -> str:
    """The job in hand, and the line: the innermost of the user's own, if any ran."""
    values = (value for frame, _ in frames for value in frame.f_locals.values())
    job = next((value for value in values if isinstance(value, Submission)), None)
    own = [(frame, line) for frame, line in frames if not _is_library(frame)]
    frame, line = (own or frames)[0]
    place = f"{Path(frame.f_code.co_filename).name}, line {line}"
    if job:
        return f" (job {job.job_id}; {place})"
    return f" ({place})"


def _is_library(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    installed = frame.f_code.co_filename.startswith((get_path("stdlib"), get_path("platlib")))
    return installed or module.startswith("batchcast.")
