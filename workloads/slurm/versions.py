"""Which release of Slurm a site runs, where releases differ."""

import re

from batchcast.workloads.slurm.conf import SlurmConf

Release = tuple[int, int]  # such as (24, 5) for 24.05


def is_before(conf: SlurmConf | None, release: Release) -> bool:
    """Whether the site is known to run an earlier release. Only a snapshot tells that."""
    stated = _stated(conf) if conf else None
    return stated is not None and stated < release


def is_since(conf: SlurmConf | None, release: Release) -> bool:
    """Whether the site is known to run this release or a later one."""
    return conf is not None and (_stated(conf) or _earliest_possible(conf)) >= release


def _stated(conf: SlurmConf) -> Release | None:
    numbers = re.match(r"(\d\d)\.(\d\d)", conf.settings.peek("SLURM_VERSION"))
    return (int(numbers[1]), int(numbers[2])) if numbers else None


def _earliest_possible(conf: SlurmConf) -> Release:
    """Slurm refuses a setting that it doesn't know, so a newer one dates the site."""
    nodes_have_times = any("SuspendTime" in node.line for node in conf.nodes.values())
    if nodes_have_times or any("Exclusive" in line for line in conf.partitions.values()):
        return (26, 5)
    flags = conf.settings.peek("ReconfigFlags").lower()
    if "SuspendExcStates" in conf.settings or "keeppowersavesettings" in flags:
        return (23, 2)
    return (0, 0)
