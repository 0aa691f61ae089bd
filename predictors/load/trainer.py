"""Run weekly-parallel training in this process and in persistent worker processes."""

import math
import multiprocessing
import os
import signal
import time
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from batchcast.predictors.load.cell import _blank_step
from batchcast.predictors.load.weekly import WEEK_DAYS, Board, _new_board, _open_week, _work

NAP_S = 50e-6
# With shorter days the processes mostly wait for each other, and a smaller fit is over before they help.
MIN_PARALLEL_SLOTS = 48
MIN_PARALLEL_STEPS = 20_000


class Trainer:
    """Keeps its workers between calls. `workers` counts this process, and None is as many as pay."""

    def __init__(self, workers: int | None = None) -> None:
        self.workers = workers
        self.processes: list[Any] = []
        self._board: Board | None = None
        weakref.finalize(self, _stop, self.processes)

    def __reduce__(self) -> tuple[type, tuple[int | None]]:
        """A copy starts its own workers."""
        return Trainer, (self.workers,)

    def train(
        self,
        weights: np.ndarray,
        inputs: np.ndarray,
        targets: np.ndarray,
        rates: Sequence[float],
        max_days: int,
        *,
        task: int,
        average: bool,
    ) -> np.ndarray:
        """The weights after one pass over whole weeks of `inputs[day, slot, series]` for each learning rate.

        Later calls with up to `max_days` days reuse the workers.
        """
        days = len(inputs)
        day_steps = inputs.shape[1] * inputs.shape[2]
        shapes = weights.shape, (max_days, *inputs.shape[1:])
        if self._board is None or (self._board.weights.shape, self._board.inputs.shape) != shapes:
            self.close()
            self._board = _new_board(weights, max_days, inputs, targets)
        board = self._board
        board.weights[:] = weights
        board.inputs[:days] = inputs
        board.targets[:days] = targets
        board.epoch["task"] = task
        board.epoch["average"] = average
        try:
            self._start(board, self.workers or _workers_that_pay(day_steps, day_steps * days * len(rates)))
            if all(self._run_epoch(board, days, rate) for rate in rates):
                return board.weights.copy()
        except BaseException:
            self.close()
            raise
        # A worker died with a day in hand. Doing without workers gives the same weights.
        self.close()
        self.workers = 1
        return self.train(weights, inputs, targets, rates, max_days, task=task, average=average)

    def close(self) -> None:
        """Stop the workers and free the shared memory. The next call of `train` starts afresh."""
        _stop(self.processes)
        self._board = None

    def _start(self, board: Board, workers: int) -> None:
        """Fork the workers, so that they need no imports, no compilation and no `__main__` guard."""
        if self.processes or workers == 1 or not _can_fork():
            return
        _work(board, _scratch(board))  # compiles it, once for all
        context = multiprocessing.get_context("fork")
        self._wake = context.Semaphore(0)
        # The workers inherit a mask that leaves Ctrl-C to this process.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # about locks, of which workers take none
                for _ in range(min(workers, WEEK_DAYS) - 1):
                    process = context.Process(
                        target=_serve, args=(board, self._wake, os.getpid()), daemon=True
                    )
                    process.start()
                    self.processes.append(process)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _run_epoch(self, board: Board, days: int, rate: float) -> bool:
        """One pass over the days. False if a worker has died."""
        board.hidden[:] = 0
        board.epoch["rate"] = rate
        board.epoch["first"] = board.merged
        board.epoch["end"] = board.merged + days
        _open_week(board)
        for _ in self.processes:
            self._wake.release()
        steps = _scratch(board)
        while not _work(board, steps):
            if not all(process.is_alive() for process in self.processes):
                return False
            time.sleep(NAP_S)
        return True


def _can_fork() -> bool:
    """False on Windows, and in a daemonic process such as a Dask worker, which may have no children."""
    return "fork" in multiprocessing.get_all_start_methods() and not multiprocessing.current_process().daemon


def _workers_that_pay(slots: int, steps: int) -> int:
    """The fewest processes that finish a week as soon as all of this machine's cores would."""
    if slots < MIN_PARALLEL_SLOTS or steps < MIN_PARALLEL_STEPS:
        return 1
    from joblib import cpu_count  # knows about containers' limits

    rounds = math.ceil(WEEK_DAYS / cpu_count())
    return math.ceil(WEEK_DAYS / rounds)


def _scratch(board: Board) -> Any:
    return _blank_step(board.weights), _blank_step(board.weights)


def _serve(board: Board, wake: Any, parent: int) -> None:
    """A worker's life: help with each epoch, until it is stopped or its parent is gone."""
    steps = _scratch(board)
    while os.getppid() == parent:
        if wake.acquire(timeout=0.5):
            while not _work(board, steps) and os.getppid() == parent:
                time.sleep(NAP_S)


def _stop(processes: list[Any]) -> None:
    for process in processes:
        process.kill()
    while processes:
        processes.pop().join()
