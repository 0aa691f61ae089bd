"""Rules, the findings that propose them, and how they join a scenario's tables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from batchcast.experiments.scenarios.dotted import Tables


@dataclass(frozen=True, eq=False)
class Rule:
    """One thing that the site does: the scenario tables that say it, and the evidence for it."""

    evidence: str
    settings: Tables
    dated: bool = False  # it tells of one stretch of the past, and says nothing of other weeks

    @property
    def is_hindsight(self) -> bool:
        """Whether it takes a week's own recorded starts to apply it to that week."""
        return self.dated or "workload" in self.settings


@dataclass(frozen=True, eq=False)
class _Finding:
    """A pattern in the recorded schedule, with the rules that could have caused it, likeliest first.

    Replays decide which of the rules is kept, if any. A finding has none if the scenario already states it.
    """

    rules: list[Rule]
    # Whether it keeps each of these jobs from starting, at each of these times of the recorded schedule.
    holds: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    # The jobs that it is judged by, if it concerns too few to move the figures of the whole log.
    jobs: np.ndarray | None = None

    @property
    def dated(self) -> bool:
        return any(rule.dated for rule in self.rules)


def _paths(tables: Tables, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The keys under which each value of the tables stands."""
    for key, value in tables.items():
        if isinstance(value, dict) and value:
            yield from _paths(value, (*path, key))
        else:
            yield (*path, key)


def states(tables: Tables, *path: str) -> bool:
    """Whether the tables give a value under these keys."""
    for key in path:
        if not isinstance(tables, dict) or tables.get(key) is None:
            return False
        tables = tables[key]
    return True


def _clashes(settings: Tables, tables: Tables) -> bool:
    """Whether the tables already give a value for any key of the settings."""
    return any(
        states(tables, key) and (not isinstance(value, dict) or _clashes(value, tables[key]))
        for key, value in settings.items()
    )


def merged(tables: Tables, rules: Iterable[Rule]) -> Tables:
    """A copy of the tables with the rules added."""
    for rule in rules:
        tables = _merged(tables, rule.settings)
    return tables


def _merged(tables: Tables, additions: Tables) -> Tables:
    """Lists of events are joined. Any other value takes the place of the old one."""
    result = dict(tables)
    for key, value in additions.items():
        old = tables.get(key)
        if key == "events":
            events = old or {}
            result[key] = events | {kind: events.get(kind, []) + new for kind, new in value.items()}
        elif isinstance(value, dict) and isinstance(old, dict):
            result[key] = _merged(old, value)
        else:
            result[key] = value
    return result


def _percent(share: float) -> str:
    """A share as evidence quotes it."""
    if share < 0.0005:
        return "<0.1%"
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"
