"""A limit on each user that was raised or lowered on a date."""

from collections.abc import Iterator

import numpy as np

from batchcast.experiments.calibration._plateaus import Plateaus, ShownLimit, amount
from batchcast.experiments.scenarios.dotted import Tables

# Each of a log's many stretches has a highest level, so this takes more evidence than a lasting limit.
_FEWEST_USERS = 3  # who ran into it
_FEWEST_USER_DAYS = 12
_FEWEST_BEYOND = 2  # the users who ran more at other times; one alone is likelier to be exempt


def changed_limits(plateaus: Plateaus, groups: list[int]) -> Iterator[ShownLimit]:
    """The levels that all these users kept to until some start, or from some start on, and often met."""
    schedule = plateaus.schedule
    jobs = np.flatnonzero(np.isin(plateaus.groups, groups))
    for is_raised, ordered in ((True, jobs), (False, jobs[::-1])):
        highest = np.maximum.accumulate(plateaus.reached[ordered])
        for first_beyond in np.flatnonzero(np.diff(highest)) + 1:
            value = float(np.ceil(highest[first_beyond - 1]))
            within = ordered[:first_beyond]
            handed_over = within[plateaus.handovers(within, value) & schedule.fitted[within]]
            beyond = jobs[plateaus.reached[jobs] > value]
            if _is_often_met(plateaus, handed_over) and schedule.count_users(beyond) >= _FEWEST_BEYOND:
                change = schedule.start[ordered[first_beyond]]
                period = (-np.inf, change) if is_raised else (change + 1, np.inf)
                settings, claim = _words(plateaus, groups[0], int(value), period)
                yield ShownLimit(
                    plateaus, value, np.array(groups), len(handed_over), settings, claim, True, period
                )


def _is_often_met(plateaus: Plateaus, handed_over: np.ndarray) -> bool:
    schedule = plateaus.schedule
    if schedule.count_users(handed_over) < _FEWEST_USERS:
        return False
    return schedule.count_user_days(handed_over) >= _FEWEST_USER_DAYS


def _words(plateaus: Plateaus, group: int, value: int, period: tuple[float, float]) -> tuple[Tables, str]:
    """The settings of such a limit, and what it claims."""
    schedule = plateaus.schedule
    since, until = period
    if until < np.inf:
        event: Tables = schedule.span(0, until)
        claim = f"A limit seems to have been raised at {event['to']}. Until then, no user"
    else:
        event = {"from": schedule.moment(since)}
        claim = f"A limit seems to have been lowered at {event['from']}. From then on, no user"
    claim += f" ran more than {amount(value, plateaus.measure)} at once"
    if plateaus.scope[0] == "partition":
        event["partitions"] = [plateaus.names[group][0]]
        claim += f" in partition {plateaus.names[group][0]}"
    return {"events": {"limits": [event | {f"max_{plateaus.measure}_per_user": value}]}}, claim
