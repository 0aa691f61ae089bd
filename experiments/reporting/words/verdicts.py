"""The judge's verdicts in words, for sweeps, advice and reports alike."""

from collections.abc import Iterator, Sequence

from batchcast.experiments.comparing.groups import GroupChange
from batchcast.experiments.comparing.thresholds import NOTABLE_WAIT
from batchcast.experiments.reporting.words.amounts import MAX_NAME, shortened
from batchcast.workloads.units import format_duration

_NAMED_GROUPS = 2  # in a sentence


def winners_and_losers(changes: Sequence[GroupChange]) -> Iterator[str]:
    """A sentence on the groups whose mean wait clearly rises most, and one on those where it falls most."""
    losers = [group_change(change) for change in changes if change.is_clear and change.rise > 0]
    winners = [group_change(change) for change in changes[::-1] if change.is_clear and change.rise < 0]
    if losers:
        yield f"Mean waits rise most for {', and for '.join(losers[:_NAMED_GROUPS])}."
    elif changes:
        yield "No user, partition or size of job waits clearly longer."
    if winners:
        yield f"Mean waits fall most for {', and for '.join(winners[:_NAMED_GROUPS])}."


def group_name(change: GroupChange) -> str:
    """Such as "user alice" or "jobs of 17-64 cores"."""
    kind = "jobs of" if change.by == "size" else change.by
    return shortened(f"{kind} {change.group}", MAX_NAME)


def group_change(change: GroupChange) -> str:
    """Such as "user alice, from 5 min to 2 h"."""
    text = f"{group_name(change)}, from {format_duration(change.before)} to {format_duration(change.after)}"
    if abs(change.more_lost) >= NOTABLE_WAIT.amount:
        direction = "more" if change.more_lost > 0 else "less"
        text += f", with {format_duration(abs(change.more_lost))} {direction} lost in killed attempts"
    return text
