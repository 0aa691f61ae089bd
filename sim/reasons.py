"""Why a job can't start: the answers of `check`, the causes of waiting, and those of rejection."""

REASONS = (
    "none",
    "cores",
    "memory",
    "gpus",
    "fragmentation",  # enough is free in all, but not on the right nodes
    "reservation",  # maintenance too
    "outage",
    "power_cap",
    "scheduler",  # it is paused, or hasn't looked at the job yet
    "priority",  # the job could start, but the scheduler keeps the room for others
    "limit",
)
READY, CORES, MEMORY, GPUS, FRAGMENTATION, RESERVATION, OUTAGE, POWER_CAP, SCHEDULER, PRIORITY = range(10)
LIMIT = 10  # each of a site's kinds of limit has a number from this one up

# Why a job could never run.
TOO_LARGE, OVER_LIMIT, NO_GAP, RETIREMENT, OVER_CAP = range(1, 6)
