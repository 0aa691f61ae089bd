import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from batchcast.predictors.load.cell import SHARE, _blank_step, _train_day, initial_weights
from batchcast.predictors.load.trainer import Trainer, _can_fork, _workers_that_pay

pytestmark = pytest.mark.skipif(not _can_fork(), reason="workers are forked")

DAYS, SLOTS = 28, 96
WEIGHTS = initial_weights(6, 8, seed=0)
INPUTS = np.random.default_rng(0).normal(size=(DAYS, SLOTS, 1, 6)).astype(np.float32)
TARGETS = (1 + np.tanh(INPUTS[..., :1] * INPUTS[..., 1:2])) / 2


def train(trainer, epochs=3, average=True):
    return trainer.train(WEIGHTS, INPUTS, TARGETS, [0.02] * epochs, DAYS, task=SHARE, average=average)


@pytest.mark.parametrize("average", [True, False])
def test_a_week_starts_from_the_merged_weights_and_the_same_weekday_before(average):
    weights, hidden = WEIGHTS, np.zeros((7, SLOTS, 1, 8), np.float32)
    steps, rate = (_blank_step(weights), _blank_step(weights)), np.float32(0.02)
    for monday in range(0, DAYS, 7):
        days = np.array([weights] * 7)
        errors = [
            _train_day(days[d], INPUTS[monday + d], TARGETS[monday + d], hidden[d], steps, rate, SHARE)
            for d in range(7)
        ]
        weights = days.mean(axis=0) if average else days[np.argmin(errors)]
    assert train(Trainer(1), epochs=1, average=average) == pytest.approx(weights, abs=1e-5)


@pytest.mark.parametrize("workers", [2, 3, 20])
def test_any_number_of_workers_gives_the_same_weights(workers):
    trainer = Trainer(workers)
    assert np.array_equal(train(trainer, 30), train(Trainer(1), 30))
    processes = list(trainer.processes)
    assert len(processes) == min(workers, 7) - 1
    assert np.array_equal(train(trainer, average=False), train(Trainer(1), average=False))
    assert trainer.processes == processes
    trainer.close()
    assert not any(process.is_alive() for process in processes)


def test_a_killed_worker_changes_nothing():
    trainer = Trainer(2)
    train(trainer)
    worker = trainer.processes[0]
    threading.Timer(0.02, worker.kill).start()
    assert np.array_equal(train(trainer, 300), train(Trainer(1), 300))
    trainer.close()


def test_a_day_that_a_dead_worker_had_claimed_is_not_awaited():
    trainer = Trainer(2)
    expected = train(trainer)
    trainer.processes[0].kill()
    trainer._board.claimed[0] += 1
    assert np.array_equal(train(trainer), expected)
    assert not trainer.processes


def test_a_forgotten_trainer_stops_its_workers_and_a_copy_starts_its_own():
    trainer = Trainer(2)
    train(trainer)
    worker, copy = trainer.processes[0], pickle.loads(pickle.dumps(trainer))
    del trainer
    assert not worker.is_alive()
    assert (copy.workers, copy.processes) == (2, [])


def test_a_daemonic_process_trains_by_itself():
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    context.Process(target=lambda: results.put(train(Trainer(2))), daemon=True).start()
    assert np.array_equal(results.get(), train(Trainer(1)))


def test_small_fits_get_no_workers():
    assert _workers_that_pay(slots=24, steps=10**6) == _workers_that_pay(slots=144, steps=1_000) == 1
    assert _workers_that_pay(slots=144, steps=10**6) in (1, 2, 3, 4, 7)


UNGUARDED = f"""
import runpy
module = runpy.run_path({__file__!r})
trainer = module["Trainer"](2)
module["train"](trainer)
print(trainer.processes[0].pid, flush=True)
module["train"](trainer, 10**6)
"""


@pytest.mark.parametrize("stop", ["ctrl-c", "kill"])
def test_a_script_without_a_guard_trains_in_parallel_and_leaves_nothing(tmp_path, stop):
    (tmp_path / "script.py").write_text(UNGUARDED)
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as script:
        worker = int(script.stdout.readline())
        if (maps := Path(f"/proc/{worker}/maps")).exists():
            assert all("(deleted)" in line for line in maps.read_text().splitlines() if "/dev/shm" in line)
        os.killpg(script.pid, signal.SIGINT) if stop == "ctrl-c" else script.kill()
        errors = script.communicate(timeout=60)[1]  # returns once the worker has closed the pipes too
    assert errors.count("KeyboardInterrupt") == (stop == "ctrl-c")
