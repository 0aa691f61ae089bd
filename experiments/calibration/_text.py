"""Write a calibrated scenario as TOML, with each rule under its evidence."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from batchcast.experiments.calibration.rules import Rule, _paths, merged
from batchcast.experiments.files.text import printable
from batchcast.experiments.files.toml_text import toml_key, toml_value
from batchcast.experiments.scenarios.dotted import Tables
from batchcast.workloads.units import parse_duration

Path = tuple[str, ...]

_WIDTH = 108
_ORDER = ("workload", "measure", "inferred", "cluster", "scheduler", "partitions", "qos", "accounts", "users")


def scenario_text(given: Tables, rules: Sequence[Rule], heading: Sequence[str]) -> str:
    """The given scenario with the rules in it. What has no comment above it was given."""
    tables = merged(given, rules)
    owners = {path: rule for rule in rules for path in _paths(rule.settings)}
    lines = [line for paragraph in heading for line in _comment(paragraph)]
    sections = [key for key, value in tables.items() if isinstance(value, dict) and value]
    sections.sort(key=lambda key: (key == "events", _ORDER.index(key) if key in _ORDER else len(_ORDER)))
    if top := [_assignment((key,), value) for key, value in tables.items() if not isinstance(value, dict)]:
        lines += ["", *top]
    for section in sections:
        if section == "events":
            body = list(_events(tables["events"], rules))
        elif section == "inferred":
            body = list(_inferred(tables["inferred"]))
        else:
            body = list(_section(section, tables[section], owners))
        # A cluster that has only nodes needs no heading of its own.
        lines += ["", f"[{toml_key(section)}]", *body] if body and body[0] else body
    return "\n".join(lines) + "\n"


def _inferred(table: Tables) -> Iterator[str]:
    yield from _comment(
        "These values come from the log alone, and advice treats them with doubt. "
        "Delete a line once you have checked or corrected its value below."
    )
    yield "keys = ["
    yield from (f"  {toml_value(key)}," for key in table.get("keys", ()))
    yield "]"
    yield from (_assignment((key,), value) for key, value in table.items() if key != "keys")


def _section(section: str, table: Tables, owners: dict[Path, Rule]) -> Iterator[str]:
    """Dotted keys let each rule's lines stand together, even where two rules concern one user."""
    by_rule: dict[Rule | None, list[str]] = {None: []}
    for path in _paths(table):
        value: Any = table
        for key in path:
            value = value[key]
        if value is not None and (section, *path) != ("cluster", "nodes"):
            by_rule.setdefault(owners.get((section, *path)), []).append(_assignment(path, value))
    for rule, assignments in by_rule.items():
        if rule:
            yield from _comment(rule.evidence)
        yield from assignments
    if section == "cluster" and table.get("nodes"):
        if rule := owners.get(("cluster", "nodes")):
            yield from ("", *_comment(rule.evidence))
        for group in table["nodes"]:
            yield from ("", "[[cluster.nodes]]")
            yield from (_assignment((key,), value) for key, value in group.items() if value is not None)


def _events(events: Tables, rules: Sequence[Rule]) -> Iterator[str]:
    """A line for each event, in order of time. Those that recur come first."""
    owners = {
        id(event): rule
        for rule in rules
        for each in rule.settings.get("events", {}).values()
        for event in each
    }
    for kind, entries in events.items():
        if not isinstance(entries, list):
            yield _assignment((kind,), entries)
            continue
        yield f"{kind} = ["
        found = sorted((event for event in entries if id(event) in owners), key=_place)
        yield from (f"  {toml_value(event)}," for event in entries if id(event) not in owners)
        for event in found:
            rule = owners[id(event)]
            if rule.dated:
                yield f"  {toml_value(event)},  # {printable(rule.evidence)}"
            else:
                yield from (f"  {line}" for line in _comment(rule.evidence))
                yield f"  {toml_value(event)},"
        yield "]"


def _place(event: Tables) -> tuple[bool, Any]:
    start = event["from"]
    return "every" not in event, start if "-" in start else parse_duration(start)


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(printable(text), _WIDTH, break_on_hyphens=False)] or ["#"]


def _assignment(path: Path, value: Any) -> str:
    return f"{toml_key(*path)} = {toml_value(value)}"
