"""Preemption, by QOS or by the tiers of partitions.

Slurm keeps who preempts whom even while that has no effect, and a scenario has only what does have one. So
once anything about preemption changes, all of it is compared with what the site has.
"""

from batchcast.experiments.scenarios.dotted import Tables, table_at
from batchcast.experiments.slurm.changes._draft import Draft
from batchcast.experiments.slurm.importing.preemption import requeues, victim_mode
from batchcast.sim.site import Partition, Qos
from batchcast.workloads.slurm.conf import SlurmConf
from batchcast.workloads.slurm.settings import Settings

_BY_QOS = "preempt/qos"
_BY_TIER = "preempt/partition_prio"
_KEYS = {"preempt", "preempt_mode", "grace_time", "tier"}


def add_changes(draft: Draft) -> None:
    changes = [draft.changed("qos", name, defaults=Qos()) for name in draft.changed("qos")]
    changes += [
        draft.changed("partitions", name, defaults=Partition()) for name in draft.changed("partitions")
    ]
    if not (draft.moves_nodes or any(changed.keys() & _KEYS for changed in changes)):
        return
    kinds = _kinds(draft.after)
    if len(kinds) > 1:
        draft.caution(
            "Slurm preempts by QOS or by partition, never by both. So no preemption is changed here."
        )
        return
    site_modes = draft.in_force("PreemptMode").upper().split(",")
    in_force = ""
    if set(site_modes) - {"", "OFF", "GANG"}:
        in_force = draft.in_force("PreemptType").lower()
    if kinds and kinds != [in_force] and not _switch_on(draft, kinds[0], site_modes):
        return
    for kind in kinds or _kinds(draft.before) or [in_force]:
        if kind == _BY_QOS:
            _by_qos(draft)
        elif kind == _BY_TIER:
            _by_tier(draft)


def _kinds(scenario: Tables) -> list[str]:
    kinds = []
    if any(table.get("preempt") for table in scenario.get("qos", {}).values()):
        kinds.append(_BY_QOS)
    if any(table.get("preempt_mode", "off") != "off" for table in scenario.get("partitions", {}).values()):
        kinds.append(_BY_TIER)
    return kinds


def _switch_on(draft: Draft, kind: str, site_modes: list[str]) -> bool:
    """Return whether the rest of the change can follow."""
    if {"SUSPEND", "GANG"} & set(site_modes):
        draft.caution(f"This needs PreemptType={kind}, and your site suspends jobs. So it is left out.")
        return False
    if not draft.conf or (kind == _BY_QOS and not draft.database.is_known):
        draft.caution(
            f"This needs PreemptType={kind} and PreemptMode=REQUEUE in slurm.conf. Check first:",
            "jobs of any QOS or lower tier may then be preempted, unless its own settings rule that out.",
        )
        return True
    draft.set("PreemptType", kind)
    if not {"REQUEUE", "CANCEL"} & set(site_modes):
        draft.set("PreemptMode", "REQUEUE")
    return True


def _by_tier(draft: Draft) -> None:
    tables = draft.after.get("partitions", {})
    conf = draft.edited_conf() if draft.conf else None
    wanted = {name: Partition(**tables.get(name, {})) for name in draft.partitions | tables}
    highest = max((partition.tier for partition in wanted.values()), default=0)
    for name, partition in wanted.items():
        if partition.closed or partition.tier == highest:
            continue
        if not conf or victim_mode(conf, conf.partitions.get(name, Settings())) != partition.preempt_mode:
            draft.set("PreemptMode", _spelled(draft, partition.preempt_mode), name)
        grace_time = draft.whole(f"partitions.{name}.grace_time", partition.grace_time)
        if partition.preempt_mode != "off" and str(grace_time) != (draft.in_force("GraceTime", name) or "0"):
            draft.set("GraceTime", grace_time, name)


def _by_qos(draft: Draft) -> None:
    wanted = {name: Qos(**table) for name, table in draft.after.get("qos", {}).items()}
    victims = {victim for qos in wanted.values() for victim in qos.preempt}
    conf = draft.edited_conf() if draft.conf else None
    for name, qos in wanted.items():
        preempts, mode, grace_time = _today(draft, conf, name)
        fields = []
        # A scenario leaves out victims whose jobs are only suspended, or don't give way at all.
        unmodelled = [
            other for other in preempts if other not in victims and _today(draft, conf, other)[1] == "off"
        ]
        if set(preempts) != {*qos.preempt, *unmodelled}:
            fields.append(f"Preempt={','.join([*qos.preempt, *unmodelled])}")
        if name in victims and mode != qos.preempt_mode:
            fields.append(f"PreemptMode={_spelled(draft, qos.preempt_mode).lower()}")
        if name in victims and grace_time != qos.grace_time:
            fields.append(f"GraceTime={draft.whole(f'qos.{name}.grace_time', qos.grace_time)}")
        draft.modify("qos", [f"name={name}"], fields)


def _today(draft: Draft, conf: SlurmConf | None, name: str) -> tuple[list[str], str, float]:
    """Whom a QOS preempts, what becomes of its own jobs, and their grace time."""
    if not (conf and draft.database.is_known):
        qos = Qos(**table_at(draft.before, ("qos", name)))
        return list(qos.preempt), qos.preempt_mode, qos.grace_time
    row = draft.database.qos.get(name, Settings())
    return row.names("Preempt"), victim_mode(conf, row), row.seconds("GraceTime", 0)


def _spelled(draft: Draft, mode: str) -> str:
    if mode == "requeue" and draft.conf and not requeues(draft.conf):
        draft.caution("With JobRequeue=0, Slurm cancels the preempted jobs that the simulation requeued.")
    return mode.upper()
