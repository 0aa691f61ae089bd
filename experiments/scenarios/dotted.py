"""Read and set values in a scenario's tables, by a dotted key such as power.idle_time or its parts."""

from collections.abc import Sequence
from typing import Any

from batchcast.experiments.scenarios.sections import PRESETS
from batchcast.sim.site import ROOT_ACCOUNT
from batchcast.sim.spec import NodeTraits
from batchcast.workloads.errors import InputError, suggest

Tables = dict[str, Any]  # a scenario or part of one, as nested dicts


def table_at(tables: Tables, path: Sequence[str]) -> Tables:
    """A table within others. It is empty if there is none."""
    for name in path:
        tables = tables.get(name) or {}
    return tables


def with_value(tables: Tables, path: Sequence[str], value: Any) -> Tables:
    """A copy of the tables that has this value under these keys."""
    name, *rest = path
    if rest:
        value = with_value(tables.get(name, {}), rest, value)
    return tables | {name: value}


def lineage(accounts: Tables, name: str | None) -> list[str]:
    """An account and those above it, nearest first, as far as they have tables. The last is the root."""
    names: list[str] = []
    while name in accounts and name not in (*names, ROOT_ACCOUNT):
        names.append(name)
        name = accounts[name].get("parent")
    return [*names, ROOT_ACCOUNT]


def _set_key(keys: Tables, dotted: str, value: Any) -> None:
    """A group of nodes is picked by its number or name: cluster.nodes.compute.count."""
    *path, last = dotted.split(".")
    # Keys may be in any letter case, but the names of a site's own things may not.
    keywords = 1 if dotted.lower().startswith(("qos.", "accounts.", "partitions.", "users.")) else 2
    path = [part.lower() for part in path[:keywords]] + path[keywords:]
    if path[:1] == ["cluster"] and isinstance(cluster := keys.setdefault("cluster", {}), dict):
        if path[1:2] == ["nodes"]:
            _list_groups(cluster, dotted)
        elif len(path) == 1:
            _make_way(cluster, last)
    table: Any = keys
    for part in path:
        table = _item(table, part, dotted) if isinstance(table, list) else table.setdefault(part, {})
        if not isinstance(table, dict | list):
            raise InputError(f"{dotted}: {part} is not a table")
    if isinstance(table, list):
        raise InputError(f"{dotted}: say which of them, as in {'.'.join(path)}.0.{last}")
    table[last.lower() if last.lower() in table else last] = value


def _list_groups(cluster: Tables, dotted: str) -> None:
    """Spell out a preset's groups, so that one of them can be changed."""
    if (preset := str(cluster.get("preset")).lower()) in PRESETS:
        del cluster["preset"]
        cluster["nodes"] = [
            {"name": shape.name, "count": shape.count, "cores": shape.cores}
            | ({} if "memory" in cluster else {"memory": shape.memory_mib})
            for shape in PRESETS[preset]
        ]
    if not cluster.get("nodes"):
        raise InputError(f"{dotted}: the scenario lists no [[cluster.nodes]]; `batchcast init` prints them")


def _make_way(cluster: Tables, key: str) -> None:
    """Remove what would contradict a new key of the whole cluster."""
    if key in ("preset", "nodes"):
        cluster.pop("nodes" if key == "preset" else "preset", None)
    elif key in NodeTraits.model_fields and isinstance(cluster.get("nodes"), list):
        for group in cluster["nodes"]:
            if isinstance(group, dict):
                group.pop(key, None)


def _item(tables: list[Any], part: str, dotted: str) -> Any:
    names = {str(number): table for number, table in enumerate(tables)}
    names |= {table["name"]: table for table in tables if isinstance(table, dict) and "name" in table}
    if part not in names:
        raise InputError(f"{dotted}: there is no {part!r}; {suggest(part, names)}")
    return names[part]
