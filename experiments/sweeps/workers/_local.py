"""Workers that are processes on this machine.

Each is a new interpreter with a pipe of its own, so a death is known to be one item's and disturbs no other.
The usual pools don't fit: multiprocessing's run the user's script again in each worker, and joblib's take
the memory of a large log for a leak, and restart the worker.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

import cloudpickle

from batchcast.experiments.sweeps.workers._pool import Call, Function, Workers
from batchcast.workloads.errors import RunError

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_TRIES = 3
_DIED = f"its worker died {_TRIES} times; it may have run out of memory, or a plug-in crashed"
_PARENT_CHECK_S = 0.5

_PYTHON = (sys.executable, "-u", "-c")  # unbuffered, or what a plug-in prints is lost when its worker stops
_PROGRAM = f"""
import sys
handle, parent, *sys.path = sys.argv[1:]
from {__name__} import _serve
_serve(int(handle), int(parent))
"""


class LocalWorkers(Workers):
    """Keeps so many workers busy, and replaces those that die."""

    def __init__(self, shared: Any, count: int) -> None:
        super().__init__()
        self._shared = shared
        self._count = count
        self._idle = [_Worker() for _ in range(count)]  # now, so that they start while the log is read
        self._busy: dict[_Worker, Call] = {}
        self._deaths: Counter[int] = Counter()  # by ticket
        self._answers: list[tuple[int, Any]] = []

    def answers(self) -> list[tuple[int, Any]]:
        while not self._answers:
            for worker in self._finished():
                self._collect(worker)
            self._hand_out()  # first, so that no worker waits while the caller stores the answers
        answers, self._answers = self._answers, []
        return answers

    def close(self) -> None:
        self._abandon()
        while self._idle:
            self._idle.pop().stop()

    def _hand_out(self) -> None:
        while self._waiting and len(self._busy) < self._count:
            call = self._waiting.popleft()
            try:
                self._send(call)
            except Exception as error:  # such as an item that can't be pickled
                self._answers.append((call.ticket, error))

    def _send(self, call: Call) -> None:
        if not self._idle:
            self._idle.append(_Worker())
        self._idle[-1].send(call.function, call.item, self._shared)
        self._busy[self._idle.pop()] = call

    def _finished(self) -> list["_Worker"]:
        """Wait until some busy workers have answered or died."""
        assert self._busy, "no call is outstanding"
        ready = wait([worker.pipe for worker in self._busy])
        return [worker for worker in self._busy if worker.pipe in ready]

    def _collect(self, worker: "_Worker") -> None:
        call = self._busy[worker]
        try:
            self._answers.append((call.ticket, worker.receive()))
            self._idle.append(worker)
        except (EOFError, OSError):
            worker.stop()
            self._deaths[call.ticket] += 1
            if self._deaths[call.ticket] < _TRIES:
                self._waiting.appendleft(call)
            else:
                self._answers.append((call.ticket, RunError(_DIED)))
        del self._busy[worker]

    def _abandon(self) -> None:
        self._answers.clear()
        while self._busy:
            worker, _ = self._busy.popitem()
            worker.stop()


class _Worker:
    """One process, as its parent sees it."""

    def __init__(self) -> None:
        self.pipe, far_end = Pipe()
        self._has_shared = False
        with far_end:
            self._process = subprocess.Popen(
                [*_PYTHON, _PROGRAM, str(far_end.fileno()), str(os.getpid()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                env=os.environ | _ONE_THREAD,
                start_new_session=True,  # so Ctrl-C reaches only us, and `stop` all that a plug-in started
            )

    def send(self, function: Function, item: Any, shared: Any) -> None:
        call = {"function": function, "item": item}
        if not self._has_shared:
            call["shared"] = shared
        message = cloudpickle.dumps(call)
        with suppress(ConnectionError):  # it has died, as `receive` will find
            self.pipe.send_bytes(message)

    def receive(self) -> Any:
        """Its answer. Raises EOFError or OSError if it has died."""
        message = self.pipe.recv_bytes()
        try:
            answer = cloudpickle.loads(message)
        except Exception as error:
            answer = error
        if not isinstance(answer, BaseException):  # or else it may have failed to unpickle the call
            self._has_shared = True
        return answer

    def stop(self) -> None:
        with suppress(ProcessLookupError, PermissionError):  # on macOS, the latter if it has died
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.pipe.close()


def _serve(handle: int, parent: int) -> None:
    """A worker's whole life: answer each call that comes through the pipe."""
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    # A process that a plug-in starts must not keep the pipe open, or this one's death would go unseen.
    pipe = Connection(handle)
    os.set_inheritable(handle, False)
    os.register_at_fork(after_in_child=pipe.close)

    gc.disable()  # while it imports the libraries, whose objects all last
    import_module("batchcast.experiments.runs.runner")
    gc.freeze()
    gc.enable()

    call: dict[str, Any] = {}  # the shared data stays from one to the next
    with suppress(ConnectionError):  # the parent has gone
        while True:
            pipe.send_bytes(_answer(pipe, call))


def _answer(pipe: Connection, call: dict[str, Any]) -> bytes:
    try:
        call.update(pipe.recv())
        return cloudpickle.dumps(call["function"](call["shared"], call["item"]))
    except (Exception, SystemExit) as error:
        error.add_note("".join(traceback.format_tb(error.__traceback__)))  # pickling drops the traceback
        return _pickled(error)


def _pickled(error: BaseException) -> bytes:
    try:
        return cloudpickle.dumps(error)
    except Exception:  # it holds something such as a lock
        return cloudpickle.dumps(RunError(f"{type(error).__name__}: {error}"))


def _end_with(parent: int) -> None:
    """End this worker, and what it has started, when its parent ends, however that does."""
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_S)
    os.killpg(os.getpid(), signal.SIGKILL)
