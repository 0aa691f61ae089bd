"""Run tasks in processes on this machine."""

import gc
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from importlib import import_module
from multiprocessing import resource_tracker
from typing import TYPE_CHECKING

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor

if TYPE_CHECKING:
    from batchcast.experiments.sweeps.inputs import Inputs
    from batchcast.experiments.sweeps.work import Outcome, Task

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_TRIES = 3

_inputs: "Inputs"  # in a worker


class LocalWorkers:
    """Each worker is a pool of one process, so a death is known to be one task's and disturbs no other."""

    def __init__(self, inputs: "Inputs", count: int) -> None:
        self._inputs, self._count = inputs, count
        self._pools: list[ProcessPoolExecutor] = []
        self._informed: set[ProcessPoolExecutor] = set()
        for _ in range(count):  # now, so that they import the libraries while the log is read
            self._start()

    def run(self, tasks: Sequence["Task"]) -> Iterator["Outcome"]:
        """The outcomes, as they come. A task whose worker dies is tried again on a new one."""
        from batchcast.experiments.sweeps.work import Outcome

        waiting, idle = deque((task, 1) for task in tasks), list(self._pools)
        busy: dict[Future, tuple[ProcessPoolExecutor, Task, int]] = {}
        outcomes: list[Outcome] = []
        while waiting or busy:
            while waiting and len(busy) < self._count:
                pool, (task, tries) = idle.pop() if idle else self._start(), waiting.popleft()
                inputs = None if pool in self._informed else self._inputs
                self._informed.add(pool)
                busy[_submit(pool, _perform, task, inputs)] = pool, task, tries
            yield from outcomes  # only now, so that no worker waits while they are stored
            outcomes = []
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                pool, task, tries = busy.pop(future)
                if (error := future.exception()) is None:
                    outcomes.append(future.result())
                    idle.append(pool)
                    continue
                self._pools.remove(pool)
                pool.shutdown(kill_workers=True)
                if tries < _TRIES:
                    waiting.appendleft((task, tries + 1))
                else:
                    died = (
                        f"its worker died {tries} times; it may have run out of memory, or a plug-in crashed"
                    )
                    outcomes.append(
                        Outcome(task.key, died if isinstance(error, BrokenProcessPool) else str(error))
                    )
        yield from outcomes

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)

    def _start(self) -> ProcessPoolExecutor:
        resource_tracker.ensure_running()  # starting it later would unblock Ctrl-C
        pool = ProcessPoolExecutor(1, initializer=_begin, initargs=[os.getpid()], env=_ONE_THREAD)
        self._pools.append(pool)
        _submit(pool, os.getpid)
        return pool


def _submit(pool: ProcessPoolExecutor, *call: object) -> Future:
    """The first call starts the worker, which inherits a blocked Ctrl-C and so leaves that to us."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return pool.submit(*call)
    except (BrokenProcessPool, BrokenPipeError) as error:  # its worker died while idle or starting
        future: Future = Future()
        future.set_exception(error)
        return future
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _begin(parent: int) -> None:
    """Set a worker up. It ends with the sweep's own process, however that ends."""
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize  # loky takes a larger run for a leak, and restarts
    gc.disable()  # while it imports the libraries, whose objects all last
    import_module("batchcast.experiments.sweeps.work")
    gc.freeze()
    gc.enable()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _perform(task: "Task", inputs: "Inputs | None") -> "Outcome":
    """The inputs come with a worker's first task."""
    from batchcast.experiments.sweeps.work import perform

    global _inputs
    _inputs = inputs or _inputs
    return perform(task, _inputs)
