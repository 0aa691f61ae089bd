"""What each user holds and has used: the basis of limits and of fair share."""

import math

from batchcast.sim.state import Job, State, User
from batchcast.sim.struct import kernel


@kernel
def within_limits(state: State, user: int, cores: int) -> bool:
    """Whether a user may start one more job of this size."""
    holder = state.users[user]
    return holder.jobs < holder.max_jobs and holder.cores + cores <= holder.max_cores


@kernel
def charge(state: State, job: Job, sign: int) -> None:
    """Count a job that starts (1) or ends (-1) against its user, and against everyone."""
    for index in (job.user + 0, len(state.users) - 1):
        user = state.users[index]
        if state.usage_half_life:
            user.usage, user.updated = usage(state, user), state.now
        user.jobs += sign
        user.cores += sign * job.cores


@kernel
def usage(state: State, user: User) -> float:
    """A user's core-seconds until now, each halved for every `state.usage_half_life` since."""
    rate = math.log(2) / state.usage_half_life
    kept = math.exp(-rate * (state.now - user.updated))
    return user.usage * kept + user.cores * (1 - kept) / rate
