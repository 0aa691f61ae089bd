"""Measured power, from each kind of log that has it."""

import json

import numpy as np
import pandas as pd
import pytest

from batchcast.workloads.inspection import inspect
from batchcast.workloads.readers import read
from batchcast.workloads.records import _power, from_frame
from batchcast.workloads.transforms import Transforms
from batchcast.workloads.writers import write

T = 1_700_000_000


def dump(*rows, energy="ConsumedEnergyRaw"):
    """Each row has an id, a start, seconds, nodes, cores, hosts and energy."""
    lines = [f"JobID|State|Submit|Start|ElapsedRaw|NNodes|NCPUS|NodeList|{energy}"]
    lines += ["|".join(map(str, [id, "COMPLETED", T, T + start, *rest])) for id, start, *rest in rows]
    return "\n".join(lines) + "\n"


def watts(workload):
    return workload.jobs["power_w"].round(6).to_numpy(object, na_value=None).tolist()


def notes(workload):
    return " ".join(workload.assumptions)


@pytest.mark.parametrize(
    ("title", "cell", "expected"),
    [
        ("ConsumedEnergyRaw", 600_000, 600),
        *(("ConsumedEnergyRaw", f"1{mark}250{mark}000", 1250) for mark in ",. '"),
        ("ConsumedEnergyRaw", "600,000", 600),
        ("ConsumedEnergyRaw", "600000.000", 600),
        ("ConsumedEnergy", "1.25M", 1250),
        ("ConsumedEnergy", "600K", 600),
        ("AllocTRES", "cpu=8,energy=600000,node=2", 600),
        *(("ConsumedEnergyRaw", none, None) for none in ("", 0, 2**32 - 2, 2**64 - 2, 2**64 - 1, -2)),
        ("ConsumedEnergy", "18446.74P", None),
    ],
)
def test_slurms_spellings(load, title, cell, expected):
    workload = load(dump((1, 0, 1000, 2, 8, "n[1-2]", cell), energy=title))
    assert watts(workload) == [expected]
    assert "meter" not in notes(workload).lower()


def test_a_wrapped_counter_leaves_its_job_unmetered(load):
    rows = [(n, 0, 100, 1, 8, f"n{n}", joules) for n, joules in enumerate([30_000, 40_000, 2**48], 1)]
    workload = load(dump(*rows))
    assert watts(workload) == [300, 400, None]
    assert "Implausible readings, such as 2.81e+12 W a node, leave 1 job unmetered." in notes(workload)


@pytest.mark.parametrize(
    ("nodes", "total", "steps", "expected"),
    [
        (2, 60_000, {"batch": (100, 1, 30_000), "extern": (100, 2, 60_000), "0": (90, 2, 55_000)}, 600),
        (2, "", {"batch": (100, 1, 30_000), "extern": (100, 2, 60_000)}, 600),
        (1, 58_000, {"batch": (100, 1, 30_000), "0": (90, 1, 28_000)}, 300),
        (2, 90_000, {"batch": (100, 1, 30_000), "0": (100, 2, 60_000)}, 600),
        (2, 48_000, {"0": (40, 2, 24_000), "1": (40, 2, 24_000)}, 480),
    ],
)
def test_steps_on_one_node_count_once(load, nodes, total, steps, expected):
    rows = [(f"1.{name}", 0, seconds, n, 8, "", joules) for name, (seconds, n, joules) in steps.items()]
    assert watts(load(dump((1, 0, 100, nodes, 8, f"n[1-{nodes}]", total), *rows))) == [expected]

    def step(name, seconds, nodes, joules):
        return {
            "step": {"id": f"1.{name}"},
            "nodes": {"count": nodes},
            "time": {"start": T, "end": T + seconds},
            "statistics": {"energy": {"consumed": {"set": True, "number": joules}}},
        }

    given = {"cpu": 8, "node": nodes, "energy": total or -2}
    job = {
        "job_id": 1,
        "state": {"current": "COMPLETED"},
        "nodes": f"n[1-{nodes}]",
        "time": {"submission": T, "start": T, "end": T + 100, "elapsed": 100},
        "tres": {"allocated": [{"type": kind, "count": count} for kind, count in given.items()]},
        "steps": [step(name, *figures) for name, figures in steps.items()],
    }
    assert watts(load(json.dumps({"jobs": [job]}))) == [expected]


def test_a_running_job_is_unmetered(load):
    text = dump((1, 0, 100, 1, 8, "n1", ""), ("1.0", 0, 10, 1, 8, "n1", 3_000))
    assert watts(load(text.replace("COMPLETED", "RUNNING", 1))) == [None]


@pytest.mark.parametrize("rows_at_once", [2, 1_000])
def test_a_shared_node_counts_once(load, monkeypatch, tmp_path, rows_at_once):
    monkeypatch.setattr(_power, "_ROWS_AT_ONCE", rows_at_once)
    # Every node draws 400 W. Job 2 has a quarter of n1's cores for half of job 1's time.
    workload = load(
        dump(
            (1, 0, 200, 2, 12, "n[1-2]", 160_000),
            (2, 100, 100, 1, 2, "n1", 40_000),
            (3, 200, 100, 1, 2, "n1", 40_000),
        )
    )
    assert watts(workload) == [750, 100, 400]
    assert workload.jobs["power_w"] @ workload.jobs["runtime"] == 400 * (300 + 200)
    assert "2 metered jobs shared theirs" in notes(workload)
    for name in ("jobs.csv", "jobs.parquet"):
        write(workload, tmp_path / name)
        assert watts(read(tmp_path / name)) == [750, 100, 400]
        assert read(tmp_path / name).jobs["metered_nodes"].tolist() == [1.875, 0.25, 1]


def test_the_parts_of_a_shared_nodes_meter_add_up_to_it(load):
    # The node draws 200 W for 900 s under job 1, and 600 W for the 100 s in which job 2 has 3 of 4 cores.
    workload = load(dump((1, 0, 1000, 1, 1, "n1", 240_000), (2, 400, 100, 1, 3, "n1", 60_000)))
    assert watts(workload) == [(180_000 + 15_000) / 1000, 450]


def test_a_node_is_taken_to_draw_more_while_two_jobs_overlap(load):
    # It draws 260 W under either job and 400 W under both, for 100 s each: 92 kJ in all.
    workload = load(dump((1, 0, 200, 1, 4, "n1", 66_000), (2, 100, 200, 1, 4, "n1", 66_000)))
    assert watts(workload) == [230, 230]


def test_an_unmetered_neighbour_keeps_its_part_of_a_reading(load):
    workload = load(dump((1, 0, 100, 1, 6, "n1", 40_000), (2, 0, 100, 1, 2, "n1", "")))
    assert watts(workload) == [300, None]


def test_without_hosts_only_jobs_that_fill_their_nodes_are_metered(load):
    workload = load(dump((1, 0, 100, 2, 16, "", 80_000), (2, 0, 100, 1, 2, "", 40_000)))
    assert watts(workload) == [800, None]
    assert "which leaves 1 unmetered" in notes(workload)


@pytest.mark.parametrize(
    ("used", "expected"), [("energy=0.25", 500), ("energy_used=900000", 500), ("energy=0", None)]
)
def test_pbs_pro_counts_kwh_and_torque_joules(load, used, expected):
    record = f"ctime={T} start={T} end={T + 1800} exec_host=n1/0*4 Exit_status=0 resources_used.{used}"
    assert watts(load(f"11/14/2023 22:43:20;E;1.server;{record}\n")) == [expected]


@pytest.mark.parametrize(
    ("title", "cell", "options"),
    [
        ("power_w", 800, {}),
        ("Avg power (kW)", 0.8, {}),
        ("avg_power_per_node", 400, {}),
        ("energy_j", 1_440_000, {}),
        ("Energy [Wh]", 400, {}),
        ("energy_kWh", 0.4, {}),
        ("ConsumedEnergy", "1.44M", {}),
        ("meter", 0.4, {"columns": {"energy_j": "meter (kWh)"}}),
        ("meter,power_w", "400,1", {"columns": {"node_power_w": "meter"}}),
        ("energy_kwh,power_w", "7,800", {}),
    ],
)
def test_tables(load, title, cell, options):
    zeros = ",0" * len(title.split(","))
    text = f"submit,runtime,cores,nodes,{title}\n0,1800,8,2,{cell}\n5,1800,8,2{zeros}\n"
    assert watts(load(text, **options)) == [800, None]


@pytest.mark.parametrize(
    ("title", "cell", "note"),
    [
        ("energy", 400, 'columns = {energy_j = "energy (kWh)"} gives one'),
        ("avg_power", 0.4, "check the meters and their unit"),
        ("power_w", 400_000, "check the meters and their unit"),
    ],
)
def test_a_doubtful_unit_is_not_guessed(load, title, cell, note):
    workload = load(f"submit,runtime,cores,nodes,{title}\n0,1800,8,1,{cell}\n")
    assert watts(workload) == [None]
    assert note in notes(workload)


def test_an_export_of_slurmdbd(load):
    text = "id_job,time_submit,time_start,time_end,cpus_req,nodelist,tres_alloc\n"
    text += f'1,{T},{T},{T + 100},4,n1,"1=4,3=30000"\n'
    assert watts(load(text)) == [300]


def test_hosts_as_programs_list_them(load, tmp_path):
    frame = pd.DataFrame({"submit": [0, 1], "runtime": 9, "cores": 2, "nodelist": [["a1", "b2"], []]})
    frame.to_parquet(tmp_path / "log.parquet")
    for workload in (load(frame.to_csv()), read(tmp_path / "log.parquet")):
        assert workload.jobs["hosts"].to_numpy(object, na_value=None).tolist() == ["a1,b2", None]


def test_resized_jobs_draw_in_proportion():
    workload = from_frame(pd.DataFrame({"submit": [0, 0], "runtime": 60, "cores": 4, "power_w": [100, 0]}))
    assert watts(Transforms(fit_cores=16).apply(workload)) == [200, None]


def test_kestrel(data):
    path = data / "logs" / "parquet" / "kestrel-power.parquet"
    workload = read(path)
    table = pd.read_parquet(path)
    joules = table["avg_power_per_node"] * table["nodes"] * table["runtime"].dt.total_seconds()
    found = inspect(workload)
    assert (found["jobs"], found["dropped"]) == (len(table), {})
    assert found["metered_kwh"] == pytest.approx(joules.sum() / 3.6e6, rel=1e-4)
    assert np.isclose(found["share_with_power"], (table["avg_power_per_node"] > 0).mean(), atol=0.001)
