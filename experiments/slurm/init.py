"""Write a commented scenario for a log: with a Slurm site's rules, or the nodes that the log suggests."""

import logging
import os
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from batchcast.experiments.files.text import printable
from batchcast.experiments.files.toml_text import exact_size, toml_key, toml_value
from batchcast.experiments.scenarios.assembly import read_workload
from batchcast.experiments.scenarios.inferred import NODES
from batchcast.experiments.scenarios.scenario import Settings, load_scenario
from batchcast.experiments.scenarios.watts import PowerEvidence
from batchcast.experiments.slurm._database import latest_snapshot
from batchcast.experiments.slurm.importing import Imported, import_site
from batchcast.experiments.slurm.importing.source import stated
from batchcast.sim.spec import NodeGroup
from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import Paths
from batchcast.workloads.slurm.conf import describes_site, read_slurm_conf
from batchcast.workloads.table.workload import Workload
from batchcast.workloads.units import counted, format_duration

_HARDWARE = {"cores", "gpus", "gpu_type", "hosts"}  # the keys that a group's watts depend on


def init(
    paths: Paths, slurm_conf: str | os.PathLike[str] | None = None, options: Settings | None = None
) -> str:
    """Make a commented scenario for a log, or for a snapshot from `collect`.

    Args:
        paths: The log's files or folders, or a snapshot.
        slurm_conf: The site's slurm.conf. A snapshot makes it needless. With neither, the nodes are
            those that the log suggests.
        options: Keys of [workload], such as those that say how to read the log.

    Returns:
        The scenario as TOML. Its first lines list the site's settings that it does not model.

    Examples:
        >>> _ = Path("jobs.csv").write_text("submit,runtime,cores\\n0,600,4\\n")
        >>> _ = Path("slurm.conf").write_text("NodeName=n[1-8] CPUs=32\\n")
        >>> scenario = tomllib.loads(init("jobs.csv", "slurm.conf"))
        >>> scenario["cluster"]["nodes"][0]["count"], scenario["scheduler"]["policy"]
        (8, 'slurm')
    """
    logs = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    snapshot = latest_snapshot([*logs, slurm_conf])
    if not slurm_conf and snapshot and describes_site(snapshot):
        slurm_conf = snapshot.folder
    conf = read_slurm_conf(slurm_conf) if slurm_conf else None

    settings = {f"workload.{key.removeprefix('workload.')}": value for key, value in (options or {}).items()}
    scenario = load_scenario(None, {"workload.trace": logs[0] if len(logs) == 1 else logs} | settings)
    workload = read_workload(scenario)
    site = import_site(conf, workload, snapshot) if conf else _from_log(workload)
    evidence = PowerEvidence.of(workload)
    span = format_duration(workload.period[1] - workload.period[0])
    text = _render(
        about=f"{workload.name}: {len(workload.jobs):,} jobs over {span}.",
        tables=site.tables,
        workload=scenario.workload.model_dump(exclude_unset=True, exclude_none=True),
        notes=[*(snapshot.left_out if snapshot else ()), *site.notes],
        unmodelled=site.unmodelled,
        broken_limits=site.broken_limits,
        conf=slurm_conf and str(Path(slurm_conf).absolute()),
        watts=_node_watts(site, evidence),
        may_have_gpus=evidence.counts_nodes and not (evidence.counts_gpus or conf),
        peaks=workload.jobs["memory_peak_mib"].notna().any(),
    )
    try:
        load_scenario(tomllib.loads(text))
    except InputError as error:
        raise InputError(f"{slurm_conf or workload.name}: a scenario can't hold this: {error}") from None
    if names := site.unmodelled_names:
        _note(
            f"The scenario's first lines list {counted(len(names), 'setting')} "
            f"that it does not model, or not fully: {', '.join(names)}."
        )
    if site.broken_limits:
        _note(
            f"The log breaks a limit, which is therefore newer than the log: {site.broken_limits[0]}. "
            "The scenario's first lines list all such limits."
        )
    return text


def _node_watts(site: Imported, evidence: PowerEvidence) -> list[dict[str, str]]:
    """For each group, its watts as a run would take them."""
    tables = site.tables["cluster"]["nodes"]
    groups = [NodeGroup(**{key: table[key] for key in table.keys() & _HARDWARE}) for table in tables]
    return [_watts(group, evidence) for group in evidence.completed(groups, "inferred" in site.tables)]


def _watts(group: NodeGroup, evidence: PowerEvidence) -> dict[str, str]:
    """Lines that would state a whole node's watts, each with a word on where its figure is from."""
    watts = {"idle": group.watts("idle"), "peak": group.full_watts(), "off": group.watts("off")}
    sources = dict.fromkeys(watts, "assumed")
    if fit := evidence.fit(group):
        sources["peak"] = f"fitted from the meters of {counted(fit.jobs, 'job')}"
    if group.gpus:
        sources["peak"] += ", with its GPUs busy"
    return {f"{state}_watts = {watts[state]:.0f}": sources[state] for state in watts}


def _note(text: str) -> None:
    logging.getLogger("batchcast").warning(printable(f"note: {text}"))


def _from_log(workload: Workload) -> Imported:
    groups = [
        {
            "name": shape.name,
            "count": shape.count,
            "cores": shape.cores,
            "memory": shape.memory_mib and exact_size(shape.memory_mib),
            "gpus": shape.gpus,
            "partitions": shape.partitions,
        }
        for shape in workload.machine
    ]
    tables: dict[str, Any] = {
        "cluster": {"nodes": list(map(stated, groups))},
        "scheduler": {"policy": "easy"},
        "power": {"policy": "always-on"},
    }
    if not workload.synthetic:
        tables["inferred"] = {"keys": [NODES]}
    guesses = [line for line in workload.assumptions if line.startswith("Cluster:")]
    hint = "Correct this where you know better. For Slurm, `batchcast collect` finds it all out."
    return Imported(tables, [*guesses, hint], [])


def _render(**values: Any) -> str:
    environment = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    environment.filters |= {"toml": toml_value, "key": toml_key, "text": printable}
    return environment.from_string((files(__package__) / "init.jinja").read_text("utf-8")).render(values)
