"""The weights that Slurm puts on resources: TRESBillingWeights and PriorityWeightTRES."""

from collections import Counter
from collections.abc import Iterable

from batchcast.experiments.slurm import _keys
from batchcast.experiments.slurm.importing.source import Source, Table, stated
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.units import GIB


def _billing_weights(source: Source, bills_largest: bool, has_fair_share: bool) -> Table:
    """By partition. With `bills_largest`, a GPU's two weights, as a GPU and by its type, don't add up.

    Without fair share, they are kept for a what-if that turns it on, but their gaps are not worth a word.
    """
    tables = {}
    for name, line in source.conf.partitions.items():
        if "TRESBillingWeights" not in line:
            continue
        weights = line.options("TRESBillingWeights")
        tables[name] = {
            "cores": weights.weight("cpu"),
            "memory_gb": weights.weight("mem") * GIB,
            "gpus": weights.weight("gres/gpu"),
            "nodes": weights.weight("node"),
        }
        counts = _gpu_counts(source.conf, source.conf.members[name])
        combined = max if bills_largest else sum
        by_type = {
            kind: combined([weights.weight("gres/gpu"), weights.weight(f"gres/gpu:{kind}")])
            for kind in counts
        }
        weights.ignore("gres/gpu:.*")  # the other types are not in this partition
        if len(set(by_type.values())) == 1:
            tables[name]["gpus"] = max(by_type.values())
        elif by_type:
            tables[name]["gpus"] = sum(by_type[kind] * counts[kind] for kind in counts) / counts.total()
            tables[name] |= {f"gpus:{kind}": weight for kind, weight in by_type.items() if kind}
            reason = "a job that names no type of GPU is billed their mean, whichever it gets"
            if has_fair_share:
                source.add_gap(line, "TRESBillingWeights", reason, f"partition {name}")
        if not has_fair_share:
            weights.ignore(".*")
    return tables


def _tres_weights(conf: SlurmConf) -> Table:
    weights = conf.settings.options("PriorityWeightTRES")
    table = {ours: weights.weight(theirs) for ours, theirs in _keys.RESOURCES.items()}
    if resource := only_gpu_type(conf):
        table["gpus"] += weights.weight(resource)
    return stated(table)


def only_gpu_type(conf: SlurmConf) -> str:
    """Such as "gres/gpu:a100" if all GPUs are of that type, so that its weight is one on GPUs. Or else ""."""
    types = list(_gpu_counts(conf, conf.nodes))
    return f"gres/gpu:{types[0]}" if len(types) == 1 and types[0] else ""


def _gpu_counts(conf: SlurmConf, hosts: Iterable[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for host in hosts:
        counts.update({kind.lower(): count for kind, count in conf.nodes[host].hardware.gpus})
    return counts
