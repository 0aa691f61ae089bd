"""A verification in sentences and tables, for the page and the terminal."""

import pandas as pd

from batchcast.experiments.comparing.noise import WAIT
from batchcast.experiments.reporting.words.amounts import amount, title
from batchcast.experiments.reporting.words.tables import Cell, Table
from batchcast.experiments.runs.fidelity import size_classes
from batchcast.experiments.verifying.resemblance import (
    FAR,
    FEWEST_JOBS,
    NEITHER,
    RECORDED,
    SIDES,
    STRETCHES,
    UNDECIDED,
    WITH,
    WITHOUT,
    Resemblance,
)
from batchcast.experiments.verifying.verification import Verification
from batchcast.workloads.units import counted, format_duration

LABELS = {WITHOUT: "Without the change", WITH: "With the change", RECORDED: "Recorded"}

_ALWAYS_SHOWN = (WAIT, "wait_p95_s", "bounded_slowdown_mean", "work_core_h", "energy_kwh")
_SHOWN_IF_ANY = ("cost", "co2_kg", "boot_wait_mean_s", "boots", "lost_time_mean_s", "jobs_rejected")
_MOST_USERS = 8


def headline(found: Verification) -> str:
    """The answer in one line."""
    if found.resembles in SIDES:
        return f"The site resembles the replay {found.resembles} the change"
    if found.resembles == UNDECIDED:
        return "This log can't tell whether the change was made"
    if found.was_made is None:
        return "The site resembles neither replay"
    if found.was_made:
        return "The change was made, but the waits are not as the replay has them"
    return "The change was not made, and the waits are not as the replay has them"


def sentences(found: Verification) -> list[str]:
    """The reasons for the answer, and then what the change does."""
    lines = [each.text for each in found.evidence]
    if found.resemblance is None:
        lines.append(
            "Both replays follow the recorded starts, so their waits can't tell which is right. "
            "For that, give a scenario with the site's own scheduler."
        )
    else:
        lines.append(_about_waits(found.resemblance))
    return [*lines, *_effects(found)]


def _about_waits(waits: Resemblance) -> str:
    if not waits.moved_jobs:
        return (
            "The change moves no job in the replay, so the waits can't show it. "
            f"The recorded ones are off by {waits.distances[WITH]:.0%} from both replays."
        )
    if waits.jobs < FEWEST_JOBS:
        return f"The waits of {counted(waits.jobs, 'job')} are too few to go by."
    near, far = sorted(SIDES, key=waits.distances.__getitem__)
    figures = (
        f"The recorded waits are off by {waits.distances[near]:.0%} from the replay {near} the change, and "
        f"by {waits.distances[far]:.0%} from that {far} it."
    )
    if waits.answer == NEITHER:
        return (
            f"{figures} Over {FAR:.0%} is no likeness: the scenario lacks something that the site does, or "
            "more has changed than this."
        )
    count = f"The replay {near} it is nearer in {waits.stretches[near]} of {STRETCHES} stretches of time"
    if waits.answer == near:
        return f"{figures} {count}, by more than luck would give."
    if waits.is_significant:
        return (
            f"{figures} That proves little, since the scenario was off by {waits.held_out_error:.0%} in "
            "weeks of its own log that it wasn't fitted to."
        )
    return f"{figures} {count}, and luck could give that. A longer or busier log may tell."


def _effects(found: Verification) -> list[str]:
    wait = {name: amount(WAIT, value) for name, value in found.metrics[WAIT].items()}
    text = (
        f"The mean wait was {wait[RECORDED]}. The replay gives {wait[WITH]} with the change and "
        f"{wait[WITHOUT]} without it"
    )
    if ratio := found.wait_ratio:
        text += f", a ratio of {ratio.value:,.2f} ({ratio.low:,.2f} to {ratio.high:,.2f})"
        if ratio.is_gain or ratio.is_loss:
            text += f", so in the replay the change {'shortens' if ratio.is_gain else 'lengthens'} waits"
        else:
            text += ", which is no clear difference"
    lines = [f"{text}."]
    energy = found.metrics["energy_kwh"]
    before, after = energy[WITHOUT], energy[WITH]
    if before and after and any(found.metrics["boots"].values()):
        lines.append(
            f"The replay uses {abs(after / before - 1):.1%} {'less' if after < before else 'more'} energy "
            "with the change. The log records no energy, so only your meters can confirm that."
        )
    return lines


def metric_table(found: Verification) -> Table:
    """The main metrics, a row each."""
    others = [metric for metric in _SHOWN_IF_ANY if any(found.metrics.get(metric, {}).values())]
    rows = [
        [Cell(title(metric)), *(Cell(amount(metric, found.metrics[metric][name])) for name in LABELS)]
        for metric in (*_ALWAYS_SHOWN, *others)
    ]
    return Table(["", *LABELS.values()], rows, "A dash is a figure that the log doesn't record.")


def group_tables(found: Verification) -> dict[str, Table]:
    """Mean waits by size of job, and for the users whose waiting the change moves most, by title."""
    waits = found.waits
    size = pd.Series(size_classes(waits["cores"].to_numpy()))
    sizes = {n: f"{4 ** (n - 1) + 1:,}-{4**n:,} cores" if n else "1 core" for n in sorted(set(size.tolist()))}
    tables = {"Mean wait by size of job": _group_table(waits, size.map(sizes), list(sizes.values()), "Size")}
    moved = (waits[WITH] - waits[WITHOUT]).groupby(waits["user"], observed=True).sum().abs()
    if len(moved) > 1:
        users = list(moved.nlargest(_MOST_USERS).index)
        tables["Mean wait of the users whom the change moves most"] = _group_table(
            waits, waits["user"], users, "User"
        )
    return tables


def _group_table(waits: pd.DataFrame, groups: pd.Series, shown: list[str], kind: str) -> Table:
    rows = []
    for group in shown:
        own = waits[groups == group]
        means = (Cell(format_duration(own[name].mean())) for name in LABELS)
        rows.append([Cell(group), Cell(f"{len(own):,}"), *means])
    return Table([kind, "Jobs", *LABELS.values()], rows)
